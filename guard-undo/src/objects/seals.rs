//! Remembers which data files were found sound, so that a start need not hash the store.
//!
//! A seal holds a data file's stamp from when its content was last known to be right and on the
//! disk. The file of seals is only a cache: without it, content is checked when it is next used.

use std::collections::HashMap;
use std::io::{Read, Result, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::frames::open_options;
use crate::path_state::{Nanos, SECOND, Stamp, now};

/// A disk can spoil a file without changing its stamp, so each is read again after this long.
const SCRUB_AFTER: Nanos = 7 * 24 * 3600 * SECOND;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Seal {
    stamp: Stamp,
    /// By the wall clock.
    made: Nanos,
}

/// The seals of one store, by the names of its data files.
pub struct Seals {
    path: PathBuf,
    seals: HashMap<u64, Seal>,
    /// Changes that `save` has yet to write. `None` is a broken seal.
    unsaved: HashMap<u64, Option<Seal>>,
}

fn read(path: &Path) -> Option<HashMap<u64, Seal>> {
    let mut bytes = Vec::new();
    open_options().open(path).ok()?.read_to_end(&mut bytes).ok()?;
    let seals: Vec<(u64, Seal)> = postcard::from_bytes(&bytes).ok()?;
    Some(seals.into_iter().collect())
}

impl Seals {
    /// Starts with none if the file is missing or unreadable.
    pub fn open(store: &Path) -> Self {
        let path = store.join("seals");
        Self { seals: read(&path).unwrap_or_default(), path, unsaved: HashMap::new() }
    }

    /// Whether the file is as it was when it was sealed.
    pub fn holds(&self, name: u64, stamp: &Stamp) -> bool {
        self.seals.get(&name).is_some_and(|seal| seal.stamp == *stamp)
    }

    /// Whether it is time to read the whole file.
    pub fn is_due(&self, name: u64) -> bool {
        self.seals.get(&name).is_none_or(|seal| seal.made.abs_diff(now()) > SCRUB_AFTER as u64)
    }

    /// Seals a file that has this stamp, or with `None` breaks its seal.
    pub fn set(&mut self, name: u64, stamp: Option<Stamp>) {
        let seal = stamp.map(|stamp| Seal { stamp, made: now() });
        match seal {
            Some(seal) => self.seals.insert(name, seal),
            None => self.seals.remove(&name),
        };
        self.unsaved.insert(name, seal);
    }

    /// Adds the changes to those of other processes. The caller holds the index's lock, and has
    /// synced the sealed files.
    pub fn save(&mut self) -> Result<()> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let mut seals = read(&self.path).unwrap_or_default();
        for (name, seal) in &self.unsaved {
            match seal {
                Some(seal) => seals.insert(*name, *seal),
                None => seals.remove(name),
            };
        }
        let bytes =
            postcard::to_allocvec(&Vec::from_iter(&seals)).map_err(std::io::Error::other)?;
        // A cache need not outlast a crash, and `files::replace` would add two syncs to each save.
        let new = self.path.with_extension("new");
        open_options().write(true).create(true).truncate(true).open(&new)?.write_all(&bytes)?;
        std::fs::rename(new, &self.path)?;
        self.seals = seals;
        self.unsaved.clear();
        Ok(())
    }
}
