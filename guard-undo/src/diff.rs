//! Compares a file's content before and after a change.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use bstr::BString;
use guard_policy::secrets::{KnownValues, is_secret_file, is_settings_file, masked_line};
use similar::{ChangeTag, TextDiff};

use crate::path_state::{Body, PathState};
use crate::report::{Kind, Line};
use crate::review::Review;
use crate::timeline::Timeline;

/// A file with more bytes than this is not compared.
const LARGEST: u64 = 8_000_000;

/// Says how a file's content changed.
#[derive(Debug)]
pub enum FileDiff {
    /// The content can be compared line by line.
    Text {
        /// The file was there before the change.
        existed_before: bool,
        /// The file is there after the change.
        exists_after: bool,
        /// These are the parts of a unified diff.
        hunks: Vec<DiffHunk>,
    },
    /// The content cannot be compared, for this reason.
    Unavailable(String),
}

/// Holds changed lines that lie close together, with the lines around them.
#[derive(Debug)]
pub struct DiffHunk {
    /// This text says where the lines lie, such as `@@ -1 +1,2 @@`.
    pub header: String,
    /// The lines come in the order of a unified diff.
    pub lines: Vec<DiffLine>,
}

/// Holds one line of a diff.
#[derive(Debug)]
pub struct DiffLine {
    /// The sign is `-` for a removed line, `+` for an added one and a space for one that stayed.
    pub sign: char,
    /// These are the file's own bytes with the line's ending and without secrets, so they are not safe to show.
    pub content: BString,
    /// The file ends with this line, without a newline.
    pub lacks_newline: bool,
}

/// The two states of a path whose content changed. `None` is an absent path.
#[derive(Debug)]
pub struct DiffSides {
    path: PathBuf,
    before: Option<PathState>,
    after: Option<PathState>,
}

impl DiffSides {
    /// Returns `None` if the line is not about a change of content.
    pub fn of(line: &Line) -> Option<Self> {
        let (then, now) = (line.difference.then, line.difference.now);
        let is_same = then.zip(now).is_some_and(|(then, now)| then.same_content(now));
        if line.label.is_some() || line.kind == Kind::Moved || is_same {
            return None;
        }
        Some(Self {
            path: line.difference.path.to_owned(),
            before: then.cloned(),
            after: now.cloned(),
        })
    }

    /// Returns `None` if both sides have the same bytes.
    pub fn compare(&self, review: &Review, known: &KnownValues) -> Option<FileDiff> {
        match (content(self.before.as_ref(), review), content(self.after.as_ref(), review)) {
            (Ok(old), Ok(new)) if old == new => None,
            (Ok(old), Ok(new)) => {
                let is_secret = is_secret_file(&self.path, [&old, &new]);
                Some(FileDiff::Text {
                    existed_before: self.before.is_some(),
                    exists_after: self.after.is_some(),
                    hunks: hunks(&old, &new, &|line| masked_line(line, known, is_secret)),
                })
            }
            (Err(why), _) | (_, Err(why)) => Some(FileDiff::Unavailable(why)),
        }
    }
}

/// Returns one side of a diff, or the words to show in place of one.
/// Learns the secrets in the projects' settings, also those that the session has taken out.
pub fn known_values(projects: &[PathBuf], timeline: &Timeline, review: &Review) -> KnownValues {
    let mut known = KnownValues::default();
    for project in projects {
        known.learn_project(project);
    }
    for (path, changes) in &timeline.paths {
        if path.file_name().is_some_and(|name| is_settings_file(name.as_bytes())) {
            let first = changes.first().and_then(|change| change.before.as_ref());
            known.learn_settings(&content(first, review).unwrap_or_default());
        }
    }
    known
}

fn content(state: Option<&PathState>, review: &Review) -> Result<Vec<u8>, String> {
    match state.map(|state| (&state.body, state.stamp.size)) {
        Some((Body::File(_), size)) if size > LARGEST => Err("too large to show".into()),
        Some((Body::File(hash), _)) => match review.content(hash) {
            Ok(bytes) if bytes.contains(&0) => Err("binary".into()),
            read => read.map_err(|error| error.to_string()),
        },
        Some((Body::Symlink(target), _)) => {
            Ok([b"-> ", target.as_os_str().as_bytes(), b"\n"].concat())
        }
        Some((Body::UnsavedFile(reason), _)) => Err(format!("not saved: {}", reason.words())),
        _ => Ok(Vec::new()),
    }
}

fn hunks(old: &[u8], new: &[u8], mask: &dyn Fn(&[u8]) -> BString) -> Vec<DiffHunk> {
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(old, new);
    let mut hunks = Vec::new();
    for hunk in diff.unified_diff().iter_hunks() {
        let lines = hunk.iter_changes().map(|change| DiffLine {
            sign: match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            },
            content: mask(change.value()),
            lacks_newline: change.missing_newline(),
        });
        hunks.push(DiffHunk { header: hunk.header().to_string(), lines: lines.collect() });
    }
    hunks
}
