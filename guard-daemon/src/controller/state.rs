//! What the controller's threads share, and how sessions reach it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use guard_kernel::{Kernel, Tables};
use guard_log::Writer;
use guard_protocol::console::{self, Console};
use guard_protocol::event::{Event, Observer};
use guard_sys::cgroup;
use guard_sys::mounts::Mounts;
use parking_lot::RwLock;

use super::collector::Collector;
use super::exemptions::Exemptions;
use super::gate_link::GateLink;
use super::notifier::Notifier;
use super::registry::Registry;
use super::watchers::Watchers;
use crate::Error;
use crate::config::Config;
use crate::host::{Host, Notification};
use crate::questions::QuestionBroker;
use crate::saved::SavedSession;
use crate::session::Session;

/// A full disk must not keep `run` from returning.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);

pub struct Controller {
    pub kernel: Kernel,
    pub gate: GateLink,
    pub registry: Registry,
    pub collector: Collector,
    pub exemptions: Exemptions,
    pub log: Writer,
    pub questions: QuestionBroker,
    pub watchers: Watchers,
    pub notifier: Notifier,
    pub config: RwLock<Config>,
    pub mounts: RwLock<Arc<Mounts>>,
    pub consoles: RwLock<Vec<Console>>,
    /// The work that sessions had no room for.
    pub dropped: AtomicU64,
    pub is_service: bool,
    /// In a cgroup namespace, the kernel counts this many levels above the root that is visible here.
    pub unseen_levels: u64,
    /// Ends the session with this id on another thread.
    pub end_soon: fn(&'static Self, &str),
}

impl Controller {
    /// Closes the web consoles that listen now to every session.
    pub fn find_consoles(&self) {
        let mut consoles = self.consoles.write();
        *consoles = console::find_all();
        drop(consoles);
        for session in self.registry.all() {
            session.follow_consoles();
        }
    }

    /// The session of the process with this pid, whose cgroup has this folder.
    pub fn session_of(&self, pid: u32, cgroup: &Path) -> Option<Arc<Session>> {
        let left =
            self.kernel.tables.strays.get(pid).and_then(|left| self.registry.of_cgroup(left));
        left.or_else(|| self.registry.around(cgroup))
    }
}

impl Host for Controller {
    fn tables(&self) -> &Tables {
        &self.kernel.tables
    }

    fn seed(&self) -> u64 {
        self.kernel.seed
    }

    fn redirects_unix(&self) -> bool {
        self.kernel.hooks.redirects_unix
    }

    fn mounts(&self) -> Arc<Mounts> {
        self.mounts.read_recursive().clone()
    }

    fn console_ports(&self) -> Vec<u16> {
        let consoles = self.consoles.read();
        consoles.iter().filter(|one| one.process.is_alive()).map(|one| one.port).collect()
    }

    fn collect_events(&self) {
        self.collector.collect(&self.registry);
    }

    fn questions(&self) -> &QuestionBroker {
        &self.questions
    }

    fn publish(&self, event: &Event, is_logged: bool) {
        if is_logged {
            self.log.observe(event);
        }
        self.watchers.observe(event);
    }

    fn flush_log(&self) {
        self.log.flush(FLUSH_PATIENCE);
    }

    fn notice(&self, session: &str, text: String) {
        self.watchers.notice(session, &text);
    }

    fn notify(&self, notification: Notification) {
        let command = notification.command.or_else(|| self.config.read().notify.clone());
        self.notifier.send(Notification { command, ..notification });
    }

    fn save(&self, session: &SavedSession) -> Result<(), Error> {
        session.write()
    }

    fn count_dropped(&self) {
        self.dropped.fetch_add(1, Ordering::Relaxed);
    }

    fn signal_group_of(&self, pid: u32) -> Option<u64> {
        Some(self.session_of(pid, &cgroup::of_process(pid)?)?.core.signal_group)
    }

    fn respect_policy(&self, cgroup: u64) {
        if let Some(session) = self.registry.of_cgroup(cgroup) {
            self.exemptions.respect(&session, &self.gate, self.tables());
        }
    }

    fn end_soon(&'static self, session: &str) {
        (self.end_soon)(self, session);
    }
}
