//! The thread that records one session, with its user's credentials.

mod upkeep;

use std::collections::{HashMap, HashSet};
use std::io::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use guard_protocol::event::CommandId;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};

use self::upkeep::Upkeep;
use super::absence::{Orphan, cgroup_id};
use super::coverage::{Coverage, Holdings, failure, lack_of_room};
use super::entry::{Body, Nanos, SECOND};
use super::frames::Lock;
use super::hearing::{Hearing, LONGEST_TRIP};
use super::inbox::{Inbox, Request};
use super::journal::{Header, How, Record, StoredPath, Touch, Version};
use super::limits::Limits;
use super::objects::LARGE;
use super::pending::Pending;
use super::roots::Awaited;
use super::scan::Settings;
use super::scan_hooks::SessionScanHooks;
use super::store::Store;
use super::timeline::Timeline;
use super::tools::{self, Border};
use super::tracker::{Starts, Tracker};
use super::watch::Notice;
use super::zones::Zones;
use super::{git, report};

/// How long after its event an operation can still take effect.
const GRACE: Nanos = 3 * SECOND;
/// How long before it is reported a loss of events can have begun.
const GAP_REACH: Nanos = 10 * SECOND;
/// Lets events gather, so that a busy agent costs few writes.
const PAUSE: Duration = Duration::from_millis(20);
/// Between scans that stand in for watches, and between tries after a failure.
const RETRY: Duration = Duration::from_secs(10);
/// Past this many, those that ended long ago are forgotten.
const MOST_COMMANDS: usize = 1024;

/// Everything that a recorder starts from.
pub struct Setup {
    pub store: Store,
    pub header: Header,
    pub borders: Vec<Border>,
    /// Of the projects. A worktree's lies outside it.
    pub git_folders: Vec<PathBuf>,
    pub limits: Limits,
    pub inbox: Arc<Inbox>,
    pub coverage: Arc<Mutex<Coverage>>,
    pub hooks: SessionScanHooks,
}

pub struct Recorder {
    setup: Setup,
    tracker: Tracker,
    _claim: Lock,
    pending: Pending,
    hearing: Hearing,
    upkeep: Upkeep,
    unwritten: Vec<Record>,
    /// Commands that touched something, and whether the journal has their names.
    commands: HashMap<CommandId, bool>,
    awaited: Awaited,
    /// The `holdings_version` and the number of projects that the fence was last told of.
    published: (u64, usize),
    next_full_scan: Option<Instant>,
    last_full_scan: Nanos,
    last_pruned: Option<Instant>,
    failing: bool,
}

impl Recorder {
    /// Opens or resumes the session's journal. Gives `setup` back with the error.
    pub fn open(setup: Setup) -> std::result::Result<Self, Box<(Setup, Error)>> {
        let open = || {
            let _lock = setup.store.lock()?;
            let session = setup.store.session_for(&setup.header)?;
            let claim = session.claim()?;
            let mut tracker = Tracker::open(setup.store.clone(), session)?;
            let turn = tracker.take_turn()?;
            if tracker.known.header.is_none() {
                tracker.write(&turn, vec![Record::Started(setup.header.clone())])?;
            }
            let mut records = Vec::new();
            if !tracker.known.roots.is_empty() {
                let orphan = Orphan::examine(&tracker.known, &*setup.store.machine);
                tracker.write(&turn, Vec::new())?;
                records.push(Record::Resumed);
                records.extend(orphan.records(tracker.now()));
            }
            records.extend(cgroup_id(&setup.header.cgroup.0).map(|id| Record::Cgroup { id }));
            records
                .extend((!tracker.known.has_tools).then(|| Record::Tools(setup.borders.clone())));
            tracker.write(&turn, records)?;
            Ok((tracker, claim))
        };
        match open() {
            Err(error) => Err(Box::new((setup, error))),
            Ok((tracker, _claim)) => Ok(Self {
                awaited: Awaited::new(
                    &setup.header,
                    &setup.git_folders,
                    tools::holders(&setup.borders),
                ),
                last_full_scan: tracker.now(),
                setup,
                tracker,
                _claim,
                pending: Pending::default(),
                unwritten: Vec::new(),
                commands: HashMap::new(),
                published: (0, 0),
                next_full_scan: None,
                hearing: Hearing::default(),
                upkeep: Upkeep::new(),
                last_pruned: None,
                failing: false,
            }),
        }
    }

    /// Takes the baselines, or after a restart catches up.
    pub fn begin(&mut self) {
        self.setup.hooks.next_progress = Some(Instant::now() + Duration::from_secs(1));
        self.setup.hooks.doubted = self.tracker.known.written().cloned().collect();
        self.attempt(|recorder| recorder.look(true));
        self.setup.hooks.next_progress = None;
        self.setup.hooks.tell_uncovered(&self.tracker.known);
    }

    pub fn run(mut self) {
        let _ = self.prune(0);
        loop {
            self.wait();
            let requests = self.collect();
            let scan_is_due = self.next_full_scan.is_some_and(|due| due <= Instant::now());
            if scan_is_due || (requests.is_empty() && !self.failing) {
                self.attempt(|recorder| {
                    recorder.look(scan_is_due)?;
                    recorder.keep_up()
                });
            }
            for request in requests {
                match request {
                    Request::Checkpoint { label, reply } => {
                        self.attempt(|recorder| recorder.checkpoint(label));
                        let failure = self.setup.coverage.lock().failure.clone();
                        _ = reply.send(failure.map_or(Ok(()), Err));
                    }
                    Request::Pin(reply) => {
                        self.attempt(|recorder| recorder.look(true));
                        _ = reply.send(self.pin().map_err(|error| error.to_string()));
                    }
                    Request::Summary(reply) => {
                        self.attempt(Self::look_closely);
                        _ = reply.send(self.summary().ok().flatten());
                    }
                    Request::Finish(reply) => {
                        let summary = self.finish();
                        _ = reply.send(summary);
                        return;
                    }
                    Request::Stop => return,
                }
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn wait(&self) {
        let settling = self.pending.next_due().filter(|_| !self.failing);
        let confirming = (self.awaits_hearing() && !self.failing)
            .then(|| Instant::now() + Duration::from_nanos(LONGEST_TRIP as u64));
        let upkeep = self.next_upkeep().filter(|_| !self.failing);
        let due = [settling, confirming, upkeep, self.next_full_scan].into_iter().flatten().min();
        let timeout =
            due.and_then(|due| due.saturating_duration_since(Instant::now()).try_into().ok());
        let sources = self.setup.hooks.watcher.descriptor().into_iter();
        let mut sources: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        sources.push(PollFd::new(&self.setup.inbox.waker, PollFlags::IN));
        let _ = poll(&mut sources, timeout.as_ref());
    }

    /// Whether a scan may have seen changes whose touches are still on their way.
    fn awaits_hearing(&self) -> bool {
        self.tracker.known.last_scan > self.tracker.known.heard_until
    }

    /// Takes in events and notices.
    fn collect(&mut self) -> Vec<Request> {
        let now = self.tracker.now();
        let mut mail = self.setup.inbox.take();
        for root in mail.projects.iter().chain(&mail.new_worktrees) {
            self.pending.note(root, now);
        }
        self.awaited.add(mail.projects, mail.new_worktrees);
        for (time, line) in mail.pushes {
            self.unwritten.push(Record::Pushed { time: self.tracker.known.clock.at(time), line });
        }
        for touch in &mut mail.touches {
            touch.time = self.tracker.known.clock.at(touch.time);
        }
        self.hearing.collected(mail.touches.iter().map(|touch| touch.time).max(), now);
        for touch in mail.touches {
            self.touched(touch);
        }
        // While nothing can be written, the touches must not pile up.
        let overflowing = self.unwritten.len() > 1_000_000;
        if overflowing {
            self.unwritten.retain(|record| matches!(record, Record::Command { .. }));
            self.unwritten.push(Record::Gap { since: self.last_full_scan, time: now });
        }
        if let Some(since_boot) = mail.gap {
            let time = self.tracker.known.clock.at(since_boot);
            let since = self.tracker.known.heard_until.min(time - GAP_REACH);
            self.unwritten.push(Record::Gap { since, time });
            // Dated as the gap is, so that the gap lasts until everything has been looked at.
            self.note_everything(time);
        }
        if self.commands.len() > MOST_COMMANDS {
            self.commands.retain(|id, _| self.setup.inbox.knows(*id));
        }
        for (id, named) in self.commands.iter_mut().filter(|(_, named)| !**named) {
            let line = self.setup.inbox.command_line(*id);
            *named = line.is_some();
            self.unwritten.extend(line.map(|line| Record::Command { id: *id, line }));
        }
        let (notices, time) = (self.setup.hooks.watcher.read(), self.tracker.now());
        for notice in notices {
            match notice {
                Notice::Changed(path) => _ = self.pending.note(&path, time),
                Notice::Closed(path) => self.pending.note(&path, time).closed = Some(time),
                Notice::Overflow => self.note_everything(time),
            }
        }
        let (until, known) = (self.hearing.until(), &self.tracker.known);
        let is_news = until >= known.last_scan.min(known.heard_until.saturating_add(LONGEST_TRIP));
        if self.awaits_hearing() && is_news && !self.failing {
            self.unwritten.push(Record::Heard { until });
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
                self.unwritten.extend(git::implied_touches(&touch).into_iter().map(Record::Touch));
            }
        } else if !self.is_in_moved_folder(&touch.path) && touch.how != How::MoveFrom {
            return;
        }
        if let Some(id) = touch.command
            && !self.commands.contains_key(&id)
        {
            let line = self.setup.inbox.command_line(id);
            self.commands.insert(id, line.is_some());
            self.unwritten.extend(line.map(|line| Record::Command { id, line }));
        }
        self.unwritten.push(Record::Touch(touch));
    }

    /// Whether a path lies in a folder that was left out, but has changed and may now be taken in.
    fn is_in_moved_folder(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.pending.holds(above))
    }

    /// Tells a failure once, and keeps trying. The guard goes on whatever happens to the history.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) {
        let result = work(self);
        self.failing = result.is_err();
        let reason = result.err().map(|error| failure(&self.setup.store, &error));
        if let Some(reason) = &reason {
            self.setup.hooks.tell_failure(reason);
            self.next_full_scan = Some(Instant::now() + RETRY);
        }
        let reason = reason.or_else(|| lack_of_room(&self.setup.store, &self.tracker.known));
        self.setup.coverage.lock().failure = reason;
    }

    fn settings(&self) -> Settings {
        let on_disk = self.tracker.objects.used().saturating_add(self.setup.store.room_on_disk());
        let Limits { max_file_size, max_total_size, .. } = self.setup.limits;
        Settings { max_file_size, max_used: max_total_size.min(on_disk), save: true, pry: false }
    }

    /// Records what has settled, or with `everywhere` all that differs.
    fn look(&mut self, everywhere: bool) -> Result<()> {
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

    fn record(&mut self, everywhere: bool) -> Result<()> {
        let turn = self.tracker.take_turn()?;
        let (began, began_at) = (Instant::now(), self.tracker.now());
        let watching = self.setup.hooks.watcher.is_complete() && !self.failing;
        let seen_until = if watching { began_at } else { self.last_full_scan };
        let seen_until = seen_until.min(self.hearing.until());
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
                self.unwritten.push(Record::Closed { time, path: StoredPath(path.clone()) });
            }
        }
        let settings = self.settings();
        // The scan goes by which files the session has made.
        self.tracker.write(&turn, self.unwritten.clone())?;
        self.unwritten.clear();
        let scan = self.tracker.scan(&turn, &starts, &mut self.setup.hooks, settings)?;
        let mut records = Vec::new();
        if let Some(Record::Scan { versions, .. }) = &scan {
            self.take_note_of(versions);
            records.push(Record::Quiet { until });
        }
        records.extend(scan);
        self.tracker.write(&turn, records)?;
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
            let bodies = [before, after].map(|entry| entry.as_ref().map(|entry| &entry.body));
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

    fn look_closely(&mut self) -> Result<()> {
        let writes = self.unwritten.iter().filter_map(|record| match record {
            Record::Touch(Touch { path, how: How::Write | How::Link, .. }) => Some(path),
            _ => None,
        });
        self.setup.hooks.doubted.extend(writes.chain(self.tracker.known.written()).cloned());
        self.look(true)
    }

    fn checkpoint(&mut self, label: String) -> Result<()> {
        self.look_closely()?;
        let turn = self.tracker.take_turn()?;
        let time = self.tracker.now();
        self.tracker.write(&turn, vec![Record::Checkpoint { time, label }])?;
        self.tracker.sync()
    }

    fn summary(&self) -> Result<Option<String>> {
        let timeline = Timeline::new(self.tracker.session.records()?);
        let zones = Zones::new(&self.tracker.known, &timeline, &self.tracker.objects);
        Ok(self.setup.header.projects.first().and_then(|root| report::summary(&zones, &root.0)))
    }

    fn pin(&mut self) -> Result<()> {
        let _turn = self.tracker.take_turn()?;
        let timeline = Timeline::new(self.tracker.session.records()?);
        let zones = Zones::new(&self.tracker.known, &timeline, &self.tracker.objects);
        git::pins::pin(&zones, &self.setup.store, &self.setup.header.id)
    }

    fn finish(mut self) -> Option<String> {
        let ended = self.look_closely().and_then(|()| {
            if let Err(error) = self.pin() {
                self.setup
                    .hooks
                    .tell(format!("`git gc` may take commits that undo needs ({error})"));
            }
            let turn = self.tracker.take_turn()?;
            self.tracker.write(&turn, vec![Record::Ended])?;
            self.tracker.sync()?;
            self.summary()
        });
        ended.unwrap_or_else(|error| {
            Some(format!(
                "undo could not record the end of the session ({error}); `guard-ebpf changes` \
                 shows what differs"
            ))
        })
    }
}
