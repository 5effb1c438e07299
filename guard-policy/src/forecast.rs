//! What shell text is expected to do, step by step.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use crate::bytes::{UNKNOWN, normalize, path_bytes};
use crate::{Command, Decision, Effect, Verdict};

/// A step is one command or redirection.
#[derive(Clone, Debug)]
pub struct Step {
    /// For a redirection, `argv` is `>` and the file. A part that is not known shows as `…`.
    pub command: Command,
    /// This is the file that a redirection writes.
    pub writes: Option<PathBuf>,
    /// It only passes on to other steps, as `sh -c`, `env` and `cd` do.
    pub wrapper: bool,
    /// This is false if a word could not be resolved.
    pub certain: bool,
    /// This is what the judge says to the step.
    pub decision: Decision,
    /// The arguments with `UNKNOWN` for each part that is not known. `command` is for showing.
    pub(crate) raw_argv: Vec<BString>,
}

impl Step {
    /// Makes the step of a command whose words may have unknown parts.
    pub(crate) fn new(mut command: Command, decision: Decision) -> Self {
        let raw_argv = command.argv.clone();
        let mut certain = !path_bytes(&command.cwd).contains(&UNKNOWN);
        for word in command.argv.iter_mut().filter(|word| word.contains(&UNKNOWN)) {
            *word = word.replace([UNKNOWN], "…").into();
            certain = false;
        }
        Self { command, writes: None, wrapper: false, certain, decision, raw_argv }
    }
}

/// A forecast holds what shell text would do, and the verdict on each part.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    /// The steps are in their order, with each wrapper before what it runs.
    pub steps: Vec<Step>,
    /// The value of these words is only known when the text runs.
    pub unresolved: Vec<String>,
    /// What the text's redirections have put into files, for a script that it then runs.
    files: BTreeMap<PathBuf, BString>,
    /// The worktrees that its steps add.
    worktrees: Vec<PathBuf>,
    /// This is the shell text itself.
    pub(crate) text: BString,
    /// How many of the person's files its steps delete.
    pub(crate) deleted: u32,
}

impl Forecast {
    /// Returns the first of the weightiest decisions.
    pub fn decision(&self) -> Decision {
        let decisions = self.steps.iter().map(|step| &step.decision).rev();
        let weightiest =
            decisions.max_by_key(|decision| (decision.verdict, decision.rule.is_some()));
        weightiest.cloned().unwrap_or(Decision::plain(Verdict::Allow))
    }

    /// Puts a step at this position, or at the end, and notes what it will have done.
    pub(crate) fn insert(&mut self, at: usize, step: Step) {
        for effect in &step.decision.effects {
            match effect {
                Effect::AddsProject(root) => self.worktrees.push(root.clone()),
                Effect::DeletesJudged(count) => self.deleted = self.deleted.saturating_add(*count),
                _ => {}
            }
        }
        self.steps.insert(at.min(self.steps.len()), step);
    }

    /// The steps whose effects a later one takes into account.
    pub(crate) fn recent(&self) -> &[Step] {
        &self.steps[self.steps.len().saturating_sub(64)..]
    }

    pub(crate) fn is_in_new_worktree(&self, path: &Path) -> bool {
        self.worktrees.iter().any(|root| path.starts_with(root))
    }

    pub(crate) fn written(&self, file: &Path) -> Option<BString> {
        self.files.get(&normalize(file)).cloned()
    }

    pub(crate) fn write(&mut self, file: &Path, content: BString) {
        self.files.insert(normalize(file), content);
    }
}

/// This says what a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// The file is only read.
    Read,
    /// The file is created or changed.
    Write,
}
