//! Differences in the words of `changes`: deleted, changed, moved and added.

pub mod git;
pub mod summary;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use guard_sys::text;

use self::git::Label;
use crate::path_state::{Body, PathState};
use crate::timeline::Difference;
use crate::tools;
use crate::zones::{Zone, Zones};

/// In the order of showing: the worst news first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Deleted,
    Changed,
    Moved,
    Added,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Changed => "changed",
            Self::Moved => "moved",
            Self::Added => "added",
        }
    }
}

/// In the order of showing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    /// Hooks, tasks and programs that will run with the person's rights.
    RunsLater,
    Files,
    Git,
    Tools,
}

pub struct Line<'a> {
    pub section: Section,
    pub kind: Kind,
    /// What to show in the place of the kind and the path.
    pub label: Option<Label>,
    /// What it stands for, if that is more than its path.
    pub folded: Option<String>,
    pub difference: Difference<'a>,
    /// Where a moved file was.
    pub from: Option<&'a Path>,
}

/// Returns a path as text that is safe to show, relative to the project at `root` if it lies there.
pub fn shown(path: &Path, root: &Path) -> String {
    match path.strip_prefix(root) {
        Ok(rest) if rest.as_os_str().is_empty() => ".".to_owned(),
        rest => text::inert_path(rest.unwrap_or(path)),
    }
}

/// With `fold`, a new worktree is one line, and so is what was added to a tool's folder.
pub fn lines<'a>(
    differences: impl Iterator<Item = Difference<'a>>,
    zones: &Zones<'a>,
    fold: bool,
) -> Vec<Line<'a>> {
    let (mut files, mut in_git) = (Vec::new(), Vec::new());
    for difference in differences {
        match zones.of(difference.path) {
            Zone::Project => {
                files.push((difference, guard_policy::runs_later(difference.path), Section::Files))
            }
            Zone::Tool(folder) => {
                let runs = tools::runs_later(folder, difference.path, difference.now);
                if let Some(ours) = difference.since_first_of_ours() {
                    files.push((ours, runs, Section::Tools));
                }
            }
            Zone::Git(git) => in_git.push((git, difference)),
            Zone::Holder => {}
        }
    }
    let (settings, mut labelled) = git::lines(in_git, zones);
    files.extend(settings.into_iter().map(|(difference, runs)| (difference, runs, Section::Files)));
    files.sort_by_key(|(difference, ..)| difference.path);
    let worktrees = if fold { new_worktrees(&files) } else { Vec::new() };
    let is_folded =
        |path: &Path| worktrees.iter().any(|root| path != *root && path.starts_with(root));
    files.retain(|(difference, ..)| !is_folded(difference.path));

    let mut lines = file_lines(files);
    find_moves(&mut lines);
    for line in lines.iter_mut().filter(|line| worktrees.contains(&line.difference.path)) {
        line.folded = Some("a new worktree".into());
    }
    if fold {
        fold_additions(&mut lines, zones);
    }
    lines.sort_by_key(|line| line.kind);
    lines.append(&mut labelled);
    lines.sort_by_key(|line| line.section);
    lines
}

/// The new folders that have a new `.git` file.
fn new_worktrees<'a>(files: &[(Difference<'a>, bool, Section)]) -> Vec<&'a Path> {
    let new = files
        .iter()
        .map(|(difference, ..)| difference)
        .filter(|difference| difference.then.is_none());
    let new: BTreeMap<&Path, &PathState> =
        new.filter_map(|difference| Some((difference.path, difference.now?))).collect();
    let links = new.iter().filter(|(path, state)| path.ends_with(".git") && !state.is_folder());
    links.filter_map(|(path, _)| path.parent()).filter(|root| new.contains_key(root)).collect()
}

/// Leaves one line for all that was added to each tool's folder.
fn fold_additions(lines: &mut Vec<Line>, zones: &Zones) {
    let folder_of = |line: &Line| match zones.of(line.difference.path) {
        Zone::Tool(folder) if (line.section, line.kind) == (Section::Tools, Kind::Added) => {
            Some(folder)
        }
        _ => None,
    };
    let mut counts: HashMap<&Path, usize> = HashMap::new();
    for folder in lines.iter().filter_map(folder_of) {
        *counts.entry(folder).or_default() += 1;
    }
    lines.retain_mut(|line| {
        let Some(folder) = folder_of(line) else { return true };
        let Some(added) = counts.remove(folder) else { return false };
        line.folded =
            (added > 1).then(|| format!("and {} more in {}", added - 1, text::inert_path(folder)));
        true
    });
}

/// Each difference comes with whether its file runs later, and its section otherwise.
fn file_lines<'a>(files: Vec<(Difference<'a>, bool, Section)>) -> Vec<Line<'a>> {
    let visible = |state: Option<&PathState>| state.is_some_and(|state| !state.is_ignored());
    let mut lines: Vec<Line> = Vec::new();
    for (difference, runs, section) in files {
        let kind = match (visible(difference.then), visible(difference.now)) {
            (true, false) => Kind::Deleted,
            (true, true) => Kind::Changed,
            (false, true) => Kind::Added,
            (false, false) => continue,
        };
        // A folder that came or went is plain from its content.
        lines.pop_if(|above| {
            kind != Kind::Changed
                && above.kind == kind
                && difference.path.starts_with(above.difference.path)
        });
        let will_run =
            runs && difference.is_ours() && difference.now.is_some_and(|now| !now.is_folder());
        let section = if will_run { Section::RunsLater } else { section };
        lines.push(Line { section, kind, label: None, folded: None, difference, from: None });
    }
    lines
}

/// Pairs each deleted file with a new one of the same content, the very same file first.
fn find_moves(lines: &mut Vec<Line>) {
    let mut sources = HashSet::new();
    for by_inode in [true, false] {
        let key = |state: &PathState| {
            let telling = by_inode || (matches!(state.body, Body::File(_)) && state.stamp.size > 0);
            let identity = by_inode.then_some((state.stamp.inode, state.stamp.modified));
            (telling && !state.is_folder()).then(|| (state.body.clone(), identity))
        };
        let deleted =
            lines.iter().filter(|line| line.kind == Kind::Deleted).map(|line| line.difference);
        let unpaired = deleted.filter(|difference| !sources.contains(difference.path));
        let mut gone: HashMap<_, _> = unpaired
            .filter_map(|difference| Some((key(difference.then?)?, difference.path)))
            .collect();
        let arrived = |line: &&mut Line| line.kind == Kind::Added || line.kind == Kind::Changed;
        for line in lines.iter_mut().filter(arrived).filter(|line| line.from.is_none()) {
            line.from = line.difference.now.and_then(key).and_then(|key| gone.remove(&key));
            sources.extend(line.from);
            // One that replaced another file stays a change, because something was lost.
            if line.from.is_some() && line.kind == Kind::Added {
                line.kind = Kind::Moved;
            }
        }
    }
    lines.retain(|line| !sources.contains(line.difference.path));
}

impl Line<'_> {
    /// Such as `deleted` or `branch`.
    pub fn word(&self) -> &'static str {
        self.label.as_ref().map_or(self.kind.word(), |label| label.word)
    }

    pub fn name(&self, root: &Path) -> String {
        if let Some(label) = &self.label {
            return label.shown(root);
        }
        let Difference { path, then, now, .. } = self.difference;
        let slash = if then.into_iter().chain(now).all(PathState::is_folder) { "/" } else { "" };
        match self.from.filter(|_| self.kind == Kind::Moved) {
            Some(from) => format!("{} -> {}", shown(from, root), shown(path, root)),
            None => format!("{}{slash}", shown(path, root)),
        }
    }

    /// What the kind alone does not say.
    pub fn note(&self, root: &Path) -> Option<String> {
        if self.label.is_some() || self.folded.is_some() {
            return self.folded.clone();
        } else if self.section == Section::RunsLater {
            return Some("will run as you".into());
        }
        let then = self.difference.then?;
        if then.body == Body::Repository && self.kind == Kind::Deleted {
            return Some("a repository".into());
        }
        let now = self.difference.now.filter(|_| self.kind == Kind::Changed);
        if let Some(reason) =
            then.uncovered().filter(|_| !now.is_some_and(|now| now.same_content(then)))
        {
            return Some(format!("cannot be brought back: {}", reason.words()));
        }
        let now = now?;
        Some(match (&then.body, &now.body) {
            _ if let Some(from) = self.from => format!("replaced by {}", shown(from, root)),
            _ if then.same_content(now) && then.mode == now.mode => {
                "group or attributes".to_owned()
            }
            _ if then.same_content(now) => format!("mode {:o} -> {:o}", then.mode, now.mode),
            (_, Body::Symlink(target)) => format!("now a symlink to {}", text::inert_path(target)),
            _ if now.is_folder() => "now a folder".to_owned(),
            (Body::Folder | Body::Symlink(_), _) => "now a file".to_owned(),
            _ if now.stamp.size == 0 => "emptied".to_owned(),
            _ => return None,
        })
    }

    pub fn name_and_note(&self, root: &Path) -> String {
        let note = self.note(root).map(|note| format!(" ({note})"));
        self.name(root) + &note.unwrap_or_default()
    }
}
