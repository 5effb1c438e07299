//! Collects the kernel's events, and hands each to its session.

use std::convert::Infallible;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use guard_common::session::Cell;
use guard_kernel::{Cells, Rings};
use guard_protocol::event::What;
use parking_lot::Mutex;
use rustix::event::{Timespec, epoll};

use super::registry::Registry;

/// How long routine events gather before they are collected.
const BATCH: Duration = Duration::from_millis(20);
/// A wake-up never arrives if another thread collects its event first, and the kernel sends no
/// other. So the collector looks this often even while it sleeps.
const IDLE: Duration = Duration::from_millis(250);

pub struct Collector(Mutex<State>);

struct State {
    rings: Rings,
    /// Whether a routine event has come in this batch.
    had_routine: bool,
    /// How many events the kernel had lost at the end of the last batch.
    lost: u64,
}

impl Collector {
    pub fn new(rings: Rings) -> Self {
        Self(Mutex::new(State { rings, had_routine: false, lost: 0 }))
    }

    /// Returns when every event that has been sent so far has reached its session.
    pub fn collect(&self, registry: &Registry) {
        let state = &mut *self.0.lock();
        state.had_routine |= state.rings.drain(|event| {
            if let Some(session) = registry.of_cgroup(event.subject.process.cgroup) {
                session.receive(event);
            }
        });
    }

    /// Collects urgent events at once, and routine ones in batches.
    pub fn serve(&self, registry: &Registry, cells: &Cells) -> std::io::Result<Infallible> {
        // Unlike `poll`, this stays quiet about a ring that holds events until the programs wake it.
        let (rings, descriptors) =
            (epoll::create(epoll::CreateFlags::CLOEXEC)?, self.0.lock().rings.descriptors()?);
        for ring in &descriptors {
            epoll::add(&rings, ring, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        let mut space = [MaybeUninit::uninit(); 2];
        let mut batch_due = Some(Instant::now());
        loop {
            let now = Instant::now();
            if batch_due.is_some_and(|due| due <= now) {
                batch_due = self.end_batch(registry, cells).then_some(now + BATCH);
            }
            if batch_due.is_none() && cells.get(Cell::Asleep) == 0 {
                batch_due = Some(now + BATCH);
            }
            let patience = batch_due.map_or(IDLE, |due| due.saturating_duration_since(now));
            let woken = epoll::wait(&rings, &mut space, Timespec::try_from(patience).ok().as_ref());
            if woken.is_ok_and(|(ready, _)| !ready.is_empty()) {
                self.collect(registry);
                batch_due.get_or_insert(Instant::now() + BATCH);
            }
        }
    }

    /// Returns whether events are still coming. If not, the next one wakes the collector.
    fn end_batch(&self, registry: &Registry, cells: &Cells) -> bool {
        self.collect(registry);
        let mut state = self.0.lock();
        let total = cells.get(Cell::Lost);
        let lost = total.saturating_sub(std::mem::replace(&mut state.lost, total));
        if lost > 0 {
            for session in registry.all() {
                session
                    .core
                    .emit(What::Gap { lost, cause: "the kernel's ring buffer was full".into() });
            }
        }
        state.rings.log_diagnostics();
        if std::mem::take(&mut state.had_routine) {
            return true;
        }
        drop(state);
        cells.set(Cell::Asleep, 1);
        self.collect(registry);
        false
    }
}
