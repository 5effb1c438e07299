//! A project, a store and a session in a temporary folder.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use clap::{Args, FromArgMatches};
use guard_policy::{Class, Place, Verdict};
use guard_protocol::event::{
    Actor, Event, FileEvent, FileOperation, Observer, Ruling, SessionInfo, What,
};
use guard_sys::account::Account;
use guard_undo::testing::{self, Machine, TestJournal, TestStore};
use guard_undo::{Catalog, History, Limits, RestoreOutcome, Undo, UndoOptions};
use guard_user::cli::{changes, undo};
use parking_lot::Mutex;

use super::machine::TestMachine;

pub struct World {
    pub base: PathBuf,
    pub project: PathBuf,
    pub store: PathBuf,
    pub owner: Account,
    pub limits: Limits,
    pub most_watches: usize,
    pub places: Vec<Place>,
    pub machine: Arc<TestMachine>,
    told: Arc<Mutex<Vec<String>>>,
    temporary: Option<tempfile::TempDir>,
}

/// Each path's type and mode, and its content or target.
pub type Picture = BTreeMap<PathBuf, (u32, bstr::BString)>;

impl World {
    pub fn new() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let mut world = Self::at(&temporary.path().canonicalize().unwrap());
        world.temporary = Some(temporary);
        std::os::unix::fs::chown(&world.base, Some(world.owner.uid), Some(world.owner.gid))
            .unwrap();
        world.as_owner(|| fs::create_dir(&world.project).unwrap());
        world
    }

    /// Under root the owner is another user, so that permissions count as they do in real use.
    pub fn at(base: &Path) -> Self {
        let mut owner = Account::invoking().unwrap();
        if rustix::process::geteuid().is_root() {
            owner = Account { uid: 4242, gid: 4242, groups: Vec::new(), ..owner };
        }
        Self {
            base: base.into(),
            project: base.join("project"),
            store: base.join("store"),
            owner,
            limits: Limits::default(),
            most_watches: 1000,
            places: Vec::new(),
            machine: Arc::default(),
            told: Arc::default(),
            temporary: None,
        }
    }

    pub fn with(files: &[&str]) -> Self {
        let world = Self::new();
        for name in files {
            world.write(name, format!("{name}\n"));
        }
        world
    }

    pub fn as_owner<T>(&self, work: impl FnOnce() -> T) -> T {
        self.owner.act(work).unwrap()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.project.join(name).components().collect()
    }

    /// An edit from outside the session.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        self.as_owner(|| {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, content).unwrap();
        });
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| format!("{:?}", error.kind()))
    }

    pub fn now(&self) -> jiff::Timestamp {
        guard_sys::clock::timestamp(self.machine.wall_time())
    }

    pub fn open_store(&self) -> TestStore {
        TestStore {
            folder: self.store.clone(),
            owner: self.owner.clone(),
            machine: self.machine.clone(),
            most_watches: self.most_watches,
        }
    }

    pub fn picture(&self) -> Picture {
        picture(&self.project)
    }

    pub fn start(&self) -> Session<'_> {
        self.resume(&format!("{:08x}", guard_sys::random() as u32))
    }

    pub fn resume(&self, id: &str) -> Session<'_> {
        let info = Arc::new(SessionInfo {
            id: id.into(),
            started: self.now(),
            account: self.owner.clone(),
            projects: vec![self.project.clone()],
            cgroup: self.base.join("cgroup"),
            command: vec!["agent".into()],
            audit: false,
        });
        let project = self.project.clone();
        let is_disposable = move |folder: &Path| {
            folder.ends_with("target")
                && fs::read(project.join(".gitignore")).is_ok_and(|content| !content.is_empty())
        };
        let told = self.told.clone();
        let tell = Arc::new(move |line| told.lock().push(line));
        let (store, limits) = (self.open_store(), self.limits.clone());
        let history =
            store.start(info.clone(), &self.places, limits, Arc::new(is_disposable), tell).unwrap();
        Session { world: self, info, history, command: AtomicU64::new(0) }
    }

    pub fn catalog(&self) -> Catalog {
        self.open_store().catalog(&self.project).unwrap()
    }

    pub fn try_undo(
        &self,
        words: &str,
        answer: &mut dyn FnMut() -> bool,
    ) -> anyhow::Result<(bool, String)> {
        let mut out = Vec::new();
        let ask = &mut || Ok(answer());
        let complete = undo::perform(&parse(words), &self.catalog(), &mut out, ask)?;
        Ok((complete, String::from_utf8(out).unwrap()))
    }

    /// Runs `undo --yes`, which must succeed, and returns what it printed.
    pub fn undo(&self, words: &str) -> String {
        let (complete, out) = self.try_undo(&format!("--yes {words}"), &mut || false).unwrap();
        assert!(complete, "{out}");
        out
    }

    /// What `changes` prints.
    pub fn printed_changes(&self, words: &str) -> String {
        let mut out = Vec::new();
        changes::perform(&parse(words), &self.catalog(), &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    /// What `changes` prints below its heading, with runs of spaces made one.
    pub fn changes(&self, words: &str) -> Vec<String> {
        let squeeze = |line: &str| {
            line.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
        };
        self.printed_changes(words)
            .lines()
            .skip_while(|line| line.starts_with("Session "))
            .map(squeeze)
            .collect()
    }

    /// The lines of `changes` without their ids, which depend on what was seen together.
    pub fn listed(&self, words: &str) -> Vec<String> {
        self.changes(words).iter().map(|line| line.split_once(' ').unwrap().1.into()).collect()
    }

    pub fn all_told(&self) -> String {
        self.told.lock().join("\n")
    }

    /// An undo in which something happens between the plan and its first action.
    pub fn undo_with_interruption(&self, happen: impl FnOnce()) -> RestoreOutcome {
        let undo = Undo::open(&self.catalog(), &UndoOptions::default()).unwrap();
        testing::undo_with_interruption(undo, happen).unwrap().outcome
    }

    /// The latest session's journal as it is, without a look at the project.
    pub fn journal(&self) -> TestJournal {
        self.open_store().latest_journal().unwrap()
    }

    /// Waits until the recorder, by itself, has saved this content.
    pub fn wait_until_saved(&self, content: &str) {
        wait_until(|| self.journal().has_saved(content.as_bytes()).unwrap());
    }

    pub fn stored_bytes(&self) -> u64 {
        let files = fs::read_dir(self.store.join("data")).into_iter().flatten();
        files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // The temporary folder cannot go while it holds a closed one.
        let mut folders: Vec<PathBuf> =
            self.temporary.iter().map(|folder| folder.path().into()).collect();
        while let Some(folder) = folders.pop() {
            let _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
            let inside = folder.read_dir().into_iter().flatten().flatten();
            for child in inside {
                if child.file_type().unwrap().is_dir() {
                    folders.push(child.path());
                }
            }
        }
    }
}

fn parse<T: Args + FromArgMatches>(words: &str) -> T {
    let command = T::augment_args(clap::Command::new("test").no_binary_name(true));
    T::from_arg_matches(&command.try_get_matches_from(shlex::split(words).unwrap()).unwrap())
        .unwrap()
}

/// The words of the command that an undo printed for taking it back.
pub fn way_back(printed: &str) -> &str {
    printed
        .split("To undo this: guard-ebpf undo ")
        .nth(1)
        .unwrap_or_else(|| panic!("{printed}"))
        .trim()
}

pub fn wait_until(mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn picture(root: &Path) -> Picture {
    let mut picture = Picture::new();
    add_to_picture(root, root, &mut picture);
    picture
}

fn add_to_picture(root: &Path, path: &Path, picture: &mut Picture) {
    let Ok(about) = path.symlink_metadata() else { return };
    let needed = if about.is_dir() { 0o500 } else { 0o400 };
    let closed = about.mode() & needed != needed && !rustix::process::geteuid().is_root();
    let chmod =
        |mode| closed.then(|| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap());
    chmod(about.mode() | needed);
    let mut content = Vec::new();
    if about.is_dir() {
        for child in path.read_dir().unwrap() {
            add_to_picture(root, &child.unwrap().path(), picture);
        }
    } else if about.is_symlink() {
        content = path.read_link().unwrap().as_os_str().as_bytes().into();
    } else if about.is_file() {
        content = fs::read(path).unwrap();
    }
    chmod(about.mode());
    picture.insert(path.strip_prefix(root).unwrap().into(), (about.mode(), content.into()));
}

/// A recorded session, and its agent. The agent's operations may fail, as real ones do.
pub struct Session<'a> {
    world: &'a World,
    pub info: Arc<SessionInfo>,
    pub history: History,
    command: AtomicU64,
}

impl Session<'_> {
    pub fn send(&self, time: jiff::Timestamp, what: What) {
        self.history.observe(&Event { time, session: self.info.clone(), what });
    }

    fn actor(&self) -> Actor {
        let command = Some(self.command.load(Ordering::Relaxed)).filter(|id| *id > 0);
        Actor {
            pid: 2,
            parent_pid: 1,
            uid: self.world.owner.uid,
            cwd: self.world.project.clone(),
            command,
        }
    }

    /// What follows is this command's doing.
    pub fn exec(&self, line: &str) -> &Self {
        let (rule, reason, instead, response) = Default::default();
        let ruling =
            Ruling { verdict: Verdict::Allow, went_ahead: true, rule, reason, instead, response };
        let (actor, argv) = (self.actor(), line.split(' ').map(Into::into).collect());
        let id = self.command.fetch_add(1, Ordering::Relaxed) + 1;
        self.send(
            self.world.now(),
            What::Exec { actor, id, program: "/bin/x".into(), argv, ruling },
        );
        self
    }

    pub fn event(&self, operation: FileOperation, path: &Path, to: Option<&Path>) -> What {
        let (path, to, class) = (path.into(), to.map(Into::into), Class::Project);
        What::File(FileEvent {
            actor: self.actor(),
            operation,
            path,
            to,
            class,
            before: None,
            refusal: None,
            repeats: 0,
        })
    }

    pub fn act<T>(
        &self,
        operation: FileOperation,
        name: impl AsRef<Path>,
        work: impl FnOnce(&Path) -> std::io::Result<T>,
    ) -> Option<T> {
        let path = self.world.path(name);
        self.send(self.world.now(), self.event(operation, &path, None));
        self.world.as_owner(|| work(&path).ok())
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        if !self.world.path(&name).exists() {
            self.act(FileOperation::Create, &name, |_| Ok(()));
        }
        self.act(FileOperation::Write, name, |path| fs::write(path, content));
    }

    pub fn mkdir(&self, name: impl AsRef<Path>) {
        self.act(FileOperation::Create, name, |path| fs::create_dir(path));
    }

    pub fn symlink(&self, name: impl AsRef<Path>, target: impl AsRef<Path>) {
        self.act(FileOperation::Create, name, |path| std::os::unix::fs::symlink(target, path));
    }

    pub fn chmod(&self, name: impl AsRef<Path>, mode: u32) {
        let mode = fs::Permissions::from_mode(mode);
        self.act(FileOperation::Attributes, name, |path| fs::set_permissions(path, mode));
    }

    pub fn remove(&self, name: impl AsRef<Path>) {
        let path = self.world.path(name);
        if path.symlink_metadata().is_ok_and(|about| about.is_dir()) {
            for child in path.read_dir().into_iter().flatten() {
                self.remove(child.unwrap().path());
            }
            self.act(FileOperation::Rmdir, path, |path| fs::remove_dir(path));
        } else {
            self.act(FileOperation::Unlink, path, |path| fs::remove_file(path));
        }
    }

    pub fn rename(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) {
        let (from, to) = (self.world.path(from), self.world.path(to));
        self.send(self.world.now(), self.event(FileOperation::Rename, &from, Some(&to)));
        let _ = self.world.as_owner(|| fs::rename(from, to));
    }

    pub fn link(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) {
        let (from, to) = (self.world.path(from), self.world.path(to));
        self.send(self.world.now(), self.event(FileOperation::Link, &from, Some(&to)));
        let _ = self.world.as_owner(|| fs::hard_link(from, to));
    }

    pub fn finish(self) -> Option<String> {
        self.history.finish()
    }

    /// The controller goes away without a last scan.
    pub fn abandon(self) {
        let world = self.world;
        drop(self);
        wait_until(|| !world.journal().is_being_recorded());
    }
}
