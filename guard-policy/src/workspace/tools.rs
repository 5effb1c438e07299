//! The folders of agents, editors and toolchains: which of their files are saved, and which stay
//! as they are.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::defaults::DEFAULTS;
use crate::bytes::file_name;

/// A larger file is not worth a copy at each change, unless it is a database or the place itself.
const LARGEST_SAVED: u64 = 8 << 20;
/// How many names undo looks at in a tool's folder, nearest to its top first. Toolchains hold
/// hundreds of thousands of files that never change.
const MOST_NAMES: usize = 2_000;
/// The same for an agent, which works all over its folder.
const MOST_NAMES_OF_AN_AGENT: usize = 40_000;
const FILE_TYPE: u32 = 0o170_000;
const REGULAR: u32 = 0o100_000;

/// This says why a file in a tool's folder is not saved, and so must not be changed. Undo stores
/// this by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kept {
    /// It is a key or a credential.
    Secret,
    /// It is a program, or a file that shells source. It would later run as the person.
    Program,
    /// It may grow.
    Large,
}

/// Returns what the rule says of the file at `path`, with this mode and size, in the tool's
/// `folder`.
pub fn kept(folder: &Path, path: &Path, mode: u32, size: u64) -> Option<Kept> {
    let inside = path.strip_prefix(folder).unwrap_or(path.file_name()?.as_ref());
    let is_secret = |name: &std::ffi::OsStr| DEFAULTS.secrets.has(name.as_encoded_bytes());
    if inside.iter().any(is_secret) && !is_lock(path) {
        Some(Kept::Secret)
    } else if is_program(folder, path, mode) {
        Some(Kept::Program)
    } else if size > LARGEST_SAVED && !is_database(path) {
        // A place such as ~/.claude.json is replaced whole, and so are its drafts beside it.
        (path.parent() != folder.parent()).then_some(Kept::Large)
    } else {
        None
    }
}

/// Returns whether the file is one that the person, or their shell, runs.
pub fn is_program(folder: &Path, path: &Path, mode: u32) -> bool {
    let is_executable = mode & FILE_TYPE == REGULAR && mode & 0o100 != 0;
    let is_on_path =
        path.parent().is_some_and(|above| DEFAULTS.program_folders.has(file_name(above)));
    // Agents write shell snapshots for themselves, and delete them.
    let is_sourced = DEFAULTS.sourced.has(file_name(path)) && !DEFAULTS.is_agents(folder);
    // Some tools give every file of theirs the mode 700 or 777.
    let is_data = DEFAULTS.data_files.has(file_name(path)) || is_database(path);
    (is_executable && !is_data || is_on_path || is_sourced) && !is_lock(path)
}

/// Returns whether the file is a database, or the journal of one. Those are changed in place.
pub fn is_database(path: &Path) -> bool {
    DEFAULTS.databases.has(file_name(path))
}

/// Returns whether the file holds a login that its tool renews by itself.
pub fn is_login(path: &Path) -> bool {
    DEFAULTS.logins.has(file_name(path))
}

fn is_lock(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "lock")
}

/// Returns how many names undo looks at in this tool's folder. Files that it does not reach are
/// refused.
pub fn most_names(folder: &Path) -> usize {
    if DEFAULTS.is_agents(folder) { MOST_NAMES_OF_AN_AGENT } else { MOST_NAMES }
}
