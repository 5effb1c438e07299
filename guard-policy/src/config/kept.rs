//! Copies of a project's policy, so that a session cannot take rules away from the next one.
//!
//! A copy is made when a session starts. It is dropped when the last session leaves the files as
//! they were, so a person's edit between sessions simply applies. Otherwise it stays in force until
//! `trust`. The copies lie in the person's own settings, which no session can change.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder::{lock, replace};
use super::sources::Layer;
use crate::bytes::{path_bytes, read_start};
use crate::digest::fingerprint;
use crate::{Error, Person};

const VERSION: u32 = 1;
const LARGEST_FILE: u64 = 256 << 20;

/// This holds the versions of one project's policy that stay in force, oldest first.
#[derive(Serialize, Deserialize)]
pub struct KeptPolicy {
    version: u32,
    pub(crate) layers: Vec<Layer>,
}

fn path(person: &Person, project: &Path) -> PathBuf {
    person.config_folder().join(format!("kept-{}.json", fingerprint([path_bytes(project)])))
}

impl KeptPolicy {
    /// Reads what is kept. Returns `None` if nothing is, and no person has released anything
    /// either.
    pub fn read(person: &Person, project: &Path) -> Result<Option<Self>, Error> {
        let path = path(person, project);
        let failed =
            |why: String| Error::file(&path, format!("{why}: `guard-ebpf trust` replaces it"));
        let bytes = match read_start(&path, LARGEST_FILE) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            bytes => bytes.map_err(|error| failed(error.to_string()))?,
        };
        let kept: Self =
            serde_json::from_slice(&bytes).map_err(|error| failed(error.to_string()))?;
        if kept.version != VERSION {
            return Err(failed("this program reads only version 1".into()));
        }
        Ok(Some(kept))
    }

    /// Whether it has a version with the same files and content.
    pub(crate) fn holds(&self, layer: &Layer) -> bool {
        self.layers.iter().any(|kept| kept.files == layer.files)
    }

    /// Adds a version that a session runs under.
    pub(crate) fn add(person: &Person, project: &Path, layer: &Layer) -> Result<(), Error> {
        let _lock = lock(person)?;
        let mut kept = Self::read(person, project)?.unwrap_or_else(|| Self::of(Vec::new()));
        if kept.holds(layer) {
            return Ok(());
        }
        kept.layers.push(layer.clone());
        replace(&path(person, project), &kept)
    }

    /// Drops the copies if they say nothing that the project's `present` policy does not.
    pub(crate) fn drop_if_same(
        person: &Person,
        project: &Path,
        present: Option<&Layer>,
    ) -> Result<(), Error> {
        let path = path(person, project);
        if !path.exists() {
            return Ok(());
        }
        let _lock = lock(person)?;
        let Some(kept) = Self::read(person, project)? else { return Ok(()) };
        if kept.layers.iter().all(|layer| present.is_some_and(|now| now.files == layer.files)) {
            std::fs::remove_file(&path).map_err(|error| Error::file(&path, error))?;
        }
        Ok(())
    }

    /// A person accepts the project's files as they are. The empty list that is left tells running
    /// sessions so.
    pub fn release(person: &Person, project: &Path) -> Result<(), Error> {
        let path = path(person, project);
        if !path.exists() {
            return Ok(());
        }
        let _lock = lock(person)?;
        replace(&path, &Self::of(Vec::new()))
    }

    fn of(layers: Vec<Layer>) -> Self {
        Self { version: VERSION, layers }
    }
}
