//! The controller's handle on one session's history.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use guard_policy::repo::{Lister, folders};
use guard_policy::{Place, PlaceKind};
use guard_protocol::event::{CommandId, Event, Observer, SessionInfo};
use guard_sys::clock::nanoseconds;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};

use crate::caption::Caption;
use crate::coverage::{Coverage, Holdings, failure};
use crate::error::{Error, Result};
use crate::inbox::{Inbox, Request};
use crate::journal::{Header, StoredPath};
use crate::limits::Limits;
use crate::recorder::{Recorder, Setup};
use crate::scan_hooks::{IsDisposable, SessionScanHooks, Tell};
use crate::store::Store;
use crate::tools;
use crate::watch::Watcher;

/// A judge that has waited this long for a listing looks at the files itself.
const LISTING_PATIENCE: Duration = Duration::from_millis(100);

/// Records one session. Dropping it without `finish` stops the recording and leaves the session to
/// be resumed.
pub struct History {
    inbox: Arc<Inbox>,
    coverage: Arc<Mutex<Coverage>>,
}

impl History {
    /// Returns when the baseline is complete, or resumes the session's history if it has one.
    /// Trouble with the store is told, and is no error. `is_disposable` and `tell` are called on
    /// a thread that has the user's credentials. Of the `places`, worktrees and tools' folders are saved.
    pub fn start(
        session: Arc<SessionInfo>,
        places: &[Place],
        limits: Limits,
        is_disposable: IsDisposable,
        tell: Tell,
    ) -> Result<Self> {
        let store = Store::of_user(session.account.uid).folder;
        Self::start_in(store, session, places, limits, is_disposable, tell)
    }

    /// Works as `start` does, with the store in another folder.
    pub fn start_in(
        store: PathBuf,
        session: Arc<SessionInfo>,
        places: &[Place],
        limits: Limits,
        is_disposable: IsDisposable,
        tell: Tell,
    ) -> Result<Self> {
        let hooks = SessionScanHooks::new(Watcher::new(), is_disposable, tell);
        Self::start_with(Store::at(store), session, places, limits, hooks)
    }

    pub(super) fn start_with(
        store: Store,
        session: Arc<SessionInfo>,
        places: &[Place],
        limits: Limits,
        hooks: SessionScanHooks,
    ) -> Result<Self> {
        let history =
            Self { inbox: Arc::new(Inbox::new(store.machine.clone())?), coverage: Arc::default() };
        let worktrees =
            places.iter().filter(|place| place.kind == PlaceKind::Project).map(|place| &place.path);
        let mut projects: Vec<StoredPath> = Vec::new();
        for root in session.projects.iter().chain(worktrees).cloned().map(StoredPath) {
            if !projects.contains(&root) {
                projects.push(root);
            }
        }
        let header = Header {
            id: session.id.clone(),
            started: nanoseconds(session.started),
            command: Caption::of(&session.command).line(),
            projects,
            cgroup: StoredPath(session.cgroup.clone()),
            max_file_size: limits.max_file_size,
        };
        let (inbox, coverage) = (history.inbox.clone(), history.coverage.clone());
        let (borders, git_folders) = (tools::borders(places), Vec::new());
        let setup = Setup { store, header, borders, git_folders, limits, inbox, coverage, hooks };
        let (ready, baseline_taken) = mpsc::channel();
        std::thread::Builder::new().name("undo".into()).spawn(move || {
            let _closing = CloseOnExit(setup.inbox.clone());
            if let Err(error) = record(setup, &session, &ready) {
                report_start(&ready, Err(error));
            }
        })?;
        baseline_taken.recv().map_err(|_| Error::RecorderStopped)??;
        Ok(history)
    }

    /// Returns when the projects as they are now are on the disk. The error says in plain words why
    /// they are not, which includes files that found no room.
    pub fn checkpoint(&self, label: &str) -> Result<(), String> {
        let (reply, answer) = mpsc::channel();
        let label = guard_sys::text::shorten(&guard_policy::redact::text(label), 300);
        self.inbox.request(Request::Checkpoint { label, reply });
        answer.recv().unwrap_or_else(|_| {
            Err(self.failure().unwrap_or_else(|| "the undo history has stopped".into()))
        })
    }

    /// Says why saving fails at present, if it does. It returns at once.
    pub fn failure(&self) -> Option<String> {
        self.coverage.lock().failure.clone()
    }

    /// Takes the folder's baseline once it exists and has settled.
    pub fn add_project(&self, root: &Path) {
        self.inbox.post(|mail| mail.projects.push(root.to_owned()));
    }

    /// All that will be in this folder is the session's doing.
    pub fn add_new_worktree(&self, root: &Path) {
        self.inbox.post(|mail| mail.new_worktrees.push(root.to_owned()));
    }

    /// Notes that the command is a `git push`, which no undo takes back.
    pub fn expect_push(&self, command: CommandId) {
        self.inbox.expect_push(command);
    }

    /// Returns when `git gc` can no longer take what an undo would need. The error says why it can.
    pub fn pin(&self) -> Result<(), String> {
        let (reply, answer) = mpsc::channel();
        self.inbox.request(Request::Pin(reply));
        answer.recv().unwrap_or(Ok(()))
    }

    /// Returns the means to ask what a project holds. It soon gives up on a history that is busy.
    pub fn lister(&self) -> Lister {
        let inbox = self.inbox.clone();
        Box::new(move |top| {
            let (reply, answer) = mpsc::channel();
            // A write through mmap is noticed only when its file is let go, so these are found first.
            let inodes_in_use = guard_sys::process::inodes_in_use();
            inbox.request(Request::List { top: top.to_owned(), inodes_in_use, reply });
            answer.recv_timeout(LISTING_PATIENCE).ok()?
        })
    }

    /// Returns what the history holds. It is another `Arc` after each change.
    pub fn holdings(&self) -> Arc<Holdings> {
        self.coverage.lock().holdings.clone()
    }

    /// `tell` is called whenever the holdings have changed. It must not wait.
    pub fn on_new_holdings(&self, tell: impl Fn() + Send + 'static) {
        self.coverage.lock().on_change = Some(Box::new(tell));
    }

    /// Returns the person's files and folders that undo could not bring back. A project without a
    /// baseline is named whole.
    pub fn uncovered(&self) -> Vec<PathBuf> {
        self.coverage.lock().uncovered.clone()
    }

    /// Returns when all that has been observed is in the journal. The history goes on.
    pub fn catch_up(&self) {
        self.ask(Request::CatchUp);
    }

    /// Ends the history, and returns a summary of what changed. Every event must have been observed.
    pub fn finish(&self) -> Option<String> {
        self.ask(Request::Finish).flatten()
    }

    fn ask<T>(&self, request: fn(mpsc::Sender<T>) -> Request) -> Option<T> {
        let (reply, answer) = mpsc::channel();
        self.inbox.request(request(reply));
        answer.recv().ok()
    }
}

impl Observer for History {
    fn observe(&self, event: &Event) {
        self.inbox.observe(event);
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.inbox.request(Request::Stop);
    }
}

struct CloseOnExit(Arc<Inbox>);

impl Drop for CloseOnExit {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Lets `History::start` return.
fn report_start(ready: &mpsc::Sender<Result<()>>, outcome: Result<()>) {
    // Only the first report has a listener.
    let _ = ready.send(outcome);
}

/// Runs the recorder's thread. While the store cannot be opened, it tries again from time to time.
fn record(mut setup: Setup, session: &SessionInfo, ready: &mpsc::Sender<Result<()>>) -> Result<()> {
    let account = &session.account;
    account.act(|| {
        for root in &mut setup.header.projects {
            root.0 = root.0.canonicalize().unwrap_or_else(|_| root.0.clone());
            setup
                .git_folders
                .extend(folders::above(&root.0).map(|found| folders::common(&found.git)));
        }
    })?;
    let mut late = false;
    loop {
        let opened = match setup.store.create_for(account) {
            Ok(()) => {
                let tell = setup.hooks.teller();
                account.act(|| {
                    let mut recorder = Recorder::open(setup)?;
                    recorder.begin();
                    if late {
                        tell("undo is saving again, from the project as it is now".into());
                    }
                    report_start(ready, Ok(()));
                    recorder.run();
                    Ok(())
                })?
            }
            Err(error) => Err(Box::new((setup, error))),
        };
        let Err(failed) = opened else { return Ok(()) };
        setup = failed.0;
        let reason = failure(&setup.store, &failed.1);
        setup.hooks.tell_failure(&reason);
        let uncovered = setup.header.projects.iter().map(|root| root.0.clone()).collect();
        let mut coverage = setup.coverage.lock();
        (coverage.uncovered, coverage.failure) = (uncovered, Some(reason));
        drop(coverage);
        report_start(ready, Ok(()));
        late = true;
        if !idle(&mut setup) {
            return Ok(());
        }
    }
}

/// Discards events for a while. Returns whether the session goes on.
fn idle(setup: &mut Setup) -> bool {
    let until = Instant::now() + Duration::from_secs(10);
    while let Some(left) = until.checked_duration_since(Instant::now()) {
        let waker = PollFd::new(&setup.inbox.waker, PollFlags::IN);
        // An interrupted wait only makes this loop look at the inbox early.
        let _ = poll(&mut [waker], left.try_into().ok().as_ref());
        let mail = setup.inbox.take();
        setup
            .header
            .projects
            .extend(mail.projects.into_iter().chain(mail.new_worktrees).map(StoredPath));
        if mail.requests.iter().any(|request| matches!(request, Request::Finish(_) | Request::Stop))
        {
            return false;
        }
    }
    true
}
