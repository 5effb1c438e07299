//! The fenced cgroups for which this controller has no session.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::Controller;
use crate::cgroup::Cgroup;
use crate::session::{Record, Stranded, release};

impl Controller {
    /// Whether the cgroup with this id has a session here, or is about to get one.
    fn serves(&self, cgroup: u64) -> bool {
        self.roster.lock().has_reserved(cgroup) || self.session_of(cgroup).is_some()
    }

    /// The cgroups whose record cannot be read, or whose session could not be resumed.
    pub(super) fn stranded(&self) -> Vec<Stranded> {
        let not_resumed = Record::all().into_iter().map(|record| Stranded {
            why: format!("its session {} could not be resumed", record.id),
            cgroup: record.cgroup,
        });
        let mut all: Vec<Stranded> =
            Stranded::unreadable().into_iter().chain(not_resumed).collect();
        // A session that has ended since its record was read has taken its mark away first.
        all.retain(|Stranded { cgroup, .. }| {
            !self.serves(cgroup.id) && cgroup.exists() && crate::state::is_guarded(&cgroup.folder)
        });
        all
    }

    /// A new session would replace the record, while the earlier programs went on refusing.
    pub(super) fn refuse_if_stranded(&self, wanted: &Cgroup) -> Result<()> {
        for stranded in self.stranded() {
            let fenced = &stranded.cgroup.folder;
            if fenced.starts_with(&wanted.folder) || wanted.folder.starts_with(fenced) {
                bail!("{stranded}");
            }
        }
        Ok(())
    }

    /// Frees one stranded cgroup, or all. Returns their folders.
    pub(super) fn release_stranded(&self, only: Option<&Path>) -> Result<Vec<PathBuf>> {
        let mut freed = Stranded::release_unreadable(only, |cgroup| !self.serves(cgroup))?;
        let records = release(only, |record| !self.serves(record.cgroup.id));
        freed.extend(records.into_iter().map(|record| record.cgroup));
        if !freed.is_empty() && self.stranded().is_empty() {
            self.remove_earlier_pins();
        }
        Ok(freed.into_iter().map(|cgroup| cgroup.folder).collect())
    }
}
