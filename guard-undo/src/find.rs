//! Finds the session that a person means.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};
use guard_sys::account::Account;
use guard_sys::{state, text};

use super::clock::JournalClock;
use super::entry::Nanos;
use super::journal::Header;
use super::moment::Moment;
use super::store::{Store, StoredSession};

/// The sessions that the caller can read, newest first.
pub struct Catalog {
    pub sessions: Vec<Found>,
    pub cwd: PathBuf,
    invoking_uid: u32,
}

#[derive(Clone)]
pub struct Found {
    pub owner: Account,
    pub store: Store,
    pub stored: StoredSession,
    pub header: Header,
}

impl Found {
    pub fn projects(&self) -> impl Iterator<Item = &Path> {
        self.header.projects.iter().map(|root| root.0.as_path())
    }

    pub fn main_project(&self) -> &Path {
        self.projects().next().unwrap_or(Path::new("/"))
    }

    /// The journal's clock, with what has happened to the wall clock since it was last written.
    pub fn clock(&self) -> Result<JournalClock> {
        let mut clock = JournalClock::default();
        for record in self.owner.act(|| self.stored.records())?? {
            clock.apply(&record);
        }
        for record in clock.news(&*self.store.machine) {
            clock.apply(&record);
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
    /// The caller's own sessions, or for root everybody's.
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

    pub fn of(stores: Vec<(Account, Store)>, cwd: PathBuf, invoking_uid: u32) -> Result<Self> {
        let mut sessions = Vec::new();
        for (owner, store) in stores {
            let found = |stored: StoredSession| {
                let header = stored.header()?;
                Some(Found { owner: owner.clone(), store: store.clone(), stored, header })
            };
            let list = || store.sessions().map(|all| all.into_iter().filter_map(found).collect());
            let listed: std::io::Result<Vec<Found>> = owner.act(list)?;
            match listed {
                Ok(listed) => sessions.extend(listed),
                Err(error) if owner.uid == invoking_uid => {
                    bail!("cannot read {}: {error}", store.folder.display());
                }
                Err(_) => {}
            }
        }
        sessions.sort_by_key(|found| std::cmp::Reverse(found.stored.rank));
        Ok(Self { sessions, cwd, invoking_uid })
    }

    /// The session with this id; else the latest one of the first path's project or of the current
    /// one; else the latest of all.
    pub fn choose(&self, id: Option<&str>, paths: &[PathBuf]) -> Result<&Found> {
        let all = || self.sessions.iter();
        if let Some(id) = id {
            let named: Vec<_> = all().filter(|found| found.header.id.starts_with(id)).collect();
            let id = text::inert(id);
            return match named[..] {
                [found] => Ok(found),
                [] => bail!(
                    "there is no history of session {id}; see `guard-ebpf changes --sessions`"
                ),
                _ => bail!("more than one session's id begins with {id}"),
            };
        }
        let places = paths.first().map(|path| self.absolute(path)).into_iter();
        (places.chain([self.cwd.clone()]).find_map(|place| all().find(|it| it.holds(&place))))
            .or_else(|| {
                all().find(|it| self.invoking_uid != 0 && it.owner.uid == self.invoking_uid)
            })
            .or_else(|| all().next())
            .context("there is no history yet; it begins with `guard-ebpf run` or `attach`")
    }

    /// For a person who finds nothing in `latest`, because the agent was started again meanwhile.
    pub fn hint_at_earlier(&self, latest: &Found) -> String {
        let hint = |found: &Found| {
            let id = text::inert(&found.header.id);
            format!(
                "The session before it is `--session {id}`; `guard-ebpf changes --sessions` lists all.\n"
            )
        };
        self.before(latest).next().map(hint).unwrap_or_default()
    }

    /// The earlier sessions of its project, newest first.
    fn before<'a>(&'a self, latest: &'a Found) -> impl Iterator<Item = &'a Found> {
        self.sessions.iter().filter(|found| {
            found.stored.rank < latest.stored.rank && found.shares_a_project_with(latest)
        })
    }

    /// Of the sessions in `latest`'s project, the one that was last started at `moment`, or else the
    /// first; and those after it.
    pub fn reaching_back<'a>(
        &'a self,
        latest: &'a Found,
        moment: &Moment,
    ) -> Result<(&'a Found, Vec<&'a Found>)> {
        let (mut chosen, mut later) = (latest, Vec::new());
        for found in self.before(latest) {
            if !moment.is_before_start(&chosen.clock()?, chosen.wall_time()) {
                break;
            }
            later.push(std::mem::replace(&mut chosen, found));
        }
        Ok((chosen, later))
    }

    /// Symlinks are followed on the way to a project but never inside one, where the agent may have
    /// planted them and where the path need not exist any more.
    pub fn absolute(&self, path: &Path) -> PathBuf {
        let mut absolute = PathBuf::new();
        for component in self.cwd.join(path).components() {
            let inside = self.sessions.iter().any(|found| found.holds(&absolute));
            match component {
                Component::ParentDir => _ = absolute.pop(),
                other => absolute.push(other),
            }
            if !inside && !self.sessions.iter().any(|found| found.holds(&absolute)) {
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
