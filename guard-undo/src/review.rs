//! A session's history, opened by a command. Used only with the owner's credentials.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use guard_sys::account::Account;

use crate::catalog::RecordedSession;
use crate::error::{Error, Result};
use crate::frames::Lock;
use crate::journal::{JournalEntry, StoredPath};
use crate::moment::step_id;
use crate::orphan::OrphanedSession;
use crate::path_state::{Body, Hash, Tree, UnsavedReason, subtree};
use crate::pins;
use crate::plan::UndoPlan;
use crate::restore::git::GitRestorer;
use crate::restore::{RestoreOutcome, Restorer};
use crate::scan::{ScanHooks, Settings};
use crate::timeline::Timeline;
use crate::tracker::{Tracker, Turn};
use crate::zones::Zones;

/// Holds a session's history open for `changes` or `undo`.
pub struct Review {
    session: RecordedSession,
    tracker: Tracker,
    /// What could not be written. From the first such entry on, nothing more is.
    unwritten: Option<Vec<JournalEntry>>,
    _no_pruning: Lock,
}

/// Lets a command scan as the session did, without watches or messages.
struct ReviewScanHooks {
    build_output: HashSet<PathBuf>,
    /// `None` doubts every file.
    doubted: Option<HashSet<PathBuf>>,
}

impl ScanHooks for ReviewScanHooks {
    fn is_disposable(&self, folder: &Path) -> bool {
        self.build_output.contains(folder)
    }

    fn doubts(&self, file: &Path) -> bool {
        self.doubted.as_ref().is_none_or(|doubted| doubted.contains(file))
    }
}

impl Review {
    pub fn open(session: &RecordedSession) -> Result<Self> {
        let _no_pruning = session.store.lock()?;
        let mut tracker = Tracker::open(session.store.clone(), session.stored.clone())?;
        tracker.take_turn().map_err(Error::UnreadableHistory)?;
        for root in session.projects() {
            tracker.known.add_lost_project(root);
        }
        tracker.known.header.get_or_insert_with(|| session.header.clone());
        if tracker.known.roots.is_empty() {
            return Err(Error::NoBaseline(session.header.id.clone()));
        }
        Ok(Self { session: session.clone(), tracker, unwritten: None, _no_pruning })
    }

    pub fn owner(&self) -> &Account {
        &self.session.owner
    }

    pub fn is_running(&self) -> bool {
        self.session.stored.is_being_recorded()
    }

    pub fn has_ended(&self) -> bool {
        self.tracker.known.ended
    }

    /// Whether part of the history is lost.
    pub fn is_damaged(&self) -> bool {
        self.tracker.known.is_damaged || self.tracker.known.lacks_baseline
    }

    /// Whether the store has turned a write down, so that an undo cannot be undone.
    pub fn is_read_only(&self) -> bool {
        self.unwritten.is_some()
    }

    /// The projects as last seen.
    pub fn tree(&self) -> &Tree {
        &self.tracker.known.tree
    }

    pub fn zones<'a>(&'a self, timeline: &'a Timeline) -> Zones<'a> {
        Zones::new(&self.tracker.known, timeline, &self.tracker.objects)
    }

    pub fn content(&self, hash: &Hash) -> std::io::Result<Vec<u8>> {
        self.tracker.objects.read(hash)
    }

    /// Stores content that an undo is to write.
    pub fn save_content(&mut self, content: &[u8]) -> std::io::Result<Hash> {
        let hash = self.tracker.objects.save_bytes(content)?;
        self.tracker.objects.flush().map(|()| hash)
    }

    pub fn timeline(&self) -> Result<Timeline> {
        let mut entries = self.session.stored.entries()?;
        entries.extend(self.unwritten.iter().flatten().cloned());
        let earlier_states = &self.tracker.known.earlier_states;
        for entry in entries.iter_mut().filter(|_| !earlier_states.is_empty()) {
            let JournalEntry::Scan { time, versions } = entry else { continue };
            for version in versions {
                if let Some(state) = earlier_states.get(&(*time, version.path.clone())) {
                    version.before.clone_from(state);
                }
            }
        }
        Ok(Timeline::new(entries))
    }

    /// A mistyped path must not pass for one with nothing to undo.
    pub fn check_paths(&self, paths: &[PathBuf], timeline: &Timeline) -> Result<()> {
        for path in paths {
            let known = subtree(self.tree(), path).next().is_some()
                || subtree(&timeline.paths, path).next().is_some();
            let left_out = path.ancestors().find_map(|above| self.tree().get(above)?.unsaved());
            if !known {
                let session = self.session.header.id.clone();
                return Err(Error::UnknownPath { session, path: path.clone(), left_out });
            }
        }
        Ok(())
    }

    /// Records the projects as they are now. No other process writes to the history while the caller
    /// keeps the turn.
    pub fn catch_up(&mut self) -> Result<Turn> {
        let turn = self.tracker.take_turn()?;
        self.scan(&turn)?;
        Ok(turn)
    }

    fn scan(&mut self, turn: &Turn) -> Result<()> {
        let orphaned = !self.has_ended() && !self.is_running();
        let machine = &*self.session.store.machine;
        let orphan = orphaned.then(|| OrphanedSession::examine(&self.tracker.known, machine));
        self.write(turn, self.tracker.clock_news())?;
        if let Some(orphan) = &orphan {
            self.write(turn, orphan.entries(self.tracker.now()))?;
        }
        let is_output = |body: &Body| *body == Body::UnsavedFolder(UnsavedReason::BuildOutput);
        let output = self.tree().iter().filter(|(_, state)| is_output(&state.body));
        let mut hooks = ReviewScanHooks {
            build_output: output.map(|(path, _)| path.clone()).collect(),
            doubted: (!orphaned).then(|| self.tracker.known.written().cloned().collect()),
        };
        let settings = Settings {
            max_file_size: self.session.header.max_file_size,
            // Saving what an undo replaces goes before the limit. The next session prunes.
            max_used: self.tracker.objects.used().saturating_add(self.session.store.room_on_disk()),
            save: true,
            pry: true,
        };
        let everything = self.tracker.everything();
        let saved = self.tracker.scan(turn, &everything, &mut hooks, settings);
        let scan =
            saved.and_then(|scan| self.tracker.objects.flush().map(|()| scan)).or_else(|_| {
                self.unwritten.get_or_insert_default();
                self.tracker.scan(
                    turn,
                    &everything,
                    &mut hooks,
                    Settings { save: false, ..settings },
                )
            })?;
        let ended = orphan.filter(|orphan| !orphan.is_alive).map(|_| JournalEntry::Ended);
        self.write(turn, scan.into_iter().chain(ended).collect())
    }

    fn write(&mut self, turn: &Turn, entries: Vec<JournalEntry>) -> Result<()> {
        if self.is_read_only() || self.tracker.write(turn, entries.clone()).is_err() {
            self.unwritten.get_or_insert_default().extend(entries.iter().cloned());
            self.tracker.assume(entries)?;
        }
        Ok(())
    }

    /// Carries out a plan that was made during this turn. Returns the outcome, and the number of the
    /// step that leads back to before it.
    pub fn restore(
        &mut self,
        turn: &Turn,
        plan: &UndoPlan,
    ) -> Result<(RestoreOutcome, Option<usize>)> {
        if plan.is_empty() {
            return Ok((RestoreOutcome::default(), None));
        }
        let restorer = Restorer::new(plan, self.tree());
        let paths =
            restorer.paths().chain(plan.references.keys().cloned()).map(StoredPath).collect();
        self.write(turn, vec![JournalEntry::Undo { time: self.tracker.now(), paths }])?;
        if self.tracker.sync().is_err() {
            self.unwritten.get_or_insert_default();
        }
        let step = (!self.is_read_only()).then(|| self.timeline()).transpose()?;
        let step = step.map(|timeline| timeline.steps.len());
        let unique = step.map_or_else(|| self.tracker.now().to_string(), step_id);
        let mut git = GitRestorer::new(plan);
        git.prepare(&format!("{}-{unique}", self.session.header.id), &self.tracker.objects);
        let mut outcome = restorer.run(&self.tracker.objects, step.is_some());
        let (backups, failed) = git.finish();
        outcome.backups = backups;
        outcome.failed.extend(failed);
        self.scan(turn)?;
        // What is back needs no pin. One that stays by mistake does no harm, and expires.
        let timeline = self.timeline()?;
        if let Err(error) =
            pins::pin(&self.zones(&timeline), &self.session.store, &self.session.header.id)
        {
            log::debug!("the pins stay as they are: {error}");
        }
        Ok((outcome, step))
    }
}
