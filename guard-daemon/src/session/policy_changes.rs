//! Changes to the policy of a running session: reloads and grants, and its copy for the next session.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use guard_policy::{Class, Place, PlaceKind};
use guard_protocol::SessionPlan;
use guard_protocol::event::What;
use guard_sys::rights::{UserRights, as_user};
use guard_sys::text::inert_path;
use parking_lot::Mutex;

use super::core::Core;
use super::fence::SessionFence;
use super::hook_watch::HookWatch;
use super::network::SessionNetwork;
use super::relay::SessionRelay;
use super::rules::Rules;
use super::secrets::SecretWatch;
use crate::Error;

/// What is said of a session whose policy files are all left out.
pub const ONLY_BUILT_IN: &str = "only the built-in packs are in force";

pub struct PolicyChanges {
    core: Arc<Core>,
    fence: Arc<SessionFence>,
    network: Arc<SessionNetwork>,
    secrets: Arc<SecretWatch>,
    hook_watch: Arc<HookWatch>,
    pub(super) relay: Arc<SessionRelay>,
    error: Mutex<Option<String>>,
}

impl PolicyChanges {
    pub(super) fn new(
        core: Arc<Core>,
        fence: Arc<SessionFence>,
        network: Arc<SessionNetwork>,
        secrets: Arc<SecretWatch>,
        hook_watch: Arc<HookWatch>,
        relay: Arc<SessionRelay>,
    ) -> Self {
        Self { core, fence, network, secrets, hook_watch, relay, error: Mutex::default() }
    }

    /// Why the policy files are not in force as they are written.
    pub fn error(&self) -> Option<String> {
        self.error.lock().clone()
    }

    /// Reads the policy files again. After an error the earlier policy stays in force.
    pub fn reload(&self, by: u32) -> Result<(), Error> {
        let outcome = self.replace_rules();
        let description = match &outcome {
            Ok(()) => "policy reloaded".to_owned(),
            Err(why) => format!("policy not reloaded: {why}"),
        };
        *self.error.lock() = outcome.as_ref().err().map(Error::to_string);
        self.core.emit(What::PolicyChanged { description, by: Some(by) });
        outcome
    }

    /// For a session that had to start without some of its policy files. `outcome` says which.
    pub fn report_broken(&self, outcome: &str, error: &Error) {
        let description = format!("{outcome}: {error}");
        log::error!("session {}: {description}", self.core.info.id);
        *self.error.lock() = Some(description.clone());
        self.core.notify("A policy is broken", description.clone());
        self.core.emit(What::PolicyChanged { description, by: None });
    }

    fn replace_rules(&self) -> Result<(), Error> {
        let (plan, rights) = self.core.saved(|saved| (saved.plan.clone(), saved.policy_rights()));
        let sources = plan.sources.read_again_with(&rights)?;
        let rules = Rules::new(&SessionPlan { sources: sources.clone(), ..plan })?;
        let earlier = self.core.replace_rules(Arc::new(rules));
        if let Err(error) = self.tell_kernel() {
            self.core.replace_rules(earlier);
            self.tell_kernel()?;
            return Err(error);
        }
        self.core.amend(|saved| saved.plan.sources = sources);
        self.keep_copy();
        // A person may have changed the hooks on purpose.
        Ok(as_user(&self.core.info.account, |rights| self.hook_watch.accept_all(rights))?)
    }

    fn tell_kernel(&self) -> Result<(), Error> {
        self.core.host.respect_policy(self.core.cgroup.id);
        self.network.follow_policy()?;
        self.relay.follow_policy();
        as_user(&self.core.info.account, |rights| {
            self.secrets.refresh(rights);
            self.fence.replace(rights)
        })?
    }

    /// Stores the projects' policies where the session cannot take them from the next one.
    pub fn keep_copy(&self) {
        let sources = self.core.saved(|saved| saved.plan.sources.clone());
        if let Err(error) = self.as_user(|| sources.keep()) {
            let text = format!("the project's rules are not kept for the next session: {error}");
            log::warn!("session {}: {text}", self.core.info.id);
            self.core.notice(text);
        }
    }

    /// Drops the stored policy of a project, if its files are as they were.
    pub fn drop_copy(&self, project: &Path) {
        let sources = self.core.saved(|saved| saved.plan.sources.clone());
        if let Err(error) = self.as_user(|| sources.drop_kept_if_unchanged(project)) {
            log::warn!("session {}: {error}", self.core.info.id);
        }
    }

    fn as_user(
        &self,
        work: impl FnOnce() -> Result<(), guard_policy::Error> + Send,
    ) -> Result<(), Error> {
        Ok(as_user(&self.core.info.account, |_| work())??)
    }

    /// Opens what a path leads to for the rest of the session. Returns its real path.
    pub fn grant(&self, path: &Path, by: u32) -> Result<PathBuf, Error> {
        as_user(&self.core.info.account, |rights| {
            let path = self
                .core
                .view_of(std::process::id())
                .on_host(path, true)
                .unwrap_or(path.to_owned());
            self.open_path(&path, by, rights).map(|()| path)
        })?
    }

    /// Opens this very path for the rest of the session.
    pub(super) fn open_path(&self, path: &Path, by: u32, rights: &UserRights) -> Result<(), Error> {
        let core = &self.core;
        if matches!(core.workspace.class(path), Class::Protected | Class::Hidden) {
            return Err(Error::Sealed(path.to_owned()));
        }
        core.workspace.add_place(Place::new(path.to_owned(), PlaceKind::Writable));
        self.fence.replace(rights)?;
        core.amend(|saved| saved.grants.push(path.to_owned()));
        let description = format!("granted {}", inert_path(path));
        core.emit(What::PolicyChanged { description, by: Some(by) });
        Ok(())
    }
}
