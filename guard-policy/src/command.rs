//! What the judge is asked: a command, and facts about whoever starts it.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use bstr::BString;

use crate::Scope;
use crate::bytes::{base_name, real_path};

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
