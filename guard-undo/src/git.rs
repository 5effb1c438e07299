//! Git folders in the history.
//!
//! Objects are not copied: the fence leaves them to git, and `pins` keeps them from `git gc`. Each
//! reference is kept under the path that it would have as a loose file, however git stores it.
//! The index, the configuration, the hooks and the logs are saved as files.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::{BStr, ByteSlice};
use guard_policy::repo::references::{self, OWN, STASH, Target};
use guard_policy::repo::{self, ObjectStore};
use guard_policy::{GIT_ATTACHMENTS, as_path};
use rustix::fs::Stat;

use crate::journal::{How, Touch};
use crate::known::Known;
use crate::objects::Objects;
use crate::path_state::{Body, PathState, Stamp, Tree, UnsavedReason, subtree};

/// Where git stores references, in either format.
pub const REFERENCE_STORAGE: [&str; 4] = ["HEAD", "refs", "packed-refs", "reftable"];
/// Git's notes about the objects that it has. Old ones would not fit the objects of today.
const NOTES: [&str; 4] = ["FETCH_HEAD", "gc.pid", "gc.log", "shallow"];

/// What a scan does with a path in a git folder.
#[derive(PartialEq)]
pub enum Part {
    Objects,
    /// The references are read instead.
    Storage,
    Transient,
    File,
}

/// A path in a git folder as git names it, such as `refs/heads/main`.
pub fn name_in<'a>(git: &Path, path: &'a Path) -> &'a BStr {
    path.strip_prefix(git).unwrap_or(path).as_os_str().as_bytes().as_bstr()
}

/// Whether a name in a git folder is the person's to edit, like a file of the project.
pub fn is_setting(name: &BStr) -> bool {
    let first = name.split_str("/").next().unwrap_or_default();
    matches!(first, b"config" | b"config.worktree" | b"hooks" | b"info" | b"description")
        && !matches!(name.as_bytes(), b"info" | b"info/refs" | b"info/sparse-checkout")
}

/// Returns what a scan does with this name in a git folder.
pub fn part(name: &BStr) -> Part {
    let is_among = |names: &[&str]| names.iter().any(|own| name == own);
    if name == "objects" || is_among(&GIT_ATTACHMENTS) {
        Part::Objects
    } else if is_among(&REFERENCE_STORAGE) || name.strip_prefix(b"logs/") == Some(STASH.as_bytes())
    {
        Part::Storage
    } else if name.ends_with(b".lock") || is_among(&NOTES) {
        Part::Transient
    } else {
        Part::File
    }
}

/// Whether a folder with these names in it is a git folder, and no test data that only looks like one.
pub fn is_repository(folder: &Path, children: &[(OsString, Stat)], known: &Known) -> bool {
    let has = |wanted: &str| children.iter().any(|(name, _)| name == wanted);
    has("HEAD")
        && (has("objects") && has("refs") || has("commondir"))
        && (known.repositories.contains(folder)
            || folder.iter().any(|name| name == ".git")
            || !repo::is_tracked(folder))
}

/// A state for each reference, without the guard's own. If they cannot be read, they count as
/// they are in `known`, and never as none.
pub fn reference_states(git: &Path, known: &Tree) -> Vec<(PathBuf, PathState)> {
    let state = |body| PathState { body, mode: 0o644, stamp: Stamp::default(), attributes: None };
    let Ok(all) = references::read(git) else {
        let (head, others) = (git.join("HEAD"), git.join("refs"));
        let earlier = subtree(known, &head).chain(subtree(known, &others));
        let earlier: Vec<_> = earlier.map(|(path, state)| (path.clone(), state.clone())).collect();
        return if earlier.is_empty() {
            vec![(others, state(Body::UnsavedFile(UnsavedReason::Unreadable)))]
        } else {
            earlier
        };
    };
    let persons = all.into_iter().filter(|(name, _)| !name.starts_with(OWN.as_bytes()));
    persons
        .map(|(name, target)| (git.join(as_path(&name)), state(Body::Reference(target))))
        .collect()
}

/// Turns the state of a saved index file into one that says what it stages.
pub fn note_what_is_staged(
    git: &Path,
    index: &mut PathState,
    previous: Option<&PathState>,
    objects: &mut Objects,
) {
    let Body::File(content) = index.body else { return };
    let staged = match previous.map(|previous| &previous.body) {
        Some(Body::Index { content: same, staged }) if *same == content => Some(*staged),
        _ => {
            let bytes = objects.flush().and_then(|()| objects.read(&content)).ok();
            bytes.and_then(|bytes| ObjectStore::open(git)?.staged_digest(&bytes))
        }
    };
    index.body = Body::Index { content, staged: staged.unwrap_or(content) };
}

/// The folders in which a reference can change.
pub fn storage_folders(git: &Path) -> impl Iterator<Item = PathBuf> {
    let trees = ["refs", "reftable"].map(|name| walkdir::WalkDir::new(git.join(name)));
    let folders = trees.into_iter().flatten().flatten().filter(|state| state.file_type().is_dir());
    folders.map(walkdir::DirEntry::into_path)
}

/// What a state holds, if it is a reference.
pub fn target_of(state: Option<&PathState>) -> Option<&Target> {
    match &state?.body {
        Body::Reference(target) => Some(target),
        _ => None,
    }
}

/// The touches of references that a touch in a git folder stands for. Git locks a reference to change
/// it, also one that is packed, and replaces the list of tables to change any in a reftable.
pub fn implied_touches(touch: &Touch) -> Vec<Touch> {
    let of = |path: PathBuf, how| Touch { path, how, ..touch.clone() };
    if let Some(locked) = touch.path.as_os_str().as_bytes().strip_suffix(b".lock") {
        vec![of(OsStr::from_bytes(locked).into(), How::Attributes)]
    } else if let Some(git) =
        touch.path.ancestors().nth(2).filter(|_| touch.path.ends_with("reftable/tables.list"))
    {
        vec![of(git.join("HEAD"), How::Attributes), of(git.join("refs"), How::MoveTo)]
    } else {
        Vec::new()
    }
}
