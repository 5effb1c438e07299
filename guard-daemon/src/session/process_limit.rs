//! Keeps a session from using up the machine's process ids.

use std::sync::Arc;

use guard_sys::rights::as_root;
use procfs::sys::kernel::{pid_max, threads_max};

use super::core::Core;

pub struct ProcessLimit {
    core: Arc<Core>,
    /// The limit that was last set.
    limit: Option<u32>,
    /// How many forks had been refused at the last look.
    refused: u64,
    has_told: bool,
}

impl ProcessLimit {
    pub fn new(core: Arc<Core>) -> Self {
        Self { refused: core.cgroup.refused_forks(), core, limit: None, has_told: false }
    }

    /// Puts the policy's limit in force, unless the cgroup had a lower one.
    pub fn follow_policy(&mut self) {
        let core = &self.core;
        let wanted = core.rules().policy.settings().max_processes;
        if self.limit.replace(wanted) == Some(wanted) {
            return;
        }
        // Half of what the machine can have is left to everything else.
        let of_machine = [pid_max().map(|most| most as u32), threads_max()].into_iter().flatten();
        let limit = (wanted != 0).then(|| of_machine.map(|most| most / 2).fold(wanted, u32::min));
        if core.saved(|saved| saved.earlier_process_limit.is_none()) {
            core.amend(|saved| saved.earlier_process_limit = Some(core.cgroup.process_limit()));
        }
        let earlier = core.saved(|saved| saved.earlier_process_limit).unwrap_or(u32::MAX);
        if let Err(error) =
            as_root(|| core.cgroup.limit_processes(limit.unwrap_or(u32::MAX).min(earlier)))
        {
            log::warn!("session {} has no limit on processes: {error}", core.info.id);
        }
    }

    /// Tells the person the first time that the session meets the limit.
    pub fn tell_if_met(&mut self) {
        if !self.has_told && self.core.cgroup.refused_forks() > self.refused {
            self.has_told = true;
            let limit = self.core.cgroup.process_limit();
            let text = format!(
                "The session was refused more than {limit} processes and threads (`max_processes` in the policy)."
            );
            self.core.notice(text.clone());
            self.core.notify("An agent has too many processes", text);
        }
    }
}
