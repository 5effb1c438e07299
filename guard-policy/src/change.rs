//! The changes to files that the file guard reports.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Stamp;

/// This says what a guarded session is about to do. The operation may still fail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// A file or folder is about to be created.
    Created(#[serde(with = "any_path")] PathBuf),
    /// A file is about to be written. This is also sent for one that is about to be removed, or
    /// replaced by a rename.
    Wrote {
        /// This is the file's real path.
        #[serde(with = "any_path")]
        path: PathBuf,
        /// The file had this stamp before the change, if that is known.
        before: Option<Stamp>,
    },
    /// A file or folder is about to be removed.
    Removed(#[serde(with = "any_path")] PathBuf),
    /// A file or folder is about to get another name.
    Renamed {
        /// It has this path now.
        #[serde(with = "any_path")]
        from: PathBuf,
        /// It will have this path.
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
