//! Opens a file as plain text, and saves it as its person's editor had it.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use guard_policy::read_start;

use crate::error::{Error, Result};

/// The guard reads no larger policy.
const LARGEST_FILE: u64 = 4 << 20;

pub struct TextFile {
    /// It has no byte order mark, and its lines end with LF.
    pub text: String,
    /// It differs as soon as the file's bytes do.
    pub version: String,
    /// The encoding that a byte order mark names, if there is one.
    marked: Option<&'static Encoding>,
    line_end: &'static str,
}

impl TextFile {
    pub fn open_if_present(path: &Path) -> Result<Option<Self>> {
        let bytes = match read_start(path, LARGEST_FILE + 1) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            outcome => outcome.map_err(|error| Error::file(path, error))?,
        };
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(Error::file(path, "the file is larger than 4 MiB"));
        }
        let (text, _, is_malformed) = UTF_8.decode(&bytes);
        if is_malformed {
            return Err(Error::file(path, "this is not UTF-8 text: save the file as UTF-8"));
        }
        Ok(Some(Self {
            version: blake3::hash(&bytes).to_string(),
            marked: Encoding::for_bom(&bytes).map(|(encoding, _)| encoding),
            line_end: ["\r\n", "\r"].into_iter().find(|end| text.contains(end)).unwrap_or("\n"),
            text: text.replace("\r\n", "\n").replace('\r', "\n"),
        }))
    }

    /// Replaces the file if it still has this version, or without one makes it. Returns its new version.
    pub fn save(path: &Path, text: &str, version: Option<&str>) -> Result<String> {
        let failed = |error: std::io::Error| match error.kind() {
            ErrorKind::AlreadyExists => Error::Exists(path.to_owned()),
            _ => Error::file(path, error),
        };
        let Some(version) = version else {
            std::fs::create_dir_all(path.parent().unwrap_or(path)).map_err(failed)?;
            File::create_new(path)
                .and_then(|mut file| file.write_all(text.as_bytes()))
                .map_err(failed)?;
            return Ok(blake3::hash(text.as_bytes()).to_string());
        };
        // A link into a repository of dotfiles stays a link.
        let changed = || Error::ChangedMeanwhile(path.to_owned());
        let real = path.canonicalize().map_err(|_| changed())?;
        let present = Self::open_if_present(&real)?
            .filter(|file| file.version == version)
            .ok_or_else(changed)?;
        if present.text == text {
            return Ok(present.version);
        }
        let (bytes, mode) = (present.encode(text), real.metadata().map_err(failed)?.mode());
        guard_sys::files::replace(&real, &bytes, mode & 0o777).map_err(failed)?;
        Ok(blake3::hash(&bytes).to_string())
    }

    fn encode(&self, text: &str) -> Vec<u8> {
        let mark = if self.marked.is_some() { "\u{feff}" } else { "" };
        let text = format!("{mark}{}", text.replace('\n', self.line_end));
        match self.marked {
            Some(encoding) if encoding == UTF_16LE => {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            Some(encoding) if encoding == UTF_16BE => {
                text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            _ => text.into_bytes(),
        }
    }
}
