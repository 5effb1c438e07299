//! What every part of a session shares: who and where it is, its rules and its record, and the ways
//! to report.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use bstr::BString;
use guard_policy::Workspace;
use guard_protocol::SessionOrigin;
use guard_protocol::event::{Event, Observer, SessionInfo, What};
use guard_sys::cgroup::Cgroup;
use guard_sys::mounts::Location;
use guard_sys::process::Handle;
use guard_sys::process::view::View;
use guard_sys::rights::UserRights;
use guard_undo::History;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};

use super::alarm::Alarm;
use super::rules::Rules;
use super::workers::Workers;
use crate::Error;
use crate::host::{Host, Notification};
use crate::members::Members;
use crate::saved::SavedSession;

/// How many jobs of one session run at once.
const WORKERS: usize = 4;
const CATCH_UP: Duration = Duration::from_secs(2);

pub struct Core {
    pub host: &'static dyn Host,
    pub info: Arc<SessionInfo>,
    pub cgroup: Cgroup,
    pub origin: SessionOrigin,
    /// The `run` or `attach` that started it, if that was alive when this controller began.
    pub owner: Option<Handle>,
    /// It is the same for all sessions of one user and project, which may signal each other.
    pub signal_group: u64,
    pub workspace: Arc<Workspace>,
    /// The canary of `doctor` has none, and is not logged either.
    pub history: Option<History>,
    pub(super) alarm: Alarm,
    /// The paths through which a file is named, where mounts offer several.
    anchors: Vec<PathBuf>,
    saved: Mutex<SavedSession>,
    rules: RwLock<Arc<Rules>>,
    workers: Workers,
    ordered_worker: Workers,
    /// The work for which there was no room, since that was last logged.
    dropped: AtomicU64,
    has_ended: AtomicBool,
}

impl Core {
    pub(super) fn new(
        host: &'static dyn Host,
        saved: SavedSession,
        rules: Rules,
        workspace: Arc<Workspace>,
        history: Option<History>,
    ) -> Result<Self, Error> {
        let info = Arc::new(saved.info());
        let mut signal_group = DefaultHasher::new();
        (info.account.uid, info.projects.first()).hash(&mut signal_group);
        let further = [info.account.home.as_path(), Path::new("/tmp"), Path::new("/")];
        Ok(Self {
            host,
            cgroup: saved.cgroup.clone(),
            origin: saved.plan.origin,
            owner: saved.owner(),
            signal_group: signal_group.finish(),
            workspace,
            history,
            alarm: Alarm::new()?,
            anchors: info.projects.iter().cloned().chain(further.map(Path::to_owned)).collect(),
            saved: Mutex::new(saved),
            rules: RwLock::new(Arc::new(rules)),
            workers: Workers::new("worker", info.account.clone(), WORKERS),
            ordered_worker: Workers::new("ordered", info.account.clone(), 1),
            dropped: 0.into(),
            has_ended: false.into(),
            info,
        })
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.rules.read().clone()
    }

    /// Returns the earlier ones.
    pub(super) fn replace_rules(&self, rules: Arc<Rules>) -> Arc<Rules> {
        self.workspace.set_policy(&rules.policy);
        std::mem::replace(&mut *self.rules.write(), rules)
    }

    /// Looks at the session's record.
    pub fn saved<T>(&self, look: impl FnOnce(&SavedSession) -> T) -> T {
        look(&self.saved.lock())
    }

    /// Changes what a later controller will resume from.
    pub fn amend(&self, change: impl FnOnce(&mut SavedSession)) {
        let mut saved = self.saved.lock();
        change(&mut saved);
        if !self.has_ended()
            && let Err(error) = self.host.save(&saved)
        {
            log::warn!("session {} is not saved for a restart: {error}", self.info.id);
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }

    /// Returns false if it had ended already.
    pub(super) fn mark_ended(&self) -> bool {
        let had_ended = self.has_ended.swap(true, Ordering::SeqCst);
        self.alarm.ring();
        !had_ended
    }

    pub fn has_owner(&self) -> bool {
        self.owner.as_ref().is_some_and(Handle::is_alive)
    }

    pub fn members(&self) -> Members<'_> {
        Members { cgroup: &self.cgroup, strays: &*self.host.tables().strays }
    }

    /// The process with this pid, if it is in the session.
    pub(super) fn member(&self, pid: u32) -> Option<Handle> {
        Handle::open(pid).filter(|_| self.members().holds(pid))
    }

    pub(super) fn view_of(&self, thread: u32) -> View<'_> {
        View::of(thread, self.host.mounts(), &self.anchors)
    }

    /// A filesystem that the host has not mounted shows from its own root.
    pub(super) fn path_of(&self, location: Location) -> PathBuf {
        self.host.mounts().show(&location, &self.anchors).unwrap_or(location.path)
    }

    /// Tells undo, the log and live clients.
    pub fn emit(&self, what: What) {
        self.emit_at(Timestamp::now(), what);
    }

    pub(super) fn emit_at(&self, time: Timestamp, what: What) {
        let event = self.emit_to_history(time, what);
        self.host.publish(&event, self.history.is_some());
    }

    /// For a change that only undo needs to hear of.
    pub(super) fn emit_to_history(&self, time: Timestamp, mut what: What) -> Event {
        if let What::Exec { argv, .. } | What::Asked { argv, .. } | What::Answered { argv, .. } =
            &mut what
        {
            self.mask(argv);
        }
        let event = Event { time, session: self.info.clone(), what };
        if let Some(history) = &self.history {
            history.observe(&event);
        }
        self.alarm.ring_if_asleep();
        event
    }

    /// Takes the values of the person's secret files out of a command, whatever stands beside them.
    pub(super) fn mask(&self, argv: &mut [BString]) {
        let known = self.workspace.secrets.values();
        for word in argv {
            known.mask(word);
        }
    }

    /// Does the same for a text that quotes a command or a script.
    pub(super) fn mask_text(&self, text: &mut Option<String>) {
        if let Some(text) = text {
            let mut quoted = [std::mem::take(text).into()];
            self.mask(&mut quoted);
            *text = quoted[0].to_string();
        }
    }

    pub(super) fn notice(&self, text: String) {
        self.host.notice(&self.info.id, text);
    }

    pub(super) fn notify(&self, title: impl Into<String>, body: String) {
        if self.origin != SessionOrigin::Canary {
            let command = self.rules().policy.settings().notify.clone();
            let account = self.info.account.clone();
            self.host.notify(Notification { account, command, title: title.into(), body });
        }
    }

    /// Saves the files as they are now. The error says why it could not.
    pub(super) fn checkpoint(&self, label: &str) -> Result<(), String> {
        self.history.as_ref().map_or(Ok(()), |history| history.checkpoint(label))
    }

    /// Why a checkpoint is likely to fail, if it is.
    pub(super) fn saving_failure(&self) -> Option<String> {
        self.history.as_ref()?.failure()
    }

    /// Runs `job` on a thread that opens files as the session's user. If too much is waiting, the
    /// job is dropped and counted.
    pub(super) fn post(&self, job: impl FnOnce(&UserRights) + Send + 'static) {
        if !self.workers.post(Box::new(job)) {
            self.count_dropped();
        }
    }

    /// As `post`, for work that keeps its order and never holds up a command.
    pub(super) fn post_in_order(&self, job: impl FnOnce(&UserRights) + Send + 'static) {
        if !self.ordered_worker.post(Box::new(job)) {
            self.count_dropped();
        }
    }

    /// Returns when what the kernel has reported so far is handled. A job must not call it.
    pub fn catch_up(&self) {
        self.host.collect_events();
        self.workers.await_idle(CATCH_UP);
        self.ordered_worker.await_idle(CATCH_UP);
    }

    pub(super) fn count_dropped(&self) {
        self.host.count_dropped();
        self.dropped.fetch_add(1, Ordering::Relaxed);
        self.alarm.ring_if_asleep();
    }

    pub(super) fn log_dropped(&self) {
        let lost = self.dropped.swap(0, Ordering::Relaxed);
        if lost > 0 {
            let cause = "the session asked for more than the controller could keep up with".into();
            self.emit(What::Gap { lost, cause });
        }
    }
}
