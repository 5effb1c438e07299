//! Walks a tree of folders.

use std::path::Path;

use walkdir::{DirEntry, WalkDir};

/// Yields what lies below a folder, without following the links in it.
///
/// A folder's files come before its folders, so that a message names the nearest files first.
/// What cannot be read is passed over, as the command that is judged could not read it either.
pub struct Walk {
    entries: walkdir::IntoIter,
    is_at_folder: bool,
}

impl Walk {
    pub fn below(top: &Path) -> Self {
        let walk = WalkDir::new(top).min_depth(1).sort_by_key(|entry| entry.file_type().is_dir());
        Self { entries: walk.into_iter(), is_at_folder: false }
    }

    /// Leaves out what lies in the entry that was yielded last, if that is a folder.
    pub fn skip_contents(&mut self) {
        if std::mem::take(&mut self.is_at_folder) {
            self.entries.skip_current_dir();
        }
    }
}

impl Iterator for Walk {
    type Item = DirEntry;

    fn next(&mut self) -> Option<DirEntry> {
        let entry = self.entries.find_map(Result::ok)?;
        self.is_at_folder = entry.file_type().is_dir();
        Some(entry)
    }
}
