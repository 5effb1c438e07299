//! Notices that the machine is about to sleep. Whatever suspends it writes to one file, and the
//! gate hears of the open beforehand and of the close afterwards.

use nix::sys::fanotify::MaskFlags;
use procfs::KernelVersion;

use super::fanotify::{Access, Group};

const POWER_STATE: &str = "/sys/power/state";
/// Syncing the disks comes before the sleep. A file that stays open for longer means none.
const MOST_TICKS: u32 = 240;

pub struct Suspend {
    /// The thread that has the file open, and the gate's ticks since then.
    opener: Option<(u32, u32)>,
    /// Before Linux 6.10 a thread that waits for fanotify cannot be frozen, and the suspend fails.
    fails_with_waiters: bool,
}

impl Suspend {
    pub fn new() -> Self {
        let is_old = KernelVersion::current().is_ok_and(|own| own < KernelVersion::new(6, 10, 0));
        Self { opener: None, fails_with_waiters: is_old }
    }

    /// A machine that cannot sleep has no such file.
    pub fn watch(group: &Group) -> bool {
        group.watch(POWER_STATE.as_ref(), MaskFlags::FAN_OPEN_PERM | MaskFlags::FAN_CLOSE)
    }

    /// Takes an open or a close of the file.
    pub fn note(&mut self, access: &Access) {
        let is_opener = self.opener.is_some_and(|(thread, _)| thread == access.thread);
        if access.mask.contains(MaskFlags::FAN_OPEN_PERM) {
            // Anyone can read the file, and only root can write it.
            if guard_sys::process::uid(access.thread) == Some(0) {
                self.opener = Some((access.thread, 0));
            }
        } else if is_opener || access.mask.contains(MaskFlags::FAN_CLOSE_WRITE) {
            self.opener = None;
        }
    }

    pub fn tick(&mut self) {
        let later = self.opener.map(|(thread, ticks)| (thread, ticks + 1));
        self.opener = later.filter(|(_, ticks)| *ticks < MOST_TICKS);
    }

    /// Whether the gate may be frozen at any moment.
    pub fn is_near(&self) -> bool {
        self.opener.is_some()
    }

    /// Whether no exec may wait at present.
    pub fn forbids_waiting(&self) -> bool {
        self.is_near() && self.fails_with_waiters
    }
}
