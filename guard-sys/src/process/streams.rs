//! A process's standard streams. Nothing here waits for a reader.

use std::fs::File;
use std::io::{IsTerminal, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::time::Duration;

use bstr::BString;
use rustix::event::PollFlags;
use rustix::fs::{OFlags, fcntl_getfl, fstatfs};
use rustix::net::{SendFlags, send};
use rustix::pipe::{SpliceFlags, pipe, tee};

use super::{Handle, folder, is_ready};
use crate::rights::as_root;

const MOST_INPUT_BYTES: usize = 1 << 20;
/// How long a writer in the same pipeline gets to start, and then to finish.
const FIRST_BYTE: Duration = Duration::from_millis(1000);
const LAST_BYTE: Duration = Duration::from_millis(100);

/// Writes to a copy of a process's stderr. Returns whether the text went to a place where someone may read it.
pub fn write_stderr(stderr: OwnedFd, text: &str) -> bool {
    let write = || {
        let mut stderr = File::from(stderr);
        fcntl_getfl(&stderr)
            .ok()
            .filter(|flags| flags.intersects(OFlags::WRONLY | OFlags::RDWR))?;
        let kind = stderr.metadata().ok()?.file_type();
        if kind.is_socket() {
            return send(&stderr, text.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL).ok();
        }
        if kind.is_fifo() || stderr.is_terminal() {
            // The descriptor's flags are shared with the process, so non-blocking needs a new one.
            let mut again = File::options();
            again.write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
            let path = super::descriptor_path(&stderr);
            return as_root(|| again.open(path)).ok()?.write(text.as_bytes()).ok();
        }
        // A write to one of the kernel's own filesystems, which have no blocks, is a command.
        let stores = kind.is_file() && fstatfs(&stderr).ok()?.f_blocks > 0;
        stores.then(|| stderr.write(text.as_bytes()).ok())?
    };
    write().is_some()
}

/// The inode of the pipe behind a descriptor, or zero.
pub fn pipe_of(pid: u32, descriptor: u32) -> u64 {
    let metadata = as_root(|| folder(pid).join(format!("fd/{descriptor}")).metadata());
    metadata.ok().filter(|file| file.file_type().is_fifo()).map_or(0, |pipe| pipe.ino())
}

/// What stdin holds, without consuming it. With `expected`, a pipe's writer gets a moment first.
pub fn peek_stdin(process: &Handle, expected: bool) -> Option<BString> {
    let mut stdin = File::from(process.descriptor(0)?);
    let kind = stdin.metadata().ok()?.file_type();
    let mut bytes = vec![0; MOST_INPUT_BYTES];
    let length = if kind.is_file() {
        let position = stdin.stream_position().ok()?;
        stdin.read_at(&mut bytes, position).ok()?
    } else if kind.is_fifo() {
        if expected && is_ready(stdin.as_fd(), PollFlags::IN, FIRST_BYTE) {
            is_ready(stdin.as_fd(), PollFlags::empty(), LAST_BYTE);
        }
        let (copy, into) = pipe().ok()?;
        let length = tee(&stdin, into, bytes.len(), SpliceFlags::NONBLOCK).ok()?;
        File::from(copy).read(&mut bytes[..length]).ok()?
    } else {
        return None;
    };
    bytes.truncate(length);
    Some(bytes.into())
}
