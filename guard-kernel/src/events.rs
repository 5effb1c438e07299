//! What the kernel programs report, as typed events.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use guard_common::exec::FileStamp;
use guard_common::network::Destination;
use guard_common::record::{Record, kind, part, refusal};
use guard_common::session::Process;
use guard_policy::Stamp;
use guard_policy::process_refusal::ProcessRefusal;
use guard_sys::clock;
use guard_sys::mounts::Location;
use jiff::Timestamp;

/// A process in a guarded cgroup, at the moment when it does something.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subject {
    /// What the kernel knows of it. For an exec, this is from before.
    pub process: Process,
    /// Its pid, as the controller sees it.
    pub pid: u32,
    /// The pid of its parent.
    pub parent_pid: u32,
    /// Its real uid.
    pub uid: u32,
}

/// One report.
#[derive(Debug)]
pub struct KernelEvent {
    /// Who did it.
    pub subject: Subject,
    /// When, in nanoseconds since boot.
    pub time: u64,
    /// The subject's working folder, for the kinds that have it.
    pub cwd: Option<Location>,
    /// What it did.
    pub kind: EventKind,
}

/// The kinds of reports.
#[derive(Debug)]
pub enum EventKind {
    /// A piece of the arguments of this command. They do not fit in its `Started`, which follows.
    Arguments(u64, Vec<u8>),
    /// A program has been started without a verdict.
    Started(Start),
    /// The process that made an exec has ended with this wait status.
    Exited(i32),
    /// It was aimed at the process with this pid, and is refused unless the session audits.
    Process(ProcessRefusal, u32),
    /// A file is about to be read or changed, or that has been refused.
    File(FileAccess),
    /// A connection is about to be made, or that has been refused.
    Socket(SocketAccess),
}

/// A use of a socket.
#[derive(Debug)]
pub struct SocketAccess {
    /// Where it leads.
    pub target: SocketTarget,
    /// Whether it is refused, or in audit mode would be.
    pub is_refused: bool,
}

/// The other end of a socket.
#[derive(Debug)]
pub enum SocketTarget {
    /// A host on a network.
    Host {
        /// What the kernel knows of it.
        destination: Box<Destination>,
        /// The kernel counts the repeats under this key.
        key: u64,
    },
    /// A local server.
    Server {
        /// The bit of its clients.
        bit: u32,
        /// The name that its socket was bound to. An abstract one begins with `@`.
        socket: Vec<u8>,
    },
    /// The call on a D-Bus that has this key.
    BusCall(u64),
}

/// An exec that did not wait at the gate.
#[derive(Debug)]
pub struct Start {
    /// The id of the new command.
    pub command: u64,
    /// The inodes of stdin and stdout, where they are pipes.
    pub pipes: [u64; 2],
    /// The program's file.
    pub program: Option<Location>,
    /// The arguments, each ended by a zero byte, unless they came in pieces or the process is held.
    pub arguments: Vec<u8>,
    /// What has become of it.
    pub fate: Fate,
}

/// What the kernel does with an exec that has no verdict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// No rule can match the program, so it runs.
    Exempt,
    /// It is stopped before its first instruction, under this key in the table of processes.
    Held(u32),
    /// It runs, because its session stops nothing.
    Unjudged,
    /// It could not be held.
    Killed,
}

/// An operation on a file.
#[derive(Debug)]
pub struct FileAccess {
    /// What is done.
    pub call: FileCall,
    /// The file.
    pub path: Location,
    /// The new name, for a rename or a link.
    pub target: Option<Location>,
    /// Whether a path lacks its first folders, for want of room.
    pub is_cut: bool,
    /// The fence's rights at the path, or where the refusal arose.
    pub rights: u32,
    /// The file beforehand, if there was one.
    pub before: Option<Stamp>,
    /// The file that a rename replaces.
    pub replaced: Option<Stamp>,
    /// Why it is refused, or in audit mode would be.
    pub refusal: Option<RefusalCause>,
    /// Whether that is because of the new name.
    pub is_target_at_fault: bool,
}

/// The operations that the file guard sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileCall {
    /// Opening for reading.
    Read,
    /// Making a file, a symlink or a node.
    Create,
    /// Making a folder.
    Mkdir,
    /// Opening for writing, or truncating.
    Write,
    /// Changing the mode, the owner or extended attributes.
    Attributes,
    /// Deleting a file.
    Unlink,
    /// Deleting a folder.
    Rmdir,
    /// Moving.
    Rename,
    /// Making a hard link.
    Link,
}

/// Why the file guard refuses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefusalCause {
    /// The fence does not allow it there.
    Place,
    /// The path has too many folders to be followed.
    TooDeep,
    /// Too many of the person's files have been deleted.
    Bulk,
    /// The phase locks the file.
    Phase,
    /// The phase has changed as many files as it may.
    Quota,
    /// Undo could not bring the file back.
    Uncovered,
    /// The file is a secret that does not belong to the program.
    Secret,
}

impl KernelEvent {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let (head, body) = bytes.split_at_checked(size_of::<Record>())?;
        let record: Record = bytemuck::pod_read_unaligned(head);
        let Record { process, pid, parent_pid, uid, number, other_pid, time, .. } = record;
        let kind = match record.kind {
            kind::ARGUMENTS => EventKind::Arguments(number, body.to_vec()),
            kind::EXEC | kind::LATE => EventKind::Started(start(&record, body)),
            kind::EXIT => EventKind::Exited(number as i32),
            kind::SIGNAL if record.refusal == refusal::SECRET => {
                EventKind::Process(ProcessRefusal::TraceTool, other_pid)
            }
            kind::SIGNAL if number == 0 => EventKind::Process(ProcessRefusal::Trace, other_pid),
            kind::SIGNAL => EventKind::Process(ProcessRefusal::Signal(number as u32), other_pid),
            kind::ESCAPE => EventKind::Process(ProcessRefusal::Escape, other_pid),
            kind::CONNECT | kind::SERVER | kind::BUS_CALL => {
                EventKind::Socket(socket_access(&record, body)?)
            }
            _ => EventKind::File(file_access(&record, body)?),
        };
        let subject = Subject { process, pid, parent_pid, uid };
        Some(Self { subject, time, cwd: location(&record, body, part::CWD), kind })
    }
}

/// An event's time, by the wall clock as that is set now.
pub fn wall_time(since_boot: u64) -> Timestamp {
    clock::timestamp(clock::boot_time() + since_boot.min(clock::since_boot()) as i64)
}

fn start(record: &Record, body: &[u8]) -> Start {
    let fate = match record.other_pid {
        _ if record.kind == kind::EXEC => Fate::Exempt,
        _ if record.refusal != refusal::NONE => Fate::Killed,
        0 => Fate::Unjudged,
        key => Fate::Held(key),
    };
    Start {
        command: record.number,
        pipes: record.pipes,
        program: location(record, body, part::PATH),
        arguments: body.get(record.ends[part::PATH] as usize..).unwrap_or_default().to_vec(),
        fate,
    }
}

fn socket_access(record: &Record, body: &[u8]) -> Option<SocketAccess> {
    let rest = body.get(record.ends[part::CWD] as usize..)?;
    let target = match (record.kind, rest) {
        (kind::CONNECT, _) => {
            let destination = Box::new(bytemuck::try_pod_read_unaligned(rest).ok()?);
            SocketTarget::Host { destination, key: record.number }
        }
        (kind::SERVER, [0, name @ ..]) => {
            SocketTarget::Server { bit: record.number as u32, socket: [b"@", name].concat() }
        }
        (kind::SERVER, path) => SocketTarget::Server {
            bit: record.number as u32,
            socket: path.split(|byte| *byte == 0).next()?.to_vec(),
        },
        _ => SocketTarget::BusCall(record.number),
    };
    Some(SocketAccess { target, is_refused: record.refusal != refusal::NONE })
}

fn file_access(record: &Record, body: &[u8]) -> Option<FileAccess> {
    let call = match record.kind {
        kind::READ => FileCall::Read,
        kind::CREATE => FileCall::Create,
        kind::MKDIR => FileCall::Mkdir,
        kind::WRITE => FileCall::Write,
        kind::ATTRIBUTES => FileCall::Attributes,
        kind::UNLINK => FileCall::Unlink,
        kind::RMDIR => FileCall::Rmdir,
        kind::RENAME => FileCall::Rename,
        kind::LINK => FileCall::Link,
        _ => return None,
    };
    let cause = match record.refusal & !refusal::OF_TARGET {
        refusal::NONE => None,
        refusal::TOO_DEEP => Some(RefusalCause::TooDeep),
        refusal::BULK => Some(RefusalCause::Bulk),
        refusal::PHASE => Some(RefusalCause::Phase),
        refusal::QUOTA => Some(RefusalCause::Quota),
        refusal::UNCOVERED => Some(RefusalCause::Uncovered),
        refusal::SECRET => Some(RefusalCause::Secret),
        _ => Some(RefusalCause::Place),
    };
    let stamp = |FileStamp { size, mtime_ns }| Stamp { size, mtime_ns };
    Some(FileAccess {
        call,
        path: location(record, body, part::PATH)?,
        target: location(record, body, part::TARGET),
        is_cut: record.cut != 0,
        rights: record.rights,
        before: (record.existed != 0 && call != FileCall::Create).then(|| stamp(record.stamp)),
        replaced: (record.replaced != FileStamp::default()).then(|| stamp(record.replaced)),
        refusal: cause,
        is_target_at_fault: record.refusal & refusal::OF_TARGET != 0,
    })
}

/// One of a record's paths, if it has that part.
fn location(record: &Record, body: &[u8], part: usize) -> Option<Location> {
    let device = Some(record.devices[part]).filter(|device| *device != 0)?;
    let start = part.checked_sub(1).map_or(0, |before| record.ends[before]);
    let names = body.get(start as usize..record.ends[part] as usize)?;
    let mut path = PathBuf::with_capacity(names.len() + 1);
    path.push("/");
    let names = names.rsplit(|byte| *byte == 0).filter(|name| !name.is_empty());
    path.extend(names.map(OsStr::from_bytes));
    Some(Location { device, path })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_record_gives_absolute_paths_or_nothing(
            body in prop::collection::vec(any::<u8>(), 0..300), kind in 0..20u8, ends: [u8; 3], time: u64,
        ) {
            let record = Record { kind, time, devices: [1; 3], ends: ends.map(u32::from), ..Record::default() };
            if let Some(event) = KernelEvent::parse(&[bytemuck::bytes_of(&record), &body].concat()) {
                prop_assert!(wall_time(event.time) <= Timestamp::now() + jiff::SignedDuration::from_secs(1));
                prop_assert!(event.cwd.is_none_or(|cwd| cwd.path.is_absolute()));
                match event.kind {
                    EventKind::Started(start) => prop_assert!(body.ends_with(&start.arguments)),
                    EventKind::File(access) => prop_assert!(access.path.path.is_absolute()),
                    _ => {}
                }
            }
        }

        #[test]
        fn a_path_comes_back_in_order(names in prop::collection::vec("[^/.\\x00]{1,20}", 0..8)) {
            let mut body = b"cwd\0".to_vec();
            body.extend(names.iter().rev().flat_map(|name| name.bytes().chain([0])));
            let ends = [4, body.len() as u32, 0];
            let record = Record { kind: kind::UNLINK, devices: [1, 2, 0], ends, ..Record::default() };
            let event = KernelEvent::parse(&[bytemuck::bytes_of(&record), &body].concat()).unwrap();
            let EventKind::File(access) = event.kind else { panic!("{event:?}") };
            prop_assert_eq!(access.path.path, PathBuf::from(format!("/{}", names.join("/"))));
            prop_assert!(access.target.is_none());
        }
    }
}
