//! Finds the running programs that have a file open. They go on using what undo replaces.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use guard_sys::process;

const DELETED: &[u8] = b" (deleted)";

/// A process that runs a file or has it open.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileHolder {
    /// The process runs this file or has it open.
    pub path: PathBuf,
    /// The process has this id.
    pub pid: u32,
    /// The kernel knows its program by this name.
    pub program: String,
}

/// Looks at the processes that the caller may look into.
pub fn holders(is_wanted: impl Fn(&Path) -> bool) -> BTreeSet<FileHolder> {
    let mut holders = BTreeSet::new();
    let Ok(processes) = procfs::process::all_processes() else { return holders };
    let pids = processes.flatten().map(|process| process.pid.cast_unsigned());
    for pid in pids.filter(|pid| *pid != std::process::id()) {
        // The links are read here, because `procfs` drops the names that are not UTF-8.
        let folder = process::folder(pid);
        let descriptors = fs::read_dir(folder.join("fd")).into_iter().flatten().flatten();
        for link in descriptors.map(|link| link.path()).chain([folder.join("exe")]) {
            let Ok(target) = fs::read_link(link) else { continue };
            // A program can still hold the file that the agent deleted or replaced.
            let name = target.file_name().and_then(|name| name.as_bytes().strip_suffix(DELETED));
            let former = name.map(|name| target.with_file_name(OsStr::from_bytes(name)));
            if let Some(path) = former.into_iter().chain([target]).find(|path| is_wanted(path))
                && let Some(stat) = process::stat(pid)
            {
                holders.insert(FileHolder { path, pid, program: stat.comm });
            }
        }
    }
    holders
}
