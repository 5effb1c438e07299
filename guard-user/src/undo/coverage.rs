//! What a history cannot save at present, and why, in words for a person.

use std::io::{Error, ErrorKind};
use std::path::PathBuf;

use super::entry::Reason;
use super::known::Known;
use super::store::Store;
use crate::log::describe::count;
use crate::text;

/// The recorder keeps this up to date for the controller's other threads.
#[derive(Default)]
pub struct Coverage {
    /// The person's files and folders that undo could not bring back.
    pub uncovered: Vec<PathBuf>,
    /// Why saving fails.
    pub failure: Option<String>,
}

/// Why the store turned a write down.
pub fn failure(store: &Store, error: &Error) -> String {
    let store = store.folder.display();
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            format!("the disk that holds {store} is full")
        }
        _ => format!("{store} cannot be written ({error})"),
    }
}

/// Names the person's files that found no room, if there are any.
pub fn lack_of_room(store: &Store, known: &Known) -> Option<String> {
    let mut files = known.uncovered().filter(|(_, reason)| *reason == Reason::NoRoom);
    let first = text::inert_path(files.next()?.0);
    let others = match files.count() {
        0 => String::new(),
        others => format!(" and {}", count(others as u64, "other file")),
    };
    Some(format!("there is no room in {} for {first}{others}", store.folder.display()))
}
