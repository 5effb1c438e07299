//! Stands between a shell and the agent. Both share a process group, so the terminal reaches the
//! agent by itself; this passes on what is sent to `run` alone, and stops when the agent stops.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::Result;
use guard_sys::process;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigSet, kill, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, waitpid};

const PASSED_ON: [Signal; 9] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP];

pub fn hold_signals() -> Result<SignalFd> {
    // Without SIGTTOU, a notice can be written while the agent has the terminal.
    let held: SigSet = PASSED_ON.into_iter().chain([SIGCHLD, SIGTTOU]).collect();
    held.thread_block()?;
    Ok(SignalFd::with_flags(&held, SfdFlags::SFD_CLOEXEC)?)
}

/// From here on, a person can interrupt `run` itself.
pub fn release_signals() -> Result<()> {
    let released: SigSet = [SIGINT, SIGTERM].into_iter().collect();
    // One that the terminal sent for the agent may still be pending.
    let pending = SignalFd::with_flags(&released, SfdFlags::SFD_NONBLOCK)?;
    while pending.read_signal()?.is_some() {}
    Ok(released.thread_unblock()?)
}

/// Returns the status as `wait` gives it.
pub fn await_end(child: u32, signals: &SignalFd) -> Result<i32> {
    let pid = Pid::from_raw(child as i32);
    loop {
        let changed = waitpid(
            rustix::process::Pid::from_raw(pid.as_raw()),
            WaitOptions::NOHANG | WaitOptions::UNTRACED,
        )?;
        match changed.map(|(_, status)| status) {
            Some(status) if !status.stopped() => return Ok(status.as_raw()),
            Some(_) if has_stopped_by_itself(child) => {
                raise(SIGSTOP)?;
                kill(pid, SIGCONT)?;
            }
            _ => {}
        }
        let Some(received) = signals.read_signal()? else { continue };
        let signal = Signal::try_from(received.ssi_signo as i32)?;
        // A hang-up goes to the leader of the terminal's session alone.
        if PASSED_ON.contains(&signal) && (received.ssi_code != libc::SI_KERNEL || signal == SIGHUP)
        {
            kill(pid, signal)?;
        }
    }
}

/// The guard stops a program that it judges late, which is then still inside `execve`.
fn has_stopped_by_itself(child: u32) -> bool {
    const EXECVE: [&str; 2] = ["59 ", "11 "];
    let call = std::fs::read_to_string(process::folder(child).join("syscall")).unwrap_or_default();
    !EXECVE.iter().any(|number| call.starts_with(number))
        && process::stat(child).is_some_and(|stat| stat.state == 'T')
}

/// As a shell reports it.
pub fn exit_code(status: i32) -> u8 {
    let status = ExitStatus::from_raw(status);
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
