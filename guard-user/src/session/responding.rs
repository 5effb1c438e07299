//! Kills, freezes and thaws.

use std::sync::atomic::Ordering;

use guard_policy::Response;
use rustix::process::Signal;

use super::Session;
use crate::event::What;
use crate::process::rights::as_root;

impl Session {
    /// Does what goes beyond blocking.
    pub fn respond(&self, pid: u32, response: Response) {
        match response {
            Response::Block => {}
            Response::Kill => {
                self.member(pid).iter().for_each(|process| process.signal(Signal::KILL))
            }
            Response::Freeze if self.ended.load(Ordering::SeqCst) => {}
            Response::Freeze => {
                self.amend(|record| record.frozen = true);
                as_root(|| self.cgroup.set_frozen(true));
                let description = "frozen after a refusal, until `guard-ebpf thaw`".to_owned();
                self.controller
                    .watchers
                    .notice(&self.info.id, format!("session {} is {description}", self.info.id));
                self.emit(What::PolicyChanged { description, by: None });
            }
        }
    }

    /// Returns whether it was frozen.
    pub fn thaw(&self, by: u32) -> bool {
        let was_frozen = self.cgroup.is_frozen();
        if was_frozen {
            self.emit(What::PolicyChanged { description: "thawed".into(), by: Some(by) });
            self.amend(|record| record.frozen = false);
            self.cgroup.set_frozen(false);
        }
        was_frozen
    }
}
