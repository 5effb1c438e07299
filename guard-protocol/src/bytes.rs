//! Paths and arguments in JSON: text where they are UTF-8, and a list of bytes otherwise.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use bstr::BString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn of_path(path: &'a Path) -> Self {
        Self(path.as_os_str().as_bytes())
    }
}

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(self.0) {
            Ok(text) => to.serialize_str(text),
            Err(_) => to.serialize_bytes(self.0),
        }
    }
}

fn into_path(bytes: BString) -> PathBuf {
    OsString::from_vec(bytes.into()).into()
}

/// `BString` reads either form by itself.
pub fn words<S: Serializer>(words: &[BString], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(words.iter().map(|word| Bytes(word)))
}

pub mod path {
    use super::*;

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        Bytes::of_path(path).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        BString::deserialize(from).map(into_path)
    }
}

pub mod optional_path {
    use super::*;

    pub fn serialize<S: Serializer>(path: &Option<PathBuf>, to: S) -> Result<S::Ok, S::Error> {
        path.as_deref().map(Bytes::of_path).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<PathBuf>, D::Error> {
        Ok(Option::<BString>::deserialize(from)?.map(into_path))
    }
}
