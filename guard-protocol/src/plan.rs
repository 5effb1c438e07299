//! What a session is started from.

use std::path::PathBuf;

use bstr::BString;
use guard_policy::{Response, Sources};
use guard_sys::account::Account;
use serde::{Deserialize, Serialize};

/// Whether a session refuses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// It refuses what the policy objects to.
    #[default]
    Enforce,
    /// It records what would be refused, and refuses nothing.
    Audit,
}

/// What has started a session.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionOrigin {
    /// `run` or `join`.
    Run,
    /// `doctor`, whose session leaves no log or history.
    Canary,
    /// `attach`.
    Attach,
    /// `attach --background`.
    Background,
    /// A `[[guard]]` table of the config.
    Configured,
}

impl SessionOrigin {
    /// Whether the controller makes the cgroup, and ends the session with its last process.
    pub fn owns_cgroup(self) -> bool {
        matches!(self, Self::Run | Self::Canary)
    }
}

/// All that a session is started from. It is also stored, in the session's record.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionPlan {
    /// What starts it.
    pub origin: SessionOrigin,
    /// The folder of the cgroup, unless the controller is to make one.
    pub cgroup: Option<PathBuf>,
    /// The user whose agent it guards.
    pub account: Account,
    /// Who gave the flags, if that was not root. It counts only in a plan from root.
    #[serde(default)]
    pub invoker: Option<Account>,
    /// The policy's files, as they were read.
    pub sources: Sources,
    /// Whether it refuses.
    pub mode: Mode,
    /// What a refusal does, in place of what the policy says.
    pub on_deny: Option<Response>,
    /// How many seconds a command waits for a person, in place of what the policy says.
    pub ask_timeout: Option<u64>,
    /// What `run` starts.
    pub command: Vec<BString>,
    /// The folders of the user's PATH.
    pub program_folders: Vec<PathBuf>,
}
