//! Tells the kernel and the judge what undo does not hold, so that changing it asks.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use guard_common::coverage::{Coverage, allows};
use guard_common::exec::FileId;
use guard_common::fence::rights::KEPT;
use guard_common::session::SessionFile;
use guard_kernel::file_id;
use guard_policy::Protection;
use guard_policy::tools::{self, Kept};
use guard_sys::rights::UserRights;
use guard_undo::{Holdings, Unsaved};
use parking_lot::Mutex;

use super::core::Core;
use super::fence::SessionFence;

/// Past this many in the projects, the folders that hold the others are closed whole.
const MOST_MARKED: usize = 4096;
/// Past this many closed folders, the projects are closed whole.
const MOST_CLOSED: usize = 1024;

pub struct CoverageMarks {
    core: Arc<Core>,
    fence: Arc<SessionFence>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What the marks were last made from.
    seen: Arc<Holdings>,
    marked: HashMap<FileId, Coverage>,
    /// A person has approved changing these.
    released: HashMap<FileId, Coverage>,
    is_over: bool,
}

/// The marks for one state of undo's holdings.
#[derive(Default)]
struct Marking {
    coverage: HashMap<FileId, Coverage>,
    /// Project folders in which nothing that exists may change.
    closed: Vec<PathBuf>,
}

impl CoverageMarks {
    pub fn new(core: Arc<Core>, fence: Arc<SessionFence>) -> Self {
        Self { core, fence, state: Mutex::default() }
    }

    pub fn id_of(&self, file: &Path, _: &UserRights) -> Option<FileId> {
        self.id_with(file, file.symlink_metadata().ok()?.ino())
    }

    fn id_with(&self, file: &Path, inode: u64) -> Option<FileId> {
        Some(file_id(self.core.host.mounts().locate(file)?.device, inode))
    }

    /// Brings the fence up to date with what undo holds.
    pub fn follow_undo(&self, rights: &UserRights) {
        let Some(holdings) = self.core.history.as_ref().map(|history| history.holdings()) else {
            return;
        };
        let state = &mut *self.state.lock();
        if state.is_over || Arc::ptr_eq(&state.seen, &holdings) {
            return;
        }
        // What the sessions made is told from the ledger, which must be up to date.
        self.core.host.collect_events();
        let unsaved =
            holdings.project_files.iter().chain(&holdings.tool_files).map(|file| &file.path);
        self.core
            .workspace
            .set_uncovered(unsaved.chain(&holdings.unsaved_folders).cloned().collect());
        let has_new_repositories = self.core.workspace.set_repositories(&holdings.repositories);

        let mut marking = Marking::default();
        self.mark_projects(&holdings, &mut marking, rights);
        self.mark_tools(&holdings, &mut marking);
        for (file, released) in &state.released {
            add_released(&mut marking.coverage, *file, *released);
        }
        if !self.set_marks(marking.coverage, state) {
            marking.closed.clone_from(&self.core.info.projects);
        }
        self.fence.follow_undo(&holdings.projects, marking.closed, has_new_repositories, rights);
        state.seen = holdings;
    }

    fn mark_projects(&self, holdings: &Holdings, marking: &mut Marking, rights: &UserRights) {
        let is_project = |folder: &&PathBuf| !self.core.workspace.is_in_tool_folder(folder);
        marking.closed.extend(holdings.unsaved_folders.iter().filter(is_project).cloned());
        let paths = holdings.project_files.iter().map(|file| &file.path);
        let mut only_copies = self.core.workspace.not_held_by_git(paths);
        only_copies.retain(|path| self.core.workspace.protection(path) == Protection::Refused);

        let mut holders: HashSet<&Path> =
            holdings.unsaved_folders.iter().filter(is_project).map(PathBuf::as_path).collect();
        for (number, path) in only_copies.into_iter().enumerate() {
            holders.extend(path.parent());
            if number >= MOST_MARKED {
                marking.closed.extend(path.parent().map(Path::to_owned));
            } else if let (Ok(now), Some(id)) = (path.symlink_metadata(), self.id_of(path, rights))
            {
                let allows = allows::APPEND | allows::RENAME;
                marking.coverage.insert(id, Coverage { allows, least_size: now.len(), rights: 0 });
            }
        }
        // Moving a folder out of the project would take the file along.
        let above: HashSet<&Path> = holders.into_iter().flat_map(Path::ancestors).collect();
        let above = above.into_iter().filter(|folder| self.core.workspace.is_in_project(folder));
        let holder = Coverage { allows: allows::RENAME, least_size: Coverage::FOLDER, rights: 0 };
        marking
            .coverage
            .extend(above.filter_map(|folder| Some((self.id_of(folder, rights)?, holder))));
        marking.closed.sort();
        marking.closed.dedup_by(|later, earlier| later.starts_with(earlier));
        if marking.closed.len() > MOST_CLOSED {
            marking.closed.clone_from(&self.core.info.projects);
        }
    }

    fn mark_tools(&self, holdings: &Holdings, marking: &mut Marking) {
        for Unsaved { path, inode, size, kept } in &holdings.tool_files {
            let allows = match kept {
                Some(Kept::Secret | Kept::Program) => 0,
                _ if tools::is_database(path) => allows::APPEND | allows::UPDATE,
                _ => allows::APPEND,
            };
            // A database shrinks now and then, and stays the same file.
            let least_size = if allows == allows::APPEND { *size } else { 0 };
            let coverage = Coverage { allows, least_size, rights: KEPT.into() };
            marking.coverage.extend(self.id_with(path, *inode).map(|id| (id, coverage)));
        }
        let saved = Coverage {
            allows: allows::CHANGES_INSIDE,
            least_size: Coverage::FOLDER,
            rights: KEPT.into(),
        };
        let folders = holdings.tool_folders.iter();
        marking
            .coverage
            .extend(folders.filter_map(|(path, inode)| Some((self.id_with(path, *inode)?, saved))));
    }

    /// An approval frees the one file or folder that its question named.
    pub fn release(&self, file: FileId, is_folder: bool) {
        let least_size = if is_folder { Coverage::FOLDER } else { 0 };
        let released = Coverage { allows: allows::ANYTHING, least_size, rights: 0 };
        let state = &mut *self.state.lock();
        state.released.insert(file, released);
        let mut wanted = state.marked.clone();
        add_released(&mut wanted, file, released);
        self.set_marks(wanted, state);
    }

    /// At the session's end. The kernel has made marks of its own, which go too.
    pub fn clear(&self) {
        self.state.lock().is_over = true;
        self.core.host.tables().coverage.retain(&|key, _| key.cgroup != self.core.cgroup.id);
    }

    /// Returns whether the kernel had room for every mark that forbids something.
    fn set_marks(&self, wanted: HashMap<FileId, Coverage>, state: &mut State) -> bool {
        let table = &self.core.host.tables().coverage;
        let key = |file: &FileId| SessionFile { cgroup: self.core.cgroup.id, file: *file };
        let changed =
            wanted.iter().filter(|(file, coverage)| state.marked.get(file) != Some(coverage));
        // A folder is opened only once the exceptions in it stand.
        let (opening, forbidding): (Vec<_>, Vec<_>) = changed.partition(|(_, coverage)| {
            coverage.allows & (allows::CHANGES_INSIDE | allows::DESTROY) != 0
        });
        let set = |(file, coverage): (&FileId, &Coverage)| table.set(key(file), *coverage);
        let forbidden = forbidding.into_iter().try_for_each(set);
        let is_safe = forbidden.is_ok();
        if let Err(error) = forbidden.and_then(|()| opening.into_iter().try_for_each(set)) {
            log::warn!("session {} refuses more than it should: {error}", self.core.info.id);
        }
        for file in state.marked.keys().filter(|file| !wanted.contains_key(file)) {
            table.remove(key(file));
        }
        state.marked = wanted;
        is_safe
    }
}

/// A tool's folder that may be moved is still one whose files are saved.
fn add_released(marks: &mut HashMap<FileId, Coverage>, file: FileId, released: Coverage) {
    let inside = marks.get(&file).map_or(0, |known| known.allows & allows::CHANGES_INSIDE);
    marks.insert(file, Coverage { allows: released.allows | inside, ..released });
}
