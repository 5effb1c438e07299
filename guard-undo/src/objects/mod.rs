//! Content by its hash.
//!
//! Small files are packed together, because creating a file costs more than filling it. A large one
//! gets a data file of its own, which is a reflink where possible. One shared index says where each
//! content lies. Data is written before the index names it, and never changed afterwards.

mod seals;
mod soundness;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Error, ErrorKind, Read, Result, Seek, SeekFrom, Take, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::seals::Seals;
pub use self::soundness::Scrub;
use crate::frames::{Frame, Frames, open_options, sync_folder};
use crate::path_state::{Hash, Stamp};

/// From this size on a reflink is cheaper than a copy.
const CLONE_FROM: u64 = 16 << 10;
/// From this size on a file is too large to pack.
pub const LARGE: u64 = 1 << 20;
/// Dropping old content rewrites whole packs, so they stay small.
const PACK_SIZE: u64 = 32 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Place {
    file: u64,
    offset: u64,
    length: u64,
}

struct Pack {
    name: u64,
    file: File,
    length: u64,
}

/// Used only while the store's lock is held, with a `refresh` after taking it.
pub struct Objects {
    store: PathBuf,
    index: Frames,
    places: HashMap<Hash, Place>,
    used: u64,
    seals: Seals,
    /// The data files' stamps, as far as they have been looked up since the last `refresh`.
    stamps: HashMap<u64, Option<Stamp>>,
    pack: Option<Pack>,
    /// The end of `pack`, not yet written.
    buffer: Vec<u8>,
    unindexed: Vec<(Hash, Place)>,
    unsynced: HashSet<u64>,
    devices_without_reflinks: HashSet<u64>,
}

pub enum SaveError {
    Reading,
    Writing(Error),
}

pub fn hash_of(source: impl Read) -> Result<Hash> {
    Ok(blake3::Hasher::new().update_reader(source)?.finalize().into())
}

fn damaged() -> Error {
    Error::new(ErrorKind::InvalidData, "its saved copy is missing or damaged")
}

fn data_name(file: &fs::DirEntry) -> Option<u64> {
    u64::from_str_radix(file.file_name().to_str()?, 16).ok()
}

impl Objects {
    pub fn open(store: &Path) -> Result<Self> {
        Self::with_index(store, "index")
    }

    fn with_index(store: &Path, index: &str) -> Result<Self> {
        Ok(Self {
            store: store.to_owned(),
            index: Frames::open(&store.join(index), true)?,
            places: HashMap::new(),
            used: 0,
            seals: Seals::open(store),
            stamps: HashMap::new(),
            pack: None,
            buffer: Vec::new(),
            unindexed: Vec::new(),
            unsynced: HashSet::new(),
            devices_without_reflinks: HashSet::new(),
        })
    }

    /// Learns what other processes have added or dropped.
    pub fn refresh(&mut self) -> Result<()> {
        if self.index.is_replaced()? {
            *self = Self::open(&self.store)?;
        }
        self.stamps.clear();
        while let Some(frame) = self.index.next::<(Hash, Place)>()? {
            let places = match frame {
                Frame::Sound(places) => places,
                Frame::Damaged(payload) => self.salvage(&payload),
            };
            self.places.reserve(places.len());
            for (hash, place) in places {
                self.note(hash, place);
            }
        }
        Ok(())
    }

    /// The entries of a damaged part of the index whose content proves them right.
    fn salvage(&self, mut payload: &[u8]) -> Vec<(Hash, Place)> {
        let files = fs::read_dir(self.store.join("data")).into_iter().flatten().flatten();
        let files: HashSet<u64> = files.filter_map(|file| data_name(&file)).collect();
        let mut places = Vec::new();
        while let Some((_, after_first)) = payload.split_first() {
            payload = match postcard::take_from_bytes::<(Hash, Place)>(payload) {
                Ok(((hash, place), rest))
                    if files.contains(&place.file) && self.reader_at(&hash, &place).is_ok() =>
                {
                    places.push((hash, place));
                    rest
                }
                _ => after_first,
            };
        }
        places
    }

    fn note(&mut self, hash: Hash, place: Place) {
        if self.places.insert(hash, place).is_none() {
            self.used = self.used.saturating_add(place.length);
        }
    }

    /// The size of all content.
    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn size_of(&self, hash: &Hash) -> u64 {
        self.places.get(hash).map_or(0, |place| place.length)
    }

    fn data_path(&self, name: u64) -> PathBuf {
        self.store.join(format!("data/{name:016x}"))
    }

    fn new_data_file(&mut self) -> Result<(u64, File)> {
        let name = guard_sys::random();
        let file = open_options().write(true).create_new(true).open(self.data_path(name))?;
        Ok((name, file))
    }

    pub fn save_bytes(&mut self, bytes: &[u8]) -> Result<Hash> {
        let hash = blake3::hash(bytes).into();
        if self.verify(&hash) {
            return Ok(hash);
        }
        if self.pack.as_ref().is_some_and(|pack| pack.length >= PACK_SIZE) {
            self.flush()?;
            self.pack = None;
        }
        let mut pack = match self.pack.take() {
            Some(pack) => pack,
            None => {
                let (name, file) = self.new_data_file()?;
                self.seal(name);
                Pack { name, file, length: 0 }
            }
        };
        let place = Place { file: pack.name, offset: pack.length, length: bytes.len() as u64 };
        pack.length += place.length;
        self.pack = Some(pack);
        self.buffer.extend_from_slice(bytes);
        self.add(hash, place);
        if self.buffer.len() as u64 >= LARGE {
            self.write_buffer().inspect_err(|_| self.abandon())?;
        }
        Ok(hash)
    }

    fn add(&mut self, hash: Hash, place: Place) {
        self.note(hash, place);
        self.unindexed.push((hash, place));
    }

    /// Saves a regular file that was `size` bytes long a moment ago and may be changing.
    pub fn save_file(
        &mut self,
        source: &File,
        size: u64,
        device: u64,
    ) -> std::result::Result<Hash, SaveError> {
        let clone = size >= CLONE_FROM && !self.devices_without_reflinks.contains(&device);
        if clone || size >= LARGE {
            let (name, mut data) = self.new_data_file().map_err(SaveError::Writing)?;
            let filled = if clone && rustix::fs::ioctl_ficlone(&data, source).is_ok() {
                let hashed = data.metadata().and_then(|about| Ok((hash_of(&data)?, about.len())));
                Some(hashed.map_err(|_| SaveError::Reading))
            } else {
                self.devices_without_reflinks.insert(device);
                (size >= LARGE).then(|| copy_and_hash(source.take(size), &mut data))
            };
            match filled {
                Some(Ok((hash, length))) if !self.verify(&hash) => {
                    self.seal(name);
                    self.add(hash, Place { file: name, offset: 0, length });
                    return Ok(hash);
                }
                // A data file that stays by mistake goes at the next pruning.
                _ => _ = fs::remove_file(self.data_path(name)),
            }
            if let Some(filled) = filled {
                return filled.map(|(hash, _)| hash);
            }
        }
        let mut bytes = Vec::with_capacity(size as usize);
        source.take(size).read_to_end(&mut bytes).map_err(|_| SaveError::Reading)?;
        self.save_bytes(&bytes).map_err(SaveError::Writing)
    }

    fn write_buffer(&mut self) -> Result<()> {
        let Some(name) = self.pack.as_ref().map(|pack| pack.name) else { return Ok(()) };
        let was_sealed = self.is_sealed(name);
        if let Some(pack) = &self.pack {
            pack.file.write_all_at(&self.buffer, pack.length - self.buffer.len() as u64)?;
        }
        self.buffer.clear();
        self.unsynced.insert(name);
        if was_sealed {
            self.seal(name);
        }
        Ok(())
    }

    /// Makes what was saved readable, here and in other processes. After an error from this or from
    /// saving, everything since the last flush may be gone.
    pub fn flush(&mut self) -> Result<()> {
        if self.unindexed.is_empty() {
            return Ok(());
        }
        let written = self.write_buffer().and_then(|()| {
            let _lock = self.index.lock()?;
            self.refresh()?;
            self.index.append(&self.unindexed)
        });
        written.inspect_err(|_| self.abandon())?;
        self.unindexed = Vec::new();
        Ok(())
    }

    /// Gives back the room of everything since the last flush.
    pub fn abandon(&mut self) {
        let mut cut = HashSet::new();
        for (hash, place) in std::mem::take(&mut self.unindexed) {
            self.places.remove(&hash);
            self.used = self.used.saturating_sub(place.length);
            if cut.insert(place.file) {
                let data = open_options().write(true).open(self.data_path(place.file));
                // The index does not name these bytes, so a failure only wastes their room.
                let _ = data.and_then(|data| data.set_len(place.offset));
            }
        }
        self.pack = None;
        self.buffer.clear();
    }

    /// Waits until what this process has flushed or relied on is on the disk.
    pub fn sync(&mut self) -> Result<()> {
        for name in &self.unsynced {
            match open_options().open(self.data_path(*name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                data => data?.sync_data()?,
            }
        }
        if !self.unsynced.is_empty() {
            sync_folder(&self.store.join("data"))?;
        }
        self.unsynced.clear();
        self.index.sync()?;
        let _lock = self.index.lock()?;
        if let Err(error) = self.seals.save() {
            log::debug!("saved copies will be checked again at their next use: {error}");
        }
        Ok(())
    }

    /// The content, after checking it against its hash.
    pub fn reader(&self, hash: &Hash) -> Result<Take<File>> {
        self.reader_at(hash, self.places.get(hash).ok_or_else(damaged)?)
    }

    fn reader_at(&self, hash: &Hash, place: &Place) -> Result<Take<File>> {
        let mut data = open_options().open(self.data_path(place.file)).map_err(|_| damaged())?;
        data.seek(SeekFrom::Start(place.offset))?;
        if hash_of((&data).take(place.length))? != *hash {
            return Err(damaged());
        }
        data.seek(SeekFrom::Start(place.offset))?;
        Ok(data.take(place.length))
    }

    pub fn read(&self, hash: &Hash) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader(hash)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Drops all other content. Needs the store's exclusive lock. Nothing is removed until a new
    /// index, and all that it names, is on the disk.
    pub fn keep_only(&mut self, wanted: &HashSet<Hash>) -> Result<()> {
        let unwanted = self.places.iter().filter(|(hash, _)| !wanted.contains(*hash));
        let to_rewrite: HashSet<u64> = unwanted.map(|(_, place)| place.file).collect();
        let mut kept: Vec<_> = self.places.iter().filter(|(at, _)| wanted.contains(*at)).collect();
        kept.sort_unstable_by_key(|(_, place)| (place.file, place.offset));

        guard_sys::files::remove_if_present(&self.store.join("index.new"))?;
        let mut new = Self::with_index(&self.store, "index.new")?;
        for (hash, place) in kept {
            if !to_rewrite.contains(&place.file) {
                new.add(*hash, *place);
                continue;
            }
            match self.read(hash) {
                Err(error) if error.kind() == ErrorKind::InvalidData => {}
                bytes => {
                    new.save_bytes(&bytes?)?;
                }
            }
        }
        new.flush()?;
        new.sync()?;
        fs::rename(self.store.join("index.new"), self.store.join("index"))?;
        sync_folder(&self.store)?;

        let named: HashSet<_> = new.places.values().map(|place| place.file).collect();
        for data in fs::read_dir(self.store.join("data"))? {
            let data = data?;
            if let Some(name) = data_name(&data).filter(|name| !named.contains(name)) {
                fs::remove_file(data.path())?;
                new.seals.set(name, None);
            }
        }
        new.seals.save()?;
        self.refresh()
    }
}

/// In one pass, so that the hash is of the very bytes that were copied.
fn copy_and_hash(
    mut source: impl Read,
    data: &mut File,
) -> std::result::Result<(Hash, u64), SaveError> {
    let mut hasher = blake3::Hasher::new();
    let mut block = vec![0; 256 << 10];
    loop {
        match source.read(&mut block) {
            Ok(0) => return Ok((hasher.finalize().into(), hasher.count())),
            Ok(length) => {
                hasher.update(&block[..length]);
                data.write_all(&block[..length]).map_err(SaveError::Writing)?;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => return Err(SaveError::Reading),
        }
    }
}
