//! What is kept of a running session, so that another controller can take it over.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::PolicyRights;
use super::approvals::SessionApproval;
use crate::cgroup::{self, Cgroup};
use crate::control::{Mode, Plan, SessionStatus};
use crate::event::SessionInfo;
use crate::kernel::pins::Pins;
use crate::process::{self, Handle};
use crate::state;

const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub id: String,
    started: Timestamp,
    pub cgroup: Cgroup,
    pub plan: Plan,
    /// Root started it, perhaps through sudo.
    pub by_root: bool,
    /// The pid and start time of the `run` or `attach`.
    owner: Option<(u32, u64)>,
    /// The exit status of the command of `run`.
    pub status: Option<i32>,
    pub grants: Vec<PathBuf>,
    /// The changes of phase approved for the session. The first release also put the digests of
    /// commands here, with no scope.
    pub approved: BTreeSet<String>,
    /// The commands approved for the session.
    #[serde(default)]
    pub approvals: Vec<SessionApproval>,
    /// Whether the guard froze the cgroup after a refusal.
    pub frozen: bool,
    /// Whether the guard has frozen it for the time that the baseline takes.
    pub paused: bool,
    /// From `Run::save`.
    pub phases: Option<String>,
}

fn folder() -> PathBuf {
    Path::new(state::RUNTIME).join("sessions")
}

pub(super) fn record_file(cgroup: u64) -> PathBuf {
    folder().join(cgroup.to_string())
}

pub(super) fn marker_file(cgroup: u64) -> PathBuf {
    state::guarded_cgroups().join(cgroup.to_string())
}

/// The ids of the cgroups that have a record or are marked as guarded.
pub(super) fn cgroup_ids() -> BTreeSet<u64> {
    let folders = [folder(), state::guarded_cgroups()];
    let files = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    // A controller that was killed while it saved a record leaves a draft under another name.
    files.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect()
}

/// The cgroup with this id, if it exists.
pub(super) fn find_cgroup(id: u64) -> Option<Cgroup> {
    let folders = cgroup::tree(cgroup::root().ok()?).into_iter();
    folders.map(|folder| Cgroup { folder, id }).find(Cgroup::exists)
}

/// Stops guarding a cgroup. What was stopped to be judged cannot be judged any more, so it is killed.
pub(super) fn release_cgroup(cgroup: &Cgroup, pins: &Pins) {
    for process in pins.release(cgroup.id).into_iter().filter_map(Handle::open) {
        if cgroup.holds(process.pid) {
            process.signal(Signal::KILL);
        }
    }
}

/// Ends, without a controller, the sessions that are `abandoned`: of one cgroup, or all.
pub fn release(cgroup: Option<&Path>, abandoned: impl Fn(&Record) -> bool) -> Vec<Record> {
    let mut records = Record::all();
    records.retain(|it| cgroup.is_none_or(|folder| it.cgroup.folder == folder) && abandoned(it));
    for record in &records {
        Pins::all().iter().for_each(|pins| record.release_from(pins));
        record.clear_up();
    }
    records
}

impl Record {
    pub fn new(id: String, cgroup: Cgroup, plan: Plan, by_root: bool, owner: Option<u32>) -> Self {
        Self {
            version: VERSION,
            id,
            started: Timestamp::now(),
            cgroup,
            plan,
            by_root,
            owner: owner.and_then(|pid| Some((pid, process::stat(pid)?.starttime))),
            status: None,
            grants: Vec::new(),
            approved: BTreeSet::new(),
            approvals: Vec::new(),
            frozen: false,
            paused: false,
            phases: None,
        }
    }

    /// Those that can be read, oldest first. `Stranded::unreadable` has the others.
    pub fn all() -> Vec<Self> {
        let mut records: Vec<Self> = cgroup_ids().into_iter().flat_map(Self::read).collect();
        records.sort_by_key(|record| record.started);
        records
    }

    /// The record of the cgroup with this id.
    pub(super) fn read(cgroup: u64) -> Result<Self> {
        let record: Self = serde_json::from_slice(&fs::read(record_file(cgroup))?)?;
        ensure!(record.version == VERSION, "it has version {}", record.version);
        // A cgroup that only seems to be gone would be freed.
        let is_misnamed = !record.cgroup.exists() && find_cgroup(cgroup).is_some();
        ensure!(record.cgroup.id == cgroup && !is_misnamed, "it names another cgroup");
        Ok(record)
    }

    fn marker(&self) -> PathBuf {
        marker_file(self.cgroup.id)
    }

    fn file(&self) -> PathBuf {
        record_file(self.cgroup.id)
    }

    pub fn save(&self) -> Result<()> {
        process::rights::as_root(|| {
            fs::create_dir_all(state::guarded_cgroups()).and_then(|()| fs::write(self.marker(), ""))
        })?;
        state::store(&self.file(), &serde_json::to_vec(self)?)
    }

    /// Takes the session out of one controller's pinned programs.
    pub fn release_from(&self, pins: &Pins) {
        release_cgroup(&self.cgroup, pins);
    }

    /// Removes the record, and undoes what the guard did to the cgroup.
    pub fn clear_up(&self) {
        process::rights::as_root(|| {
            let _ = (fs::remove_file(self.file()), fs::remove_file(self.marker()));
            if self.frozen || self.paused {
                self.cgroup.set_frozen(false);
            }
            if self.plan.origin.owns_cgroup() {
                self.cgroup.remove();
                let _ = self.cgroup.folder.parent().map(fs::remove_dir);
            }
        });
    }

    /// The rights with which its policy files are read.
    pub fn policy_rights(&self) -> PolicyRights {
        match self.by_root {
            true => PolicyRights::new(&self.plan.account, self.plan.invoker.as_ref()),
            false => PolicyRights::own(&self.plan.account),
        }
    }

    pub fn owner(&self) -> Option<Handle> {
        let (pid, start) = self.owner?;
        Handle::open(pid).filter(|_| process::stat(pid).is_some_and(|now| now.starttime == start))
    }

    pub fn info(&self) -> SessionInfo {
        SessionInfo {
            id: self.id.clone(),
            started: self.started,
            account: self.plan.account.clone(),
            projects: self.plan.sources.options().projects.clone(),
            cgroup: self.cgroup.folder.clone(),
            command: self.plan.command.clone(),
            audit: self.plan.mode == Mode::Audit,
        }
    }

    /// What can be said of it without a controller.
    pub fn status(&self) -> SessionStatus {
        SessionStatus {
            id: self.id.clone(),
            started: self.started,
            origin: self.plan.origin,
            user: self.plan.account.name.clone(),
            cgroup: self.cgroup.folder.clone(),
            projects: self.plan.sources.options().projects.clone(),
            mode: self.plan.mode,
            frozen: self.cgroup.is_frozen(),
            processes: self.cgroup.processes().len(),
            commands: 0,
            refusals: 0,
            questions: 0,
            uncovered: Vec::new(),
            policy_error: None,
        }
    }
}
