//! Keeps a storm of the kernel's refusals from flooding the log and the agent's stderr.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use guard_kernel::events::FileCall;
use guard_protocol::event::FileEvent;

/// In each turn a session logs this many different refusals.
const MOST_LISTED: usize = 2000;

/// What makes two refusals alike.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Likeness {
    File(FileCall, PathBuf),
    Process { pid: u32, target_pid: u32, signal: u32 },
}

/// What becomes of one refusal.
#[derive(Debug, PartialEq)]
pub enum Admission {
    /// It is logged, and its process is told.
    News,
    /// It is counted with an earlier one.
    Repeat,
    /// It is only counted as lost.
    NoRoom,
}

/// The refusals of one turn of the housekeeping.
#[derive(Default)]
pub struct RefusalThrottle {
    /// How often each came again, and its event once that has been logged.
    repeats: HashMap<Likeness, (u32, Option<FileEvent>)>,
    /// The pids that have been refused.
    refused: HashSet<u32>,
    /// How many refusals of each pid have been followed up.
    told: HashMap<u32, u32>,
}

impl RefusalThrottle {
    /// A process's first refusal is always news, because it needs its reason.
    pub fn admit(&mut self, likeness: &Likeness, pid: u32) -> Admission {
        let is_new_process = self.refused.insert(pid);
        let has_room = self.repeats.len() < MOST_LISTED;
        match self.repeats.get_mut(likeness) {
            None if has_room => {
                self.repeats.insert(likeness.clone(), (0, None));
                Admission::News
            }
            _ if is_new_process => Admission::News,
            None => Admission::NoRoom,
            Some((count, _)) => {
                *count += 1;
                Admission::Repeat
            }
        }
    }

    /// Returns how many of this process's refusals have been followed up, with this one.
    pub fn count_told(&mut self, pid: u32) -> u32 {
        let told = self.told.entry(pid).or_default();
        *told += 1;
        *told
    }

    /// Keeps the event that stands for the repeats of its kind.
    pub fn keep_for_repeats(&mut self, likeness: &Likeness, event: &FileEvent) {
        if let Some((_, kept)) = self.repeats.get_mut(likeness) {
            *kept = Some(event.clone());
        }
    }

    /// Ends the turn. Returns one event for each refusal that was repeated in it.
    pub fn end_turn(&mut self) -> Vec<FileEvent> {
        let repeats = std::mem::take(self).repeats.into_values();
        let folded = |(count, event): (u32, Option<FileEvent>)| {
            Some(FileEvent { repeats: count.checked_sub(1)?, ..event? })
        };
        repeats.filter_map(folded).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_counted_and_each_process_hears_once_even_without_room() {
        let mut throttle = RefusalThrottle::default();
        let mut admit = |file: usize, pid| {
            throttle.admit(&Likeness::File(FileCall::Unlink, file.to_string().into()), pid)
        };
        let (news, repeat) = (Admission::News, Admission::Repeat);
        assert_eq!([admit(0, 1), admit(0, 1), admit(0, 2)], [news, repeat, Admission::News]);
        assert!((1..MOST_LISTED).all(|file| admit(file, 1) == Admission::News));
        assert_eq!(
            [admit(MOST_LISTED, 1), admit(MOST_LISTED, 3)],
            [Admission::NoRoom, Admission::News]
        );
    }
}
