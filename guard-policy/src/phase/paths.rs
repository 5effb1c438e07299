//! Which of a project's files a phase may change.

use std::path::{Component, Path, PathBuf};

use super::vocabulary::VOCABULARY;
use crate::bytes::{file_name, wildcard};

/// The kernel compares at most this much of a name on each side of a `*`.
const LONGEST_PART: usize = guard_common::fence::PATTERN_PART_BYTES;
/// And it tries at most this many patterns.
pub const MOST_NAMES: usize = guard_common::session::MAX_PATTERN_SHAPES;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PathSet {
    /// As the definition has them.
    pub written: Vec<String>,
    /// From a project's root, with all that lies below them.
    pub paths: Vec<PathBuf>,
    /// Of files in any folder: a whole name, or `head*tail`.
    pub names: Vec<String>,
    /// Of folders at any depth.
    pub folder_names: Vec<String>,
}

impl PathSet {
    pub fn add(&mut self, written: &str) -> Result<(), String> {
        self.written.push(written.to_owned());
        let Some(set) = written.strip_prefix('@').filter(|set| !set.contains('/')) else {
            return self.add_pattern(written);
        };
        let unknown = format!("`{written}` is not a set of paths: there are @plans and @tests");
        for pattern in VOCABULARY.paths.get(set).ok_or(unknown)? {
            self.add_pattern(pattern)?;
        }
        Ok(())
    }

    fn add_pattern(&mut self, written: &str) -> Result<(), String> {
        let folder = ["/**", "/*", "/"].iter().find_map(|end| written.strip_suffix(end));
        let stem = folder.unwrap_or(written);
        let (anywhere, stem) = stem.strip_prefix("**/").map_or((false, stem), |rest| (true, rest));
        let path = Path::new(stem);
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if stem.is_empty() || stem.starts_with('~') || !path.components().all(is_inside) {
            return Err(format!("`{written}` is not a path inside the project, from its root"));
        }
        let is_name = !stem.contains('/') && stem != ".";
        match stem.split_once('*') {
            _ if matches!(stem, "*" | "**") => self.paths.push(PathBuf::new()),
            Some((head, tail)) if is_name && folder.is_none() && !tail.contains('*') => {
                if head.len().max(tail.len()) > LONGEST_PART {
                    return Err(format!(
                        "`{written}` has over {LONGEST_PART} bytes beside its `*`"
                    ));
                }
                self.names.push(stem.to_owned());
            }
            None if anywhere && is_name && folder.is_some() => self.folder_names.push(stem.into()),
            None if is_name || !anywhere => {
                self.paths
                    .push(path.components().filter(|part| *part != Component::CurDir).collect());
                if is_name && folder.is_none() {
                    self.names.push(stem.to_owned());
                }
            }
            _ => {
                return Err(format!(
                    "the kernel cannot enforce `{written}`: give a folder (`src/`, `**/tests/`), a \
                     file (`docs/plan.md`) or a name with at most one `*` (`test_*.py`)"
                ));
            }
        }
        Ok(())
    }

    /// Whether a folder of the set is `relative` or holds it.
    pub fn holds(&self, relative: &Path) -> bool {
        let is_named = |part| self.folder_names.iter().any(|name| part == name.as_str());
        self.paths.iter().any(|path| relative.starts_with(path)) || relative.iter().any(is_named)
    }

    pub fn names(&self, name: &[u8]) -> bool {
        self.names.iter().any(|pattern| match pattern.split_once('*') {
            Some((head, tail)) => name
                .strip_prefix(head.as_bytes())
                .is_some_and(|rest| rest.ends_with(tail.as_bytes())),
            None => name == pattern.as_bytes(),
        })
    }

    pub fn contains(&self, relative: &Path) -> bool {
        self.holds(relative) || self.names(file_name(relative))
    }

    /// With the sets spelled out as far as that stays short.
    pub fn describe(&self) -> String {
        let words = self.written.iter().map(|written| match written.as_str() {
            "@tests" => "test files".to_owned(),
            "@plans" => VOCABULARY.paths["plans"].join(", "),
            _ => written.clone(),
        });
        words.collect::<Vec<_>>().join(", ")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Writes {
    /// `None` for every file.
    pub only: Option<PathSet>,
    /// Wins over `only`.
    pub frozen: PathSet,
}

impl Writes {
    pub fn permits(&self, relative: &Path) -> bool {
        is_by_product(relative)
            || !self.frozen.contains(relative)
                && self.only.as_ref().is_none_or(|only| only.contains(relative))
    }

    pub fn is_unlimited(&self) -> bool {
        self.only.is_none() && self.frozen.written.is_empty()
    }

    /// The name patterns in the order in which they apply, each with whether it locks.
    pub fn names(&self) -> Vec<(String, bool)> {
        let frozen = self.frozen.names.iter().map(|name| (name.clone(), true));
        let open = self.only.iter().flat_map(|only| &only.names).map(|name| (name.clone(), false));
        let mut names: Vec<_> = frozen.chain(open).collect();
        // Editing tools write beside a file, and rename.
        let whole = names.iter().filter(|(name, locked)| !locked && !name.contains('*'));
        let drafts = whole
            .map(|(name, _)| format!("{name}.tmp*"))
            .filter(|draft| draft.len() <= LONGEST_PART);
        let drafts: Vec<_> = drafts.take(MOST_NAMES.saturating_sub(names.len())).collect();
        names.extend(drafts.into_iter().map(|name| (name, false)));
        names
    }
}

/// Whether it is, or lies in, something that tools make by themselves, such as `__pycache__`.
pub fn is_by_product(relative: &Path) -> bool {
    let patterns = VOCABULARY.by_products.iter();
    let is_named = |name: &[u8]| patterns.clone().any(|pattern| wildcard(pattern.as_bytes(), name));
    relative.iter().any(|name| is_named(name.as_encoded_bytes()))
}
