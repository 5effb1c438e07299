//! A git folder's references, in either of git's two formats.
//!
//! They are read and written without the repository's configuration, which an agent can empty or
//! fill with commands.

mod files;
mod reftable;

use std::collections::BTreeMap;
use std::io::Result;
use std::path::Path;

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::folders;

/// This is the reference whose log is the list of stashes.
pub const STASH: &str = "refs/stash";
/// The guard's own references lie here. They hold nobody's work for good.
pub const OWN: &str = "refs/guard-ebpf/";

/// This says what a reference holds. Object ids are in hexadecimal. Undo stores this by position.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Target {
    /// It holds the id of an object.
    Object(String),
    /// It holds the full name of another reference.
    Symbolic(BString),
    /// It holds the list of stashes, which is oldest first and never empty.
    Stashes(Vec<Stash>),
}

/// This is one entry of the stash's log.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stash {
    /// This is the id of the stash's commit.
    pub id: String,
    /// This is the name of whoever stashed.
    pub name: BString,
    /// This is their email address.
    pub email: BString,
    /// The stash was made this long after the epoch.
    pub seconds: u64,
    /// The time zone is as git writes it: 230 is two and a half hours east.
    pub zone: i16,
    /// `git stash list` shows this message.
    pub message: BString,
}

/// This maps the full name of each reference, and `HEAD`, to what it holds.
pub type References = BTreeMap<BString, Target>;
/// This maps references to their new targets, where `None` deletes one.
pub type Edits = BTreeMap<BString, Option<Target>>;

impl Target {
    /// Returns the objects that it keeps alive, the latest last.
    pub fn objects(&self) -> Vec<&str> {
        match self {
            Self::Object(id) => vec![id],
            Self::Symbolic(_) => Vec::new(),
            Self::Stashes(stashes) => stashes.iter().map(|stash| stash.id.as_str()).collect(),
        }
    }
}

/// Whether the repository keeps its references in reftables.
pub(crate) fn has_reftables(git: &Path) -> bool {
    folders::common(git).join("reftable/tables.list").is_file()
}

/// Returns the references that are stored in this very folder. A linked worktree's has little but
/// `HEAD`.
pub fn read(git: &Path) -> Result<References> {
    let (mut references, stashes) =
        if has_reftables(git) { reftable::read(git)? } else { files::read(git)? };
    // Reftables also hold `ORIG_HEAD` and its like, which are only git's notes to itself.
    references.retain(|name, _| name == "HEAD" || name.starts_with(b"refs/"));
    let latest = stashes.last().map(|stash| Target::Object(stash.id.clone()));
    if latest.is_some() && references.get(STASH.as_bytes().as_bstr()) == latest.as_ref() {
        references.insert(STASH.into(), Target::Stashes(stashes));
    }
    Ok(references)
}

/// Takes git's own locks. It runs no hook, and writes no log but the stash's.
pub fn write(git: &Path, edits: &Edits) -> Result<()> {
    for name in edits.keys() {
        gix::validate::reference::name(name.as_ref()).map_err(std::io::Error::other)?;
    }
    match edits.is_empty() {
        true => Ok(()),
        false if has_reftables(git) => reftable::write(git, edits),
        false => files::write(git, edits),
    }
}

/// Locks a file as git does, by making `NAME.lock`.
fn lock(file: &Path) -> Result<gix::lock::File> {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);
    let patience = gix::lock::acquire::Fail::AfterDurationWithBackoff(PATIENCE);
    gix::lock::File::acquire_to_update_resource(file, patience, None, Default::default())
        .map_err(|error| std::io::Error::other(error.to_string()))
}

/// Puts `content` in the place of a locked file, once it is on the disk.
fn commit(mut lock: gix::lock::File, content: &[u8]) -> Result<()> {
    lock.with_mut(|file| std::io::Write::write_all(file, content).and_then(|()| file.sync_data()))?;
    lock.commit().map(drop).map_err(|failure| failure.error)
}
