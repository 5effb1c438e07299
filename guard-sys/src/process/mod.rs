//! What root can learn about another process, and do to it.

mod handle;
pub mod launch;
pub mod memory;
mod open_files;
pub mod own;
pub mod streams;
pub mod view;

use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::str::FromStr;

use bstr::{BString, ByteSlice};

pub use self::handle::{Handle, is_ready};
pub use self::open_files::inodes_in_use;
use crate::rights;

/// The process's folder in /proc.
pub fn folder(pid: u32) -> PathBuf {
    format!("/proc/{pid}").into()
}

/// A name for one of this thread's open files, for calls that take no descriptor. A thread can have
/// a table of descriptors of its own.
pub fn descriptor_path(file: impl AsFd) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// A line of the descriptor's `fdinfo`, such as `mnt_id`.
pub fn descriptor_detail<T: FromStr>(file: impl AsFd, name: &str) -> Option<T> {
    let path = format!("/proc/self/fdinfo/{}", file.as_fd().as_raw_fd());
    let details = std::fs::read_to_string(path).ok()?;
    details.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok())
}

/// Splits text in which each word ends with a zero byte.
pub fn words(text: &[u8]) -> Vec<BString> {
    text.strip_suffix(b"\0").unwrap_or(text).split_str("\0").map(BString::from).collect()
}

/// A file of words in /proc, such as `cmdline` or `environ`.
pub fn read_words(pid: u32, file: &str) -> Option<Vec<BString>> {
    let text = rights::as_root(|| std::fs::read(folder(pid).join(file))).ok()?;
    (!text.is_empty()).then(|| words(&text))
}

/// The process's `stat` file.
pub fn stat(pid: u32) -> Option<procfs::process::Stat> {
    procfs::FromRead::from_file(folder(pid).join("stat")).ok()
}

/// The pid of its parent, if this process can see that.
pub fn parent(pid: u32) -> Option<u32> {
    stat(pid).map(|stat| stat.ppid as u32).filter(|parent| *parent != 0)
}

/// Its real uid.
pub fn uid(pid: u32) -> Option<u32> {
    let status: procfs::process::Status =
        procfs::FromRead::from_file(folder(pid).join("status")).ok()?;
    Some(status.ruid)
}
