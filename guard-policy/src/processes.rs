//! The processes on this machine, as /proc shows them.
//!
//! A process can end while it is read, and another user's may be closed to this one. Both are
//! passed over.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use procfs::FromBufRead;
use procfs::net::UnixNetEntries;
use procfs::process::{FDInfo, FDPermissions, FDTarget};

pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub uid: u32,
    pub name: BString,
    /// These are the arguments, joined by spaces.
    pub line: BString,
}

impl Process {
    fn read(process: &procfs::process::Process) -> Option<Self> {
        let stat = process.stat().ok()?;
        // `Process::cmdline` fails on arguments that are not UTF-8.
        let mut line = Vec::new();
        process.open_relative("cmdline").ok()?.read_to_end(&mut line).ok()?;
        Some(Self {
            pid: stat.pid as u32,
            parent: stat.ppid as u32,
            uid: process.uid().ok()?,
            name: stat.comm.into(),
            line: line.replace("\0", " ").trim_end().into(),
        })
    }

    /// Whether it has a socket with one of these inodes open.
    pub fn holds_socket(&self, inodes: &[u64]) -> bool {
        let Ok(process) = procfs::process::Process::new(self.pid as i32) else { return false };
        descriptors(&process).any(|descriptor| matches!(descriptor.target, FDTarget::Socket(inode) if inodes.contains(&inode)))
    }
}

fn visible() -> impl Iterator<Item = procfs::process::Process> {
    procfs::process::all_processes().into_iter().flatten().flatten()
}

fn descriptors(process: &procfs::process::Process) -> impl Iterator<Item = FDInfo> {
    process.fd().into_iter().flatten().flatten()
}

/// Returns the processes but for kernel threads and zombies, which have no arguments.
pub fn all() -> impl Iterator<Item = Process> {
    visible()
        .filter_map(|process| Process::read(&process))
        .filter(|process| !process.line.is_empty())
}

/// Returns the inodes of the Unix sockets that are bound to this path.
pub fn sockets_at(path: &Path) -> Vec<u64> {
    // The parser gives up on a table with one name that is not UTF-8, and ends a name at its first
    // space. Paths that differ only after a space therefore count as the same.
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let Ok(UnixNetEntries(sockets)) =
        UnixNetEntries::from_buf_read(table.to_str_lossy().as_bytes())
    else {
        return Vec::new();
    };
    let path = path.to_string_lossy();
    let Some(wanted) = path.split_whitespace().next().map(Path::new) else { return Vec::new() };
    let bound = sockets.iter().filter(|socket| socket.path.as_deref() == Some(wanted));
    bound.map(|socket| socket.inode).collect()
}

/// Returns each file that one of these processes has open for writing, with a descriptor in /proc
/// that holds it.
pub fn files_being_written(pids: &[u32]) -> HashMap<PathBuf, PathBuf> {
    let mut files = HashMap::new();
    for process in pids.iter().flat_map(|pid| procfs::process::Process::new(*pid as i32)) {
        for descriptor in descriptors(&process) {
            if !descriptor.mode().contains(FDPermissions::WRITE) {
                continue;
            }
            // The descriptor's own `target` has lost the bytes that are not UTF-8.
            let link = PathBuf::from(format!("/proc/{}/fd/{}", process.pid, descriptor.fd));
            if let Ok(file) = link.read_link()
                && file.is_absolute()
            {
                files.insert(file, link);
            }
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;
    use crate::bytes::as_path;

    #[test]
    fn this_process_is_found_with_its_socket_and_its_file() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().canonicalize().unwrap();
        let (socket, file) = (folder.join("a socket"), folder.join(as_path(b"caf\xe9")));
        let _open = (UnixListener::bind(&socket).unwrap(), std::fs::File::create(&file).unwrap());
        let own = all().find(|process| process.pid == std::process::id()).unwrap();
        assert_eq!(own.parent, std::os::unix::process::parent_id());
        assert!(own.holds_socket(&sockets_at(&socket)));
        assert!(!own.holds_socket(&sockets_at(&folder.join("other"))));
        assert!(files_being_written(&[own.pid]).contains_key(&file));
        assert!(!files_being_written(&[own.parent]).contains_key(&file));
    }
}
