//! The fanotify group that holds execs. When its descriptor closes, all of them go on.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;

use bytemuck::Zeroable;
use guard_sys::process::descriptor_path;
use nix::fcntl::AT_FDCWD;
use nix::sys::fanotify::{EventFFlags, Fanotify, InitFlags, MarkFlags, MaskFlags};

use crate::Error;

/// nix reads up to 170 events at a time, and the kernel opens a file for each before it returns.
const AT_A_TIME: usize = 4;

/// `struct fanotify_event_metadata`, as words: its length, its version, a mask of two, the
/// descriptor and the thread.
type Metadata = [i32; 6];

pub struct Group(Fanotify);

/// Something that a thread does to a marked file. Unless it is a close, the thread waits.
pub struct Access {
    pub file: OwnedFd,
    pub thread: u32,
    pub mask: MaskFlags,
}

/// Checks that this kernel can hold execs, with a mark on a file that nothing will run.
pub fn probe() -> Result<(), Error> {
    let file = tempfile::tempfile().map_err(Error::of_call("make a temporary file"))?;
    let path = descriptor_path(&file);
    let is_marked = Group::open()?.watch(&path, MaskFlags::FAN_OPEN_EXEC_PERM);
    if is_marked { Ok(()) } else { Err(Error::NoPermissionEvents) }
}

impl Group {
    pub fn open() -> Result<Self, Error> {
        let flags = InitFlags::FAN_CLASS_CONTENT
            | InitFlags::FAN_REPORT_TID
            | InitFlags::FAN_NONBLOCK
            | InitFlags::FAN_CLOEXEC
            | InitFlags::FAN_UNLIMITED_QUEUE
            | InitFlags::FAN_UNLIMITED_MARKS;
        let files = EventFFlags::O_RDONLY | EventFFlags::O_CLOEXEC | EventFFlags::O_LARGEFILE;
        Fanotify::init(flags, files).map(Self).map_err(Error::NoFanotify)
    }

    pub fn read_some(&self) -> Vec<Access> {
        let mut events = [Metadata::zeroed(); AT_A_TIME];
        let length = rustix::io::read(&self.0, bytemuck::bytes_of_mut(&mut events)).unwrap_or(0);
        let events = events[..length / size_of::<Metadata>()].iter();
        let own = |&[_, _, mask, _, descriptor, thread]: &Metadata| Access {
            // SAFETY: the kernel has just opened each descriptor for this process.
            file: unsafe { OwnedFd::from_raw_fd(descriptor) },
            thread: thread as u32,
            mask: MaskFlags::from_bits_truncate(mask as u64),
        };
        events.filter(|[.., descriptor, _]| *descriptor >= 0).map(own).collect()
    }

    /// Returns false if the thread no longer waits.
    pub fn answer(&self, access: Access, is_allowed: bool) -> bool {
        let response = if is_allowed { libc::FAN_ALLOW } else { libc::FAN_DENY };
        let message = [access.file.as_raw_fd() as u32, response];
        // The kernel goes by the number alone. The last to close a deleted file waits for the
        // disk, and while the thread still has it open, that is not the gate.
        drop(access);
        rustix::io::write(&self.0, bytemuck::bytes_of(&message)).is_ok()
    }

    /// Holds the execs on the filesystem of this mount point.
    pub fn cover(&self, point: BorrowedFd) -> bool {
        let flags = MarkFlags::FAN_MARK_ADD | MarkFlags::FAN_MARK_FILESYSTEM;
        let path = descriptor_path(point);
        self.0.mark(flags, MaskFlags::FAN_OPEN_EXEC_PERM, AT_FDCWD, Some(&path)).is_ok()
    }

    pub fn uncover_all(&self) -> bool {
        self.flush(MarkFlags::FAN_MARK_FILESYSTEM)
    }

    /// The kernel drops the mark when the file is changed, or leaves its cache.
    pub fn exempt(&self, program: BorrowedFd) -> bool {
        let flags = MarkFlags::FAN_MARK_ADD
            | MarkFlags::FAN_MARK_IGNORED_MASK
            | MarkFlags::FAN_MARK_EVICTABLE;
        self.0.mark::<_, str>(flags, MaskFlags::FAN_OPEN_EXEC_PERM, program, None).is_ok()
    }

    pub fn watch(&self, file: &Path, mask: MaskFlags) -> bool {
        self.0.mark(MarkFlags::FAN_MARK_ADD, mask, AT_FDCWD, Some(file)).is_ok()
    }

    /// Takes back every `exempt` and `watch`.
    pub fn unmark_files(&self) -> bool {
        self.flush(MarkFlags::empty())
    }

    fn flush(&self, kind: MarkFlags) -> bool {
        let flags = MarkFlags::FAN_MARK_FLUSH | kind;
        self.0.mark::<_, str>(flags, MaskFlags::empty(), AT_FDCWD, None).is_ok()
    }
}

impl AsFd for Group {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
