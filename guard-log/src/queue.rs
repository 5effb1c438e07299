//! The bounded queue between the threads that answer the kernel and the thread that writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bstr::BString;
use guard_policy::Verdict;
use guard_protocol::event::{Event, SessionInfo, What};
use parking_lot::{Condvar, Mutex};

/// Room for everyday events. Others have a quarter more, so a flood cannot crowd out a refusal.
const MOST_EVENTS: usize = 32_768;
const MOST_BYTES: usize = 32 << 20;
/// How long an event waits for others to share its write and sync.
const ROUTINE_WAIT: Duration = Duration::from_millis(400);
const URGENT_WAIT: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    work: Condvar,
    flushed: Condvar,
    pub lost: AtomicU64,
}

#[derive(Default)]
struct State {
    batch: Batch,
    bytes: usize,
    due: Option<Instant>,
    flushes_asked: u64,
    flushes_done: u64,
}

#[derive(Default)]
pub struct Batch {
    pub events: Vec<Event>,
    /// How many events of each session found no room.
    pub dropped: Vec<(Arc<SessionInfo>, u64)>,
    /// The number of the latest flush that waits for this batch.
    pub flush: Option<u64>,
    pub last: bool,
}

impl Queue {
    pub fn push(&self, event: &Event) {
        let (size, routine) = (size(&event.what), is_routine(&event.what));
        let copy = event.clone();
        let room = |most: usize| if routine { most } else { most + most / 4 };
        let mut state = self.state.lock();
        if state.batch.events.len() < room(MOST_EVENTS) && state.bytes + size <= room(MOST_BYTES) {
            state.batch.events.push(copy);
            state.bytes += size;
        } else {
            self.lost.fetch_add(1, Ordering::Relaxed);
            let dropped = &mut state.batch.dropped;
            match dropped.iter_mut().find(|(session, _)| session.id == event.session.id) {
                Some((_, count)) => *count += 1,
                None => dropped.push((copy.session, 1)),
            }
        }
        if state.batch.events.len() >= MOST_EVENTS / 8 || state.bytes >= MOST_BYTES / 8 {
            self.wake_within(&mut state, Duration::ZERO);
        } else if !routine {
            self.wake_within(&mut state, URGENT_WAIT);
        } else if state.due.is_none() {
            self.wake_within(&mut state, ROUTINE_WAIT);
        }
    }

    fn wake_within(&self, state: &mut State, wait: Duration) {
        let due = Instant::now() + wait;
        if state.due.is_none_or(|set| due < set) {
            state.due = Some(due);
            self.work.notify_one();
        }
    }

    /// Waits until a batch is due, or until `or_at`, when the batch may be empty.
    pub fn take(&self, or_at: Option<Instant>) -> Batch {
        let mut state = self.state.lock();
        loop {
            match state.due.into_iter().chain(or_at).min() {
                Some(due) if due <= Instant::now() => break,
                Some(due) => {
                    self.work.wait_until(&mut state, due);
                }
                None => self.work.wait(&mut state),
            }
        }
        (state.bytes, state.due) = (0, None);
        std::mem::take(&mut state.batch)
    }

    pub fn flush(&self, timeout: Duration) {
        let mut state = self.state.lock();
        state.flushes_asked += 1;
        let number = state.flushes_asked;
        state.batch.flush = Some(number);
        self.wake_within(&mut state, Duration::ZERO);
        self.flushed.wait_while_for(&mut state, |state| state.flushes_done < number, timeout);
    }

    pub fn finish_flush(&self, number: u64) {
        self.state.lock().flushes_done = number;
        self.flushed.notify_all();
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        state.batch.last = true;
        self.wake_within(&mut state, Duration::ZERO);
    }
}

fn is_routine(what: &What) -> bool {
    match what {
        What::Exec { ruling, .. } => ruling.verdict == Verdict::Allow && ruling.went_ahead,
        What::File(file) => file.refusal.is_none(),
        What::Exit { .. } | What::Churn { .. } | What::ReadElsewhere { .. } => true,
        _ => false,
    }
}

/// The memory that an event holds, as far as an agent can make it grow.
fn size(what: &What) -> usize {
    let words =
        |argv: &[BString]| argv.iter().map(|word| word.len() + size_of::<BString>()).sum::<usize>();
    let length = |path: &std::path::PathBuf| path.as_os_str().len();
    let held = match what {
        What::Exec { actor, program, argv, ruling, .. } => {
            words(argv)
                + length(&actor.cwd)
                + length(program)
                + ruling.reason.as_ref().map_or(0, String::len)
        }
        What::Asked { argv, .. } | What::Answered { argv, .. } => words(argv),
        What::File(file) => {
            length(&file.actor.cwd) + length(&file.path) + file.to.as_ref().map_or(0, length)
        }
        What::Connect(connection) => length(&connection.actor.cwd),
        What::Signal { actor, .. } | What::ReadElsewhere { actor, .. } => length(&actor.cwd),
        _ => 0,
    };
    size_of::<Event>() + held
}
