//! Live events and notices for clients. A client that does not read loses some, and delays nothing.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use guard_protocol::event::{self, Event, Observer, What};
use guard_protocol::{Reply, Wire};
use guard_sys::text::count;
use guard_sys::waker::Waker;
use parking_lot::{Mutex, RwLock};
use rustix::event::{PollFd, PollFlags, poll};

/// How much may wait for each client.
const MOST_WAITING_BYTES: usize = 2 << 20;
const BYTES_FOR_EACH: usize = 512;

#[derive(Default)]
pub struct Watchers(RwLock<Vec<Weak<Watcher>>>);

struct Watcher {
    uid: u32,
    session: Option<String>,
    wants_events: bool,
    queue: Mutex<Queue>,
    waker: Waker,
}

#[derive(Default)]
struct Queue {
    /// `Done` among them ends the stream.
    replies: VecDeque<Reply>,
    bytes: usize,
    skipped: u64,
}

/// One client's subscription.
pub struct Feed(Arc<Watcher>);

impl Watchers {
    pub fn subscribe(
        &self,
        uid: u32,
        session: Option<String>,
        wants_events: bool,
    ) -> std::io::Result<Feed> {
        let (queue, waker) = (Mutex::default(), Waker::new()?);
        let watcher = Arc::new(Watcher { uid, session, wants_events, queue, waker });
        let mut watchers = self.0.write();
        watchers.retain(|known| known.strong_count() > 0);
        watchers.push(Arc::downgrade(&watcher));
        Ok(Feed(watcher))
    }

    /// Those that follow this one session.
    fn of_session(&self, session: &str) -> Vec<Arc<Watcher>> {
        let watchers = self.0.read();
        let alive = watchers.iter().filter_map(Weak::upgrade);
        alive.filter(|watcher| watcher.session.as_deref() == Some(session)).collect()
    }

    pub fn notice(&self, session: &str, text: &str) {
        for watcher in self.of_session(session) {
            watcher.push(BYTES_FOR_EACH, || Reply::Notice(text.to_owned()));
        }
    }

    /// Says that the session is over.
    pub fn end(&self, session: &str) {
        for watcher in self.of_session(session) {
            Feed(watcher).interrupt();
        }
    }
}

impl Observer for Watchers {
    fn observe(&self, event: &Event) {
        for watcher in self.0.read().iter().filter_map(Weak::upgrade) {
            let is_theirs = watcher.uid == 0 || watcher.uid == event.session.account.uid;
            let is_chosen = watcher.session.as_ref().is_none_or(|id| *id == event.session.id);
            if !(watcher.wants_events && is_theirs && is_chosen) {
                continue;
            }
            let arguments = match &event.what {
                What::Exit { .. } | What::Churn { .. } => continue,
                What::Exec { argv, .. } => argv.iter().map(|word| word.len() + 24).sum(),
                _ => 0,
            };
            let reply = || Reply::Event { version: event::VERSION, event: event.clone().into() };
            watcher.push(arguments + BYTES_FOR_EACH, reply);
        }
    }
}

impl Watcher {
    /// A reply of no bytes is never skipped.
    fn push(&self, bytes: usize, reply: impl FnOnce() -> Reply) {
        let mut queue = self.queue.lock();
        if bytes > 0 && queue.bytes >= MOST_WAITING_BYTES {
            queue.skipped += 1;
            return;
        }
        queue.bytes += bytes;
        queue.replies.push_back(reply());
        if queue.replies.len() == 1 {
            self.waker.wake();
        }
    }

    fn pop(&self) -> Option<Reply> {
        let mut queue = self.queue.lock();
        if let Some(reply) = queue.replies.pop_front() {
            return Some(reply);
        }
        let Queue { skipped, .. } = std::mem::take(&mut *queue);
        let text = || format!("{} not shown here: see `guard-ebpf log`", count(skipped, "event"));
        (skipped > 0).then(|| Reply::Notice(text()))
    }
}

impl Feed {
    /// Makes `pump` return, once it has sent what came before.
    pub fn interrupt(&self) {
        self.0.push(0, || Reply::Done);
    }

    /// Sends events and notices until it is interrupted. Returns whether the client is still there.
    pub fn pump(&self, wire: &Wire) -> bool {
        loop {
            let is_there = match self.0.pop() {
                Some(Reply::Done) => return true,
                Some(reply) => !matches!(wire.send(&reply), Err(guard_protocol::Error::Socket(_))),
                None => self.await_news(wire),
            };
            if !is_there {
                return false;
            }
        }
    }

    /// Returns whether the client is still there.
    fn await_news(&self, wire: &Wire) -> bool {
        let mut polled =
            [PollFd::new(wire, PollFlags::IN), PollFd::new(&self.0.waker, PollFlags::IN)];
        let was_interrupted = poll(&mut polled, None).is_err();
        self.0.waker.reset();
        was_interrupted || polled[0].revents().is_empty()
    }
}
