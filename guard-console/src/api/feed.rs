//! Follows the person's sessions while controllers come and go, and keeps their latest events.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use guard_log::intake::Intake;
use guard_log::live::Line;
use guard_protocol::{Client, Reply, Request};
use parking_lot::{Condvar, Mutex};
use serde::Serialize;

/// This many routine lines are kept, and as many others, so that a build pushes no refusal out.
const MOST_KEPT: usize = 200;
const BETWEEN_TRIES: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize)]
pub struct NumberedLine {
    number: u64,
    session: String,
    #[serde(flatten)]
    line: Line,
}

#[derive(Default)]
pub struct Feed {
    state: Mutex<State>,
    has_news: Condvar,
}

#[derive(Default)]
struct State {
    /// It goes up with each line, and when a controller comes or goes.
    latest: u64,
    routine: VecDeque<NumberedLine>,
    notable: VecDeque<NumberedLine>,
}

impl Feed {
    pub fn start() -> std::io::Result<Arc<Self>> {
        let feed = Arc::new(Self::default());
        let followed = feed.clone();
        std::thread::Builder::new().name("feed".into()).spawn(move || {
            loop {
                if let Some(client) = Client::find() {
                    followed.follow(client);
                }
                std::thread::sleep(BETWEEN_TRIES);
            }
        })?;
        Ok(feed)
    }

    fn follow(&self, mut client: Client) {
        if client.call(&Request::Watch { session: None, events: true }).is_err() {
            return;
        }
        self.wake();
        let mut intake = Intake::default();
        while let Some(reply) = client.next_reply() {
            if let Reply::Event { event, .. } = reply
                && let Some(line) = Line::of(&event, &mut intake)
            {
                self.add(event.session.id.clone(), line);
            }
        }
        self.wake();
    }

    fn wake(&self) {
        self.state.lock().latest += 1;
        self.has_news.notify_all();
    }

    fn add(&self, session: String, line: Line) {
        let state = &mut *self.state.lock();
        state.latest += 1;
        let kept = if line.is_routine { &mut state.routine } else { &mut state.notable };
        if kept.len() == MOST_KEPT {
            kept.pop_front();
        }
        kept.push_back(NumberedLine { number: state.latest, session, line });
        self.has_news.notify_all();
    }

    /// Waits a while for something later than `known`. Returns the latest number, and the later lines.
    pub fn since(&self, known: Option<u64>, patience: Duration) -> (u64, Vec<NumberedLine>) {
        let mut state = self.state.lock();
        self.has_news.wait_while_for(&mut state, |state| Some(state.latest) == known, patience);
        let all = state.routine.iter().chain(&state.notable);
        (state.latest, all.filter(|line| Some(line.number) > known).cloned().collect())
    }
}
