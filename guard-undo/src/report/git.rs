//! Changes in a git folder, in git's own words.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::{BStr, ByteSlice};
use guard_policy::repo::references::{STASH, Stash, Target};
use guard_policy::repo::{ObjectStore, folders};
use guard_sys::clock::timestamp;
use guard_sys::text::{inert, shorten};
use jiff::Timestamp;

use super::{Kind, Line, Section, shown as shown_path};
use crate::git::{is_setting, name_in, target_of};
use crate::path_state::{Body, Nanos, PathState, subtree};
use crate::timeline::{Change, Difference};
use crate::zones::{Zone, Zones};

/// How many commits are listed for one reference.
const MOST_COMMITS: usize = 50;
/// Parts of the settings by which git runs a command, or reads further settings.
const RUNNING: [&str; 16] = [
    "fsmonitor",
    "hookspath",
    "command",
    "pager",
    "editor",
    "askpass",
    "helper",
    "program",
    "textconv",
    "driver",
    "clean =",
    "smudge",
    "process",
    "cmd =",
    "[include",
    "= !",
];

/// What a change is in place of "changed PATH": a word such as `branch`, and the rest.
#[derive(Clone)]
pub struct Label {
    pub word: &'static str,
    pub text: String,
    pub git: PathBuf,
}

/// A `git push` that ended well. No undo takes it back.
#[derive(Clone, Debug)]
pub struct Push {
    /// The wall clock showed this time when the push ended.
    pub time: Timestamp,
    /// This command pushed. The text is safe to show.
    pub command: String,
    /// This text gives the command, and says how it moved the remote's branches.
    pub text: String,
    /// The same time, on the journal's clock.
    pub(crate) journal_time: Nanos,
}

impl Label {
    /// Names the repository, unless it is that of the main project at `root`.
    pub fn shown(&self, root: &Path) -> String {
        let tree = self.git.parent().filter(|_| self.git.ends_with(".git"));
        match tree.unwrap_or(&self.git) {
            place if root.starts_with(place) => self.text.clone(),
            place => format!("{} (in {})", self.text, shown_path(place, root)),
        }
    }
}

/// Sorts the differences in git folders. Those of settings and of whole repositories are shown as
/// files, each with whether it runs later. The others become lines here, or are no news.
pub fn lines<'a>(
    differences: Vec<(&'a Path, Difference<'a>)>,
    zones: &Zones<'a>,
) -> (Vec<(Difference<'a>, bool)>, Vec<Line<'a>>) {
    let is_repository =
        |state: Option<&PathState>| state.is_some_and(|state| state.body == Body::Repository);
    let whole = differences.iter().filter(|(git, folder)| {
        *git == folder.path && is_repository(folder.then) != is_repository(folder.now)
    });
    let whole: Vec<&Path> = whole.map(|(git, _)| *git).collect();
    let moves_head = |difference: &Difference| {
        target_of(difference.now).is_some() && !difference.path.ends_with(STASH)
    };
    let moved: HashSet<PathBuf> = differences
        .iter()
        .filter(|(_, difference)| moves_head(difference))
        .map(|(git, _)| folders::common(git))
        .collect();
    let (mut files, mut lines, mut listed) = (Vec::new(), Vec::new(), HashSet::new());
    for (git, difference) in differences {
        let name = name_in(git, difference.path);
        if let Some(outermost) = whole.iter().find(|folder| git.starts_with(folder)) {
            let is_shown = *outermost == difference.path && !zones.is_linked_worktree(git);
            if is_shown {
                files.push((difference, false));
            }
        } else if is_setting(name) {
            files.push((difference, runs_later(name, &difference, zones)));
        } else if name != "index" || !moved.contains(&folders::common(git)) {
            // A commit or a switch says enough about the index.
            let Some(label) = label(git, difference.path, difference.then, difference.now) else {
                continue;
            };
            let commits = commits(git, &difference, zones, &mut listed);
            for label in std::iter::once(label).chain(commits) {
                lines.push(Line {
                    section: Section::Git,
                    kind: Kind::Changed,
                    label: Some(label),
                    folded: None,
                    difference,
                    from: None,
                });
            }
        }
    }
    (files, lines)
}

/// What the session has pushed since a moment.
pub fn pushes(zones: &Zones, since: Nanos) -> Vec<Push> {
    let timeline = zones.timeline;
    let mut moves: Vec<(&Change, String)> = Vec::new();
    for (path, changes) in timeline.paths.iter().filter(|_| !timeline.pushes.is_empty()) {
        let Zone::Git(git) = zones.of(path) else { continue };
        let Some(name) = name_in(git, path).strip_prefix(b"refs/remotes/") else { continue };
        for change in changes.iter().filter(|change| timeline.was_pushed(change)) {
            let movement =
                movement(target_of(change.before.as_ref()), target_of(change.after.as_ref()));
            moves.push((change, format!("{} {movement}", inert(name))));
        }
    }
    moves.sort_by_key(|(change, _)| change.time);
    let mut pushes = Vec::new();
    for (time, command) in &timeline.pushes {
        // A move is dated by the command's last touch, which comes before its end.
        let is_its = |(change, _): &mut (&Change, String)| {
            change.time <= *time
                && change.authors.iter().any(|author| timeline.name_of(*author) == command)
        };
        let moved: Vec<String> = moves.extract_if(.., is_its).map(|(_, text)| text).collect();
        let moved =
            if moved.is_empty() { String::new() } else { format!(" ({})", moved.join(", ")) };
        pushes.push(Push {
            time: timestamp(timeline.clock.wall(*time)),
            journal_time: *time,
            command: inert(command),
            text: inert(command) + &moved,
        });
    }
    pushes.retain(|push| push.journal_time > since);
    pushes
}

/// Whether a person would know the path in a git folder.
pub fn is_shown(git: &Path, difference: &Difference) -> bool {
    let name = name_in(git, difference.path);
    name.is_empty()
        || is_setting(name)
        || label(git, difference.path, difference.then, difference.now).is_some()
}

/// Whether the change to a setting makes git run something new.
fn runs_later(name: &BStr, difference: &Difference, zones: &Zones) -> bool {
    let running = |state: Option<&PathState>| -> HashSet<Vec<u8>> {
        let content =
            state.and_then(PathState::content).and_then(|hash| zones.objects.read(hash).ok());
        let content = content.unwrap_or_default().to_ascii_lowercase().replace("\"", "");
        let lines =
            content.lines().filter(|line| RUNNING.iter().any(|part| line.contains_str(part)));
        lines.map(|line| line.trim().to_vec()).collect()
    };
    if name.starts_with(b"hooks/") {
        difference.now.is_some_and(|now| !now.is_folder()) && !name.ends_with(b".sample")
    } else {
        name.starts_with(b"config") && !running(difference.now).is_subset(&running(difference.then))
    }
}

fn short(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

fn shown(target: &Target) -> String {
    match target {
        Target::Symbolic(name) => inert(name.strip_prefix(b"refs/heads/").unwrap_or(name)),
        target => short(target.objects().last().unwrap_or(&"")).to_owned(),
    }
}

fn movement(from: Option<&Target>, to: Option<&Target>) -> String {
    match (from.map(shown), to.map(shown)) {
        (Some(from), Some(to)) => format!("{from} -> {to}"),
        (Some(from), None) => format!("deleted, was {from}"),
        (None, to) => format!("created at {}", to.unwrap_or_default()),
    }
}

fn stashes(target: Option<&Target>) -> &[Stash] {
    if let Some(Target::Stashes(stashes)) = target { stashes } else { &[] }
}

/// Describes a reference or the index going from one state to another. Git's other files, and the
/// branches of remotes, are no news.
pub fn label(
    git: &Path,
    path: &Path,
    from: Option<&PathState>,
    to: Option<&PathState>,
) -> Option<Label> {
    let (name, git) = (name_in(git, path), git.to_owned());
    if name == "index" {
        return Some(Label { word: "index", text: "what is staged".into(), git });
    }
    let (from, to) = (target_of(from), target_of(to));
    if name == STASH {
        let only_in =
            |one, other| stashes(one).iter().filter(move |stash| !stashes(other).contains(stash));
        let added = only_in(to, from).map(|stash| ("added", stash));
        let changes = only_in(from, to).map(|stash| ("dropped", stash)).chain(added);
        let texts = changes
            .map(|(verb, stash)| format!("{verb} \"{}\"", shorten(&inert(&stash.message), 60)));
        return Some(Label { word: "stash", text: texts.collect::<Vec<_>>().join(", "), git });
    }
    let kinds =
        [("refs/heads/", "branch"), ("refs/tags/", "tag"), ("HEAD", "HEAD"), ("refs/", "ref")];
    let (word, name) = kinds
        .iter()
        .find_map(|(start, word)| Some((*word, name.strip_prefix(start.as_bytes())?)))?;
    let movement = from.or(to).map(|_| movement(from, to))?;
    let is_remote = word == "ref" && name.starts_with(b"remotes/");
    let text = if name.is_empty() { movement } else { format!("{} {movement}", inert(name)) };
    (!is_remote).then_some(Label { word, text, git })
}

/// The commits that a moved reference has gained, without those that were there before or were
/// fetched, and without those in `listed`, to which they are added.
fn commits(
    git: &Path,
    difference: &Difference,
    zones: &Zones,
    listed: &mut HashSet<String>,
) -> Vec<Label> {
    let common = folders::common(git);
    let (Some(Target::Object(tip)), Some(store)) =
        (target_of(difference.now), ObjectStore::open(&common))
    else {
        return Vec::new();
    };
    let began = difference.changes.first().map_or(0, |change| change.time);
    let references = common.join("refs");
    let mut known: Vec<&PathState> = difference.then.into_iter().collect();
    for (path, state) in subtree(&zones.known.tree, &references) {
        let changes = zones.timeline.paths.get(path).map_or(&[][..], Vec::as_slice);
        let is_remote = name_in(&common, path).starts_with(b"refs/remotes/");
        let is_pushed = |change: &&_| zones.timeline.was_pushed(change);
        let first_own = changes
            .iter()
            .find(|change| if is_remote { is_pushed(change) } else { change.time >= began });
        known.extend(first_own.map_or(Some(state), |change| change.before.as_ref()));
    }
    let known = known.into_iter().filter_map(|state| target_of(Some(state)));
    let known: Vec<&str> = known
        .filter(|target| matches!(target, Target::Object(_)))
        .flat_map(Target::objects)
        .collect();
    let mut new = store.commits(tip, &known, MOST_COMMITS);
    new.retain(|commit| listed.insert(commit.id.clone()));
    let text = |id: &str, subject: &BStr| format!("{} {}", short(id), shorten(&inert(subject), 72));
    new.iter()
        .rev()
        .map(|commit| Label {
            word: "commit",
            text: text(&commit.id, commit.subject.as_ref()),
            git: git.to_owned(),
        })
        .collect()
}
