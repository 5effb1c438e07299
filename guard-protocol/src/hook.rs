//! What agents' hooks and the MCP server exchange with the controller.

use std::path::PathBuf;

use bstr::BString;
use guard_policy::{Place, Response, Sources};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What a client needs to judge a command as a session would.
#[derive(Serialize, Deserialize)]
pub struct SessionContext {
    /// The session's id.
    pub id: String,
    /// Whether it is in audit mode.
    pub audit: bool,
    /// Whether it has phases.
    pub has_phases: bool,
    /// Its policy's files.
    pub sources: Sources,
    /// What sessions have written, for `Workspace::load_ledger`.
    pub ledger: String,
    /// Grants and new worktrees, for `Workspace::add_place`.
    pub added: Vec<Place>,
}

/// A request from an agent's hook. The reply is `Done` if no session guards that agent.
#[derive(Serialize, Deserialize)]
pub struct HookCall {
    /// An editor's hook runs outside the session. This variable tells which one its terminals have joined.
    pub marker: Option<String>,
    /// The folders that the editor works in.
    pub folders: Vec<PathBuf>,
    /// What the hook wants.
    pub query: HookQuery,
}

/// What a hook can want of its agent's session.
#[derive(Serialize, Deserialize)]
pub enum HookQuery {
    /// Its [`SessionContext`].
    #[serde(rename = "Whereabouts")]
    SessionContext,
    /// The refusals that no hook has passed on.
    Unseen,
    /// To log and count what the hook has refused. The reply is `Told`.
    Refused(HookRefusal),
}

/// A tool call that a hook has refused.
#[derive(Serialize, Deserialize)]
pub struct HookRefusal {
    /// The command that it would have run.
    pub argv: Vec<BString>,
    /// Where it would have run.
    pub cwd: PathBuf,
    /// The id of the rule.
    pub rule: Option<String>,
    /// Why the rule objects.
    pub reason: Option<String>,
    /// What would have been lost.
    pub loss: Option<String>,
    /// What the agent can do instead.
    pub instead: Option<String>,
    /// The path that it would have written to, if a person could open that.
    #[serde(default)]
    pub closed_path: Option<PathBuf>,
    /// What the rule wants done beyond refusing.
    pub response: Option<Response>,
}

/// A refusal that a session keeps for its agent to read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    /// When it happened.
    pub time: Timestamp,
    /// The id of the rule.
    pub rule: Option<String>,
    /// What the agent was told.
    pub message: String,
}
