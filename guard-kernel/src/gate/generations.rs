//! The kernel programs as the gate sees them. Each controller loads a generation of its own, and an
//! earlier one goes on guarding a cgroup until the new controller has taken that over.

use std::time::{Duration, Instant};

use guard_common::exec::{Note, Token};
use guard_common::session::{Cell, Session};
use guard_sys::clock::since_boot;

use crate::{Cells, Pins, Table};

/// A little longer than a gate that has stalled stays alive.
const LEASE_NANOSECONDS: u64 = 2_000_000_000;

struct Generation {
    notes: Box<dyn Table<u32, Note>>,
    tokens: Box<dyn Table<u32, Token>>,
    sessions: Box<dyn Table<u64, Session>>,
    cells: Cells,
    /// Since when its controller has been gone.
    orphaned: Option<Instant>,
}

impl Generation {
    fn open(pins: &Pins, orphaned: Option<Instant>) -> Option<Self> {
        Some(Self {
            notes: pins.table("NOTES")?,
            tokens: pins.table("TOKENS")?,
            sessions: pins.table("SESSIONS")?,
            cells: pins.map("CELLS").and_then(Cells::new).ok()?,
            orphaned,
        })
    }
}

/// The latest controller's comes first.
#[derive(Default)]
pub struct Generations(Vec<Generation>);

impl Generations {
    pub fn open(latest: &Pins) -> Option<Self> {
        let mut all = vec![Generation::open(latest, None)?];
        let earlier = Pins::all().into_iter().filter(|pins| pins != latest);
        all.extend(earlier.filter_map(|pins| Generation::open(&pins, Some(Instant::now()))));
        Some(Self(all))
    }

    /// The note of a guarded thread's exec. An outsider has none.
    pub fn note(&self, thread: u32) -> Option<Note> {
        let (latest, earlier) = self.0.split_first()?;
        latest.notes.get(thread).or_else(|| {
            // Programs that have let a cgroup go no longer clear its notes away.
            earlier.iter().find_map(|generation| {
                let note = generation.notes.get(thread)?;
                generation.sessions.get(note.before.cgroup).map(|_| note)
            })
        })
    }

    /// The table in which the latest programs look for verdicts.
    pub fn tokens(&self) -> Option<&dyn Table<u32, Token>> {
        self.0.first().map(|latest| &*latest.tokens)
    }

    /// The settings of a cgroup, if any generation guards it.
    pub fn session(&self, cgroup: u64) -> Option<Session> {
        self.0.iter().find_map(|generation| generation.sessions.get(cgroup))
    }

    pub fn orphan_latest(&mut self) {
        if let Some(latest) = self.0.first_mut() {
            latest.orphaned.get_or_insert_with(Instant::now);
        }
    }

    /// Tells the programs that a judge is still to come, so that they stop an exec which has
    /// bypassed the gate, and do not fail it.
    pub fn renew_leases(&self, restart_wait: Duration) {
        for generation in &self.0 {
            if generation.orphaned.is_none_or(|since| since.elapsed() < restart_wait) {
                generation.cells.set(Cell::Lease, since_boot() + LEASE_NANOSECONDS);
            }
        }
    }
}
