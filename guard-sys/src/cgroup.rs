//! Cgroups of the unified hierarchy.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use crate::Error;
use crate::mounts::{Mounts, append};

/// Where the hierarchy is mounted.
pub fn root() -> Result<&'static Path, Error> {
    static ROOT: OnceLock<Option<PathBuf>> = OnceLock::new();
    let find = || {
        let unified = Mounts::own().ok()?.0.into_iter().filter(|mount| mount.kind == "cgroup2");
        unified.min_by_key(|mount| (mount.source.path != *"/", !mount.point.starts_with("/sys")))
    };
    ROOT.get_or_init(|| find().map(|mount| mount.point)).as_deref().ok_or(Error::NoCgroupV2)
}

/// The folder of the cgroup that a process or thread is in.
pub fn of_process(pid: u32) -> Option<PathBuf> {
    let listing = fs::read(format!("/proc/{pid}/cgroup")).ok()?;
    let below = listing.split_str("\n").find_map(|line| line.strip_prefix(b"0::/"))?;
    Some(append(root().ok()?, Path::new(OsStr::from_bytes(below))))
}

/// A cgroup and all below it, parents first.
pub fn tree(top: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(top).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_dir()).map(DirEntry::into_path).collect()
}

/// How far below the root a cgroup lies.
pub fn depth(folder: &Path) -> u64 {
    let above = root().map_or(0, |root| root.components().count());
    folder.components().count().saturating_sub(above) as u64
}

/// How a person names a cgroup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Name {
    /// By its folder.
    Folder(PathBuf),
    /// By its systemd unit, wherever that lies.
    Unit(PathBuf),
}

impl Name {
    /// Reads a unit's name, a path under the cgroup root, or a whole path.
    pub fn parse(name: &Path) -> Result<Self, Error> {
        let root = root()?;
        let below = name.strip_prefix(root).or(name.strip_prefix("/")).unwrap_or(name);
        if !below.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::BadCgroupName(name.to_owned()));
        }
        if below.as_os_str().is_empty() {
            return Err(Error::RootCgroup);
        }
        let has_unit_type = ["service", "scope", "slice"]
            .iter()
            .any(|unit_type| name.extension() == Some(unit_type.as_ref()));
        if has_unit_type && name.components().count() == 1 {
            Ok(Self::Unit(name.to_owned()))
        } else {
            Ok(Self::Folder(root.join(below).components().collect()))
        }
    }

    /// Whether this names the cgroup with that folder.
    pub fn matches(&self, folder: &Path) -> bool {
        match self {
            Self::Folder(own) => own == folder,
            Self::Unit(unit) => folder.ends_with(unit),
        }
    }

    /// The cgroup's folder. It need not exist, unless a unit was named.
    pub fn folder(self) -> Result<PathBuf, Error> {
        let unit = match self {
            Self::Folder(folder) => return Ok(folder),
            Self::Unit(unit) => unit,
        };
        let mut found = tree(root()?);
        found.retain(|folder| folder.ends_with(&unit));
        match found.len() {
            0 => Err(Error::UnitNotRunning(unit)),
            1 => Ok(found.remove(0)),
            _ => Err(Error::AmbiguousUnit { unit, example: found.remove(0) }),
        }
    }
}

/// One cgroup, which is told from a later one of the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cgroup {
    /// Its folder, without symlinks.
    pub folder: PathBuf,
    /// The kernel's number for it, which is not used again until the next boot.
    pub id: u64,
}

impl Cgroup {
    /// The cgroup that has this folder now. The root cgroup does not count.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let missing = || Error::NoCgroup(folder.to_owned());
        let (root, real) = (root()?, folder.canonicalize().map_err(|_| missing())?);
        let metadata = real.metadata().map_err(|_| missing())?;
        if !real.starts_with(root) || real == root || !metadata.is_dir() {
            return Err(missing());
        }
        Ok(Self { id: metadata.ino(), folder: real })
    }

    /// As `open`, but it makes the cgroup if only that is missing.
    pub fn create(folder: &Path) -> Result<Self, Error> {
        let parent = folder.parent().unwrap_or(folder);
        if !parent.is_dir() {
            return Err(Error::NoParentCgroup(parent.to_owned()));
        }
        if !folder.exists() {
            fs::create_dir(folder).map_err(Error::of_file("create the cgroup", folder))?;
        }
        Self::open(folder)
    }

    /// The cgroup with this id, if it exists.
    pub fn find(id: u64) -> Option<Self> {
        let folders = tree(root().ok()?).into_iter();
        folders.map(|folder| Self { folder, id }).find(Self::exists)
    }

    /// Whether it has not been removed.
    pub fn exists(&self) -> bool {
        self.folder.metadata().is_ok_and(|now| now.ino() == self.id)
    }

    /// The uid that it belongs to.
    pub fn owner(&self) -> Result<u32, Error> {
        Ok(self.folder.metadata().map_err(Error::of_file("examine", &self.folder))?.uid())
    }

    /// Whether the process is in it or below it.
    pub fn holds(&self, pid: u32) -> bool {
        of_process(pid).is_some_and(|folder| folder.starts_with(&self.folder))
    }

    /// Whether one of the two lies in the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.folder.starts_with(&other.folder) || other.folder.starts_with(&self.folder)
    }

    /// The pids in it and below it.
    pub fn processes(&self) -> Vec<u32> {
        let mut pids = Vec::new();
        for folder in tree(&self.folder) {
            let list = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
            pids.extend(list.lines().flat_map(str::parse::<u32>));
        }
        pids
    }

    /// Whether it or a cgroup below it has a process.
    pub fn is_populated(&self) -> bool {
        self.has_line("cgroup.events", "populated 1")
    }

    /// Whether it has been told to freeze.
    pub fn is_frozen(&self) -> bool {
        self.has_line("cgroup.freeze", "1")
    }

    /// Whether all of its processes have come to rest after being told to freeze.
    pub fn has_frozen(&self) -> bool {
        self.has_line("cgroup.events", "frozen 1")
    }

    /// Tells it to freeze or to thaw.
    pub fn set_frozen(&self, frozen: bool) {
        if self.exists() {
            // The write fails only when the cgroup has just gone.
            let _ = fs::write(self.folder.join("cgroup.freeze"), if frozen { "1" } else { "0" });
        }
    }

    /// How many processes and threads it may have. `u32::MAX` stands for any number.
    pub fn process_limit(&self) -> u32 {
        let text = fs::read_to_string(self.folder.join("pids.max")).unwrap_or_default();
        text.trim().parse().unwrap_or(u32::MAX)
    }

    /// Sets what `process_limit` returns.
    pub fn limit_processes(&self, limit: u32) -> Result<(), Error> {
        let (root, file) = (root()?, self.folder.join("pids.max"));
        if !self.exists() || limit == self.process_limit() {
            return Ok(());
        }
        let above: Vec<&Path> =
            self.folder.ancestors().skip(1).take_while(|above| above.starts_with(root)).collect();
        for folder in above.into_iter().rev().filter(|_| !file.exists()) {
            // In a cgroup with processes of its own, this would turn the children into groups of threads.
            let is_possible = folder == root
                || fs::read(folder.join("cgroup.procs")).is_ok_and(|pids| pids.is_empty());
            if is_possible {
                let control = folder.join("cgroup.subtree_control");
                fs::write(&control, "+pids").map_err(Error::of_file("write", &control))?;
            }
        }
        let text = if limit == u32::MAX { "max".to_owned() } else { limit.to_string() };
        let write = || fs::File::options().write(true).open(&file)?.write_all(text.as_bytes());
        write().map_err(Error::of_file("write", &file))
    }

    /// How many forks its limit on processes has refused.
    pub fn refused_forks(&self) -> u64 {
        let text = fs::read_to_string(self.folder.join("pids.events")).unwrap_or_default();
        text.lines().find_map(|line| line.strip_prefix("max ")?.parse().ok()).unwrap_or(0)
    }

    /// Moves a process into it.
    pub fn admit(&self, pid: u32) -> Result<(), Error> {
        fs::write(self.folder.join("cgroup.procs"), pid.to_string())
            .map_err(Error::of_file("move a process into", &self.folder))
    }

    /// Hands its processes to the cgroup above it, and removes it.
    pub fn dissolve(&self) {
        for pid in self.processes() {
            // The write fails only when the process has just ended.
            let _ = fs::write(self.folder.with_file_name("cgroup.procs"), pid.to_string());
        }
        self.set_frozen(false);
        self.remove();
    }

    /// Removes it and those below it, as far as they hold no process.
    pub fn remove(&self) {
        for folder in tree(&self.folder).iter().rev() {
            // The kernel refuses to remove one that is in use.
            let _ = fs::remove_dir(folder);
        }
    }

    fn has_line(&self, file: &str, wanted: &str) -> bool {
        let text = fs::read_to_string(self.folder.join(file)).unwrap_or_default();
        text.lines().any(|line| line == wanted)
    }
}
