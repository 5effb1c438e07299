//! A session's chores, and the watch for its end. An idle session wakes nothing.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Session;
use crate::bell::Bell;
use crate::event::What;
use crate::process::rights::{self, as_root};
use crate::{heap, state};

const TURN: Duration = Duration::from_secs(1);
/// The ledger settles within this many turns of the last event.
const TURNS_AWAKE: u32 = 12;
const TURNS_BETWEEN_SAVES: u32 = 5;
const TURNS_BETWEEN_TRIMS: u32 = 10;

/// Lets the keeper sleep while nothing happens.
pub struct Alarm {
    asleep: AtomicBool,
    was_active: AtomicBool,
    bell: Bell,
}

impl Alarm {
    pub fn new() -> Result<Self> {
        Ok(Self { asleep: false.into(), was_active: true.into(), bell: Bell::new()? })
    }

    pub fn ring(&self) {
        self.bell.ring();
    }

    pub fn ring_if_asleep(&self) {
        self.was_active.store(true, Ordering::SeqCst);
        if self.asleep.swap(false, Ordering::SeqCst) {
            self.ring();
        }
    }
}

/// Becomes ready when the session may be over.
enum Sentinel {
    /// `cgroup.events`, for the end of the last process.
    Population(File),
    /// On the parent, for the removal of the cgroup.
    Removal(Inotify),
}

impl Session {
    pub(super) fn start_keeper(self: &Arc<Self>) -> Result<()> {
        let sentinel = if self.origin.owns_cgroup() {
            Sentinel::Population(File::open(self.cgroup.folder.join("cgroup.events"))?)
        } else {
            let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
            inotify.add_watch(&self.cgroup.folder.join(".."), AddWatchFlags::IN_DELETE)?;
            Sentinel::Removal(inotify)
        };
        let session = self.clone();
        Ok(rights::spawn("keeper", move || {
            if rights::assume(&session.info.account).is_ok() {
                session.keep(&sentinel);
            }
        })?)
    }

    fn keep(self: &Arc<Self>, sentinel: &Sentinel) {
        let (mut turns_left, mut turn, mut next_turn) = (0, 0u32, Instant::now());
        let mut stirred = true;
        while !self.ended.load(Ordering::SeqCst) {
            let owner =
                self.owner.as_ref().filter(|owner| self.origin.owns_cgroup() && owner.is_alive());
            let awaited = match sentinel {
                Sentinel::Population(events) => {
                    let _ = events.read_at(&mut [0; 64], 0);
                    PollFd::new(events, PollFlags::PRI)
                }
                Sentinel::Removal(inotify) => {
                    let _ = inotify.read_events();
                    PollFd::new(inotify, PollFlags::IN)
                }
            };
            if stirred && self.is_over(owner.is_some()) {
                let (controller, session) = (self.controller, self.clone());
                let _ = rights::spawn("end", move || controller.end_by_itself(&session));
                return;
            }
            if next_turn <= Instant::now() {
                (turn, next_turn) = (turn.wrapping_add(1), Instant::now() + TURN);
                self.do_chores(turn % TURNS_BETWEEN_SAVES == 0);
                if turn % TURNS_BETWEEN_TRIMS == 0 {
                    heap::release_free_pages();
                }
                turns_left = u32::saturating_sub(turns_left, 1);
            }
            self.alarm.asleep.store(turns_left == 0, Ordering::SeqCst);
            if self.alarm.was_active.swap(false, Ordering::SeqCst) {
                self.alarm.asleep.store(false, Ordering::SeqCst);
                turns_left = TURNS_AWAKE;
            }
            let timeout =
                Timespec::try_from(next_turn.saturating_duration_since(Instant::now())).ok();
            let others = [self.alarm.bell.as_fd()].into_iter().chain(owner.map(AsFd::as_fd));
            let mut polled: Vec<PollFd> = others
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                .chain([awaited])
                .collect();
            stirred = poll(&mut polled, timeout.as_ref().filter(|_| turns_left > 0)) != Ok(0);
            self.alarm.bell.silence();
        }
    }

    fn is_over(&self, has_owner: bool) -> bool {
        as_root(|| {
            !self.cgroup.exists()
                || self.origin.owns_cgroup() && !has_owner && !self.cgroup.is_populated()
        })
    }

    pub(super) fn do_chores(&self, with_ledger: bool) {
        self.flush_folds();
        self.tend_phases();
        self.mark_uncovered();
        self.release_approved_files();
        self.restore_hook_settings(false);
        let lost = self.dropped.swap(0, Ordering::Relaxed);
        if lost > 0 {
            self.emit(What::Gap {
                lost,
                cause: "the session asked for more than the controller could keep up with".into(),
            });
        }
        let churn = self.tally().churn;
        let deletes = churn.saturating_sub(self.churn.fetch_max(churn, Ordering::Relaxed));
        if deletes > 0 {
            self.emit(What::Churn { deletes });
        }
        self.workspace.settle_with(|| self.controller.reports.collect(self.controller));
        if with_ledger
            && self.history.is_some()
            && self.ledger_is_stale.swap(false, Ordering::Relaxed)
        {
            self.save_ledger();
        }
    }

    pub(super) fn load_ledgers(&self) {
        for project in &self.info.projects {
            self.workspace
                .load_ledger(&as_root(|| state::read_ledger(self.info.account.uid, project)));
        }
    }

    /// Merges first, because another session may work on the same project.
    fn save_ledger(&self) {
        self.load_ledgers();
        let ledger = self.workspace.ledger();
        for project in &self.info.projects {
            if let Err(error) =
                state::store(&state::ledger_file(self.info.account.uid, project), &ledger)
            {
                log::warn!("later sessions will take this one's files for the person's: {error:#}");
            }
        }
    }
}
