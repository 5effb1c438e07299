//! Freezes a session that is about to fill a disk, and asks the person.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use guard_policy::Command;
use guard_protocol::Question;
use guard_protocol::event::Answer;
use guard_sys::process;
use guard_sys::rights::{UserRights, as_root};
use guard_sys::text::inert_path;
use rustix::process::Signal;

use super::asking;
use super::core::Core;
use super::refusals::Refusals;
use crate::questions::{Settlement, Waiter};

const MEGABYTE: u64 = 1 << 20;
/// The next look comes before a writer of this many bytes a second could reach a disk's floor.
const FASTEST_WRITER: f64 = 2e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const SHORTEST_PAUSE_AT_REST: Duration = Duration::from_millis(250);
/// A session is at rest when for this long no disk has filled further, and it has not been thawed.
const REST: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// Processes' writes are counted only while a disk has less than this many times its floor.
const NEAR: u64 = 4;

pub struct DiskWatch {
    core: Arc<Core>,
    refusals: Arc<Refusals>,
    disks: Vec<Disk>,
    /// How many bytes each process had written at the last look, if a disk was nearly full.
    written: Option<HashMap<u32, u64>>,
    /// The question for which the session is frozen.
    question: Option<u32>,
    last_activity: Instant,
}

struct Disk {
    folder: PathBuf,
    available: u64,
    /// Whatever the policy says, the floor lies no higher. So a small or a full disk can be used.
    highest_floor: u64,
    /// A person has let the session fill it.
    is_released: Arc<AtomicBool>,
}

/// A disk's available and total bytes.
fn space(folder: &Path) -> Option<(u64, u64)> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    Some((disk.f_bavail.saturating_mul(disk.f_frsize), disk.f_blocks.saturating_mul(disk.f_frsize)))
}

impl DiskWatch {
    /// Watches the disks of the projects, the home folder and the temp folders.
    pub fn new(core: Arc<Core>, refusals: Arc<Refusals>, _: &UserRights) -> Self {
        let usual = [
            core.info.account.home.as_path(),
            "/tmp".as_ref(),
            "/var/tmp".as_ref(),
            "/dev/shm".as_ref(),
        ];
        let mut disks = HashMap::new();
        for folder in core.info.projects.iter().map(PathBuf::as_path).chain(usual) {
            if let (Ok(metadata), Some((available, total))) = (folder.metadata(), space(folder)) {
                let (folder, highest_floor) = (folder.to_owned(), (total / 10).min(available / 2));
                disks.entry(metadata.dev()).or_insert(Disk {
                    folder,
                    available,
                    highest_floor,
                    is_released: Arc::default(),
                });
            }
        }
        let (disks, last_activity) = (disks.into_values().collect(), Instant::now());
        Self { core, refusals, disks, written: None, question: None, last_activity }
    }

    /// Returns how long the next look can wait. An answer to its question unparks the calling thread.
    pub fn look(&mut self, _: &UserRights) -> Duration {
        if let Some(question) = self.question.take_if(|_| !self.core.cgroup.is_frozen()) {
            self.core.host.questions().withdraw(question);
            self.last_activity = Instant::now();
        }
        let wanted_floor = u64::from(self.core.rules().policy.settings().min_free_mb) * MEGABYTE;
        let (mut pause, mut is_any_near, mut crossed) = (LONGEST_PAUSE, false, None);
        for (number, disk) in self.disks.iter_mut().enumerate() {
            let floor = wanted_floor.min(disk.highest_floor);
            let is_watched = floor > 0 && !disk.is_released.load(Ordering::Relaxed);
            let Some((available, _)) = is_watched.then(|| space(&disk.folder)).flatten() else {
                continue;
            };
            let used = std::mem::replace(&mut disk.available, available).saturating_sub(available);
            if available < floor && used > 0 && self.written.is_some() {
                // Whoever has filled it so far, the next question comes when half of the rest is gone.
                disk.highest_floor = available / 2;
                crossed = Some((number, used));
            }
            is_any_near |= available < NEAR * floor;
            if used > 0 && available < NEAR * floor {
                self.last_activity = Instant::now();
            }
            let is_at_rest = used == 0 && self.last_activity.elapsed() > REST;
            let shortest = if is_at_rest { SHORTEST_PAUSE_AT_REST } else { SHORTEST_PAUSE };
            let safe =
                Duration::from_secs_f64(available.saturating_sub(floor) as f64 / FASTEST_WRITER);
            pause = pause.min(safe.max(shortest));
        }
        let now = is_any_near.then(|| self.count_writes());
        let before = std::mem::replace(&mut self.written, now);
        if let Some((number, used)) = crossed
            && let Some(writer) = self.main_writer(&before.unwrap_or_default(), used)
        {
            self.freeze_and_ask(number, writer);
        }
        pause
    }

    fn count_writes(&self) -> HashMap<u32, u64> {
        let written = |pid: u32| {
            let counts = procfs::process::Process::new(pid as i32).ok()?.io().ok()?;
            Some((pid, counts.wchar.max(counts.write_bytes)))
        };
        as_root(|| self.core.members().processes().into_iter().filter_map(written).collect())
    }

    /// The process that wrote most, if the session's writes explain half of the `used` bytes.
    fn main_writer(&self, before: &HashMap<u32, u64>, used: u64) -> Option<u32> {
        let since = |(pid, now): (&u32, &u64)| {
            (now.saturating_sub(before.get(pid).copied().unwrap_or(0)), *pid)
        };
        let writes: Vec<(u64, u32)> = self.written.as_ref()?.iter().map(since).collect();
        let total: u64 = writes.iter().map(|(bytes, _)| bytes).sum();
        writes.into_iter().max().filter(|_| total >= used.div_ceil(2)).map(|(_, pid)| pid)
    }

    fn freeze_and_ask(&mut self, disk: usize, writer: u32) {
        let (core, disk) = (&self.core, &self.disks[disk]);
        let folder = inert_path(&disk.folder);
        self.refusals.freeze(&format!("before it fills the disk of {folder}"), None);
        let argv = as_root(|| process::read_words(writer, "cmdline")).unwrap_or_default();
        let reason = format!(
            "The disk of {folder} has {} MB left, so the session is frozen. An approval lets it go on, and a rejection ends this command.",
            disk.available / MEGABYTE
        );
        let command = Command::typed(argv, &core.view_of(writer).cwd());
        let question = Question {
            rule: Some("limits.disk".into()),
            reason: Some(reason),
            ..asking::about(core, &command, &[])
        };
        let (refusals, is_released, writer) =
            (self.refusals.clone(), disk.is_released.clone(), core.member(writer));
        let watcher = std::thread::current();
        let then = move |Settlement { answer, by, .. }| {
            let Some(person) = by else { return };
            is_released.store(answer == Answer::ForSession, Ordering::Relaxed);
            if let Some(writer) = writer.filter(|_| !answer.approves()) {
                writer.signal(Signal::KILL);
            }
            refusals.thaw(person);
            watcher.unpark();
        };
        let waiter = Waiter { process: None, deadline: None, then: Box::new(then) };
        self.question = Some(asking::put(core, question, Some(waiter)));
    }
}
