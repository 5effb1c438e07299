//! What the current phase says to a call of an agent's tool, before the tool runs.

use std::path::Path;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::paths::is_by_product;
use super::rulings::Role;
use super::run::Run;
use super::tools::is_own;
use crate::bytes::{UNKNOWN, among, as_path, base_name, path_bytes};
use crate::{Command, Decision, Forecast, Step};

/// These keep a call small enough to send. The gate and the file guard see what is left out.
const MOST_STEPS: usize = 64;
const MOST_WORDS: usize = 32;
const LONGEST_WORD: usize = 128;

/// This holds what one call of an agent's tool would change and run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolUse {
    name: String,
    /// The real path of each file that it changes, and how many lines.
    edits: Vec<(BString, usize)>,
    /// What its shell text starts, in order.
    commands: Vec<Foreseen>,
    only_calls_guard: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Foreseen {
    argv: Vec<BString>,
    /// The commands that it runs follow it.
    is_wrapper: bool,
}

impl ToolUse {
    /// Starts the description of a call of the tool with this name.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Adds a change of this many lines to a file.
    pub fn edit(&mut self, real_path: &Path, lines: usize) {
        self.edits.push((path_bytes(real_path).into(), lines));
    }

    /// Drops the edits of build output, and of all else that no phase covers.
    pub fn keep_edits(&mut self, is_project_file: impl Fn(&Path) -> bool) {
        self.edits.retain(|(path, _)| is_project_file(as_path(path)));
    }

    /// Adds the commands and redirections of shell text, up to one that may change the phase.
    pub fn foresee(&mut self, forecast: &Forecast) {
        let mut acts = forecast.steps.iter().filter(|step| !step.wrapper).peekable();
        self.only_calls_guard = acts.peek().is_some() && acts.all(is_guard);
        let moves_on = |step: &Step| is_guard(step) && step.command.argv.contains(&"send".into());
        for step in forecast.steps.iter().take_while(|step| !moves_on(step)).take(MOST_STEPS) {
            if let Some(file) = &step.writes {
                self.edit(file, 0);
            } else if is_program(step) {
                let words = step.command.argv.iter().take(MOST_WORDS);
                let argv = words.map(|word| word[..word.len().min(LONGEST_WORD)].into()).collect();
                self.commands.push(Foreseen { argv, is_wrapper: step.wrapper });
            }
        }
    }
}

fn is_guard(step: &Step) -> bool {
    step.command.argv.first().is_some_and(|program| base_name(program) == b"guard-ebpf")
}

/// False for what a shell does without an exec, and for a name that is not known yet.
fn is_program(step: &Step) -> bool {
    const BUILT_IN: &str = ": . < > [[ alias break builtin cd command continue declare eval exec \
        exit export getopts hash history jobs kill let local mapfile popd pushd read readonly \
        return set shift shopt source trap type ulimit umask unalias unset wait";
    step.raw_argv.first().is_some_and(|name| !among(name, BUILT_IN) && !name.contains(&UNKNOWN))
}

impl Run {
    /// Counts the call unless it refuses it.
    pub fn use_tool(&mut self, tool: &ToolUse) -> Option<Decision> {
        if tool.only_calls_guard || is_own(&tool.name) {
            return None;
        }
        let refusal = self.judge_tool(tool).or_else(|| self.foresee(tool));
        if refusal.is_none() {
            let calls = &mut self.progress.stay.tool_calls;
            *calls = calls.saturating_add(1);
        }
        refusal
    }

    fn judge_tool(&self, tool: &ToolUse) -> Option<Decision> {
        let (phase, calls) = (self.phase(), self.progress.stay.tool_calls);
        if !phase.tools.permits(&tool.name) {
            return Some(self.refusal("tool", &format!("does not allow the tool {}", tool.name)));
        }
        if let Some(limit) = phase.limits.tool_calls.filter(|limit| calls >= *limit) {
            return Some(self.over("tool_calls", limit, "tool calls"));
        }
        let lines = tool.edits.iter().map(|edit| edit.1).fold(0, usize::saturating_add);
        let limit = phase.limits.edit_lines.filter(|limit| lines > *limit as usize)?;
        let why = format!("allows {limit} lines in one edit, and this one has {lines}");
        Some(self.refusal("edit_lines", &why))
    }

    /// Returns the first refusal that the call would meet at the gate or the file guard.
    pub fn foresee(&self, tool: &ToolUse) -> Option<Decision> {
        let mut parent = Role::default();
        for Foreseen { argv, is_wrapper } in &tool.commands {
            let command = Command::typed(argv.clone(), Path::new("/"));
            match self.judge_command(&command, Path::new("/"), parent) {
                // Where a wrapper's commands end is not known, so its rights go to all that follow.
                Ok(role) if *is_wrapper => parent = role,
                Err(refusal) if !is_wrapper => return Some(*refusal),
                _ => {}
            }
        }
        self.judge_changes(tool.edits.iter().map(|(path, _)| as_path(path)).collect())
    }

    fn judge_changes(&self, mut paths: Vec<&Path>) -> Option<Decision> {
        if let Some(path) = paths.iter().find(|path| self.locks_file(path)) {
            return Some(self.refusal_of_change(path));
        }
        let changed = &self.progress.stay.changed;
        let counts =
            |path: &Path| self.relative(path).is_some_and(|relative| !is_by_product(relative));
        paths.retain(|path| counts(path) && !changed.contains(path_bytes(path)));
        paths.sort();
        paths.dedup();
        let limit = self.file_limit()? as usize;
        (!paths.is_empty() && changed.len() + paths.len() > limit)
            .then(|| self.refusal_of_further_file())
    }
}
