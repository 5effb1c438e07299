//! Whose policy it is, and what the command line adds to it.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bytes::{normalize, real_path};
use crate::{Error, Verdict};

/// Options are what the command line adds to a policy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    /// The projects' roots are absolute and canonical. The first is the main one.
    pub projects: Vec<PathBuf>,
    /// These policy files and packs apply after all others.
    pub policy_files: Vec<PathBuf>,
    /// This overrides the profile of the files.
    pub profile: Option<Profile>,
    /// These files hold patterns to deny, one a line.
    pub deny_lists: Vec<PathBuf>,
    /// These files hold patterns to allow, one a line.
    pub allow_lists: Vec<PathBuf>,
    /// This overrides the default verdict of the files.
    pub default: Option<Verdict>,
    /// This is a template's name, or a file.
    pub phases: Option<PathBuf>,
}

/// A profile chooses the built-in packs and the default verdict.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Profile {
    /// What no rule objects to runs.
    #[default]
    Standard,
    /// Reading runs, and the rest asks.
    Strict,
}

/// A person is the user whose policy and files these are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Person {
    /// This is the id of the person's account.
    pub uid: u32,
    /// This is the person's home folder.
    pub home: PathBuf,
}

impl Person {
    /// Returns the person who has this account.
    pub fn of(account: &guard_sys::account::Account) -> Self {
        Self { uid: account.uid, home: account.home.clone() }
    }

    /// Not `XDG_CONFIG_HOME`: the guard must find the same folder whatever an agent exports.
    pub(crate) fn config_folder(&self) -> PathBuf {
        self.home.join(".config/guard-ebpf")
    }

    /// Returns false for `/`, a home folder and what holds one.
    pub fn may_be_project(&self, folder: &Path) -> bool {
        !real_path(&self.home, true).starts_with(folder)
            && !matches!(folder.to_str(), Some("/home" | "/root"))
            && folder.parent() != Some(Path::new("/home"))
    }
}

/// Returns the nearest folder at or above `cwd` with `.git` or `AGENTS.md`, else `cwd`.
pub fn find_project(cwd: &Path, person: &Person) -> Result<PathBuf, Error> {
    let cwd = cwd.canonicalize().map_err(|error| Error::file(cwd, error))?;
    let marked =
        |folder: &&Path| [".git", "AGENTS.md"].iter().any(|marker| folder.join(marker).exists());
    let mut candidates = cwd.ancestors().take_while(|folder| person.may_be_project(folder));
    let nearest = candidates.clone().find(marked).or_else(|| candidates.next());
    nearest.map(Path::to_owned).ok_or_else(|| Error::NotAProject(cwd.clone()))
}

/// Expands `~`, and reads a relative path from `base`.
pub fn expand(path: &str, base: &Path, person: &Person) -> PathBuf {
    normalize(&match Path::new(path).strip_prefix("~") {
        Ok(rest) => person.home.join(rest),
        Err(_) => base.join(path),
    })
}
