//! What the history knows about one path.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use guard_policy::repo::references::Target;
use guard_policy::tools::Kept;
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

use crate::attributes::Attributes;

/// BLAKE3 of a file's content.
pub type Hash = [u8; 32];

/// Counts nanoseconds, since the epoch or on a journal's own clock.
pub type Nanos = i64;
/// A second has this many nanoseconds.
pub const SECOND: Nanos = 1_000_000_000;

/// Reads the wall clock, which is good only for comparing with a file's times.
pub fn now() -> Nanos {
    guard_sys::clock::nanoseconds(jiff::Timestamp::now())
}

/// States by absolute path. Paths sort by component, so a folder's content follows it directly.
pub type Tree = BTreeMap<PathBuf, PathState>;

/// `top` and everything below it.
pub fn subtree<'a, T>(
    tree: &'a BTreeMap<PathBuf, T>,
    top: &'a Path,
) -> impl Iterator<Item = (&'a PathBuf, &'a T)> {
    let rest = tree.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
    rest.take_while(move |(path, _)| path.starts_with(top))
}

/// Describes what was at a path when a scan looked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathState {
    pub body: Body,
    /// Permission bits.
    pub mode: u32,
    pub stamp: Stamp,
    /// `None` if they are not known. They are stored apart, in an `AttributeTable`.
    #[serde(skip)]
    pub attributes: Option<Arc<Attributes>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Body {
    File(Hash),
    Symlink(#[serde(with = "path_bytes")] PathBuf),
    Folder,
    /// A file whose content the history does not hold.
    UnsavedFile(UnsavedReason),
    /// A folder that the history does not look into.
    UnsavedFolder(UnsavedReason),
    /// A FIFO, socket or device.
    Special,
    /// A git folder.
    Repository,
    /// A reference of git's. No file need have this path.
    Reference(Target),
    /// Git's index. It counts as unchanged while the digest of what it stages is the same.
    Index {
        content: Hash,
        staged: Hash,
    },
}

/// Says why the history holds no copy of a file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum UnsavedReason {
    /// It is build output.
    BuildOutput,
    /// It holds git's objects.
    Repository,
    /// It is larger than `max_file_size`.
    TooLarge,
    /// Its owner cannot read it.
    Unreadable,
    /// The store had no room for it.
    NoRoom,
    /// Its path is too long.
    TooDeep,
    /// It holds too many files.
    TooMany,
    /// It is a file in a tool's folder that sessions may not change.
    Kept(Kept),
    /// It lies too deep in a tool's folder. Sessions may only add to it.
    Unreached,
    /// The session added it to a tool's folder.
    Added,
}

impl UnsavedReason {
    /// Returns the reason in a few words for a person.
    pub fn words(self) -> &'static str {
        match self {
            Self::BuildOutput => "build output",
            Self::Repository => "git's objects",
            Self::TooLarge => "larger than max_file_size",
            Self::Unreadable => "not readable",
            Self::NoRoom => "no room to save it",
            Self::TooDeep => "nested too deeply",
            Self::TooMany => "too many files",
            Self::Kept(Kept::Secret) => "a tool's key",
            Self::Kept(Kept::Program) => "a tool's program",
            Self::Kept(Kept::Large) => "a tool's large file",
            Self::Unreached => "deep in a tool's folder",
            Self::Added => "new in a tool's folder",
        }
    }
}

/// Tells without reading a file that it is still the same. A folder has only its inode here, so
/// that a change in it is no change of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified: Nanos,
    pub changed: Nanos,
    /// It has other hard links.
    pub linked: bool,
    /// It was read so soon after a change that another could have left the times as they are.
    pub racy: bool,
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        let bare = Self { inode: stat.st_ino, ..Self::default() };
        let time = |seconds: i64, part: i64| seconds.saturating_mul(SECOND).saturating_add(part);
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile | FileType::Symlink => Self {
                size: stat.st_size as u64,
                modified: time(stat.st_mtime, stat.st_mtime_nsec as i64),
                changed: time(stat.st_ctime, stat.st_ctime_nsec as i64),
                linked: stat.st_nlink > 1,
                ..bare
            },
            _ => bare,
        }
    }

    /// The same file with no sign of a write, though it may have been renamed or its mode changed.
    pub fn unwritten_since(&self, earlier: &Self) -> bool {
        (self.inode, self.size, self.modified) == (earlier.inode, earlier.size, earlier.modified)
    }
}

impl PathState {
    pub fn new(body: Body, stat: &Stat) -> Self {
        Self { body, mode: stat.st_mode & 0o7777, stamp: Stamp::of(stat), attributes: None }
    }

    pub fn content(&self) -> Option<&Hash> {
        match &self.body {
            Body::File(hash) | Body::Index { content: hash, .. } => Some(hash),
            _ => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.body, Body::Folder | Body::Repository | Body::UnsavedFolder(_))
    }

    /// Whether it is a folder whose content the history lists.
    pub fn is_listed(&self) -> bool {
        matches!(self.body, Body::Folder | Body::Repository)
    }

    pub fn is_symlink(&self) -> bool {
        matches!(self.body, Body::Symlink(_))
    }

    pub fn unsaved(&self) -> Option<UnsavedReason> {
        match self.body {
            Body::UnsavedFile(reason) | Body::UnsavedFolder(reason) => Some(reason),
            _ => None,
        }
    }

    /// Left out on purpose: nobody expects it back, and no list of changes shows it.
    pub fn is_ignored(&self) -> bool {
        self.body == Body::Special
            || matches!(
                self.unsaved(),
                Some(UnsavedReason::BuildOutput | UnsavedReason::Repository)
            )
    }

    /// Why the history lacks something that it should hold.
    pub fn uncovered(&self) -> Option<UnsavedReason> {
        self.unsaved().filter(|_| !self.is_ignored())
    }

    /// Attributes that are not known count as the same.
    pub fn same_attributes(&self, other: &Self) -> bool {
        self.attributes
            .as_ref()
            .zip(other.attributes.as_ref())
            .is_none_or(|(one, other)| one == other)
    }

    pub fn same_content(&self, other: &Self) -> bool {
        match (&self.body, &other.body) {
            (Body::Index { staged: one, .. }, Body::Index { staged: other, .. }) => one == other,
            // The fence lets such a file grow and nothing else.
            (Body::UnsavedFile(UnsavedReason::Kept(Kept::Large)), large) if self.body == *large => {
                self.stamp.inode == other.stamp.inode && self.stamp.size <= other.stamp.size
            }
            (Body::UnsavedFile(_), Body::UnsavedFile(_) | Body::File(_))
            | (Body::File(_), Body::UnsavedFile(_)) => self.stamp.unwritten_since(&other.stamp),
            _ => self.body == other.body || (self.is_folder() && other.is_folder()),
        }
    }
}

/// Whether a person would see no difference. `None` is an absent path.
pub fn alike(one: Option<&PathState>, other: Option<&PathState>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => {
            one.mode == other.mode && one.same_content(other) && one.same_attributes(other)
        }
        (one, other) => one.is_none() && other.is_none(),
    }
}

/// Serde's own form of a path refuses names that are not UTF-8.
pub mod path_bytes {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        <&[u8]>::deserialize(from).map(|bytes| OsStr::from_bytes(bytes).into())
    }
}
