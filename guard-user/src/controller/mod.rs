//! The one process on a machine that holds the gate and runs every session. It is either the
//! service, or was started on demand and ends with its last session.

mod adopter;
mod boot;
mod choosing;
mod notifier;
mod requests;
mod roster;
mod server;
mod starting;
mod stranded;
mod takeover;
mod watchers;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use guard_common::session::Cell;
use parking_lot::{Mutex, RwLock};

use self::adopter::Adopter;
pub use self::boot::run;
use self::notifier::Notifier;
use self::roster::Roster;
use self::watchers::Watchers;
use crate::config::Config;
use crate::control::ControllerStatus;
use crate::gate::exempt::Exemptions;
use crate::gate::{Gate, Reports};
use crate::kernel::Kernel;
use crate::log::Writer;
use crate::mounts::Mounts;
use crate::questions::Desk;
use crate::session::Session;

pub struct Controller {
    pub kernel: Kernel,
    pub gate: Gate,
    pub reports: Reports,
    pub exemptions: Exemptions,
    pub adopter: Adopter,
    pub log: Writer,
    pub desk: Desk,
    pub watchers: Watchers,
    pub notifier: Notifier,
    pub config: RwLock<Config>,
    /// Work that sessions had no room for.
    pub dropped: AtomicU64,
    is_service: bool,
    /// Why the last reload left the earlier config in force.
    config_error: Mutex<Option<String>>,
    /// By cgroup id. The gate reads it, so it is never held during I/O.
    sessions: RwLock<HashMap<u64, Arc<Session>>>,
    roster: Mutex<Roster>,
    mounts: RwLock<Arc<Mounts>>,
}

impl Controller {
    pub fn session_of(&self, cgroup: u64) -> Option<Arc<Session>> {
        self.sessions.read_recursive().get(&cgroup).cloned()
    }

    /// The session that guards this cgroup or one above it.
    pub fn session_around(&self, folder: &Path) -> Option<Arc<Session>> {
        self.sessions()
            .into_iter()
            .find(|it| folder.starts_with(&it.cgroup.folder) && it.cgroup.exists())
    }

    /// Oldest first.
    pub fn sessions(&self) -> Vec<Arc<Session>> {
        let mut sessions: Vec<_> = self.sessions.read_recursive().values().cloned().collect();
        sessions.sort_by_key(|session| session.info.started);
        sessions
    }

    pub fn mounts(&self) -> Arc<Mounts> {
        self.mounts.read_recursive().clone()
    }

    pub fn remount(&self, mounts: Mounts) {
        if *self.mounts() == mounts {
            return;
        }
        *self.mounts.write() = Arc::new(mounts);
        if self.roster.lock().is_covering {
            let _ = self.gate.cover(&self.mounts());
        }
        self.sessions().iter().for_each(|session| session.post(|session| session.refresh_fence()));
    }

    /// Reads policies again, and the config too if `by` is root. What is broken stays as it was.
    fn reload(&'static self, by: u32) -> Result<()> {
        let mut errors = Vec::new();
        if by == 0 {
            let read = Config::read().map(|config| *self.config.write() = config);
            let error = read.err().map(|error| format!("{error:#}"));
            errors.extend(error.clone());
            *self.config_error.lock() = error;
            self.adopter.start_over(self);
        }
        for session in self.sessions().iter().filter(|it| by == 0 || it.info.account.uid == by) {
            errors.extend(session.reload(Some(by)).err().map(|error| format!("{error:#}")));
        }
        errors.dedup();
        ensure!(errors.is_empty(), "{}\nThe last good version stays in force.", errors.join("\n"));
        Ok(())
    }

    fn status(&self) -> ControllerStatus {
        let in_kernel = self.kernel.tables.cell(Cell::Lost);
        ControllerStatus {
            pid: std::process::id(),
            service: self.is_service,
            file_guard: self.kernel.hooks.way,
            copies: self.kernel.hooks.copies,
            missed_runs: self.kernel.hooks.misses(),
            lost_events: in_kernel + self.dropped.load(Ordering::Relaxed) + self.log.lost(),
            problems: self
                .config_error
                .lock()
                .iter()
                .cloned()
                .chain(self.adopter.problems())
                .collect(),
        }
    }
}
