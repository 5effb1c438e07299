//! The entries of one session's history. They are stored by position: a new kind goes at the end,
//! and any other change needs a new format version.

use std::borrow::Cow;
use std::io::{Error, Result};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use guard_protocol::event::CommandId;
use serde::{Deserialize, Serialize};

use crate::attribute_table::AttributeTable;
use crate::frames::{Frame, Frames};
use crate::objects::Objects;
use crate::path_state::{Hash, Nanos, PathState, path_bytes};
use crate::tools::Border;
use crate::unrecorded::UnrecordedTime;

/// Holds one fact about a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum JournalEntry {
    /// Always the first.
    Started(Header),
    /// A project as it was first seen.
    Baseline {
        root: StoredPath,
        listing: Vec<Hash>,
    },
    Command {
        id: CommandId,
        line: String,
    },
    Touch(Touch),
    /// Somebody who had the file open for writing closed it.
    Closed {
        time: Nanos,
        path: StoredPath,
    },
    /// What touches before `until` did has been seen, so they explain no later change.
    Quiet {
        until: Nanos,
    },
    /// Touches are missing between `since` and `time`.
    Gap {
        since: Nanos,
        time: Nanos,
    },
    /// What one look at the disk found, at `time`.
    Scan {
        time: Nanos,
        versions: Vec<Version>,
    },
    Checkpoint {
        time: Nanos,
        label: String,
    },
    /// An undo is about to change these paths.
    Undo {
        time: Nanos,
        paths: Vec<StoredPath>,
    },
    Resumed,
    Ended,
    /// From `time` on, the journal's times are the time since this boot plus `offset`.
    Boot {
        id: String,
        offset: Nanos,
        time: Nanos,
    },
    /// The wall clock was set between `since` and `time`, and is now `ahead` of the journal's.
    ClockSet {
        since: Nanos,
        time: Nanos,
        ahead: Nanos,
    },
    /// The inode of the session's cgroup.
    Cgroup {
        id: u64,
    },
    /// Every touch before `until` is in the journal, or lies in a gap that is.
    Delivered {
        until: Nanos,
    },
    /// The next scan finds what changed while nobody recorded, perhaps long after the session.
    Unrecorded(UnrecordedTime),
    /// A reader puts this in the place of entries that are beyond repair.
    Damaged,
    /// Belongs to the scan before it, which a reader merges it into.
    Attributes(AttributeTable),
    /// Where tools' state begins and ends.
    Tools(Vec<Border>),
    /// A `git push` of the session has ended well.
    Pushed {
        time: Nanos,
        line: String,
    },
}

/// The entries of a journal's next frame.
pub fn next_entries(journal: &mut Frames) -> Result<Option<Vec<JournalEntry>>> {
    let stored = match journal.next()? {
        Some(Frame::Sound(stored)) => stored,
        Some(Frame::Damaged(_)) => vec![JournalEntry::Damaged],
        None => return Ok(None),
    };
    let mut entries = Vec::with_capacity(stored.len());
    for entry in stored {
        match (entry, entries.last_mut()) {
            (JournalEntry::Attributes(table), Some(JournalEntry::Scan { versions, .. })) => {
                let states = versions
                    .iter_mut()
                    .flat_map(|version| [&mut version.before, &mut version.after]);
                table.apply(states.flatten());
            }
            (entry, _) => entries.push(entry),
        }
    }
    Ok(Some(entries))
}

/// Adds the entries as one frame.
pub fn append_entries(journal: &mut Frames, entries: &[JournalEntry]) -> Result<()> {
    let mut stored = Vec::with_capacity(entries.len() + 1);
    for entry in entries {
        stored.push(Cow::Borrowed(entry));
        if let JournalEntry::Scan { versions, .. } = entry {
            let states = versions.iter().flat_map(|version| [&version.before, &version.after]);
            stored.push(Cow::Owned(JournalEntry::Attributes(AttributeTable::of(states.flatten()))));
        }
    }
    journal.append(&stored)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredPath(#[serde(with = "path_bytes")] pub PathBuf);

/// Describes the session to which a journal belongs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub id: String,
    pub started: Nanos,
    pub command: String,
    pub projects: Vec<StoredPath>,
    pub cgroup: StoredPath,
    pub max_file_size: u64,
}

/// A process of the session was about to change a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Touch {
    pub time: Nanos,
    pub command: Option<CommandId>,
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    pub how: How,
}

/// Says in which way a process was about to change a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum How {
    Create,
    /// It can go on writing until it closes the file.
    Write,
    /// From now on the file can be written under a name that nobody watches.
    Link,
    /// The two ends of a rename, recorded in this order. They stand for all that lies below.
    MoveFrom,
    MoveTo,
    Remove,
    Attributes,
}

/// A path's new state. `before` is kept too, so that reading history needs no baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    pub before: Option<PathState>,
    pub after: Option<PathState>,
    /// When the first sign of the change came, if any did.
    pub noticed: Option<Nanos>,
}

/// Saves a sorted listing in parts. The names decide where a part ends, so that a later session
/// shares every part in which nothing changed.
pub fn save_listing(states: &[(PathBuf, PathState)], objects: &mut Objects) -> Result<Vec<Hash>> {
    #[derive(Serialize)]
    struct Line<'a>(#[serde(with = "path_bytes")] &'a PathBuf, &'a PathState);

    let ends_part = |(path, _): &(PathBuf, PathState)| {
        blake3::hash(path.as_os_str().as_bytes()).as_bytes()[0] == 0
    };
    let parts = states.split_inclusive(ends_part).map(|part| {
        let lines: Vec<Line> = part.iter().map(|(path, state)| Line(path, state)).collect();
        let table = AttributeTable::of(part.iter().map(|(_, state)| state));
        objects.save_bytes(&postcard::to_allocvec(&(lines, table)).map_err(Error::other)?)
    });
    parts.collect()
}

pub fn read_listing_part(part: &Hash, objects: &Objects) -> Result<Vec<(StoredPath, PathState)>> {
    let bytes = objects.read(part)?;
    let (mut lines, rest): (Vec<(StoredPath, PathState)>, _) =
        postcard::take_from_bytes(&bytes).map_err(Error::other)?;
    // Early listings end without a table.
    if !rest.is_empty() {
        let table: AttributeTable = postcard::from_bytes(rest).map_err(Error::other)?;
        table.apply(lines.iter_mut().map(|(_, state)| state));
    }
    Ok(lines)
}
