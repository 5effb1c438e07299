//! Keeps a session's journal in step with the disk. The controller and any number of `undo` and
//! `changes` commands may do so at once: each takes its turn and first reads what the others wrote.

use std::collections::BTreeMap;
use std::io::Result;
use std::path::{Path, PathBuf};

use crate::frames::{Frames, Lock};
use crate::journal::{
    JournalEntry, StoredPath, Version, append_entries, next_entries, save_listing,
};
use crate::known::Known;
use crate::objects::Objects;
use crate::path_state::{Nanos, PathState, subtree};
use crate::scan::{ScanHooks, Scanner, Settings};
use crate::store::{Store, StoredSession};

/// Holds a session's journal and the store's objects open, with what the journal adds up to.
pub struct Tracker {
    pub store: Store,
    pub session: StoredSession,
    pub objects: Objects,
    pub known: Known,
    journal: Frames,
}

/// The right to use a tracker's objects and to add to its journal.
pub struct Turn {
    _locks: [Lock; 2],
}

/// Places to look at, each with the time of the first sign of a change there.
pub type Starts = BTreeMap<PathBuf, Option<Nanos>>;

impl Tracker {
    pub fn open(store: Store, session: StoredSession) -> Result<Self> {
        let journal = Frames::open(&session.journal_path(), true)?;
        let objects = Objects::open(&store.folder)?;
        Ok(Self { store, session, objects, known: Known::default(), journal })
    }

    pub fn take_turn(&mut self) -> Result<Turn> {
        let locks = [self.store.lock()?, self.journal.lock()?];
        self.objects.refresh()?;
        while let Some(entries) = next_entries(&mut self.journal)? {
            self.assume(entries)?;
        }
        Ok(Turn { _locks: locks })
    }

    /// The time on the journal's clock. It is right once anything has been written in this boot.
    pub fn now(&self) -> Nanos {
        self.known.clock.at(self.store.machine.since_boot())
    }

    /// What the journal does not know yet about the boot and the wall clock.
    pub fn clock_news(&self) -> Vec<JournalEntry> {
        self.known.clock.news(&*self.store.machine)
    }

    /// Adds all of the entries or none, after any news of the clock.
    pub fn write(&mut self, _: &Turn, mut entries: Vec<JournalEntry>) -> Result<()> {
        self.objects.flush()?;
        if self.known.header.is_some() || self.known.is_damaged {
            entries.splice(..0, self.clock_news());
        }
        if !entries.is_empty() {
            append_entries(&mut self.journal, &entries)?;
        }
        self.assume(entries)
    }

    /// Goes on as if the entries had been written.
    pub fn assume(&mut self, entries: Vec<JournalEntry>) -> Result<()> {
        for entry in entries {
            self.known.apply(entry, &self.objects)?;
        }
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        self.objects.sync()?;
        self.journal.sync()
    }

    /// Takes the baselines of roots that were all last seen by the same session.
    pub fn take_baselines(
        &mut self,
        turn: &Turn,
        roots: &[PathBuf],
        hooks: &mut dyn ScanHooks,
        settings: Settings,
    ) -> Result<()> {
        let earlier = self.latest_view_of(roots).unwrap_or_default();
        let (mut entries, mut scanned) = (Vec::new(), Vec::new());
        for root in roots {
            let scanner =
                Scanner::new(&self.known, Some(&earlier), &mut self.objects, hooks, settings);
            scanned.push((root, scanner.scan(root).inspect_err(|_| self.objects.abandon())?));
        }
        drop(earlier);
        for (root, states) in &scanned {
            let listing = save_listing(states, &mut self.objects)?;
            entries.push(JournalEntry::Baseline { root: StoredPath(root.to_path_buf()), listing });
        }
        self.write(turn, Vec::new())?;
        // The agent starts next, and a power cut must not find its changes on the disk without this.
        self.objects.sync()?;
        self.journal.append(&entries)?;
        for (root, states) in scanned {
            self.known.add_project(root.clone(), states);
        }
        self.journal.sync()?;
        self.session.sync_names()
    }

    /// What the latest other session of these roots last saw in them.
    fn latest_view_of(&self, roots: &[PathBuf]) -> Option<Known> {
        /// A header names only projects, so the other roots are looked for in this many sessions.
        const MOST_TRIED: usize = 3;
        let first = roots.first()?;
        let is_of_project = |session: &&StoredSession| {
            let header = session.header();
            header.is_some_and(|header| header.projects.iter().any(|project| project.0 == *first))
        };
        let view = |session: &StoredSession| {
            let mut known = Known::default();
            for entry in session.entries().ok()? {
                if !matches!(&entry, JournalEntry::Baseline { root, .. } if !roots.contains(&root.0))
                {
                    known.apply(entry, &self.objects).ok()?;
                }
            }
            // Nobody looked again at what a session that is unfinished had open.
            known.drop_written();
            known.roots.contains(first).then_some(known)
        };
        let sessions = self.store.sessions().ok()?;
        let others = || sessions.iter().filter(|session| session.id != self.session.id);
        let is_project =
            self.known.header.as_ref()?.projects.iter().any(|project| project.0 == *first);
        if is_project {
            others().filter(is_of_project).find_map(view)
        } else {
            others().take(MOST_TRIED).find_map(view)
        }
    }

    pub fn everything(&self) -> Starts {
        self.known.roots.iter().map(|root| (root.clone(), None)).collect()
    }

    /// Saves new content at and below `starts`, and returns the entry of what differs, to be written.
    pub fn scan(
        &mut self,
        _: &Turn,
        starts: &Starts,
        hooks: &mut dyn ScanHooks,
        settings: Settings,
    ) -> Result<Option<JournalEntry>> {
        let mut versions = Vec::new();
        let mut scanned: Vec<&Path> = Vec::new();
        for start in starts.keys() {
            let root = self.known.root_of(start);
            scanned.retain(|above| start.starts_with(above));
            if scanned.iter().any(|above| self.known.root_of(above) == root) {
                continue;
            }
            scanned.push(start);
            let scanner = Scanner::new(&self.known, None, &mut self.objects, hooks, settings);
            let found = scanner.scan(start).inspect_err(|_| self.objects.abandon())?;
            self.compare(start, found, &mut versions);
        }
        for version in &mut versions {
            version.noticed = version.path.ancestors().find_map(|above| *starts.get(above)?);
            // With part of the baseline lost, a path that it lacks need not be new.
            if self.known.lacks_baseline && version.before.is_none() && version.noticed.is_none() {
                version.before.clone_from(&version.after);
            }
        }
        let is_news = !versions.is_empty() || self.known.awaits_scan_after_unrecorded;
        Ok(is_news.then(|| JournalEntry::Scan { time: self.now(), versions }))
    }

    fn compare(&self, start: &Path, found: Vec<(PathBuf, PathState)>, versions: &mut Vec<Version>) {
        let below =
            self.known.roots.iter().filter(|root| *root != start && root.starts_with(start));
        let other_roots: Vec<&PathBuf> = below.collect();
        let is_own = |path: &Path| !other_roots.iter().any(|root| path.starts_with(root));
        let mut known =
            subtree(&self.known.tree, start).filter(|(path, _)| is_own(path)).peekable();
        let mut differs = |path: PathBuf, before: Option<&PathState>, after: Option<PathState>| {
            if before != after.as_ref() {
                versions.push(Version { path, before: before.cloned(), after, noticed: None });
            }
        };
        for (path, state) in found {
            while let Some((gone, before)) = known.next_if(|(earlier, _)| **earlier < path) {
                differs(gone.clone(), Some(before), None);
            }
            let before = known.next_if(|(same, _)| **same == path).map(|(_, before)| before);
            differs(path, before, Some(state));
        }
        for (gone, before) in known {
            differs(gone.clone(), Some(before), None);
        }
    }
}
