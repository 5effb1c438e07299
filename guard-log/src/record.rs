//! One entry of the log, as it is stored and as it is read back.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;
use guard_policy::phase::Graph;
use guard_policy::{Class, Response, Verdict, as_path};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A new kind needs a name here, a case in `intake`, and words in `describe`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Start,
    End,
    Exec,
    Exit,
    Create,
    Write,
    Delete,
    Rmdir,
    Rename,
    Link,
    Attributes,
    Read,
    Signal,
    Elsewhere,
    Churn,
    Question,
    Answer,
    Policy,
    Phase,
    Gap,
    Prune,
    /// Written by a later version.
    #[serde(other)]
    #[value(skip)]
    Unknown,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::End => "end",
            Self::Exec => "exec",
            Self::Exit => "exit",
            Self::Create => "create",
            Self::Write => "write",
            Self::Delete => "delete",
            Self::Rmdir => "rmdir",
            Self::Rename => "rename",
            Self::Link => "link",
            Self::Attributes => "attributes",
            Self::Read => "read",
            Self::Signal => "signal",
            Self::Elsewhere => "elsewhere",
            Self::Churn => "churn",
            Self::Question => "question",
            Self::Answer => "answer",
            Self::Policy => "policy",
            Self::Phase => "phase",
            Self::Gap => "gap",
            Self::Prune => "prune",
            Self::Unknown => "unknown",
        }
    }

    pub fn named(name: &str) -> Self {
        let known = Self::value_variants().iter().find(|kind| kind.name() == name);
        known.copied().unwrap_or(Self::Unknown)
    }

    pub fn changes_a_file(self) -> bool {
        use Kind::*;
        matches!(self, Create | Write | Delete | Rmdir | Rename | Link | Attributes)
    }

    /// Whether the subject is a path, with a second one after a rename or a link.
    pub fn is_about_paths(self) -> bool {
        self.changes_a_file() || matches!(self, Self::Read | Self::Elsewhere)
    }
}

/// Bytes in stored JSON: a string where they are UTF-8, else a list of numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Bytes {
    Text(String),
    Raw(Vec<u8>),
}

impl Bytes {
    pub fn new(bytes: &[u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Raw(bytes.into()), |text| Self::Text(text.into()))
    }

    pub fn of_path(path: &Path) -> Self {
        Self::new(path.as_os_str().as_bytes())
    }

    pub fn as_path(&self) -> &Path {
        as_path(self.as_ref())
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Raw(bytes) => bytes,
        }
    }
}

/// Declares `Detail`, each of whose fields is optional and is left out of the JSON when absent.
macro_rules! detail {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {
        /// What no query filters by. Each kind fills in the fields that it has.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub struct Detail {
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<$type>,)*
        }
    };
}

detail! {
    pid: u32,
    ppid: u32,
    uid: u32,
    cwd: Bytes,
    executable: Bytes,
    /// For an exec, the command that started it.
    parent: u64,
    went_ahead: bool,
    reason: String,
    instead: String,
    response: Response,
    loss: String,
    exit_status: i32,
    signal: u32,
    /// Of an exec that holds its own exit.
    duration_ns: u64,
    target_pid: u32,
    class: Class,
    /// Of the file beforehand.
    size: u64,
    repeats: u32,
    /// Deletes for churn, lost events for a gap, removed records for a prune.
    count: u64,
    question: u32,
    answer: Answer,
    message: String,
    /// The uid of the person who answered or who changed the policy.
    by: u32,
    phase: String,
    event: String,
    graph: Box<Graph>,
    resumed: bool,
    audit: bool,
    cgroup: Bytes,
    projects: Vec<Bytes>,
    policy_files: Vec<Bytes>,
    /// The last record that a prune removed, and its hash, from which the chain goes on.
    through: u64,
    through_hash: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Once,
    Session,
    Always,
    Rejected,
    TimedOut,
    Withdrawn,
}

impl Answer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::Session => "session",
            Self::Always => "always",
            Self::Rejected => "rejected",
            Self::TimedOut => "timed_out",
            Self::Withdrawn => "withdrawn",
        }
    }

    pub fn approves(self) -> bool {
        matches!(self, Self::Once | Self::Session | Self::Always)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Counts up from 1 in each user's log. 0 until the record is stored.
    pub id: u64,
    pub time: Timestamp,
    /// Empty for a record about the log itself.
    pub session: String,
    pub kind: Kind,
    /// The command that this exec began, that this exit ended, or that did this.
    pub command: Option<u64>,
    pub verdict: Option<Verdict>,
    pub rule: Option<String>,
    /// Arguments, paths or a description, each part ending in NUL.
    pub subject: Vec<u8>,
    pub detail: Detail,
}

impl Record {
    pub fn new(time: Timestamp, session: &str, kind: Kind) -> Self {
        Self {
            id: 0,
            time,
            session: session.to_owned(),
            kind,
            command: None,
            verdict: None,
            rule: None,
            subject: Vec::new(),
            detail: Detail::default(),
        }
    }

    pub fn gap(session: &str, lost: u64, cause: &str) -> Self {
        let mut gap = Self::new(Timestamp::now(), session, Kind::Gap);
        gap.add_part(cause.as_bytes());
        gap.detail.count = Some(lost);
        gap
    }

    pub fn add_part(&mut self, part: &[u8]) {
        self.subject.extend_from_slice(part);
        self.subject.push(0);
    }

    pub fn parts(&self) -> Vec<&[u8]> {
        parts(&self.subject).collect()
    }

    pub fn refused(&self) -> bool {
        self.detail.went_ahead == Some(false)
    }

    /// Refused, or let through only because the session is an audit.
    pub fn objected_to(&self) -> bool {
        self.refused()
            || self.verdict == Some(Verdict::Deny)
            || self.detail.audit == Some(true) && self.verdict == Some(Verdict::Ask)
    }

    /// Everyday activity, which is the first to go when not everything can be kept.
    pub fn is_routine(&self) -> bool {
        let everyday = self.kind.is_about_paths()
            || matches!(self.kind, Kind::Exec | Kind::Exit | Kind::Churn);
        everyday && !self.refused() && self.verdict.is_none_or(|verdict| verdict == Verdict::Allow)
    }

    /// Lets an exec that is not stored yet hold its exit, which saves a row.
    pub fn join_exit(&mut self, exit: &Self) {
        let duration = exit.time.duration_since(self.time).as_nanos();
        self.detail.duration_ns = Some(duration.try_into().unwrap_or(0));
        (self.detail.exit_status, self.detail.signal) =
            (exit.detail.exit_status, exit.detail.signal);
    }

    /// The reverse of `join_exit`.
    pub fn take_exit(&mut self) -> Option<Self> {
        let duration = Duration::from_nanos(self.detail.duration_ns.take()?);
        let time = self.time.checked_add(duration).unwrap_or(self.time);
        let mut exit = Self::new(time, &self.session, Kind::Exit);
        (exit.id, exit.command) = (self.id, self.command);
        (exit.detail.exit_status, exit.detail.signal) =
            (self.detail.exit_status.take(), self.detail.signal.take());
        Some(exit)
    }

    /// The command that caused this record.
    pub fn cause(&self) -> Option<u64> {
        if self.kind == Kind::Exec { self.detail.parent } else { self.command }
    }
}

pub fn parts(subject: &[u8]) -> impl Iterator<Item = &[u8]> {
    subject.split_inclusive(|byte| *byte == 0).map(|part| part.strip_suffix(b"\0").unwrap_or(part))
}
