//! The projects as last seen: a journal's records, added up.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};

use super::clock::JournalClock;
use super::entry::{Body, Entry, Nanos, Reason, Tree, subtree};
use super::journal::{Header, How, Record, Touch, Version, read_listing_part};
use super::objects::Objects;
use super::tools::{Region, Regions};

#[derive(Default)]
pub struct Known {
    pub header: Option<Header>,
    pub roots: Vec<PathBuf>,
    pub tree: Tree,
    pub regions: Regions,
    /// Whether the journal says where tools' state is.
    pub has_tools: bool,
    /// The git folders in the tree.
    pub repositories: BTreeSet<PathBuf>,
    /// The listed folders in which tools' files lie, with their inodes.
    pub tool_folders: BTreeMap<PathBuf, u64>,
    /// Rises with each change that the fence must follow.
    pub holdings_version: u64,
    /// What each folder was in the baseline. That holds for the whole session, so that no edit of
    /// `.gitignore` turns sources into build output or the reverse.
    pub first_folders: HashMap<PathBuf, Body>,
    pub ended: bool,
    pub clock: JournalClock,
    pub cgroup_id: Option<u64>,
    /// No touch before this time can have been lost with a controller.
    pub heard_until: Nanos,
    pub last_scan: Nanos,
    /// An `Absent` record waits for its scan.
    pub is_absent: bool,
    /// Some records are beyond repair.
    pub is_damaged: bool,
    /// Part of a baseline is.
    pub lacks_baseline: bool,
    /// What a path was before a scan, by the scan's time, where a lost record hides a version.
    pub earlier_states: HashMap<(Nanos, PathBuf), Option<Entry>>,
    /// When the session last opened each for writing.
    written: HashMap<PathBuf, Nanos>,
    /// `written` is swept when it has doubled, so that sweeping costs little for each write.
    next_sweep: usize,
    uncovered: BTreeMap<PathBuf, Reason>,
    /// Made by the session, and so none of the person's work.
    made: HashSet<PathBuf>,
    moving_own_file: bool,
}

impl Known {
    pub fn apply(&mut self, record: Record, objects: &Objects) -> Result<()> {
        self.clock.apply(&record);
        match record {
            Record::Started(header) => self.header = Some(header),
            Record::Baseline { root, listing } => {
                let mut entries = Vec::new();
                for part in &listing {
                    let part = match read_listing_part(part, objects) {
                        Err(error) if error.kind() == ErrorKind::InvalidData => {
                            self.lacks_baseline = true;
                            continue;
                        }
                        part => part?,
                    };
                    entries.extend(part.into_iter().map(|(path, entry)| (path.0, entry)));
                }
                self.add_project(root.0, entries);
            }
            Record::Scan { time, versions } => {
                (self.last_scan, self.is_absent) = (time, false);
                for version in versions {
                    if self.is_damaged {
                        self.note_lost_version(time, &version);
                    }
                    self.set(version.path, version.after);
                }
            }
            Record::Touch(touch) => self.touch(touch),
            Record::Quiet { until } => {
                self.heard_until = self.heard_until.max(until);
                self.forget_gone_names(until);
            }
            Record::Heard { until } => self.heard_until = self.heard_until.max(until),
            Record::Cgroup { id } => self.cgroup_id = Some(id),
            Record::Damaged => self.is_damaged = true,
            Record::Tools(borders) => {
                self.regions.add(borders);
                self.has_tools = true;
            }
            Record::Absent(_) => self.is_absent = true,
            Record::Resumed => self.ended = false,
            Record::Ended => {
                self.ended = true;
                self.written.clear();
            }
            _ => {}
        }
        if self.ended {
            self.heard_until = self.clock.latest;
        }
        Ok(())
    }

    fn note_lost_version(&mut self, time: Nanos, version: &Version) {
        let last = self.tree.get(&version.path);
        let is_known =
            last.is_some() || (!self.lacks_baseline && self.root_of(&version.path).is_some());
        if is_known && last != version.before.as_ref() {
            self.earlier_states.insert((time, version.path.clone()), last.cloned());
        }
    }

    /// Takes in a project whose baseline may have been in a damaged record.
    pub fn add_lost_project(&mut self, root: &Path) {
        let has_versions = subtree(&self.tree, root).next().is_some();
        if self.is_damaged && self.root_of(root).is_none() && (has_versions || root.is_dir()) {
            self.roots.push(root.to_owned());
            self.lacks_baseline = true;
        }
    }

    pub fn add_project(&mut self, root: PathBuf, entries: Vec<(PathBuf, Entry)>) {
        self.regions.add_root(&root);
        self.holdings_version += 1;
        for (path, entry) in &entries {
            if entry.is_folder() {
                self.first_folders.insert(path.clone(), entry.body.clone());
            }
            if entry.is_folder() || entry.unsaved().is_some() {
                self.note_holding(path, Some(entry));
            }
        }
        self.tree.append(&mut entries.into_iter().collect());
        self.roots.push(root);
    }

    fn set(&mut self, path: PathBuf, entry: Option<Entry>) {
        self.note_holding(&path, entry.as_ref());
        match entry {
            Some(entry) => self.tree.insert(path, entry),
            None => self.tree.remove(&path),
        };
    }

    /// Keeps the lists that the fence is made from in step with a path's new state.
    fn note_holding(&mut self, path: &Path, entry: Option<&Entry>) {
        let was_listed = self.uncovered.remove(path).is_some() && !self.made.contains(path);
        let was_folder = self.repositories.remove(path) | self.tool_folders.remove(path).is_some();
        let mut is_listed = false;
        if let Some(reason) = entry.and_then(Entry::uncovered) {
            self.uncovered.insert(path.to_owned(), reason);
            is_listed = !self.made.contains(path);
        } else if let Some(folder) = entry.filter(|entry| entry.is_listed()) {
            if folder.body == Body::Repository {
                is_listed = self.repositories.insert(path.to_owned());
            } else if self.regions.holds_tool_files(path) {
                self.tool_folders.insert(path.to_owned(), folder.stamp.inode);
                is_listed = true;
            }
        }
        // Who owns a repository depends on who has moved its references.
        let is_reference = entry.is_some_and(|entry| matches!(entry.body, Body::Reference(_)));
        // The fence knows such a file by its inode and a size that it has at least.
        let only_grew = was_listed
            && is_listed
            && self.tree.get(path).zip(entry).is_some_and(|(before, after)| {
                (&before.body, before.stamp.inode) == (&after.body, after.stamp.inode)
                    && before.stamp.size <= after.stamp.size
            });
        if (was_listed || was_folder || is_listed || is_reference) && !only_grew {
            self.holdings_version += 1;
        }
    }

    /// Whether the session made what is at this path.
    pub fn is_made(&self, path: &Path) -> bool {
        self.made.contains(path)
    }

    fn touch(&mut self, touch: Touch) {
        match touch.how {
            How::Write | How::Link => _ = self.written.insert(touch.path, touch.time),
            How::MoveFrom => self.moving_own_file = self.made.remove(&touch.path),
            How::Create => _ = self.made.insert(touch.path),
            How::MoveTo if self.moving_own_file => _ = self.made.insert(touch.path),
            How::MoveTo | How::Remove => _ = self.made.remove(&touch.path),
            How::Attributes => {}
        }
    }

    /// A name that was written after `quiet_until` may be missing only because no scan has seen it yet.
    fn forget_gone_names(&mut self, quiet_until: Nanos) {
        if self.written.len() >= self.next_sweep {
            self.written.retain(|path, time| *time >= quiet_until || self.tree.contains_key(path));
            self.next_sweep = 2 * self.written.len();
        }
    }

    /// Opened for writing by the session. A write through mmap need not change a file's times.
    pub fn written(&self) -> impl Iterator<Item = &PathBuf> {
        self.written.keys()
    }

    /// Leaves in the tree only what a file's times vouch for.
    pub fn drop_written(&mut self) {
        self.written.keys().for_each(|path| _ = self.tree.remove(path));
    }

    /// The person's files and folders that could not be brought back.
    pub fn unsaved(&self) -> impl Iterator<Item = (&PathBuf, Reason)> {
        let persons = self.uncovered.iter().filter(|(path, _)| !self.made.contains(*path));
        persons.map(|(path, reason)| (path, *reason)).filter(|(_, reason)| *reason != Reason::Added)
    }

    /// As `unsaved`, without what undo is not meant to save.
    pub fn uncovered(&self) -> impl Iterator<Item = (&PathBuf, Reason)> {
        self.unsaved().filter(|(_, reason)| !matches!(reason, Reason::Kept(_) | Reason::Unreached))
    }

    pub fn bytes_without_room(&self) -> u64 {
        let waiting = self.uncovered.iter().filter(|(_, reason)| **reason == Reason::NoRoom);
        waiting.filter_map(|(path, _)| self.tree.get(path)).map(|entry| entry.stamp.size).sum()
    }

    /// The innermost project that holds `path`.
    pub fn root_of(&self, path: &Path) -> Option<&Path> {
        let holding = self.roots.iter().filter(|root| path.starts_with(root));
        holding.max_by_key(|root| root.as_os_str().len()).map(PathBuf::as_path)
    }

    /// Whether a scan of `root` looks at a path below it.
    pub fn is_looked_at(&self, root: &Path, path: &Path) -> bool {
        match self.regions.of(path) {
            Region::Tool(_) => true,
            Region::Project => !self.regions.is_holder(root),
            Region::Elsewhere => path == root,
        }
    }

    /// Where a scan must start to see a change at `path`: there, at the outermost folder above it
    /// that is new, or at its git folder. `None` outside the roots and inside folders that are left out.
    pub fn scan_start<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let root = self.root_of(path).filter(|root| self.is_looked_at(root, path))?;
        let (mut start, mut is_settled) = (path, false);
        for above in path.ancestors().skip(1).take_while(|above| above.starts_with(root)) {
            match self.tree.get(above).map(|entry| &entry.body) {
                Some(Body::Repository) => return Some(above),
                Some(Body::Folder) => is_settled = true,
                Some(Body::UnsavedFolder(_)) => return None,
                _ if !is_settled => start = above,
                _ => {}
            }
        }
        Some(start)
    }
}

#[cfg(test)]
mod tests {
    use super::super::entry::Stamp;
    use super::*;

    #[test]
    fn written_names_are_forgotten_once_they_are_known_to_be_gone() {
        let mut known = Known::default();
        for (path, time) in [("there", 1), ("gone", 1), ("not yet seen", 9)] {
            known.touch(Touch { time, command: None, path: path.into(), how: How::Write });
        }
        let body = Body::UnsavedFile(Reason::TooLarge);
        known.set(
            "there".into(),
            Some(Entry { body, mode: 0o644, stamp: Stamp::default(), attributes: None }),
        );
        known.forget_gone_names(5);
        let mut names: Vec<_> = known.written().collect();
        names.sort();
        assert_eq!(names, [Path::new("not yet seen"), Path::new("there")]);
    }
}
