//! Who is at the other end of a connection.

use std::io::{self, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use guard_sys::cgroup;
use guard_sys::process::Handle;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg, sockopt};
use rustix::process::Pid;

use crate::Error;

pub(crate) type Challenge = [u8; 8];

/// A client, as the controller has identified it.
pub struct Peer {
    /// Its effective uid when it connected.
    pub uid: u32,
    /// Its process.
    pub process: Handle,
    /// The folder of its cgroup.
    pub cgroup: PathBuf,
}

impl Peer {
    /// The pid that connected may since have gone to another process. So this pins the pid first,
    /// and then has that same pid echo a challenge, which the kernel stamps with its sender.
    pub fn identify(stream: &UnixStream) -> Result<Self, Error> {
        let connected =
            sockopt::socket_peercred(stream).map_err(|errno| Error::Socket(errno.into()))?;
        let process = Handle::open(connected.pid.as_raw_pid() as u32).ok_or(Error::CallerEnded)?;
        if !is_echoed_by(connected.pid, stream).map_err(Error::Socket)? {
            return Err(Error::WrongEcho);
        }
        let cgroup = cgroup::of_process(process.pid).filter(|_| process.is_alive());
        Ok(Self { uid: connected.uid.as_raw(), cgroup: cgroup.ok_or(Error::CallerEnded)?, process })
    }

    /// Whether it is root.
    pub fn is_root(&self) -> bool {
        self.uid == 0
    }

    /// Whether it may see and steer what belongs to the user `uid`.
    pub fn acts_for(&self, uid: u32) -> bool {
        self.is_root() || self.uid == uid
    }
}

fn is_echoed_by(pid: Pid, mut stream: &UnixStream) -> io::Result<bool> {
    sockopt::set_socket_passcred(stream, true)?;
    let challenge: Challenge = guard_sys::random().to_ne_bytes();
    stream.write_all(&challenge)?;

    let mut echo = Challenge::default();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
    let mut stamps = RecvAncillaryBuffer::new(&mut space);
    recvmsg(stream, &mut [IoSliceMut::new(&mut echo)], &mut stamps, RecvFlags::CMSG_CLOEXEC)?;
    let is_from_peer =
        |stamp| matches!(stamp, RecvAncillaryMessage::ScmCredentials(sender) if sender.pid == pid);
    Ok(echo == challenge && stamps.drain().any(is_from_peer))
}
