//! Typed views of the kernel's sockets, and of the messages that pass through them.

use guard_common::layout::Field;
use guard_common::network::{Address, Endpoint, mapped};

use crate::helpers::{Step, copy_from_user, peek, unknown_zero};
use crate::kernel::{Cgroup, Dentry, fetch, load, offset};

pub const AF_UNIX: u16 = 1;
pub const AF_INET: u16 = 2;
pub const AF_INET6: u16 = 10;
/// Of one message, this many bytes are read.
const MOST_READ: u32 = 256 * 1024;

/// A `struct socket` whose type the verifier knows.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct DirectSocket(*const u8);

/// The `struct sock` of one. Some kernels' verifiers demand the test for null.
#[derive(Clone, Copy)]
pub struct DirectSock(*const u8);

/// Any `struct sock`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Sock(*const u8);

/// A `struct sockaddr` in the kernel's memory, or null.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct SocketAddress(*const u8);

/// A `struct msghdr`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Message(*const u8);

impl DirectSocket {
    /// Whether it has to connect before it can send.
    #[inline(always)]
    pub fn is_stream(self) -> bool {
        const SOCK_DGRAM: u16 = 2;
        const SOCK_RAW: u16 = 3;
        !matches!(load(self.0, Field::SocketType), SOCK_DGRAM | SOCK_RAW)
    }

    #[inline(always)]
    pub fn sock(self) -> Option<DirectSock> {
        let sock: *const u8 = load(self.0, Field::SocketSock);
        (!sock.is_null()).then_some(DirectSock(sock))
    }
}

impl DirectSock {
    #[inline(always)]
    pub fn family(self) -> u16 {
        load(self.0, Field::SockFamily)
    }

    /// Zero if it is not connected.
    #[inline(always)]
    pub fn peer_port(self) -> u16 {
        u16::from_be(load(self.0, Field::SockPeerPort))
    }

    #[inline(always)]
    pub fn any(self) -> Sock {
        Sock(self.0)
    }

    /// The other end of a message on an internet socket: the one that it names, or else the connected one.
    #[inline(always)]
    pub fn endpoint(self, named: SocketAddress) -> Endpoint {
        let family = match named.family() {
            // IPv4 sends to an address whose family is left out.
            0 if !named.is_null() && self.family() == AF_INET => AF_INET,
            family => family,
        };
        named.endpoint(family).unwrap_or_else(|| {
            let address = if self.family() == AF_INET {
                mapped(u32::from_be(fetch(self.0, Field::SockPeer)))
            } else {
                fetch::<Address>(self.0, Field::SockPeer6).map(u64::from_be)
            };
            Endpoint { address, port: self.peer_port().into(), traits: 0 }
        })
    }
}

impl Sock {
    #[inline(always)]
    pub fn at(address: *const u8) -> Self {
        Self(address)
    }

    #[inline(always)]
    pub fn address(self) -> *const u8 {
        self.0
    }

    /// The number by which /proc names it.
    #[inline(never)]
    pub fn inode(self) -> u64 {
        let file = fetch(fetch(self.0, Field::SockSocket), Field::SocketFile);
        fetch(fetch(file, Field::FileInode), Field::InodeNumber)
    }

    /// The cgroup in which it was made.
    #[inline(always)]
    pub fn cgroup(self) -> Cgroup {
        fetch(self.0, Field::SockCgroup)
    }

    /// The address of the user namespace that owns its network.
    #[inline(always)]
    pub fn network_owner(self) -> u64 {
        fetch(fetch(self.0, Field::SockNetwork), Field::NetworkOwner)
    }

    /// The other end of a Unix socket.
    #[inline(always)]
    pub fn unix_peer(self) -> Self {
        Self(fetch(self.0, Field::UnixPeer))
    }

    /// The file to which a Unix socket is bound. Every answer about it is zero for an abstract name.
    #[inline(always)]
    pub fn unix_file(self) -> Dentry {
        fetch(self.0, Field::UnixDentry)
    }

    /// Where the name that a Unix socket was bound to lies, and its length.
    #[inline(always)]
    pub fn unix_name(self) -> (*const u8, u64) {
        const FAMILY_BYTES: usize = 2;
        let bound: *const u8 = fetch(self.0, Field::UnixAddress);
        let length =
            fetch::<u32>(bound, Field::UnixAddressLength).saturating_sub(FAMILY_BYTES as u32);
        (bound.wrapping_add(offset(Field::UnixAddressName) + FAMILY_BYTES), length.into())
    }
}

impl SocketAddress {
    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    #[inline(always)]
    pub fn family(self) -> u16 {
        if self.is_null() { 0 } else { peek(self.0) }
    }

    /// `None` unless `family` is one of the internet's.
    #[inline(always)]
    pub fn endpoint(self, family: u16) -> Option<Endpoint> {
        if !matches!(family, AF_INET | AF_INET6) {
            return None;
        }
        let [start, high, low] = peek::<[u64; 3]>(self.0).map(u64::from_be);
        let address = if family == AF_INET { mapped(start as u32) } else { [high, low] };
        Some(Endpoint { address, port: (start >> 32) as u32 & 0xffff, traits: 0 })
    }
}

/// Takes the bytes of a message, and returns whether to go on.
pub trait Sink {
    fn take(&mut self, byte: u8) -> bool;
}

impl Message {
    /// The verifier must know the message's type.
    #[inline(always)]
    pub fn address(self) -> SocketAddress {
        SocketAddress(load(self.0, Field::MessageName))
    }

    #[inline(always)]
    fn is(self, kind: Field) -> bool {
        usize::from(fetch::<u8>(self.0, Field::MessageKind)) == offset(kind)
    }

    /// Reads what is about to be sent.
    #[inline(always)]
    pub fn read_outgoing(self, sink: impl Sink) {
        let start: u64 = fetch(self.0, Field::MessageSegments);
        let (mut next, mut length, mut listed) = (0, 0, 0);
        if self.is(Field::KindBuffer) {
            next = start.wrapping_add(fetch(self.0, Field::MessageOffset));
            length = fetch(self.0, Field::MessageCount);
        } else if self.is(Field::KindSegments) {
            listed = fetch(self.0, Field::MessageSegmentCount);
        }
        read(sink, next, length, start, listed);
    }

    /// Reads the `length` bytes that have just been received, if they lie in one piece.
    #[inline(always)]
    pub fn read_received(self, length: u64, sink: impl Sink) {
        let (mut start, mut used): (u64, u64) =
            (fetch(self.0, Field::MessageSegments), fetch(self.0, Field::MessageOffset));
        if self.is(Field::KindSegments) {
            // The kernel has moved on from a segment that it has filled.
            let [base, size] =
                segment(if used == 0 { start.wrapping_sub(SEGMENT_BYTES) } else { start });
            (start, used) = (base, if used == 0 { size } else { used });
        } else if !self.is(Field::KindBuffer) {
            return;
        }
        if used >= length {
            read(sink, start.wrapping_add(used - length), length, 0, 0);
        }
    }
}

const SEGMENT_BYTES: u64 = 16;

/// A `struct iovec`.
#[inline(always)]
fn segment(address: u64) -> [u64; 2] {
    peek(address as *const u8)
}

/// Reads `length` bytes of the current task's memory, and then a list of further segments.
#[inline(always)]
fn read(sink: impl Sink, next: u64, length: u64, list: u64, listed: u64) {
    struct Reader<S> {
        sink: S,
        next: u64,
        length: u64,
        list: u64,
        listed: u64,
    }
    impl<S: Sink> Step for Reader<S> {
        #[inline(always)]
        fn step(&mut self, _: u32) -> bool {
            if self.length == 0 {
                if self.listed == 0 {
                    return false;
                }
                [self.next, self.length] = segment(self.list);
                (self.list, self.listed) = (self.list.wrapping_add(SEGMENT_BYTES), self.listed - 1);
                return true;
            }
            let mut byte = 0;
            copy_from_user(&raw mut byte, 1, self.next);
            (self.next, self.length) = (self.next.wrapping_add(1), self.length - 1);
            self.sink.take(byte)
        }
    }
    let zero = unknown_zero();
    Reader {
        sink,
        next: next | zero,
        length: length | zero,
        list: list | zero,
        listed: listed | zero,
    }
    .repeat(MOST_READ);
}
