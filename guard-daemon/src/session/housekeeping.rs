//! A session's chores, and the watch for its end. An idle session wakes nothing.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use guard_sys::heap;
use guard_sys::process::Handle;
use guard_sys::rights::{self, UserRights, as_root};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::connections::Connections;
use super::core::Core;
use super::coverage::CoverageMarks;
use super::deletes::DeleteCounter;
use super::hook_watch::HookWatch;
use super::kernel_refusals::KernelRefusals;
use super::ledger::LedgerKeeper;
use super::phases::Phases;
use super::refusals::Refusals;
use super::secrets::SecretWatch;

const TURN: Duration = Duration::from_secs(1);
/// The ledger settles within this many turns of the last event.
const TURNS_AWAKE: u32 = 12;
const TURNS_BETWEEN_SAVES: u32 = 5;
const TURNS_BETWEEN_TRIMS: u32 = 10;

/// The parts that have chores.
pub struct Housekeeping {
    pub core: Arc<Core>,
    pub kernel_refusals: Arc<KernelRefusals>,
    pub phases: Option<Arc<Phases>>,
    pub coverage: Arc<CoverageMarks>,
    pub hook_watch: Arc<HookWatch>,
    pub deletes: Arc<DeleteCounter>,
    pub ledger: Arc<LedgerKeeper>,
    pub refusals: Arc<Refusals>,
    pub secrets: Arc<SecretWatch>,
    pub connections: Arc<Connections>,
}

/// A file that becomes ready when the session may be over.
enum EndWatch {
    /// `cgroup.events`, for the end of the last process.
    Population(File),
    /// An inotify watch on the parent, for the removal of the cgroup.
    Removal(File),
}

impl EndWatch {
    fn open(core: &Core) -> io::Result<Self> {
        if core.origin.owns_cgroup() {
            return File::open(core.cgroup.folder.join("cgroup.events")).map(Self::Population);
        }
        let watch = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        inotify::add_watch(
            &watch,
            core.cgroup.folder.parent().unwrap_or(&core.cgroup.folder),
            WatchFlags::DELETE,
        )?;
        Ok(Self::Removal(watch.into()))
    }

    /// Makes it wait for the next change. What the reads return does not matter.
    fn rearm(&self) -> PollFd<'_> {
        let mut buffer = [0; 4096];
        match self {
            Self::Population(events) => {
                let _ = events.read_at(&mut buffer, 0);
                PollFd::new(events, PollFlags::PRI)
            }
            Self::Removal(watch) => {
                let _ = rustix::io::read(watch, &mut buffer);
                PollFd::new(watch, PollFlags::IN)
            }
        }
    }
}

impl Housekeeping {
    /// Starts its thread, which ends with the session.
    pub fn start(self: &Arc<Self>) -> io::Result<()> {
        let (housekeeping, end) = (self.clone(), EndWatch::open(&self.core)?);
        rights::spawn("housekeeping", move || {
            match rights::assume(&housekeeping.core.info.account) {
                Ok(rights) => housekeeping.serve(&end, &rights),
                Err(error) => log::error!(
                    "session {} has no housekeeping: {error}",
                    housekeeping.core.info.id
                ),
            }
        })
    }

    fn serve(&self, end: &EndWatch, rights: &UserRights) {
        let core = &self.core;
        let (mut turns_left, mut turn, mut next_turn) = (0u32, 0u32, Instant::now());
        let (mut may_be_over, mut awaited_stray) = (true, None);
        while !core.has_ended() {
            let mut polled = vec![end.rearm(), PollFd::new(&core.alarm, PollFlags::IN)];
            let owner =
                core.owner.as_ref().filter(|owner| core.origin.owns_cgroup() && owner.is_alive());
            if let Some(owner) = owner {
                polled.push(PollFd::new(owner, PollFlags::IN));
            }
            if may_be_over && self.is_cgroup_over(owner.is_some()) {
                awaited_stray = core
                    .members()
                    .strays()
                    .into_iter()
                    .filter_map(Handle::open)
                    .find(Handle::is_alive);
                if awaited_stray.is_none() {
                    return core.host.end_soon(&core.info.id);
                }
            } else if may_be_over {
                awaited_stray = None;
            }
            polled.extend(awaited_stray.as_ref().map(|stray| PollFd::new(stray, PollFlags::IN)));
            if next_turn <= Instant::now() {
                (turn, next_turn) = (turn.wrapping_add(1), Instant::now() + TURN);
                self.do_chores(rights);
                if turn.is_multiple_of(TURNS_BETWEEN_SAVES) {
                    self.ledger.save(rights);
                }
                if turn.is_multiple_of(TURNS_BETWEEN_TRIMS) {
                    heap::release_free_pages();
                }
                turns_left = turns_left.saturating_sub(1);
            }
            if core.alarm.take_activity(turns_left == 0) || self.connections.has_folds() {
                turns_left = TURNS_AWAKE;
            }
            let timeout =
                Timespec::try_from(next_turn.saturating_duration_since(Instant::now())).ok();
            may_be_over = poll(&mut polled, timeout.as_ref().filter(|_| turns_left > 0)) != Ok(0);
            core.alarm.silence();
        }
    }

    fn is_cgroup_over(&self, has_owner: bool) -> bool {
        let (cgroup, ends_when_empty) =
            (&self.core.cgroup, self.core.origin.owns_cgroup() && !has_owner);
        as_root(|| !cgroup.exists() || ends_when_empty && !cgroup.is_populated())
    }

    /// Does the chores of one turn.
    pub fn do_chores(&self, rights: &UserRights) {
        self.kernel_refusals.end_turn(rights);
        if let Some(phases) = &self.phases {
            phases.tend(rights);
        }
        self.refusals.keep_frozen();
        self.connections.end_folds();
        self.connections.network.tend(rights);
        self.secrets.tend(rights);
        self.coverage.follow_undo(rights);
        self.hook_watch.restore(false, rights);
        self.core.log_dropped();
        self.deletes.log_churn();
        self.deletes.tell_of_many();
        let members = || as_root(|| self.core.members().processes());
        self.core.workspace.settle(members, || self.core.host.collect_events());
    }
}
