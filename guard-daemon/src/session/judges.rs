//! The threads that take one session's execs from the gate.

use std::sync::Arc;
use std::time::Duration;

use guard_kernel::gate::{Delivery, Lane};
use guard_sys::account::Account;
use guard_sys::process::own::{Priority, set_priority};
use guard_sys::rights::{self, UserRights};
use parking_lot::{Condvar, Mutex};

use super::attempt::Attempt;

/// How many of a session's commands are judged at once.
const MOST_THREADS: usize = 4;

type Judge = Box<dyn Fn(Attempt, &UserRights) + Send + Sync>;

/// The readers of one lane. Each waits on the lane itself, so an exec wakes only one thread.
pub struct Judges {
    lane: Lane,
    account: Account,
    judge: Judge,
    threads: Mutex<Threads>,
    has_fewer: Condvar,
}

#[derive(Default)]
struct Threads {
    running: usize,
    busy: usize,
}

impl Judges {
    pub fn start(lane: Lane, account: Account, judge: Judge) -> std::io::Result<Arc<Self>> {
        let (threads, has_fewer) = (Mutex::default(), Condvar::new());
        let judges = Arc::new(Self { lane, account, judge, threads, has_fewer });
        judges.add_thread(&mut judges.threads.lock())?;
        Ok(judges)
    }

    /// Has the gate keep further execs for the next lane.
    pub fn stop(&self) {
        self.lane.stop();
    }

    /// After `stop`, waits for the execs that were on their way.
    pub fn await_end(&self, patience: Duration) {
        self.has_fewer.wait_while_for(&mut self.threads.lock(), |now| now.running > 0, patience);
    }

    fn add_thread(self: &Arc<Self>, threads: &mut Threads) -> std::io::Result<()> {
        let judges = self.clone();
        rights::spawn("judge", move || {
            set_priority(Priority::Normal);
            match rights::assume(&judges.account) {
                Ok(rights) => judges.serve(&rights),
                Err(error) => log::error!("cannot judge for {}: {error}", judges.account.name),
            }
            judges.threads.lock().running -= 1;
            judges.has_fewer.notify_all();
        })?;
        threads.running += 1;
        Ok(())
    }

    fn serve(self: &Arc<Self>, rights: &UserRights) {
        while let Some(delivery) = self.lane.next() {
            let Delivery::Guarded { ticket, thread, note, program } = delivery else { continue };
            let mut threads = self.threads.lock();
            threads.busy += 1;
            // One end of a pipe may be judged while the other waits for it.
            if threads.busy == threads.running
                && threads.running < MOST_THREADS
                && let Err(error) = self.add_thread(&mut threads)
            {
                log::debug!("cannot start another judge: {error}");
            }
            drop(threads);
            (self.judge)(Attempt::waiting(ticket, thread, note, program), rights);
            self.threads.lock().busy -= 1;
        }
    }
}
