//! The thread that records one session, with its user's credentials.

mod intake;
mod pending;
mod roots;
mod scans;
mod upkeep;
mod watermark;

use std::collections::HashMap;
use std::collections::HashSet;
use std::io::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use guard_policy::repo::Listing;
use guard_protocol::event::CommandId;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};

use self::pending::Pending;
use self::roots::Awaited;
use self::upkeep::Upkeep;
use self::watermark::{DeliveryWatermark, LONGEST_TRIP};
use crate::coverage::{Coverage, failure, lack_of_room};
use crate::frames::Lock;
use crate::inbox::{Inbox, Request};
use crate::journal::{Header, JournalEntry};
use crate::limits::Limits;
use crate::orphan::{OrphanedSession, cgroup_id};
use crate::path_state::Nanos;
use crate::scan_hooks::SessionScanHooks;
use crate::store::Store;
use crate::timeline::Timeline;
use crate::tools::{self, Border};
use crate::tracker::Tracker;
use crate::zones::Zones;
use crate::{listing, pins, report};

/// Lets events gather, so that a busy agent costs few writes.
const PAUSE: Duration = Duration::from_millis(20);
/// Between scans that stand in for watches, and between tries after a failure.
const RETRY: Duration = Duration::from_secs(10);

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

/// Owns the state of the thread. `intake` takes events in, `scans` saves what changed, and `upkeep`
/// looks after the store.
pub struct Recorder {
    setup: Setup,
    tracker: Tracker,
    _claim: Lock,
    pending: Pending,
    watermark: DeliveryWatermark,
    upkeep: Upkeep,
    unwritten: Vec<JournalEntry>,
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

/// Answers a request.
fn answer<T>(reply: &Sender<T>, value: T) {
    // Whoever asked may have stopped waiting, and then needs no answer.
    let _ = reply.send(value);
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
                tracker.write(&turn, vec![JournalEntry::Started(setup.header.clone())])?;
            }
            let mut entries = Vec::new();
            if !tracker.known.roots.is_empty() {
                let orphan = OrphanedSession::examine(&tracker.known, &*setup.store.machine);
                tracker.write(&turn, Vec::new())?;
                entries.push(JournalEntry::Resumed);
                entries.extend(orphan.entries(tracker.now()));
            }
            if let Some(id) = cgroup_id(&setup.header.cgroup.0) {
                entries.push(JournalEntry::Cgroup { id });
            }
            if !tracker.known.has_tools {
                entries.push(JournalEntry::Tools(setup.borders.clone()));
            }
            tracker.write(&turn, entries)?;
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
                watermark: DeliveryWatermark::default(),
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
        if let Err(error) = self.prune(0) {
            log::debug!("old sessions stay until the next start: {error}");
        }
        loop {
            self.wait();
            for request in self.collect() {
                match request {
                    Request::Checkpoint { label, reply } => {
                        self.attempt(|recorder| recorder.checkpoint(label));
                        let failure = self.setup.coverage.lock().failure.clone();
                        answer(&reply, failure.map_or(Ok(()), Err));
                    }
                    Request::Pin(reply) => {
                        self.attempt(|recorder| recorder.look(true));
                        answer(&reply, self.pin().map_err(|error| error.to_string()));
                    }
                    Request::CatchUp(reply) => {
                        self.attempt(Self::look_closely);
                        answer(&reply, ());
                    }
                    Request::List { top, inodes_in_use, reply } => {
                        answer(&reply, self.list(&top, &inodes_in_use))
                    }
                    Request::Finish(reply) => {
                        let summary = self.finish();
                        answer(&reply, summary);
                        return;
                    }
                    Request::Stop => return,
                }
            }
            let scan_is_due = self.next_full_scan.is_some_and(|due| due <= Instant::now());
            if scan_is_due || !self.failing {
                self.attempt(|recorder| {
                    recorder.look(scan_is_due)?;
                    recorder.keep_up()
                });
            }
            self.setup.inbox.pause(PAUSE);
        }
    }

    fn list(&self, top: &Path, inodes_in_use: &HashSet<u64>) -> Option<Listing> {
        // A scan that has failed has lost track of what changed.
        if self.failing {
            return None;
        }
        listing::list(
            top,
            &self.tracker.known,
            &self.setup.hooks,
            self.pending.paths(),
            inodes_in_use,
        )
    }

    fn wait(&self) {
        let settling = self.pending.next_due().filter(|_| !self.failing);
        let confirming = (self.awaits_delivery() && !self.failing)
            .then(|| Instant::now() + Duration::from_nanos(LONGEST_TRIP as u64));
        let upkeep = self.next_upkeep().filter(|_| !self.failing);
        let due = [settling, confirming, upkeep, self.next_full_scan].into_iter().flatten().min();
        let timeout =
            due.and_then(|due| due.saturating_duration_since(Instant::now()).try_into().ok());
        let sources = self.setup.hooks.watcher.descriptor().into_iter();
        let mut sources: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        sources.push(PollFd::new(&self.setup.inbox.waker, PollFlags::IN));
        // An interrupted wait only makes the loop look early.
        let _ = poll(&mut sources, timeout.as_ref());
    }

    /// Whether a scan may have seen changes whose touches are still on their way.
    fn awaits_delivery(&self) -> bool {
        self.tracker.known.last_scan > self.tracker.known.delivered_until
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

    fn checkpoint(&mut self, label: String) -> Result<()> {
        self.look_closely()?;
        let turn = self.tracker.take_turn()?;
        let time = self.tracker.now();
        self.tracker.write(&turn, vec![JournalEntry::Checkpoint { time, label }])?;
        self.tracker.sync()
    }

    fn summary(&self) -> Result<Option<String>> {
        let timeline = Timeline::new(self.tracker.session.entries()?);
        let zones = Zones::new(&self.tracker.known, &timeline, &self.tracker.objects);
        Ok(self
            .setup
            .header
            .projects
            .first()
            .and_then(|root| report::summary::text(&zones, &root.0)))
    }

    fn pin(&mut self) -> Result<()> {
        let _turn = self.tracker.take_turn()?;
        let timeline = Timeline::new(self.tracker.session.entries()?);
        let zones = Zones::new(&self.tracker.known, &timeline, &self.tracker.objects);
        pins::pin(&zones, &self.setup.store, &self.setup.header.id)
    }

    fn finish(mut self) -> Option<String> {
        let ended = self.look_closely().and_then(|()| {
            if let Err(error) = self.pin() {
                self.setup
                    .hooks
                    .tell(format!("`git gc` may take commits that undo needs ({error})"));
            }
            let turn = self.tracker.take_turn()?;
            self.tracker.write(&turn, vec![JournalEntry::Ended])?;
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
