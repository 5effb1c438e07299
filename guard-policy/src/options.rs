//! Whose policy it is, and what the command line adds to it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bytes::{normalize, real_path};
use crate::workspace::defaults::DEFAULTS;
use crate::{Error, PROJECT_FILE, Verdict};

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
    /// The person's environment moves tools' folders to these, by the names of its variables.
    #[serde(default)]
    pub(crate) moved: BTreeMap<String, PathBuf>,
    /// The variables of that environment that hold absolute paths, which can name stores of secrets.
    #[serde(default)]
    pub(crate) named: BTreeMap<String, Vec<PathBuf>>,
}

impl Person {
    /// Returns a person whose tools have their folders in the usual places.
    pub fn new(uid: u32, home: PathBuf) -> Self {
        Self { uid, home, moved: BTreeMap::new(), named: BTreeMap::new() }
    }

    /// Returns the person who has this account. If this process is theirs, so is its environment.
    pub fn of(account: &guard_sys::account::Account) -> Self {
        let is_own = account.uid == rustix::process::geteuid().as_raw();
        Self::new(account.uid, account.home.clone())
            .with_environment(std::env::vars_os().filter(|_| is_own))
    }

    /// Takes the folders that the variables of an environment move.
    pub fn with_environment(
        self,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        let paths_in = |(name, value): (OsString, OsString)| {
            let paths: Vec<PathBuf> = std::env::split_paths(&value).collect();
            let is_usable = |path: &PathBuf| path.is_absolute() && path.to_str().is_some();
            // A key can begin with a slash too, but no folder holds it.
            let is_path = |path: &PathBuf| {
                path.ancestors().any(|above| above.parent().is_some() && above.exists())
            };
            let is_wanted = paths.first().is_some_and(|first| is_usable(first) && is_path(first))
                && name != "PATH";
            Some((name.into_string().ok()?, Vec::from_iter(paths.into_iter().filter(is_usable))))
                .filter(|_| is_wanted)
        };
        let named: BTreeMap<String, Vec<PathBuf>> =
            variables.into_iter().filter_map(paths_in).collect();
        let read = |key: &String| {
            let (name, inside) = key.split_once('/').unwrap_or((key, ""));
            // Some variables hold a list, of which the first folder is written to.
            Some((key.clone(), normalize(&named.get(name)?.first()?.join(inside))))
        };
        Self { moved: DEFAULTS.moved_by.keys().filter_map(read).collect(), named, ..self }
    }

    /// Returns the paths that a variable of the person's holds.
    pub(crate) fn named_by(&self, variable: &str) -> &[PathBuf] {
        self.named.get(variable).map_or(&[], Vec::as_slice)
    }

    /// Returns each folder that a variable moves, with the place where it lies instead.
    pub(crate) fn moved_folders(&self) -> impl Iterator<Item = (PathBuf, &Path)> {
        self.moved.iter().filter_map(|(key, to)| {
            Some((expand(DEFAULTS.moved_by.get(key)?, Path::new("/"), self), to.as_path()))
        })
    }

    /// Returns where a tool looks for what usually has this name in the home folder.
    pub fn locate(&self, name: &str) -> PathBuf {
        let usual = self.home.join(name);
        let moved = self.moved_folders().filter_map(|(from, to)| {
            Some((
                from.as_os_str().len(),
                to.iter().chain(usual.strip_prefix(&from).ok()?).collect(),
            ))
        });
        moved.max().map_or(usual, |(_, path)| path)
    }

    /// Not `XDG_CONFIG_HOME`: the guard must find the same folder whatever an agent exports.
    pub fn config_folder(&self) -> PathBuf {
        self.home.join(".config/guard-ebpf")
    }

    /// Returns false for `/`, a home folder and what holds one.
    pub fn may_be_project(&self, folder: &Path) -> bool {
        !real_path(&self.home, true).starts_with(folder)
            && !matches!(folder.to_str(), Some("/home" | "/root"))
            && folder.parent() != Some(Path::new("/home"))
    }
}

/// Returns the repository at or above `cwd`. Outside any, it is the nearest folder with
/// `AGENTS.md`, else `cwd`. A folder that `init` has made a project stays one inside a repository.
pub fn find_project(cwd: &Path, person: &Person) -> Result<PathBuf, Error> {
    let cwd = cwd.canonicalize().map_err(|error| Error::file(cwd, error))?;
    let has = |folder: &Path, name: &str| folder.join(name).exists();
    let candidates = || cwd.ancestors().take_while(|folder| person.may_be_project(folder));
    let is_top = |folder: &&Path| {
        has(folder, ".git") || has(folder, "AGENTS.md") && has(folder, PROJECT_FILE)
    };
    let found = candidates()
        .find(is_top)
        .or_else(|| candidates().find(|folder| has(folder, "AGENTS.md")))
        .or_else(|| candidates().next());
    found.map(Path::to_owned).ok_or_else(|| Error::NotAProject(cwd.clone()))
}

/// Expands `~`, and reads a relative path from `base`.
pub fn expand(path: &str, base: &Path, person: &Person) -> PathBuf {
    normalize(&match Path::new(path).strip_prefix("~") {
        Ok(rest) => person.home.join(rest),
        Err(_) => base.join(path),
    })
}
