//! Takes in the controller's events and the watcher's notices.

use std::path::Path;

use super::Recorder;
use super::watermark::LONGEST_TRIP;
use crate::git;
use crate::inbox::Request;
use crate::journal::{How, JournalEntry, Touch};
use crate::path_state::{Nanos, SECOND};
use crate::watch::Notice;

/// How long before it is reported a loss of events can have begun.
const GAP_REACH: Nanos = 10 * SECOND;
/// Past this many, those that ended long ago are forgotten.
const MOST_COMMANDS: usize = 1024;

impl Recorder {
    /// Notes what has arrived, and returns the requests among it.
    pub(super) fn collect(&mut self) -> Vec<Request> {
        let now = self.tracker.now();
        let mut mail = self.setup.inbox.take();
        for root in mail.projects.iter().chain(&mail.new_worktrees) {
            self.pending.note(root, now);
        }
        self.awaited.add(mail.projects, mail.new_worktrees);
        for (time, line) in mail.pushes {
            self.unwritten
                .push(JournalEntry::Pushed { time: self.tracker.known.clock.at(time), line });
        }
        for touch in &mut mail.touches {
            touch.time = self.tracker.known.clock.at(touch.time);
        }
        self.watermark.collected(mail.touches.iter().map(|touch| touch.time).max(), now);
        for touch in mail.touches {
            self.touched(touch);
        }
        // While nothing can be written, the touches must not pile up.
        let overflowing = self.unwritten.len() > 1_000_000;
        if overflowing {
            self.unwritten.retain(|entry| matches!(entry, JournalEntry::Command { .. }));
            self.unwritten.push(JournalEntry::Gap { since: self.last_full_scan, time: now });
        }
        if let Some(since_boot) = mail.gap {
            let time = self.tracker.known.clock.at(since_boot);
            let since = self.tracker.known.delivered_until.min(time - GAP_REACH);
            self.unwritten.push(JournalEntry::Gap { since, time });
            // Dated as the gap is, so that the gap lasts until everything has been looked at.
            self.note_everything(time);
        }
        if self.commands.len() > MOST_COMMANDS {
            self.commands.retain(|id, _| self.setup.inbox.knows(*id));
        }
        for (id, named) in self.commands.iter_mut().filter(|(_, named)| !**named) {
            let line = self.setup.inbox.command_line(*id);
            *named = line.is_some();
            if let Some(line) = line {
                self.unwritten.push(JournalEntry::Command { id: *id, line });
            }
        }
        let (notices, time) = (self.setup.hooks.watcher.read(), self.tracker.now());
        for notice in notices {
            match notice {
                Notice::Changed(path) => {
                    self.pending.note(&path, time);
                }
                Notice::Closed(path) => self.pending.note(&path, time).closed = Some(time),
                Notice::Overflow => self.note_everything(time),
            }
        }
        let (until, known) = (self.watermark.until(), &self.tracker.known);
        let is_news =
            until >= known.last_scan.min(known.delivered_until.saturating_add(LONGEST_TRIP));
        if self.awaits_delivery() && is_news && !self.failing {
            self.unwritten.push(JournalEntry::Delivered { until });
        }
        mail.requests
    }

    fn note_everything(&mut self, time: Nanos) {
        for root in &self.tracker.known.roots {
            self.pending.note(root, time);
        }
    }

    fn touched(&mut self, touch: Touch) {
        if let Some(root) = self.awaited.projects().find(|root| touch.path.starts_with(root)) {
            self.pending.note(root, touch.time);
        }
        if let Some(start) = self.tracker.known.scan_start(&touch.path) {
            self.pending.note(start, touch.time);
            if self.tracker.known.repositories.contains(start) {
                self.unwritten
                    .extend(git::implied_touches(&touch).into_iter().map(JournalEntry::Touch));
            }
        } else if !self.is_in_moved_folder(&touch.path) && touch.how != How::MoveFrom {
            return;
        }
        if let Some(id) = touch.command
            && !self.commands.contains_key(&id)
        {
            let line = self.setup.inbox.command_line(id);
            self.commands.insert(id, line.is_some());
            if let Some(line) = line {
                self.unwritten.push(JournalEntry::Command { id, line });
            }
        }
        self.unwritten.push(JournalEntry::Touch(touch));
    }

    /// Whether a path lies in a folder that was left out, but has changed and may now be taken in.
    fn is_in_moved_folder(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.pending.holds(above))
    }
}
