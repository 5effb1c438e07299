//! Follows which request the server is answering, so that the relay can add requests of its own.
//!
//! The server answers in order. After an error in the extended protocol it ignores all up to the next
//! Sync, and while it takes the data of a COPY it ignores each Sync.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

/// The login is awaited like a request of this kind.
const LOGIN: u8 = 0;
/// A client that sends this many requests without an answer waits for the server.
const MOST_AWAITED: usize = 1 << 20;

pub enum Origin {
    Client,
    /// The relay asks, and the client must not see the replies.
    Probe,
    /// The relay makes the server fail in place of a statement, and the client gets this error.
    Refusal(Vec<u8>),
}

pub enum Fate {
    Pass,
    /// It is the error that ends the login, and is passed on.
    FailsLogin,
    Keep,
    Replace(Vec<u8>),
}

pub struct Tracker {
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default)]
struct State {
    /// These requests are not yet answered in full, each by its kind.
    awaited: VecDeque<(u8, Origin)>,
    is_skipping: bool,
    is_copying: bool,
    is_closed: bool,
    probe_replies: Vec<u8>,
    facts: Facts,
}

/// What the server has said about the connection.
#[derive(Clone, Default)]
pub struct Facts {
    /// The transaction has failed, and only its end is taken.
    pub has_failed: bool,
    /// A backslash escapes a quote in any string.
    pub has_old_strings: bool,
    /// A request to cancel names the connection by this.
    pub cancel_key: Vec<u8>,
}

impl Default for Tracker {
    fn default() -> Self {
        let state = State { awaited: [(LOGIN, Origin::Client)].into(), ..State::default() };
        Self { state: state.into(), has_changed: Condvar::new() }
    }
}

impl Tracker {
    /// Notes a request before it is sent.
    pub fn expect(&self, kind: u8, origin: Origin) {
        if !b"PBDECSQFcf".contains(&kind) {
            return;
        }
        let mut state = self.state.lock();
        while state.awaited.len() >= MOST_AWAITED && !state.is_closed {
            self.has_changed.wait(&mut state);
        }
        match kind {
            b'S' if state.is_copying => {}
            b'c' | b'f' if state.is_copying || state.awaited.is_empty() => state.is_copying = false,
            _ if state.is_skipping && kind != b'S' => {}
            _ => {
                state.is_skipping = false;
                state.awaited.push_back((kind, origin));
            }
        }
    }

    pub fn is_probe_next(&self) -> bool {
        matches!(self.state.lock().awaited.front(), Some((_, Origin::Probe)))
    }

    /// Takes a whole reply, and says what becomes of it.
    pub fn receive(&self, message: &[u8]) -> Fate {
        let fate = self.state.lock().receive(message);
        self.has_changed.notify_all();
        fate
    }

    /// Waits until the relay's own requests are answered or ignored, and returns the replies.
    pub fn probe_replies(&self) -> Vec<u8> {
        let mut state = self.state.lock();
        while matches!(state.awaited.back(), Some((_, Origin::Probe))) && !state.is_closed {
            self.has_changed.wait(&mut state);
        }
        std::mem::take(&mut state.probe_replies)
    }

    pub fn facts(&self) -> Facts {
        self.state.lock().facts.clone()
    }

    pub fn has_old_strings(&self) -> bool {
        self.state.lock().facts.has_old_strings
    }

    /// Whether every request is answered.
    pub fn is_idle(&self) -> bool {
        self.state.lock().awaited.is_empty()
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.has_changed.notify_all();
    }
}

impl State {
    fn receive(&mut self, message: &[u8]) -> Fate {
        let (kind, body) = (message[0], &message[5..]);
        match kind {
            b'K' => self.facts.cancel_key = body.to_vec(),
            b'S' if let Some(value) = body.strip_prefix(b"standard_conforming_strings\0") => {
                self.facts.has_old_strings = value == b"off\0";
            }
            b'Z' => (self.facts.has_failed, self.is_skipping) = (body == b"E", false),
            _ => {}
        }
        let Some((request, origin)) = self.awaited.front_mut() else { return Fate::Pass };
        let (request, is_aside) = (*request, b"ANS".contains(&kind));
        let fate = match origin {
            Origin::Probe if !is_aside => {
                self.probe_replies.extend(message);
                Fate::Keep
            }
            Origin::Refusal(error) if kind == b'E' && !error.is_empty() => {
                Fate::Replace(std::mem::take(error))
            }
            _ if (request, kind) == (LOGIN, b'E') => Fate::FailsLogin,
            _ => Fate::Pass,
        };
        match (request, kind) {
            (b'P', b'1')
            | (b'B', b'2')
            | (b'C', b'3')
            | (b'D', b'T' | b'n')
            | (b'E', b'C' | b'I' | b's')
            | (LOGIN | b'S' | b'Q' | b'F', b'Z') => {
                self.awaited.pop_front();
            }
            (b'P' | b'B' | b'C' | b'D' | b'E', b'E') => {
                while self.awaited.pop_front_if(|(request, _)| *request != b'S').is_some() {}
                (self.is_skipping, self.is_copying) = (self.awaited.is_empty(), false);
            }
            (_, b'E') => self.is_copying = false,
            (_, b'G') => self.begin_copy(),
            _ => {}
        }
        // The end of a COPY that has failed gets no reply.
        while self.awaited.pop_front_if(|(request, _)| matches!(request, b'c' | b'f')).is_some() {}
        fate
    }

    fn begin_copy(&mut self) {
        while matches!(self.awaited.get(1), Some((b'S', _))) {
            self.awaited.remove(1);
        }
        self.is_copying = self.awaited.len() == 1;
        if matches!(self.awaited.get(1), Some((b'c' | b'f', _))) {
            self.awaited.remove(1);
        }
    }
}
