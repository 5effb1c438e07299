//! Finds git's folders from the files that point at them.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::bytes::{as_path, read_start, real_path};

/// These are the folders of one repository or worktree.
#[derive(Clone, Debug)]
pub struct Folders {
    /// This is the git folder. A linked worktree has one of its own.
    pub git: PathBuf,
    /// This is the top of the working tree, unless the repository is bare.
    pub root: Option<PathBuf>,
}

/// The path in a one-line file such as `.git` or `commondir`.
fn pointer(file: &Path) -> Option<PathBuf> {
    let content = read_start(file, 8192).ok()?;
    let target = content.strip_prefix(b"gitdir:").unwrap_or(&content).trim();
    Some(real_path(&file.parent()?.join(as_path(target)), true))
}

/// Whether a folder is a repository, or the part of one that a linked worktree has to itself.
pub(crate) fn is_git_folder(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && common(folder).join("objects").is_dir()
}

/// Returns the git folder that a path is, or that it points at.
pub fn follow(path: &Path) -> Option<PathBuf> {
    let folder = if path.is_dir() { real_path(path, true) } else { pointer(path)? };
    is_git_folder(&folder).then_some(folder)
}

/// Returns the working tree that has its top at this folder.
pub fn at(folder: &Path) -> Option<Folders> {
    follow(&folder.join(".git")).map(|git| Folders { git, root: Some(folder.to_owned()) })
}

/// Returns the repository that git finds when it starts in this folder.
pub fn above(folder: &Path) -> Option<Folders> {
    let bare = |folder: &Path| {
        is_git_folder(folder).then(|| Folders { git: folder.to_owned(), root: None })
    };
    folder.ancestors().find_map(|folder| at(folder).or_else(|| bare(folder)))
}

/// Returns the folder that a linked worktree shares with the others.
pub fn common(git: &Path) -> PathBuf {
    let shared = pointer(&git.join("commondir")).filter(|shared| shared.join("HEAD").is_file());
    shared.unwrap_or_else(|| git.to_owned())
}

/// The repository that `origin` names, if it is a folder on this machine.
pub(crate) fn local_origin(common: &Path, root: &Path) -> Option<PathBuf> {
    let config = read_start(&common.join("config"), 1 << 20).ok()?;
    let url = gix::config::File::try_from(config.as_bstr()).ok()?.string("remote.origin.url")?;
    let folder = root.join(as_path(url.strip_prefix(b"file://").unwrap_or(&url)));
    folder.is_dir().then(|| follow(&folder))?
}

/// Returns the linked worktrees. Each must point back, because an agent can write to the git
/// folder.
pub fn worktrees(common: &Path) -> Vec<PathBuf> {
    let linked = |git: PathBuf| {
        let link = pointer(&git.join("gitdir"))?;
        (pointer(&link)? == git).then(|| link.parent().map(Path::to_owned))?
    };
    let entries = common.join("worktrees").read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| linked(entry.path())).collect()
}
