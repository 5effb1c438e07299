//! The files that the machine's processes have open or mapped.

use std::collections::HashSet;
use std::path::Path;

use bstr::ByteSlice;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use super::folder;
use crate::rights;

/// The inode numbers of all files that a process could write to without opening them again. They
/// come from every filesystem, and a file has the same one in each mount namespace.
pub fn inodes_in_use() -> HashSet<u64> {
    rights::as_root(|| {
        let mut inodes = HashSet::new();
        // A process may end while it is read, and then holds nothing.
        for process in procfs::process::all_processes().into_iter().flatten().flatten() {
            let folder = folder(process.pid as u32);
            let descriptors = folder.join("fd").read_dir().into_iter().flatten().flatten();
            inodes.extend(descriptors.filter_map(|descriptor| inode_of(&descriptor.path())));
            let maps = std::fs::read(folder.join("maps")).unwrap_or_default();
            inodes.extend(maps.lines().filter_map(shared_inode));
        }
        inodes
    })
}

fn inode_of(descriptor: &Path) -> Option<u64> {
    // Without this flag, a file server that is down would make the call wait.
    let about = statx(CWD, descriptor, AtFlags::STATX_DONT_SYNC, StatxFlags::INO);
    about.ok().map(|about| about.stx_ino)
}

/// Reads a line of `maps`. A shared mapping that is read-only now may have been written before.
fn shared_inode(line: &[u8]) -> Option<u64> {
    let mut fields = line.split_str(" ");
    let is_shared = fields.nth(1)?.ends_with(b"s");
    is_shared.then(|| fields.nth(2)?.to_str().ok()?.parse().ok())?
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::os::unix::fs::MetadataExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_file_is_in_use_while_it_is_open_or_mapped() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(4096).unwrap();
        let inode = file.as_file().metadata().unwrap().ino();
        assert!(inodes_in_use().contains(&inode));

        let path = file.into_temp_path();
        let script = "import mmap, os, sys
m = mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0); os.closerange(3, 99); print(flush=True); sys.stdin.read()";
        let mut python = Command::new("python3");
        python.args(["-c", script]).arg(&path).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut python = python.spawn().unwrap();
        let mut said = BufReader::new(python.stdout.take().unwrap());
        assert_eq!(said.read_line(&mut String::new()).unwrap(), 1);
        assert!(inodes_in_use().contains(&inode));
        python.wait().unwrap();
    }

    #[test]
    fn a_private_mapping_changes_no_file() {
        let line = |rights| format!("7f00-7f10 {rights} 00000000 fe:01 4711      /a file");
        let inodes = ["rw-s", "r--s", "rw-p"].map(|rights| shared_inode(line(rights).as_bytes()));
        assert_eq!(inodes, [Some(4711), Some(4711), None]);
    }
}
