//! Changes the files that the guard keeps in a person's settings folder.

use std::fs::File;
use std::io;
use std::path::Path;

use serde::Serialize;

use crate::{Error, Person};

/// Makes the folder, and keeps other writers out until the result is dropped.
pub fn lock(person: &Person) -> Result<File, Error> {
    let folder = person.config_folder();
    let open = || -> io::Result<File> {
        std::fs::create_dir_all(&folder)?;
        let lock = File::open(folder.join("."))?;
        lock.lock()?;
        Ok(lock)
    };
    open().map_err(|error| Error::file(&folder, error))
}

/// Replaces a file with JSON in one step, which outlasts a crash.
pub fn replace(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    let write = || -> io::Result<()> {
        let text = serde_json::to_string_pretty(content)? + "\n";
        guard_sys::files::replace(path, text.as_bytes(), 0o600)
    };
    write().map_err(|error| Error::file(path, error))
}
