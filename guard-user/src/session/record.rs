//! What is kept of a running session, so that another controller can take it over.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::approvals::SessionApproval;
use crate::cgroup::Cgroup;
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
    /// Root started it, so its policy files are read again as root.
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

    /// Oldest first.
    pub fn all() -> Vec<Self> {
        let files = fs::read_dir(folder()).into_iter().flatten().flatten();
        // A controller that was killed while it saved a record leaves a hidden draft.
        let files = files.filter(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
        let read =
            |file: fs::DirEntry| serde_json::from_slice::<Self>(&fs::read(file.path()).ok()?).ok();
        let mut records: Vec<Self> =
            files.filter_map(read).filter(|it| it.version == VERSION).collect();
        records.sort_by_key(|record| record.started);
        records
    }

    fn marker(&self) -> PathBuf {
        state::guarded_cgroups().join(self.cgroup.id.to_string())
    }

    fn file(&self) -> PathBuf {
        folder().join(self.cgroup.id.to_string())
    }

    pub fn save(&self) -> Result<()> {
        process::rights::as_root(|| {
            fs::create_dir_all(state::guarded_cgroups()).and_then(|()| fs::write(self.marker(), ""))
        })?;
        state::store(&self.file(), &serde_json::to_vec(self)?)
    }

    /// What was stopped to be judged cannot be judged any more, so it is killed.
    pub fn release_from(&self, pins: &Pins) {
        let held = pins.release(self.cgroup.id).into_iter().filter_map(Handle::open);
        held.filter(|it| self.cgroup.holds(it.pid)).for_each(|it| it.signal(Signal::KILL));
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
