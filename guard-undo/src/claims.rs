//! Works out who made a change, from the touches that came before it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::journal::{How, Version};
use crate::path_state::{Nanos, PathState};
use crate::unrecorded::{Period, UnrecordedTime};

/// Says who made a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Author {
    /// A process of the session. The number is a place in the timeline's list of commands.
    Session(Option<usize>),
    /// Made where or when the guard could not see, so perhaps by the session.
    Unknown,
    /// Nothing tells the session's work from the person's, so undo leaves the path and says so.
    Unsure,
    Outside,
    Undo,
}

/// Remembers who touched a path, so that its next change can be put down to them.
struct Claim {
    /// Those who touched the path since its last version, the latest last.
    authors: Vec<Author>,
    /// A version has been put down to `authors`.
    used: bool,
    touched: Nanos,
    /// The last moment at which it is known to have had an effect.
    active: Nanos,
    open: bool,
    linked: bool,
}

impl Claim {
    fn holds(&self, quiet_until: Nanos) -> bool {
        self.open || self.active >= quiet_until
    }
}

/// Holds the touches that can still explain a change.
#[derive(Default)]
pub struct Claims {
    paths: HashMap<PathBuf, Claim>,
    /// The ends of renames.
    subtrees: HashMap<PathBuf, (Author, Nanos)>,
    /// Who last wrote each file that has several names.
    inodes: HashMap<u64, Author>,
    /// Folders that scans cannot see into. What turns up there later is their closer's doing.
    closed: HashMap<PathBuf, Author>,
    reopened: Vec<PathBuf>,
    undone: HashSet<PathBuf>,
    gap: Option<Nanos>,
    quiet_until: Nanos,
    ended: bool,
    /// Holds for the next scan.
    unrecorded: Option<UnrecordedTime>,
    /// Entries are lost, so a change that a later scan finds may have been made long before.
    is_damaged: bool,
    /// Touches that the next scan needs may be among the lost entries.
    lacks_touches: bool,
    /// Who touched what, where a lost entry may have held the result.
    unanswered: HashMap<PathBuf, Vec<Author>>,
    /// After an unrecorded time, the earliest change time in each folder, which has none of its own.
    folder_times: HashMap<PathBuf, Nanos>,
}

/// A file's or a symlink's change time, after a version.
fn change_time(version: &Version) -> Option<Nanos> {
    version.after.as_ref().map(|after| after.stamp.changed).filter(|time| *time != 0)
}

fn is_closed_folder(state: &PathState) -> bool {
    state.is_folder() && (!state.is_listed() || state.mode & 0o500 != 0o500)
}

impl Claims {
    pub fn touch(&mut self, path: PathBuf, how: How, author: Author, time: Nanos) {
        if matches!(how, How::MoveFrom | How::MoveTo) {
            self.subtrees.insert(path.clone(), (author, time));
        }
        let (authors, touched, active) = (Vec::new(), time, time);
        let new = Claim { authors, used: false, touched, active, open: false, linked: false };
        let claim = self.paths.entry(path).or_insert(new);
        if std::mem::take(&mut claim.used) || !claim.holds(self.quiet_until) {
            claim.authors.clear();
        }
        claim.authors.retain(|earlier| *earlier != author);
        claim.authors.drain(..claim.authors.len().saturating_sub(3));
        claim.authors.push(author);
        (claim.touched, claim.active) = (time, time);
        claim.open |= how == How::Write;
        claim.linked |= how == How::Link;
    }

    pub fn close(&mut self, path: &Path, time: Nanos) {
        if let Some(claim) = self.paths.get_mut(path)
            && claim.open
            && claim.touched <= time
        {
            (claim.open, claim.active) = (false, time);
        }
    }

    pub fn quiet(&mut self, until: Nanos) {
        self.quiet_until = self.quiet_until.max(until);
    }

    pub fn gap(&mut self, time: Nanos) {
        self.gap = self.gap.max(Some(time));
    }

    /// Holds for the next scan.
    pub fn unrecorded(&mut self, unrecorded: UnrecordedTime) {
        self.unrecorded = Some(unrecorded);
    }

    /// Entries are lost at this place in the journal.
    pub fn damage(&mut self) {
        (self.is_damaged, self.lacks_touches) = (true, !self.ended);
        for (path, claim) in self.paths.iter().filter(|(_, claim)| !claim.used) {
            self.unanswered.insert(path.clone(), claim.authors.clone());
        }
    }

    /// The session goes on after all.
    pub fn resume(&mut self) {
        self.ended = false;
    }

    /// Holds for the next scan.
    pub fn undo(&mut self, paths: impl Iterator<Item = PathBuf>) {
        self.undone.extend(paths);
    }

    /// The session is over, and explains nothing more.
    pub fn end(&mut self) {
        let (undone, closed) = (std::mem::take(&mut self.undone), std::mem::take(&mut self.closed));
        let (is_damaged, unanswered) = (self.is_damaged, std::mem::take(&mut self.unanswered));
        *self = Self { undone, closed, is_damaged, unanswered, ended: true, ..Self::default() };
    }

    /// Lets a write through one name of a file explain the change under its other names.
    pub fn begin_scan(&mut self, versions: &[Version]) {
        for version in versions {
            let claim = self.paths.get(&version.path).filter(|claim| claim.holds(self.quiet_until));
            if let Some(author) = claim.and_then(|claim| claim.authors.last())
                && let Some(after) = version.after.as_ref().filter(|after| after.stamp.linked)
            {
                self.inodes.insert(after.stamp.inode, *author);
            }
            if let Some(time) = change_time(version).filter(|_| self.unrecorded.is_some()) {
                for folder in version.path.ancestors().skip(1) {
                    let earliest = self.folder_times.entry(folder.to_owned()).or_insert(time);
                    *earliest = time.min(*earliest);
                }
            }
        }
    }

    pub fn end_scan(&mut self) {
        self.undone.clear();
        (self.unrecorded, self.lacks_touches) = (None, false);
        self.folder_times.clear();
        for folder in self.reopened.drain(..) {
            self.closed.remove(&folder);
        }
    }

    /// Who made a version, and when they last touched it.
    pub fn explain(&mut self, version: &Version) -> (Vec<Author>, Option<Nanos>) {
        let (mut authors, mut time) = self.find(version);
        let unanswered = self.unanswered.remove(&version.path);
        if self.is_damaged && authors == [Author::Outside] {
            if let Some(touchers) = unanswered {
                authors = touchers;
            } else if self.lacks_touches || version.noticed.is_none() {
                authors = vec![Author::Unsure];
            }
        }
        if let Some(author) = self.author_while_unrecorded(version, &authors) {
            (authors, time) = (vec![author], None);
        }
        if version.after.as_ref().is_some_and(is_closed_folder) {
            if let Some(author) = authors.last() {
                self.closed.insert(version.path.clone(), *author);
            }
        } else if self.closed.contains_key(&version.path) {
            self.reopened.push(version.path.clone());
        }
        (authors, time)
    }

    /// Overrules `found` for a change that may have come after the session's end.
    fn author_while_unrecorded(&self, version: &Version, found: &[Author]) -> Option<Author> {
        let unrecorded = self.unrecorded.filter(|_| found != [Author::Undo])?;
        let is_claimed = found.iter().any(|author| matches!(author, Author::Session(_)));
        let changed =
            change_time(version).or_else(|| self.folder_times.get(&version.path).copied());
        match changed.map(|time| unrecorded.period(time)) {
            Some(Period::DuringSession) => None,
            Some(Period::AfterReboot) if !is_claimed => Some(Author::Outside),
            None if is_claimed => None,
            _ => Some(Author::Unsure),
        }
    }

    fn find(&mut self, version: &Version) -> (Vec<Author>, Option<Nanos>) {
        if self.undone.contains(&version.path) {
            return (vec![Author::Undo], None);
        }
        let above = || version.path.ancestors().skip(1);
        let moves = above().filter_map(|folder| self.subtrees.get(folder).copied());
        let moved =
            moves.filter(|(_, time)| *time >= self.quiet_until).max_by_key(|(_, time)| *time);
        // A write through a hard link elsewhere is the one change that no watch notices.
        let unnoticed = version.noticed.is_none();
        let direct = self.paths.get_mut(&version.path);
        let direct =
            direct.filter(|claim| claim.holds(self.quiet_until) || (claim.linked && unnoticed));
        if let Some(claim) =
            direct.filter(|claim| moved.is_none_or(|(_, time)| time <= claim.touched))
        {
            claim.used = true;
            return (claim.authors.clone(), Some(claim.touched));
        } else if let Some((author, time)) = moved {
            return (vec![author], Some(time));
        }
        let shared = version.before.as_ref().filter(|before| before.stamp.linked && unnoticed);
        let author = (above().find_map(|folder| self.closed.get(folder)))
            .or_else(|| self.inodes.get(&shared?.stamp.inode));
        let unseen = self.gap.is_some_and(|time| time >= self.quiet_until)
            || (shared.is_some() && !self.ended);
        let otherwise = if unseen { Author::Unknown } else { Author::Outside };
        (vec![author.copied().unwrap_or(otherwise)], None)
    }
}
