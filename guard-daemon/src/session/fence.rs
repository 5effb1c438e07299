//! Keeps the kernel's marks in step with a session's places.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use guard_common::session::Session as KernelSession;
use guard_kernel::marks::Marks;
use guard_kernel::{file_id, quota};
use guard_policy::phase::{Locks, Run};
use guard_policy::secrets::SecretFiles;
use guard_policy::{Fence, Place, PlaceKind};
use guard_sys::random;
use guard_sys::rights::UserRights;
use parking_lot::Mutex;

use super::core::Core;
use crate::Error;

/// Past this, further folders of build output count as project files.
const MOST_OUTPUT_FOLDERS: usize = 4096;

pub struct SessionFence {
    core: Arc<Core>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    marks: Marks,
    output: BTreeMap<PathBuf, PlaceKind>,
    /// The projects and worktrees of which undo has a baseline. What exists in any other stays as it is.
    covered: Vec<PathBuf>,
    /// The projects and worktrees of which undo has been told.
    requested: BTreeSet<PathBuf>,
    /// The project folders that undo does not hold.
    closed: Vec<PathBuf>,
    /// What approved commands may change, each with its command's bit.
    opened: Vec<(PathBuf, u32)>,
    approvals: u32,
    locks: Arc<Locks>,
    secrets: Arc<SecretFiles>,
    /// The key of the phase's count of changed files, or zero.
    quota: u64,
    /// It is set once the kernel guards the cgroup, and cleared for good at the end.
    is_armed: bool,
}

impl SessionFence {
    pub fn new(core: Arc<Core>) -> Self {
        Self { core, state: Mutex::default() }
    }

    /// Walks the projects for their build output.
    pub fn find_output(&self, _: &UserRights) {
        let found = self.core.workspace.find_build_output().into_iter().take(MOST_OUTPUT_FOLDERS);
        self.state.lock().output = found.map(|place| (place.path, place.kind)).collect();
    }

    /// Starts the kernel's guarding.
    pub fn arm(&self, rights: &UserRights) -> Result<(), Error> {
        let (tables, mounts) = (self.core.host.tables(), self.core.host.mounts());
        for path in self.core.workspace.made() {
            if let (Some(location), Ok(file)) = (mounts.locate(&path), path.symlink_metadata()) {
                tables.made.set_if_room(file_id(location.device, file.ino()), 1);
            }
        }
        let state = &mut *self.state.lock();
        state.is_armed = true;
        self.lay(state, random(), rights)
    }

    /// Removes the marks. The kernel stops guarding, unless the cgroup `has_successor`.
    pub fn disarm(&self, has_successor: bool) {
        let (tables, state) = (self.core.host.tables(), &mut *self.state.lock());
        if !has_successor {
            tables.sessions.remove(self.core.cgroup.id);
        }
        quota::close(&*tables.quotas, state.quota);
        std::mem::take(state).marks.erase(&*tables.marks, &Marks::default());
    }

    /// Swaps in all marks and settings at once, and returns when they are live.
    pub fn replace(&self, rights: &UserRights) -> Result<(), Error> {
        self.lay(&mut self.state.lock(), random(), rights)
    }

    /// Writes the marks that have come to differ.
    pub fn refresh(&self, rights: &UserRights) {
        self.adjust(rights, |_| ());
    }

    /// Puts a phase's locks in force at once. With a `stay`, its count of files replaces the old one.
    pub fn swap_locks(
        &self,
        locks: Arc<Locks>,
        stay: Option<&Run>,
        rights: &UserRights,
    ) -> Result<(), Error> {
        let (quotas, state) = (&*self.core.host.tables().quotas, &mut *self.state.lock());
        let quota = match stay.map(|run| (run.file_limit(), run.changed_files())) {
            Some((Some(limit), changed)) => {
                quota::open(quotas, self.core.cgroup.id, limit, &changed, rights)?
            }
            Some((None, _)) => 0,
            None => state.quota,
        };
        let earlier_locks = std::mem::replace(&mut state.locks, locks);
        let mut unused_quota = std::mem::replace(&mut state.quota, quota);
        let laid = self.lay(state, random(), rights);
        if laid.is_err() {
            state.locks = earlier_locks;
            std::mem::swap(&mut state.quota, &mut unused_quota);
        }
        if unused_quota != state.quota {
            quota::close(quotas, unused_quota);
        }
        laid
    }

    /// Opens the empty folder of a worktree that git is about to make.
    pub fn add_new_worktree(&self, root: &Path, rights: &UserRights) {
        self.adjust(rights, |state| {
            self.core.workspace.add_place(Place::new(root.to_owned(), PlaceKind::Project));
            state.requested.insert(root.to_owned());
            if let Some(history) = &self.core.history {
                history.add_new_worktree(root);
            }
        });
    }

    /// Follows what undo holds. With `has_new_places`, the workspace's places have changed too.
    pub fn follow_undo(
        &self,
        covered: &[PathBuf],
        closed: Vec<PathBuf>,
        has_new_places: bool,
        rights: &UserRights,
    ) {
        let is_news = |state: &State| state.covered != covered || state.closed != closed;
        if has_new_places || is_news(&self.state.lock()) {
            self.adjust(rights, |state| (state.covered, state.closed) = (covered.to_vec(), closed));
        }
    }

    /// Follows where the secrets lie, and who may read them.
    pub fn set_secrets(&self, secrets: Arc<SecretFiles>, rights: &UserRights) {
        self.adjust(rights, |state| state.secrets = secrets);
    }

    /// Marks a new folder as build output, if it is that.
    pub fn add_if_output(&self, folder: &Path, rights: &UserRights) {
        let Some(place) = self.core.workspace.output_place(folder) else { return };
        let says_no_more = |kind: &PlaceKind| *kind == place.kind || *kind == PlaceKind::Disposable;
        let is_new = |state: &State| {
            let mut above = folder.ancestors().filter_map(|above| state.output.get(above));
            state.output.len() < MOST_OUTPUT_FOLDERS && !above.any(says_no_more)
        };
        if is_new(&self.state.lock()) {
            self.adjust(rights, |state| {
                let output = &mut state.output;
                output.retain(|path, kind| {
                    !path.starts_with(folder) || *kind == PlaceKind::Disposable
                });
                output.insert(place.path, place.kind);
            });
        }
    }

    /// Returns the bit that lets a process change these paths. Bits are reused in turn, and the
    /// 33rd approval closes what the first had opened.
    pub fn open_paths(&self, paths: Vec<PathBuf>, rights: &UserRights) -> u32 {
        self.adjust(rights, |state| {
            let bit = 1u32.rotate_left(state.approvals);
            state.approvals = state.approvals.wrapping_add(1);
            state.opened.retain(|(_, known)| *known != bit);
            state.opened.extend(paths.into_iter().map(|path| (path, bit)));
            bit
        })
    }

    /// Makes a change, and then writes only the marks that differ.
    fn adjust<T>(&self, rights: &UserRights, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let (result, seed) = (change(state), state.marks.seed);
        if let Err(error) = self.lay(state, seed, rights) {
            log::warn!("session {} keeps its earlier fence: {error}", self.core.info.id);
        }
        result
    }

    fn lay(&self, state: &mut State, seed: u64, _: &UserRights) -> Result<(), Error> {
        if !state.is_armed {
            return Ok(());
        }
        let (core, tables) = (&self.core, self.core.host.tables());
        let output = state.output.iter().map(|(folder, kind)| Place::new(folder.clone(), *kind));
        let mut places: Vec<Place> = output.chain(core.workspace.places()).collect();
        let mut closed = self.projects_without_baseline(&places, state);
        closed.extend(state.closed.iter().cloned());
        places.extend(closed.into_iter().map(|folder| Place::new(folder, PlaceKind::Unsaved)));
        let mut fence = Fence::new(&places, &core.cgroup.folder, &state.opened, &state.locks);
        state.secrets.add_to(&mut fence);
        let marks = Marks::new(seed, &fence, &core.host.mounts())?;

        let entry = self.kernel_session(&marks, state.quota);
        let written = marks.write(&*tables.marks, &state.marks);
        let written = written.and_then(|()| tables.sessions.set(core.cgroup.id, entry));
        let unused =
            if written.is_ok() { std::mem::replace(&mut state.marks, marks) } else { marks };
        unused.erase(&*tables.marks, &state.marks);
        Ok(written?)
    }

    fn kernel_session(&self, marks: &Marks, quota: u64) -> KernelSession {
        let rules = self.core.rules();
        let (settings, mut flags) = (rules.policy.settings(), 0);
        if self.core.info.audit {
            flags |= KernelSession::AUDIT;
        }
        if settings.open_on_guard_loss {
            flags |= KernelSession::OPEN_ON_LOSS;
        }
        KernelSession {
            cgroup: self.core.cgroup.id,
            seed: marks.seed,
            signal_group: self.core.signal_group,
            quota,
            flags,
            bulk_limit: self.core.workspace.bulk_limit(settings),
            shapes: marks.shapes,
        }
    }

    /// Asks undo for the baseline of each that is new, such as a worktree that the person has added.
    fn projects_without_baseline(&self, places: &[Place], state: &mut State) -> Vec<PathBuf> {
        let Some(history) = &self.core.history else { return Vec::new() };
        let mut missing = Vec::new();
        for Place { path, kind, .. } in places {
            if *kind == PlaceKind::Project && !state.covered.contains(path) {
                if state.requested.insert(path.clone()) {
                    history.add_project(path);
                }
                missing.push(path.clone());
            }
        }
        missing
    }
}
