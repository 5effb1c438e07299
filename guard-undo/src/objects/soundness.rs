//! Whether a saved copy can be relied on.

use std::collections::HashMap;
use std::io::Result;

use super::{Objects, Place};
use crate::path_state::{Hash, Stamp};

/// A data file to read from end to end, and the content in it.
pub struct Scrub {
    file: u64,
    contents: Vec<Hash>,
}

impl Objects {
    /// Whether there is a copy. It is read only if its data file has changed since it was sealed.
    pub fn contains(&mut self, hash: &Hash) -> bool {
        let Some(place) = self.places.get(hash).copied() else { return false };
        let is_sealed = self.stamp_in_turn(place.file).is_some_and(|stamp| {
            self.seals.holds(place.file, &stamp)
                && stamp.size >= place.offset.saturating_add(place.length)
        });
        is_sealed || self.verify(hash)
    }

    /// Reads the copy and checks it. If it is wrong, saving the content again replaces it.
    pub fn verify(&mut self, hash: &Hash) -> bool {
        let Some(place) = self.places.get(hash).copied() else { return false };
        if self.is_buffered(&place) {
            return true;
        }
        let is_sound = self.reader(hash).is_ok();
        let stamp = self.stamp_in_turn(place.file);
        if !is_sound {
            self.seals.set(place.file, None);
        } else if !stamp.is_some_and(|stamp| self.seals.holds(place.file, &stamp)) {
            // Its writer may have died before it reached the disk.
            self.unsynced.insert(place.file);
        }
        is_sound
    }

    fn is_buffered(&self, place: &Place) -> bool {
        self.pack.as_ref().is_some_and(|pack| {
            pack.name == place.file && place.offset >= pack.length - self.buffer.len() as u64
        })
    }

    pub(super) fn stamp(&self, file: u64) -> Option<Stamp> {
        rustix::fs::lstat(self.data_path(file)).ok().map(|stat| Stamp::of(&stat))
    }

    fn stamp_in_turn(&mut self, file: u64) -> Option<Stamp> {
        if !self.stamps.contains_key(&file) {
            self.stamps.insert(file, self.stamp(file));
        }
        self.stamps[&file]
    }

    /// Seals a data file as it is now.
    pub(super) fn seal(&mut self, file: u64) {
        let stamp = self.stamp(file);
        self.stamps.insert(file, stamp);
        self.seals.set(file, stamp);
        self.unsynced.insert(file);
    }

    pub(super) fn is_sealed(&self, file: u64) -> bool {
        self.stamp(file).is_some_and(|stamp| self.seals.holds(file, &stamp))
    }

    /// The data files that have no valid seal, or an old one.
    pub fn due_for_scrub(&mut self) -> Vec<Scrub> {
        let mut due: HashMap<u64, Option<Vec<Hash>>> = HashMap::new();
        for (hash, Place { file, .. }) in &self.places {
            let is_due = || self.seals.is_due(*file) || !self.is_sealed(*file);
            if let Some(contents) = due.entry(*file).or_insert_with(|| is_due().then(Vec::new)) {
                contents.push(*hash);
            }
        }
        let scrub = |(file, contents): (u64, Option<_>)| Some(Scrub { file, contents: contents? });
        due.into_iter().filter_map(scrub).collect()
    }

    /// Checks a data file and seals it if it is sound. Returns whether it is.
    pub fn scrub(&mut self, scrub: &Scrub) -> Result<bool> {
        let before = self.stamp(scrub.file);
        let is_here = |hash: &&Hash| self.places.get(*hash).is_some_and(|at| at.file == scrub.file);
        let is_sound = scrub.contents.iter().filter(is_here).all(|hash| self.reader(hash).is_ok());
        if !is_sound {
            self.seals.set(scrub.file, None);
        } else if self.stamp(scrub.file) == before {
            self.seal(scrub.file);
        }
        self.sync()?;
        Ok(is_sound)
    }
}
