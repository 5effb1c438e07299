//! References as a file each under `refs/`, and as lines of `packed-refs`.

use std::fs;
use std::io::{ErrorKind, Result};
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::{Edits, References, STASH, Stash, Target, commit, lock};
use crate::bytes::{as_path, path_bytes, read_start};

const LARGEST_LIST: u64 = 1 << 30;
const LARGEST_REFERENCE: u64 = 8192;
const PACKED: &str = "packed-refs";

fn read_if_present(file: &Path, limit: u64) -> Result<Vec<u8>> {
    match read_start(file, limit) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        content => content,
    }
}

fn object_id(text: &[u8]) -> Option<String> {
    gix::ObjectId::from_hex(text).ok().map(|id| id.to_string())
}

pub fn read(git: &Path) -> Result<(References, Vec<Stash>)> {
    // Git packs a reference before it deletes the loose one, so in this order none is missed.
    let mut references = References::new();
    for entry in ["HEAD", "refs"].iter().flat_map(|top| walkdir::WalkDir::new(git.join(top))) {
        let entry = match entry {
            Err(error) if error.io_error().is_some_and(|io| io.kind() == ErrorKind::NotFound) => {
                continue;
            }
            entry => entry?,
        };
        let name = path_bytes(entry.path().strip_prefix(git).unwrap_or(entry.path()));
        if !entry.file_type().is_file() || name.ends_with(b".lock") {
            continue;
        }
        let content = read_if_present(entry.path(), LARGEST_REFERENCE)?;
        let target = match content.trim().strip_prefix(b"ref:") {
            Some(other) => Some(Target::Symbolic(other.trim().into())),
            None => object_id(content.trim()).map(Target::Object),
        };
        if let Some(target) = target {
            references.insert(name.to_owned(), target);
        }
    }
    for line in read_if_present(&git.join(PACKED), LARGEST_LIST)?.lines() {
        if let Some((id, name)) = line.split_once_str(" ")
            && let Some(id) = object_id(id)
        {
            references.entry(name.into()).or_insert(Target::Object(id));
        }
    }
    let log = read_if_present(&git.join("logs").join(STASH), LARGEST_LIST)?;
    Ok((references, log.lines().filter_map(parse_stash).collect()))
}

/// `OLD NEW NAME <EMAIL> SECONDS ZONE`, a tab, and the message.
fn parse_stash(line: &[u8]) -> Option<Stash> {
    let (facts, message) = line.split_once_str("\t").unwrap_or((line, b""));
    let (id, rest) = facts.split_once_str(" ")?.1.split_once_str(" ")?;
    let (name, rest) = rest.split_once_str("<")?;
    let (email, time) = rest.rsplit_once_str("> ")?;
    let (seconds, zone) = time.to_str().ok()?.split_once(' ')?;
    Some(Stash {
        id: object_id(id)?,
        name: name.trim_end().into(),
        email: email.into(),
        seconds: seconds.parse().ok()?,
        zone: zone.parse().ok()?,
        message: message.into(),
    })
}

fn stash_log(stashes: &[Stash]) -> Vec<u8> {
    let (mut log, mut before) = (Vec::new(), None);
    for Stash { id, name, email, seconds, zone, message } in stashes {
        let old = before.replace(id.clone()).unwrap_or_else(|| "0".repeat(id.len()));
        let time = format!("> {seconds} {zone:+05}\t");
        let ids = format!("{old} {id} ");
        log.extend([ids.as_bytes(), name, b" <", email, time.as_bytes(), message, b"\n"].concat());
    }
    log
}

pub fn write(git: &Path, edits: &Edits) -> Result<()> {
    // Deleting comes first, because `a` may have to give way to `a/b`.
    let deleted: Vec<&BString> =
        edits.iter().filter(|edit| edit.1.is_none()).map(|edit| edit.0).collect();
    unpack(git, &deleted)?;
    for name in deleted {
        delete(git, name)?;
    }
    for (name, target) in edits {
        let line = match target {
            None => continue,
            Some(Target::Symbolic(other)) => [b"ref: ", other.as_slice(), b"\n"].concat(),
            Some(target) => format!("{}\n", target.objects().last().unwrap_or(&"")).into_bytes(),
        };
        if let Some(Target::Stashes(stashes)) = target {
            replace(&git.join("logs").join(STASH), &stash_log(stashes))?;
        }
        replace(&git.join(as_path(name)), &line)?;
    }
    Ok(())
}

fn replace(file: &Path, content: &[u8]) -> Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    if file.is_dir() {
        // Git leaves empty folders behind.
        for folder in walkdir::WalkDir::new(file).contents_first(true) {
            fs::remove_dir(folder?.path())?;
        }
    }
    commit(lock(file)?, content)
}

fn delete(git: &Path, name: &BString) -> Result<()> {
    let log = (name == STASH).then(|| git.join("logs").join(STASH));
    for file in [git.join(as_path(name))].iter().chain(&log).filter(|file| file.is_file()) {
        let _lock = lock(file)?;
        fs::remove_file(file)?;
    }
    Ok(())
}

/// Takes references out of `packed-refs`, each with the line that follows an annotated tag.
fn unpack(git: &Path, names: &[&BString]) -> Result<()> {
    let file = git.join(PACKED);
    if names.is_empty() || !file.exists() {
        return Ok(());
    }
    let (lock, mut kept, mut is_deleted) = (lock(&file)?, Vec::new(), false);
    for line in read_start(&file, LARGEST_LIST)?.lines_with_terminator() {
        if !line.starts_with(b"^") {
            let name = line.trim_end().split_once_str(" ").map(|(_, name)| name);
            is_deleted = name
                .is_some_and(|name| names.binary_search_by(|own| own.as_slice().cmp(name)).is_ok());
        }
        if !is_deleted {
            kept.extend(line);
        }
    }
    commit(lock, &kept)
}
