//! Sessions that no controller can take over. An earlier controller's pinned programs keep them
//! fenced until root detaches them.

use std::fmt;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::record::{Record, cgroup_ids, find_cgroup, marker_file, record_file, release_cgroup};
use crate::cgroup::Cgroup;
use crate::kernel::pins::Pins;
use crate::text::{inert, inert_path};

/// A cgroup that stays fenced without a session.
#[derive(Serialize, Deserialize)]
pub struct Stranded {
    #[serde(flatten)]
    pub cgroup: Cgroup,
    /// Why it has no session.
    pub why: String,
}

impl Stranded {
    /// The cgroups that still exist and whose record is damaged, missing or from another release.
    /// Only root can read records, so for anyone else there are none.
    pub fn unreadable() -> Vec<Self> {
        if !rustix::process::geteuid().is_root() {
            return Vec::new();
        }
        let stranded = |id| {
            let why =
                format!("its session's record cannot be read ({:#})", Record::read(id).err()?);
            Some(Self { cgroup: find_cgroup(id)?, why })
        };
        cgroup_ids().into_iter().filter_map(stranded).collect()
    }

    /// Frees the cgroups with an unreadable record that are `abandoned`: one, or all. Returns them.
    pub fn release_unreadable(
        only: Option<&Path>,
        abandoned: impl Fn(u64) -> bool,
    ) -> Result<Vec<Cgroup>> {
        let mut cgroups: Vec<Cgroup> =
            Self::unreadable().into_iter().map(|one| one.cgroup).collect();
        cgroups.retain(|cgroup| {
            only.is_none_or(|folder| cgroup.folder == folder) && abandoned(cgroup.id)
        });
        for cgroup in &cgroups {
            for pins in Pins::all() {
                release_cgroup(cgroup, &pins);
            }
            // Whether the guard froze it is lost with the record.
            cgroup.set_frozen(false);
            remove_files(cgroup.id)?;
        }
        Ok(cgroups)
    }

    /// Removes the unreadable records of cgroups that are gone. No session may be starting.
    pub fn forget_ended() -> Result<()> {
        for id in cgroup_ids() {
            if Record::read(id).is_err() && find_cgroup(id).is_none() {
                remove_files(id)?;
            }
        }
        Ok(())
    }
}

fn remove_files(cgroup: u64) -> Result<()> {
    for file in [record_file(cgroup), marker_file(cgroup)] {
        match std::fs::remove_file(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            outcome => outcome.with_context(|| format!("cannot remove {}", file.display()))?,
        }
    }
    Ok(())
}

impl fmt::Display for Stranded {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        let (name, why) = (inert_path(&self.cgroup.folder), inert(&self.why));
        write!(
            to,
            "{name} stays fenced, and refuses commands that need judging, because {why}. \
             `sudo guard-ebpf detach --cgroup {name}` frees it."
        )
    }
}
