//! The machine's boot and its clocks.

use std::fmt::Debug;

use guard_sys::clock::boot_time;

use crate::path_state::{Nanos, SECOND};

/// Two readings of the boot's time that differ by more than this show that the clock was set.
pub const SMALLEST_STEP: Nanos = SECOND / 100;

/// Tells a history the time.
pub trait Machine: Debug + Send + Sync {
    /// Returns an id that differs from one boot to the next.
    fn boot_id(&self) -> String;
    /// Reads the clock of the kernel's records. Nobody can set it, and it runs during a suspend.
    fn since_boot(&self) -> Nanos;
    /// Says when this boot began by the wall clock. It moves when that clock is set.
    fn boot_time(&self) -> Nanos;

    /// Reads the wall clock.
    fn wall_time(&self) -> Nanos {
        self.boot_time().saturating_add(self.since_boot())
    }
}

/// Reads the clocks of the machine that this program runs on.
#[derive(Debug)]
pub struct ThisMachine;

impl Machine for ThisMachine {
    fn boot_id(&self) -> String {
        static ID: std::sync::LazyLock<String> =
            std::sync::LazyLock::new(|| procfs::sys::kernel::random::boot_id().unwrap_or_default());
        ID.trim().to_owned()
    }

    fn since_boot(&self) -> Nanos {
        guard_sys::clock::since_boot() as Nanos
    }

    fn boot_time(&self) -> Nanos {
        boot_time()
    }
}

/// Gives events, which carry wall time, their time since the boot back.
pub struct EventClock {
    boot_time: Nanos,
    /// What `boot_time` was before the last step, and when that step was noticed.
    before_step: Option<(Nanos, Nanos)>,
}

impl EventClock {
    /// How long after a step an event that was dated before it can still arrive.
    const LONGEST_DELAY: Nanos = 10 * SECOND;

    /// Starts from the wall clock as it is set now.
    pub fn new(machine: &dyn Machine) -> Self {
        Self { boot_time: machine.boot_time(), before_step: None }
    }

    /// The time since the boot of an event that has just arrived.
    pub fn since_boot(&mut self, wall: Nanos, machine: &dyn Machine) -> Nanos {
        let (boot_time, now) = (machine.boot_time(), machine.since_boot());
        if boot_time.abs_diff(self.boot_time) > SMALLEST_STEP as u64 {
            self.before_step = Some((self.boot_time, now));
        }
        self.boot_time = boot_time;
        // Around a step it may have been dated by either setting. The wrong one puts it in the
        // future, or further back than the right one.
        let earlier = self.before_step.filter(|(_, noticed)| now - noticed < Self::LONGEST_DELAY);
        let settings = earlier.map(|(setting, _)| setting).into_iter().chain([boot_time]);
        let readings = settings.map(|setting| wall.saturating_sub(setting));
        readings.filter(|time| *time <= now + SMALLEST_STEP).max().unwrap_or(now).min(now)
    }
}
