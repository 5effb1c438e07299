//! The current phase's rules on files, as marks that the file guard can hold.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::paths::Writes;
use super::run::Run;
use super::vocabulary::VOCABULARY;
use crate::bytes::file_name;

/// The walk of a project stops after this many folders, the shallowest first.
const MOST_FOLDERS: usize = 20_000;

/// This says what holds at a path and below it. `by_name` lets the name patterns overrule `locked`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lock {
    /// Changes are refused.
    pub locked: bool,
    /// The name patterns can overrule `locked`.
    pub by_name: bool,
    /// Changes count toward the limit on files.
    pub counted: bool,
}

impl Lock {
    const FREE: Self = Self { locked: false, by_name: false, counted: false };
    const FROZEN: Self = Self { locked: true, by_name: false, counted: false };
}

/// This says what a phase forbids to change in the projects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Locks {
    /// The nearest of these paths decides.
    pub paths: BTreeMap<PathBuf, Lock>,
    /// Names that start with the path's last name are free.
    pub free_prefixes: BTreeSet<PathBuf>,
    /// These folders may be made although they are locked, since an open path lies below them.
    pub leading: BTreeSet<PathBuf>,
    /// These folders cannot be moved, since that would carry something frozen away.
    pub pinned: BTreeSet<PathBuf>,
    /// These are whole names or `head*tail`, each with whether it locks. The first that matches
    /// decides.
    pub names: Vec<(String, bool)>,
    /// This says whether the projects' git folders are locked, wherever they lie.
    pub git: bool,
}

impl Locks {
    /// Returns what holds below the path.
    pub fn below(&self, path: &Path) -> Lock {
        let marked = |folder: &Path| {
            self.paths.get(folder).copied().or_else(|| self.is_freed(folder).then_some(Lock::FREE))
        };
        path.ancestors().find_map(marked).unwrap_or_default()
    }

    fn is_freed(&self, path: &Path) -> bool {
        let mut earlier = self.free_prefixes.range(..=path.to_owned());
        earlier.next_back().is_some_and(|prefix| {
            prefix.parent() == path.parent() && file_name(path).starts_with(file_name(prefix))
        })
    }

    /// Returns what holds for the path itself.
    pub fn at(&self, path: &Path) -> Lock {
        if self.pinned.contains(path) {
            Lock::FROZEN
        } else if self.leading.contains(path) {
            Lock::FREE
        } else {
            self.below(path)
        }
    }

    /// Returns the paths that need a mark of their own in the fence.
    pub fn marked(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.keys().chain(&self.pinned).chain(&self.leading)
    }
}

impl Run {
    /// This walks the projects. `is_output` tells build output, which need not exist yet.
    pub fn locks(&self, is_output: &dyn Fn(&Path) -> bool) -> Locks {
        let (writes, counted) = (&self.phase().writes, self.file_limit().is_some());
        if writes.is_unlimited() && !counted {
            return Locks::default();
        }
        let (names, git) = (writes.names(), self.locks_git());
        let mut locks = Locks { names, git, ..Locks::default() };
        for root in &self.projects {
            Marker { locks: &mut locks, writes, counted, root, is_output }.mark_project();
        }
        locks
    }

    pub(crate) fn locks_git(&self) -> bool {
        let (writes, git) = (&self.phase().writes, Path::new(".git"));
        writes.frozen.holds(git) || writes.only.as_ref().is_some_and(|only| !only.holds(git))
    }

    /// Returns whether a folder that appears at `path` is one that the locks must name.
    pub fn outdates_locks(&self, path: &Path) -> bool {
        let writes = &self.phase().writes;
        let sets = writes.only.iter().chain([&writes.frozen]);
        sets.flat_map(|set| &set.folder_names).any(|name| name.as_bytes() == file_name(path))
    }
}

struct Marker<'a> {
    locks: &'a mut Locks,
    writes: &'a Writes,
    counted: bool,
    root: &'a Path,
    is_output: &'a dyn Fn(&Path) -> bool,
}

impl Marker<'_> {
    fn mark_project(&mut self) {
        self.mark(Path::new(""));
        for set in self.writes.only.iter().chain([&self.writes.frozen]) {
            let at_root = set.folder_names.iter().map(Path::new);
            for path in set.paths.iter().map(PathBuf::as_path).chain(at_root) {
                self.mark(path);
            }
        }
        let mut folders = VecDeque::from([PathBuf::new()]);
        for _ in 0..MOST_FOLDERS {
            let Some(folder) = folders.pop_front() else { break };
            folders.extend(self.visit(&folder));
        }
    }

    fn mark(&mut self, relative: &Path) {
        let path: PathBuf = self.root.join(relative).components().collect();
        let lock = self.lock_of(relative);
        if self.writes.frozen.holds(relative) {
            self.pin_above(relative);
        } else if !lock.locked {
            let missing = path.ancestors().skip(1).take_while(|folder| !folder.exists());
            self.locks.leading.extend(missing.map(Path::to_owned));
        }
        self.locks.paths.insert(path, lock);
    }

    fn lock_of(&self, relative: &Path) -> Lock {
        if self.writes.frozen.holds(relative) {
            return Lock::FROZEN;
        }
        let locked = self.writes.only.as_ref().is_some_and(|only| !only.holds(relative));
        Lock { locked, by_name: !self.locks.names.is_empty(), counted: self.counted }
    }

    fn pin_above(&mut self, relative: &Path) {
        let above = relative.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        self.locks
            .pinned
            .extend(above.map(|folder| self.root.join(folder)).filter(|folder| folder.exists()));
    }

    /// Marks what lies in the folder, or may come to. Returns the folders to visit next.
    fn visit(&mut self, relative: &Path) -> Vec<PathBuf> {
        let folder = self.root.join(relative);
        let sets = || self.writes.only.iter().chain([&self.writes.frozen]);
        let (mut below, mut has_python) = (Vec::new(), false);
        let mut has_manifest = relative.as_os_str().is_empty();
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = relative.join(entry.file_name());
            let name = file_name(&path);
            has_python |= name.ends_with(b".py");
            has_manifest |= VOCABULARY.manifests.iter().any(|manifest| manifest.as_bytes() == name);
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if self.writes.frozen.names(name) {
                    self.pin_above(&path);
                }
            } else if super::paths::is_by_product(&path) || (self.is_output)(&entry.path()) {
                self.locks.paths.insert(entry.path(), Lock::FREE);
            } else if name != b".git" {
                if sets().flat_map(|set| &set.folder_names).any(|wanted| wanted.as_bytes() == name)
                {
                    self.mark(&path);
                }
                below.push(path);
            }
        }
        if has_python {
            self.locks.paths.insert(folder.join("__pycache__"), Lock::FREE);
        }
        if has_manifest {
            self.free_output(relative);
        }
        below
    }

    fn free_output(&mut self, relative: &Path) {
        let folder = self.root.join(relative);
        for name in &VOCABULARY.by_products {
            if let Some(prefix) = name.strip_suffix('*') {
                self.locks.free_prefixes.insert(folder.join(prefix));
            } else {
                self.locks.paths.insert(folder.join(name), Lock::FREE);
            }
        }
        let missing = VOCABULARY.build_output.iter().map(|name| folder.join(name));
        for output in
            missing.filter(|output| output.symlink_metadata().is_err() && (self.is_output)(output))
        {
            // Cargo makes `target` under a longer, random name, and renames it.
            if output.ends_with("target") && folder.join("Cargo.toml").exists() {
                let names = folder
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.file_name());
                let alike = names.filter(|name| name.as_encoded_bytes().starts_with(b"target"));
                for name in alike {
                    self.mark(&relative.join(name));
                }
                self.locks.free_prefixes.insert(output.clone());
            }
            self.locks.paths.insert(output, Lock::FREE);
        }
    }
}
