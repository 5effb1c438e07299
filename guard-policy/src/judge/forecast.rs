//! Judges what has not started: shell text, a typed command, a tool's access to a file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use super::scene::Nobody;
use super::{ExecContext, Judge, Site, Target};
use crate::bytes::{UNKNOWN, normalize, path_bytes};
use crate::pack::Rule;
use crate::workspace::Area;
use crate::{
    Caller, Class, Command, Decision, Effect, Error, FileRefusal, Policy, Terminal, Verdict,
    Workspace, shell,
};

/// One command or redirection.
#[derive(Clone, Debug)]
pub struct Step {
    /// For a redirection, `argv` is `>` and the file. A part that is not known shows as `…`.
    pub command: Command,
    /// The file that a redirection writes.
    pub writes: Option<PathBuf>,
    /// It only passes on to other steps, as `sh -c`, `env` and `cd` do.
    pub wrapper: bool,
    /// False if a word could not be resolved.
    pub certain: bool,
    pub decision: Decision,
}

#[derive(Clone, Debug, Default)]
pub struct Forecast {
    pub steps: Vec<Step>,
    /// The words whose value is only known when the text runs.
    pub unresolved: Vec<String>,
    /// What the text's redirections have put into files, for a script that it then runs.
    files: BTreeMap<PathBuf, BString>,
    /// The worktrees that its steps add.
    worktrees: Vec<PathBuf>,
    /// How many of the person's files its steps delete.
    pub(crate) deleted: u32,
}

impl Forecast {
    /// The first of the weightiest decisions.
    pub fn decision(&self) -> Decision {
        let decisions = self.steps.iter().map(|step| &step.decision).rev();
        let weightiest = decisions.max_by_key(|it| (it.verdict, it.rule.is_some()));
        weightiest.cloned().unwrap_or(Decision::plain(Verdict::Allow))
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
}

impl Policy {
    /// One step for each command or redirection in shell text.
    pub fn forecast(
        &self,
        text: &str,
        cwd: &Path,
        workspace: &Workspace,
    ) -> Result<Forecast, Error> {
        self.forecast_for(&Terminal, text, cwd, workspace)
    }

    /// As `forecast`, with another caller's environment and processes.
    pub fn forecast_for(
        &self,
        caller: &dyn Caller,
        text: &str,
        cwd: &Path,
        workspace: &Workspace,
    ) -> Result<Forecast, Error> {
        let judge = Judge::new(self, workspace);
        shell::walk(&judge, text.as_bytes(), &[], &ExecContext::new(caller, cwd, true))?;
        Ok(judge.forecast.into_inner())
    }

    /// One step for a command, and one for each that it wraps.
    pub fn forecast_argv(&self, argv: Vec<BString>, cwd: &Path, workspace: &Workspace) -> Forecast {
        let judge = Judge::new(self, workspace);
        judge.step(Command::typed(argv, cwd), &ExecContext::new(&Terminal, cwd, true));
        judge.forecast.into_inner()
    }

    /// What the file guard would say to opening an absolute path.
    pub fn judge_access(&self, access: Access, path: &Path, workspace: &Workspace) -> Decision {
        let real = crate::bytes::real_path(path, true);
        let is_disk = crate::checks::is_disk(path_bytes(&real));
        let is_stream = ["/dev", "/proc"].iter().any(|it| path.starts_with(it))
            && !path.starts_with("/dev/shm")
            && !is_disk
            && !real.is_file();
        let (rule, what, setting) = match workspace.map().area(&real) {
            _ if is_stream => return Decision::plain(Verdict::Allow),
            Area::Hidden => ("files.hidden", "is hidden", "readable"),
            Area::Protected if access == Access::Write => {
                ("files.protected", "is protected", "writable")
            }
            Area::Outside if access == Access::Write => {
                ("files.outside", "is outside the project", "writable")
            }
            Area::ToolState(_) if access == Access::Write && workspace.is_unwritable(&real) => {
                let shown = real.display().to_string();
                return FileRefusal::Uncovered(Class::ToolState).decision(&shown, &shown);
            }
            _ => return Decision::plain(Verdict::Allow),
        };
        let instead = format!(
            "Work inside the project, or ask the user to add the path to `files.{setting}`."
        );
        Decision::by(rule, Verdict::Deny, format!("{} {what}.", real.display())).or_else(&instead)
    }

    /// Whether a rule applies to an example by its words. `None` if the example cannot be read.
    pub(crate) fn example_matches(&self, rule: &Rule, example: &str) -> Option<bool> {
        Some(self.rules_about(example)?.contains(&rule.id))
    }

    /// The ids of the rules that apply to shell text by its words alone.
    pub fn rules_about(&self, example: &str) -> Option<Vec<String>> {
        let workspace = Workspace::new(self);
        let judge = Judge::probing(self, &workspace);
        shell::walk(
            &judge,
            example.as_bytes(),
            &[],
            &ExecContext::new(&Nobody, Path::new("/project"), true),
        )
        .ok()?;
        Some(judge.probe?.into_inner())
    }
}

impl Judge<'_> {
    /// Judges a command that has not started, and records it.
    pub(crate) fn step(&self, mut command: Command, scene: &ExecContext) -> Decision {
        if let Some(Target::Real(file)) =
            command.argv.first().filter(|it| it.contains(&b'/')).map(|it| scene.target(it, true))
        {
            let name = BString::from(crate::bytes::file_name(&file));
            command.names.extend((!command.names.contains(&name)).then_some(name));
        }
        let at = self.forecast.borrow().steps.len();
        let (decision, wrapper) = self.weigh(&command, scene);
        self.cover_steps(at, &decision);
        self.record(
            at,
            Step { command, writes: None, wrapper, certain: true, decision: decision.clone() },
            scene,
        );
        decision
    }

    /// Records a builtin that changes only the shell itself.
    pub(crate) fn builtin(&self, argv: Vec<BString>, scene: &ExecContext) {
        let (command, decision) =
            (Command::typed(argv, scene.cwd), Decision::plain(Verdict::Allow));
        self.record(
            usize::MAX,
            Step { command, writes: None, wrapper: true, certain: true, decision },
            scene,
        );
    }

    pub(crate) fn redirection(&self, access: Access, word: &[u8], scene: &ExecContext) -> Decision {
        let (mut decision, mut writes) = (Decision::plain(Verdict::Allow), None);
        let written = normalize(&scene.cwd.join(crate::bytes::as_path(word)));
        if !scene.is_own_stream(word)
            && let Target::Real(real) = scene.target(word, true)
        {
            let is_stream = scene.site == Site::Here
                && written.starts_with("/dev")
                && !written.starts_with("/dev/shm");
            if !is_stream || crate::checks::is_disk(path_bytes(&written)) {
                if !self.forecast.borrow().is_in_new_worktree(&real) {
                    decision = self.policy.judge_access(access, &real, self.workspace);
                }
                writes = (access == Access::Write).then_some(real);
            }
        }
        if writes.is_some() || decision.verdict != Verdict::Allow || word.contains(&UNKNOWN) {
            let operator = if access == Access::Write { ">" } else { "<" };
            let command = Command::typed(vec![operator.into(), word.into()], scene.cwd);
            self.record(
                usize::MAX,
                Step { command, writes, wrapper: false, certain: true, decision: decision.clone() },
                scene,
            );
        }
        decision
    }

    /// What runs in a container or on another machine is part of its launcher's step.
    fn record(&self, at: usize, mut step: Step, scene: &ExecContext) {
        if scene.launched {
            return;
        }
        step.certain = !path_bytes(scene.cwd).contains(&UNKNOWN);
        for word in step.command.argv.iter_mut().filter(|word| word.contains(&UNKNOWN)) {
            (*word, step.certain) = (word.replace([UNKNOWN], "…").into(), false);
        }
        let Forecast { steps, worktrees, deleted, .. } = &mut *self.forecast.borrow_mut();
        for effect in &step.decision.effects {
            match effect {
                Effect::AddsProject(root) => worktrees.push(root.clone()),
                Effect::DeletesJudged(count) => *deleted = deleted.saturating_add(*count),
                _ => {}
            }
        }
        steps.insert(at.min(steps.len()), step);
    }
}
