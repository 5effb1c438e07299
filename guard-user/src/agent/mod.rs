//! Runs the agent's command in a session of its own, as if it had been started directly.

pub mod environment;
mod supervise;
mod tmux;

use std::io::{self, ErrorKind};
use std::process::Command;

use anyhow::Result;
use guard_protocol::{Client, Follower, Request, SessionOrigin, SessionPlan, ensure_controller};
use guard_sys::process::launch::start_as;
use guard_sys::state::is_guarded;
use guard_sys::text::{inert, inert_path, say};

use self::tmux::TmuxFolder;
use crate::cli::summary::Summary;

/// As shells report them.
const NOT_FOUND: u8 = 127;
const CANNOT_RUN: u8 = 126;
const LAST_NOTICES: std::time::Duration = std::time::Duration::from_secs(1);

/// Returns the command's exit status. The caller must have only one thread.
pub fn run(plan: SessionPlan, mut command: Command) -> Result<u8> {
    let account = plan.account.clone();
    let is_canary = plan.origin == SessionOrigin::Canary;
    let projects: Vec<String> =
        plan.sources.options().projects.iter().map(|project| inert_path(project)).collect();
    let follower = Follower::start(plan)?;
    let (session, cgroup) = (follower.session.clone(), follower.cgroup.clone());
    if !is_canary {
        say(&format!("guarding {} (session {session})", projects.join(", ")));
    }
    let _tmux = TmuxFolder::give_to(&mut command, &account, &session)?;
    let entry = Request::Enter { session: session.clone() };
    let enter = move || {
        let entered = Client::connect().and_then(|mut client| client.call(&entry));
        entered.map(drop).inspect_err(|error| say(&format!("{error:#}"))).map_err(io::Error::other)
    };
    let (following, followed) = std::sync::mpsc::channel::<()>();
    let signals = supervise::hold_signals()?;
    let code = match start_as(&mut command, &account, enter) {
        Ok(child) => {
            std::thread::Builder::new().spawn(|| {
                follower.follow(None);
                drop(following);
            })?;
            supervise::exit_code(supervise::await_end(child.id(), &signals)?)
        }
        Err(error) => {
            drop(following);
            say(&format!(
                "cannot run {}: {error}",
                inert(command.get_program().as_encoded_bytes())
            ));
            if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }
        }
    };
    supervise::release_signals()?;
    if !is_guarded(&cgroup.folder) {
        cgroup.remove();
    } else if let Err(error) = end(session.clone(), code.into()) {
        say(&format!("cannot end the session yet: {error:#}\nIt ends when a controller is back."));
    }
    if !is_guarded(&cgroup.folder) {
        // The wait ends when the follower has, or when the time is up. Either is fine.
        let _ = followed.recv_timeout(LAST_NOTICES);
    }
    if !is_canary {
        show_summary(session);
    }
    Ok(code)
}

fn show_summary(session: String) {
    match Summary::gather(Some(session)) {
        Ok(summary) if summary.has_news() => say(summary.to_text().trim_end()),
        Ok(_) => {}
        Err(error) => say(&format!("there is no summary of the session: {error:#}")),
    }
}

fn end(session: String, status: i32) -> Result<()> {
    let mut client = ensure_controller()?;
    client.call(&Request::End { session, status: Some(status) })?;
    client.await_close();
    Ok(())
}
