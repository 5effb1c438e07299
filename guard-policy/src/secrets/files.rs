//! Finds the files of the stores in one person's home folder, wherever variables and symlinks have
//! moved them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use guard_common::secret::{NameEnds, SETTINGS, SHOWS_SETTINGS};
use walkdir::WalkDir;

use super::stores::{DEFAULTS, StoreEntry, tool_tag};
use crate::bytes::{file_name, path_bytes, real_path};
use crate::options::expand;
use crate::{Grant, Person, Place, PlaceKind, Policy, Stamp, Verdict, wildcard};

/// In a tool's secret folder, links to keys are looked for among this many names.
const MOST_LINKS: usize = 200;

/// This says what holds at one path and below it.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretMark {
    /// The path is real, and need not exist.
    pub path: PathBuf,
    /// Its last name is a prefix.
    pub prefix: bool,
    /// This is the number of its store.
    pub store: u8,
    pub(crate) secrecy: Secrecy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Secrecy {
    /// Only the store's tools read it.
    Closed,
    /// The same, unless it is found to hold no secret.
    Mixed,
    /// Any program reads it, and that is logged.
    Open,
    /// It is no secret.
    Public,
}

impl SecretMark {
    /// Programs may load this file of settings.
    pub(super) fn of_settings(path: PathBuf) -> Self {
        Self { path, prefix: false, store: SETTINGS, secrecy: Secrecy::Open }
    }

    fn holds(&self, path: &Path) -> bool {
        let rest = path_bytes(path).strip_prefix(&**path_bytes(&self.path));
        rest.is_some_and(|rest| self.prefix || rest.first().is_none_or(|next| *next == b'/'))
    }
}

/// This is all that the file guard needs to know about secrets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SecretFiles {
    /// Each path comes after those above it.
    pub marks: Vec<SecretMark>,
    /// These versions of files, each with its inode, hold no secret.
    pub plain: Vec<(PathBuf, u64, Stamp)>,
    /// Each pair is the number of a store and the tag of a tool that may read it.
    pub readers: Vec<(u8, u32)>,
    /// A person has opened these files of settings.
    pub(super) opened: Vec<PathBuf>,
}

impl SecretFiles {
    /// Finds the stores without opening a file in them. `grants` are a session's own.
    pub(crate) fn find(policy: &Policy, grants: &[Grant]) -> Self {
        let granted: Vec<&String> = policy
            .access_grants
            .iter()
            .chain(grants)
            .filter_map(|grant| match grant {
                Grant::Secret(what) => Some(what),
                _ => None,
            })
            .collect();
        let (person, mut found) = (policy.person(), Self::default());
        for (store, entry) in policy.stores().numbered() {
            let is_open = policy
                .stores()
                .open
                .iter()
                .chain(granted.iter().copied())
                .any(|id| *id == entry.id || id == "*");
            found.readers.extend(entry.tools.iter().map(|tool| (store, tool_tag(tool))));
            if is_open && store == SETTINGS {
                // Every program is then a reader of other projects' settings.
                found.readers.push((0, 0));
            } else if store == SETTINGS
                && policy.overrides.apply("dotenv", "dotenv.show", Verdict::Ask)
                    > Some(Verdict::Allow)
            {
                found
                    .readers
                    .extend(DEFAULTS.agents.iter().map(|agent| (SHOWS_SETTINGS, tool_tag(agent))));
            }
            for (path, prefix, secrecy) in paths_of(entry, person) {
                let secrecy =
                    if is_open && secrecy != Secrecy::Public { Secrecy::Open } else { secrecy };
                found.marks.push(SecretMark { path, prefix, store, secrecy });
            }
        }
        found.opened =
            granted.iter().map(PathBuf::from).filter(|file| file.is_absolute()).collect();
        found.marks.extend(found.opened.iter().cloned().map(SecretMark::of_settings));
        let home = real_path(&person.home, true);
        // Git must be able to read all of a project.
        found.marks.retain(|mark| {
            !home.starts_with(&mark.path)
                && !policy
                    .projects()
                    .iter()
                    .any(|root| mark.path.starts_with(root) || root.starts_with(&mark.path))
        });
        found.follow_places(policy);
        found.marks.sort_by(|one, other| one.path.cmp(&other.path));
        // Of two marks on one path the earlier store's counts, so that no later one takes a built-in one over.
        found.marks.dedup_by(|later, earlier| later.path == earlier.path);
        found
    }

    /// What a policy hides stays hidden from tools too, and what it makes readable is no secret.
    fn follow_places(&mut self, policy: &Policy) {
        for place in policy.configured_places() {
            let real = Place { path: real_path(&place.path, !place.prefix), ..place.clone() };
            if matches!(place.kind, PlaceKind::Hidden | PlaceKind::Readable) {
                let around = self.at(&real.path).map(|mark| mark.store);
                self.marks.retain(|mark| !real.holds(&mark.path));
                self.marks.extend(around.map(|_| SecretMark {
                    path: real.path,
                    prefix: real.prefix,
                    store: 0,
                    secrecy: Secrecy::Public,
                }));
            }
        }
    }

    /// The nearest mark.
    pub(crate) fn at(&self, path: &Path) -> Option<&SecretMark> {
        self.marks
            .iter()
            .filter(|mark| mark.holds(path))
            .max_by_key(|mark| mark.path.as_os_str().len())
    }

    /// The mark under which only tools may read this path.
    pub(crate) fn closing(&self, path: &Path) -> Option<&SecretMark> {
        let is_plain = self.plain.iter().any(|(plain, ..)| plain == path)
            || NameEnds::of(file_name(path)).is_public_key();
        self.at(path)
            .filter(|mark| matches!(mark.secrecy, Secrecy::Closed | Secrecy::Mixed) && !is_plain)
    }

    /// Returns whether this file is secret only while it holds a password or a token.
    pub fn may_be_plain(&self, path: &Path) -> bool {
        self.at(path).is_some_and(|mark| mark.secrecy == Secrecy::Mixed)
    }

    /// A tool's files that can hold both settings and secrets.
    pub(crate) fn settings_of(&self, tool: u32) -> impl Iterator<Item = &Path> {
        let is_its = move |mark: &&SecretMark| {
            mark.secrecy == Secrecy::Mixed && self.readers.contains(&(mark.store, tool))
        };
        self.marks.iter().filter(is_its).map(|mark| mark.path.as_path())
    }

    /// Returns whether a path is, or is a folder that holds, a secret of this tool's.
    pub(crate) fn leads_to_secret_of(&self, tool: u32, path: &Path) -> bool {
        let is_its = |mark: &SecretMark| self.readers.contains(&(mark.store, tool));
        let mut inside =
            self.marks.iter().filter(|mark| mark.path.starts_with(path) && path.parent().is_some());
        self.closing(path).is_some_and(is_its)
            || inside.any(|mark| {
                is_its(mark) && self.closing(&mark.path).is_some() && mark.path.exists()
            })
    }
}

/// Each real path, with whether its last name is a prefix.
fn paths_of(store: &StoreEntry, person: &Person) -> Vec<(PathBuf, bool, Secrecy)> {
    let mut paths = Vec::new();
    for (names, secrecy) in [
        (&store.public, Secrecy::Public),
        (&store.paths, Secrecy::Closed),
        (&store.mixed, Secrecy::Mixed),
    ] {
        for name in names {
            let stem = name.strip_suffix('*').unwrap_or(name);
            let usual = expand(stem, Path::new("/"), person);
            let moved = stem
                .strip_prefix("~/")
                .map(|inside| person.locate(inside))
                .filter(|moved| *moved != usual);
            paths
                .extend(moved.into_iter().chain([usual]).map(|path| (path, stem != name, secrecy)));
        }
    }
    let by_variable = if store.mixed.is_empty() || store.paths.len() > 1 {
        Secrecy::Closed
    } else {
        Secrecy::Mixed
    };
    paths.extend(
        store
            .variables
            .iter()
            .flat_map(|variable| person.named_by(variable))
            .map(|path| (path.clone(), false, by_variable)),
    );

    let mut real = Vec::new();
    for (path, prefix, secrecy) in paths {
        let (name, target) = (real_path(&path, false), real_path(&path, true));
        if secrecy == Secrecy::Closed && !store.tools.is_empty() {
            let is_public = |link: &Path| {
                real.iter().any(|(public, _, secrecy)| {
                    *secrecy == Secrecy::Public
                        && file_name(link).starts_with(file_name(Path::new(public)))
                })
            };
            let inside = WalkDir::new(&target)
                .min_depth(1)
                .max_depth(2)
                .into_iter()
                .flatten()
                .take(MOST_LINKS);
            let links: Vec<PathBuf> = inside
                .filter(|entry| entry.path_is_symlink() && !is_public(entry.path()))
                .flat_map(|link| link.path().canonicalize())
                .collect();
            real.extend(links.into_iter().map(|linked| (linked, false, secrecy)));
        }
        if target != name {
            real.push((target, false, secrecy));
        }
        real.push((name, prefix, secrecy));
    }
    real
}

/// Whether a file of this name holds a project's settings, and is no example.
pub fn is_settings_file(name: &[u8]) -> bool {
    let ends = NameEnds::of(name);
    let is_example = ends.is_example()
        || [&b"example"[..], b"sample", b"template"]
            .iter()
            .any(|word| name.split(|byte| b"._-".contains(byte)).any(|part| part == *word));
    !is_example
        && (ends.is_dotenv()
            || DEFAULTS.settings_files.iter().any(|pattern| wildcard(pattern.as_bytes(), name)))
}

/// The inode and the stamp of a regular file.
pub(super) fn version_of(file: &Path) -> Option<(u64, Stamp)> {
    let now = file.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some((now.ino(), Stamp::of(&now)))
}
