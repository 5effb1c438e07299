//! Which sessions a request is about. A caller gets only those that it may act for.

use std::path::Path;
use std::sync::Arc;

use guard_protocol::{Choice, Peer};
use guard_sys::process;

use super::registry::Registry;
use super::request_error::RequestError;
use crate::session::Session;

pub struct Chooser<'a> {
    pub registry: &'a Registry,
    pub peer: &'a Peer,
}

impl Chooser<'_> {
    /// Oldest first.
    pub fn all(&self) -> Vec<Arc<Session>> {
        let mut sessions = self.registry.all();
        sessions.retain(|session| self.peer.acts_for(session.core.info.account.uid));
        sessions
    }

    pub fn named(&self, id: &str) -> Result<Arc<Session>, RequestError> {
        let found = self.all().into_iter().find(|session| session.core.info.id == id);
        found.ok_or_else(|| RequestError::NoSuchSession(id.to_owned()))
    }

    pub fn guarding(&self, cgroup: &Path) -> Result<Arc<Session>, RequestError> {
        let found = self.all().into_iter().rfind(|session| session.core.cgroup.folder == cgroup);
        found.ok_or_else(|| RequestError::NotGuarded(cgroup.to_owned()))
    }

    /// The sessions of the project that holds this folder.
    pub fn around(&self, folder: &Path) -> Vec<Arc<Session>> {
        let mut sessions = self.all();
        sessions
            .retain(|session| session.core.info.projects.iter().any(|top| folder.starts_with(top)));
        sessions
    }

    /// By id or cgroup, else those of the project around the caller's folder.
    pub fn chosen(&self, choice: &Choice) -> Result<Vec<Arc<Session>>, RequestError> {
        Ok(match (&choice.session, &choice.cgroup) {
            (Some(id), _) => vec![self.named(id)?],
            (None, Some(cgroup)) => vec![self.guarding(cgroup)?],
            (None, None) => self.around(&choice.cwd),
        })
    }

    pub fn chosen_or_all(&self, choice: &Choice) -> Result<Vec<Arc<Session>>, RequestError> {
        let chosen = self.chosen(choice)?;
        Ok(if chosen.is_empty() { self.all() } else { chosen })
    }

    /// The session with this id, if the caller's parent is its `run`.
    pub fn started_by_parent(&self, id: &str) -> Result<Arc<Session>, RequestError> {
        let (session, parent) = (self.named(id)?, process::parent(self.peer.process.pid));
        let core = &session.core;
        let is_owners = core.has_owner() && core.owner.as_ref().map(|owner| owner.pid) == parent;
        if is_owners && core.origin.owns_cgroup() {
            Ok(session)
        } else {
            Err(RequestError::NotTheAgent)
        }
    }
}
