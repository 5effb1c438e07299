//! A session's changes in a few lines.

use std::path::Path;

use guard_sys::text;

use super::{Kind, Line, Section, git, lines};
use crate::path_state::{Nanos, PathState};
use crate::zones::Zones;

/// Holds the changes of one kind. Its texts are safe to show.
#[derive(Debug)]
pub struct ChangeGroup {
    /// These words say what happened, such as `deleted` or `will run as you`.
    pub heading: String,
    /// It happened to these files, references or remotes.
    pub names: Vec<String>,
}

/// The worst news comes first. Of the changes from outside, only deletions are news.
pub fn groups(zones: &Zones, root: &Path) -> Vec<ChangeGroup> {
    let mut lines = lines(zones.timeline.news_since(Nanos::MIN), zones, true);
    lines.retain(|line| match line.section {
        // Every agent adds a transcript.
        Section::Tools => line.kind != Kind::Added,
        section => {
            line.difference.is_ours() || (section, line.kind) == (Section::Files, Kind::Deleted)
        }
    });
    let heading = |line: &Line| match line.section {
        Section::RunsLater => "will run as you".to_owned(),
        Section::Files => line.word().to_owned(),
        Section::Git => format!("git {}", line.word()),
        Section::Tools => format!("{} in tools' folders", line.word()),
    };
    // What cannot be brought back must not hide behind "and 20 more".
    lines.sort_by_key(|line| {
        let kind = matches!(line.section, Section::Files | Section::Tools).then_some(line.kind);
        (
            line.section,
            kind,
            heading(line),
            line.difference.then.and_then(PathState::uncovered).is_none(),
        )
    });
    let name = |line: &Line| {
        if line.section == Section::RunsLater { line.name(root) } else { line.name_and_note(root) }
    };
    let group = |lines: &[Line]| ChangeGroup {
        heading: heading(&lines[0]),
        names: lines.iter().map(name).collect(),
    };
    let mut groups: Vec<_> =
        lines.chunk_by(|one, other| heading(one) == heading(other)).map(group).collect();
    let pushes: Vec<String> =
        git::pushes(zones, Nanos::MIN).into_iter().map(|push| push.text).collect();
    if !pushes.is_empty() {
        groups.push(ChangeGroup { heading: "pushed".to_owned(), names: pushes });
    }
    groups
}

/// The text for the end of `attach`, unless nothing has changed.
pub fn text(zones: &Zones, root: &Path) -> Option<String> {
    let line =
        |group: &ChangeGroup| format!("  {}\n", text::counted_list(&group.heading, &group.names));
    let lines: String = groups(zones, root).iter().map(line).collect();
    let advice = "`guard-ebpf summary` tells more, and `guard-ebpf undo` takes them back.";
    (!lines.is_empty()).then(|| format!("changes in this session:\n{lines}{advice}"))
}
