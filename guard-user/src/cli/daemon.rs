//! `daemon`, and the hidden commands that the controller and the package run.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use guard_daemon::Pause;
use guard_sys::state::refuse_if_guarded;
use nix::sys::signal::SigSet;

/// Run the service, which guards the cgroups of /etc/guard-ebpf/config.toml and serves every user
#[derive(clap::Args)]
pub struct Args {
    /// How `run` and `attach` start a controller where the service is not running
    #[arg(long, hide = true)]
    on_demand: bool,
}

/// Run a command that replaces the controller, and keep sessions still meanwhile if they need that
#[derive(clap::Args)]
pub struct WhilePausedArgs {
    program: OsString,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    refuse_if_guarded("start a controller")?;
    // gix opens no repository once this process's working folder has been deleted.
    std::env::set_current_dir("/")?;
    guard_daemon::run(!args.on_demand)?;
    Ok(ExitCode::SUCCESS)
}

pub fn gate() -> Result<ExitCode> {
    refuse_if_guarded("start the gate")?;
    guard_kernel::gate::serve()?;
    Ok(ExitCode::SUCCESS)
}

pub fn relay(cgroup: u64) -> Result<ExitCode> {
    refuse_if_guarded("start a relay")?;
    guard_net::serve(cgroup)?;
    Ok(ExitCode::SUCCESS)
}

pub fn while_paused(args: WhilePausedArgs) -> Result<ExitCode> {
    refuse_if_guarded("pause sessions")?;
    // An interruption ends only the command, so that the sessions are thawed.
    SigSet::all().thread_block()?;
    let _pause = Pause::unless_gate_runs();
    let mut command = Command::new(&args.program);
    let mut child = guard_sys::process::launch::start_unblocked(command.args(args.arguments))
        .with_context(|| format!("cannot start {}", args.program.display()))?;
    Ok(if child.wait()?.success() { ExitCode::SUCCESS } else { ExitCode::from(super::FAILED) })
}
