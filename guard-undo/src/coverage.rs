//! What a history cannot save at present: for the fence, and in words for a person.

use std::io::{Error, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use guard_policy::tools::Kept;
use guard_sys::text;
use guard_sys::text::count;

use crate::known::Known;
use crate::path_state::UnsavedReason;
use crate::store::Store;
use crate::tools::Region;

/// The recorder keeps this up to date for the controller's other threads.
#[derive(Default)]
pub struct Coverage {
    /// The person's files and folders that undo could not bring back.
    pub uncovered: Vec<PathBuf>,
    /// Why saving fails.
    pub failure: Option<String>,
    pub holdings: Arc<Holdings>,
    /// Called after `holdings` is replaced. It must not wait.
    pub on_change: Option<Box<dyn Fn() + Send>>,
}

/// Tells the fence what a history holds, so that it can refuse the changes that no undo could take
/// back.
#[derive(Default)]
pub struct Holdings {
    /// These projects and worktrees have a baseline.
    pub projects: Vec<PathBuf>,
    /// These git folders lie in them.
    pub repositories: Vec<PathBuf>,
    /// These files of the projects have no copy.
    pub project_files: Vec<Unsaved>,
    /// These files in tools' folders have no copy.
    pub tool_files: Vec<Unsaved>,
    /// The history does not look into these folders of projects and of tools.
    pub unsaved_folders: Vec<PathBuf>,
    /// In these folders, given with their inodes, it holds every tool's file that is not named
    /// above.
    pub tool_folders: Vec<(PathBuf, u64)>,
}

/// Describes a file of the person's of which there is no copy.
pub struct Unsaved {
    /// The file lies here.
    pub path: PathBuf,
    /// It had this inode when it was last seen.
    pub inode: u64,
    /// It had this many bytes when it was last seen.
    pub size: u64,
    /// It is not meant to have a copy, for this reason.
    pub kept: Option<Kept>,
}

impl Holdings {
    pub(crate) fn new(known: &Known, projects: Vec<PathBuf>) -> Self {
        let mut holdings = Self {
            projects,
            repositories: known.repositories.iter().cloned().collect(),
            tool_folders: known.tool_folders.clone().into_iter().collect(),
            ..Self::default()
        };
        for (path, reason) in known.unsaved() {
            let Some(state) = known.tree.get(path) else { continue };
            let kept = if let UnsavedReason::Kept(kept) = reason { Some(kept) } else { None };
            let file = Unsaved {
                path: path.clone(),
                inode: state.stamp.inode,
                size: state.stamp.size,
                kept,
            };
            match known.regions.of(path) {
                _ if state.is_folder() => holdings.unsaved_folders.push(file.path),
                Region::Tool(_) => holdings.tool_files.push(file),
                _ => holdings.project_files.push(file),
            }
        }
        holdings
    }
}

/// Why the store turned a write down.
pub fn failure(store: &Store, error: &Error) -> String {
    let store = store.folder.display();
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            format!("the disk that holds {store} is full")
        }
        _ => format!("{store} cannot be written ({error})"),
    }
}

/// Names the person's files that found no room, if there are any.
pub fn lack_of_room(store: &Store, known: &Known) -> Option<String> {
    // The fence keeps such files of tools as they are, whatever a person approves in a project.
    let is_of_project = |path: &PathBuf| known.regions.of(path) == Region::Project;
    let mut files = known
        .uncovered()
        .filter(|(path, reason)| *reason == UnsavedReason::NoRoom && is_of_project(path));
    let first = text::inert_path(files.next()?.0);
    let others = match files.count() {
        0 => String::new(),
        others => format!(" and {}", count(others as u64, "other file")),
    };
    Some(format!("there is no room in {} for {first}{others}", store.folder.display()))
}
