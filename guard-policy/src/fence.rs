//! Turns places into the rights that the file guard enforces.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use guard_common::fence::rights::*;
use guard_common::secret::{CLOSED, STORE};

use crate::phase::{Lock, Locks};
use crate::secrets::SecretFiles;
use crate::workspace::GIT_HISTORY;
use crate::{Class, Place, PlaceKind};

/// These are the rights at one path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PathRights {
    /// These bits of `guard_common::fence::rights` hold for the path itself.
    pub own: u32,
    /// These bits hold for what lies below the path.
    pub below: u32,
    /// These approvals open the path, one bit for each.
    pub grants: u32,
    /// This is false if the path only leads to other marked paths.
    pub explicit: bool,
}

impl PathRights {
    const fn new(own: u32, below: u32) -> Self {
        Self { own, below, grants: 0, explicit: true }
    }

    const fn uniform(rights: u32) -> Self {
        Self::new(rights, rights)
    }

    /// Returns the same without any right to change something.
    pub fn read_only(self) -> Self {
        let kept = READ | SEALED | REPORT_READS | STORE | CLOSED;
        let keep =
            |rights: u32| if class_of(rights) == Class::Hidden { rights } else { rights & kept };
        Self { own: keep(self.own), below: keep(self.below), ..self }
    }

    /// Returns the rights of a child that has no mark of its own.
    pub fn child(self) -> Self {
        let below = self.below & !NEW_FOLDER;
        Self { own: below, below, explicit: false, ..self }
    }
}

const CLASSES: [Class; 6] = [
    Class::Outside,
    Class::Protected,
    Class::Project,
    Class::Disposable,
    Class::ToolState,
    Class::Hidden,
];
const OUTSIDE: u32 = READ;
const PROTECTED: u32 = READ | 1 << CLASS_SHIFT;
const SCRATCH: u32 = READ | CHANGE | SAVED | REPORT_DELETES | 2 << CLASS_SHIFT;
const PROJECT: u32 = SCRATCH | REPORT_CHANGES | COUNTED;
const DISPOSABLE: u32 = READ | CHANGE | 3 << CLASS_SHIFT;
const WRITABLE: u32 = READ | CHANGE | REPORT_DELETES | 4 << CLASS_SHIFT;
const TOOL_STATE: u32 = WRITABLE | SAVED | KEPT;
const HIDDEN: u32 = SEALED | 5 << CLASS_SHIFT;
const STAYS: u32 = !(REMOVE | MOVE);

/// What others than git may edit in a git folder, but not remove.
const GIT_FIXTURES: [&str; 4] = ["config", "index", "commondir", "gitdir"];
/// This is what git's extensions store in a git folder in place of objects.
pub const GIT_ATTACHMENTS: [&str; 2] = ["lfs/objects", "annex/objects"];
/// Reads there are never reads of another project.
const SYSTEM: [&str; 7] = ["/usr", "/etc", "/lib", "/sys", "/dev", "/run", "/nix"];

/// Returns the class of place that a word of rights names.
pub fn class_of(rights: u32) -> Class {
    CLASSES.get((rights >> CLASS_SHIFT & 7) as usize).copied().unwrap_or(Class::Outside)
}

/// A fence gives the rights at every path. The ancestors of each marked path are marked too.
pub struct Fence {
    /// These paths are marked with rights of their own.
    pub paths: BTreeMap<PathBuf, PathRights>,
    /// These rights hold for the names that start with the path's last name.
    pub prefixes: BTreeMap<PathBuf, PathRights>,
    /// These are a phase's name patterns, each with whether it locks.
    pub names: Vec<(String, bool)>,
    /// These say who may read the paths that are marked as secret.
    pub secrets: Arc<SecretFiles>,
}

impl Fence {
    /// Works the rights out. `opened` holds the paths that approved commands may change, each with
    /// its bit.
    pub fn new(places: &[Place], cgroup: &Path, opened: &[(PathBuf, u32)], locks: &Locks) -> Self {
        let mut fence = Self {
            paths: BTreeMap::new(),
            prefixes: BTreeMap::new(),
            names: locks.names.clone(),
            secrets: Arc::default(),
        };
        fence.paths.insert("/".into(), PathRights::uniform(OUTSIDE | REPORT_READS));
        fence.paths.extend(SYSTEM.map(|folder| (folder.into(), PathRights::uniform(OUTSIDE))));
        fence.paths.extend(
            ["/dev/shm", "/dev/mqueue"]
                .map(|folder| (folder.into(), PathRights::uniform(DISPOSABLE))),
        );
        // A session may divide its own cgroup, but not thaw it or lift its limit.
        fence.paths.insert(cgroup.to_owned(), PathRights::new(OUTSIDE, DISPOSABLE));
        for name in ["cgroup.freeze", "pids.max"] {
            fence.paths.insert(cgroup.join(name), PathRights::uniform(PROTECTED | SEALED));
        }
        let (git, others): (Vec<&Place>, _) =
            places.iter().partition(|place| place.kind == PlaceKind::GitFolder);
        for place in git.into_iter().chain(others) {
            fence.add(place);
        }
        fence.free_prefixes(locks);
        let unsaved = places.iter().filter(|place| place.kind == PlaceKind::Unsaved);
        let unsaved: Vec<&PathBuf> = unsaved.map(|place| &place.path).collect();
        let further =
            opened.iter().map(|grant| &grant.0).chain(locks.marked()).chain(unsaved.clone());
        let marked: Vec<PathBuf> =
            fence.paths.keys().chain(fence.prefixes.keys()).chain(further).cloned().collect();
        for path in &marked {
            fence.lead_to(path);
        }
        for place in places {
            fence.adjust_ancestors(place);
        }
        fence.allow_additions(places);
        for (path, mark) in fence.paths.iter_mut().chain(&mut fence.prefixes) {
            let above = opened.iter().filter(|(folder, _)| path.starts_with(folder));
            mark.grants = above.fold(0, |bits, (_, bit)| bits | bit);
        }
        for folder in unsaved {
            fence.keep_below(folder);
        }
        fence.lock(places, locks);
        fence
    }

    fn add(&mut self, place: &Place) {
        let mark = match place.kind {
            PlaceKind::Project => {
                PathRights::new(PROTECTED | WRITE | MKDIR | GIT_MAY | SAVED, PROJECT)
            }
            PlaceKind::GitFolder => return self.add_git_folder(&place.path),
            PlaceKind::Disposable => PathRights::uniform(DISPOSABLE),
            PlaceKind::Scratch => PathRights::uniform(SCRATCH),
            PlaceKind::Unsaved
            | PlaceKind::ToolParent
            | PlaceKind::RunsAtLogin
            | PlaceKind::Draft => return,
            PlaceKind::NewToolState => PathRights::uniform(TOOL_STATE),
            PlaceKind::Writable => PathRights::uniform(WRITABLE),
            PlaceKind::ToolState => PathRights::new(TOOL_STATE & STAYS, TOOL_STATE),
            PlaceKind::AgentSettings => {
                PathRights::new(TOOL_STATE & STAYS | REPORT_CHANGES, TOOL_STATE | REPORT_CHANGES)
            }
            PlaceKind::Protected => PathRights::uniform(PROTECTED | SEALED),
            PlaceKind::Hidden => PathRights::uniform(HIDDEN),
            PlaceKind::Readable => PathRights::uniform(OUTSIDE),
        };
        if place.prefix {
            // Its temporary files and locks come and go.
            self.prefixes.insert(place.path.clone(), PathRights::uniform(mark.below));
        }
        self.paths.insert(place.path.clone(), mark);
    }

    fn add_git_folder(&mut self, folder: &Path) {
        let by_git = PROTECTED | GIT_MAY;
        let mut add =
            |name: &str, rights| self.paths.insert(folder.join(name), PathRights::uniform(rights));
        for name in GIT_HISTORY.split(' ') {
            // Objects never change, so undo need not hear of them.
            add(name, if name == "objects" { by_git } else { by_git | SAVED });
        }
        // Agents keep locks and notes of their own beside git's files about a worktree.
        add("worktrees", by_git | SAVED | OWN_NAMES);
        for name in GIT_FIXTURES {
            add(name, by_git | WRITE | CREATE | SAVED);
        }
        for name in GIT_ATTACHMENTS {
            add(name, PROTECTED | CHANGE | KEPT);
        }
        let mark = PathRights::new(by_git | WRITE | SAVED, PROTECTED | CHANGE | SAVED);
        self.paths.insert(folder.to_owned(), mark);
    }

    /// Lets sessions add what harms nobody outside their places: a new tool's folder, sockets in
    /// the home folder, and drafts. A path that has a mark by now is no new tool's.
    fn allow_additions(&mut self, places: &[Place]) {
        let of_kind =
            |kind| places.iter().filter(move |place| place.kind == kind).map(|place| &place.path);
        for path in of_kind(PlaceKind::ToolParent).chain(of_kind(PlaceKind::RunsAtLogin)) {
            if self.is_outside(path) {
                self.lead_to(path);
            }
        }
        for folder in of_kind(PlaceKind::Draft).filter_map(|draft| draft.parent()) {
            self.lead_to(folder);
        }
        for (path, mark) in &mut self.paths {
            let is_in_home = of_kind(PlaceKind::ToolParent).any(|parent| path.starts_with(parent));
            if is_in_home && class_of(mark.below) == Class::Outside {
                mark.below |= SOCKETS;
                if of_kind(PlaceKind::ToolParent).any(|parent| parent == path) {
                    mark.own |= MKDIR;
                    mark.below |= NEW_FOLDER | IN_OWN_FOLDERS;
                }
            }
        }
        for draft in of_kind(PlaceKind::Draft) {
            let Some(folder) = draft.parent().and_then(|folder| self.paths.get(folder)) else {
                continue;
            };
            if class_of(folder.below) == Class::Outside {
                let mark = PathRights::new(folder.below | OWN_NAMES, folder.child().below);
                self.prefixes.entry(draft.clone()).or_insert(mark);
            }
        }
    }

    fn is_outside(&self, path: &Path) -> bool {
        class_of(self.at(path).below) == Class::Outside
    }

    /// Refuses changes to the project files that exist in a folder which undo does not hold.
    fn keep_below(&mut self, folder: &Path) {
        let inside = self.paths.iter_mut().filter(|(path, _)| path.starts_with(folder));
        for (_, mark) in inside {
            for rights in [&mut mark.own, &mut mark.below] {
                if class_of(*rights) == Class::Project {
                    *rights |= KEPT;
                }
            }
        }
    }

    /// Marks the names that a phase leaves free, where no place has a say.
    fn free_prefixes(&mut self, locks: &Locks) {
        for path in &locks.free_prefixes {
            let mark = self.at(path);
            if mark.own & COUNTED != 0 {
                self.prefixes.entry(path.clone()).or_insert(mark);
            }
        }
    }

    /// A phase only adds refusals, and only in projects and their git folders.
    fn lock(&mut self, places: &[Place], locks: &Locks) {
        let git = places.iter().filter(|place| locks.git && place.kind == PlaceKind::GitFolder);
        let git: Vec<&Path> = git.map(|place| place.path.as_path()).collect();
        for (path, mark) in self.paths.iter_mut().chain(&mut self.prefixes) {
            let in_git = git.iter().any(|folder| path.starts_with(folder));
            for (rights, lock) in
                [(&mut mark.own, locks.at(path)), (&mut mark.below, locks.below(path))]
            {
                if *rights & COUNTED != 0 {
                    *rights |= bits_of(lock);
                } else if in_git {
                    *rights |= LOCKED;
                }
            }
        }
    }

    fn lead_to(&mut self, path: &Path) {
        if let Some(parent) = path.parent().filter(|_| !self.paths.contains_key(path)) {
            self.paths.insert(path.to_owned(), self.at(path));
            self.lead_to(parent);
        } else if let Some(parent) =
            path.parent().filter(|parent| !self.paths.contains_key(*parent))
        {
            self.lead_to(parent);
        }
    }

    /// A place that does not exist yet needs its folders made, and a strict one must not be moved
    /// out from under its mark.
    fn adjust_ancestors(&mut self, place: &Place) {
        use PlaceKind::*;
        for folder in place.path.ancestors().skip(1) {
            let Some(mark) = self.paths.get_mut(folder) else { continue };
            if !matches!(place.kind, Protected | Hidden | Readable | GitFolder | RunsAtLogin) {
                mark.own |= MKDIR;
            }
            if matches!(place.kind, Project | GitFolder | Protected | Hidden)
                && mark.own & MOVE != 0
            {
                let is_gits = matches!(place.kind, Project | GitFolder) && mark.own & SAVED != 0;
                mark.own = mark.own & !MOVE | if is_gits { GIT_MAY } else { 0 };
            }
        }
    }

    /// Returns the rights at a path, which are its own or those of the nearest mark above it.
    pub fn at(&self, path: &Path) -> PathRights {
        if let Some(mark) = self.paths.get(path) {
            return *mark;
        }
        let Some(parent) = path.parent() else { return PathRights::uniform(OUTSIDE) };
        let bytes = path.as_os_str().as_encoded_bytes();
        let begins = |prefix: &Path| {
            prefix.parent() == Some(parent)
                && bytes.starts_with(prefix.as_os_str().as_encoded_bytes())
        };
        let prefixed = self.prefixes.iter().rfind(|(prefix, _)| begins(prefix));
        prefixed.map_or_else(|| self.at(parent), |(_, mark)| *mark).child()
    }

    /// Returns the fences of filesystems that are known by their type, with its magic number: those
    /// of which each sandbox has its own. Any other that the host has not mounted is only readable.
    pub fn by_filesystem_type() -> [(u32, Vec<(&'static str, PathRights)>); 5] {
        const PROC: u32 = 0x9fa0;
        const TMPFS: u32 = 0x0102_1994;
        const RAMFS: u32 = 0x8584_58f6;
        const DEVPTS: u32 = 0x1cd1;
        const MQUEUE: u32 = 0x1980_0202;
        let (open, closed) = (PathRights::uniform(DISPOSABLE), PathRights::uniform(OUTSIDE));
        // The limits in sys/user belong to the writer's user namespace.
        let proc =
            vec![("/", open), ("/sys", closed), ("/sys/user", open), ("/sysrq-trigger", closed)];
        let whole = |magic| (magic, vec![("/", open)]);
        [(PROC, proc), whole(TMPFS), whole(RAMFS), whole(DEVPTS), whole(MQUEUE)]
    }
}

fn bits_of(lock: Lock) -> u32 {
    let bits = [(lock.locked, LOCKED), (lock.by_name, BY_NAME), (lock.counted, RATIONED)];
    bits.into_iter().filter(|(is_set, _)| *is_set).map(|(_, bit)| bit).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fence(locks: &Locks) -> Fence {
        let places = [
            Place::new("/tmp".into(), PlaceKind::Disposable),
            Place::new("/tmp/work/app".into(), PlaceKind::Project),
            Place::new("/tmp/work/app/.git".into(), PlaceKind::GitFolder),
            Place::new("/tmp/work/app/target".into(), PlaceKind::Disposable),
            Place::new("/home/a/.cache/pip".into(), PlaceKind::Disposable),
            Place { prefix: true, ..Place::new("/home/a/.tool.json".into(), PlaceKind::ToolState) },
        ];
        Fence::new(&places, Path::new("/sys/fs/cgroup/agent"), &[("/srv/old".into(), 4)], locks)
    }

    fn may(path: &str, rights: u32) -> bool {
        fence(&Locks::default()).at(Path::new(path)).own & rights == rights
    }

    #[test]
    fn the_nearest_place_wins() {
        assert!(may("/tmp/other", CHANGE) && !may("/tmp/other", COUNTED));
        assert!(may("/tmp/work/app/src/a", CHANGE | COUNTED));
        assert!(!may("/tmp/work/app/.git/refs/heads/main", WRITE));
        assert!(may("/tmp/work/app/.git/index.lock", REMOVE));
        assert!(!may("/home/a/notes", WRITE));
    }

    #[test]
    fn a_project_cannot_be_moved_with_its_parent() {
        assert!(!may("/tmp/work", MOVE) && may("/tmp/work/else", MOVE));
    }

    #[test]
    fn the_folders_above_a_missing_cache_can_be_made() {
        assert!(may("/home/a/.cache", MKDIR) && !may("/home/a/.cache/else", MKDIR));
    }

    #[test]
    fn a_prefix_opens_temporary_names_and_keeps_the_file() {
        assert!(may("/home/a/.tool.json.lock", CHANGE));
        assert!(may("/home/a/.tool.json", CREATE | WRITE) && !may("/home/a/.tool.json", REMOVE));
    }

    #[test]
    fn an_approval_reaches_below_its_path_only() {
        let fence = fence(&Locks::default());
        assert_eq!(
            [fence.at(Path::new("/srv/old/a")).grants, fence.at(Path::new("/srv/new")).grants],
            [4, 0]
        );
    }

    #[test]
    fn locks_spare_build_output() {
        let locked = Lock { locked: true, ..Lock::default() };
        let paths =
            [("/tmp/work/app".into(), locked), ("/tmp/work/app/docs".into(), Lock::default())];
        let free_prefixes = ["/tmp/work/app/cache-".into()].into();
        let fence =
            fence(&Locks { paths: paths.into(), free_prefixes, git: true, ..Locks::default() });
        let locked =
            |path: &str| fence.at(&Path::new("/tmp/work/app").join(path)).own & LOCKED != 0;
        assert!(locked("src/a") && !locked("docs/a") && !locked("target/a"));
        assert!(locked(".git/index.lock") && locked(".git/refs/a") && !locked("cache-1/a"));
    }
}
