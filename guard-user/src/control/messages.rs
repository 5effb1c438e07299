//! What clients and the controller say to each other.

use std::path::PathBuf;

use bstr::BString;
use guard_policy::{Place, Response, Sources};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::account::Account;
use crate::cgroup::Cgroup;
use crate::event::Answer;
use crate::kernel::hooks::Way;
use crate::questions::Question;
use crate::session::Stranded;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// After `Started` the connection goes on as a `Watch` of the session.
    Start(Box<Plan>),
    /// Moves the caller into the session that its parent started.
    Enter {
        session: String,
    },
    /// Moves the caller's parent into a session. `Done` says that there is none to join.
    Join(Choice),
    /// The command of `run` has ended.
    End {
        session: String,
        status: Option<i32>,
    },
    /// Without a cgroup, all of the caller's sessions.
    Detach {
        cgroup: Option<PathBuf>,
    },
    /// After `Done` come lines and notices, and another `Done` when the session has ended.
    Watch {
        session: Option<String>,
        events: bool,
    },
    Status,
    Pending,
    Answer {
        question: u32,
        answer: Answer,
    },
    Grant {
        choice: Choice,
        path: PathBuf,
    },
    Thaw(Choice),
    Reload,
    /// Asks a controller that was started on demand to make way for the service.
    Yield,
    Hook(Box<HookCall>),
    /// About the caller's own session, if it is in one.
    Phase(Choice, crate::phase::Request),
    /// The session that the caller is in.
    Whereabouts,
    /// The latest refusals in the caller's session.
    Refusals,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// For the person. More follows.
    Notice(String),
    /// More follows.
    Live(Line),
    Done,
    Failed(String),
    Started {
        session: String,
        cgroup: Cgroup,
    },
    Status(Status),
    Questions(Vec<Question>),
    Whereabouts(Option<Box<Whereabouts>>),
    Refusals(Vec<Refusal>),
    /// The message for the agent.
    Told(String),
    Phase(crate::phase::Reply),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Enforce,
    /// Record what would be refused, and refuse nothing
    Audit,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Run,
    /// A `run` of `doctor`, which leaves no log or history.
    Canary,
    Attach,
    Background,
    Configured,
}

impl Origin {
    /// Whether the controller makes the cgroup, and ends the session with its last process.
    pub fn owns_cgroup(self) -> bool {
        matches!(self, Self::Run | Self::Canary)
    }
}

/// All that a session is started from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub origin: Origin,
    pub cgroup: Option<PathBuf>,
    pub account: Account,
    /// Who gave the flags, if that was not root. It counts only in a plan from root.
    #[serde(default)]
    pub invoker: Option<Account>,
    pub sources: Sources,
    pub mode: Mode,
    pub on_deny: Option<Response>,
    pub ask_timeout: Option<u64>,
    pub command: Vec<BString>,
    /// The folders of the user's PATH.
    pub program_folders: Vec<PathBuf>,
}

/// Picks sessions: by id or cgroup, else those of the project around `cwd`, else all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Choice {
    pub session: Option<String>,
    pub cgroup: Option<PathBuf>,
    pub cwd: PathBuf,
}

/// An event, ready for a terminal.
#[derive(Clone, Serialize, Deserialize)]
pub struct Line {
    pub time: Timestamp,
    pub session: String,
    pub label: String,
    pub text: String,
    pub is_routine: bool,
}

impl std::fmt::Display for Line {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        let time = self.time.to_zoned(jiff::tz::TimeZone::system());
        write!(to, "{} {:<12} {}", time.strftime("%H:%M:%S"), self.label, self.text)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: u32,
    /// Without it, sessions are pinned and refuse what needs judging.
    pub controller: Option<ControllerStatus>,
    pub sessions: Vec<SessionStatus>,
    /// The cgroups that stay fenced although no controller can serve them.
    #[serde(default)]
    pub stranded: Vec<Stranded>,
}

impl Status {
    pub const VERSION: u32 = 1;
}

#[derive(Serialize, Deserialize)]
pub struct ControllerStatus {
    pub pid: u32,
    pub service: bool,
    pub file_guard: Way,
    pub copies: usize,
    pub missed_runs: u64,
    pub lost_events: u64,
    /// Why the config or a configured cgroup is not in force as written.
    pub problems: Vec<String>,
}

impl ControllerStatus {
    /// How the file guard is hooked in, in words.
    pub fn way(&self) -> String {
        match (self.file_guard, self.copies) {
            (Way::BpfLsm, _) => "BPF LSM".into(),
            (Way::FmodRet, 1) => "fmod_ret".into(),
            (Way::FmodRet, copies) => format!("fmod_ret, loaded {copies} times"),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct SessionStatus {
    pub id: String,
    pub started: Timestamp,
    pub origin: Origin,
    pub user: String,
    pub cgroup: PathBuf,
    pub projects: Vec<PathBuf>,
    pub mode: Mode,
    pub frozen: bool,
    pub processes: usize,
    pub commands: u64,
    pub refusals: u64,
    pub questions: usize,
    /// Files that undo could not bring back.
    pub uncovered: Vec<String>,
    /// Why the last reload left the earlier policy in force.
    pub policy_error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Whereabouts {
    pub id: String,
    pub audit: bool,
    pub has_phases: bool,
    pub sources: Sources,
    /// For `Workspace::load_ledger`.
    pub ledger: String,
    /// Grants and new worktrees, for `Workspace::add_place`.
    pub added: Vec<Place>,
}

/// From an agent's hook. The reply is `Done` if no session guards that agent.
#[derive(Serialize, Deserialize)]
pub struct HookCall {
    /// An editor's hook runs outside the session. This variable tells which one its terminals have joined.
    pub marker: Option<String>,
    /// The folders that the editor works in.
    pub folders: Vec<PathBuf>,
    pub query: HookQuery,
}

#[derive(Serialize, Deserialize)]
pub enum HookQuery {
    Whereabouts,
    /// The refusals that no hook has passed on.
    Unseen,
    /// The reply is `Told`.
    Refused(HookRefusal),
}

#[derive(Serialize, Deserialize)]
pub struct HookRefusal {
    pub argv: Vec<BString>,
    pub cwd: PathBuf,
    pub rule: Option<String>,
    pub reason: Option<String>,
    pub loss: Option<String>,
    pub instead: Option<String>,
    pub response: Option<Response>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub time: Timestamp,
    pub rule: Option<String>,
    /// As the agent was told.
    pub message: String,
}
