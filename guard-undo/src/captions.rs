//! Keeps the captions of a session's commands for as long as they may still change a file.

use std::collections::{BTreeMap, VecDeque};

use guard_protocol::event::{Actor, CommandId};

use crate::caption::Caption;

const MOST_KEPT: usize = 50_000;
/// A command's forks can outlive it, so its caption is kept while this many others end.
const MOST_ENDED: usize = 1024;

/// The captions of the commands that run, and of those that have ended last.
#[derive(Default)]
pub struct Captions {
    /// Each comes with the pid that the command started in.
    kept: BTreeMap<CommandId, (u32, Caption)>,
    ended: VecDeque<CommandId>,
}

impl Captions {
    /// Notes that `actor` has become this command.
    pub fn start(&mut self, id: CommandId, actor: &Actor, caption: Caption) {
        // A command that replaces itself, as `sh -c` and `env` do, has no exit of its own.
        let is_same_process =
            |before: &CommandId| self.kept.get(before).is_some_and(|(pid, _)| *pid == actor.pid);
        if let Some(replaced) = actor.command.filter(is_same_process) {
            self.end(replaced);
        }
        if self.kept.len() >= MOST_KEPT {
            self.kept.pop_first();
        }
        self.kept.insert(id, (actor.pid, caption));
    }

    /// Notes that a command's own process runs it no more.
    pub fn end(&mut self, id: CommandId) {
        self.ended.push_back(id);
        if self.ended.len() > MOST_ENDED
            && let Some(oldest) = self.ended.pop_front()
        {
            self.kept.remove(&oldest);
        }
    }

    /// Returns a command's caption, unless that is forgotten.
    pub fn get(&self, id: CommandId) -> Option<&Caption> {
        self.kept.get(&id).map(|(_, caption)| caption)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shells_that_replace_themselves_are_forgotten_and_the_agent_is_not() {
        let mut captions = Captions::default();
        let start = |captions: &mut Captions, id, pid, command| {
            let actor = Actor { pid, parent_pid: 1, uid: 1, cwd: "/".into(), command };
            captions.start(id, &actor, Caption::of(&["name".into()]));
        };
        let agent = 1;
        start(&mut captions, agent, 2, None);
        for pid in 3..MOST_KEPT as u32 + 9 {
            let shell = CommandId::from(pid) * 2;
            start(&mut captions, shell, pid, Some(agent));
            start(&mut captions, shell + 1, pid, Some(shell));
            captions.end(shell + 1);
            assert!(captions.get(shell).is_some());
        }
        assert!(captions.get(agent).is_some());
        assert_eq!(captions.kept.len(), 1 + MOST_ENDED);
    }
}
