//! Keeps `git gc` from taking what the person's references and index held before a session.
//!
//! A pin is a reference of the guard's own. There is one only for what nothing else reaches, so
//! that most sessions leave none.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Error, Result};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use guard_policy::repo::references::{self, Edits, OWN, Target};
use guard_policy::repo::{ObjectStore, folders};
use guard_sys::text::inert_path;

use crate::git::{name_in, target_of};
use crate::path_state::{Body, Hash, PathState};
use crate::store::Store;
use crate::timeline::Change;
use crate::zones::{Zone, Zones};

/// What one repository held that an undo may want back.
#[derive(Default)]
struct Earlier<'a> {
    objects: BTreeSet<&'a str>,
    /// The branches that were checked out.
    branches: Vec<BString>,
    indexes: Vec<&'a Hash>,
}

/// Brings this session's pins up to date, and drops those of sessions whose history has expired.
pub fn pin(zones: &Zones, store: &Store, session: &str) -> Result<()> {
    let mut earlier = earlier_states(zones);
    let own = format!("{OWN}pins/{}-", rustix::process::geteuid().as_raw());
    let others = store.sessions()?.into_iter().filter(|other| other.id != session);
    let others: Vec<String> = others.map(|other| format!("{own}{}/", other.id)).collect();
    let mut outcome = Ok(());
    for git in zones.known.repositories.iter().filter(|git| !zones.is_linked_worktree(git)) {
        let wanted =
            earlier.remove(git).map_or(Ok(Vec::new()), |earlier| at_risk(git, &earlier, zones));
        let pinned = wanted.and_then(|wanted| {
            let present = references::read(git)?;
            let is_replaced = |name: &&BString| {
                name.starts_with(own.as_bytes())
                    && !others.iter().any(|other| name.starts_with(other.as_bytes()))
            };
            let mut edits: Edits =
                present.keys().filter(is_replaced).map(|name| (name.clone(), None)).collect();
            edits.extend(
                wanted
                    .into_iter()
                    .map(|id| (format!("{own}{session}/{id}").into(), Some(Target::Object(id)))),
            );
            edits.retain(|name, target| present.get(name) != target.as_ref());
            references::write(git, &edits)
        });
        if let Err(error) = pinned {
            outcome = Err(Error::other(format!("{}: {error}", inert_path(git))));
        }
    }
    outcome
}

/// The states that a session replaced and that were not its own doing.
fn replaced(changes: &[Change]) -> impl Iterator<Item = &PathState> {
    let after_the_person = |at: usize| at == 0 || !changes[at - 1].is_by_session();
    let taken_over = changes
        .iter()
        .enumerate()
        .filter(move |(at, change)| !change.is_from_outside() && after_the_person(*at));
    taken_over.filter_map(|(_, change)| change.before.as_ref())
}

fn earlier_states<'a>(zones: &Zones<'a>) -> BTreeMap<PathBuf, Earlier<'a>> {
    let mut repositories: BTreeMap<PathBuf, Earlier> = BTreeMap::new();
    for (path, changes) in &zones.timeline.paths {
        let Zone::Git(git) = zones.of(path) else { continue };
        if name_in(git, path).starts_with(b"refs/remotes/") {
            continue;
        }
        let common = if zones.is_linked_worktree(git) { git.ancestors().nth(2) } else { None };
        let earlier = repositories.entry(common.unwrap_or(git).to_owned()).or_default();
        let still_held =
            target_of(zones.known.tree.get(path)).map(Target::objects).unwrap_or_default();
        for state in replaced(changes) {
            match &state.body {
                Body::Reference(Target::Symbolic(branch)) => earlier.branches.push(branch.clone()),
                Body::Reference(target) => {
                    earlier
                        .objects
                        .extend(target.objects().into_iter().filter(|id| !still_held.contains(id)));
                }
                Body::Index { content, .. } => earlier.indexes.push(content),
                _ => {}
            }
        }
    }
    repositories
}

fn at_risk(git: &Path, earlier: &Earlier, zones: &Zones) -> Result<Vec<String>> {
    let store = ObjectStore::open(&folders::common(git))
        .ok_or_else(|| Error::other("it cannot be read"))?;
    let mut ids: Vec<String> =
        store.at_risk(earlier.objects.iter().copied()).into_iter().map(Into::into).collect();
    let commits = earlier.objects.iter().map(|id| id.as_bytes().as_bstr().to_owned());
    let holders: Vec<BString> =
        earlier.branches.iter().cloned().chain(commits).chain(["HEAD".into()]).collect();
    for index in earlier.indexes.iter().filter_map(|content| zones.objects.read(content).ok()) {
        ids.extend(store.tree_of_staged(&index, &holders));
    }
    Ok(ids)
}
