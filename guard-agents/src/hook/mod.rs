//! Answers an agent's hooks: `call` reads the input, `session` or `unguarded` rules on it, and
//! `reply` words the answer.

mod agent;
mod call;
pub mod crash;
mod edits;
mod error;
mod patch;
mod phase;
mod repeats;
mod reply;
pub(crate) mod session;
mod tools;
mod unguarded;
mod wording;

use std::path::{Path, PathBuf};
use std::time::Duration;

use guard_policy::Options;
use guard_sys::account::Account;

pub use self::agent::Agent;
pub use self::call::Call;
use self::call::Moment;
pub use self::error::HookError;
use self::error::Result;
pub use self::reply::{Answer, reply};
use self::session::GuardingSession;
use self::tools::Tool;

/// After this long the hook refuses by itself.
pub const DEADLINE: Duration = Duration::from_secs(15);

const CANNOT_ASK: &str =
    "It needs the user's approval, which this hook cannot request. Stop and ask the user.";

/// Answers the calls of one agent.
pub struct Hook {
    /// This agent is calling.
    pub agent: Agent,
    /// It works for this user.
    pub account: Account,
    /// These options give the policy where no session is guarding.
    pub options: Options,
    /// The agent stands in this folder.
    pub folder: PathBuf,
}

impl Hook {
    /// Rules on the call, or after a tool gathers what the agent should be told.
    pub fn answer(&self, call: &Call) -> Result<Answer> {
        Ok(match &call.moment {
            Moment::Before { tool, can_ask } => match self.rule_on(tool, true)? {
                Answer::Ask(why) if !can_ask => Answer::Deny(format!("{why}\n{CANNOT_ASK}")),
                answer => answer,
            },
            Moment::Prompt(tool) if self.rule_on(tool, false)? == Answer::Trusted => {
                Answer::TrustedAtPrompt
            }
            Moment::After(event) => match self.guard(&self.folder).news()? {
                Some(text) => Answer::Tell { event: event.clone(), text },
                None => Answer::NoObjection,
            },
            Moment::Prompt(_) | Moment::Other => Answer::NoObjection,
        })
    }

    fn guard<'a>(&'a self, cwd: &'a Path) -> GuardingSession<'a> {
        GuardingSession { agent: self.agent, cwd, projects: &self.options.projects }
    }

    fn rule_on(&self, tool: &Tool, is_new: bool) -> Result<Answer> {
        let cwd = self.folder.join(tool.folder.as_deref().unwrap_or(Path::new("")));
        if let Some(answer) = self.guard(&cwd).rule_on(tool, is_new)? {
            return Ok(answer);
        }
        self.account.act(|| {
            unguarded::rule_on(tool, &cwd, &self.options, &guard_policy::Person::of(&self.account))
        })?
    }
}

impl Call {
    /// Returns the folders that name the projects. An agent's current folder follows its `cd`s, so
    /// it comes last.
    pub fn anchors(&self, agent: Agent, folder: &Path) -> Vec<PathBuf> {
        let started_in = agent.project_variable().and_then(std::env::var_os).map(PathBuf::from);
        let tool_folder = match &self.moment {
            Moment::Before { tool, .. } if self.folder.is_none() => {
                tool.folder.as_ref().map(|below| folder.join(below))
            }
            _ => None,
        };
        if self.roots.is_empty() {
            vec![started_in.or(tool_folder).unwrap_or_else(|| folder.to_owned())]
        } else {
            self.roots.clone()
        }
    }

    /// Says whether a tool waits for the answer. If so, an error must refuse.
    pub fn holds_tool(&self) -> bool {
        matches!(self.moment, Moment::Before { .. })
    }
}
