//! Finds the session that a person means.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use guard_sys::account::Account;
use guard_sys::clock::timestamp;
use guard_sys::state;
use jiff::Timestamp;

use crate::clock::JournalClock;
use crate::error::{Error, Result};
use crate::journal::Header;
use crate::moment::Moment;
use crate::path_state::Nanos;
use crate::store::{Store, StoredSession};

/// Holds the recorded sessions that the caller can read.
pub struct Catalog {
    /// The newest comes first.
    pub(crate) sessions: Vec<RecordedSession>,
    cwd: PathBuf,
    invoking_uid: u32,
}

/// Describes a session that has a history.
#[derive(Clone, Debug)]
pub struct SessionSummary {
    /// The session has this id.
    pub id: String,
    /// It began at this time.
    pub started: Timestamp,
    /// These are its projects, with the main one first.
    pub projects: Vec<PathBuf>,
    /// It ran this command. The text is empty for a session that guarded a cgroup.
    pub command: String,
}

impl SessionSummary {
    /// Returns the folder to which shown paths are relative.
    pub fn main_project(&self) -> &Path {
        self.projects.first().map_or(Path::new("/"), PathBuf::as_path)
    }
}

/// A session in its owner's store.
#[derive(Clone)]
pub struct RecordedSession {
    pub owner: Account,
    pub store: Store,
    pub stored: StoredSession,
    pub header: Header,
}

impl RecordedSession {
    pub fn projects(&self) -> impl Iterator<Item = &Path> {
        self.header.projects.iter().map(|root| root.0.as_path())
    }

    pub fn summary(&self) -> SessionSummary {
        SessionSummary {
            id: self.header.id.clone(),
            started: timestamp(self.header.started),
            projects: self.projects().map(Path::to_owned).collect(),
            command: self.header.command.clone(),
        }
    }

    /// The journal's clock, with what has happened to the wall clock since it was last written.
    pub fn clock(&self) -> Result<JournalClock> {
        let mut clock = JournalClock::default();
        for entry in self.owner.act(|| self.stored.entries())?? {
            clock.apply(&entry);
        }
        for entry in clock.news(&*self.store.machine) {
            clock.apply(&entry);
        }
        Ok(clock)
    }

    /// The wall clock.
    pub fn wall_time(&self) -> Nanos {
        self.store.machine.wall_time()
    }

    fn holds(&self, path: &Path) -> bool {
        self.projects().any(|root| path.starts_with(root))
    }

    pub fn shares_a_project_with(&self, other: &Self) -> bool {
        self.owner.uid == other.owner.uid && other.projects().any(|root| self.holds(root))
    }
}

impl Catalog {
    /// Lists the caller's own sessions, or for root everybody's.
    pub fn read() -> Result<Self> {
        let invoking = Account::invoking()?;
        let mut stores = Vec::new();
        if rustix::process::geteuid().is_root() {
            let users = Path::new(state::LASTING).join("users").read_dir().into_iter().flatten();
            let uids = users.filter_map(|user| user.ok()?.file_name().to_str()?.parse().ok());
            stores.extend(uids.filter_map(|uid| Some((owner_of(uid)?, Store::of_user(uid)))));
        } else {
            stores.push((invoking.clone(), Store::of_user(invoking.uid)));
        }
        // The agent may have deleted the folder that the person's shell is in.
        let cwd = std::env::current_dir().ok().or_else(|| std::env::var_os("PWD").map(Into::into));
        Self::of(stores, cwd.unwrap_or_default(), invoking.uid)
    }

    /// Returns the sessions, newest first.
    pub fn sessions(&self) -> Vec<SessionSummary> {
        self.sessions.iter().map(RecordedSession::summary).collect()
    }

    pub(crate) fn of(
        stores: Vec<(Account, Store)>,
        cwd: PathBuf,
        invoking_uid: u32,
    ) -> Result<Self> {
        let mut sessions = Vec::new();
        for (owner, store) in stores {
            let session = |stored: StoredSession| {
                let header = stored.header()?;
                Some(RecordedSession { owner: owner.clone(), store: store.clone(), stored, header })
            };
            let list = || store.sessions().map(|all| all.into_iter().filter_map(session).collect());
            let listed: std::io::Result<Vec<RecordedSession>> = owner.act(list)?;
            match listed {
                Ok(listed) => sessions.extend(listed),
                Err(error) if owner.uid == invoking_uid => {
                    return Err(Error::UnreadableStore { folder: store.folder, cause: error });
                }
                // One user's broken store must not hide the others from root.
                Err(_) => {}
            }
        }
        sessions.sort_by_key(|session| std::cmp::Reverse(session.stored.rank));
        Ok(Self { sessions, cwd, invoking_uid })
    }

    /// The session with this id; else the latest one of the first path's project or of the current
    /// one; else the latest of all.
    pub(crate) fn choose(&self, id: Option<&str>, paths: &[PathBuf]) -> Result<&RecordedSession> {
        let all = || self.sessions.iter();
        if let Some(id) = id {
            let named: Vec<_> = all().filter(|session| session.header.id.starts_with(id)).collect();
            return match named[..] {
                [session] => Ok(session),
                [] => Err(Error::NoSuchSession(id.to_owned())),
                _ => Err(Error::AmbiguousSession(id.to_owned())),
            };
        }
        let latest_in = |place: &Path| all().find(|session| session.holds(place));
        let is_callers = |session: &&RecordedSession| {
            self.invoking_uid != 0 && session.owner.uid == self.invoking_uid
        };
        paths
            .first()
            .and_then(|path| latest_in(&self.absolute(path)))
            .or_else(|| latest_in(&self.cwd))
            .or_else(|| all().find(is_callers))
            .or_else(|| all().next())
            .ok_or(Error::NoHistory)
    }

    /// The id of the project's session before `latest`. A person who finds nothing in `latest` may
    /// mean that one, because the agent was started again meanwhile.
    pub(crate) fn earlier_id(&self, latest: &RecordedSession) -> Option<String> {
        self.before(latest).next().map(|session| session.header.id.clone())
    }

    /// The earlier sessions of its project, newest first.
    fn before<'a>(
        &'a self,
        latest: &'a RecordedSession,
    ) -> impl Iterator<Item = &'a RecordedSession> {
        self.sessions.iter().filter(|session| {
            session.stored.rank < latest.stored.rank && session.shares_a_project_with(latest)
        })
    }

    /// Of the sessions in `latest`'s project, the one that was last started at `moment`, or else the
    /// first; and those after it.
    pub(crate) fn reaching_back<'a>(
        &'a self,
        latest: &'a RecordedSession,
        moment: &Moment,
    ) -> Result<(&'a RecordedSession, Vec<&'a RecordedSession>)> {
        let (mut chosen, mut later) = (latest, Vec::new());
        for session in self.before(latest) {
            if !moment.is_before_start(&chosen.clock()?, chosen.wall_time()) {
                break;
            }
            later.push(std::mem::replace(&mut chosen, session));
        }
        Ok((chosen, later))
    }

    /// Symlinks are followed on the way to a project but never inside one, where the agent may have
    /// planted them and where the path need not exist any more.
    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        let mut absolute = PathBuf::new();
        for component in self.cwd.join(path).components() {
            let inside = self.sessions.iter().any(|session| session.holds(&absolute));
            match component {
                Component::ParentDir => {
                    absolute.pop();
                }
                other => absolute.push(other),
            }
            if !inside && !self.sessions.iter().any(|session| session.holds(&absolute)) {
                absolute = absolute.canonicalize().unwrap_or(absolute);
            }
        }
        absolute
    }
}

/// A store outlives its user's passwd entry, and in a container there may never have been one.
fn owner_of(uid: u32) -> Option<Account> {
    let gid = Store::of_user(uid).folder.symlink_metadata().ok()?.gid();
    let (groups, home, shell) = Default::default();
    Some(Account::with_uid(uid).unwrap_or(Account {
        name: uid.to_string(),
        uid,
        gid,
        groups,
        home,
        shell,
    }))
}
