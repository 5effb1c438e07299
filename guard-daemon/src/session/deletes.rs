//! The controller's side of the kernel's count of deletes, which stops a bulk delete.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use guard_common::session::{DeleteCounts, TALLY_BUCKETS, TALLY_SHIFT};
use guard_policy::FEW_DELETES;
use guard_protocol::event::What;
use guard_sys::clock::since_boot;
use guard_sys::text::inert_path;
use parking_lot::Mutex;

use super::core::Core;
use crate::Error;

pub struct DeleteCounter {
    core: Arc<Core>,
    /// It is held from reading the counts until they are written back.
    turn: Mutex<()>,
    /// The deletes in disposable places that have been logged.
    logged_churn: AtomicU64,
    /// Whether the person has been told of the deletes of the last minute.
    has_told: AtomicBool,
}

fn counts(core: &Core) -> DeleteCounts {
    core.host.tables().deletes.get(core.cgroup.id).unwrap_or_default()
}

/// How many of the person's files the session has deleted in the last minute.
pub fn recent(core: &Core) -> u32 {
    let now = since_boot();
    counts(core).buckets.iter().map(|bucket| DeleteCounts::if_recent(*bucket, now)).sum::<u64>()
        as u32
}

impl DeleteCounter {
    pub fn new(core: Arc<Core>) -> Self {
        Self {
            logged_churn: counts(&core).churn.into(),
            has_told: false.into(),
            turn: Mutex::default(),
            core,
        }
    }

    /// Gives the kernel a place to count in. Counts from an earlier controller stay.
    pub fn open(&self) -> Result<(), Error> {
        let (table, cgroup) = (&self.core.host.tables().deletes, self.core.cgroup.id);
        if table.get(cgroup).is_none() {
            table.set(cgroup, DeleteCounts::default())?;
        }
        Ok(())
    }

    /// Counts deletes that were judged beforehand.
    pub fn add(&self, deletes: u32) {
        let period = since_boot() >> TALLY_SHIFT;
        self.change(|counts| {
            let bucket = &mut counts.buckets[period as usize % TALLY_BUCKETS];
            *bucket = (*bucket).max(period << 32) + u64::from(deletes);
        });
    }

    /// Forgets the deletes so far, and counts none until this time since boot.
    pub fn free_until(&self, free_until: u64) {
        self.change(|counts| {
            *counts = DeleteCounts { churn: counts.churn, free_until, ..DeleteCounts::default() };
        });
    }

    /// Tells the person once when many of their files have gone within a minute.
    pub fn tell_of_many(&self) {
        let deletes = recent(&self.core);
        let are_many = deletes >= FEW_DELETES;
        if !self.has_told.swap(are_many, Ordering::Relaxed) && are_many {
            let project = self
                .core
                .info
                .projects
                .first()
                .map(|project| inert_path(project))
                .unwrap_or_default();
            let text = format!(
                "In {project}, `guard-ebpf changes` lists them, and `guard-ebpf undo` brings them back."
            );
            self.core.notify(format!("An agent has deleted {deletes} of your files"), text);
        }
    }

    /// Logs the deletes in disposable places since the last call.
    pub fn log_churn(&self) {
        let churn = counts(&self.core).churn;
        let deletes = churn.saturating_sub(self.logged_churn.fetch_max(churn, Ordering::Relaxed));
        if deletes > 0 {
            self.core.emit(What::Churn { deletes });
        }
    }

    fn change(&self, change: impl FnOnce(&mut DeleteCounts)) {
        let _turn = self.turn.lock();
        if !self.core.has_ended() {
            let mut counts = counts(&self.core);
            change(&mut counts);
            self.core.host.tables().deletes.set_if_room(self.core.cgroup.id, counts);
        }
    }
}
