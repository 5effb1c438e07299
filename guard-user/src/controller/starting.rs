//! Starts a session.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Controller;
use crate::account::Account;
use crate::cgroup::{self, Cgroup};
use crate::control::{Origin, Peer, Plan};
use crate::session::{Record, Session};

/// Holds the cgroups that the controller makes.
const OWN_CGROUPS: &str = "guard-ebpf";

pub fn new_id() -> String {
    format!("{:08x}", crate::random::random() as u32)
}

impl Controller {
    pub(super) fn start_for(
        &'static self,
        peer: &Peer,
        id: String,
        mut plan: Plan,
    ) -> Result<Arc<Session>> {
        ensure!(plan.origin != Origin::Configured, "only the config file starts such a session");
        if !peer.is_root() {
            ensure!(self.is_service, "{}", crate::control::NEEDS_ROOT);
            ensure!(plan.account.uid == peer.uid, "only root can start a session for another user");
            plan.account = Account { home: plan.account.home, ..Account::with_uid(peer.uid)? };
        }
        let cgroup = if plan.origin.owns_cgroup() {
            let folder = cgroup::root()?.join(OWN_CGROUPS).join(&id);
            // A session that is ending can remove the parent between the two steps.
            let made =
                std::fs::create_dir_all(&folder).or_else(|_| std::fs::create_dir_all(&folder));
            made.with_context(|| format!("cannot create the cgroup {}", folder.display()))?;
            Cgroup::open(&folder)?
        } else {
            let cgroup = Cgroup::open(plan.cgroup.as_deref().context("no cgroup is named")?)?;
            let name = cgroup.folder.display();
            ensure!(peer.acts_for(cgroup.owner()?), "{name} is not yours: use sudo");
            ensure!(
                !peer.cgroup.starts_with(&cgroup.folder),
                "this command runs inside {name}: attach from another terminal"
            );
            cgroup
        };
        let owner = (plan.origin != Origin::Background).then_some(peer.process.pid);
        self.start(Record::new(id, cgroup, plan, peer.is_root(), owner), false)
    }

    pub(super) fn start(&'static self, mut record: Record, resumed: bool) -> Result<Arc<Session>> {
        let cgroup = &record.cgroup;
        ensure!(
            !cgroup.holds(std::process::id()),
            "the controller itself runs inside {}",
            cgroup.folder.display()
        );
        let is_free = if resumed { Ok(()) } else { self.refuse_if_stranded(cgroup) };
        let predecessor = is_free.and_then(|()| self.reserve(&record)).inspect_err(|_| {
            if record.plan.origin.owns_cgroup() && !resumed {
                record.clear_up();
            }
        })?;
        let is_first = predecessor.is_none() && !resumed;
        // What is already running must change nothing before the baseline is taken. With a record,
        // `detach` and the next controller thaw it if this one dies.
        let pauses = is_first && cgroup.is_populated() && !cgroup.is_frozen();
        record.paused |= pauses;
        if pauses && record.save().is_ok() {
            cgroup.set_frozen(true);
        }
        let started = Session::prepare(self, record.clone())
            .and_then(|it| self.install(it, predecessor, resumed));
        if started.is_err() && is_first {
            record.clear_up();
        } else if record.paused || record.frozen {
            cgroup.set_frozen(record.frozen);
        }
        started.iter().filter(|_| record.paused).for_each(|it| it.amend(|now| now.paused = false));
        self.settle(Some(cgroup));
        started
    }

    fn install(
        &self,
        session: Arc<Session>,
        predecessor: Option<Arc<Session>>,
        resumed: bool,
    ) -> Result<Arc<Session>> {
        let id = session.cgroup.id;
        self.sessions.write().insert(id, session.clone());
        let begun = session.begin(resumed);
        match (&begun, predecessor) {
            (Ok(()), None) => {}
            (Ok(()), Some(earlier)) => {
                earlier.halt(true);
                earlier.close();
            }
            (Err(_), None) => {
                session.halt(resumed);
                self.kernel.tables.sessions.remove(id);
                self.sessions.write().remove(&id);
                session.close();
            }
            (Err(_), Some(earlier)) => {
                self.sessions.write().insert(id, earlier.clone());
                earlier.post(|earlier| earlier.refresh_fence());
                session.halt(true);
                session.close();
                earlier.snapshot().save()?;
            }
        }
        begun.map(|()| session)
    }
}
