//! Messages on a packet socket, each with at most one descriptor.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Room for any message but the settings.
pub const SMALL: usize = 256;

/// Either end. The gate makes its ends non-blocking.
pub struct Channel(pub OwnedFd);

pub enum Received<T> {
    Message(T, Option<OwnedFd>),
    Nothing,
    Closed,
}

pub fn socket() -> io::Result<OwnedFd> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    Ok(rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?)
}

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
        let (one, other) = rustix::net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?;
        Ok((Self(one), Self(other)))
    }

    pub fn non_blocking(socket: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(Self(socket))
    }

    pub fn send(&self, message: &impl Serialize, file: Option<BorrowedFd>) -> Result<(), Errno> {
        let bytes = postcard::to_allocvec(message).map_err(|_| Errno::INVAL)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            extra.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        let send = || sendmsg(&self.0, &[IoSlice::new(&bytes)], &mut extra, SendFlags::NOSIGNAL);
        rustix::io::retry_on_intr(send).map(drop)
    }

    /// `buffer` must have room for the largest message.
    pub fn receive<T: DeserializeOwned>(&self, buffer: &mut [u8]) -> Received<T> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC;
        let length = loop {
            match recvmsg(&self.0, &mut [IoSliceMut::new(buffer)], &mut extra, flags) {
                Ok(received) => break received.bytes,
                // A reset is reported once, ahead of the last messages that the other end sent.
                Err(Errno::INTR | Errno::CONNRESET) => {}
                Err(Errno::AGAIN) => return Received::Nothing,
                Err(_) => return Received::Closed,
            }
        };
        let file = extra.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        // No message is empty, so the end of the connection does not parse either.
        match postcard::from_bytes(&buffer[..length]) {
            Ok(message) => Received::Message(message, file),
            Err(_) => Received::Closed,
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
