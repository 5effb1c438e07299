//! Tells the installed git from a program that is only called so. Only git may change history.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;

use bstr::ByteSlice;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::{Stat, fstat, lstat};

/// Every build of git holds these names of its variables. Programs that only use a git library
/// lack the last two.
const FINGERPRINT: [&str; 3] = ["GIT_OBJECT_DIRECTORY", "GIT_REFLOG_ACTION", "GIT_EXEC_PATH"];
const SYSTEM_GITS: [&str; 3] = ["/usr/local/bin/git", "/usr/bin/git", "/bin/git"];
/// Where a distribution's package puts git, and the copy that git itself starts.
const PACKAGED_GITS: [&str; 3] =
    ["/usr/bin/git", "/usr/lib/git-core/git", "/usr/libexec/git-core/git"];
const ELF_MAGIC: [u8; 4] = *b"\x7fELF";
/// Git with its debugging data is a third of this.
const LARGEST: u64 = 64 << 20;
const MOST_REMEMBERED: usize = 1024;

/// Tells a file from every other, and from itself before a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Version {
    device: u64,
    inode: u64,
    /// The time of the inode's last change, which no program can set.
    pub changed: (i64, i64),
}

impl Version {
    pub fn of(stat: &Stat) -> Self {
        Self {
            device: stat.st_dev,
            inode: stat.st_ino,
            changed: (stat.st_ctime, stat.st_ctime_nsec as i64),
        }
    }
}

/// This says what one session has found out about programs that were run as git.
pub struct InstalledGit {
    uid: u32,
    session_started: jiff::Timestamp,
    verdicts: Mutex<FxHashMap<Version, bool>>,
}

impl InstalledGit {
    /// Starts with nothing known, for a session of this user that began at this time.
    pub fn new(uid: u32, session_started: jiff::Timestamp) -> Self {
        Self { uid, session_started, verdicts: Mutex::default() }
    }

    /// Returns whether the program that is `version` is git, and none that the session could have
    /// made. `open` is called the first time only.
    pub fn is(&self, version: Version, open: impl FnOnce() -> Option<File>) -> bool {
        if let Some(known) = self.verdicts.lock().get(&version) {
            return *known;
        }
        let Some(file) = open() else { return false };
        let Ok(stat) = fstat(&file) else { return false };
        let verdict = self.is_packaged(&file, &stat)
            || content(file).is_some_and(|program| self.examine(&program, &stat));
        let mut verdicts = self.verdicts.lock();
        if verdicts.len() >= MOST_REMEMBERED {
            verdicts.clear();
        }
        verdicts.insert(version, verdict);
        verdict
    }

    /// The system's own git need not be read and searched, unless a script or a link has its place.
    fn is_packaged(&self, file: &File, stat: &Stat) -> bool {
        let mut start = [0; ELF_MAGIC.len()];
        let mut packaged = PACKAGED_GITS.into_iter().flat_map(lstat);
        packaged.any(|packaged| Version::of(&packaged) == Version::of(stat))
            && self.was_installed(stat)
            && file.read_exact_at(&mut start, 0).is_ok_and(|()| start == ELF_MAGIC)
    }

    fn was_installed(&self, stat: &Stat) -> bool {
        let changed = jiff::Timestamp::new(stat.st_ctime, stat.st_ctime_nsec as i32);
        stat.st_uid != self.uid || changed.is_ok_and(|changed| changed < self.session_started)
    }

    fn examine(&self, program: &[u8], stat: &Stat) -> bool {
        let is_copy_of =
            |git: &&str| File::open(git).ok().and_then(content).is_some_and(|git| git == program);
        program.starts_with(&ELF_MAGIC)
            && FINGERPRINT.iter().all(|name| program.contains_str(name))
            && (self.was_installed(stat) || SYSTEM_GITS.iter().any(is_copy_of))
    }
}

fn content(file: File) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(LARGEST).read_to_end(&mut bytes).ok().map(|_| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_is_known_by_what_it_is() {
        let (scratch, git) = (tempfile::tempdir().unwrap(), std::fs::read("/usr/bin/git").unwrap());
        let uid = rustix::process::geteuid().as_raw();
        let is_git = |content: &[u8], session_started| {
            let path = scratch.path().join("git");
            std::fs::write(&path, content).unwrap();
            let version = Version::of(&rustix::fs::stat(&path).unwrap());
            InstalledGit::new(uid, session_started).is(version, || File::open(&path).ok())
        };
        let (before, after) = (jiff::Timestamp::UNIX_EPOCH, jiff::Timestamp::MAX);
        let (perl, patched) =
            (std::fs::read("/usr/bin/perl").unwrap(), [&git[..], b"more"].concat());
        let script = format!("#!/bin/sh\n# {FINGERPRINT:?}\n");
        assert!(is_git(&git, before) && is_git(&patched, after));
        assert!(
            !is_git(&patched, before) && !is_git(&perl, after) && !is_git(script.as_bytes(), after)
        );
    }
}
