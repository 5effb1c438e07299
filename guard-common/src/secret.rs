//! How marks name a store of secrets, who may read it, and which names are never or always secret.

use crate::digest::{mix, tag};
use crate::exec::{FileId, FileStamp};

/// A policy can have this many stores. Their numbers begin at one.
pub const MAX_STORES: usize = 63;
/// These bits of a mark's rights hold the number of its store, on both sides of the class.
pub const STORE: u32 = store_bits(MAX_STORES as u8);
/// With this bit in a mark's rights, only the store's tools may read. Without it, reads are only reported.
pub const CLOSED: u32 = 1 << 30;

/// The store with this number is the projects' own settings, and those of other projects that are opened.
pub const SETTINGS: u8 = 1;
/// The "readers" of this number are the agents that would show the model a project's `.env` if they opened it.
pub const SHOWS_SETTINGS: u8 = u8::MAX;

/// Returns the bits that stand for a store.
#[inline(always)]
pub const fn store_bits(store: u8) -> u32 {
    (store as u32 & 7) << 21 | (store as u32 >> 3 & 7) << 27
}

/// The reverse of [`store_bits`].
#[inline(always)]
pub const fn store_in(rights: u32) -> u8 {
    (rights >> 21 & 7 | (rights >> 27 & 7) << 3) as u8
}

/// A mark with this key lets the tool read the store.
#[inline(always)]
pub fn reader_key(seed: u64, store: u8, tool: u32) -> u64 {
    mix(mix(seed, tag::READER | store as u64), tool as u64)
}

/// A mark with this key says that this very version of a file in a store holds no secret.
#[inline(always)]
pub fn plain_key(seed: u64, file: FileId, stamp: FileStamp) -> u64 {
    [tag::PLAIN | file.device, file.inode, stamp.size, stamp.mtime_ns as u64]
        .into_iter()
        .fold(seed, mix)
}

/// The first and the last eight bytes of a file's name, as big-endian numbers. A short name's
/// start has zeros after it, and its end has zeros before it.
#[derive(Clone, Copy)]
pub struct NameEnds {
    /// The first bytes.
    pub start: u64,
    /// The last bytes.
    pub end: u64,
}

impl NameEnds {
    /// Takes them from a whole name.
    pub fn of(name: &[u8]) -> Self {
        let length = name.len().min(8);
        Self {
            start: number(&name[..length]).unbounded_shl(64 - 8 * length as u32),
            end: number(&name[name.len() - length..]),
        }
    }

    #[inline(always)]
    fn ends_with<const N: usize>(self, text: &[u8; N]) -> bool {
        self.end << (64 - 8 * N) == number(text) << (64 - 8 * N)
    }

    /// Whether it is a public key or a certificate of ssh's.
    #[inline(always)]
    pub fn is_public_key(self) -> bool {
        self.ends_with(b".pub")
    }

    /// Whether it only shows which variables there are.
    #[inline(always)]
    pub fn is_example(self) -> bool {
        self.ends_with(b"example")
            || self.ends_with(b"sample")
            || self.ends_with(b"template")
            || self.ends_with(b".tpl")
            || self.ends_with(b"dist")
            || self.ends_with(b"defaults")
            || self.ends_with(b"schema")
    }

    /// Whether it is `.env`, `.env.SOMETHING` or `.dev.vars`, and no example.
    #[inline(always)]
    pub fn is_dotenv(self) -> bool {
        let is_named = [number(b".env\0"), number(b".env.")].contains(&(self.start >> 24))
            || self.start == number(b".dev.var");
        is_named && !self.is_example()
    }
}

#[inline(always)]
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | *byte as u64)
}
