//! The policy in force in a session, and changes to it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use guard_policy::{Class, Place, PlaceKind, Policy, Response};

use super::Session;
use crate::control::Plan;
use crate::event::What;
use crate::gate::program::{Installed, Program};
use crate::process::rights::as_user;
use crate::text::inert_path;

const DEFAULT_ASK_TIMEOUT: u64 = 60;
/// What is said of a session whose policy files are all left out.
pub const ONLY_BUILT_IN: &str = "only the built-in packs are in force";

pub struct Rules {
    pub policy: Policy,
    pub on_deny: Response,
    /// In seconds.
    pub ask_timeout: u64,
    program_folders: Vec<PathBuf>,
    installed: OnceLock<Installed>,
}

impl Rules {
    pub fn new(plan: &Plan) -> Result<Self> {
        let policy = Policy::new(&plan.sources)?;
        let settings = policy.settings();
        Ok(Self {
            on_deny: plan.on_deny.or(settings.on_deny).unwrap_or(Response::Block),
            ask_timeout: plan.ask_timeout.or(settings.ask_timeout).unwrap_or(DEFAULT_ASK_TIMEOUT),
            program_folders: plan.program_folders.clone(),
            installed: OnceLock::new(),
            policy,
        })
    }

    /// The first call reads the disk, and must have the user's rights.
    pub fn installed(&self) -> &Installed {
        self.installed.get_or_init(|| {
            Installed::find(&self.program_folders, |name| self.policy.has_rules_for(name))
        })
    }
}

impl Session {
    pub fn rules(&self) -> Arc<Rules> {
        self.rules.read().clone()
    }

    /// Whether a program of this name can get a verdict other than allow.
    pub fn watches(&self, name: &[u8]) -> bool {
        self.phases.as_ref().is_some_and(|it| it.watches_commands)
            || self.rules().policy.watches(name)
    }

    /// The names under which even an exempt program must be judged.
    pub fn watched_programs(&self) -> Vec<String> {
        self.rules().policy.watched_programs().unwrap_or_default()
    }

    /// Whether a watched program, under whatever name, has this content.
    pub fn knows_content(&self, program: &Program) -> bool {
        let rules = self.rules();
        match rules.installed.get() {
            Some(installed) => installed.holds(program),
            None => {
                as_user(&self.info.account, || rules.installed().holds(program)).unwrap_or(true)
            }
        }
    }

    /// Reads the policy files again. After an error the earlier policy stays in force.
    pub fn reload(&self, by: Option<u32>) -> Result<()> {
        let outcome = self.replace_rules();
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let description = error
            .as_ref()
            .map_or("policy reloaded".into(), |why| format!("policy not reloaded: {why}"));
        *self.policy_error.lock() = error;
        self.emit(What::PolicyChanged { description, by });
        outcome
    }

    /// For a session that had to start without some of its policy files. `outcome` says which.
    pub fn report_broken_policy(&self, outcome: &str, error: &anyhow::Error) {
        let description = format!("{outcome}: {error:#}");
        log::error!("session {}: {description}", self.info.id);
        *self.policy_error.lock() = Some(description.clone());
        self.notify("A policy is broken".into(), description.clone());
        self.emit(What::PolicyChanged { description, by: None });
    }

    fn replace_rules(&self) -> Result<()> {
        let (record, account) = (self.snapshot(), &self.info.account);
        let sources = record.plan.sources.read_again_with(&record.policy_rights())?;
        let rules = Arc::new(Rules::new(&Plan { sources: sources.clone(), ..record.plan })?);
        let install = |rules: Arc<Rules>| {
            self.workspace.set_policy(&rules.policy);
            let earlier = std::mem::replace(&mut *self.rules.write(), rules);
            self.controller.exemptions.respect(self.controller, self);
            (earlier, as_user(account, || self.replace_fence()).flatten())
        };
        if let (earlier, Err(error)) = install(rules) {
            install(earlier).1?;
            return Err(error);
        }
        self.amend(|record| record.plan.sources = sources);
        self.keep_policy();
        // A person may have changed the hooks on purpose.
        as_user(account, || self.watch_hook_settings())
    }

    /// Stores the projects' policies where the session cannot take them from the next one.
    pub(super) fn keep_policy(&self) {
        let sources = self.record.lock().plan.sources.clone();
        if let Err(error) = as_user(&self.info.account, || Ok(sources.keep()?)).flatten() {
            let text = format!("the project's rules are not kept for the next session: {error:#}");
            self.controller.watchers.notice(&self.info.id, text.clone());
            log::warn!("session {}: {text}", self.info.id);
        }
    }

    /// At the end, drops the stored policy of each project that has no other session and whose
    /// files are as they were.
    pub(super) fn drop_kept_policy(&self) {
        let (sources, account) = (self.record.lock().plan.sources.clone(), &self.info.account);
        let others = |project: &PathBuf| {
            let mut sessions = self.controller.sessions();
            sessions.retain(|other| {
                other.info.id != self.info.id && other.info.projects.contains(project)
            });
            sessions
        };
        for project in self.info.projects.iter().filter(|project| others(project).is_empty()) {
            let dropped = as_user(account, || Ok(sources.drop_kept_if_unchanged(project)?));
            if let Err(error) = dropped.flatten() {
                log::warn!("session {}: {error:#}", self.info.id);
            }
            // A session that began meanwhile has found the copy there, and made none.
            for other in others(project) {
                other.keep_policy();
            }
        }
    }

    /// Opens a path for the rest of the session.
    pub fn grant(&self, path: &Path, by: u32) -> Result<PathBuf> {
        let path = as_user(&self.info.account, || {
            let path =
                self.view_of(std::process::id()).on_host(path, true).unwrap_or(path.to_owned());
            let sealed = matches!(self.workspace.class(&path), Class::Protected | Class::Hidden);
            ensure!(
                !sealed,
                "{} is protected or hidden: only `[files]` in the policy changes that",
                inert_path(&path)
            );
            self.workspace.add_place(Place::new(path.clone(), PlaceKind::Writable));
            self.replace_fence().map(|()| path)
        })??;
        self.amend(|record| record.grants.push(path.clone()));
        self.emit(What::PolicyChanged {
            description: format!("granted {}", inert_path(&path)),
            by: Some(by),
        });
        Ok(path)
    }
}
