//! Guards the cgroups that the config names, whenever they exist.

use std::collections::{BTreeMap, HashSet};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use guard_policy::{Options, Sources};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use parking_lot::{Mutex, RwLock};
use rustix::event::{PollFd, PollFlags, poll};

use super::Controller;
use crate::account::Account;
use crate::cgroup::{self, Cgroup, Name};
use crate::config::Guard;
use crate::control::{Origin, Plan};
use crate::gate::ExecEvent;
use crate::process::{is_ready, rights};
use crate::session::{ONLY_BUILT_IN, PolicyRights, Record, Rules};

/// Further execs in cgroups that are about to be guarded are refused.
const MOST_PARKED: usize = 1024;

pub struct Adopter {
    guards: RwLock<Vec<(Name, Guard)>>,
    /// On every cgroup, for the making of children.
    inotify: Inotify,
    /// While a new cgroup may be unguarded, the execs that wait for it.
    parked: Mutex<Option<Vec<ExecEvent>>>,
    /// Cgroups that have had their turn, so that one that root detached stays so until a reload.
    seen: Mutex<HashSet<u64>>,
    problems: Mutex<BTreeMap<PathBuf, String>>,
    is_active: AtomicBool,
}

impl Adopter {
    pub fn new() -> Result<Self> {
        Ok(Self {
            guards: RwLock::default(),
            inotify: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?,
            parked: Mutex::default(),
            seen: Mutex::default(),
            problems: Mutex::default(),
            is_active: false.into(),
        })
    }

    pub fn is_active(&self) -> bool {
        self.is_active.load(Ordering::SeqCst)
    }

    pub fn problems(&self) -> Vec<String> {
        self.problems
            .lock()
            .iter()
            .map(|(name, why)| format!("{} is not guarded: {why}", name.display()))
            .collect()
    }

    /// Returns when the cgroups that exist now are guarded.
    pub fn start(&'static self, controller: &'static Controller) -> Result<()> {
        self.start_over(controller);
        Ok(rights::spawn("adopter", move || {
            loop {
                let _ = poll(&mut [PollFd::new(&self.inotify, PollFlags::IN)], None);
                self.look(controller, &mut self.seen.lock());
            }
        })?)
    }

    /// Follows a new config.
    pub fn start_over(&self, controller: &'static Controller) {
        if !controller.is_service {
            return;
        }
        let mut seen = self.seen.lock();
        seen.clear();
        self.problems.lock().clear();
        let named = |guard: Guard| {
            let name = Name::parse(&guard.cgroup)
                .inspect_err(|error| self.complain(guard.cgroup.clone(), error));
            Some((name.ok()?, guard))
        };
        let guards: Vec<_> =
            controller.config.read().guard.iter().cloned().filter_map(named).collect();
        for session in controller.sessions().iter().filter(|it| it.origin == Origin::Configured) {
            if !guards.iter().any(|(name, _)| name.matches(&session.cgroup.folder)) {
                controller.end(session);
            }
        }
        self.is_active.store(!guards.is_empty(), Ordering::SeqCst);
        *self.guards.write() = guards;
        controller.settle(None);
        self.look(controller, &mut seen);
    }

    fn complain(&self, name: PathBuf, error: &anyhow::Error) {
        log::error!("{} is not guarded: {error:#}", name.display());
        self.problems.lock().insert(name, format!("{error:#}"));
    }

    /// Keeps an exec from a cgroup that the config names and that has no session yet. Any other
    /// comes back. It runs on the gate's thread.
    pub fn intercept(&self, controller: &Controller, event: ExecEvent) -> Option<ExecEvent> {
        if !self.is_active() {
            return Some(event);
        }
        let mut parked = self.parked.lock();
        if parked.is_none() && !is_ready(self.inotify.as_fd(), PollFlags::IN, Duration::ZERO) {
            return Some(event);
        }
        let folder = cgroup::of_process(event.thread).unwrap_or_default();
        let is_named = self
            .guards
            .read()
            .iter()
            .any(|(name, _)| folder.ancestors().any(|it| name.matches(it)));
        if !is_named {
            return Some(event);
        }
        match parked.get_or_insert_default() {
            events if events.len() < MOST_PARKED => events.push(event),
            _ => controller.gate.refuse(&event),
        }
        None
    }

    fn look(&self, controller: &'static Controller, seen: &mut HashSet<u64>) {
        self.parked.lock().get_or_insert_default();
        while self.inotify.read_events().is_ok() {}
        let guards = self.guards.read().clone();
        let watch = |folder: &std::path::Path| {
            _ = self.inotify.add_watch(folder, AddWatchFlags::IN_CREATE | AddWatchFlags::IN_ONLYDIR)
        };
        let folders = cgroup::root()
            .ok()
            .filter(|_| !guards.is_empty())
            .map(|root| cgroup::walk(root, watch));
        let mut present = HashSet::new();
        for folder in folders.into_iter().flatten() {
            let Some((_, guard)) = guards.iter().find(|(name, _)| name.matches(&folder)) else {
                continue;
            };
            let Ok(cgroup) = Cgroup::open(&folder) else { continue };
            present.insert(cgroup.id);
            if !seen.contains(&cgroup.id) {
                match adopt(controller, guard, cgroup.clone()) {
                    Err(error) if cgroup.exists() => self.complain(folder, &error),
                    _ => _ = self.problems.lock().remove(&folder),
                }
            }
        }
        *seen = present;
        let mut parked = self.parked.lock();
        // If yet another cgroup has appeared, an exec may be waiting for that one.
        if !is_ready(self.inotify.as_fd(), PollFlags::IN, Duration::ZERO) {
            // The kernel stops each of them for want of a token, and it is judged late.
            parked.take().iter().flatten().for_each(|event| controller.gate.let_go(event));
        }
    }
}

fn adopt(controller: &'static Controller, guard: &Guard, cgroup: Cgroup) -> Result<()> {
    let plan = plan_of(guard)?;
    let settings = |plan: &Plan| {
        serde_json::json!([
            plan.account.uid,
            plan.sources.options(),
            plan.mode,
            plan.on_deny,
            plan.ask_timeout
        ])
    };
    let current = controller.session_of(cgroup.id);
    if current.as_ref().is_some_and(|it| {
        it.origin != Origin::Configured || settings(&it.snapshot().plan) == settings(&plan)
    }) {
        return Ok(());
    }
    let rights = PolicyRights::new(&plan.account, None);
    let compiled = |sources: Result<Sources, guard_policy::Error>| {
        let plan = Plan { sources: sources?, ..plan.clone() };
        Rules::new(&plan).map(|_| plan)
    };
    let (plan, broken) = match compiled(plan.sources.read_again_with(&rights)) {
        Ok(whole) => (whole, None),
        Err(error) if current.is_some() => {
            log::error!("{} keeps its earlier settings: {error:#}", cgroup.folder.display());
            return Ok(());
        }
        // An agent can break the project's file, and must not shed any rules that way.
        Err(error) => match compiled(plan.sources.read_without_project(&rights)) {
            Ok(rest) => (rest, Some(("the project's present policy is not in force", error))),
            Err(_) => (plan, Some((ONLY_BUILT_IN, error))),
        },
    };
    let session = controller
        .start(Record::new(super::starting::new_id(), cgroup, plan, true, None), false)?;
    if let Some((outcome, error)) = &broken {
        session.report_broken_policy(outcome, error);
    }
    Ok(())
}

/// With the built-in packs alone.
fn plan_of(guard: &Guard) -> Result<Plan> {
    let owner = || {
        Account::with_uid(
            guard.project.metadata().with_context(|| guard.project.display().to_string())?.uid(),
        )
    };
    let account = guard.user.as_deref().map_or_else(owner, Account::named)?;
    let projects = [&guard.project]
        .into_iter()
        .chain(&guard.more_projects)
        .map(|it| guard_policy::real_path(it, true));
    let options = Options {
        projects: projects.collect(),
        policy_files: guard.policy.iter().cloned().collect(),
        profile: guard.profile,
        default: guard.default,
        ..Options::default()
    };
    Ok(Plan {
        origin: Origin::Configured,
        cgroup: None,
        sources: Sources::built_in(&options, &account.person()),
        account,
        invoker: None,
        mode: guard.mode,
        on_deny: guard.on_deny,
        ask_timeout: guard.ask_timeout,
        command: Vec::new(),
        program_folders: Vec::new(),
    })
}
