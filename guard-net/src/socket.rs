//! A connected stream socket of either family.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use guard_protocol::relay::Upstream;
use guard_sys::process::is_ready;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::{RecvFlags, SendFlags, Shutdown, recv, send, shutdown, sockopt};

/// Its copies are the same socket, so that two threads can use it.
#[derive(Clone)]
pub struct Socket(Arc<OwnedFd>);

impl Socket {
    /// Takes a connected socket.
    pub fn new(socket: impl Into<OwnedFd>) -> Self {
        let socket = socket.into();
        // A Unix socket has no such option, and no delay either.
        let _ = sockopt::set_tcp_nodelay(&socket, true);
        Self(Arc::new(socket))
    }

    pub(crate) fn connect(upstream: &Upstream) -> io::Result<Self> {
        Ok(match upstream {
            Upstream::Tcp(address) => Self::new(TcpStream::connect(address)?),
            Upstream::Unix(path) => Self::new(UnixStream::connect(guard_policy::as_path(path))?),
        })
    }

    /// Returns the first bytes that have come, and leaves them to be read.
    pub(crate) fn peek(&self) -> io::Result<Vec<u8>> {
        let mut start = [0; 32];
        let (length, _) = retry_on_intr(|| recv(self, &mut start[..], RecvFlags::PEEK))?;
        Ok(start[..length].to_vec())
    }

    /// Waits until one of the two can be read or has ended, and returns whether this one can.
    pub(crate) fn speaks_before(&self, other: &Self) -> io::Result<bool> {
        let mut polled = [PollFd::new(self, PollFlags::IN), PollFd::new(other, PollFlags::IN)];
        retry_on_intr(|| poll(&mut polled, None))?;
        Ok(!polled[0].revents().is_empty())
    }

    /// Whether a read would return at once.
    pub(crate) fn has_news(&self) -> bool {
        is_ready(self.as_fd(), PollFlags::IN, Duration::ZERO)
    }

    pub(crate) fn has_hung_up(&self) -> bool {
        is_ready(self.as_fd(), PollFlags::RDHUP, Duration::ZERO)
    }

    /// Tells the other end that nothing more comes.
    pub(crate) fn end_sending(&self) {
        // It fails only if the connection is over.
        let _ = shutdown(self, Shutdown::Write);
    }

    /// Ends the connection, also for a thread that waits on it.
    pub(crate) fn end(&self) {
        let _ = shutdown(self, Shutdown::Both);
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(retry_on_intr(|| recv(&*self, &mut *buffer, RecvFlags::empty()))?.0)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(retry_on_intr(|| send(&*self, bytes, SendFlags::NOSIGNAL))?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
