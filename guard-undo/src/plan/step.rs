//! Takes some steps back and keeps the others, merging as `git revert` does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::git::{is_setting, name_in, target_of};
use crate::moment::step_id;
use crate::path_state::{Body, PathState, alike};
use crate::review::Review;
use crate::timeline::{Change, Difference, Timeline};
use crate::zones::Zone;

/// A larger file is not merged.
const LARGEST_MERGED: u64 = 32 << 20;

/// What each path is to become when the steps are taken back.
pub struct StepReversal<'a>(BTreeMap<&'a Path, Reversal<'a>>);

struct Reversal<'a> {
    change: &'a Change,
    wanted: Option<PathState>,
    now: Option<&'a PathState>,
}

impl<'a> StepReversal<'a> {
    /// Fails if any of the steps' changes that `is_wanted` cannot be told apart from later ones.
    pub fn new(
        steps: &BTreeSet<usize>,
        is_wanted: impl Fn(&Path, bool) -> bool,
        timeline: &'a Timeline,
        review: &mut Review,
    ) -> Result<Self> {
        let mut reversal = Self(BTreeMap::new());
        for step in steps.iter().rev() {
            reversal.add(*step, &is_wanted, timeline, review)?;
        }
        reversal.0.retain(|_, one| !alike(one.wanted.as_ref(), one.now));
        Ok(reversal)
    }

    /// Takes a step back from what the later ones leave.
    fn add(
        &mut self,
        step: usize,
        is_wanted: impl Fn(&Path, bool) -> bool,
        timeline: &'a Timeline,
        review: &mut Review,
    ) -> Result<()> {
        let mut conflicts = Vec::new();
        for (path, changes) in &timeline.paths {
            let Some(change) = changes.iter().find(|change| change.step == step) else { continue };
            let Change { before, after, .. } = change;
            let git_name = match review.zones(timeline).of(path) {
                Zone::Git(git) => Some(name_in(git, path)).filter(|name| !is_setting(name)),
                _ => None,
            };
            if !is_wanted(path, git_name.is_some()) {
                continue;
            }
            // Git rewrites its index and logs all the time, and works with them as they are.
            let is_bookkeeping = git_name.is_some_and(|name| {
                target_of(before.as_ref().or(after.as_ref())).is_none() || name.ends_with(b"_HEAD")
            });
            let is_edit = before.is_some() && after.is_some();
            let (path, on_disk) = if is_edit && !self.0.contains_key(path.as_path()) {
                follow_moves(path, timeline)
            } else {
                (path.as_path(), present(path, timeline))
            };
            let now = self.0.get(path).map_or(on_disk, |later| later.wanted.as_ref());
            let wanted = if alike(after.as_ref(), now) {
                before.clone()
            } else if is_bookkeeping
                || alike(before.as_ref(), now)
                || [before, after].into_iter().flatten().all(PathState::is_ignored)
            {
                continue;
            } else if let Some(merged) = merge(change, now, review)? {
                Some(merged)
            } else {
                conflicts.push(path.to_owned());
                continue;
            };
            self.0.insert(path, Reversal { change, wanted, now: on_disk });
        }
        if conflicts.is_empty() { Ok(()) } else { Err(Error::Conflict(step_id(step), conflicts)) }
    }

    pub fn differences(&self) -> BTreeMap<&Path, Difference<'_>> {
        let mut differences = BTreeMap::new();
        for (path, Reversal { change, wanted, now }) in &self.0 {
            let changes = std::slice::from_ref(*change);
            differences
                .insert(*path, Difference { path, then: wanted.as_ref(), now: *now, changes });
        }
        differences
    }
}

fn present<'a>(path: &Path, timeline: &'a Timeline) -> Option<&'a PathState> {
    timeline.paths.get(path)?.last()?.after.as_ref()
}

/// Where the file is now, with its state there.
fn follow_moves<'a>(
    mut path: &'a Path,
    timeline: &'a Timeline,
) -> (&'a Path, Option<&'a PathState>) {
    for _ in 0..timeline.steps.len() {
        let Some(left) =
            timeline.paths.get(path).and_then(|all| all.last()).filter(|last| last.after.is_none())
        else {
            break;
        };
        let is_arrival = |change: &Change| {
            let both = change.after.as_ref().zip(left.before.as_ref());
            change.step == left.step
                && both.is_some_and(|(new, old)| new.stamp.unwritten_since(&old.stamp))
        };
        let arrived: Option<(&PathBuf, _)> =
            timeline.paths.iter().find(|(_, all)| all.iter().any(is_arrival));
        let Some((new_path, _)) = arrived else { break };
        path = new_path;
    }
    (path, present(path, timeline))
}

/// The present file without this change, or `None` if a later change overlaps it.
fn merge(
    change: &Change,
    now: Option<&PathState>,
    review: &mut Review,
) -> Result<Option<PathState>> {
    let (Some(before), Some(after), Some(now)) = (&change.before, &change.after, now) else {
        return Ok(None);
    };
    let mode = if now.mode == after.mode { before.mode } else { now.mode };
    if before.same_content(after) {
        return Ok(Some(PathState { mode, ..now.clone() }));
    }
    let mut texts = Vec::new();
    for state in [after, now, before] {
        let (Body::File(hash), 0..=LARGEST_MERGED) = (&state.body, state.stamp.size) else {
            return Ok(None);
        };
        texts.push(review.content(hash)?);
    }
    let is_text = texts.iter().all(|text| !text.contains(&0));
    let merged =
        is_text.then(|| diffy::merge_bytes(&texts[0], &texts[1], &texts[2]).ok()).flatten();
    let Some(merged) = merged else { return Ok(None) };
    let mut state =
        PathState { body: Body::File(review.save_content(&merged)?), mode, ..now.clone() };
    state.stamp.size = merged.len() as u64;
    Ok(Some(state))
}
