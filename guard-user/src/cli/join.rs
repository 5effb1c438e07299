//! `join`: moves the calling shell into its project's session.

use std::process::ExitCode;

use anyhow::Result;
use guard_protocol::{Choice, Follower, Reply, Request, SessionOrigin, ensure_controller};
use guard_sys::account::Account;

use super::session_args::SessionArgs;
use crate::agent::environment::Environment;

/// Move the calling shell into its project's session, and start one if there is none
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if guard_sys::state::inside_session() {
        return Ok(ExitCode::SUCCESS);
    }
    let (account, here) = (Account::invoking()?, std::env::current_dir()?);
    let named = args.session.policy.given_options(&here)?.projects.into_iter().next();
    let choice = Choice { cwd: named.unwrap_or(here), ..Choice::default() };
    let join = |choice| ensure_controller()?.call(&Request::Join(choice));
    if let Reply::Done = join(choice.clone())? {
        let environment = Environment::of(&account);
        let follower =
            Follower::start(args.session.plan(SessionOrigin::Run, account, &environment)?)?;
        join(Choice { session: Some(follower.session), ..choice })?;
    }
    Ok(ExitCode::SUCCESS)
}
