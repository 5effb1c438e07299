//! The default places and the well-known names of build output, from `defaults.toml`.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::ByteSlice;
use serde::Deserialize;

use super::{Place, PlaceKind};
use crate::bytes::{base_name, file_name, real_path, wildcard};
use crate::options::expand;
use crate::{Person, Profile};

/// Names that may begin or end with a `*`, separated by white space.
#[derive(Deserialize)]
#[serde(from = "String")]
pub struct Names(Vec<String>);

impl From<String> for Names {
    fn from(text: String) -> Self {
        Self(text.split_whitespace().map(str::to_owned).collect())
    }
}

impl Names {
    pub fn has(&self, name: &[u8]) -> bool {
        self.0.iter().map(String::as_bytes).any(|own| match own {
            [b'*', middle @ .., b'*'] => name.contains_str(middle),
            [b'*', end @ ..] => name.ends_with(end),
            [start @ .., b'*'] => name.starts_with(start),
            _ => own == name,
        })
    }

    /// Whether the last names of a path are those of a pattern such as `hooks/*`.
    pub fn has_end_of(&self, path: &Path) -> bool {
        self.0.iter().any(|pattern| {
            let mut names = path.iter().rev().map(OsStr::as_encoded_bytes);
            let mut parts = pattern.rsplit('/');
            parts.all(|part| names.next().is_some_and(|name| wildcard(part.as_bytes(), name)))
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    disposable: Names,
    runtime: Names,
    toolchains: Names,
    agents: Names,
    editors: Names,
    tool_state: Names,
    agent_settings: Names,
    pub secrets: Names,
    pub logins: Names,
    pub sourced: Names,
    pub program_folders: Names,
    pub data_files: Names,
    pub databases: Names,
    pub runs_later: Names,
    protected: Names,
    hidden: Names,
    strict_hidden: Names,
    strict_readable: Names,
    output_folders: Names,
    evidence_inside: Names,
    evidence_beside: HashMap<String, Names>,
    pub certain_output_folders: Names,
    pub output_files: Names,
    pub certain_output_files: Names,
}

pub static DEFAULTS: LazyLock<Defaults> = LazyLock::new(|| {
    toml::from_str(include_str!("defaults.toml")).unwrap_or_else(|error| panic!("{error}"))
});

impl Defaults {
    pub fn names_output(&self, folder: &Path) -> bool {
        let name = file_name(folder);
        self.output_folders.has(name) || self.certain_output_folders.has(name)
    }

    /// The files of which any one shows that a build makes this folder.
    pub fn evidence_for(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        let beside = folder.file_name().and_then(|name| self.evidence_beside.get(name.to_str()?));
        let beside = beside.into_iter().flat_map(|names| &names.0);
        let inside = self.evidence_inside.0.iter().map(|name| folder.join(name));
        beside.map(|name| folder.with_file_name(name)).chain(inside)
    }

    pub fn is_evidence_inside(&self, name: &[u8]) -> bool {
        self.evidence_inside.has(name)
    }

    /// Whether a tool's folder is an agent's. One that a symlink has moved may lack the dot.
    pub fn is_agents(&self, folder: &Path) -> bool {
        let undotted = |name: &[u8]| name.strip_prefix(b".").unwrap_or(name).to_vec();
        let is_named =
            |agent: &String| undotted(base_name(agent.as_bytes())) == undotted(file_name(folder));
        self.agents.0.iter().any(is_named)
    }

    pub fn places(&self, person: &Person, profile: Profile) -> Vec<Place> {
        let mut groups = vec![
            (&self.disposable, PlaceKind::Disposable),
            (&self.runtime, PlaceKind::Writable),
            (&self.toolchains, PlaceKind::ToolState),
            (&self.agents, PlaceKind::ToolState),
            (&self.editors, PlaceKind::ToolState),
            (&self.tool_state, PlaceKind::ToolState),
            (&self.agent_settings, PlaceKind::AgentSettings),
            (&self.protected, PlaceKind::Protected),
            (&self.hidden, PlaceKind::Hidden),
        ];
        if profile == Profile::Strict {
            groups.push((&self.strict_readable, PlaceKind::Readable));
            groups.push((&self.strict_hidden, PlaceKind::Hidden));
        }
        let person = Person { home: real_path(&person.home, true), ..person.clone() };
        let named =
            groups.iter().flat_map(|(names, kind)| names.0.iter().map(|name| (name, *kind)));
        let mut known = RealPaths::default();
        named.filter_map(|(name, kind)| place(name, kind, &person, &mut known)).collect()
    }
}

/// `real_path` for many paths that share folders. Every hook call resolves all the defaults.
#[derive(Default)]
struct RealPaths(HashMap<PathBuf, PathBuf>);

impl RealPaths {
    fn of(&mut self, path: &Path, follow: bool) -> PathBuf {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else {
            return real_path(path, follow);
        };
        let real_folder = self.0.get(folder).cloned().unwrap_or_else(|| {
            let real = self.of(folder, true);
            self.0.insert(folder.to_owned(), real.clone());
            real
        });
        let path = real_folder.join(name);
        if follow && path.is_symlink() { real_path(&path, true) } else { path }
    }
}

fn place(name: &str, kind: PlaceKind, person: &Person, known: &mut RealPaths) -> Option<Place> {
    let stem = name.strip_suffix('*').unwrap_or(name);
    let prefix = stem.len() < name.len();
    let written = expand(stem, Path::new("/"), person);
    let path = known.of(&written, !prefix);
    // An agent may create a missing cache. As a symlink, that must not open the person's folders.
    let visible = match path.strip_prefix(&person.home) {
        Ok(rest) => !rest.as_os_str().as_encoded_bytes().starts_with(b"."),
        Err(_) => person.home.starts_with(&path),
    };
    let opens = !matches!(kind, PlaceKind::Protected | PlaceKind::Hidden);
    (!(opens && visible && path != written)).then_some(Place { path, kind, prefix })
}
