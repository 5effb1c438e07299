//! The projects as last seen: a journal's entries, added up.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};

use guard_policy::tools::Kept;
use rustix::fs::Stat;

use crate::clock::JournalClock;
use crate::journal::{Header, How, JournalEntry, Touch, Version, read_listing_part};
use crate::objects::Objects;
use crate::path_state::{Body, Nanos, PathState, Tree, UnsavedReason, subtree};
use crate::tools::{Region, Regions};

/// Adds a journal's entries up to the projects as they were last seen.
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
    pub delivered_until: Nanos,
    pub last_scan: Nanos,
    /// An `Unrecorded` entry waits for its scan.
    pub awaits_scan_after_unrecorded: bool,
    /// Some entries are beyond repair.
    pub is_damaged: bool,
    /// Part of a baseline is.
    pub lacks_baseline: bool,
    /// What a path was before a scan, by the scan's time, where a lost entry hides a version.
    pub earlier_states: HashMap<(Nanos, PathBuf), Option<PathState>>,
    /// When the session last opened each for writing.
    written: HashMap<PathBuf, Nanos>,
    /// `written` is swept when it has doubled, so that sweeping costs little for each write.
    next_sweep: usize,
    uncovered: BTreeMap<PathBuf, UnsavedReason>,
    /// Made by the session, and so none of the person's work.
    made: HashSet<PathBuf>,
    moving_own_file: bool,
}

impl Known {
    pub fn apply(&mut self, entry: JournalEntry, objects: &Objects) -> Result<()> {
        self.clock.apply(&entry);
        match entry {
            JournalEntry::Started(header) => self.header = Some(header),
            JournalEntry::Baseline { root, listing } => {
                let mut states = Vec::new();
                for part in &listing {
                    let part = match read_listing_part(part, objects) {
                        Err(error) if error.kind() == ErrorKind::InvalidData => {
                            self.lacks_baseline = true;
                            continue;
                        }
                        part => part?,
                    };
                    states.extend(part.into_iter().map(|(path, state)| (path.0, state)));
                }
                self.add_project(root.0, states);
            }
            JournalEntry::Scan { time, versions } => {
                (self.last_scan, self.awaits_scan_after_unrecorded) = (time, false);
                for version in versions {
                    if self.is_damaged {
                        self.note_lost_version(time, &version);
                    }
                    self.set(version.path, version.after);
                }
            }
            JournalEntry::Touch(touch) => self.touch(touch),
            JournalEntry::Quiet { until } => {
                self.delivered_until = self.delivered_until.max(until);
                self.forget_gone_names(until);
            }
            JournalEntry::Delivered { until } => {
                self.delivered_until = self.delivered_until.max(until)
            }
            JournalEntry::Cgroup { id } => self.cgroup_id = Some(id),
            JournalEntry::Damaged => self.is_damaged = true,
            JournalEntry::Tools(borders) => {
                self.regions.add(borders);
                self.has_tools = true;
            }
            JournalEntry::Unrecorded(_) => self.awaits_scan_after_unrecorded = true,
            JournalEntry::Resumed => self.ended = false,
            JournalEntry::Ended => {
                self.ended = true;
                self.written.clear();
            }
            _ => {}
        }
        if self.ended {
            self.delivered_until = self.clock.latest;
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

    /// Takes in a project whose baseline may have been in a damaged entry.
    pub fn add_lost_project(&mut self, root: &Path) {
        let has_versions = subtree(&self.tree, root).next().is_some();
        if self.is_damaged && self.root_of(root).is_none() && (has_versions || root.is_dir()) {
            self.roots.push(root.to_owned());
            self.lacks_baseline = true;
        }
    }

    pub fn add_project(&mut self, root: PathBuf, states: Vec<(PathBuf, PathState)>) {
        self.regions.add_root(&root);
        self.holdings_version += 1;
        for (path, state) in &states {
            if state.is_folder() {
                self.first_folders.insert(path.clone(), state.body.clone());
            }
            if state.is_folder() || state.unsaved().is_some() {
                self.note_holding(path, Some(state));
            }
        }
        self.tree.append(&mut states.into_iter().collect());
        self.roots.push(root);
    }

    fn set(&mut self, path: PathBuf, state: Option<PathState>) {
        self.note_holding(&path, state.as_ref());
        match state {
            Some(state) => self.tree.insert(path, state),
            None => self.tree.remove(&path),
        };
    }

    /// Keeps the lists that the fence is made from in step with a path's new state.
    fn note_holding(&mut self, path: &Path, state: Option<&PathState>) {
        let was_listed = self.uncovered.remove(path).is_some() && !self.made.contains(path);
        let was_repository = self.repositories.remove(path);
        let was_tool_folder = self.tool_folders.remove(path).is_some();
        let was_folder = was_repository || was_tool_folder;
        let mut is_listed = false;
        if let Some(reason) = state.and_then(PathState::uncovered) {
            self.uncovered.insert(path.to_owned(), reason);
            is_listed = !self.made.contains(path);
        } else if let Some(folder) = state.filter(|state| state.is_listed()) {
            if folder.body == Body::Repository {
                is_listed = self.repositories.insert(path.to_owned());
            } else if self.regions.holds_tool_files(path) {
                self.tool_folders.insert(path.to_owned(), folder.stamp.inode);
                is_listed = true;
            }
        }
        // Who owns a repository depends on who has moved its references.
        let is_reference = state.is_some_and(|state| matches!(state.body, Body::Reference(_)));
        // The fence knows such a file by its inode and a size that it has at least.
        let only_grew = was_listed
            && is_listed
            && self.tree.get(path).zip(state).is_some_and(|(before, after)| {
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
            How::Write | How::Link => {
                self.written.insert(touch.path, touch.time);
            }
            How::MoveFrom => self.moving_own_file = self.made.remove(&touch.path),
            How::Create => {
                self.made.insert(touch.path);
            }
            How::MoveTo if self.moving_own_file => {
                self.made.insert(touch.path);
            }
            How::MoveTo | How::Remove => {
                self.made.remove(&touch.path);
            }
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
        for path in self.written.keys() {
            self.tree.remove(path);
        }
    }

    /// The person's files and folders that could not be brought back.
    pub fn unsaved(&self) -> impl Iterator<Item = (&PathBuf, UnsavedReason)> {
        let persons = self.uncovered.iter().filter(|(path, _)| !self.made.contains(*path));
        persons
            .map(|(path, reason)| (path, *reason))
            .filter(|(_, reason)| *reason != UnsavedReason::Added)
    }

    /// As `unsaved`, without what undo is not meant to save.
    pub fn uncovered(&self) -> impl Iterator<Item = (&PathBuf, UnsavedReason)> {
        self.unsaved().filter(|(_, reason)| {
            !matches!(reason, UnsavedReason::Kept(_) | UnsavedReason::Unreached)
        })
    }

    pub fn bytes_without_room(&self) -> u64 {
        let waiting = self.uncovered.iter().filter(|(_, reason)| **reason == UnsavedReason::NoRoom);
        waiting.filter_map(|(path, _)| self.tree.get(path)).map(|state| state.stamp.size).sum()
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
            match self.tree.get(above).map(|state| &state.body) {
                Some(Body::Repository) => return Some(above),
                Some(Body::Folder) => is_settled = true,
                Some(Body::UnsavedFolder(_)) => return None,
                _ if !is_settled => start = above,
                _ => {}
            }
        }
        // A folder that was seen while git was still filling it becomes a repository by such a name.
        let may_complete =
            ["HEAD", "objects", "refs", "commondir"].iter().any(|name| start.ends_with(name))
                && !self.tree.contains_key(start);
        let folder = start.parent().filter(|folder| {
            may_complete && folder.starts_with(root) && self.regions.of(folder) == Region::Project
        });
        folder.or(Some(start))
    }
}

/// Why a file is left out, if it lies in a tool's folder and is. With `saves_additions`, what the
/// session added is not.
pub fn reason_not_to_save(
    known: &Known,
    path: &Path,
    stat: &Stat,
    saves_additions: bool,
) -> Option<UnsavedReason> {
    let Region::Tool(folder) = known.regions.of(path) else { return None };
    let before = known.tree.get(path).filter(|before| !before.is_folder()).map(PathState::unsaved);
    let kept = || guard_policy::tools::kept(folder, path, stat.st_mode, stat.st_size as u64);
    match before {
        // What has been saved once goes on being saved, so that an undo can replace it.
        Some(None) => None,
        None | Some(Some(UnsavedReason::Added)) if known.is_made(path) => {
            // An undo removes new programs, and leaves the rest.
            let goes = kept() == Some(Kept::Program) || guard_policy::runs_later(path);
            (!goes && !saves_additions).then_some(UnsavedReason::Added)
        }
        _ => kept().map(UnsavedReason::Kept),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path_state::Stamp;

    #[test]
    fn written_names_are_forgotten_once_they_are_known_to_be_gone() {
        let mut known = Known::default();
        for (path, time) in [("there", 1), ("gone", 1), ("not yet seen", 9)] {
            known.touch(Touch { time, command: None, path: path.into(), how: How::Write });
        }
        let body = Body::UnsavedFile(UnsavedReason::TooLarge);
        known.set(
            "there".into(),
            Some(PathState { body, mode: 0o644, stamp: Stamp::default(), attributes: None }),
        );
        known.forget_gone_names(5);
        let mut names: Vec<_> = known.written().collect();
        names.sort();
        assert_eq!(names, [Path::new("not yet seen"), Path::new("there")]);
    }
}
