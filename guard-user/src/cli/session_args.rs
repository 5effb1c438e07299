//! The flags that shape a session, shared by the commands that start one.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use guard_policy::PolicyRights;
use guard_policy::phase::Definition;
use guard_policy::{Policy, Response, Sources};
use guard_protocol::{Mode, SessionOrigin, SessionPlan};
use guard_sys::account::Account;
use guard_sys::text::say;

use super::policy_args::{PolicyArgs, one_of};
use crate::agent::environment::Environment;

#[derive(Default, clap::Args)]
pub struct SessionArgs {
    /// Whether to refuse, or with `audit` only to record what would be refused
    #[arg(long, default_value = "enforce")]
    #[arg(value_parser = one_of([("enforce", Mode::Enforce), ("audit", Mode::Audit)]))]
    mode: Mode,
    /// What a refusal does, unless its rule says otherwise [default: block]
    #[arg(long, value_name = "RESPONSE")]
    #[arg(value_parser = one_of([("block", Response::Block), ("kill", Response::Kill), ("freeze", Response::Freeze)]))]
    on_deny: Option<Response>,
    /// How long a command waits for a person; 0 refuses at once and keeps the question [default: 60]
    #[arg(long, value_name = "SECONDS")]
    ask_timeout: Option<u64>,
    /// Divide the work into phases: bugfix, feature, tdd, research, or a TOML or JSON definition
    #[arg(long, value_name = "NAME|FILE")]
    phases: Option<PathBuf>,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

impl SessionArgs {
    /// Reads the policy, so that a broken one stops the command before anything is set up.
    pub fn plan(
        &self,
        origin: SessionOrigin,
        account: Account,
        environment: &Environment,
    ) -> Result<SessionPlan> {
        guard_sys::state::refuse_if_guarded("start a session")?;
        guard_sys::cgroup::root()?;
        let person = environment.person(&account);
        let mut options = self.policy.options(&std::env::current_dir()?, &person)?;
        for project in &options.projects {
            ensure!(
                person.may_be_project(project),
                "{} is a home folder or holds one, so it cannot be a project",
                project.display()
            );
        }
        if let Some(name) = &self.phases {
            let is_template = Definition::is_template(name);
            options.phases =
                Some(if is_template { name.clone() } else { std::path::absolute(name)? });
        }
        let invoker = Account::invoking()?;
        let rights = PolicyRights::new(&account, Some(&invoker));
        let sources = Sources::read_with(&options, &person, &rights)?;
        let policy = Policy::new(&sources)?;
        let of_phases = account.act(|| policy.start_phases())?.map(|run| run.warnings());
        for warning in policy.warnings().iter().chain(of_phases.iter().flatten()) {
            say(warning);
        }
        Ok(SessionPlan {
            origin,
            cgroup: None,
            account,
            invoker: Some(invoker),
            sources,
            mode: self.mode,
            on_deny: self.on_deny,
            ask_timeout: self.ask_timeout,
            command: Vec::new(),
            program_folders: environment.program_folders(),
        })
    }
}
