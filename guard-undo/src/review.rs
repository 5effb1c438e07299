//! A session's history, opened by a command. Used only with the owner's credentials.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use guard_sys::text;

use super::absence::Orphan;
use super::entry::{Body, Hash, Reason, Tree, subtree};
use super::find::Found;
use super::frames::Lock;
use super::git::pins;
use super::git::restore::GitRestorer;
use super::journal::{Record, StoredPath};
use super::moment::step_id;
use super::plan::Plan;
use super::restore::{Outcome, Restorer};
use super::scan::{ScanHooks, Settings};
use super::timeline::Timeline;
use super::tracker::{Tracker, Turn};
use super::zones::Zones;

pub struct Review {
    found: Found,
    tracker: Tracker,
    /// What could not be written. From the first such record on, nothing more is.
    unwritten: Option<Vec<Record>>,
    _no_pruning: Lock,
}

struct NoScanHooks {
    build_output: HashSet<PathBuf>,
    /// `None` doubts every file.
    doubted: Option<HashSet<PathBuf>>,
}

impl ScanHooks for NoScanHooks {
    fn is_disposable(&self, folder: &Path) -> bool {
        self.build_output.contains(folder)
    }

    fn doubts(&self, file: &Path) -> bool {
        self.doubted.as_ref().is_none_or(|doubted| doubted.contains(file))
    }
}

impl Review {
    pub fn open(found: &Found) -> Result<Self> {
        let _no_pruning = found.store.lock()?;
        let mut tracker = Tracker::open(found.store.clone(), found.stored.clone())?;
        tracker.take_turn().context("cannot read the history")?;
        for root in found.projects() {
            tracker.known.add_lost_project(root);
        }
        tracker.known.header.get_or_insert_with(|| found.header.clone());
        ensure!(
            !tracker.known.roots.is_empty(),
            "session {} has no baseline: it was stopped early, or the disk was full",
            found.header.id
        );
        Ok(Self { found: found.clone(), tracker, unwritten: None, _no_pruning })
    }

    pub fn is_running(&self) -> bool {
        self.found.stored.is_being_recorded()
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

    pub fn timeline(&self) -> Result<Timeline> {
        let mut records = self.found.stored.records()?;
        records.extend(self.unwritten.iter().flatten().cloned());
        let earlier_states = &self.tracker.known.earlier_states;
        for record in records.iter_mut().filter(|_| !earlier_states.is_empty()) {
            let Record::Scan { time, versions } = record else { continue };
            for version in versions {
                if let Some(state) = earlier_states.get(&(*time, version.path.clone())) {
                    version.before.clone_from(state);
                }
            }
        }
        Ok(Timeline::new(records))
    }

    /// A mistyped path must not pass for one with nothing to undo.
    pub fn check_paths(&self, paths: &[PathBuf], timeline: &Timeline) -> Result<()> {
        for path in paths {
            let known = subtree(self.tree(), path).next().is_some()
                || subtree(&timeline.paths, path).next().is_some();
            let left_out = path.ancestors().find_map(|above| self.tree().get(above)?.unsaved());
            let why = left_out.map(|reason| format!(" ({})", reason.words())).unwrap_or_default();
            let (path, id) = (text::inert_path(path), &self.found.header.id);
            ensure!(known, "the history of session {id} does not hold {path}{why}");
        }
        Ok(())
    }

    /// Records the projects as they are now.
    pub fn catch_up(&mut self) -> Result<()> {
        let turn = self.tracker.take_turn()?;
        self.scan(&turn)
    }

    fn scan(&mut self, turn: &Turn) -> Result<()> {
        let orphaned = !self.has_ended() && !self.is_running();
        let machine = &*self.found.store.machine;
        let orphan = orphaned.then(|| Orphan::examine(&self.tracker.known, machine));
        self.write(turn, self.tracker.clock_news())?;
        if let Some(orphan) = &orphan {
            self.write(turn, orphan.records(self.tracker.now()))?;
        }
        let is_output = |body: &Body| *body == Body::UnsavedFolder(Reason::BuildOutput);
        let output = self.tree().iter().filter(|(_, entry)| is_output(&entry.body));
        let mut bystander = NoScanHooks {
            build_output: output.map(|(path, _)| path.clone()).collect(),
            doubted: (!orphaned).then(|| self.tracker.known.written().cloned().collect()),
        };
        let settings = Settings {
            max_file_size: self.found.header.max_file_size,
            // Saving what an undo replaces goes before the limit. The next session prunes.
            max_used: self.tracker.objects.used().saturating_add(self.found.store.room_on_disk()),
            save: true,
            pry: true,
        };
        let everything = self.tracker.everything();
        let saved = self.tracker.scan(turn, &everything, &mut bystander, settings);
        let scan =
            saved.and_then(|scan| self.tracker.objects.flush().map(|()| scan)).or_else(|_| {
                self.unwritten.get_or_insert_default();
                self.tracker.scan(
                    turn,
                    &everything,
                    &mut bystander,
                    Settings { save: false, ..settings },
                )
            })?;
        let ended = orphan.filter(|orphan| !orphan.is_alive).map(|_| Record::Ended);
        self.write(turn, scan.into_iter().chain(ended).collect())
    }

    fn write(&mut self, turn: &Turn, records: Vec<Record>) -> Result<()> {
        if self.is_read_only() || self.tracker.write(turn, records.clone()).is_err() {
            self.unwritten.get_or_insert_default().extend(records.iter().cloned());
            self.tracker.assume(records)?;
        }
        Ok(())
    }

    /// Saves the present state, plans from it and restores, with no other writer in between.
    /// Returns the outcome, and the number of the step that leads back to before it.
    pub fn undo(
        &mut self,
        make_plan: impl FnOnce(&Self) -> Result<Plan>,
    ) -> Result<(Plan, Outcome, Option<usize>)> {
        let turn = self.tracker.take_turn()?;
        self.scan(&turn)?;
        let plan = make_plan(self)?;
        if plan.is_empty() {
            return Ok((plan, Outcome::default(), None));
        }
        let restorer = Restorer::new(&plan, self.tree());
        let paths =
            restorer.paths().chain(plan.references.keys().cloned()).map(StoredPath).collect();
        self.write(&turn, vec![Record::Undo { time: self.tracker.now(), paths }])?;
        if self.tracker.sync().is_err() {
            self.unwritten.get_or_insert_default();
        }
        let step = (!self.is_read_only()).then(|| self.timeline()).transpose()?;
        let step = step.map(|timeline| timeline.steps.len());
        let unique = step.map_or_else(|| self.tracker.now().to_string(), step_id);
        let mut git = GitRestorer::new(&plan);
        git.prepare(&format!("{}-{unique}", self.found.header.id), &self.tracker.objects);
        let mut outcome = restorer.run(&self.tracker.objects, step.is_some());
        let (backups, failed) = git.finish();
        outcome.backups = backups;
        outcome.failed.extend(failed);
        self.scan(&turn)?;
        // What is back needs no pin. One that stays by mistake does no harm, and expires.
        let timeline = self.timeline()?;
        if let Err(error) =
            pins::pin(&self.zones(&timeline), &self.found.store, &self.found.header.id)
        {
            log::debug!("the pins stay as they are: {error}");
        }
        Ok((plan, outcome, step))
    }
}
