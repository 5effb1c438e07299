//! Starts a session and stays with it, also while controllers come and go.

use std::time::Duration;

use guard_sys::cgroup::Cgroup;
use guard_sys::state::is_guarded;
use guard_sys::text::say;

use crate::event::Event;
use crate::{Client, Error, Reply, Request, SessionPlan, ensure_controller};

/// Gives systemd the first chance to bring a controller back.
const PAUSE: Duration = Duration::from_secs(1);
const TRIES: u32 = 3;

/// The client that has started a session.
pub struct Follower {
    /// The session's id.
    pub session: String,
    /// Its cgroup.
    pub cgroup: Cgroup,
    client: Client,
}

impl Follower {
    /// Returns once the session is guarded.
    pub fn start(plan: SessionPlan) -> Result<Self, Error> {
        let request = Request::Start(plan.into());
        for _ in 0..TRIES {
            let mut client = ensure_controller()?;
            match client.call(&request) {
                Ok(Reply::Started { session, cgroup }) => {
                    return Ok(Self { session, cgroup, client });
                }
                Ok(_) | Err(Error::Gone) => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::KeepsEnding)
    }

    /// Prints notices, hands events to `show` if there is one, and returns when the session has ended.
    pub fn follow(mut self, mut show: Option<&mut dyn FnMut(&Event)>) {
        loop {
            match self.client.next_reply() {
                Some(Reply::Notice(text)) => say(&text),
                Some(Reply::Event { event, .. }) => {
                    if let Some(show) = &mut show {
                        show(&event);
                    }
                }
                Some(_) => return,
                None if self.reconnect(show.is_some()) => {}
                None => return,
            }
        }
    }

    /// Returns false if the session has ended instead.
    fn reconnect(&mut self, events: bool) -> bool {
        let request = Request::Watch { session: Some(self.session.clone()), events };
        let mut has_warned = false;
        loop {
            std::thread::sleep(PAUSE);
            if !is_guarded(&self.cgroup.folder) {
                break;
            }
            let Ok(mut client) = ensure_controller() else {
                if !has_warned {
                    has_warned = true;
                    say("the controller has stopped. Files stay fenced, and commands wait for it.");
                }
                continue;
            };
            match client.call(&request) {
                Ok(_) => {
                    self.client = client;
                    return true;
                }
                Err(Error::Gone) => {}
                Err(_) => break,
            }
        }
        false
    }
}
