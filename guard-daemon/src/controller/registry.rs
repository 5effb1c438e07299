//! Which cgroups have a session, or are about to get one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use guard_common::session::MAX_SESSIONS;
use guard_protocol::SessionOrigin;
use guard_sys::cgroup::Cgroup;
use parking_lot::{Mutex, MutexGuard, RwLock};

use super::request_error::RequestError;
use crate::saved::SavedSession;
use crate::session::Session;

const MOST_SESSIONS_OF_A_USER: usize = 128;

#[derive(Default)]
pub struct Registry {
    /// The sessions by the ids of their cgroups. The collector reads it, so it is never held during I/O.
    sessions: RwLock<HashMap<u64, Arc<Session>>>,
    admissions: Mutex<Admissions>,
}

/// While this is locked, no session is admitted and the controller does not end by itself.
#[derive(Default)]
pub struct Admissions {
    /// The cgroups of sessions that are being prepared, each with its user.
    pub reserved: Vec<(Cgroup, u32)>,
    /// How many requests and other tasks keep the controller from ending.
    pub busy: usize,
}

impl Registry {
    pub fn of_cgroup(&self, cgroup: u64) -> Option<Arc<Session>> {
        self.sessions.read_recursive().get(&cgroup).cloned()
    }

    /// The session that guards the cgroup with this folder, or one above it.
    pub fn around(&self, folder: &Path) -> Option<Arc<Session>> {
        let holds = |cgroup: &Cgroup| folder.starts_with(&cgroup.folder) && cgroup.exists();
        self.all().into_iter().find(|session| holds(&session.core.cgroup))
    }

    /// Oldest first.
    pub fn all(&self) -> Vec<Arc<Session>> {
        let mut sessions: Vec<_> = self.sessions.read_recursive().values().cloned().collect();
        sessions.sort_by_key(|session| session.core.info.started);
        sessions
    }

    /// Whether the cgroup with this id has a session, or is about to get one.
    pub fn serves(&self, cgroup: u64) -> bool {
        let is_reserved = self.admissions().reserved.iter().any(|(other, _)| other.id == cgroup);
        is_reserved || self.of_cgroup(cgroup).is_some()
    }

    /// From now on the kernel's events for its cgroup go to this session.
    pub fn insert(&self, session: &Arc<Session>) {
        self.sessions.write().insert(session.core.cgroup.id, session.clone());
    }

    pub fn remove(&self, session: &Arc<Session>) {
        self.sessions.write().retain(|_, other| !Arc::ptr_eq(other, session));
    }

    pub fn admissions(&self) -> MutexGuard<'_, Admissions> {
        self.admissions.lock()
    }

    /// Claims the cgroup for a session that is yet to begin. Returns the session that it replaces.
    pub fn reserve(
        &self,
        admissions: &mut Admissions,
        saved: &SavedSession,
    ) -> Result<Option<Arc<Session>>, RequestError> {
        let (wanted, uid) = (&saved.cgroup, saved.plan.account.uid);
        let gives_way = |Session { core, .. }: &Session| match core.origin {
            SessionOrigin::Attach => {
                !core.has_owner() && (saved.by_root || core.info.account.uid == uid)
            }
            origin => origin == SessionOrigin::Configured && saved.plan.origin == origin,
        };
        let predecessor = self.of_cgroup(wanted.id).filter(|session| gives_way(session));
        let mut others = admissions.reserved.clone();
        for session in self.all() {
            if predecessor.is_none() || session.core.cgroup != *wanted {
                others.push((session.core.cgroup.clone(), session.core.info.account.uid));
            }
        }
        if let Some((other, _)) =
            others.iter().find(|(other, _)| other.overlaps(wanted) && other.exists())
        {
            return Err(RequestError::Nested(other.folder.clone()));
        }
        if others.len() >= MAX_SESSIONS as usize {
            return Err(RequestError::TooManySessions("machine", MAX_SESSIONS as usize));
        }
        if others.iter().filter(|(_, user)| *user == uid).count() >= MOST_SESSIONS_OF_A_USER {
            return Err(RequestError::TooManySessions("user", MOST_SESSIONS_OF_A_USER));
        }
        admissions.reserved.push((wanted.clone(), uid));
        Ok(predecessor)
    }
}
