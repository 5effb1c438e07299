//! Guards the cgroups that the config names, whenever they exist.

use std::collections::{BTreeMap, HashSet};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use guard_kernel::gate::{Answer, Ticket};
use guard_policy::{Options, Person, PolicyRights, Sources};
use guard_protocol::{SessionOrigin, SessionPlan};
use guard_sys::account::Account;
use guard_sys::cgroup::{self, Cgroup, Name};
use guard_sys::process::is_ready;
use guard_sys::waker::Waker;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::lifecycle;
use super::request_error::RequestError;
use super::state::Controller;
use crate::Error;
use crate::config::{Config, Guard};
use crate::saved::SavedSession;
use crate::session::{ONLY_BUILT_IN, Rules};

pub struct CgroupWatcher {
    controller: &'static Controller,
    /// It watches every cgroup for the making of children.
    inotify: OwnedFd,
    /// It is held during each look at the cgroups.
    wanted: Mutex<Wanted>,
    /// The execs that wait at the gate in a cgroup that may be new.
    waiting: Mutex<Vec<Ticket>>,
    waker: Waker,
    /// Why the config, or the cgroup with this name, is not in force as written.
    problems: Mutex<BTreeMap<Option<PathBuf>, String>>,
}

#[derive(Default)]
struct Wanted {
    guards: Vec<(Name, Guard)>,
    /// The cgroups that have had their turn, so that one that root detached stays so until a reload.
    seen: HashSet<u64>,
}

impl CgroupWatcher {
    pub fn new(controller: &'static Controller) -> std::io::Result<Self> {
        Ok(Self {
            controller,
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            wanted: Mutex::default(),
            waiting: Mutex::default(),
            waker: Waker::new()?,
            problems: Mutex::default(),
        })
    }

    pub fn problems(&self) -> Vec<String> {
        self.problems.lock().values().cloned().collect()
    }

    /// Reads the config again. After an error the earlier one stays in force.
    pub fn reload(&self) -> Result<(), Error> {
        let outcome = Config::read().map(|config| *self.controller.config.write() = config);
        self.start_over();
        if let Err(error) = &outcome {
            self.problems.lock().insert(None, error.to_string());
        }
        outcome
    }

    /// Follows the present config. Returns when the cgroups that exist now are guarded.
    pub fn start_over(&self) {
        let (controller, wanted) = (self.controller, &mut *self.wanted.lock());
        let config = controller.config.read().clone();
        *wanted = Wanted::default();
        self.problems.lock().clear();
        for guard in config.guard.iter().filter(|_| controller.is_service) {
            match Name::parse(&guard.cgroup) {
                Ok(name) => wanted.guards.push((name, guard.clone())),
                Err(error) => self.complain(guard.cgroup.clone(), &error.into()),
            }
        }
        let names: Vec<Name> = wanted.guards.iter().map(|(name, _)| name.clone()).collect();
        for session in controller.registry.all() {
            let is_named = names.iter().any(|name| name.matches(&session.core.cgroup.folder));
            if controller.is_service
                && session.core.origin == SessionOrigin::Configured
                && !is_named
            {
                lifecycle::end(controller, &session);
            }
        }
        controller
            .gate
            .configure(|awaited, wait| (*awaited, *wait) = (names, config.restart_wait()));
        lifecycle::follow_sessions(controller);
        self.look(wanted);
    }

    /// Lets an exec go on once its cgroup has had its turn. If that is guarded then, the kernel
    /// stops the program for want of a token, and it is judged late.
    pub fn pass_on_when_guarded(&self, ticket: Ticket) {
        self.waiting.lock().push(ticket);
        self.waker.wake();
    }

    /// Looks at the cgroups whenever one has been made.
    pub fn serve(&self) {
        loop {
            self.waker.reset();
            // Their cgroups were made before they came, so this look covers them.
            let tickets = std::mem::take(&mut *self.waiting.lock());
            let mut wanted = self.wanted.lock();
            if is_ready(self.inotify.as_fd(), PollFlags::IN, Duration::ZERO) {
                self.look(&mut wanted);
            }
            drop(wanted);
            for ticket in tickets {
                ticket.answer(Answer::PassOn);
            }
            let mut polled = [
                PollFd::new(&self.inotify, PollFlags::IN),
                PollFd::new(&self.waker, PollFlags::IN),
            ];
            // An interruption only leads to another turn.
            let _ = poll(&mut polled, None);
        }
    }

    fn complain(&self, name: PathBuf, error: &RequestError) {
        let problem = format!("{} is not guarded: {error}", name.display());
        log::error!("{problem}");
        self.problems.lock().insert(Some(name), problem);
    }

    fn look(&self, wanted: &mut Wanted) {
        while rustix::io::read(&self.inotify, &mut [0; 4096]).is_ok() {}
        let Some(root) = cgroup::root().ok().filter(|_| !wanted.guards.is_empty()) else { return };
        let mut present = HashSet::new();
        for folder in self.watch_all(root) {
            let Some((_, guard)) = wanted.guards.iter().find(|(name, _)| name.matches(&folder))
            else {
                continue;
            };
            let Ok(cgroup) = Cgroup::open(&folder) else { continue };
            present.insert(cgroup.id);
            if wanted.seen.contains(&cgroup.id) {
                continue;
            }
            self.problems.lock().remove(&Some(folder.clone()));
            if let Err(error) = adopt(self.controller, guard, cgroup.clone())
                && cgroup.exists()
            {
                self.complain(folder, &error);
            }
        }
        wanted.seen = present;
    }

    /// Returns all cgroups. Each is watched before it is listed, so that no child is missed.
    fn watch_all(&self, root: &Path) -> Vec<PathBuf> {
        let (mut folders, mut next) = (vec![root.to_owned()], 0);
        while let Some(folder) = folders.get(next) {
            if let Err(error) =
                inotify::add_watch(&self.inotify, folder, WatchFlags::CREATE | WatchFlags::ONLYDIR)
            {
                log::debug!("cannot watch {}: {error}", folder.display());
            }
            let entries = folder.read_dir().into_iter().flatten().flatten();
            let children =
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(children.map(|entry| entry.path()));
            next += 1;
        }
        folders
    }
}

fn adopt(
    controller: &'static Controller,
    guard: &Guard,
    cgroup: Cgroup,
) -> Result<(), RequestError> {
    let plan = plan_of(guard)?;
    let settings = |plan: &SessionPlan| {
        serde_json::json!([
            plan.account.uid,
            plan.sources.options(),
            plan.mode,
            plan.on_deny,
            plan.ask_timeout
        ])
    };
    let current = controller.registry.of_cgroup(cgroup.id);
    if let Some(session) = &current
        && (session.core.origin != SessionOrigin::Configured
            || session.core.saved(|saved| settings(&saved.plan)) == settings(&plan))
    {
        return Ok(());
    }
    let rights = PolicyRights::new(&plan.account, None);
    let compiled = |sources: Result<Sources, guard_policy::Error>| {
        let plan = SessionPlan { sources: sources?, ..plan.clone() };
        Rules::new(&plan).map(|_| plan)
    };
    let (plan, broken) = match compiled(plan.sources.read_again_with(&rights)) {
        Ok(whole) => (whole, None),
        Err(error) if current.is_some() => {
            log::error!("{} keeps its earlier settings: {error}", cgroup.folder.display());
            return Ok(());
        }
        // An agent can break the project's file, and must not shed any rules that way.
        Err(error) => match compiled(plan.sources.read_without_project(&rights)) {
            Ok(rest) => (rest, Some(("the project's present policy is not in force", error))),
            Err(_) => (plan, Some((ONLY_BUILT_IN, error))),
        },
    };
    let saved = SavedSession::new(cgroup, SavedSession::new_id(), plan, true, None);
    let session = lifecycle::start(controller, saved, None)?;
    if let Some((outcome, error)) = &broken {
        session.policy.report_broken(outcome, error);
    }
    Ok(())
}

/// A plan with the built-in packs alone.
fn plan_of(guard: &Guard) -> Result<SessionPlan, guard_sys::Error> {
    let account = match &guard.user {
        Some(name) => Account::named(name)?,
        None => {
            let project = guard.project.metadata();
            Account::with_uid(
                project.map_err(guard_sys::Error::of_file("find", &guard.project))?.uid(),
            )?
        }
    };
    let projects = [&guard.project].into_iter().chain(&guard.more_projects);
    let options = Options {
        projects: projects.map(|path| guard_policy::real_path(path, true)).collect(),
        policy_files: guard.policy.iter().cloned().collect(),
        profile: guard.profile,
        default: guard.default,
        ..Options::default()
    };
    Ok(SessionPlan {
        origin: SessionOrigin::Configured,
        cgroup: None,
        sources: Sources::built_in(&options, &Person::of(&account)),
        account,
        invoker: None,
        mode: guard.mode,
        on_deny: guard.on_deny,
        ask_timeout: guard.ask_timeout,
        command: Vec::new(),
        program_folders: Vec::new(),
    })
}
