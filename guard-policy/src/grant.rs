//! What a person can open after the file guard has refused something, and how little that can be.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use guard_common::digest::BLOCK_BYTES;
use serde::{Deserialize, Serialize};

use crate::bytes::{as_path, file_name, real_path};
use crate::repo::folders;
use crate::workspace::defaults::DEFAULTS;
use crate::{Command, Person};

/// A grant lets the sessions of one project do what the kernel would refuse.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    /// They may change this file, or this folder with all below it.
    Path(PathBuf),
    /// They may delete any number of project files at once.
    BulkDelete,
    /// They may connect to this host and port.
    Connection(String),
    /// Any of their programs may use the local server with this id.
    Server(String),
    /// Any of their programs may read the store of secrets with this id, or the file with this path.
    Secret(String),
}

/// Returns how the names begin under which programs write a file's next version.
pub(crate) fn draft_prefixes(file: &Path) -> Vec<PathBuf> {
    let name = file_name(file);
    let own = [name.to_vec(), [b".", name].concat()];
    let common = DEFAULTS.drafts.iter().map(|start| start.as_bytes().to_vec());
    // The kernel compares no more than this of a name.
    let beside =
        |start: Vec<u8>| file.with_file_name(as_path(&start[..start.len().min(BLOCK_BYTES)]));
    own.into_iter().chain(common).map(beside).collect()
}

/// Returns the narrowest path whose grant lets `command` do what was refused at `path`.
pub fn narrowest_grant(path: &Path, command: Option<&Command>, person: &Person) -> PathBuf {
    // Git changes a repository's references, objects and working tree together.
    if let Some(git) = path.ancestors().skip(1).find(|above| folders::is_git_folder(above)) {
        let top = git.parent().filter(|top| git.ends_with(".git") && person.may_be_project(top));
        return top.unwrap_or(git).to_owned();
    }
    if path.symlink_metadata().is_ok() {
        return path.to_owned();
    }
    file_behind_draft(path, command, person).unwrap_or_else(|| path.to_owned())
}

/// What a program was about to replace, if the new file at `path` is a draft of it.
fn file_behind_draft(path: &Path, command: Option<&Command>, person: &Person) -> Option<PathBuf> {
    let (folder, name) = (path.parent()?, file_name(path));
    let ends = (1..name.len()).rev().filter(|at| matches!(name[*at], b'.' | b'~'));
    let starts =
        ends.flat_map(|end| [&name[..end], name[..end].strip_prefix(b".").unwrap_or_default()]);
    if let Some(file) = starts.map(|start| folder.join(as_path(start))).find(|file| file.is_file())
    {
        return Some(file);
    }
    if let Some((locked, _)) = name.rsplit_once_str(".lock").or(name.rsplit_once_str(".tmp"))
        && !locked.is_empty()
    {
        return Some(folder.join(as_path(locked)));
    }
    if !DEFAULTS.drafts.iter().any(|start| name.starts_with(start.as_bytes())) {
        return None;
    }
    let named = command.into_iter().flat_map(|command| {
        command.argv.iter().map(|word| real_path(&command.cwd.join(as_path(word)), false))
    });
    let mut beside = named.filter(|file| file.parent() == Some(folder));
    let is_asked_for = beside.clone().any(|file| file == path);
    let whole_folder = (!is_asked_for && person.may_be_project(folder)).then(|| folder.to_owned());
    beside.find(|file| file.is_file()).filter(|_| !is_asked_for).or(whole_folder)
}

/// Returns whether the path is a cache that programs write if they can, and do without otherwise.
pub fn is_optional_cache(path: &Path) -> bool {
    let is_cache =
        |name: &[u8]| name == b"__pycache__" || name.starts_with(b".") && name.ends_with(b"cache");
    // After each login, git stores the password that it has just read.
    let is_same_login =
        path.ends_with(".git-credentials.lock") || path.ends_with("git/credentials.lock");
    is_same_login || path.ancestors().take(2).any(|above| is_cache(file_name(above)))
}

/// Returns whether the path is the lock under which git refreshes an index when it only reads.
pub fn is_index_lock(path: &Path) -> bool {
    path.ends_with("index.lock")
}
