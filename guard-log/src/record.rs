//! One entry of the log, as it is stored and as it is read back.

use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use guard_policy::phase::Graph;
use guard_policy::{Class, Response, Verdict, as_path};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Says what a record is about. A new kind needs a name here, a place in `ALL`, a case in `intake`,
/// and words in `describe`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A session began, or another controller took it over.
    Start,
    /// A session ended.
    End,
    /// A command started, or was refused.
    Exec,
    /// A command ended.
    Exit,
    /// A file or folder was made.
    Create,
    /// A file was opened for writing.
    Write,
    /// A file was deleted.
    Delete,
    /// A folder was removed.
    Rmdir,
    /// A file or folder was moved.
    Rename,
    /// A file got another hard link.
    Link,
    /// A file's mode, owner or attributes were changed.
    Attributes,
    /// A process tried to read a file that is hidden from it, or a secret.
    Read,
    /// A process tried to signal or trace another.
    Signal,
    /// A process connected to another machine or to a local server, or tried to.
    Connect,
    /// A process sent a database a statement that destroys something.
    Statement,
    /// A program read a secret that it may read.
    Secret,
    /// A process read in a repository outside its projects.
    Elsewhere,
    /// Files were deleted in disposable places, where they are only counted.
    Churn,
    /// The guard asked a person about a command.
    Question,
    /// A question was answered, timed out or was withdrawn.
    Answer,
    /// The session's policy changed.
    Policy,
    /// The phase changed, or refused something.
    Phase,
    /// Events are missing here.
    Gap,
    /// Old records were removed.
    Prune,
    /// A later version wrote the record.
    #[serde(other)]
    Unknown,
}

impl Kind {
    /// This version writes these kinds.
    pub const ALL: [Self; 24] = [
        Self::Start,
        Self::End,
        Self::Exec,
        Self::Exit,
        Self::Create,
        Self::Write,
        Self::Delete,
        Self::Rmdir,
        Self::Rename,
        Self::Link,
        Self::Attributes,
        Self::Read,
        Self::Signal,
        Self::Connect,
        Self::Statement,
        Self::Secret,
        Self::Elsewhere,
        Self::Churn,
        Self::Question,
        Self::Answer,
        Self::Policy,
        Self::Phase,
        Self::Gap,
        Self::Prune,
    ];

    /// Returns the name under which the kind is stored and shown.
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
            Self::Connect => "connect",
            Self::Statement => "statement",
            Self::Secret => "secret",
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

    /// Returns the kind with this name, or `Unknown`.
    pub fn named(name: &str) -> Self {
        let known = Self::ALL.iter().find(|kind| kind.name() == name);
        known.copied().unwrap_or(Self::Unknown)
    }

    pub(crate) fn changes_a_file(self) -> bool {
        use Kind::*;
        matches!(self, Create | Write | Delete | Rmdir | Rename | Link | Attributes)
    }

    /// Whether the subject is a path, with a second one after a rename or a link.
    pub(crate) fn is_about_paths(self) -> bool {
        self.changes_a_file() || matches!(self, Self::Read | Self::Secret | Self::Elsewhere)
    }
}

/// Holds bytes in stored JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Bytes {
    /// They are UTF-8, and are stored as a string.
    Text(String),
    /// They are not UTF-8, and are stored as a list of numbers.
    Raw(Vec<u8>),
}

impl Bytes {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Raw(bytes.into()), |text| Self::Text(text.into()))
    }

    /// Returns a path's bytes.
    pub fn of_path(path: &Path) -> Self {
        Self::new(path.as_os_str().as_bytes())
    }

    /// Returns the bytes as a path.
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
        /// Holds what no query filters by. Each kind fills in the fields that it has.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub struct Detail {
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<$type>,)*
        }
    };
}

detail! {
    /// The process that acted had this id.
    pid: u32,
    /// Its parent had this id.
    ppid: u32,
    /// It ran as this user.
    uid: u32,
    /// It stood in this folder.
    cwd: Bytes,
    /// An exec started this file.
    executable: Bytes,
    /// This command started an exec.
    parent: u64,
    /// The guard let it happen.
    went_ahead: bool,
    /// The rule gave this reason.
    reason: String,
    /// The rule advised this instead.
    instead: String,
    /// The guard did this to the process that it refused.
    response: Response,
    /// The command in question would have lost this.
    loss: String,
    /// The command or session ended with this status.
    exit_status: i32,
    /// This signal was sent, or ended the command.
    signal: u32,
    /// An exec that holds its own exit ran this long.
    duration_ns: u64,
    /// A signal was meant for this process.
    target_pid: u32,
    /// A connection led to this address.
    address: IpAddr,
    /// It led to this port.
    port: u16,
    /// The address was looked up under this name.
    host: String,
    /// It used `tcp`, `udp`, `unix` or `dbus`.
    protocol: String,
    /// It led to a local server of this kind.
    server: String,
    /// A statement worked in this database.
    database: String,
    /// A secret belongs to the store with this id.
    store: String,
    /// This program read it.
    tool: String,
    /// The file lay in this kind of place.
    class: Class,
    /// The file had this many bytes beforehand.
    size: u64,
    /// This many more events like it were left out.
    repeats: u32,
    /// This counts the deletes of a churn, the lost events of a gap, or the removed records of a
    /// prune.
    count: u64,
    /// The question had this id.
    question: u32,
    /// It got this answer.
    answer: Answer,
    /// The person wrote this to the agent.
    message: String,
    /// The person with this uid answered, or changed the policy or the phase.
    by: u32,
    /// The session entered this phase.
    phase: String,
    /// This event led into it.
    event: String,
    /// The session has these phases and transitions.
    graph: Box<Graph>,
    /// The session was running before this controller started.
    resumed: bool,
    /// The session only records, and refuses nothing.
    audit: bool,
    /// The session guards this cgroup.
    cgroup: Bytes,
    /// The session has these projects.
    projects: Vec<Bytes>,
    /// Its policy came from these files.
    policy_files: Vec<Bytes>,
    /// A prune removed the records up to this one.
    through: u64,
    /// That record had this hash, from which the chain goes on.
    through_hash: String,
}

/// Says how a question ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// A person approved the command once.
    Once,
    /// A person approved it for the rest of the session.
    Session,
    /// A person approved it for later sessions too.
    Always,
    /// A person rejected it.
    Rejected,
    /// Nobody answered in time.
    TimedOut,
    /// The command no longer waited for an answer.
    Withdrawn,
}

impl Answer {
    /// Returns the name under which the answer is stored.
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

    /// Says whether the command may run.
    pub fn approves(self) -> bool {
        matches!(self, Self::Once | Self::Session | Self::Always)
    }
}

/// Holds one event of the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogRecord {
    /// Ids count up from 1 in each user's log. It is 0 until the record is stored.
    pub id: u64,
    /// The event happened at this time.
    pub time: Timestamp,
    /// It belongs to the session with this id. The id is empty for a record about the log itself.
    pub session: String,
    /// It is of this kind.
    pub kind: Kind,
    /// This is the command that an exec began, that an exit ended, or that acted.
    pub command: Option<u64>,
    /// The guard gave this verdict, if it had a say.
    pub verdict: Option<Verdict>,
    /// This rule decided.
    pub rule: Option<String>,
    /// These bytes hold arguments, paths or a description, each part ending in NUL.
    pub subject: Vec<u8>,
    /// The rest is here.
    pub detail: Detail,
}

impl LogRecord {
    pub(crate) fn new(time: Timestamp, session: &str, kind: Kind) -> Self {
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

    pub(crate) fn gap(session: &str, lost: u64, cause: &str) -> Self {
        let mut gap = Self::new(Timestamp::now(), session, Kind::Gap);
        gap.add_part(cause.as_bytes());
        gap.detail.count = Some(lost);
        gap
    }

    pub(crate) fn add_part(&mut self, part: &[u8]) {
        self.subject.extend_from_slice(part);
        self.subject.push(0);
    }

    /// Returns the parts of the subject.
    pub fn parts(&self) -> Vec<&[u8]> {
        parts(&self.subject).collect()
    }

    /// Returns how many events it stands for.
    pub fn times(&self) -> u64 {
        1 + u64::from(self.detail.repeats.unwrap_or(0))
    }

    /// Says whether the guard stopped it.
    pub fn refused(&self) -> bool {
        self.detail.went_ahead == Some(false)
    }

    /// Says whether it was refused, or let through only because the session is an audit.
    pub fn objected_to(&self) -> bool {
        self.refused()
            || self.verdict == Some(Verdict::Deny)
            || self.detail.audit == Some(true) && self.verdict == Some(Verdict::Ask)
    }

    /// Says whether it is a refused change or read without which its program went on.
    pub fn was_shrugged_off(&self) -> bool {
        self.kind.is_about_paths() && self.refused() && self.detail.response.is_none()
    }

    /// Says whether it is everyday activity, which is the first to go when not everything can be
    /// kept.
    pub fn is_routine(&self) -> bool {
        let everyday = self.kind.is_about_paths() && self.kind != Kind::Secret
            || matches!(self.kind, Kind::Exec | Kind::Exit | Kind::Churn | Kind::Connect);
        everyday && !self.refused() && self.verdict.is_none_or(|verdict| verdict == Verdict::Allow)
    }

    /// Lets an exec that is not stored yet hold its exit, which saves a row.
    pub(crate) fn join_exit(&mut self, exit: &Self) {
        let duration = exit.time.duration_since(self.time).as_nanos();
        self.detail.duration_ns = Some(duration.try_into().unwrap_or(0));
        (self.detail.exit_status, self.detail.signal) =
            (exit.detail.exit_status, exit.detail.signal);
    }

    /// The reverse of `join_exit`.
    pub(crate) fn take_exit(&mut self) -> Option<Self> {
        let duration = Duration::from_nanos(self.detail.duration_ns.take()?);
        let time = self.time.checked_add(duration).unwrap_or(self.time);
        let mut exit = Self::new(time, &self.session, Kind::Exit);
        (exit.id, exit.command) = (self.id, self.command);
        (exit.detail.exit_status, exit.detail.signal) =
            (self.detail.exit_status.take(), self.detail.signal.take());
        Some(exit)
    }

    /// The command that caused this record.
    pub(crate) fn cause(&self) -> Option<u64> {
        if self.kind == Kind::Exec { self.detail.parent } else { self.command }
    }
}

pub(crate) fn parts(subject: &[u8]) -> impl Iterator<Item = &[u8]> {
    subject.split_inclusive(|byte| *byte == 0).map(|part| part.strip_suffix(b"\0").unwrap_or(part))
}
