//! The changes to files that the file guard reports.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Stamp;

/// What a guarded session is about to do. The operation may still fail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Created(#[serde(with = "any_path")] PathBuf),
    /// Also sent for a file that is about to be removed, or replaced by a rename.
    Wrote {
        #[serde(with = "any_path")]
        path: PathBuf,
        before: Option<Stamp>,
    },
    Removed(#[serde(with = "any_path")] PathBuf),
    Renamed {
        #[serde(with = "any_path")]
        from: PathBuf,
        #[serde(with = "any_path")]
        to: PathBuf,
    },
}

/// Serde's own form of a path must be UTF-8.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}
