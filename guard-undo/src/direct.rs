//! File operations that follow no symlink, in any part of a path.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;

use guard_sys::process::descriptor_path;
use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

pub fn open(path: &Path, flags: OFlags) -> Result<OwnedFd> {
    fs::openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// The folder that holds `path`, and the name in it.
pub fn parent(path: &Path) -> Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((open(folder, OFlags::PATH | OFlags::DIRECTORY)?, name))
}

pub fn stat(path: &Path) -> Result<Stat> {
    let (folder, name) = parent(path)?;
    fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
}

/// Works on a file that its owner cannot open.
pub fn chmod(path: &Path, mode: u32) -> Result<()> {
    fs::chmod(descriptor_path(&open(path, OFlags::PATH)?), Mode::from_raw_mode(mode))
}

/// Whether an error means that nothing of the expected kind is there.
pub fn is_gone(error: Errno) -> bool {
    matches!(error, Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
}
