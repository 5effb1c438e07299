//! The roots of a history whose baseline is still to be taken.

use std::io::Result;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::journal::{Header, JournalEntry, StoredPath};
use crate::scan::{ScanHooks, Settings};
use crate::tools::Region;
use crate::tracker::{Tracker, Turn};

/// How long an added project is given to appear.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Awaited {
    /// Projects, their worktrees and their git folders.
    projects: Vec<PathBuf>,
    /// Worktrees that the session makes, whose baseline is empty.
    new_worktrees: Vec<PathBuf>,
    /// The folders that hold tools' places.
    holders: Vec<PathBuf>,
    last_added: Option<Instant>,
    /// The projects that are no longer awaited.
    pub covered: Vec<PathBuf>,
}

impl Awaited {
    pub fn new(header: &Header, git_folders: &[PathBuf], holders: Vec<PathBuf>) -> Self {
        let projects =
            header.projects.iter().map(|root| &root.0).chain(git_folders).cloned().collect();
        Self { projects, new_worktrees: Vec::new(), holders, last_added: None, covered: Vec::new() }
    }

    pub fn add(&mut self, projects: Vec<PathBuf>, new_worktrees: Vec<PathBuf>) {
        if !projects.is_empty() {
            self.last_added = Some(Instant::now());
        }
        self.projects.extend(projects);
        self.new_worktrees.extend(new_worktrees);
    }

    pub fn projects(&self) -> impl Iterator<Item = &PathBuf> {
        self.projects.iter().chain(&self.new_worktrees)
    }

    /// Makes each new worktree a root with nothing in it, so that a scan finds all of it added.
    pub fn open_new_worktrees(&mut self, tracker: &mut Tracker, turn: &Turn) -> Result<()> {
        while let Some(root) = self.new_worktrees.last() {
            if !is_covered(tracker, root) {
                tracker.write(
                    turn,
                    vec![JournalEntry::Baseline {
                        root: StoredPath(root.clone()),
                        listing: Vec::new(),
                    }],
                )?;
            }
            self.covered.extend(self.new_worktrees.pop());
        }
        Ok(())
    }

    /// Takes the baselines that are due. Returns the projects that may yet appear.
    pub fn take_baselines(
        &mut self,
        tracker: &mut Tracker,
        turn: &Turn,
        is_due: impl Fn(&Path) -> bool,
        hooks: &mut dyn ScanHooks,
        settings: Settings,
    ) -> Result<Vec<PathBuf>> {
        let mut missing = Vec::new();
        // Sorted, so that a project inside another is found to be covered already.
        self.projects.sort();
        self.projects.dedup();
        for root in self.projects.clone() {
            if !is_covered(tracker, &root) {
                if !is_due(&root) {
                    continue;
                } else if !root.is_dir() {
                    if self.last_added.is_some_and(|added| added.elapsed() < PATIENCE) {
                        missing.push(root);
                    }
                    continue;
                }
                tracker.take_baselines(turn, std::slice::from_ref(&root), hooks, settings)?;
            }
            self.projects.retain(|other| *other != root);
            self.covered.push(root);
        }
        // These come last, because the projects have the first claim to the store's room.
        self.holders.retain(|holder| !tracker.known.roots.contains(holder));
        if !self.holders.is_empty() {
            tracker.take_baselines(turn, &self.holders, hooks, settings)?;
        }
        Ok(missing)
    }
}

fn is_covered(tracker: &Tracker, root: &Path) -> bool {
    tracker.known.scan_start(root).is_some() && tracker.known.regions.of(root) == Region::Project
}
