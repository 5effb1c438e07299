//! References as a stack of reftables, which git has since 2.45 and gix cannot read.
//!
//! A table is a header, blocks of sorted records, and a footer. A later table overrides an earlier
//! one. The format is in git's `Documentation/technical/reftable.adoc`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Error, ErrorKind, Result, Write};
use std::path::Path;

use bstr::{BString, ByteSlice};
use gix::ObjectId;

use super::{Edits, References, STASH, Stash, Target, commit, folders, lock};
use crate::bytes::{as_path, read_start};

const LARGEST_TABLE: u64 = 1 << 30;
const LARGEST_BLOCK: usize = (1 << 24) - 1;
/// The footer repeats the header, and adds five positions and a checksum.
const FOOTER_EXTRA: usize = 5 * 8 + 4;
/// How often the list is read again when git has merged its tables meanwhile.
const TRIES: usize = 5;

/// All tables of one folder, added up.
#[derive(Default)]
struct Stack {
    references: References,
    /// By the number of the update that made each.
    stashes: BTreeMap<u64, Stash>,
    last_update: u64,
    is_sha256: bool,
}

/// Reads bytes from the front. Every method gives `None` past the end.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self, bytes: usize) -> Option<u64> {
        Some(self.take(bytes)?.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
    }

    fn varint(&mut self) -> Option<u64> {
        let mut byte = self.number(1)?;
        let mut value = byte & 0x7f;
        while byte & 0x80 != 0 {
            byte = self.number(1)?;
            value = value.checked_add(1)?.checked_mul(0x80)? | byte & 0x7f;
        }
        Some(value)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.varint()?;
        self.take(length.try_into().ok()?)
    }

    /// Turns the key of the record before into the next one's, and returns that record's type.
    fn key(&mut self, key: &mut Vec<u8>) -> Option<u64> {
        let (shared, rest) = (self.varint()?, self.varint()?);
        key.truncate(shared.try_into().ok()?);
        key.extend(self.take((rest >> 3).try_into().ok()?)?);
        Some(rest & 7)
    }

    fn object_id(&mut self, is_sha256: bool) -> Option<ObjectId> {
        ObjectId::try_from(self.take(if is_sha256 { 32 } else { 20 })?).ok()
    }
}

impl Stack {
    fn read(git: &Path) -> Result<Self> {
        let read_once = || {
            let (folder, mut stack) = (git.join("reftable"), Self::default());
            for name in read_start(&folder.join("tables.list"), LARGEST_TABLE)?.lines() {
                let file = folder.join(as_path(name));
                let damaged =
                    || Error::new(ErrorKind::InvalidData, format!("{} is damaged", file.display()));
                stack.add_table(&read_start(&file, LARGEST_TABLE)?).ok_or_else(damaged)?;
            }
            Ok(stack)
        };
        (1..TRIES).fold(read_once(), |earlier, _| earlier.or_else(|_| read_once()))
    }

    fn add_table(&mut self, table: &[u8]) -> Option<()> {
        let mut header = Cursor(table.strip_prefix(b"REFT")?);
        let version = header.number(1).filter(|version| matches!(version, 1 | 2))?;
        header.take(3 + 8)?;
        self.last_update = self.last_update.max(header.number(8)?);
        self.is_sha256 = version == 2 && header.take(4)? == b"s256";
        let header_length = table.len() - header.0.len();
        let blocks = table.get(..table.len().checked_sub(header_length + FOOTER_EXTRA)?)?;

        // The first block's length counts the table's header too.
        let (mut start, mut at) = (0, header_length);
        while at < blocks.len() {
            let mut block = Cursor(&blocks[at..]);
            let (kind, length) = (block.take(1)?, block.number(3)? as usize);
            let length = (start + length).checked_sub(at + 4)?;
            if kind == b"g" {
                let mut content = vec![0; length];
                let (_, read, _) =
                    gix::zlib::Inflate::default().once(block.0, &mut content).ok()?;
                self.add_logs(records(&content)?)?;
                at += 4 + read;
            } else {
                let content = block.take(length)?;
                if kind == b"r" {
                    self.add_references(records(content)?)?;
                }
                at += 4 + length;
            }
            at += blocks.get(at..)?.iter().take_while(|padding| **padding == 0).count();
            start = at;
        }
        Some(())
    }

    fn add_references(&mut self, mut records: Cursor) -> Option<()> {
        let mut name = Vec::new();
        while !records.0.is_empty() {
            let kind = records.key(&mut name)?;
            records.varint()?;
            let target = match kind {
                0 => None,
                1 | 2 => Some(Target::Object(records.object_id(self.is_sha256)?.to_string())),
                3 => Some(Target::Symbolic(records.text()?.into())),
                _ => return None,
            };
            if kind == 2 {
                // What an annotated tag points at.
                records.object_id(self.is_sha256)?;
            }
            match target {
                Some(target) => self.references.insert(name.as_slice().into(), target),
                None => self.references.remove(name.as_bstr()),
            };
        }
        Some(())
    }

    fn add_logs(&mut self, mut records: Cursor) -> Option<()> {
        let mut key = Vec::new();
        while !records.0.is_empty() {
            let entry =
                if records.key(&mut key)? == 0 { None } else { self.log_entry(&mut records)? };
            let (name, update) = key.split_last_chunk::<8>()?;
            if name.strip_suffix(b"\0") == Some(STASH.as_bytes()) {
                let update = !u64::from_be_bytes(*update);
                match entry {
                    Some(stash) => self.stashes.insert(update, stash),
                    None => self.stashes.remove(&update),
                };
            }
        }
        Some(())
    }

    /// The inner `None` is an entry without an object, by which git marks an empty log.
    fn log_entry(&self, record: &mut Cursor) -> Option<Option<Stash>> {
        record.object_id(self.is_sha256)?;
        let id = record.object_id(self.is_sha256)?;
        let stash = Stash {
            id: id.to_string(),
            name: record.text()?.into(),
            email: record.text()?.into(),
            seconds: record.varint()?,
            zone: record.number(2)? as i16,
            message: record.text()?.trim_end_with(|last| last == '\n').into(),
        };
        Some((!id.is_null()).then_some(stash))
    }
}

/// A block without the list of restart points that ends it.
fn records(content: &[u8]) -> Option<Cursor<'_>> {
    let (rest, count) = content.split_last_chunk::<2>()?;
    let length = rest.len().checked_sub(3 * usize::from(u16::from_be_bytes(*count)))?;
    Some(Cursor(&rest[..length]))
}

pub fn read(git: &Path) -> Result<(References, Vec<Stash>)> {
    let stack = Stack::read(git)?;
    Ok((stack.references, stack.stashes.into_values().collect()))
}

/// Adds one table to the stack.
pub fn write(git: &Path, edits: &Edits) -> Result<()> {
    let (folder, list) = (git.join("reftable"), git.join("reftable/tables.list"));
    if !list.exists() {
        // A worktree that is put back. These stand in for what older gits look for.
        fs::create_dir_all(&folder)?;
        fs::create_dir_all(git.join("refs"))?;
        fs::write(git.join("HEAD"), "ref: refs/heads/.invalid\n")?;
        fs::write(&list, "")?;
    }
    let lock = lock(&list)?;
    let is_sha256 = Stack::read(&folders::common(git))?.is_sha256;
    let stack = Stack { is_sha256, ..Stack::read(git)? };
    let stashes = match edits.get(STASH.as_bytes().as_bstr()) {
        Some(Some(Target::Stashes(stashes))) => Some(&stashes[..]),
        other => other.map(|_| &[][..]),
    };
    let first = stack.last_update + 1;
    let last = first + stashes.map_or(0, <[Stash]>::len) as u64;
    let table = encode(&stack, edits, stashes, [first, last])?;

    let name = format!("0x{first:012x}-0x{last:012x}-{:08x}.ref", crc32fast::hash(&table));
    let mut file = fs::File::create(folder.join(&name))?;
    file.write_all(&table).and_then(|()| file.sync_data())?;
    commit(lock, &[&read_start(&list, LARGEST_TABLE)?, name.as_bytes(), b"\n"].concat())
}

/// One block of references, and with `stashes` one that replaces the stash's log.
fn encode(
    stack: &Stack,
    edits: &Edits,
    stashes: Option<&[Stash]>,
    updates: [u64; 2],
) -> Result<Vec<u8>> {
    let version = if stack.is_sha256 { 2 } else { 1 };
    // A block size of zero says that blocks are not padded.
    let mut header = [b"REFT", &[version, 0, 0, 0][..]].concat();
    header.extend(updates.iter().flat_map(|update| update.to_be_bytes()));
    header.extend(if stack.is_sha256 { &b"s256"[..] } else { b"" });

    let mut references = Vec::new();
    for (name, target) in edits {
        let (kind, value) = match target {
            None => (0, Vec::new()),
            Some(Target::Symbolic(other)) => (3, text(other)),
            Some(target) => (1, raw_id(target.objects().last().unwrap_or(&""))?),
        };
        references.extend([key(name, kind), varint(updates[1] - updates[0]), value].concat());
    }
    let (head, content) = block(b'r', references, header.len())?;
    let mut table = [header.clone(), head, content].concat();

    let logs = stashes.map(|stashes| stash_log(stack, stashes, updates[0])).transpose()?;
    let mut log_position = 0;
    if let Some(logs) = logs.filter(|logs| !logs.is_empty()) {
        log_position = table.len() as u64;
        let (head, content) = block(b'g', logs, 0)?;
        table.extend(head);
        let mut deflated = gix::zlib::stream::deflate::Write::new(table, Default::default());
        deflated.write_all(&content).and_then(|()| deflated.flush())?;
        table = deflated.into_inner();
    }
    let mut footer = header;
    footer.extend([0, 0, 0, log_position, 0].iter().flat_map(|position| position.to_be_bytes()));
    footer.extend(crc32fast::hash(&footer).to_be_bytes());
    Ok([table, footer].concat())
}

/// The new entries and a deletion of each old one, newest first.
fn stash_log(stack: &Stack, stashes: &[Stash], first_update: u64) -> Result<Vec<u8>> {
    let log_key =
        |update: u64| BString::from([STASH.as_bytes(), b"\0", &(!update).to_be_bytes()].concat());
    let mut records = Vec::new();
    for (number, stash) in stashes.iter().enumerate().rev() {
        let new = raw_id(&stash.id)?;
        let old = stashes[..number].last().map_or(Ok(vec![0; new.len()]), |old| raw_id(&old.id))?;
        records.extend([key(&log_key(first_update + number as u64), 1), old, new].concat());
        records.extend([text(&stash.name), text(&stash.email), varint(stash.seconds)].concat());
        records.extend(stash.zone.to_be_bytes());
        records.extend(text(&[stash.message.as_slice(), b"\n"].concat()));
    }
    records.extend(stack.stashes.keys().rev().flat_map(|update| key(&log_key(*update), 0)));
    Ok(records)
}

/// A block's head and its content. The one restart point is its first record.
fn block(kind: u8, mut records: Vec<u8>, bytes_before: usize) -> Result<(Vec<u8>, Vec<u8>)> {
    let three_bytes = |number: usize| (number as u32).to_be_bytes()[1..].to_vec();
    records.extend([three_bytes(bytes_before + 4), vec![0, 1]].concat());
    let length = bytes_before + 4 + records.len();
    if length > LARGEST_BLOCK {
        return Err(Error::other("too many references change at once"));
    }
    Ok(([vec![kind], three_bytes(length)].concat(), records))
}

fn raw_id(hex: &str) -> Result<Vec<u8>> {
    let id = ObjectId::from_hex(hex.as_bytes()).map_err(|error| Error::other(error.to_string()))?;
    Ok(id.as_slice().to_vec())
}

fn key(key: &[u8], kind: u64) -> Vec<u8> {
    [&varint(0), &varint((key.len() as u64) << 3 | kind), key].concat()
}

fn text(text: &[u8]) -> Vec<u8> {
    [&varint(text.len() as u64), text].concat()
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = vec![value as u8 & 0x7f];
    while value >= 0x80 {
        value = (value >> 7) - 1;
        bytes.insert(0, value as u8 | 0x80);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_number_comes_back(number: u64) {
            prop_assert_eq!(Cursor(&varint(number)).varint(), Some(number));
        }

        #[test]
        fn a_table_comes_back_and_no_damage_to_it_panics(
            names in prop::collection::btree_set("refs/[a-z/]{1,30}", 1..20),
            message in "[ -~]{0,200}",
            damage in prop::collection::vec((any::<usize>(), any::<u8>()), 1..4),
        ) {
            let id = "a".repeat(40);
            let (name, email) = ("Dev".into(), "dev@example.com".into());
            let stashes = [Stash { id: id.clone(), name, email, seconds: 9, zone: -230, message: message.into() }];
            let edits: Edits = names.iter().map(|name| (name.as_str().into(), Some(Target::Object(id.clone())))).collect();
            let mut table = encode(&Stack::default(), &edits, Some(&stashes), [1, 2]).unwrap();
            let mut stack = Stack::default();
            stack.add_table(&table).unwrap();
            prop_assert!(stack.references.keys().eq(edits.keys()));
            prop_assert!(stack.stashes.values().eq(&stashes));
            for (place, byte) in damage {
                let place = place % table.len();
                table[place] = byte;
            }
            Stack::default().add_table(&table);
        }
    }
}
