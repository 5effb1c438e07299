//! Decides one file operation from the marks, and reports it.

use guard_common::fence::rights;
use guard_common::record::{part, refusal};
use guard_common::session::{Process, Session};

use crate::kernel::{Dentry, is_spare};
use crate::own_names;
use crate::places::{Place, TOO_DEEP, apply_patterns};
use crate::process::current_process;
use crate::report::Report;

pub struct Ruling {
    pub rights: u32,
    pub refusal: u8,
}

impl Ruling {
    /// May the current process do what `needs` these rights at `dentry`?
    #[inline(always)]
    pub fn at(session: &Session, dentry: Dentry, place: Place, needs: u32) -> Self {
        if place.rights & (needs | rights::BY_NAME | rights::LOCKED) == needs {
            return Self { rights: place.rights, refusal: refusal::NONE };
        }
        let packed = rule(session, dentry, place, needs.into());
        Self { rights: packed as u32, refusal: (packed >> 32) as u8 }
    }

    #[inline(always)]
    pub fn refuses(&self) -> bool {
        self.refusal != refusal::NONE
    }

    #[inline(always)]
    pub fn has(&self, any: u32) -> bool {
        self.rights & any != 0
    }

    /// Refuses a change that would be allowed, but counts toward the limit on files and does not fit.
    #[inline(always)]
    pub fn ration(&mut self, fits: impl FnOnce() -> bool) {
        if !self.refuses() && self.has(rights::RATIONED) && !fits() {
            self.refusal = refusal::QUOTA;
        }
    }

    /// Reports a refusal, or an allowed operation that is `notable`. Returns whether it goes on.
    #[inline(always)]
    pub fn conclude(
        &self,
        session: &Session,
        kind: u8,
        (path, target): (Dentry, Option<Dentry>),
        notable: bool,
    ) -> bool {
        let goes_on = !self.refuses() || session.flags & Session::AUDIT != 0;
        // A spare runs after the first copy has let the operation go on, or in its place.
        if goes_on && (is_spare() || !(notable || self.refuses())) {
            return true;
        }
        let what = u64::from(self.rights) << 32 | u64::from(self.refusal) << 8 | u64::from(kind);
        report_operation(session, what, path, target.unwrap_or_default(), (!goes_on).into());
        goes_on
    }
}

checked_once! {
    /// Returns the refusal in the high half, and the rights in the low half.
    fn rule(session: &Session, dentry: Dentry, place: Place, needs: u64) -> u64 {
        let (mut place, needs) = (place, needs as u32);
        let changes = needs & rights::CHANGE != 0;
        if changes && place.rights & rights::BY_NAME != 0 {
            apply_patterns(session, dentry, &mut place);
        }
        let mut is_open = place.rights & needs == needs || is_privileged(session, &place);
        if !is_open && changes && own_names::allows_change(session, dentry, place, needs.into()) {
            place.rights |= own_names::GAINED;
            is_open = true;
        }
        let refusal = if place.rights == TOO_DEEP {
            refusal::TOO_DEEP
        } else if !is_open {
            refusal::PLACE
        } else if changes && place.rights & rights::LOCKED != 0 {
            refusal::PHASE
        } else {
            refusal::NONE
        };
        u64::from(refusal) << 32 | u64::from(place.rights)
    }
}

checked_once! {
    fn report_operation(session: &Session, what: u64, path: Dentry, target: Dentry, urgent: u64) -> bool {
        let Some(report) = Report::begin(what as u8, &current_process(session)) else { return false };
        let record = report.record();
        (record.refusal, record.rights) = ((what >> 8) as u8, (what >> 32) as u32);
        if let Some(inode) = path.inode() {
            (record.existed, record.stamp) = (1, inode.stamp());
        }
        report.add_paths(path);
        if target != Dentry::default() {
            report.add_path(part::TARGET, target);
            if let Some(inode) = target.inode() {
                record.replaced = inode.stamp();
            }
        }
        report.send(urgent != 0)
    }
}

/// Whether the process itself has a right that the place does not give.
#[inline(always)]
fn is_privileged(session: &Session, place: &Place) -> bool {
    let process = current_process(session);
    let approved = process.flags & Process::UNFENCED != 0 || process.grants & place.grants != 0;
    approved && place.rights & rights::SEALED == 0
        || process.flags & Process::GIT != 0 && place.rights & rights::GIT_MAY != 0
}
