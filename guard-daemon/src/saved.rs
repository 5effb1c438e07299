//! What is kept of a running session, so that another controller can take it over.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use guard_common::session::Process;
use guard_kernel::Pins;
use guard_policy::approval::SessionApproval;
use guard_policy::{Grant, PolicyRights};
use guard_protocol::event::SessionInfo;
use guard_protocol::{Mode, SessionPlan, SessionStatus};
use guard_sys::cgroup::Cgroup;
use guard_sys::files::remove_if_present;
use guard_sys::process::{self, Handle};
use guard_sys::rights::as_root;
use guard_sys::state;
use jiff::Timestamp;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::members::Members;

const VERSION: u32 = 1;

/// A session's record. It is stored as JSON, under the id of its cgroup.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedSession {
    version: u32,
    pub id: String,
    started: Timestamp,
    pub cgroup: Cgroup,
    pub plan: SessionPlan,
    /// Whether root started it, perhaps through sudo.
    pub by_root: bool,
    /// The pid and start time of the `run` or `attach`.
    owner: Option<(u32, u64)>,
    /// The exit status of the command of `run`.
    pub status: Option<i32>,
    pub grants: Vec<PathBuf>,
    /// The hosts, local servers and secrets that a person has opened for the session.
    #[serde(default)]
    pub access_grants: Vec<Grant>,
    /// Where the projects had their git remotes when the session began.
    #[serde(default)]
    pub remotes: Option<Vec<String>>,
    /// Whether the processes that were there before the guard knew them have got their rights.
    #[serde(default)]
    pub knows_processes: bool,
    /// The changes of phase that are approved for the session. A stored record can also have the
    /// digests of commands here, with no scope.
    pub approved: BTreeSet<String>,
    /// The commands that are approved for the session.
    #[serde(default)]
    pub approvals: Vec<SessionApproval>,
    /// Whether the guard froze the cgroup after a refusal.
    pub frozen: bool,
    /// Whether the guard has frozen it for the time that the baseline takes.
    pub paused: bool,
    /// The cgroup's limit on processes before the guard set one.
    #[serde(default)]
    pub earlier_process_limit: Option<u32>,
    /// The pid and start time of the relay that was started last.
    #[serde(default)]
    pub relay: Option<(u32, u64)>,
    /// What `Run::save` gave.
    pub phases: Option<String>,
}

fn folder() -> PathBuf {
    Path::new(state::RUNTIME).join("sessions")
}

fn record_file(cgroup: u64) -> PathBuf {
    folder().join(cgroup.to_string())
}

fn journal_file(cgroup: u64) -> PathBuf {
    folder().join(format!("{cgroup}.changes"))
}

/// The ids of the cgroups that have a record or are marked as guarded.
pub fn cgroup_ids() -> BTreeSet<u64> {
    let files = folder().read_dir().into_iter().flatten().flatten();
    // A controller that was killed while it saved a record leaves a draft under another name.
    let recorded = files.filter_map(|file| file.file_name().to_str()?.parse().ok());
    recorded.chain(state::guarded_cgroup_ids()).collect()
}

/// Tells the gate and the clients that a cgroup is guarded. The kernel must guard it already,
/// because the gate holds an awaited cgroup's execs only until then.
pub fn mark_guarded(cgroup: u64) -> Result<(), Error> {
    let marker = state::guard_marker(cgroup);
    let write = || {
        fs::create_dir_all(state::guarded_cgroups())?;
        fs::write(&marker, "")
    };
    Ok(as_root(write).map_err(guard_sys::Error::of_file("write", &marker))?)
}

/// Removes a cgroup's record, its journal and its marker.
pub fn remove_files(cgroup: u64) -> Result<(), Error> {
    for file in [record_file(cgroup), journal_file(cgroup), state::guard_marker(cgroup)] {
        remove_if_present(&file).map_err(guard_sys::Error::of_file("remove", &file))?;
    }
    Ok(())
}

/// Makes one controller's programs stop guarding a cgroup. What they have stopped to be judged
/// cannot be judged any more, so it is killed.
pub fn release_cgroup(cgroup: &Cgroup, pins: &Pins) {
    pins.release(cgroup.id);
    let strays = pins.strays();
    let members = strays.as_deref().map(|strays| Members { cgroup, strays });
    for (_, process) in pins.processes(cgroup.id) {
        if process.flags & Process::HELD != 0
            && let Some(held) = Handle::open(process.tool)
            && (cgroup.holds(held.pid) || members.is_some_and(|members| members.holds(held.pid)))
        {
            held.signal(Signal::KILL);
        }
    }
    if let Some(members) = members {
        members.release_strays();
    }
}

impl SavedSession {
    /// `owner` is the pid of the `run` or `attach` that stays with the session.
    pub fn new(
        cgroup: Cgroup,
        id: String,
        plan: SessionPlan,
        by_root: bool,
        owner: Option<u32>,
    ) -> Self {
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
            access_grants: Vec::new(),
            remotes: None,
            knows_processes: false,
            approved: BTreeSet::new(),
            approvals: Vec::new(),
            frozen: false,
            relay: None,
            paused: false,
            earlier_process_limit: None,
            phases: None,
        }
    }

    /// An id for a session that is yet to begin.
    pub fn new_id() -> String {
        format!("{:08x}", guard_sys::random() as u32)
    }

    /// Those that can be read, oldest first. `stranded::unreadable` has the others.
    pub fn all() -> Vec<Self> {
        let mut all: Vec<Self> = cgroup_ids().into_iter().flat_map(Self::read).collect();
        all.sort_by_key(|saved| saved.started);
        all
    }

    /// The record of the cgroup with this id.
    pub fn read(cgroup: u64) -> Result<Self, Error> {
        let file = record_file(cgroup);
        let bytes = fs::read(&file).map_err(guard_sys::Error::of_file("read", &file))?;
        let saved: Self = serde_json::from_slice(&bytes)
            .map_err(|cause| Error::Damaged(file.clone(), cause.to_string()))?;
        if saved.version != VERSION {
            return Err(Error::UnknownVersion(file, saved.version));
        }
        // A cgroup that only seems to be gone would be freed.
        let is_misnamed = !saved.cgroup.exists() && Cgroup::find(cgroup).is_some();
        if saved.cgroup.id != cgroup || is_misnamed {
            return Err(Error::Damaged(file, "it names another cgroup".into()));
        }
        Ok(saved)
    }

    pub fn write(&self) -> Result<(), Error> {
        let json = serde_json::to_vec(self).map_err(std::io::Error::from)?;
        Ok(state::store(&record_file(self.cgroup.id), &json)?)
    }

    /// The file of the changes that the stored ledger lacks.
    pub fn journal_file(&self) -> PathBuf {
        journal_file(self.cgroup.id)
    }

    /// Removes the record, and undoes what the guard did to the cgroup.
    pub fn clear_up(&self) {
        as_root(|| {
            if let Err(error) = remove_files(self.cgroup.id) {
                log::warn!("{error}");
            }
            if let Some(Err(error)) =
                self.earlier_process_limit.map(|limit| self.cgroup.limit_processes(limit))
            {
                log::warn!("session {} leaves its limit on processes behind: {error}", self.id);
            }
            if self.frozen || self.paused {
                self.cgroup.set_frozen(false);
            }
            if self.plan.origin.owns_cgroup() {
                self.cgroup.remove();
                // It fails while another session has its cgroup there.
                let _ = self.cgroup.folder.parent().map(fs::remove_dir);
            }
        });
    }

    /// The rights with which its policy files are read.
    pub fn policy_rights(&self) -> PolicyRights {
        if self.by_root {
            PolicyRights::new(&self.plan.account, self.plan.invoker.as_ref())
        } else {
            PolicyRights::own(&self.plan.account)
        }
    }

    /// The `run` or `attach` that started it, if that is still there.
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
            frozen: self.frozen || self.cgroup.is_frozen(),
            processes: self.cgroup.processes().len(),
            commands: 0,
            refusals: 0,
            questions: 0,
            uncovered: Vec::new(),
            policy_error: None,
        }
    }
}
