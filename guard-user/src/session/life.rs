//! The start and the end of a session.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use guard_policy::{Place, PlaceKind, Protection, Workspace};
use parking_lot::{Mutex, RwLock};

use super::hook_watch::HookWatch;
use super::keeper::Alarm;
use super::phases::Phases;
use super::workers::Workers;
use super::{Record, Rules, Session};
use crate::control::Origin;
use crate::controller::Controller;
use crate::event::{SessionInfo, What};
use crate::gate::git::InstalledGit;
use crate::process::rights::as_user;
use crate::text::inert_path;
use crate::undo::History;

/// How many of a session's commands are judged at once.
const JUDGES: usize = 4;
/// A full disk must not keep `run` from returning.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);

impl Session {
    /// Does all that is slow, such as the baseline for undo. Nothing is guarded until `begin`.
    pub fn prepare(controller: &'static Controller, record: Record) -> Result<Arc<Self>> {
        let (info, rules) = (Arc::new(record.info()), Rules::new(&record.plan)?);
        ensure!(!info.projects.is_empty(), "a session needs a project");
        // NFS names its files from a root that is not the filesystem's, so no mark would be found.
        let mounts = controller.mounts();
        let is_on_nfs =
            |path: &&PathBuf| mounts.holding(path).is_some_and(|it| it.kind.starts_with("nfs"));
        if let Some(project) = info.projects.iter().find(is_on_nfs) {
            bail!(
                "{} is on NFS, where the file guard does not work: use a local copy",
                inert_path(project)
            );
        }
        let workspace = Arc::new(Workspace::new(&rules.policy));
        for program in std::env::current_exe().into_iter().filter(|it| it.exists()) {
            workspace.add_place(Place::new(program, PlaceKind::Protected));
        }
        record
            .grants
            .iter()
            .for_each(|path| workspace.add_place(Place::new(path.clone(), PlaceKind::Writable)));
        let mut kin = DefaultHasher::new();
        (info.account.uid, info.projects.first()).hash(&mut kin);
        let further =
            [info.account.home.as_path(), Path::new("/tmp"), Path::new("/")].map(Path::to_owned);
        let origin = record.plan.origin;
        Ok(Arc::new(Self {
            controller,
            cgroup: record.cgroup.clone(),
            origin,
            owner: record.owner(),
            kin: kin.finish(),
            anchors: info.projects.iter().cloned().chain(further).collect(),
            history: (origin != Origin::Canary)
                .then(|| start_history(controller, &info, &workspace))
                .transpose()?,
            installed_git: InstalledGit::new(info.account.uid, info.started),
            workers: Workers::new(info.account.clone(), JUDGES),
            clerk: Workers::new(info.account.clone(), 1),
            phases: Phases::new(&record, &rules.policy)?,
            alarm: Alarm::new()?,
            churn: controller
                .kernel
                .tables
                .tallies
                .get(record.cgroup.id)
                .map_or(0, |it| it.churn)
                .into(),
            record: Mutex::new(record),
            rules: RwLock::new(Arc::new(rules)),
            workspace,
            info,
            policy_error: Mutex::default(),
            commands: Mutex::default(),
            fencing: Mutex::default(),
            folds: Mutex::default(),
            hook_watch: HookWatch::default(),
            visited: Mutex::default(),
            refusals: Mutex::default(),
            uncovered: Mutex::default(),
            delete_questions: Mutex::default(),
            agent: 0.into(),
            waiting: 0.into(),
            command_count: 0.into(),
            dropped: 0.into(),
            ledger_is_stale: false.into(),
            ended: false.into(),
        }))
    }

    /// The controller must know the session by now, because its commands start to arrive.
    pub fn begin(self: &Arc<Self>, resumed: bool) -> Result<()> {
        let record = self.snapshot();
        record.save()?;
        self.emit(What::Started { resumed, policy_files: record.plan.sources.files() });
        if resumed {
            self.emit(What::Gap { lost: 0, cause: "no controller was running".into() });
        }
        self.keep_policy();
        self.controller.exemptions.respect(self.controller, self);
        as_user(&self.info.account, || {
            self.load_ledgers();
            self.watch_hook_settings();
            self.mark_uncovered();
            self.release_approved_files();
            self.begin_phases(resumed)?;
            self.arm(self.workspace.find_build_output())
        })??;
        // The person can add a repository or a large file while the keeper sleeps.
        if let Some(history) = &self.history {
            let session = Arc::downgrade(self);
            history.on_new_holdings(move || {
                if let Some(session) = session.upgrade() {
                    session.post_in_order(|session| session.mark_uncovered());
                }
            });
        }
        self.start_keeper()
    }

    /// Moves the command of `run` into the session.
    pub fn admit_agent(&self, pid: u32) -> Result<()> {
        self.agent.store(pid, Ordering::Relaxed);
        self.cgroup.admit(pid)
    }

    pub fn set_exit_status(&self, status: Option<i32>) {
        self.amend(|record| record.status = status);
    }

    /// Stops guarding, unless the cgroup `has_successor`. Returns false if it had ended already.
    pub fn halt(&self, has_successor: bool) -> bool {
        self.catch_up();
        if self.ended.swap(true, Ordering::SeqCst) {
            return false;
        }
        self.alarm.ring();
        self.controller.desk.withdraw_all(&self.info.id);
        self.disarm(!has_successor);
        self.catch_up();
        if !has_successor {
            self.release_all_uncovered();
            let record = self.snapshot();
            record.release_from(&self.controller.kernel.pins);
            record.clear_up();
        }
        true
    }

    /// Stores what a successor will need.
    pub fn put_aside(self: &Arc<Self>) {
        self.catch_up();
        self.post(|session| session.do_chores(true));
        self.catch_up();
    }

    fn finish_chores(&self) {
        let done = as_user(&self.info.account, || {
            self.do_chores(true);
            self.restore_hook_settings(true);
        });
        if let Err(error) = done {
            log::warn!("session {}: {error:#}", self.info.id);
        }
    }

    /// Brings the log and the history up to date. Returns a summary of what has changed so far.
    pub fn flush(&self) -> Option<String> {
        self.finish_chores();
        self.controller.log.flush(FLUSH_PATIENCE);
        self.history.as_ref().and_then(History::summary)
    }

    /// Completes the log and the history. Returns a summary of what changed.
    pub fn close(&self) -> Option<String> {
        self.finish_chores();
        self.drop_kept_policy();
        let status = self.record.lock().status;
        self.emit(What::Ended { status });
        let summary = self.history.as_ref().and_then(History::finish);
        self.controller.log.flush(FLUSH_PATIENCE);
        summary
    }
}

fn start_history(
    controller: &'static Controller,
    info: &Arc<SessionInfo>,
    workspace: &Arc<Workspace>,
) -> Result<History> {
    let (workspace, id, limits) =
        (workspace.clone(), info.id.clone(), controller.config.read().undo.clone());
    let places = as_user(&info.account, || workspace.places())?;
    let is_disposable =
        Arc::new(move |path: &Path| workspace.protection(path) == Protection::Regenerable);
    History::start(
        info.clone(),
        &places,
        limits,
        is_disposable,
        Arc::new(move |text| controller.watchers.notice(&id, text)),
    )
}
