//! What the guard saw the session do: the files that it changed, and how its checks ended.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::condition::Condition;
use super::paths::is_by_product;
use super::pattern::{CommandPattern, Reading, is_neutral};
use super::rulings::Role;
use super::run::Run;
use super::vocabulary::VOCABULARY;
use crate::bytes::{as_path, file_name, is_in_temp, path_bytes};
use crate::{Caller, Change, Command, Stamp};

/// Counts of files stop here.
pub const MOST_FILES: usize = 10_000;
const MOST_RUNNING: usize = 64;

/// The counts since the phase was entered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stay {
    pub changed: BTreeSet<BString>,
    /// Those of `changed` that were not there before, and cease to count when they go.
    created: BTreeSet<BString>,
    pub commands: u32,
    pub tool_calls: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// Every file changed in the session that is still there.
    edited: BTreeSet<BString>,
    /// Those of `edited` that were about to go. The attempt may have failed.
    #[serde(skip)]
    departing: BTreeSet<BString>,
    last_edit: Option<BString>,
    pub edits: u64,
    /// Results are not saved, because edits go unseen while no controller runs.
    #[serde(skip)]
    running: Vec<Running>,
    /// Since the last edit, by the check's first command.
    #[serde(skip)]
    results: BTreeMap<String, CheckResult>,
}

#[derive(Clone)]
struct Running {
    time: u64,
    command: u64,
    pid: u32,
    checks: Vec<String>,
}

#[derive(Clone, Copy)]
struct CheckResult {
    status: i32,
    ended_ns: i64,
}

/// This is a command that was let through.
pub struct Start<'a> {
    /// `Run::exited` is later given the same id.
    pub id: u64,
    /// The command runs in this process.
    pub pid: u32,
    /// This is the command whose code made the exec.
    pub parent: Option<u64>,
    /// This is the command as it was judged.
    pub command: &'a Command,
    /// This is the real file.
    pub program: &'a Path,
    /// It started at this time, on the clock of `Run::changed`.
    pub time: u64,
    /// This says what `Run::has_plain_environment` said, if it is a check.
    pub counts: bool,
}

impl Run {
    /// The test suites, and the commands that conditions name.
    fn checks(&self) -> impl Iterator<Item = &[CommandPattern]> {
        let named = self.definition.conditions.values().filter_map(|condition| match condition {
            Condition::Passed(command) => Some(std::slice::from_ref(command)),
            _ => None,
        });
        self.progress.suites.iter().map(Vec::as_slice).chain(named)
    }

    /// The checks whose result this command's exit status will be.
    pub(super) fn checks_run_by(&self, command: &Command, program: &Path) -> Vec<String> {
        // The agent may just have written it.
        let is_planted = |program: &Path| self.relative(program).is_none() && is_in_temp(program);
        // A symlink can give `true` any name.
        let is_idle = matches!(file_name(program), b"true" | b"echo" | b"printf");
        if self.projects.first() != Some(&command.cwd) || is_planted(program) || is_idle {
            return Vec::new();
        }
        let mut readings = Reading::all(command);
        readings.retain(|reading| !is_planted(as_path(reading.program)));
        let is_run =
            |pattern: &CommandPattern| readings.iter().any(|reading| pattern.is_exactly(reading));
        let run = self.checks().filter(|check| check.iter().any(is_run));
        run.filter_map(|check| Some(check.first()?.to_string())).collect()
    }

    /// Returns whether the command runs the tests, or is one that a condition waits for.
    pub fn is_check(&self, command: &Command, program: &Path) -> bool {
        !self.checks_run_by(command, program).is_empty()
    }

    /// Returns false if the environment adds options to a check, which may then run less, or
    /// nothing.
    pub fn has_plain_environment(caller: &dyn Caller) -> bool {
        let mut options = VOCABULARY.option_variables.iter().filter_map(|name| caller.env(name));
        options.all(|words| words.fields().all(is_neutral))
    }

    /// Notes that a command has started, so that its exit can count as a check's result.
    pub fn started(&mut self, start: &Start) {
        let checks = match start.counts {
            true => self.checks_run_by(start.command, start.program),
            false => Vec::new(),
        };
        let running = &mut self.progress.evidence.running;
        // Shims and wrappers replace themselves with the real program.
        let is_replaced =
            |check: &&mut Running| Some(check.command) == start.parent && check.pid == start.pid;
        if let Some(replaced) = running.iter_mut().find(is_replaced) {
            replaced.command = start.id;
        } else if !checks.is_empty() {
            running
                .insert(0, Running { time: start.time, command: start.id, pid: start.pid, checks });
            running.truncate(MOST_RUNNING);
        }
    }

    /// Notes that a command has ended. `status` is as `wait` gives it, and the time is since the
    /// epoch.
    pub fn exited(&mut self, id: u64, status: i32, ended_ns: i64) {
        let Evidence { running, results, .. } = &mut self.progress.evidence;
        let checks =
            running.extract_if(.., |check| check.command == id).flat_map(|check| check.checks);
        results.extend(checks.map(|check| (check, CheckResult { status, ended_ns })));
    }

    /// Notes a change to a project's file, by a process with this role. Changes and exits must come
    /// in their order, but a change may come after a later start.
    pub fn changed(&mut self, change: &Change, by: Role, time: u64) {
        let mut note = |path: &Path, count: fn(&mut Stay, BString)| {
            let is_work = |relative: &Path| {
                !is_by_product(relative) && !relative.iter().any(|name| name == ".git")
            };
            if self.relative(path).is_some_and(is_work) {
                count(&mut self.progress.stay, path_bytes(path).into());
                // What the tests write as they run does not outdate them.
                if !by.has(Role::CHECK) {
                    self.progress.evidence.note_edit(path_bytes(path).into(), time);
                    self.raise_interrupts(path);
                }
            }
        };
        match change {
            Change::Created(path) => note(path, Stay::create),
            Change::Wrote { path, .. } => note(path, Stay::write),
            Change::Removed(path) => note(path, Stay::remove),
            Change::Renamed { from, to } => {
                note(from, Stay::remove);
                note(to, Stay::write);
            }
        }
        if let Change::Removed(path) | Change::Renamed { from: path, .. } = change {
            let Evidence { edited, departing, .. } = &mut self.progress.evidence;
            departing.extend(edited.get(path_bytes(path)).cloned());
        }
    }

    /// Returns the edited files that may be gone, for `settle_departure`.
    pub fn departing(&self) -> Vec<PathBuf> {
        self.progress.evidence.departing.iter().map(|path| as_path(path).to_owned()).collect()
    }

    /// Forgets a name that is gone, which makes room for another, unless it has been used again
    /// meanwhile.
    pub fn settle_departure(&mut self, path: &Path, is_gone: bool) {
        let Evidence { edited, departing, .. } = &mut self.progress.evidence;
        if departing.remove(path_bytes(path)) && is_gone {
            edited.remove(path_bytes(path));
        }
    }

    /// Returns the files changed in this stay, each with whether it is new.
    pub fn changed_files(&self) -> Vec<(PathBuf, bool)> {
        let Stay { changed, created, .. } = &self.progress.stay;
        changed.iter().map(|path| (as_path(path).to_owned(), created.contains(path))).collect()
    }

    /// Drops the results that are older than a file that the session once opened: a write through
    /// a descriptor that is already open raises no event. This reads the disk.
    pub fn drop_stale_results(&mut self) {
        let Evidence { edited, results, last_edit, .. } = &mut self.progress.evidence;
        for path in edited.iter() {
            if results.is_empty() {
                return;
            }
            let Ok(metadata) = as_path(path).symlink_metadata() else { continue };
            let (before, written) = (results.len(), Stamp::of(&metadata).mtime_ns);
            results.retain(|_, result| metadata.is_dir() || written <= result.ended_ns);
            if results.len() < before {
                *last_edit = Some(path.clone());
            }
        }
    }

    /// How the check ended, as `wait` gives it, if it has run since the last edit.
    pub(super) fn status_of(&self, check: &CommandPattern) -> Option<i32> {
        self.progress.evidence.results.get(&check.to_string()).map(|result| result.status)
    }

    pub(super) fn last_edit(&self) -> Option<PathBuf> {
        Some(self.relative(as_path(self.progress.evidence.last_edit.as_ref()?))?.to_owned())
    }
}

fn add(set: &mut BTreeSet<BString>, path: BString) -> bool {
    set.len() < MOST_FILES && set.insert(path)
}

impl Evidence {
    fn note_edit(&mut self, path: BString, time: u64) {
        add(&mut self.edited, path.clone());
        self.departing.remove(&path);
        self.last_edit = Some(path);
        self.edits += 1;
        self.running.retain(|running| running.time > time);
        self.results.clear();
    }
}

impl Stay {
    fn create(&mut self, path: BString) {
        if add(&mut self.changed, path.clone()) {
            self.created.insert(path);
        }
    }

    fn write(&mut self, path: BString) {
        add(&mut self.changed, path);
    }

    fn remove(&mut self, path: BString) {
        if self.created.remove(&path) {
            self.changed.remove(&path);
        } else {
            self.write(path);
        }
    }
}
