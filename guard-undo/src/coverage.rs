//! What a history cannot save at present: for the fence, and in words for a person.

use std::io::{Error, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use guard_policy::tools::Kept;
use guard_sys::text;
use guard_sys::text::count;

use super::entry::Reason;
use super::known::Known;
use super::store::Store;
use super::tools::Region;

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

/// What the fence must know about a history, to refuse the changes that it could not take back.
#[derive(Default)]
pub struct Holdings {
    /// The projects and worktrees that have a baseline.
    pub projects: Vec<PathBuf>,
    /// The git folders in them.
    pub repositories: Vec<PathBuf>,
    pub project_files: Vec<Unsaved>,
    pub tool_files: Vec<Unsaved>,
    /// The folders, of projects and of tools, that the history does not look into.
    pub unsaved_folders: Vec<PathBuf>,
    /// The folders in which it holds every tool's file that is not named above, with their inodes.
    pub tool_folders: Vec<(PathBuf, u64)>,
}

/// A file of the person's of which there is no copy.
pub struct Unsaved {
    pub path: PathBuf,
    pub inode: u64,
    pub size: u64,
    /// Why it is not meant to have one.
    pub kept: Option<Kept>,
}

impl Holdings {
    pub fn new(known: &Known, projects: Vec<PathBuf>) -> Self {
        let mut holdings = Self {
            projects,
            repositories: known.repositories.iter().cloned().collect(),
            tool_folders: known.tool_folders.clone().into_iter().collect(),
            ..Self::default()
        };
        for (path, reason) in known.unsaved() {
            let Some(entry) = known.tree.get(path) else { continue };
            let kept = if let Reason::Kept(kept) = reason { Some(kept) } else { None };
            let file = Unsaved {
                path: path.clone(),
                inode: entry.stamp.inode,
                size: entry.stamp.size,
                kept,
            };
            match known.regions.of(path) {
                _ if entry.is_folder() => holdings.unsaved_folders.push(file.path),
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
    let mut files =
        known.uncovered().filter(|(path, reason)| *reason == Reason::NoRoom && is_of_project(path));
    let first = text::inert_path(files.next()?.0);
    let others = match files.count() {
        0 => String::new(),
        others => format!(" and {}", count(others as u64, "other file")),
    };
    Some(format!("there is no room in {} for {first}{others}", store.folder.display()))
}
