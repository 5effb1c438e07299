//! Arguments are bytes; these read them as paths and match them against wildcards.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bstr::{BStr, ByteSlice};
use gix::glob::wildmatch::Mode;
use guard_sys::files::is_free_of_links;

/// Stands for a part of shell text whose value is not known yet. No real argument can hold it.
pub const UNKNOWN: u8 = 0;

/// Stands for what a download prints, so that it is still known as one in a variable.
pub const DOWNLOADED: &[u8] = b"\0download\0";

/// The kernel's `PATH_MAX`.
pub const LONGEST_PATH: usize = 4096;
/// What is said of a path past that limit.
pub const OVERLONG_PATH: &str = "a path is longer than 4,096 bytes, and no program can open it";

/// Whether a word is plainly a path, and far longer than any that the kernel takes.
pub fn is_overlong_path(word: &[u8]) -> bool {
    word.len() > LONGEST_PATH
        && word.find_iter("./").count() > (LONGEST_PATH / 4).max(word.len() / 16)
}

/// Reads bytes as a path.
pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn path_bytes(path: &Path) -> &BStr {
    path.as_os_str().as_bytes().as_bstr()
}

/// Returns what follows the last slash.
pub fn base_name(path: &[u8]) -> &[u8] {
    path.rfind_byte(b'/').map_or(path, |slash| &path[slash + 1..])
}

pub fn file_name(path: &Path) -> &[u8] {
    path.file_name().map_or(b"", OsStrExt::as_bytes)
}

pub fn is_in_temp(path: &Path) -> bool {
    ["/tmp", "/var/tmp", "/dev/shm"].iter().any(|temp| path.starts_with(temp))
}

/// Whether `word` is one of the space-separated `words`.
pub fn among(word: &[u8], words: &str) -> bool {
    words.split_ascii_whitespace().any(|candidate| candidate.as_bytes() == word)
}

/// `python3.12` is `python`, but `base64` is not `base32`.
pub fn unversioned(name: &[u8]) -> &[u8] {
    let stem = name.trim_end_with(|last| last.is_ascii_digit() || last == '.');
    let is_versioned =
        stem.len() < name.len() && among(stem, "python pypy pip php perl ruby node lua gem ksh");
    if is_versioned { stem } else { name }
}

/// The name without what a system adds to tell two makes of a program apart: `gnurm` and `sudo.ws`
/// on Ubuntu, `uu-rm` on Arch, and `git.exe` or `npm.cmd` under WSL.
pub fn usual_name(name: &[u8]) -> &[u8] {
    let is_ending = |ending: &[u8]| {
        ["exe", "cmd", "bat", "ws"]
            .iter()
            .any(|known| ending.eq_ignore_ascii_case(known.as_bytes()))
    };
    let stem =
        name.rsplit_once_str(".").filter(|(_, ending)| is_ending(ending)).map(|(stem, _)| stem);
    let prefixed =
        || ["gnu", "uu-", "uu_"].iter().find_map(|start| name.strip_prefix(start.as_bytes()));
    stem.or_else(|| name.strip_suffix(b"-rs"))
        .or_else(prefixed)
        .filter(|rest| !rest.is_empty())
        .unwrap_or(name)
}

/// Shell wildcards, where `*` also matches a slash.
pub fn wildcard(pattern: &[u8], text: &[u8]) -> bool {
    gix::glob::wildmatch(pattern.as_bstr(), text.as_bstr(), Mode::empty())
}

/// Removes `.` and `..` without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match component {
            Component::ParentDir => {
                normal.pop();
            }
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

/// Resolves symlinks as far as the path exists and keeps the rest.
pub fn real_path(path: &Path, follow: bool) -> PathBuf {
    if let (false, Some(parent), Some(name)) = (follow, path.parent(), path.file_name()) {
        return real_path(parent, true).join(name);
    }
    if is_free_of_links(path) {
        return normalize(path);
    }
    const MOST_LINKS: usize = 40;
    // The search below is quadratic. The kernel takes no such path, but a tool may shorten it first.
    let is_too_long = |path: &Path| path.as_os_str().len() > 2 * LONGEST_PATH;
    let mut path = if is_too_long(path) { normalize(path) } else { path.to_owned() };
    if is_too_long(&path) {
        return path;
    }
    for _ in 0..MOST_LINKS {
        let split =
            |above: &Path| Some((above.canonicalize().ok()?, path.strip_prefix(above).ok()?));
        let Some((real, missing)) = path.ancestors().find_map(split) else { break };
        let mut rest = missing.components();
        let Some(first) = rest.next() else { return real };
        path = match real.join(first).read_link() {
            // A write through a dangling link creates its target.
            Ok(target) => real.join(target).join(rest.as_path()),
            // `missing/../link` leads back among names that exist.
            Err(_) if rest.any(|part| part == Component::ParentDir) => {
                normalize(&real.join(missing))
            }
            Err(_) => return normalize(&real.join(missing)),
        };
    }
    normalize(&path)
}

/// Returns a file's content as UTF-8. An editor may have saved it as UTF-16.
pub fn as_utf8(content: &[u8]) -> Vec<u8> {
    encoding_rs::UTF_8.decode(content).0.into_owned().into_bytes()
}

/// Returns the start of a regular file. Never waits on a pipe or a device.
pub fn read_start(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    use std::io::Read;
    use std::os::unix::fs::OpenOptionsExt;
    const O_NONBLOCK: i32 = 0o4000;
    let file = std::fs::File::options().read(true).custom_flags(O_NONBLOCK).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(std::io::Error::other("not a regular file"));
    }
    let mut content = Vec::new();
    file.take(limit).read_to_end(&mut content)?;
    Ok(content)
}
