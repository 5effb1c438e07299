//! One guarded cgroup, from `attach` or `run` to its end.

mod approvals;
mod asking;
mod caller;
mod commands;
mod fencing;
mod files;
mod folds;
mod hook_watch;
mod hooks;
mod intake;
mod judging;
mod keeper;
mod life;
mod naming;
mod phases;
mod policy_rights;
mod record;
mod refused;
mod refusing;
mod responding;
mod rules;
mod signals;
mod stranded;
mod transitions;
mod uncovered;
mod workers;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};

use guard_policy::Workspace;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};

use self::asking::Deletion;
use self::commands::Commands;
use self::fencing::Fencing;
use self::files::Visited;
use self::folds::Folds;
use self::hook_watch::HookWatch;
use self::keeper::Alarm;
use self::phases::Phases;
pub use self::policy_rights::PolicyRights;
pub use self::record::{Record, release};
use self::refusing::Refusals;
pub use self::refusing::explain;
pub use self::rules::{ONLY_BUILT_IN, Rules};
pub use self::stranded::Stranded;
pub use self::transitions::Asker;
use self::uncovered::Uncovered;
use self::workers::Workers;
use crate::cgroup::Cgroup;
use crate::control::{Origin, SessionStatus};
use crate::controller::Controller;
use crate::event::{Event, Observer, SessionInfo, What};
use crate::gate::git::InstalledGit;
use crate::process::Handle;
use crate::undo::History;

pub struct Session {
    controller: &'static Controller,
    pub info: Arc<SessionInfo>,
    pub cgroup: Cgroup,
    pub origin: Origin,
    /// The `run` or `attach` that started it, if that was alive when this controller began.
    pub owner: Option<Handle>,
    /// The same for all sessions of one user and project.
    kin: u64,
    /// Through which paths a file is named, where mounts offer several.
    anchors: Vec<PathBuf>,
    record: Mutex<Record>,
    rules: RwLock<Arc<Rules>>,
    policy_error: Mutex<Option<String>>,
    pub workspace: Arc<Workspace>,
    history: Option<History>,
    installed_git: InstalledGit,
    phases: Option<Phases>,
    workers: Workers,
    /// One thread, so that what the kernel reports is followed up in order.
    clerk: Workers,
    alarm: Alarm,
    commands: Mutex<Commands>,
    fencing: Mutex<Fencing>,
    folds: Mutex<Folds>,
    hook_watch: HookWatch,
    visited: Mutex<Visited>,
    refusals: Mutex<Refusals>,
    uncovered: Mutex<Uncovered>,
    /// The ids of the questions about deletes that the kernel has refused.
    delete_questions: Mutex<HashMap<Deletion, u32>>,
    /// The pid of the command that `run` starts.
    agent: AtomicU32,
    /// Commands that wait for a person.
    waiting: AtomicUsize,
    command_count: AtomicU64,
    /// Work for which there was no room, and deletes in disposable places, as last logged.
    dropped: AtomicU64,
    churn: AtomicU64,
    /// Whether the kernel has reported a change that the stored ledger lacks.
    ledger_is_stale: AtomicBool,
    ended: AtomicBool,
}

impl Session {
    pub fn emit(&self, what: What) {
        self.emit_at(Timestamp::now(), what);
    }

    /// For a change that only undo needs to hear of.
    fn emit_to_history(&self, time: Timestamp, what: What) {
        if let Some(history) = &self.history {
            history.observe(&Event { time, session: self.info.clone(), what });
        }
        self.alarm.ring_if_asleep();
    }

    fn emit_at(&self, time: Timestamp, what: What) {
        let event = Event { time, session: self.info.clone(), what };
        if let Some(history) = &self.history {
            history.observe(&event);
            self.controller.log.observe(&event);
        }
        self.controller.watchers.observe(&event);
        self.alarm.ring_if_asleep();
    }

    /// Runs `job` on a thread that opens files as the session's user. If too much is waiting, the
    /// job is dropped and counted.
    pub fn post(self: &Arc<Self>, job: impl FnOnce(&Arc<Self>) + Send + 'static) {
        self.post_to(&self.workers, job);
    }

    /// As `post`, for work that keeps its order and never holds up a command.
    fn post_in_order(self: &Arc<Self>, job: impl FnOnce(&Arc<Self>) + Send + 'static) {
        self.post_to(&self.clerk, job);
    }

    fn post_to(self: &Arc<Self>, workers: &Workers, job: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let session = self.clone();
        if !workers.post(Box::new(move || job(&session))) {
            self.count_dropped();
        }
    }

    fn count_dropped(&self) {
        self.controller.dropped.fetch_add(1, Ordering::Relaxed);
        self.dropped.fetch_add(1, Ordering::Relaxed);
        self.alarm.ring_if_asleep();
    }

    pub fn has_owner(&self) -> bool {
        self.owner.as_ref().is_some_and(Handle::is_alive)
    }

    pub fn status(&self) -> SessionStatus {
        let open = self.controller.desk.open();
        let uncovered = self.history.iter().flat_map(History::uncovered);
        SessionStatus {
            commands: self.command_count.load(Ordering::Relaxed),
            refusals: self.refusal_count(),
            questions: open.iter().filter(|it| it.session == self.info.id).count(),
            uncovered: uncovered.map(|path| crate::text::inert_path(&path)).collect(),
            policy_error: self.policy_error.lock().clone(),
            ..self.snapshot().status()
        }
    }

    /// What the session was started from, as it stands now.
    pub fn snapshot(&self) -> Record {
        self.record.lock().clone()
    }

    /// Changes what a later controller will resume from.
    pub fn amend(&self, change: impl FnOnce(&mut Record)) {
        let mut record = self.record.lock();
        change(&mut record);
        if !self.ended.load(Ordering::SeqCst)
            && let Err(error) = record.save()
        {
            log::warn!("session {} is not saved for a restart: {error:#}", self.info.id);
        }
    }
}
