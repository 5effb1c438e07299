//! A journal as a person reads it: who changed what, and when.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::claims::{Author, Claims};
use crate::clock::JournalClock;
use crate::journal::{JournalEntry, Version};
use crate::path_state::{Nanos, PathState, alike};

/// Holds a session's changes, each with its authors and its step.
#[derive(Default)]
pub struct Timeline {
    /// In the order in which they were recorded. A step's number is its place here, from 1.
    pub steps: Vec<Step>,
    /// Each path's changes, oldest first.
    pub paths: BTreeMap<PathBuf, Vec<Change>>,
    /// The clock that all times here are on.
    pub clock: JournalClock,
    /// When a `git push` ended well, and its command.
    pub pushes: Vec<(Nanos, String)>,
    commands: Vec<Option<String>>,
    /// Nobody saw the session end, so the person had no summary to act on before working on.
    was_cut_off: bool,
    /// Unchanged files that got their second name during the session.
    newly_linked: HashSet<PathBuf>,
    /// No change recorded after a checkpoint or an undo counts as made before it.
    last_mark: Nanos,
    last_undo: usize,
}

/// A checkpoint, an undo, or the changes of one author that were seen together.
pub struct Step {
    /// Going back to a step means going back to this moment, before any of its changes.
    pub time: Nanos,
    pub kind: StepKind,
}

pub enum StepKind {
    Changes(Author),
    Checkpoint(String),
}

pub struct Change {
    pub before: Option<PathState>,
    pub after: Option<PathState>,
    pub time: Nanos,
    pub authors: Vec<Author>,
    pub step: usize,
}

/// How a path differs between a moment and now.
#[derive(Clone, Copy)]
pub struct Difference<'a> {
    pub path: &'a Path,
    pub then: Option<&'a PathState>,
    pub now: Option<&'a PathState>,
    /// What happened in between.
    pub changes: &'a [Change],
}

impl Timeline {
    pub fn new(entries: Vec<JournalEntry>) -> Self {
        let mut timeline = Self::default();
        let mut claims = Claims::default();
        for (entry, command) in timeline.in_order_of_time(entries) {
            match entry {
                JournalEntry::Touch(touch) => {
                    claims.touch(touch.path, touch.how, Author::Session(command), touch.time);
                }
                JournalEntry::Closed { time, path } => claims.close(&path.0, time),
                JournalEntry::Quiet { until } => claims.quiet(until),
                JournalEntry::Gap { time, .. } => claims.gap(time),
                JournalEntry::Scan { time, versions } => {
                    timeline.add_scan(time, versions, &mut claims)
                }
                JournalEntry::Checkpoint { time, label } => {
                    timeline.add_mark(time, StepKind::Checkpoint(label));
                }
                JournalEntry::Undo { time, paths } => {
                    timeline.add_mark(time, StepKind::Changes(Author::Undo));
                    timeline.last_undo = timeline.steps.len();
                    claims.undo(paths.into_iter().map(|path| path.0));
                }
                JournalEntry::Pushed { time, line } => timeline.pushes.push((time, line)),
                JournalEntry::Ended => claims.end(),
                JournalEntry::Damaged => claims.damage(),
                JournalEntry::Resumed => claims.resume(),
                JournalEntry::Unrecorded(unrecorded) => {
                    timeline.was_cut_off = true;
                    claims.unrecorded(unrecorded);
                }
                JournalEntry::Started(_)
                | JournalEntry::Baseline { .. }
                | JournalEntry::Tools(_)
                | JournalEntry::Command { .. }
                | JournalEntry::Boot { .. }
                | JournalEntry::ClockSet { .. }
                | JournalEntry::Cgroup { .. }
                | JournalEntry::Attributes(_)
                | JournalEntry::Delivered { .. } => {}
            }
        }
        timeline
    }

    /// Events can reach the journal after the change that they announce, so touches and gaps are
    /// moved back to their time. Each touch comes with its command's place in `commands`: a restarted
    /// controller may use an id again.
    fn in_order_of_time(
        &mut self,
        entries: Vec<JournalEntry>,
    ) -> Vec<(JournalEntry, Option<usize>)> {
        let mut places = HashMap::new();
        let mut clock = Nanos::MIN;
        let mut timed = Vec::with_capacity(entries.len());
        for entry in entries {
            self.clock.apply(&entry);
            let mut place_of = |id, is_new_name: bool| {
                let known = places.get(&id).copied();
                let usable = |place: &usize| !is_new_name || self.commands[*place].is_none();
                known.filter(usable).unwrap_or_else(|| {
                    places.insert(id, self.commands.len());
                    self.commands.push(None);
                    self.commands.len() - 1
                })
            };
            let (time, command) = match &entry {
                JournalEntry::Command { id, line } => {
                    let place = place_of(*id, true);
                    self.commands[place] = Some(line.clone());
                    continue;
                }
                JournalEntry::Touch(touch) => {
                    (touch.time, touch.command.map(|id| place_of(id, false)))
                }
                JournalEntry::Gap { since, .. } => (*since, None),
                JournalEntry::Scan { time, .. } => {
                    clock = clock.max(*time);
                    (clock, None)
                }
                _ => (clock, None),
            };
            timed.push((time.min(clock), entry, command));
        }
        timed.sort_by_key(|(time, ..)| *time);
        timed.into_iter().map(|(_, entry, command)| (entry, command)).collect()
    }

    fn add_mark(&mut self, time: Nanos, kind: StepKind) {
        self.last_mark = time;
        self.steps.push(Step { time, kind });
    }

    fn add_scan(&mut self, seen: Nanos, versions: Vec<Version>, claims: &mut Claims) {
        claims.begin_scan(&versions);
        let mut changes = Vec::new();
        for version in versions {
            if alike(version.before.as_ref(), version.after.as_ref()) {
                if version.before.as_ref().is_some_and(|before| !before.stamp.linked)
                    && version.after.as_ref().is_some_and(|after| after.stamp.linked)
                    && !self.paths.contains_key(&version.path)
                {
                    self.newly_linked.insert(version.path.clone());
                }
                // A file saved only at a later try is as good as one saved at once.
                let last = self.paths.get_mut(&version.path).and_then(|all| all.last_mut());
                if let Some(last) = last {
                    last.after.clone_from(&version.after);
                }
                continue;
            }
            let (mut authors, touched) = claims.explain(&version);
            if self.was_cut_off
                && authors == [Author::Outside]
                && self.holds_work_of_session(&version.path)
            {
                authors = vec![Author::Unsure];
            }
            let time = self.date(&version, touched, seen);
            let previous = self.paths.get(&version.path).and_then(|all| all.last());
            let floor =
                previous.map_or(self.clock.started(), |change| change.time).max(self.last_mark);
            let Version { path, mut before, after, .. } = version;
            if let Some(before) = before.as_mut().filter(|_| self.newly_linked.remove(&path)) {
                // Undo must not write through a link that the session made.
                before.stamp.linked = false;
            }
            let time = time.max(floor.saturating_add(1));
            changes.push((path, Change { before, after, time, authors, step: 0 }));
        }
        claims.end_scan();
        changes.sort_by_key(|(_, change)| change.time);
        let mut steps = HashMap::from([(Author::Undo, self.last_undo)]);
        for (path, mut change) in changes {
            let author = change.authors.last().copied().unwrap_or(Author::Unknown);
            change.step = *steps.entry(author).or_insert_with(|| {
                self.steps.push(Step { time: change.time - 1, kind: StepKind::Changes(author) });
                self.steps.len()
            });
            self.paths.entry(path).or_default().push(change);
        }
    }

    /// When a version was made. Its file's change time only narrows that down between the first sign
    /// of it and the scan that saw it, and only if the wall clock showed that time once.
    fn date(&self, version: &Version, touched: Option<Nanos>, seen: Nanos) -> Nanos {
        let changed = version.after.as_ref().map(|after| after.stamp.changed);
        let by_inode = match changed.map(|wall| self.clock.occurrences(wall, seen)).as_deref() {
            Some(&[time]) => Some(time),
            _ => None,
        };
        by_inode.max(touched.or(version.noticed)).unwrap_or(seen).min(seen)
    }

    /// Whether a path holds the session's work, or may.
    fn holds_work_of_session(&self, path: &Path) -> bool {
        let changes = self.paths.get(path).map_or(&[][..], Vec::as_slice);
        let then = changes.first().and_then(|first| first.before.as_ref());
        let difference = Difference { path, then, now: None, changes };
        difference.is_ours() || difference.is_unsure()
    }

    /// Whether any change was made after `from` and up to `to`.
    pub fn has_changes_between(&self, from: Nanos, to: Nanos) -> bool {
        self.paths.values().flatten().any(|change| from < change.time && change.time <= to)
    }

    /// Every path that is not as it was at `moment`, in order.
    pub fn differences_since(&self, moment: Nanos) -> impl Iterator<Item = Difference<'_>> {
        self.changed_since(moment).filter(Difference::is_real)
    }

    /// As `differences_since`, except that a file which the person added later counts from the
    /// moment when the session came to it. Otherwise deleting it would pass for no change.
    pub fn news_since(&self, moment: Nanos) -> impl Iterator<Item = Difference<'_>> {
        self.changed_since(moment).map(Difference::since_taken_over).filter(Difference::is_real)
    }

    fn changed_since(&self, moment: Nanos) -> impl Iterator<Item = Difference<'_>> {
        self.paths.iter().filter_map(move |(path, changes)| {
            let changes = &changes[changes.partition_point(|change| change.time <= moment)..];
            let (then, now) = (changes.first()?.before.as_ref(), changes.last()?.after.as_ref());
            Some(Difference { path, then, now, changes })
        })
    }

    /// Each step with its number and its own changes, in order of time.
    pub fn differences_by_step(&self) -> Vec<(usize, &Step, Vec<Difference<'_>>)> {
        let mut steps: Vec<_> =
            (1..).zip(&self.steps).map(|(number, step)| (number, step, Vec::new())).collect();
        for (path, changes) in &self.paths {
            for change in changes {
                let (then, now) = (change.before.as_ref(), change.after.as_ref());
                let changes = std::slice::from_ref(change);
                if let Some(place) = change.step.checked_sub(1)
                    && let Some((_, _, differences)) = steps.get_mut(place)
                {
                    differences.push(Difference { path, then, now, changes });
                }
            }
        }
        steps.sort_by_key(|(_, step, _)| step.time);
        steps
    }

    /// Whether a `git push` made the change.
    pub fn was_pushed(&self, change: &Change) -> bool {
        let is_push = |name: &str| self.pushes.iter().any(|(_, line)| line == name);
        change.authors.iter().any(|author| is_push(self.name_of(*author)))
    }

    pub fn name_of(&self, author: Author) -> &str {
        match author {
            Author::Session(command) => {
                let line = command.and_then(|place| self.commands.get(place)?.as_deref());
                line.unwrap_or("a process of the session")
            }
            Author::Unknown => "unknown: the guard did not see it",
            Author::Unsure => "unknown: the session or you",
            Author::Outside => "outside the session",
            Author::Undo => "guard-ebpf undo",
        }
    }
}

impl Change {
    fn may_be_persons(&self) -> bool {
        self.is_from_outside() || self.authors == [Author::Unsure]
    }

    pub fn is_from_outside(&self) -> bool {
        self.authors == [Author::Outside]
    }

    pub fn is_by_session(&self) -> bool {
        self.authors.iter().any(|author| matches!(author, Author::Session(_)))
    }
}

impl Difference<'_> {
    fn is_real(&self) -> bool {
        !alike(self.then, self.now)
    }

    fn since_taken_over(self) -> Self {
        let persons = self.changes.iter().take_while(|change| change.is_from_outside()).count();
        let (earlier, changes) = self.changes.split_at(persons);
        match changes.first().filter(|first| self.then.is_none() && first.is_by_session()) {
            Some(first) if alike(first.before.as_ref(), self.now) => {
                Self { changes: earlier, ..self }
            }
            Some(first) => Self { then: first.before.as_ref(), changes, ..self },
            None => self,
        }
    }

    /// The part that begins with the change at this place, if there is one.
    fn since_change(self, place: usize) -> Option<Self> {
        let changes = self.changes.get(place..)?;
        Some(Self { then: changes.first()?.before.as_ref(), changes, ..self })
    }

    /// The part from the first change that was not the person's.
    pub fn since_first_of_ours(self) -> Option<Self> {
        let ours =
            self.since_change(self.changes.iter().position(|change| !change.may_be_persons())?)?;
        (ours.is_ours() && ours.is_real()).then_some(ours)
    }

    /// The part after the person's last change.
    pub fn last_run_of_ours(self) -> Option<Self> {
        self.since_change(
            self.changes.iter().rposition(Change::may_be_persons).map_or(0, |last| last + 1),
        )
    }

    /// The step in which the session overwrote the last edit from outside.
    pub fn overwriting_step(&self) -> Option<usize> {
        let edit = self.changes.iter().rposition(Change::is_from_outside)?;
        self.changes.get(edit + 1).filter(|next| next.is_by_session()).map(|next| next.step)
    }

    /// Whether the session, or an undo, has a part in it. What was put back in between is forgotten,
    /// and taking an undo back revives whatever that undo had reverted.
    pub fn is_ours(&self) -> bool {
        let (mut ours, mut as_then, mut reverted_ours) = (false, true, true);
        for change in self.changes {
            ours |= change.authors.iter().any(|author| match author {
                Author::Session(_) | Author::Unknown => true,
                Author::Undo => as_then && reverted_ours,
                Author::Outside | Author::Unsure => false,
            });
            as_then = alike(change.after.as_ref(), self.then);
            if as_then {
                reverted_ours = std::mem::take(&mut ours);
            }
        }
        ours
    }

    /// Whether the present state may be the person's own work on top of the session's, or instead.
    pub fn is_unsure(&self) -> bool {
        self.changes.last().is_some_and(|change| change.authors == [Author::Unsure])
    }

    /// Each author once, in order.
    pub fn authors(&self) -> Vec<Author> {
        let mut seen = std::collections::HashSet::new();
        let all = self.changes.iter().flat_map(|change| change.authors.iter().copied());
        all.filter(|author| seen.insert(*author)).collect()
    }
}
