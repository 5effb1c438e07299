//! How a connection to a database on this machine finds the session's relay, and the relay its way on.

use bytemuck::{Pod, Zeroable};

use crate::digest::mix;
use crate::network::Address;
use crate::session::Process;

/// The abstract name of a relay's Unix socket has this many bytes, the first of which is zero.
pub const NAME_BYTES: usize = 24;
/// The path in a Unix socket's address has at most this many bytes.
pub const PATH_BYTES: u32 = 108;

/// Where a session's relay listens. Keyed by the id of the guarded cgroup.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Relay {
    /// Its Unix socket has this inode number.
    pub unix_inode: u64,
    /// That socket has this name.
    pub name: [u8; NAME_BYTES],
    /// Its TCP socket has this port, on every address of the loopback.
    pub port: u32,
    /// It runs as this user, which is all that a server on a Unix socket will see.
    pub uid: u32,
    /// This is the bit of a database whose kind is not known.
    pub other_database: u32,
    /// This fills the struct up to its alignment.
    pub padding: u32,
}

/// What the kernel notes of a connection that it sends to the relay. Keyed as [`key`] says.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Redirect {
    /// The process that connects has this state.
    pub process: Process,
    /// It wanted this address. For a Unix socket, the first word is a [`PathKey`].
    pub address: Address,
    /// It wanted this port, which is zero for a Unix socket.
    pub port: u32,
    /// This is the bit of the database that listens there, or zero if it may be any server.
    pub server: u32,
    /// The process has this id in the controller's namespace.
    pub pid: u32,
    /// Its parent has this id.
    pub parent_pid: u32,
    /// It runs as this user.
    pub uid: u32,
    /// It is set once the relay has asked for it, since it serves one connection.
    pub is_claimed: u32,
}

/// Makes the keys of redirects.
pub mod key {
    /// A TCP connection goes to an address in 127.128.0.0/10, which is its key.
    pub const FIRST_ADDRESS: u32 = 0x7f80_0000;
    /// These bits of such an address are chosen at random.
    pub const ADDRESS_BITS: u32 = 0x003f_ffff;

    /// Returns the key of a Unix connection that this thread is just making.
    #[inline(always)]
    pub const fn of_thread(tid: u32) -> u64 {
        1 << 62 | tid as u64
    }

    /// Returns the key of a Unix connection, by the cookie of the relay's end.
    #[inline(always)]
    pub const fn of_cookie(cookie: u64) -> u64 {
        1 << 63 | cookie
    }
}

/// The kernel sees a socket's path as it was typed. So this digest is the same for its usual spellings.
#[derive(Clone, Copy, Default)]
pub struct PathKey {
    /// The digest so far. It stays zero for an abstract name.
    pub value: u64,
    previous: u64,
}

impl PathKey {
    /// Returns how many bytes are passed over in a path that begins with these, since /var/run is /run.
    #[inline(always)]
    pub fn skipped(start: [u8; 8]) -> u32 {
        if u64::from_ne_bytes(start) == u64::from_ne_bytes(*b"/var/run") { 4 } else { 0 }
    }

    /// Takes the next byte, and returns whether the path goes on.
    #[inline(always)]
    pub fn push(&mut self, byte: u8) -> bool {
        let byte = u64::from(byte);
        if byte != 0 && (byte != u64::from(b'/') || byte != self.previous) {
            self.value = mix(self.value, byte);
        }
        self.previous = byte;
        byte != 0
    }

    /// Returns the digest of a whole path.
    pub fn of(path: &[u8]) -> u64 {
        let mut key = Self::default();
        let skipped = path.first_chunk().map_or(0, |start| Self::skipped(*start));
        for byte in path.iter().skip(skipped as usize) {
            if !key.push(*byte) {
                break;
            }
        }
        key.value
    }
}

/// The programs call these kernel functions as helpers with the numbers from [`FIRST_KFUNC`] on, and the
/// controller puts their ids in, because aya relocates no such call.
pub const KFUNCS: [&str; 2] = ["bpf_cast_to_kern_ctx", "bpf_sock_addr_set_sun_path"];
/// No helper has this number.
pub const FIRST_KFUNC: usize = 0x7000;
