//! The questions of a running controller, and what waits for them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use guard_policy::Decision;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Question, RefusedFile, Shelf};
use crate::bell::Bell;
use crate::event::Answer;
use crate::process::Handle;

/// A storm of questions is handled in turns, which lie further apart as the shelf grows.
const PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Outcome {
    pub question: u32,
    pub answer: Answer,
    /// The uid of the person who answered.
    pub by: Option<u32>,
}

pub struct Waiter {
    /// Its end withdraws the question.
    pub process: Option<Arc<Handle>>,
    pub deadline: Option<Instant>,
    /// Called once, on a thread that must not be kept waiting.
    pub then: Box<dyn FnOnce(Outcome) + Send>,
}

pub struct Desk {
    state: Mutex<State>,
    bell: Bell,
    /// Held while the shelf is written, so that an older copy never replaces a newer one.
    saving: Mutex<()>,
}

struct State {
    shelf: Shelf,
    waiters: HashMap<u32, Waiter>,
    unsaved: bool,
}

impl Desk {
    pub fn new(shelf: Shelf) -> Result<Self> {
        let state = Mutex::new(State { shelf, waiters: HashMap::new(), unsaved: false });
        let bell = Bell::new()?;
        Ok(Self { state, bell, saving: Mutex::default() })
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        state.unsaved = true;
        self.bell.ring();
        change(&mut state)
    }

    /// Returns the question's id. `asked` gets it first, before anyone can answer, and must not wait.
    pub fn ask(
        &self,
        question: Question,
        home: &Path,
        waiter: Option<Waiter>,
        asked: impl FnOnce(u32),
    ) -> u32 {
        self.change(|state| {
            let id = state.shelf.put(Question { waiting: waiter.is_some(), ..question }, home);
            state.waiters.extend(waiter.map(|waiter| (id, waiter)));
            asked(id);
            id
        })
    }

    pub fn open(&self) -> Vec<Question> {
        self.state.lock().shelf.open().cloned().collect()
    }

    /// Uses up a late answer that applies to this attempt.
    pub fn take_answer(
        &self,
        uid: u32,
        digest: &str,
        now: &Decision,
    ) -> Option<(Question, Answer, u32)> {
        let taken = self.state.lock().shelf.take_answer(uid, digest, now)?;
        self.change(|_| Some(taken))
    }

    /// The files that a person has let this project's sessions change, after the asking one ended.
    pub fn take_approved_files(&self, uid: u32, project: &Path) -> Vec<RefusedFile> {
        let files = self.state.lock().shelf.take_approved_files(uid, project);
        if files.is_empty() { files } else { self.change(|_| files) }
    }

    /// Returns the question. Unless that is `waiting`, the answer is kept for the next attempt.
    pub fn answer(
        &self,
        id: u32,
        answer: Answer,
        by: u32,
        may_answer: impl Fn(u32) -> bool,
    ) -> Result<Question> {
        let (question, home) = self.state.lock().shelf.find(id, may_answer)?;
        if answer == Answer::Always {
            question.approve_for_good(&home)?;
        }
        let waiting = self.conclude(id, answer.clone(), Some(by));
        if !waiting {
            self.change(|state| state.shelf.keep_answer(id, answer, by));
        }
        Ok(Question { waiting, ..question })
    }

    /// Returns whether anything was waiting.
    pub fn conclude(&self, question: u32, answer: Answer, by: Option<u32>) -> bool {
        let waiter = self.change(|state| {
            state.waiters.remove(&question).inspect(|_| state.shelf.end_wait(question, &answer))
        });
        waiter.map(|waiter| (waiter.then)(Outcome { question, answer, by })).is_some()
    }

    pub fn withdraw_all(&self, session: &str) {
        for question in self.open().iter().filter(|it| it.session == session && it.waiting) {
            let answer = if question.file.is_some() { Answer::TimedOut } else { Answer::Withdrawn };
            self.conclude(question.id, answer, None);
        }
    }

    pub fn save(&self) {
        let _turn = self.saving.lock();
        let mut state = self.state.lock();
        if let Some(shelf) = std::mem::take(&mut state.unsaved).then(|| state.shelf.clone()) {
            drop(state);
            if let Err(error) = shelf.save() {
                log::warn!("open questions are not saved: {error:#}");
            }
        }
    }

    /// Ends the waits whose time is up or whose process has ended.
    pub fn serve(&self) {
        loop {
            self.bell.silence();
            let watched = |(id, it): (&u32, &Waiter)| (*id, it.process.clone(), it.deadline);
            let waits: Vec<_> = self.state.lock().waiters.iter().map(watched).collect();
            let processes =
                waits.iter().filter_map(|(id, process, _)| Some((*id, process.as_deref()?)));
            let (ids, mut polled): (Vec<u32>, Vec<PollFd>) =
                processes.map(|(id, it)| (id, PollFd::new(it, PollFlags::IN))).unzip();
            polled.push(PollFd::new(&self.bell, PollFlags::IN));
            let next = waits.iter().filter_map(|wait| wait.2).min();
            let timeout = next.and_then(|at| {
                Timespec::try_from(at.saturating_duration_since(Instant::now())).ok()
            });
            let began = Instant::now();
            self.save();
            let pause = PAUSE.max(began.elapsed() * 10).min(LONGEST_PAUSE);
            let _ = poll(&mut polled, timeout.as_ref());
            for (id, _) in
                ids.iter().zip(&polled).filter(|(_, process)| !process.revents().is_empty())
            {
                self.conclude(*id, Answer::Withdrawn, None);
            }
            for (id, ..) in
                waits.iter().filter(|wait| wait.2.is_some_and(|at| at <= Instant::now()))
            {
                self.conclude(*id, Answer::TimedOut, None);
            }
            std::thread::sleep(pause);
        }
    }
}
