//! Tells the refusals that stop a program from those that it shrugs off.
//!
//! Programs try to add locks, caches and histories in many places, and go on without them. So such a
//! refusal waits here for its command's end. Only if the command then fails is the agent told.

use std::time::{Duration, Instant};

use guard_protocol::event::CommandId;

/// A program that runs on for this long has done without.
const PATIENCE: Duration = Duration::from_secs(5);
/// Each keeps a descriptor open.
const MOST_WAITING: usize = 256;

pub struct Undecided<T>(Vec<(CommandId, Instant, T)>);

impl<T> Default for Undecided<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Undecided<T> {
    /// Returns the refusal that has waited longest, if it had to make room.
    pub fn add(&mut self, command: CommandId, refusal: T) -> Option<T> {
        self.0.push((command, Instant::now(), refusal));
        (self.0.len() > MOST_WAITING).then(|| self.0.remove(0).2)
    }

    /// Takes the refusals of a command that has ended.
    pub fn take_of(&mut self, ended: CommandId) -> Vec<T> {
        self.0
            .extract_if(.., |(command, ..)| *command == ended)
            .map(|(.., refusal)| refusal)
            .collect()
    }

    /// Takes those whose commands have run on, or else `all`.
    pub fn take_expired(&mut self, all: bool) -> Vec<T> {
        let expired = self.0.extract_if(.., |(_, since, _)| all || since.elapsed() >= PATIENCE);
        expired.map(|(.., refusal)| refusal).collect()
    }
}
