//! Drops the sessions that are too old or take too much room, and then their content.

use std::collections::HashSet;
use std::fs;
use std::io::Result;

use crate::journal::{JournalEntry, read_listing_part};
use crate::limits::Limits;
use crate::objects::Objects;
use crate::path_state::{Hash, PathState};
use crate::store::{Store, StoredSession};

fn is_expired(session: &StoredSession, limits: &Limits) -> bool {
    let about = session.journal_path().metadata().or_else(|_| session.folder.metadata());
    let age = about.ok().and_then(|about| about.modified().ok()?.elapsed().ok());
    age.is_some_and(|age| age > limits.max_age)
}

/// Makes room for `needed` more bytes if it can. Returns how many sessions went for the sake of room.
pub fn prune(store: &Store, objects: &mut Objects, limits: &Limits, needed: u64) -> Result<usize> {
    let crowded = objects.used().saturating_add(needed) > limits.max_total_size || needed > 0;
    let due = |session: &StoredSession| is_expired(session, limits) && !session.is_being_recorded();
    if !crowded && !store.sessions()?.iter().any(due) {
        return Ok(0);
    }
    let _lock = store.lock_out_others()?;
    objects.refresh()?;
    let (running, over): (Vec<_>, Vec<_>) =
        store.sessions()?.into_iter().partition(StoredSession::is_being_recorded);

    let mut wanted = HashSet::new();
    let mut size = 0;
    for session in &running {
        let added = content_of(session, objects, &wanted)?;
        size += added.iter().map(|hash| objects.size_of(hash)).sum::<u64>();
        wanted.extend(added);
    }
    // A project that fills the store alone must not wipe out sessions that add little to it.
    let budget = (limits.max_total_size / 10 * 8).saturating_sub(needed);
    let budget = if crowded { budget.max(size + limits.max_total_size / 20) } else { u64::MAX };
    let mut crowded_out = 0;
    for session in &over {
        if !is_expired(session, limits) {
            let added = content_of(session, objects, &wanted)?;
            let grown = size + added.iter().map(|hash| objects.size_of(hash)).sum::<u64>();
            if grown <= budget {
                size = grown;
                wanted.extend(added);
                continue;
            }
            crowded_out += 1;
        }
        fs::remove_dir_all(&session.folder)?;
    }
    if size < objects.used() {
        objects.keep_only(&wanted)?;
    }
    Ok(crowded_out)
}

/// What a session refers to, beyond `counted`. Damage is passed over, but a journal of a newer
/// version is an error.
fn content_of(
    session: &StoredSession,
    objects: &Objects,
    counted: &HashSet<Hash>,
) -> Result<HashSet<Hash>> {
    let mut hashes = HashSet::new();
    let entries = if session.journal_path().exists() { session.entries()? } else { Vec::new() };
    for entry in entries {
        match entry {
            JournalEntry::Baseline { listing, .. } => {
                for part in listing.into_iter().filter(|part| !counted.contains(part)) {
                    let states = match read_listing_part(&part, objects) {
                        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => continue,
                        states => states?,
                    };
                    hashes.extend(states.iter().filter_map(|(_, state)| state.content()));
                    hashes.insert(part);
                }
            }
            JournalEntry::Scan { versions, .. } => {
                // `before` counts too, because the entry that first named it may be damaged.
                let states = versions.iter().flat_map(|version| [&version.before, &version.after]);
                hashes.extend(states.flatten().filter_map(PathState::content));
            }
            _ => {}
        }
    }
    hashes.retain(|hash| !counted.contains(hash));
    Ok(hashes)
}
