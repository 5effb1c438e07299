//! What the judge is asked, and what it answers.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use bstr::BString;

use crate::bytes::{base_name, real_path};
use crate::{Response, Scope, Verdict};

#[derive(Clone, Debug)]
pub struct Command {
    /// What the program is known as: the base name of the real file, of the path given to exec and
    /// of a watched program with the same content. The judge considers `argv[0]` by itself.
    pub names: Vec<BString>,
    pub argv: Vec<BString>,
    /// As the process sees it.
    pub cwd: PathBuf,
}

impl Command {
    /// A command known only by what was typed.
    pub fn typed(argv: Vec<BString>, cwd: &Path) -> Self {
        let names = argv.first().map(|program| base_name(program).into()).into_iter().collect();
        Self { names, argv, cwd: cwd.to_owned() }
    }
}

/// Facts about the process that wants to run a command, fetched only when a rule needs them.
/// The defaults describe a command typed where this process runs.
pub trait Caller {
    fn env(&self, name: &str) -> Option<BString> {
        std::env::var_os(name).map(|value| value.into_vec().into())
    }

    /// The real path on the host of an absolute path as the process sees it. The last component is
    /// followed only if `follow`, and a missing tail is kept. `None` is a private tmpfs.
    fn resolve(&self, path: &Path, follow: bool) -> Option<PathBuf> {
        Some(real_path(path, follow))
    }

    /// Nearest first, within the session.
    fn parents(&self) -> Vec<Command> {
        Vec::new()
    }

    /// The commands that feed stdin, in pipeline order.
    fn upstream(&self) -> Vec<Command> {
        Vec::new()
    }

    /// The started readers of stdout, in pipeline order.
    fn downstream(&self) -> Vec<Command> {
        Vec::new()
    }

    /// What stdin holds, as far as it can be seen without consuming it.
    fn input(&self) -> Option<BString> {
        None
    }

    /// Whether one of this project's sessions started the process with this host pid.
    fn started_by_sessions(&self, _pid: u32) -> bool {
        false
    }

    /// How many of the person's project files were deleted in the last minute.
    fn recent_deletes(&self) -> u32 {
        0
    }

    fn standing(&self) -> InheritedTrust {
        InheritedTrust::None
    }

    /// The parents that run on a person's approval. A caller that kept no record of approvals, as
    /// in a replay of the log, says `None`, and the judge goes by what the parents would be asked.
    fn approved_parents(&self) -> Option<Vec<ApprovedParent>> {
        None
    }

    /// True only for the command that `run` starts, to which the default verdict does not apply.
    fn is_agent(&self) -> bool {
        false
    }
}

/// A command behind the one that is judged, which a person has approved.
#[derive(Clone, Debug)]
pub struct ApprovedParent {
    /// What its question was about.
    pub scope: Scope,
    /// Whether it starts the judged command itself, with no other command between them.
    pub is_direct: bool,
}

/// The caller of `check`: this process's environment, and nothing else.
pub struct Terminal;

impl Caller for Terminal {}

/// What a command passes down to its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InheritedTrust {
    None,
    /// The agent itself, or a wrapper shell of it.
    Agent,
    /// An allowed command whose decision covers its children: the default verdict does not apply.
    Covered,
    /// A command that a person approved: also no second question for the same thing.
    Approved,
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub verdict: Verdict,
    pub rule: Option<String>,
    /// The file and line that hold the rule.
    pub source: Option<String>,
    pub reason: Option<String>,
    pub instead: Option<String>,
    /// What would be lost, such as "3 edited files: a, b, c".
    pub loss: Option<String>,
    pub response: Option<Response>,
    pub covers_children: bool,
    pub effects: Vec<Effect>,
    /// What an approval of this question covers.
    pub scope: Scope,
    /// The question that an earlier approval has answered, if that is why it is allowed.
    pub answered: Option<Box<Decision>>,
}

impl Decision {
    /// No rule or list spoke, so the default verdict applied.
    pub fn is_default(&self) -> bool {
        self.rule.as_deref() == Some("default")
    }

    /// A rule would have asked, but a person's earlier answer covers it.
    pub fn stands_approved(&self) -> bool {
        self.answered.is_some()
    }

    /// Adds a second question about the same command, so that one answer is given to both.
    pub fn join(&mut self, other: Self) {
        /// The text stops growing here.
        const LONGEST_LOSS: usize = 2000;
        let shown = self.loss.clone().unwrap_or_default();
        if let Some(loss) = other.loss.filter(|loss| !shown.contains(loss.as_str())) {
            self.loss = Some(match shown.len() {
                0 => loss,
                1..LONGEST_LOSS => format!("{shown}; {loss}"),
                _ => format!("{}; …", shown.trim_end_matches("; …")),
            });
        }
        self.scope.merge(other.scope);
    }

    /// The weightier of two verdicts on one exec, such as those on a script and on its interpreter.
    /// Two questions become one.
    pub fn combine(mut self, other: Self) -> Self {
        if other.verdict > self.verdict {
            return other;
        }
        if (self.verdict, other.verdict) == (Verdict::Ask, Verdict::Ask) {
            self.join(other);
        }
        self
    }

    /// The question itself, if an earlier approval had answered it. This is for when that approval
    /// does not count.
    pub fn reopen(mut self) -> Self {
        match self.answered.take() {
            Some(question) => Self { effects: self.effects, ..*question },
            None => self,
        }
    }

    /// What audit mode logs for a command that its phase would refuse, and that runs all the same.
    pub fn audited_with(self, phase_refusal: Self) -> Self {
        match self.verdict {
            Verdict::Deny => self,
            _ => Self { effects: self.effects, ..phase_refusal },
        }
    }

    /// What an approval of it covers, also if an earlier one has answered it.
    pub fn asked_scope(&self) -> &Scope {
        &self.answered.as_deref().unwrap_or(self).scope
    }

    /// A verdict that no rule stands behind.
    pub fn plain(verdict: Verdict) -> Self {
        Self {
            verdict,
            rule: None,
            source: None,
            reason: None,
            instead: None,
            loss: None,
            response: None,
            covers_children: false,
            effects: Vec::new(),
            scope: Scope::default(),
            answered: None,
        }
    }

    /// A verdict by a rule that is not in a pack.
    pub fn by(rule: &str, verdict: Verdict, reason: impl Into<String>) -> Self {
        Self { rule: Some(rule.to_owned()), reason: Some(reason.into()), ..Self::plain(verdict) }
    }

    pub(crate) fn or_else(self, instead: &str) -> Self {
        Self { instead: Some(instead.to_owned()), ..self }
    }
}

/// What the file guard must know if the command goes ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It was judged as git. If that is what it is, it may change a repository's internals, and
    /// its deletes are not a bulk delete.
    IsGit,
    /// It sends commits to a remote.
    Pushes,
    /// It deletes the git objects that no reference reaches.
    DropsObjects,
    /// Its deletes, this many of the person's files, were judged beforehand.
    DeletesJudged(u32),
    /// `git worktree add`.
    AddsProject(PathBuf),
    /// If approved, it may change this path outside the project.
    Opens(PathBuf),
    /// If approved, it is not fenced in at all.
    OpensMachine,
}

impl Effect {
    pub(crate) fn needs_approval(&self) -> bool {
        matches!(self, Self::Opens(_) | Self::OpensMachine)
    }
}
