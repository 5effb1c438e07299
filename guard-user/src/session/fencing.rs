//! Keeps the kernel's marks in step with a session's places. All of it needs the user's rights.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use guard_common::session::{self as kernel, TALLY_BUCKETS, TALLY_SHIFT, Tally};
use guard_policy::phase::{Locks, Run};
use guard_policy::{Fence, Place, PlaceKind};

use super::Session;
use crate::kernel::marks::Marks;
use crate::kernel::{file_id, quota, since_boot};
use crate::random::random;

/// Past this, further folders of build output count as project files.
const MOST_OUTPUT_FOLDERS: usize = 4096;

#[derive(Default)]
pub struct Fencing {
    marks: Marks,
    output: BTreeMap<PathBuf, PlaceKind>,
    /// The projects and worktrees of which undo has a baseline. What exists in any other stays as it is.
    covered: Vec<PathBuf>,
    /// Those of which undo has been told.
    requested: BTreeSet<PathBuf>,
    /// Project folders that undo does not hold.
    closed: Vec<PathBuf>,
    /// What approved commands may change, each with its command's bit.
    opened: Vec<(PathBuf, u32)>,
    approvals: u32,
    locks: Arc<Locks>,
    /// The key of the phase's count of changed files, or zero.
    quota: u64,
    /// Set once the kernel guards the cgroup, and cleared for good at the end.
    is_armed: bool,
}

impl Session {
    /// Starts the kernel's guarding.
    pub(super) fn arm(&self, output: Vec<Place>) -> Result<()> {
        let (tables, mounts) = (&self.controller.kernel.tables, self.controller.mounts());
        for path in self.workspace.made() {
            if let (Some(location), Ok(file)) = (mounts.locate(&path), path.symlink_metadata()) {
                let _ = tables.made.set(file_id(location.device, file.ino()), 1);
            }
        }
        if tables.tallies.get(self.cgroup.id).is_none() {
            tables.tallies.set(self.cgroup.id, Tally::default())?;
        }
        let mut fencing = self.fencing.lock();
        fencing.output = output
            .into_iter()
            .take(MOST_OUTPUT_FOLDERS)
            .map(|place| (place.path, place.kind))
            .collect();
        fencing.is_armed = true;
        self.lay(&mut fencing, random())
    }

    /// With `release`, the kernel stops guarding. Otherwise a successor has taken the cgroup.
    pub(super) fn disarm(&self, release: bool) {
        let tables = &self.controller.kernel.tables;
        let fencing = &mut *self.fencing.lock();
        if release {
            tables.sessions.remove(self.cgroup.id);
        }
        quota::close(&tables.quotas, fencing.quota);
        std::mem::take(fencing).marks.erase(&tables.marks, &Marks::default());
    }

    /// Swaps in all marks and settings at once, and returns when they are live.
    pub fn replace_fence(&self) -> Result<()> {
        self.lay(&mut self.fencing.lock(), random())
    }

    /// Puts a phase's locks in force at once. With a `stay`, its count of files replaces the old one.
    pub(super) fn swap_locks(&self, locks: Arc<Locks>, stay: Option<&Run>) -> Result<()> {
        let quotas = &self.controller.kernel.tables.quotas;
        let fencing = &mut *self.fencing.lock();
        let quota = match stay.map(|run| (run.file_limit(), run.changed_files())) {
            Some((Some(limit), changed)) => quota::open(quotas, self.cgroup.id, limit, &changed)?,
            Some((None, _)) => 0,
            None => fencing.quota,
        };
        let earlier = (fencing.locks.clone(), fencing.quota);
        (fencing.locks, fencing.quota) = (locks, quota);
        let laid = self.lay(fencing, random());
        let unused = if laid.is_ok() { earlier.1 } else { quota };
        if laid.is_err() {
            (fencing.locks, fencing.quota) = earlier;
        }
        if unused != fencing.quota {
            quota::close(quotas, unused);
        }
        self.phases.iter().for_each(|phases| *phases.locks.lock() = fencing.locks.clone());
        laid
    }

    /// Makes a change, then writes only the marks that differ.
    fn adjust<T>(&self, change: impl FnOnce(&mut Fencing) -> T) -> T {
        let fencing = &mut *self.fencing.lock();
        let (result, seed) = (change(fencing), fencing.marks.seed);
        if let Err(error) = self.lay(fencing, seed) {
            log::warn!("session {} keeps its earlier fence: {error:#}", self.info.id);
        }
        result
    }

    pub fn refresh_fence(&self) {
        self.adjust(|_| ());
    }

    fn lay(&self, fencing: &mut Fencing, seed: u64) -> Result<()> {
        if !fencing.is_armed {
            return Ok(());
        }
        let (tables, rules) = (&self.controller.kernel.tables, self.rules());
        let output = fencing.output.iter().map(|(folder, kind)| Place::new(folder.clone(), *kind));
        let mut places: Vec<Place> = output.chain(self.workspace.places()).collect();
        let closed = self
            .projects_without_baseline(&places, fencing)
            .into_iter()
            .chain(fencing.closed.clone());
        places.extend(closed.map(|folder| Place::new(folder, PlaceKind::Unsaved)));
        let fence = Fence::new(&places, &self.cgroup.folder, &fencing.opened, &fencing.locks);
        let marks = Marks::new(seed, &fence, &self.controller.mounts())?;
        let settings = rules.policy.settings();
        let flags = [
            (self.info.audit, kernel::Session::AUDIT),
            (settings.open_on_guard_loss, kernel::Session::OPEN_ON_LOSS),
        ];
        let entry = kernel::Session {
            cgroup: self.cgroup.id,
            seed,
            kin: self.kin,
            quota: fencing.quota,
            flags: flags.into_iter().filter(|it| it.0).map(|it| it.1).sum(),
            bulk_limit: settings.bulk_delete,
            shapes: marks.shapes,
        };
        let written = marks
            .write(&tables.marks, &fencing.marks)
            .and_then(|()| tables.sessions.set(self.cgroup.id, entry));
        let dropped =
            if written.is_ok() { std::mem::replace(&mut fencing.marks, marks) } else { marks };
        dropped.erase(&tables.marks, &fencing.marks);
        written
    }

    /// Asks undo for the baseline of each that is new, such as a worktree that the person has added.
    fn projects_without_baseline(&self, places: &[Place], fencing: &mut Fencing) -> Vec<PathBuf> {
        let Some(history) = &self.history else { return Vec::new() };
        let projects = places.iter().filter(|place| place.kind == PlaceKind::Project);
        let missing =
            projects.map(|place| &place.path).filter(|root| !fencing.covered.contains(root));
        let missing: Vec<PathBuf> = missing.cloned().collect();
        for root in missing.iter().filter(|root| fencing.requested.insert(root.to_path_buf())) {
            history.add_project(root);
        }
        missing
    }

    /// Opens the empty folder of a worktree that git is about to make.
    pub(super) fn add_new_worktree(&self, root: &Path) {
        self.adjust(|fencing| {
            self.workspace.add_place(Place::new(root.to_owned(), PlaceKind::Project));
            fencing.requested.insert(root.to_owned());
            if let Some(history) = &self.history {
                history.add_new_worktree(root);
            }
        });
    }

    /// Follows what undo holds. With `has_new_places`, the workspace's places have changed too.
    pub(super) fn follow_undo(
        &self,
        covered: &[PathBuf],
        closed: Vec<PathBuf>,
        has_new_places: bool,
    ) {
        let is_news = |fencing: &Fencing| fencing.covered != covered || fencing.closed != closed;
        if has_new_places || is_news(&self.fencing.lock()) {
            self.adjust(|fencing| (fencing.covered, fencing.closed) = (covered.to_vec(), closed));
        }
    }

    pub(super) fn add_if_output(&self, folder: &Path) {
        let Some(place) = self.workspace.output_place(folder) else { return };
        let says_no_more = |kind: &PlaceKind| *kind == place.kind || *kind == PlaceKind::Disposable;
        let is_new = |fencing: &Fencing| {
            fencing.output.len() < MOST_OUTPUT_FOLDERS
                && !folder
                    .ancestors()
                    .filter_map(|above| fencing.output.get(above))
                    .any(says_no_more)
        };
        if is_new(&self.fencing.lock()) {
            self.adjust(|fencing| {
                fencing.output.retain(|inside, kind| {
                    !inside.starts_with(folder) || *kind == PlaceKind::Disposable
                });
                fencing.output.insert(place.path, place.kind);
            });
        }
    }

    /// Returns the bit that lets a process change these paths. Bits are reused in turn, and the
    /// 33rd approval closes what the first had opened.
    pub(super) fn open_paths(&self, paths: Vec<PathBuf>) -> u32 {
        self.adjust(|fencing| {
            let bit = 1u32.rotate_left(fencing.approvals);
            fencing.approvals = fencing.approvals.wrapping_add(1);
            fencing.opened.retain(|opened| opened.1 != bit);
            fencing.opened.extend(paths.into_iter().map(|path| (path, bit)));
            bit
        })
    }

    pub(super) fn tally(&self) -> Tally {
        self.controller.kernel.tables.tallies.get(self.cgroup.id).unwrap_or_default()
    }

    pub(super) fn change_tally(&self, change: impl FnOnce(&mut Tally)) {
        let fencing = self.fencing.lock();
        if fencing.is_armed {
            let mut tally = self.tally();
            change(&mut tally);
            let _ = self.controller.kernel.tables.tallies.set(self.cgroup.id, tally);
        }
    }

    /// Counts deletes that were judged beforehand toward a bulk delete.
    pub(super) fn count_deletes(&self, deletes: u32) {
        let period = since_boot() >> TALLY_SHIFT;
        self.change_tally(|tally| {
            let bucket = &mut tally.buckets[period as usize % TALLY_BUCKETS];
            *bucket = (*bucket).max(period << 32) + u64::from(deletes);
        });
    }
}
