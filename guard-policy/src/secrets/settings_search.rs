//! Finds the settings files in projects, cheaply enough to look again each second.

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files::is_settings_file;
use crate::bytes::file_name;
use crate::workspace::defaults::DEFAULTS;

/// Settings are looked for this deep, in this many folders of each project, from the top down.
const DEEPEST: usize = 5;
const MOST_FOLDERS: usize = 4000;

/// Remembers what each folder held, so that a folder that has not changed costs one `stat`.
#[derive(Default)]
pub(super) struct SettingsSearch {
    listings: BTreeMap<PathBuf, FolderContents>,
}

#[derive(Default)]
struct FolderContents {
    /// The folder's inode and the time of its last change.
    version: (u64, i64, i64),
    /// Two changes within one tick of the clock share their time, so each version is read twice.
    is_confirmed: bool,
    folders: Vec<PathBuf>,
    settings: Vec<PathBuf>,
}

impl SettingsSearch {
    /// Returns the settings files that are in these projects now, without touching the folders that are `left_out`.
    pub(super) fn files_in<'a>(
        &mut self,
        projects: impl IntoIterator<Item = &'a Path>,
        left_out: &[PathBuf],
    ) -> Vec<PathBuf> {
        let (mut earlier, mut files) = (std::mem::take(&mut self.listings), Vec::new());
        for project in projects {
            let (mut waiting, mut room) = (VecDeque::from([(project.to_owned(), 1)]), MOST_FOLDERS);
            while let Some((folder, depth)) = waiting.pop_front() {
                if left_out.contains(&folder) {
                    continue;
                }
                let Some(listing) = FolderContents::of(&folder, earlier.remove(&folder)) else {
                    continue;
                };
                files.extend(listing.settings.iter().cloned());
                if depth < DEEPEST {
                    let below = listing.folders.iter().take(room);
                    room -= below.len();
                    waiting.extend(below.map(|below| (below.clone(), depth + 1)));
                }
                self.listings.insert(folder, listing);
            }
        }
        files
    }
}

impl FolderContents {
    fn of(folder: &Path, earlier: Option<Self>) -> Option<Self> {
        let now = folder.metadata().ok()?;
        let version = (now.ino(), now.ctime(), now.ctime_nsec());
        let same = earlier.filter(|earlier| earlier.version == version);
        if same.as_ref().is_some_and(|same| same.is_confirmed) {
            return same;
        }
        let mut listing = Self { version, is_confirmed: same.is_some(), ..Self::default() };
        for entry in folder.read_dir().ok()?.flatten() {
            let path = entry.path();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                listing.settings.extend(is_settings_file(file_name(&path)).then_some(path));
            } else if entry.file_name() != ".git" && !DEFAULTS.names_output(&path) {
                listing.folders.push(path);
            }
        }
        Some(listing)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_look_sees_what_was_added_moved_and_removed_at_any_depth() {
        let project = tempfile::tempdir().unwrap();
        let (root, mut search) = (project.path(), SettingsSearch::default());
        for folder in ["apps/web/api", "node_modules/lib"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        fs::write(root.join("node_modules/lib/.env"), "").unwrap();
        assert!(search.files_in([root], &[]).is_empty());
        std::thread::sleep(std::time::Duration::from_millis(20));
        assert!(search.files_in([root], &[]).is_empty());
        fs::write(root.join("apps/web/api/.env"), "").unwrap();
        assert_eq!(search.files_in([root], &[]), [root.join("apps/web/api/.env")]);
        fs::rename(root.join("apps/web"), root.join("shop")).unwrap();
        assert_eq!(search.files_in([root], &[]), [root.join("shop/api/.env")]);
        fs::remove_dir_all(root.join("shop")).unwrap();
        assert!(search.files_in([root], &[]).is_empty());
    }
}
