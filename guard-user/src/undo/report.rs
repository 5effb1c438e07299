//! Differences in the words of `changes`: deleted, changed, moved and added.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::entry::{Body, Entry, Nanos};
use super::timeline::{Difference, Timeline};
use crate::text;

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

pub struct Line<'a> {
    pub kind: Kind,
    pub difference: Difference<'a>,
    /// Where a moved file was.
    pub from: Option<&'a Path>,
}

/// A path as it is shown: relative to the main project, if it lies there.
pub fn shown(path: &Path, root: &Path) -> String {
    match path.strip_prefix(root) {
        Ok(rest) if rest.as_os_str().is_empty() => ".".to_owned(),
        rest => text::inert_path(rest.unwrap_or(path)),
    }
}

pub fn lines<'a>(differences: impl Iterator<Item = Difference<'a>>) -> Vec<Line<'a>> {
    let visible = |entry: Option<&Entry>| entry.is_some_and(|entry| !entry.is_ignored());
    let mut lines: Vec<Line> = Vec::new();
    for difference in differences {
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
        lines.push(Line { kind, difference, from: None });
    }
    find_moves(&mut lines);
    lines.sort_by_key(|line| line.kind);
    lines
}

/// Pairs each deleted file with a new one of the same content, the very same file first.
fn find_moves(lines: &mut Vec<Line>) {
    let mut sources = HashSet::new();
    for by_inode in [true, false] {
        let key = |entry: &Entry| {
            let telling = by_inode || (matches!(entry.body, Body::File(_)) && entry.stamp.size > 0);
            let identity = by_inode.then_some((entry.stamp.inode, entry.stamp.modified));
            (telling && !entry.is_folder()).then(|| (entry.body.clone(), identity))
        };
        let deleted =
            lines.iter().filter(|line| line.kind == Kind::Deleted).map(|it| it.difference);
        let unpaired = deleted.filter(|difference| !sources.contains(difference.path));
        let mut gone: HashMap<_, _> =
            unpaired.filter_map(|it| Some((key(it.then?)?, it.path))).collect();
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
    pub fn name(&self, root: &Path) -> String {
        let Difference { path, then, now, .. } = self.difference;
        let slash = if then.into_iter().chain(now).all(Entry::is_folder) { "/" } else { "" };
        match self.from.filter(|_| self.kind == Kind::Moved) {
            Some(from) => format!("{} -> {}", shown(from, root), shown(path, root)),
            None => format!("{}{slash}", shown(path, root)),
        }
    }

    /// What the kind alone does not say.
    pub fn note(&self, root: &Path) -> Option<String> {
        let then = self.difference.then?;
        let now = self.difference.now.filter(|_| self.kind == Kind::Changed);
        if let Some(reason) =
            then.uncovered().filter(|_| !now.is_some_and(|it| it.same_content(then)))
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

/// A few lines for the end of `run`. Of the changes from outside, only deletions are news.
pub fn summary(timeline: &Timeline, root: &Path) -> Option<String> {
    const NAMED: usize = 5;
    let mut lines = lines(timeline.news_since(Nanos::MIN));
    lines.retain(|line| line.kind == Kind::Deleted || line.difference.is_ours());
    // What cannot be brought back must not hide behind "and 20 more".
    lines
        .sort_by_key(|line| (line.kind, line.difference.then.and_then(Entry::uncovered).is_none()));
    let mut summary = String::from("changes in this session:\n");
    for group in lines.chunk_by(|one, other| one.kind == other.kind) {
        let names =
            group.iter().take(NAMED).map(|line| text::shorten(&line.name_and_note(root), 120));
        let names = names.collect::<Vec<_>>().join(", ");
        let more = group.len().saturating_sub(NAMED);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        summary += &format!("  {} {}: {names}{more}\n", group[0].kind.word(), group.len());
    }
    summary += "`guard-ebpf changes` lists them, and `guard-ebpf undo` takes them back.";
    (!lines.is_empty()).then_some(summary)
}
