//! A process, safe against the reuse of its pid.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use procfs::process::StatFlags;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, PidfdFlags, PidfdGetfdFlags, Signal, pidfd_getfd, pidfd_open, pidfd_send_signal,
};

/// A process that may have ended since it was opened.
pub struct Handle {
    /// Its pid, which is its own only while it is alive.
    pub pid: u32,
    pidfd: OwnedFd,
}

impl Handle {
    /// Returns `None` if there is no such process.
    pub fn open(pid: u32) -> Option<Self> {
        let pidfd = pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
        Some(Self { pid, pidfd })
    }

    /// Whether any of its threads still runs.
    pub fn is_alive(&self) -> bool {
        !is_ready(self.as_fd(), PollFlags::IN, Duration::ZERO)
    }

    /// Whether it is alive, and has not begun to end.
    pub fn is_running(&self) -> bool {
        let flags = super::stat(self.pid).map(|stat| StatFlags::from_bits_truncate(stat.flags));
        flags.is_some_and(|flags| !flags.contains(StatFlags::PF_EXITING)) && self.is_alive()
    }

    /// Sends it a signal, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        // It fails only when the process is gone.
        let _ = pidfd_send_signal(&self.pidfd, signal);
    }

    /// A copy of one of its descriptors.
    pub fn descriptor(&self, number: i32) -> Option<OwnedFd> {
        pidfd_getfd(&self.pidfd, number, PidfdGetfdFlags::empty()).ok()
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}

/// Waits for one of `events`, or for a hang-up.
pub fn is_ready(fd: BorrowedFd, events: PollFlags, patience: Duration) -> bool {
    let timeout = Timespec::try_from(patience).ok();
    poll(&mut [PollFd::new(&fd, events)], timeout.as_ref()).is_ok_and(|ready| ready > 0)
}
