//! What happens in a session, as the controller tells it to the log, to undo and to watchers.

use std::path::PathBuf;
use std::sync::Arc;

use bstr::BString;
use guard_policy::phase::Graph;
use guard_policy::{Class, Response, Stamp, Verdict};
use jiff::Timestamp;

use crate::account::Account;

/// The facts about a session that never change.
#[derive(Debug)]
pub struct SessionInfo {
    /// Eight hex digits, random. It stays the same when another controller takes the session over.
    pub id: String,
    pub started: Timestamp,
    pub account: Account,
    /// The first is the main one.
    pub projects: Vec<PathBuf>,
    pub cgroup: PathBuf,
    /// What `run` started; empty for `attach`.
    pub command: Vec<BString>,
    /// In audit mode nothing is refused, and rulings say what would have happened.
    pub audit: bool,
}

#[derive(Clone, Debug)]
pub struct Event {
    /// By the wall clock as it is set when the event is sent, so it says nothing about order.
    pub time: Timestamp,
    pub session: Arc<SessionInfo>,
    pub what: What,
}

/// Names one exec within a session, whatever becomes of its pid. Forks inherit it.
pub type CommandId = u64;

/// The process that did something.
#[derive(Clone, Debug)]
pub struct Actor {
    pub pid: u32,
    pub parent_pid: u32,
    pub uid: u32,
    pub cwd: PathBuf,
    /// The exec whose code it runs, and so for an exec the parent command. `None` for a process
    /// that was there before the session.
    pub command: Option<CommandId>,
}

/// What the guard decided, and why.
#[derive(Clone, Debug)]
pub struct Ruling {
    /// The policy's verdict. After `ask`, `went_ahead` tells the answer.
    pub verdict: Verdict,
    pub went_ahead: bool,
    pub rule: Option<String>,
    pub reason: Option<String>,
    pub instead: Option<String>,
    /// How it was refused, if it was.
    pub response: Option<Response>,
}

#[derive(Clone, Debug)]
pub enum What {
    /// Also sent, with `resumed`, when a restarted controller takes the session over.
    Started {
        resumed: bool,
        policy_files: Vec<PathBuf>,
    },
    Ended {
        status: Option<i32>,
    },
    /// Once for each command, when its fate is settled.
    Exec {
        actor: Actor,
        id: CommandId,
        program: PathBuf,
        argv: Vec<BString>,
        ruling: Ruling,
    },
    /// The process that made the exec ended. `status` is as `wait` gives it. A command that
    /// replaces itself with another has no exit of its own.
    Exit {
        id: CommandId,
        status: i32,
    },
    File(FileEvent),
    /// A refused signal, or with signal 0 a refused ptrace.
    Signal {
        actor: Actor,
        target_pid: u32,
        signal: u32,
        ruling: Ruling,
    },
    /// The first read in a repository that is not the session's.
    ReadElsewhere {
        actor: Actor,
        repository: PathBuf,
    },
    /// Deletes in disposable places since the last such event.
    Churn {
        deletes: u64,
    },
    Asked {
        question: u32,
        argv: Vec<BString>,
        rule: Option<String>,
        loss: Option<String>,
    },
    /// `by` is the uid of the person who answered.
    Answered {
        question: u32,
        argv: Vec<BString>,
        answer: Answer,
        by: Option<u32>,
    },
    /// A reload, a failed reload, a grant, a freeze, a thaw.
    PolicyChanged {
        description: String,
        by: Option<u32>,
    },
    /// `None` is no phase. `by` is the person who made or approved the change. A run's first
    /// phase comes with the `graph`.
    PhaseChanged {
        from: Option<String>,
        to: Option<String>,
        event: Option<String>,
        by: Option<u32>,
        graph: Option<Box<Graph>>,
    },
    /// A transition or an agent's tool call.
    PhaseRefused {
        what: String,
        ruling: Ruling,
    },
    /// Events were lost. `lost` is 0 when their number is unknown.
    Gap {
        lost: u64,
        cause: String,
    },
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Answer {
    Once,
    ForSession,
    Always,
    Rejected { message: Option<String> },
    TimedOut,
    Withdrawn,
}

/// A change in a project or to an agent's settings, a delete of tool state, or a refusal anywhere.
/// The kernel reports it just before the operation, which can still fail, and does not wait.
#[derive(Clone, Debug)]
pub struct FileEvent {
    pub actor: Actor,
    pub operation: FileOperation,
    pub path: PathBuf,
    /// The new name, for a rename or a hard link.
    pub to: Option<PathBuf>,
    pub class: Class,
    /// The file at `path` beforehand, if there was one.
    pub before: Option<Stamp>,
    /// `None` when the operation is allowed.
    pub refusal: Option<Ruling>,
    /// How many like refusals were folded into this one.
    pub repeats: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileOperation {
    /// Of a file, folder, symlink or node.
    Create,
    /// Each open for writing, and each truncation.
    Write,
    Unlink,
    Rmdir,
    Rename,
    Link,
    /// Mode, owner, ACL or extended attributes.
    Attributes,
    /// Only ever refused, for a hidden path.
    Read,
}

/// Takes a session's events, in order. It is called on the paths that answer the kernel, so it
/// must return at once: no I/O, and no waiting for a thread that does I/O.
pub trait Observer: Send + Sync {
    fn observe(&self, event: &Event);
}
