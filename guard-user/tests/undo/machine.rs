//! A machine whose clocks a test can move. Files still get their times from the real one.

use guard_undo::testing::{Machine, Nanos, SECOND, ThisMachine};
use parking_lot::Mutex;

#[derive(Debug, Default)]
pub struct TestMachine(Mutex<Shifts>);

#[derive(Debug, Default)]
struct Shifts {
    boots: u32,
    since_boot: Nanos,
    boot_time: Nanos,
}

impl TestMachine {
    /// Sets the wall clock.
    pub fn step(&self, seconds: i64) {
        self.0.lock().boot_time += seconds * SECOND;
    }

    /// Lets time pass, as a suspend does.
    pub fn pass(&self, seconds: i64) {
        self.0.lock().since_boot += seconds * SECOND;
    }

    pub fn reboot(&self) {
        let uptime = self.since_boot();
        let mut shifts = self.0.lock();
        shifts.boots += 1;
        shifts.since_boot -= uptime;
        shifts.boot_time += uptime;
    }
}

impl Machine for TestMachine {
    fn boot_id(&self) -> String {
        self.0.lock().boots.to_string()
    }

    fn since_boot(&self) -> Nanos {
        ThisMachine.since_boot() + self.0.lock().since_boot
    }

    fn boot_time(&self) -> Nanos {
        ThisMachine.boot_time() + self.0.lock().boot_time
    }
}
