//! What an undo takes back in a tool's folder. The person's own tools work there all the time.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use guard_policy::{as_path, tools};

use super::{Choice, LeftAlone, Planning};
use crate::path_state::PathState;
use crate::timeline::Difference;
use crate::tools::runs_later;

/// What SQLite adds to a database's name for its journals.
const JOURNAL_ENDINGS: [&str; 3] = ["-wal", "-shm", "-journal"];

pub fn choose<'a>(
    planning: &Planning<'a>,
    folder: &Path,
    difference: Difference<'a>,
) -> Choice<'a> {
    let scope = planning.scope;
    if scope.names(difference.path, &planning.differences) {
        return Choice::TakeBack(difference);
    }
    let is_later = scope.changed_later.contains(difference.path);
    let Some(ours) = (if is_later { Some(difference) } else { difference.since_first_of_ours() })
    else {
        return Choice::Ignore;
    };
    if scope.all {
        Choice::TakeBack(ours)
    } else if let Some(database) = database_of(planning, difference.path) {
        // A journal from another time would spoil its database.
        match choose(planning, folder, database) {
            Choice::TakeBack(_) => Choice::TakeBack(difference),
            _ => Choice::Ignore,
        }
    } else if ours.then.is_none() && !runs_later(folder, ours.path, ours.now) {
        // Nothing was lost, and the transcript of the session is among these.
        Choice::Ignore
    } else if !is_later && ours.last_run_of_ours().is_none() {
        Choice::Leave(LeftAlone::ChangedSince)
    } else if is_renewed_login(planning, ours) {
        Choice::Leave(LeftAlone::RenewedLogin)
    } else {
        Choice::TakeBack(ours)
    }
}

/// How the database differs, if this is a journal of one that does.
fn database_of<'a>(planning: &Planning<'a>, journal: &Path) -> Option<Difference<'a>> {
    let name = journal.as_os_str().as_bytes();
    let database =
        JOURNAL_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending.as_bytes()))?;
    planning.differences.get(as_path(database)).copied()
}

/// Renewing a login ends the old one, so putting that back would log the person out. A renewed one
/// has the fields that it had.
fn is_renewed_login(planning: &Planning, difference: Difference) -> bool {
    let fields = |state: Option<&PathState>| {
        let content = planning.zones.objects.read(state?.content()?).ok()?;
        let login: serde_json::Map<_, _> = serde_json::from_slice(&content).ok()?;
        let filled = login.into_iter().filter(|(_, value)| !value.is_null());
        Some(filled.map(|(name, _)| name).collect::<Vec<_>>())
    };
    tools::is_login(difference.path)
        && fields(difference.then).zip(fields(difference.now)).is_some_and(|(then, now)| {
            !then.is_empty() && then.iter().all(|field| now.contains(field))
        })
}
