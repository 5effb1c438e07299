//! Changes to files, all worked out before the first is written.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const LARGEST_FILE: u64 = 64 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

pub struct Change {
    /// Below the project or the home folder.
    pub name: String,
    /// With symlinks resolved, so that a link stays a link.
    path: PathBuf,
    pub old: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
}

pub struct Plan {
    top: PathBuf,
    /// A cloned repository's links must not steer a write; a home folder's lead to the person's dotfiles.
    confined: bool,
    files: Vec<Change>,
}

impl Plan {
    pub fn new(top: &Path, confined: bool) -> Self {
        Self { top: top.to_owned(), confined, files: Vec::new() }
    }

    /// `change` gets the content without its byte order mark. `None` is a file that does not exist.
    pub fn edit(
        &mut self,
        name: &str,
        change: impl FnOnce(Option<&[u8]>) -> Result<Option<Vec<u8>>>,
    ) -> Result<()> {
        let shown = self.top.join(name).display().to_string();
        let index = self.open(name).context(shown.clone())?;
        let file = &mut self.files[index];
        let bom = if file.new.as_ref().is_some_and(|it| it.starts_with(BOM)) { BOM } else { b"" };
        let new = change(file.new.as_ref().map(|it| &it[bom.len()..])).context(shown.clone())?;
        file.new = new.map(|it| [bom, &it].concat());
        let escapes = self.confined && !file.path.starts_with(&self.top) && file.new != file.old;
        ensure!(!escapes, "{shown} is a link that leads out of the project");
        Ok(())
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
                ensure!(metadata.is_file(), "it is not a regular file");
                ensure!(metadata.len() <= LARGEST_FILE, "it is larger than 64 MiB");
                Some(fs::read(&path)?)
            }
        };
        ensure!(!old.iter().flatten().any(|it| *it == 0), "it is not UTF-8 text: save it as UTF-8");
        self.files.push(Change { name: name.to_owned(), path, new: old.clone(), old });
        Ok(self.files.len() - 1)
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.files.iter().filter(|file| file.old != file.new)
    }

    pub fn apply(&self, change: &Change) -> Result<()> {
        let folder = change.path.parent().unwrap_or(&self.top);
        let Some(content) = &change.new else {
            fs::remove_file(&change.path)?;
            // An empty folder would count as a sign of the agent. One that holds anything stays.
            let below_top = |it: &&Path| it.starts_with(&self.top) && *it != self.top;
            let _ = folder.ancestors().take_while(below_top).try_for_each(fs::remove_dir);
            return Ok(());
        };
        fs::create_dir_all(folder)?;
        let mut builder = tempfile::Builder::new();
        let mut file = builder.permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        if let Ok(metadata) = change.path.metadata() {
            file.as_file().set_permissions(metadata.permissions())?;
        }
        file.write_all(content)?;
        file.persist(&change.path)?;
        Ok(())
    }
}
