//! What happens in a session, as the controller tells it to the log, to undo and to live clients.

use std::path::PathBuf;
use std::sync::Arc;

use bstr::BString;
use guard_policy::network::Remote;
use guard_policy::phase::Graph;
use guard_policy::{Class, Decision, Response, Stamp, Verdict};
use guard_sys::account::Account;
use guard_sys::text::{inert, shorten};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::bytes;

/// The version of the events' JSON. A new kind of event or a new field does not change it.
pub const VERSION: u32 = 1;

/// The facts about a session that never change.
#[derive(Debug, Serialize, Deserialize)]
pub struct SessionInfo {
    /// Eight random hex digits. They stay the same when another controller takes the session over.
    pub id: String,
    /// When it was first started.
    pub started: Timestamp,
    /// The user whose agent it guards.
    pub account: Account,
    /// The folders that the agent works in. The first is the main one.
    pub projects: Vec<PathBuf>,
    /// The folder of the guarded cgroup.
    pub cgroup: PathBuf,
    /// What `run` started. It is empty for `attach`.
    #[serde(serialize_with = "bytes::words")]
    pub command: Vec<BString>,
    /// In audit mode nothing is refused, and rulings say what would have happened.
    pub audit: bool,
}

/// One thing that happened. Its arguments still hold their secrets, which whoever stores or shows
/// them takes out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// The time by the wall clock as that is set when the event is sent. It says nothing about order.
    pub time: Timestamp,
    /// Where it happened.
    pub session: Arc<SessionInfo>,
    /// What happened.
    pub what: What,
}

/// Names one exec within a session, whatever becomes of its pid. Forks inherit it.
pub type CommandId = u64;

/// The process that did something.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Actor {
    /// Its pid, as the controller sees it.
    pub pid: u32,
    /// The pid of its parent.
    pub parent_pid: u32,
    /// Its real uid.
    pub uid: u32,
    /// Its working folder.
    #[serde(with = "bytes::path")]
    pub cwd: PathBuf,
    /// The exec whose code it runs, and so for an exec the parent command. It is `None` for a
    /// process that was there before the session.
    pub command: Option<CommandId>,
}

/// What the guard decided, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ruling {
    /// The policy's verdict.
    pub verdict: Verdict,
    /// Whether it was let through. After `ask`, this tells the answer.
    pub went_ahead: bool,
    /// The id of the rule that spoke.
    pub rule: Option<String>,
    /// Why the rule objects.
    pub reason: Option<String>,
    /// What the agent can do instead.
    pub instead: Option<String>,
    /// How it was refused, if it was.
    pub response: Option<Response>,
}

impl Ruling {
    /// The part of a decision that is kept.
    pub fn of(decision: Decision, went_ahead: bool) -> Self {
        let Decision { verdict, rule, reason, instead, response, .. } = decision;
        let response = response.filter(|_| !went_ahead);
        Self { verdict, went_ahead, rule, reason, instead, response }
    }

    /// The lines that tell an agent `what` was stopped and why, and what it would have lost.
    pub fn explain(&self, what: &str, loss: Option<&str>) -> String {
        let mut text = what.to_owned();
        if let Some(rule) = &self.rule {
            text += &format!(" ({})", inert(rule));
        }
        let (reason, instead) = (self.reason.as_deref(), self.instead.as_deref());
        for (label, line) in [("Why", reason), ("Would lose", loss), ("Instead", instead)] {
            if let Some(line) = line {
                text += &format!("\n  {label}: {}", shorten(&inert(line), 600));
            }
        }
        text
    }
}

/// The kinds of events.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    /// The session has begun.
    Started {
        /// Whether a later controller has only taken it over.
        resumed: bool,
        /// The files that its policy comes from.
        policy_files: Vec<PathBuf>,
    },
    /// The session is over.
    Ended {
        /// The exit status of the command of `run`.
        status: Option<i32>,
    },
    /// A command has been let run, or has been refused.
    Exec {
        /// The process as it was before the exec.
        actor: Actor,
        /// The id of the new command.
        id: CommandId,
        /// The program's real file.
        #[serde(with = "bytes::path")]
        program: PathBuf,
        /// Its arguments.
        #[serde(serialize_with = "bytes::words")]
        argv: Vec<BString>,
        /// What became of it.
        ruling: Ruling,
    },
    /// The process that made an exec has ended. A command that replaces itself with another has
    /// no exit of its own.
    Exit {
        /// The command.
        id: CommandId,
        /// The status as `wait` gives it.
        status: i32,
    },
    /// A file has been changed, or that has been refused.
    File(FileEvent),
    /// A signal, a ptrace or a move out of the cgroup has been refused.
    Signal {
        /// Who tried it.
        actor: Actor,
        /// The process that it was aimed at.
        target_pid: u32,
        /// The signal's number, or 0 if it was no signal.
        signal: u32,
        /// Why it was refused.
        ruling: Ruling,
    },
    /// A connection has been made, or that has been refused.
    Connect(ConnectEvent),
    /// A statement that destroys something in a database has been let run, or has been refused.
    Statement {
        /// Who sent it.
        actor: Actor,
        /// The database, which is empty for the whole server.
        database: String,
        /// The statement, without its values.
        statement: String,
        /// What it would lose of the person's.
        loss: Option<String>,
        /// What became of it.
        ruling: Ruling,
    },
    /// A program has read a secret that it may read, for the first time.
    SecretUsed {
        /// Who read.
        actor: Actor,
        /// The id of the store.
        store: String,
        /// The tool, or else the program's name.
        tool: String,
        /// The file.
        #[serde(with = "bytes::path")]
        path: PathBuf,
    },
    /// The session has read in a repository that is not its own, for the first time.
    ReadElsewhere {
        /// Who read.
        actor: Actor,
        /// The top of that repository.
        #[serde(with = "bytes::path")]
        repository: PathBuf,
    },
    /// Files have been deleted in disposable places.
    Churn {
        /// How many, since the last such event.
        deletes: u64,
    },
    /// A person has been asked.
    Asked {
        /// The question's id.
        question: u32,
        /// The command that it is about.
        #[serde(serialize_with = "bytes::words")]
        argv: Vec<BString>,
        /// The rule that asks.
        rule: Option<String>,
        /// What would be lost.
        loss: Option<String>,
    },
    /// A question has been settled.
    Answered {
        /// The question's id.
        question: u32,
        /// The command that it was about.
        #[serde(serialize_with = "bytes::words")]
        argv: Vec<BString>,
        /// How it was settled.
        answer: Answer,
        /// The uid of the person who answered.
        by: Option<u32>,
    },
    /// There has been a reload, a failed reload, a grant, a freeze or a thaw.
    PolicyChanged {
        /// Which of those, in words.
        description: String,
        /// The uid of the person who did it.
        by: Option<u32>,
    },
    /// The session has entered another phase.
    PhaseChanged {
        /// The phase that it has left, if any was in force.
        from: Option<String>,
        /// The phase that is in force now, if any.
        to: Option<String>,
        /// The event that led there.
        event: Option<String>,
        /// The uid of the person who made or approved the change.
        by: Option<u32>,
        /// All phases and transitions. Only the first change has them.
        graph: Option<Box<Graph>>,
    },
    /// A phase has refused a transition or an agent's tool call.
    PhaseRefused {
        /// What was refused, in words.
        what: String,
        /// Why.
        ruling: Ruling,
    },
    /// Events have been lost.
    Gap {
        /// How many, or 0 if that is unknown.
        lost: u64,
        /// Why, in words.
        cause: String,
    },
}

/// How a question is settled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    /// The person approves one attempt.
    Once,
    /// The person approves it until the session ends.
    ForSession,
    /// The person approves it for the project.
    Always,
    /// The person refuses.
    Rejected {
        /// What they tell the agent.
        message: Option<String>,
    },
    /// Nobody answered in time.
    TimedOut,
    /// The process or its session ended first.
    Withdrawn,
}

impl Answer {
    /// Whether the command may run.
    pub fn approves(&self) -> bool {
        matches!(self, Self::Once | Self::ForSession | Self::Always)
    }
}

/// A change in a project or to an agent's settings, a delete of tool state, or a refusal anywhere.
/// The kernel reports it just before the operation, which can still fail, and does not wait.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileEvent {
    /// Who did it.
    pub actor: Actor,
    /// What they did.
    pub operation: FileOperation,
    /// The file.
    #[serde(with = "bytes::path")]
    pub path: PathBuf,
    /// The new name, for a rename or a hard link.
    #[serde(with = "bytes::optional_path")]
    pub to: Option<PathBuf>,
    /// The class of the place that `path` lies in.
    pub class: Class,
    /// The file at `path` beforehand, if there was one.
    pub before: Option<Stamp>,
    /// Why it was refused, if it was.
    pub refusal: Option<Ruling>,
    /// How many like refusals were folded into this one.
    pub repeats: u32,
}

/// A connection to another machine, or to a local server that acts for its clients. The kernel
/// reports it just before the attempt, which can still fail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectEvent {
    /// Who connected.
    pub actor: Actor,
    /// To what.
    pub remote: Remote,
    /// What became of it.
    pub ruling: Ruling,
    /// How many like connections were folded into this one.
    pub repeats: u32,
}

/// What can be done to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOperation {
    /// Making a file, a folder, a symlink or a node.
    Create,
    /// Opening for writing, or truncating.
    Write,
    /// Deleting a file.
    Unlink,
    /// Deleting a folder.
    Rmdir,
    /// Moving it.
    Rename,
    /// Making a hard link.
    Link,
    /// Changing the mode, the owner, the ACL or extended attributes.
    Attributes,
    /// Reading, which is reported only when a hidden path or a secret is refused.
    Read,
}

/// Takes a session's events, in order.
pub trait Observer: Send + Sync {
    /// It is called on the paths that answer the kernel, so it must return at once: no I/O, and
    /// no waiting for a thread that does I/O.
    fn observe(&self, event: &Event);
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_bytes_cross_the_socket_unchanged(bytes: Vec<u8>, text: String) {
            let path = PathBuf::from(OsString::from_vec(bytes.clone()));
            let actor = Actor { pid: 1, parent_pid: 0, uid: 7, cwd: text.clone().into(), command: None };
            let ruling = Ruling::of(Decision::plain(Verdict::Allow), true);
            let argv = vec![bytes.into(), text.into()];
            let sent = What::Exec { actor, id: 2, program: path, argv, ruling };
            let received: What = serde_json::from_slice(&serde_json::to_vec(&sent).unwrap()).unwrap();
            prop_assert_eq!(format!("{received:?}"), format!("{sent:?}"));
        }
    }
}
