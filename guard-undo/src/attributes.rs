//! A file's group, ACLs and extended attributes.

use std::io::{Error, Result};
use std::path::Path;
use std::sync::Arc;

use guard_sys::process::descriptor_path;
use rustix::fs::{self, Gid, OFlags, XattrFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::direct;

/// The kernel's limit for a list of names and for a value, and ours for all of a file's values.
const MOST_BYTES: usize = 64 << 10;

/// What the history keeps of a file or folder beside its content and mode.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attributes {
    group: u32,
    /// Names and values, sorted. ACLs are among them.
    extended: Vec<(Vec<u8>, Vec<u8>)>,
}

/// The others, such as security labels, are the system's to set.
fn is_the_owner_s(name: &[u8]) -> bool {
    name.starts_with(b"user.") || name.starts_with(b"system.posix_acl_")
}

/// Tries a small buffer first, which nearly always does.
fn sized(fill: impl Fn(&mut [u8]) -> rustix::io::Result<usize>) -> rustix::io::Result<Vec<u8>> {
    let read = |buffer: &mut [u8]| fill(buffer).map(|length| buffer[..length].to_vec());
    match read(&mut [0; 256]) {
        Err(Errno::RANGE) => read(&mut vec![0; MOST_BYTES]),
        result => result,
    }
}

fn names(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == 0).filter(|name| is_the_owner_s(name))
}

fn or_empty(list: rustix::io::Result<Vec<u8>>) -> rustix::io::Result<Vec<u8>> {
    if list == Err(Errno::NOTSUP) { Ok(Vec::new()) } else { list }
}

impl Attributes {
    /// `None` if they cannot be read or are too large. Files that are `like` another share its copy.
    pub fn read(path: &Path, group: u32, like: Option<&Arc<Self>>) -> Option<Arc<Self>> {
        let list = or_empty(sized(|bytes| fs::llistxattr(path, bytes))).ok()?;
        let (mut extended, mut room) = (Vec::new(), MOST_BYTES);
        for name in names(&list) {
            let value = sized(|bytes| fs::lgetxattr(path, name, bytes)).ok()?;
            room = room.checked_sub(value.len())?;
            extended.push((name.to_vec(), value));
        }
        extended.sort();
        let attributes = Self { group, extended };
        let shared = like.filter(|like| ***like == attributes).cloned();
        Some(shared.unwrap_or_else(|| Arc::new(attributes)))
    }

    /// Changes what differs, as far as it can. The caller sets the mode afterwards.
    pub fn restore(&self, path: &Path) -> Result<()> {
        let file = direct::open(path, OFlags::PATH)?;
        let (at, stat) = (descriptor_path(&file), fs::fstat(&file)?);
        let grouped = if stat.st_gid == self.group {
            Ok(())
        } else {
            fs::chown(&at, None, Some(Gid::from_raw(self.group)))
        };
        let extended = self.restore_extended(&at, stat.st_mode);
        grouped.map_err(|error| Error::other(format!("its group is not back ({error})")))?;
        extended.map_err(|error| Error::other(format!("its attributes are not back ({error})")))
    }

    fn restore_extended(&self, at: &Path, mode: u32) -> rustix::io::Result<()> {
        let list = or_empty(sized(|bytes| fs::listxattr(at, bytes)))?;
        let is_wanted = |name: &[u8]| self.extended.iter().any(|(wanted, _)| wanted == name);
        let is_right = |(name, value): &&(Vec<u8>, Vec<u8>)| {
            sized(|bytes| fs::getxattr(at, &name[..], bytes)).is_ok_and(|found| found == *value)
        };
        let extra: Vec<_> = names(&list).filter(|name| !is_wanted(name)).collect();
        let wrong: Vec<_> = self.extended.iter().filter(|pair| !is_right(pair)).collect();
        if !extra.is_empty() || !wrong.is_empty() {
            // Even the owner needs the right to write for `user.` names.
            fs::chmod(at, fs::Mode::from_raw_mode(mode | 0o200))?;
        }
        for name in extra {
            fs::removexattr(at, name)?;
        }
        // ACLs come last, because they can take that right away again.
        for (name, value) in wrong.into_iter().rev() {
            fs::setxattr(at, &name[..], value, XattrFlags::empty())?;
        }
        Ok(())
    }
}
