//! Which cgroups are guarded, and the controller's own end.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use guard_common::session::{Cell, MAX_SESSIONS};

use super::Controller;
use crate::cgroup::{self, Cgroup};
use crate::control::{Origin, Reply, SOCKET};
use crate::session::{Record, Session, Stranded};

const MOST_SESSIONS_OF_A_USER: usize = 128;
const LAST_FLUSH: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Roster {
    /// The cgroups of sessions that are being prepared, each with its user.
    reserved: Vec<(Cgroup, u32)>,
    /// How many `Busy` there are.
    busy: usize,
    pub is_covering: bool,
    unseen_levels: Option<u64>,
}

/// Keeps a controller that was started on demand from ending.
pub struct Busy(&'static Controller);

impl Drop for Busy {
    fn drop(&mut self) {
        let mut roster = self.0.roster.lock();
        roster.busy -= 1;
        if !self.0.is_service && roster.busy == 0 && self.0.sessions.read().is_empty() {
            self.0.exit(0);
        }
    }
}

impl Roster {
    /// Whether a session is being prepared for the cgroup with this id.
    pub(super) fn has_reserved(&self, cgroup: u64) -> bool {
        self.reserved.iter().any(|(reserved, _)| reserved.id == cgroup)
    }
}

impl Controller {
    pub(super) fn busy(&'static self) -> Busy {
        self.roster.lock().busy += 1;
        Busy(self)
    }

    /// While there are sessions the pins stay, and refuse what needs judging until a successor comes.
    pub(super) fn exit(&self, status: i32) -> ! {
        let _ = std::fs::remove_file(SOCKET);
        self.sessions().iter().for_each(|session| session.put_aside());
        self.desk.save();
        self.log.flush(LAST_FLUSH);
        if self.sessions().is_empty() && Record::all().is_empty() {
            self.kernel.pins.remove();
            // An earlier controller's pins are all that fences a session whose record is unreadable.
            if Stranded::unreadable().is_empty() {
                self.remove_earlier_pins();
            }
        }
        std::process::exit(status)
    }

    /// Claims the cgroup for a session that is yet to begin. Returns the session that it replaces.
    pub(super) fn reserve(&self, record: &Record) -> Result<Option<Arc<Session>>> {
        let (mut roster, sessions) = (self.roster.lock(), self.sessions());
        let (wanted, uid) = (&record.cgroup, record.plan.account.uid);
        let gives_way = |it: &Session| match it.origin {
            Origin::Attach => !it.has_owner() && (record.by_root || it.info.account.uid == uid),
            origin => origin == Origin::Configured && record.plan.origin == origin,
        };
        let predecessor = self.session_of(wanted.id).filter(|it| gives_way(it));
        let live = sessions.iter().filter(|it| predecessor.is_none() || it.cgroup != *wanted);
        let others: Vec<_> = live
            .map(|it| (it.cgroup.clone(), it.info.account.uid))
            .chain(roster.reserved.clone())
            .collect();
        for (other, _) in &others {
            let overlaps = other.folder.starts_with(&wanted.folder)
                || wanted.folder.starts_with(&other.folder);
            let name = other.folder.display();
            ensure!(
                !overlaps || !other.exists(),
                "{name} is already guarded, and sessions cannot nest: see `guard-ebpf status`"
            );
        }
        ensure!(
            others.len() < MAX_SESSIONS as usize,
            "a machine can have at most {MAX_SESSIONS} sessions"
        );
        let own = others.iter().filter(|other| other.1 == uid).count();
        ensure!(
            own < MOST_SESSIONS_OF_A_USER,
            "a user can have at most {MOST_SESSIONS_OF_A_USER} sessions"
        );
        roster.reserved.push((wanted.clone(), uid));
        if let Err(error) = self.adapt(&mut roster) {
            roster.reserved.pop();
            return Err(error);
        }
        Ok(predecessor)
    }

    /// Ends a reservation, whether or not its session began, or follows the end of a session.
    pub(super) fn settle(&self, unreserved: Option<&Cgroup>) {
        let mut roster = self.roster.lock();
        roster.reserved.retain(|(cgroup, _)| Some(cgroup) != unreserved);
        if let Err(error) = self.adapt(&mut roster) {
            log::error!("{error:#}");
        }
    }

    /// Tells the kernel where to look for sessions, and holds execs only while that can matter.
    fn adapt(&self, roster: &mut Roster) -> Result<()> {
        let (sessions, tables) = (self.sessions(), &self.kernel.tables);
        let cgroups =
            sessions.iter().map(|it| &it.cgroup).chain(roster.reserved.iter().map(|it| &it.0));
        let depths: BTreeSet<u64> = cgroups.map(|it| cgroup::depth(&it.folder)).collect();
        ensure!(
            depths.len() <= size_of::<u64>(),
            "guarded cgroups can lie at no more than 8 different depths"
        );
        // In a cgroup namespace, the kernel counts from a root that the controller cannot see.
        let own = cgroup::of_process(std::process::id()).map_or(0, |it| cgroup::depth(&it));
        let unseen =
            *roster.unseen_levels.get_or_insert(tables.cell(Cell::CgroupLevel).saturating_sub(own));
        ensure!(
            depths.last().is_none_or(|depth| depth + unseen <= u8::MAX.into()),
            "the cgroup lies more than 255 levels deep"
        );
        let covers = !depths.is_empty() || self.adopter.is_active();
        if covers && !roster.is_covering {
            self.gate.cover(&self.mounts())?;
        } else if !covers && roster.is_covering {
            self.gate.uncover();
            self.exemptions.clear(self);
        }
        roster.is_covering = covers;
        tables.set_cell(
            Cell::Levels,
            depths.iter().rev().fold(0, |levels, depth| levels << 8 | (depth + unseen)),
        );
        Ok(())
    }

    /// Stops guarding. Returns a summary of what changed.
    pub(super) fn end(&self, session: &Arc<Session>) -> Option<String> {
        if !session.halt(false) {
            return None;
        }
        self.sessions.write().retain(|_, it| !Arc::ptr_eq(it, session));
        self.settle(None);
        self.exemptions.reconsider();
        let summary = session.close();
        self.watchers.send(&session.info.id, || Reply::Done);
        summary
    }

    pub fn end_by_itself(&'static self, session: &Arc<Session>) {
        let _busy = self.busy();
        self.end(session);
    }
}
