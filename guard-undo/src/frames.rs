//! An append-only file that several processes share, and that survives a writer's death.
//!
//! After a line with the format's version come frames: a length, a checksum, and a list of items.
//! A frame counts whole or not at all. One wrong byte in it is corrected, and a frame with worse
//! damage is skipped.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{Error, ErrorKind, Result};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::repair;

/// A later version must differ from this in two bytes or more, because one is taken for damage.
const VERSION: &[u8] = b"guard-ebpf undo 1\n";
const FORMAT: &[u8] = b"guard-ebpf undo ";
const TOO_NEW: &str = "has a format that this version cannot read";
/// The payload's length, a check of the length, and a check of the payload.
const HEAD: usize = 12;
const LARGEST_FRAME: usize = 1 << 30;

/// What was read.
pub enum Frame<T> {
    Sound(Vec<T>),
    /// Beyond repair. It comes with its payload, if that could be found.
    Damaged(Vec<u8>),
}

pub struct Frames {
    path: PathBuf,
    file: File,
    /// The end of the last frame read or written.
    position: u64,
}

/// The store is the owner's to arrange, so it may hold a FIFO or a symlink like any other folder.
pub fn open_options() -> OpenOptions {
    let mut options = File::options();
    options
        .read(true)
        .mode(0o600)
        .custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed());
    options
}

/// Waits until the names in a folder are on the disk.
pub fn sync_folder(folder: &Path) -> Result<()> {
    open_options().open(folder)?.sync_all()
}

fn check(bytes: &[u8]) -> [u8; 4] {
    std::array::from_fn({
        let hash = blake3::hash(bytes);
        move |index| hash.as_bytes()[index]
    })
}

fn head_of(payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_le_bytes();
    [length, check(&length), check(payload)].concat()
}

/// The payload's length, if the head is sound.
fn length_in(head: &[u8]) -> Option<usize> {
    let length = u32::from_le_bytes(*head.first_chunk()?) as usize;
    ((1..=LARGEST_FRAME).contains(&length) && head[4..8] == check(&head[..4])).then_some(length)
}

/// The payload's length, if one byte of the length or of its check is wrong.
fn corrected_length(head: &[u8]) -> Option<usize> {
    let stated = *head.first_chunk()?;
    let length = match repair::distance(&check(&stated), &head[4..8]) {
        1 => stated,
        _ => repair::neighbours(stated).find(|length| check(length) == head[4..8])?,
    };
    length_in(&[length, check(&length)].concat())
}

impl Frames {
    pub fn open(path: &Path, create: bool) -> Result<Self> {
        let file = open_options().write(true).create(create).open(path)?;
        Ok(Self { path: path.to_owned(), file, position: 0 })
    }

    pub fn lock(&self) -> Result<Lock> {
        Lock::exclusive(&self.path, PATIENCE)
    }

    /// Whether another file has taken this one's name.
    pub fn is_replaced(&self) -> Result<bool> {
        Ok(self.path.symlink_metadata()?.ino() != self.file.metadata()?.ino())
    }

    /// The next frame. `None` at the end, or at a frame that its writer never finished.
    pub fn next<T: DeserializeOwned>(&mut self) -> Result<Option<Frame<T>>> {
        if self.position == 0 && !self.pass_version()? {
            return Ok(None);
        }
        let start = self.position;
        let Some(head) = self.read(start, HEAD)? else { return Ok(None) };
        let Some(length) = length_in(&head).or_else(|| corrected_length(&head)) else {
            return self.skip_to_next_head();
        };
        let Some(mut payload) = self.read(start + HEAD as u64, length)? else { return Ok(None) };
        let end = start + (HEAD + length) as u64;
        if head != head_of(&payload) {
            if self.read(start, HEAD)?.as_ref() != Some(&head) {
                // Another process has just replaced a dead writer's frame, or healed this one.
                return self.next();
            }
            let is_confirmed = |payload: &[u8]| head[8..] == check(payload);
            if !is_confirmed(&payload) {
                let Some(corrected) = repair::corrected(&payload, is_confirmed) else {
                    self.position = end;
                    return Ok(Some(Frame::Damaged(payload)));
                };
                payload = corrected;
            }
            self.heal(start, &[&head_of(&payload)[..], &payload].concat());
        }
        // It is as it was written, so only a later version can have written it.
        let items = postcard::from_bytes(&payload).map_err(|_| self.invalid(TOO_NEW))?;
        self.position = end;
        Ok(Some(Frame::Sound(items)))
    }

    /// Returns whether the file is long enough to have a version.
    fn pass_version(&mut self) -> Result<bool> {
        let Some(line) = self.read(0, VERSION.len())? else { return Ok(false) };
        if repair::distance(&line, VERSION) > 1 && line.starts_with(FORMAT) {
            return Err(self.invalid(TOO_NEW));
        } else if line != VERSION {
            self.heal(0, VERSION);
        }
        self.position = VERSION.len() as u64;
        Ok(true)
    }

    /// Needs no lock, because every process would write the same bytes.
    fn heal(&self, offset: u64, bytes: &[u8]) {
        if let Err(error) = self.file.write_all_at(bytes, offset) {
            log::debug!("{} stays damaged, but can be read: {error}", self.path.display());
        }
    }

    fn skip_to_next_head<T>(&mut self) -> Result<Option<Frame<T>>> {
        let left = self.file.metadata()?.len().saturating_sub(self.position);
        let rest = self.read(self.position, left.min(LARGEST_FRAME as u64) as usize)?;
        let rest = rest.unwrap_or_default();
        // A power cut can leave zeros where data never arrived.
        if rest.iter().all(|byte| *byte == 0) {
            return Ok(None);
        }
        let next = rest.windows(HEAD).position(|head| length_in(head).is_some());
        self.position += next.unwrap_or(rest.len()) as u64;
        Ok(Some(Frame::Damaged(Vec::new())))
    }

    /// The caller holds the lock and has read to the end, so whatever follows is a dead writer's.
    pub fn append<T: Serialize>(&mut self, items: &[T]) -> Result<()> {
        let mut bytes = if self.position == 0 { VERSION.to_vec() } else { Vec::new() };
        let start = bytes.len();
        bytes.resize(start + HEAD, 0);
        let mut bytes = postcard::to_extend(items, bytes).map_err(Error::other)?;
        bytes.extend(repair::sums(&bytes[start + HEAD..]));
        let (head, payload) = bytes[start..].split_at_mut(HEAD);
        if payload.len() > LARGEST_FRAME {
            return Err(self.invalid("cannot take so many changes at once"));
        }
        head.copy_from_slice(&head_of(payload));
        if self.file.metadata()?.len() > self.position {
            self.file.set_len(self.position)?;
        }
        self.file.write_all_at(&bytes, self.position)?;
        self.position += bytes.len() as u64;
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data()
    }

    fn read(&self, offset: u64, length: usize) -> Result<Option<Vec<u8>>> {
        let mut bytes = vec![0; length];
        match self.file.read_exact_at(&mut bytes, offset) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            result => result.map(|()| Some(bytes)),
        }
    }

    fn invalid(&self, what: &str) -> Error {
        Error::new(ErrorKind::InvalidData, format!("{} {what}", self.path.display()))
    }
}

/// How long to wait for another process. One that is stopped must not stop a controller for good.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A lock on a file or folder, held until dropped or until its holder dies.
pub struct Lock {
    _file: File,
}

impl Lock {
    pub fn exclusive(path: &Path, patience: Duration) -> Result<Self> {
        Self::take(path, patience, File::try_lock)
    }

    pub fn shared(path: &Path, patience: Duration) -> Result<Self> {
        Self::take(path, patience, File::try_lock_shared)
    }

    fn take(
        path: &Path,
        patience: Duration,
        attempt: fn(&File) -> std::result::Result<(), TryLockError>,
    ) -> Result<Self> {
        let file = open_options().open(path)?;
        let began = Instant::now();
        loop {
            match attempt(&file) {
                Ok(()) => return Ok(Self { _file: file }),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if began.elapsed() >= patience => {
                    let message = format!("another process holds {}", path.display());
                    return Err(Error::new(ErrorKind::WouldBlock, message));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The items not yet read, with 0 for a damaged frame.
    fn rest(frames: &mut Frames) -> Vec<u8> {
        let mut items = Vec::new();
        while let Some(frame) = frames.next().unwrap() {
            match frame {
                Frame::Sound(sound) => items.extend::<Vec<u8>>(sound),
                Frame::Damaged(_) => items.push(0),
            }
        }
        items
    }

    fn all(path: &Path) -> Vec<u8> {
        rest(&mut Frames::open(path, false).unwrap())
    }

    fn written(path: &Path) -> Vec<u8> {
        let mut frames = Frames::open(path, true).unwrap();
        frames.append(&[1u8, 2]).unwrap();
        frames.append(&[3u8, 4, 5]).unwrap();
        std::fs::read(path).unwrap()
    }

    #[test]
    fn a_file_cut_anywhere_keeps_its_whole_frames_and_takes_more() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let bytes = written(file.path());
        let first_end = VERSION.len() + HEAD + 3 + repair::SUMS;
        for cut in 0..bytes.len() {
            std::fs::write(file.path(), &bytes[..cut]).unwrap();
            let mut frames = Frames::open(file.path(), false).unwrap();
            rest(&mut frames);
            frames.append(&[9u8]).unwrap();
            let read = all(file.path());
            assert_eq!(read, if cut < first_end { vec![9] } else { vec![1, 2, 9] }, "cut {cut}");
        }
    }

    #[test]
    fn any_one_wrong_byte_is_corrected_in_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let bytes = written(file.path());
        for (place, flip) in (0..bytes.len()).flat_map(|place| [(place, 1), (place, 0xff)]) {
            let mut damaged = bytes.clone();
            damaged[place] ^= flip;
            std::fs::write(file.path(), damaged).unwrap();
            assert_eq!(all(file.path()), [1, 2, 3, 4, 5], "byte {place}");
            assert_eq!(std::fs::read(file.path()).unwrap(), bytes, "byte {place}");
        }
    }

    #[test]
    fn worse_damage_costs_one_frame_and_the_file_takes_more() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let bytes = written(file.path());
        let (first, second) = (VERSION.len(), VERSION.len() + HEAD + 3 + repair::SUMS);
        for (start, filler, left) in [
            (first, 0, &[0, 3, 4, 5, 9][..]),
            (first + HEAD, 7, &[0, 3, 4, 5, 9]),
            (second, 7, &[1, 2, 0, 9]),
            (second + HEAD, 0, &[1, 2, 0, 9]),
        ] {
            let mut damaged = bytes.clone();
            damaged[start..start + HEAD].fill(filler);
            std::fs::write(file.path(), damaged).unwrap();
            let mut frames = Frames::open(file.path(), false).unwrap();
            rest(&mut frames);
            frames.append(&[9u8]).unwrap();
            assert_eq!(all(file.path()), left, "from byte {start}");
        }
    }

    #[test]
    fn a_later_version_is_an_error_that_names_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), "guard-ebpf undo v2\n").unwrap();
        let error = Frames::open(file.path(), false).unwrap().next::<u8>().err().unwrap();
        assert!(error.to_string().contains(file.path().to_str().unwrap()));
    }
}
