//! A Bloom filter for each block of records, by which a query skips the blocks that cannot match.
//!
//! B-tree indexes cannot find a piece of a command, and one on paths would cost a page write for
//! nearly every event. The hashes here are part of the stored format, and so is the name of
//! the table that holds the filters, `sieves`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use guard_policy::as_path;
use rusqlite::{Connection, OptionalExtension, params};

use crate::error::Result;
use crate::record::{Kind, parts};
use crate::row::Row;

/// Records in a block. Record `id` lies in block `id / BLOCK`.
pub const BLOCK: u64 = 256;
/// Two filters fit in a page.
const BYTES: usize = 2000;
const BITS: u64 = BYTES as u64 * 8;

/// What a filter remembers whole.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    Session(&'a str),
    Kind(&'a str),
    /// A record is about this path or one below it.
    Within(&'a Path),
    /// This path was renamed, or another was renamed to it.
    Moved(&'a Path),
}

fn bit_of(hash: u64) -> usize {
    (((hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * BITS) >> 32) as usize
}

impl Key<'_> {
    pub fn bits(self) -> [usize; 3] {
        let (tag, bytes) = match self {
            Self::Session(id) => (1, id.as_bytes()),
            Self::Kind(name) => (2, name.as_bytes()),
            Self::Within(path) => (3, path.as_os_str().as_bytes()),
            Self::Moved(path) => (4, path.as_os_str().as_bytes()),
        };
        let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325 ^ tag, fnv);
        [hash, hash.rotate_left(21), hash.rotate_left(42)].map(bit_of)
    }
}

/// One bit for each run of three bytes, with case ignored and the bounds of arguments as spaces.
pub fn text_bits(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut run = 0;
    let next = move |byte: &u8| {
        run = (run << 8 | u64::from(byte | 0x20)) & 0xff_ffff;
        bit_of(run)
    };
    text.iter().map(next).skip(2)
}

fn each_bit(row: &Row, mut take: impl FnMut(usize)) {
    for bit in text_bits(row.subject) {
        take(bit);
    }
    let mut take_key = |key: Key| {
        for bit in key.bits() {
            take(bit);
        }
    };
    take_key(Key::Session(row.session));
    take_key(Key::Kind(row.kind));
    let kind = Kind::named(row.kind);
    if kind.is_about_paths() {
        for path in parts(row.subject).map(as_path) {
            for folder in path.ancestors() {
                take_key(Key::Within(folder));
            }
            if kind == Kind::Rename {
                take_key(Key::Moved(path));
            }
        }
    }
}

pub fn has(bits: &[u8], bit: usize) -> bool {
    bits.get(bit / 8).is_none_or(|byte| byte & (1 << (bit % 8)) != 0)
}

pub struct BlockBloom {
    pub block: u64,
    earliest: i64,
    latest: i64,
    bits: [u8; BYTES],
}

impl BlockBloom {
    /// An empty one if the block has none yet.
    pub fn load(database: &Connection, block: u64) -> Result<Self> {
        let mut select =
            database.prepare_cached("SELECT earliest, latest, bits FROM sieves WHERE block = ?")?;
        let stored = select.query_row([block], |row| {
            let bits = row.get(2).unwrap_or([0; BYTES]);
            Ok(Self { block, earliest: row.get(0)?, latest: row.get(1)?, bits })
        });
        let empty = Self { block, earliest: i64::MAX, latest: i64::MIN, bits: [0; BYTES] };
        Ok(stored.optional()?.unwrap_or(empty))
    }

    pub fn save(&self, database: &Connection) -> Result<()> {
        let mut insert = database.prepare_cached("REPLACE INTO sieves VALUES (?, ?, ?, ?)")?;
        insert.execute(params![self.block, self.earliest, self.latest, self.bits])?;
        Ok(())
    }

    pub fn add(&mut self, row: &Row) {
        self.earliest = self.earliest.min(row.time);
        self.latest = self.latest.max(row.time);
        each_bit(row, |bit| self.bits[bit / 8] |= 1 << (bit % 8));
    }

    /// Whether every query that matches the row would look into this block.
    pub fn covers(&self, row: &Row) -> bool {
        let mut covered = (self.earliest..=self.latest).contains(&row.time);
        each_bit(row, |bit| covered &= has(&self.bits, bit));
        covered
    }
}
