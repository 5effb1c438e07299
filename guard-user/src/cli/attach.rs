//! `attach`: guards a cgroup, and shows decisions live.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use guard_log::intake::Intake;
use guard_log::live::Line;
use guard_protocol::event::Event;
use guard_protocol::{Client, Follower, Mode, SessionOrigin, SessionPlan};
use guard_sys::account::Account;
use guard_sys::cgroup::{Cgroup, Name};
use guard_sys::text::{inert_path, say};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;

use super::session_args::SessionArgs;
use crate::agent::environment::Environment;

/// Guard a cgroup and all below it; Ctrl-C detaches
#[derive(clap::Args)]
pub struct Args {
    /// A name under the cgroup v2 root, a path, or a systemd unit; a missing cgroup is created
    #[arg(long, value_name = "NAME")]
    cgroup: PathBuf,
    /// Return at once, and guard until `detach`
    #[arg(long)]
    background: bool,
    /// Whose agent it is [default: the sudo user, else the project's owner]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    #[command(flatten)]
    session: SessionArgs,
}

/// The follower sends it when the session has been ended from elsewhere.
const ENDED: Signal = Signal::SIGUSR1;

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        rustix::process::geteuid().is_root() || Client::find().is_some(),
        guard_protocol::Error::NeedsRoot
    );
    let (folder, account) = (Name::parse(&args.cgroup)?.folder()?, account(&args)?);
    let origin = if args.background { SessionOrigin::Background } else { SessionOrigin::Attach };
    let plan = args.session.plan(origin, account.clone(), &Environment::of(&account))?;
    let projects: Vec<String> =
        plan.sources.options().projects.iter().map(|project| inert_path(project)).collect();
    let manner =
        if plan.mode == Mode::Audit { " in audit mode, which refuses nothing" } else { "" };

    let existed = folder.exists();
    let cgroup = Cgroup::create(&folder)?;
    let started = Follower::start(SessionPlan { cgroup: Some(folder), ..plan });
    let follower = started.inspect_err(|_| {
        if !existed {
            cgroup.remove();
        }
    })?;
    let signals: SigSet = [Signal::SIGINT, Signal::SIGTERM, ENDED].into_iter().collect();
    signals.thread_block()?;
    let (name, projects) = (inert_path(&cgroup.folder), projects.join(", "));
    say(&format!(
        "guarding {name}{manner} (session {}, user {}, project {projects})",
        follower.session, account.name
    ));
    if args.background {
        return Ok(ExitCode::SUCCESS);
    }
    std::thread::Builder::new().spawn(|| {
        let mut intake = Intake::default();
        follower.follow(Some(&mut |event| show(event, &mut intake)));
        kill(Pid::this(), ENDED)
    })?;
    let signal = signals.wait()?;
    // A second Ctrl-C gives up on detaching.
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]).thread_unblock()?;
    match signal {
        ENDED if guard_sys::state::is_guarded(&cgroup.folder) => {
            say(&format!("{name} stays guarded, but not by this session: see `guard-ebpf status`"));
        }
        ENDED => say(&format!("{name} is no longer guarded")),
        _ => super::detach::detach(Some(cgroup.folder))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn account(args: &Args) -> Result<Account> {
    let invoking = args.user.as_deref().map_or_else(Account::invoking, Account::named)?;
    if args.user.is_some() || invoking.uid != 0 {
        return Ok(invoking);
    }
    let options = args
        .session
        .policy
        .options(&std::env::current_dir()?, &guard_policy::Person::of(&invoking))?;
    let owner = options.projects[0].metadata()?.uid();
    Ok(Account::with_uid(owner).ok().filter(|_| owner != 0).unwrap_or(invoking))
}

fn show(event: &Event, intake: &mut Intake) {
    if let Some(line) = Line::of(event, intake) {
        // Guarding goes on when nobody reads.
        let _ = writeln!(std::io::stdout(), "{line}");
    }
}
