//! A session's compiled policy, with the flags that override it.

use guard_policy::program::InstalledPrograms;
use guard_policy::{Policy, Response};
use guard_protocol::SessionPlan;

use crate::Error;

const DEFAULT_ASK_TIMEOUT: u64 = 60;

pub struct Rules {
    pub policy: Policy,
    pub on_deny: Response,
    /// How many seconds a command waits for a person.
    pub ask_timeout: u64,
    pub installed: InstalledPrograms,
}

impl Rules {
    pub fn new(plan: &SessionPlan) -> Result<Self, Error> {
        let policy = Policy::new(&plan.sources)?;
        let settings = policy.settings();
        Ok(Self {
            on_deny: plan.on_deny.or(settings.on_deny).unwrap_or(Response::Block),
            ask_timeout: plan.ask_timeout.or(settings.ask_timeout).unwrap_or(DEFAULT_ASK_TIMEOUT),
            installed: InstalledPrograms::new(plan.program_folders.clone()),
            policy,
        })
    }
}
