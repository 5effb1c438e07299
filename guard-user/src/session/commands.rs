//! A session's recent commands, for chains of parents and for pipelines.

use std::sync::{Arc, OnceLock};

use guard_policy::{Command, Scope};
use rustc_hash::FxHashMap;

use crate::event::CommandId;

/// A generation ends at this weight. Parents of new commands move on to the next.
const GENERATION_BYTES: usize = 1 << 19;
const BYTES_FOR_EACH: usize = 768;
const LONGEST_CHAIN: usize = 64;

pub struct Known {
    pub command: Command,
    pub parent: CommandId,
    /// The inodes of stdin and stdout, where they are pipes.
    pub pipes: [u64; 2],
    /// Set when it starts on a person's approval.
    pub approved: OnceLock<Approved>,
}

/// The approval that a command runs on, which its children may rely on.
pub struct Approved {
    pub scope: Scope,
    /// The person accepted that it cannot be undone.
    pub without_undo: bool,
}

impl Known {
    /// A command that nobody has approved yet.
    pub fn new(command: Command, parent: CommandId, pipes: [u64; 2]) -> Self {
        Self { command, parent, pipes, approved: OnceLock::new() }
    }
}

#[derive(Default)]
pub struct Commands {
    young: FxHashMap<CommandId, Arc<Known>>,
    old: FxHashMap<CommandId, Arc<Known>>,
    weight: usize,
    /// The arguments of commands whose own record is yet to come.
    pieces: FxHashMap<CommandId, Vec<u8>>,
}

impl Commands {
    pub fn add(&mut self, id: CommandId, known: Arc<Known>) {
        if self.weight > GENERATION_BYTES {
            (self.old, self.weight) = (std::mem::take(&mut self.young), 0);
        }
        let mut next = Some((id, known));
        for _ in 0..LONGEST_CHAIN {
            let Some((id, known)) = next else { break };
            self.weight +=
                BYTES_FOR_EACH + known.command.argv.iter().map(|it| it.len() + 24).sum::<usize>();
            next = self.old.remove_entry(&known.parent);
            self.young.insert(id, known);
        }
    }

    pub fn get(&self, id: CommandId) -> Option<&Arc<Known>> {
        self.young.get(&id).or_else(|| self.old.get(&id))
    }

    /// `id` and its parents, nearest first.
    pub fn chain(&self, id: CommandId) -> Vec<Arc<Known>> {
        std::iter::successors(self.get(id), |it| self.get(it.parent))
            .take(LONGEST_CHAIN)
            .cloned()
            .collect()
    }

    /// Those with a pipe at either end.
    pub fn piped(&self) -> Vec<Arc<Known>> {
        self.young
            .values()
            .chain(self.old.values())
            .filter(|it| it.pipes != [0, 0])
            .cloned()
            .collect()
    }

    pub fn add_piece(&mut self, id: CommandId, piece: &[u8]) {
        const MOST_UNFINISHED: usize = 64;
        // A full ring can lose the record that would have claimed them.
        if let Some(&oldest) =
            self.pieces.keys().min().filter(|_| self.pieces.len() > MOST_UNFINISHED)
        {
            self.pieces.remove(&oldest);
        }
        self.pieces.entry(id).or_default().extend(piece);
    }

    pub fn take_pieces(&mut self, id: CommandId) -> Option<Vec<u8>> {
        self.pieces.remove(&id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_in_use_outlast_any_number_of_commands() {
        let known = |parent| {
            Arc::new(Known::new(Command::typed(vec!["a".into()], "/".as_ref()), parent, [0, 0]))
        };
        let mut commands = Commands::default();
        commands.add(1, known(0));
        commands.add(2, known(1));
        (3..20_000).for_each(|id| commands.add(id, known(2)));
        assert_eq!(commands.chain(19_999).len(), 3);
        assert!(commands.young.len() + commands.old.len() < 5000);
    }
}
