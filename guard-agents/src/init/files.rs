//! Changes to files, all worked out before the first is written.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::error::{InitError, Result};

const LARGEST_FILE: u64 = 64 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Holds one file's content before and after a set-up.
pub struct FileChange {
    /// The file has this path below the project or the home folder.
    pub name: String,
    /// It lies here once symlinks are resolved, so that a link stays a link.
    path: PathBuf,
    /// It has this content now, if it exists.
    pub old: Option<Vec<u8>>,
    /// It is to have this content, or to be removed.
    pub new: Option<Vec<u8>>,
}

/// Holds the changes of a set-up, none of which has been made yet.
pub struct SetupPlan {
    top: PathBuf,
    /// A cloned repository's links must not steer a write; a home folder's lead to the person's dotfiles.
    confined: bool,
    files: Vec<FileChange>,
}

impl SetupPlan {
    pub(super) fn new(top: &Path, confined: bool) -> Self {
        Self { top: top.to_owned(), confined, files: Vec::new() }
    }

    /// `change` gets the content without its byte order mark. `None` is a file that does not exist.
    pub(super) fn edit(
        &mut self,
        name: &str,
        change: impl FnOnce(Option<&[u8]>) -> Result<Option<Vec<u8>>>,
    ) -> Result<()> {
        let path = self.top.join(name);
        let in_file = |cause| InitError::InFile { path: path.clone(), cause: Box::new(cause) };
        let index = self.open(name).map_err(in_file)?;
        let file = &mut self.files[index];
        let bom = if file.new.as_ref().is_some_and(|content| content.starts_with(BOM)) {
            BOM
        } else {
            b""
        };
        let new =
            change(file.new.as_ref().map(|content| &content[bom.len()..])).map_err(in_file)?;
        file.new = new.map(|content| [bom, &content].concat());
        let escapes = self.confined && !file.path.starts_with(&self.top) && file.new != file.old;
        if escapes { Err(InitError::LinkOutOfProject(path)) } else { Ok(()) }
    }

    fn open(&mut self, name: &str) -> Result<usize> {
        let path = guard_policy::real_path(&self.top.join(name), true);
        if let Some(index) = self.files.iter().position(|file| file.path == path) {
            return Ok(index);
        }
        let old = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) if error.kind() == ErrorKind::NotADirectory => None,
            metadata => {
                let metadata = metadata?;
                if !metadata.is_file() {
                    return Err(InitError::NotRegular);
                } else if metadata.len() > LARGEST_FILE {
                    return Err(InitError::TooLarge);
                }
                Some(fs::read(&path)?)
            }
        };
        if old.as_ref().is_some_and(|content| content.contains(&0)) {
            return Err(InitError::NulByte);
        }
        self.files.push(FileChange { name: name.to_owned(), path, new: old.clone(), old });
        Ok(self.files.len() - 1)
    }

    /// Returns the files that differ from what they should be.
    pub fn changes(&self) -> impl Iterator<Item = &FileChange> {
        self.files.iter().filter(|file| file.old != file.new)
    }

    /// Makes one of the changes.
    pub fn apply(&self, change: &FileChange) -> io::Result<()> {
        let folder = change.path.parent().unwrap_or(&self.top);
        let Some(content) = &change.new else {
            fs::remove_file(&change.path)?;
            // An empty folder would count as a sign of the agent. One that holds anything stays.
            for above in folder.ancestors() {
                let is_below_top = above.starts_with(&self.top) && above != self.top;
                if !is_below_top || fs::remove_dir(above).is_err() {
                    break;
                }
            }
            return Ok(());
        };
        fs::create_dir_all(folder)?;
        let mode = match change.path.metadata() {
            Ok(metadata) => metadata.permissions().mode(),
            Err(_) => mode_of_new_files()?,
        };
        guard_sys::files::replace(&change.path, content, mode)
    }
}

/// Returns the mode that this process's umask gives a new file.
fn mode_of_new_files() -> io::Result<u32> {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    let umask = status.map_err(io::Error::other)?.umask.unwrap_or(0o022);
    Ok(0o666 & !umask)
}
