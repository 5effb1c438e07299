//! Scans the paths that have changed, and writes what it finds to the journal.

use std::collections::HashSet;
use std::io::Result;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::{RETRY, Recorder};
use crate::coverage::Holdings;
use crate::journal::{How, JournalEntry, StoredPath, Touch, Version};
use crate::limits::Limits;
use crate::objects::LARGE;
use crate::path_state::{Body, Nanos, SECOND};
use crate::scan::Settings;
use crate::tracker::Starts;

/// How long after its event an operation can still take effect.
const GRACE: Nanos = 3 * SECOND;

impl Recorder {
    pub(super) fn settings(&self) -> Settings {
        let on_disk = self.tracker.objects.used().saturating_add(self.setup.store.room_on_disk());
        let Limits { max_file_size, max_total_size, .. } = self.setup.limits;
        Settings { max_file_size, max_used: max_total_size.min(on_disk), save: true, pry: false }
    }

    /// Records what has settled, or with `everywhere` all that differs.
    pub(super) fn look(&mut self, everywhere: bool) -> Result<()> {
        let settled = self.pending.next_due().is_some_and(|due| due <= Instant::now());
        if !everywhere && !settled {
            if !self.unwritten.is_empty() {
                let turn = self.tracker.take_turn()?;
                self.tracker.write(&turn, self.unwritten.clone())?;
                self.unwritten.clear();
            }
            return Ok(());
        }
        let recorded = self.record(everywhere).and_then(|()| self.make_room());
        let known = &self.tracker.known;
        let without_baseline = self.awaited.projects().filter(|_| recorded.is_err());
        let coverage = &mut *self.setup.coverage.lock();
        coverage.uncovered =
            known.uncovered().map(|(path, _)| path).chain(without_baseline).cloned().collect();
        let version = (known.holdings_version, self.awaited.covered.len());
        if std::mem::replace(&mut self.published, version) != version {
            coverage.holdings = Arc::new(Holdings::new(known, self.awaited.covered.clone()));
            if let Some(tell) = &coverage.on_change {
                tell();
            }
        }
        recorded
    }

    pub(super) fn record(&mut self, everywhere: bool) -> Result<()> {
        let turn = self.tracker.take_turn()?;
        let (began, began_at) = (Instant::now(), self.tracker.now());
        let watching = self.setup.hooks.watcher.is_complete() && !self.failing;
        let seen_until = if watching { began_at } else { self.last_full_scan };
        let seen_until = seen_until.min(self.watermark.until());
        let until =
            self.pending.oldest().map_or(seen_until, |oldest| oldest.min(seen_until)) - GRACE;

        let due = self.pending.take(everywhere);
        self.awaited.open_new_worktrees(&mut self.tracker, &turn)?;
        let mut starts = if everywhere { self.tracker.everything() } else { Starts::new() };
        for (path, wait) in &due {
            let changed = guard_policy::folder_proven_by(path).unwrap_or(path);
            if let Some(start) = self.tracker.known.scan_start(changed) {
                starts.entry(start.to_owned()).or_default().get_or_insert(wait.noticed);
            }
            if let Some(time) = wait.closed {
                self.setup.hooks.doubted.insert(path.clone());
                self.unwritten.push(JournalEntry::Closed { time, path: StoredPath(path.clone()) });
            }
        }
        let settings = self.settings();
        // The scan goes by which files the session has made.
        self.tracker.write(&turn, self.unwritten.clone())?;
        self.unwritten.clear();
        let scan = self.tracker.scan(&turn, &starts, &mut self.setup.hooks, settings)?;
        let mut entries = Vec::new();
        if let Some(JournalEntry::Scan { versions, .. }) = &scan {
            self.take_note_of(versions);
            entries.push(JournalEntry::Quiet { until });
        }
        entries.extend(scan);
        self.tracker.write(&turn, entries)?;
        self.setup.hooks.doubted.clear();

        let is_due = |root: &Path| everywhere || due.contains_key(root);
        let hooks = &mut self.setup.hooks;
        for missing in
            self.awaited.take_baselines(&mut self.tracker, &turn, is_due, hooks, settings)?
        {
            self.pending.note(&missing, self.tracker.now());
        }

        if everywhere {
            self.last_full_scan = began_at;
            self.next_full_scan = None;
        }
        if !self.setup.hooks.watcher.is_complete() && self.next_full_scan.is_none() {
            self.next_full_scan = Some(Instant::now() + RETRY.max(began.elapsed() * 20));
            let message = "undo cannot watch every folder (fs.inotify limits), so it looks for \
                           your own edits from time to time";
            self.setup.hooks.tell_once("watches", message);
        }
        Ok(())
    }

    fn take_note_of(&mut self, versions: &[Version]) {
        let mut gone = HashSet::new();
        for Version { path, before, after, .. } in versions {
            let bodies = [before, after].map(|state| state.as_ref().map(|state| &state.body));
            if bodies[0] == bodies[1] {
                continue;
            } else if bodies[0] == Some(&Body::Folder) && bodies[1] != Some(&Body::Repository) {
                gone.insert(path.as_path());
            }
            let saved = after.as_ref().filter(|after| after.content().is_some());
            if let Some(saved) = saved.filter(|saved| saved.stamp.size >= LARGE / 4) {
                let start = self
                    .tracker
                    .known
                    .scan_start(path)
                    .filter(|start| self.tracker.known.repositories.contains(*start));
                self.pending.count_saved(start.unwrap_or(path), saved.stamp.size);
            }
        }
        self.setup.hooks.watcher.remove(&gone);
    }

    pub(super) fn look_closely(&mut self) -> Result<()> {
        let writes = self.unwritten.iter().filter_map(|entry| match entry {
            JournalEntry::Touch(Touch { path, how: How::Write | How::Link, .. }) => Some(path),
            _ => None,
        });
        self.setup.hooks.doubted.extend(writes.chain(self.tracker.known.written()).cloned());
        self.look(true)
    }
}
