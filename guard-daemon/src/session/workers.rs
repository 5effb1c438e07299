//! A queue of jobs for one session's own threads. A job that hangs holds up no other session.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use guard_sys::account::Account;
use guard_sys::process::own::{Priority, set_priority};
use guard_sys::rights::{self, UserRights};
use parking_lot::{Condvar, Mutex, MutexGuard};

/// Past this, jobs are dropped, which refuses their commands.
const MOST_WAITING: usize = 16_384;

pub type Job = Box<dyn FnOnce(&UserRights) + Send>;

/// Its threads start when they are needed, and end when it is dropped.
pub struct Workers(Arc<Shared>);

struct Shared {
    name: &'static str,
    account: Account,
    most_threads: usize,
    state: Mutex<State>,
    has_work: Condvar,
    is_idle: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    busy: usize,
    is_closed: bool,
}

impl Workers {
    pub fn new(name: &'static str, account: Account, most_threads: usize) -> Self {
        Self(Arc::new(Shared {
            name,
            account,
            most_threads,
            state: Mutex::default(),
            has_work: Condvar::new(),
            is_idle: Condvar::new(),
        }))
    }

    /// Returns false if the job was dropped.
    pub fn post(&self, job: Job) -> bool {
        let mut state = self.0.state.lock();
        if state.jobs.len() >= MOST_WAITING {
            return false;
        }
        if state.jobs.len() + state.busy >= state.threads && state.threads < self.0.most_threads {
            let shared = self.0.clone();
            if rights::spawn(self.0.name, move || shared.work()).is_ok() {
                state.threads += 1;
            }
        }
        if state.threads == 0 {
            return false;
        }
        state.jobs.push_back(job);
        drop(state);
        self.0.has_work.notify_one();
        true
    }

    pub fn await_idle(&self, patience: Duration) {
        let mut state = self.0.state.lock();
        self.0.is_idle.wait_while_for(&mut state, |now| now.busy + now.jobs.len() > 0, patience);
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.has_work.notify_all();
    }
}

impl Shared {
    fn work(&self) {
        // The collector may have started this thread, and its priority is not for an agent's work.
        set_priority(Priority::Normal);
        let rights = rights::assume(&self.account);
        let mut state = self.state.lock();
        while !state.is_closed {
            let Some(job) = state.jobs.pop_front() else {
                self.is_idle.notify_all();
                self.has_work.wait(&mut state);
                continue;
            };
            state.busy += 1;
            MutexGuard::unlocked(&mut state, || match &rights {
                Ok(rights) => job(rights),
                Err(_) => drop(job),
            });
            state.busy -= 1;
        }
    }
}
