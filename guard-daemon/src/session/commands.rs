//! A session's recent commands, for chains of parents and for pipelines.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use guard_kernel::events::Subject;
use guard_policy::program::Invocation;
use guard_policy::{Command, Decision, Scope};
use guard_protocol::event::{Actor, CommandId};
use guard_sys::process;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::core::Core;

/// A generation ends at this weight. Parents of new commands move on to the next.
const GENERATION_BYTES: usize = 1 << 19;
const BYTES_FOR_EACH: usize = 768;
const LONGEST_CHAIN: usize = 64;
const MOST_UNFINISHED: usize = 64;

pub struct KnownCommand {
    pub command: Command,
    pub parent: CommandId,
    /// The inodes of stdin and stdout, where they are pipes.
    pub pipes: [u64; 2],
    /// It is set when the command starts on a person's approval.
    pub approved: OnceLock<Approved>,
    /// It is set when the command is judged, if it is a script.
    pub interpreter: OnceLock<Command>,
    /// The script's exec, if it was let through the gate to be judged again once it has stopped.
    pub passed_script: Mutex<Option<Box<Invocation>>>,
    /// It is set when the command has ended, to the status that `wait` gives.
    pub status: OnceLock<i32>,
    /// It is set when the command starts, if it is a tool that may read secrets.
    pub tool: OnceLock<String>,
    /// It is set when the command has been told that its search passes over secrets.
    pub has_passed_secret: OnceLock<()>,
    /// It is set when the command starts, if its question is left to the relay.
    pub unasked: OnceLock<Box<Decision>>,
    /// It is set when the command starts, if a person or the policy lets it destroy data in a database.
    pub destroys_data: OnceLock<()>,
    /// A person has approved these of its statements.
    pub approved_statements: Mutex<Vec<Scope>>,
}

impl KnownCommand {
    pub fn new(command: Command, parent: CommandId, pipes: [u64; 2]) -> Self {
        Self {
            command,
            parent,
            pipes,
            approved: OnceLock::new(),
            interpreter: OnceLock::new(),
            passed_script: Mutex::default(),
            status: OnceLock::new(),
            tool: OnceLock::new(),
            has_passed_secret: OnceLock::new(),
            unasked: OnceLock::new(),
            destroys_data: OnceLock::new(),
            approved_statements: Mutex::default(),
        }
    }
}

/// The approval that a command runs on, which its children may rely on.
pub struct Approved {
    pub scope: Scope,
    /// Whether the person accepted that it cannot be undone.
    pub without_undo: bool,
}

#[derive(Default)]
pub struct Commands {
    recent: Mutex<Recent>,
    /// The pid of the command that `run` starts.
    agent: AtomicU32,
    started: AtomicU64,
}

#[derive(Default)]
struct Recent {
    young: FxHashMap<CommandId, Arc<KnownCommand>>,
    old: FxHashMap<CommandId, Arc<KnownCommand>>,
    weight: usize,
    /// The arguments of commands whose own event is yet to come.
    pieces: FxHashMap<CommandId, Vec<u8>>,
}

impl Recent {
    fn get(&self, id: CommandId) -> Option<&Arc<KnownCommand>> {
        self.young.get(&id).or_else(|| self.old.get(&id))
    }
}

impl Commands {
    pub fn add(
        &self,
        id: CommandId,
        command: Command,
        parent: CommandId,
        pipes: [u64; 2],
    ) -> Arc<KnownCommand> {
        let added = Arc::new(KnownCommand::new(command, parent, pipes));
        let recent = &mut *self.recent.lock();
        if recent.weight > GENERATION_BYTES {
            (recent.old, recent.weight) = (std::mem::take(&mut recent.young), 0);
        }
        let mut next = Some((id, added.clone()));
        for _ in 0..LONGEST_CHAIN {
            let Some((id, known)) = next else { break };
            let words: usize = known.command.argv.iter().map(|word| word.len() + 24).sum();
            recent.weight += BYTES_FOR_EACH + words;
            next = recent.old.remove_entry(&known.parent);
            recent.young.insert(id, known);
        }
        added
    }

    pub fn get(&self, id: CommandId) -> Option<Arc<KnownCommand>> {
        self.recent.lock().get(id).cloned()
    }

    /// The command `id` and its parents, nearest first.
    pub fn chain(&self, id: CommandId) -> Vec<Arc<KnownCommand>> {
        let recent = self.recent.lock();
        let chain = std::iter::successors(recent.get(id), |known| recent.get(known.parent));
        chain.take(LONGEST_CHAIN).cloned().collect()
    }

    /// The commands behind a process, nearest first.
    pub fn parents_of(&self, core: &Core, subject: &Subject) -> Vec<Command> {
        let chain = self.chain(subject.process.command);
        if !chain.is_empty() || self.is_agent(subject) {
            return chain.iter().map(|known| known.command.clone()).collect();
        }
        // The session began after they did, or has forgotten them.
        let pids = std::iter::successors(Some(subject.parent_pid), |pid| process::parent(*pid));
        let inside = pids.take(LONGEST_CHAIN).take_while(|pid| core.members().holds(*pid));
        let describe = |pid| {
            Some(Command::typed(process::read_words(pid, "cmdline")?, &core.view_of(pid).cwd()))
        };
        inside.filter_map(describe).collect()
    }

    /// The commands with a pipe at either end.
    pub fn piped(&self) -> Vec<Arc<KnownCommand>> {
        let recent = self.recent.lock();
        let all = recent.young.values().chain(recent.old.values());
        all.filter(|known| known.pipes != [0, 0]).cloned().collect()
    }

    pub fn add_piece(&self, id: CommandId, piece: &[u8]) {
        let pieces = &mut self.recent.lock().pieces;
        // A full ring can lose the event that would have claimed them.
        if pieces.len() > MOST_UNFINISHED
            && let Some(&oldest) = pieces.keys().min()
        {
            pieces.remove(&oldest);
        }
        pieces.entry(id).or_default().extend(piece);
    }

    pub fn take_pieces(&self, id: CommandId) -> Option<Vec<u8>> {
        self.recent.lock().pieces.remove(&id)
    }

    /// A stopped script shows as its interpreter. Returns the script's own exec, if the gate has
    /// seen that with the same arguments.
    pub fn as_first_judged(&self, id: CommandId, stopped: Invocation) -> Invocation {
        let first = self.get(id).and_then(|known| known.passed_script.lock().take());
        match first {
            Some(script) if script.interpreter_argv().as_ref() == Some(&stopped.argv) => *script,
            _ => stopped,
        }
    }

    pub fn set_agent(&self, pid: u32) {
        self.agent.store(pid, Ordering::Relaxed);
    }

    /// Whether this is the process that `run` has started, whatever it runs by now.
    pub fn has_agents_pid(&self, subject: &Subject) -> bool {
        subject.pid == self.agent.load(Ordering::Relaxed)
    }

    /// Whether the next exec of this process is the command of `run`.
    pub fn is_agent(&self, subject: &Subject) -> bool {
        subject.process.command == 0 && self.has_agents_pid(subject)
    }

    pub fn count_one(&self) {
        self.started.fetch_add(1, Ordering::Relaxed);
    }

    /// How many commands have been let run or refused.
    pub fn count(&self) -> u64 {
        self.started.load(Ordering::Relaxed)
    }
}

/// A process as events name it.
pub fn actor(subject: &Subject, cwd: PathBuf) -> Actor {
    let command = Some(subject.process.command).filter(|id| *id != 0);
    Actor { pid: subject.pid, parent_pid: subject.parent_pid, uid: subject.uid, cwd, command }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_in_use_outlast_any_number_of_commands() {
        let commands = Commands::default();
        for id in 1..20_000 {
            let command = Command::typed(vec!["a".into()], "/".as_ref());
            commands.add(id, command, (id - 1).min(2), [0, 0]);
        }
        assert_eq!(commands.chain(19_999).len(), 3);
        let recent = commands.recent.lock();
        assert!(recent.young.len() + recent.old.len() < 5000);
    }
}
