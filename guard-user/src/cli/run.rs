//! `run`: one command in a session of its own.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, ExitCode};

use anyhow::Result;
use guard_agents::daemons;
use guard_policy::Policy;
use guard_protocol::{SessionOrigin, SessionPlan};
use guard_sys::account::Account;
use guard_sys::text::say;

use super::session_args::SessionArgs;
use crate::agent::{self, environment::Environment};

/// Run an agent in a guarded session of its own, and pass its exit status on
#[derive(clap::Args)]
pub struct Args {
    /// Who the agent runs as [default: you, also under sudo]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The agent's command line
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let account = args.user.as_deref().map_or_else(Account::invoking, Account::named)?;
    let mut environment = Environment::of(&account);
    let plan = args.session.plan(SessionOrigin::Run, account, &environment)?;
    if plan.account.uid == 0 {
        say("the agent will run as root, which can switch the guard off: add --user NAME");
    }
    let policy = Policy::new(&plan.sources)?;
    environment.0.retain(|name, _| !policy.stores().removes_variable(name.as_bytes()));
    let started = daemons::without_daemon(args.command.clone());
    let mut command = Command::new(&started[0]);
    command.args(&started[1..]).env_clear().envs(environment.0).envs(daemons::VARIABLES);
    let words = args.command.iter().map(|word| word.as_bytes().into()).collect();
    agent::run(SessionPlan { command: words, ..plan }, command).map(ExitCode::from)
}
