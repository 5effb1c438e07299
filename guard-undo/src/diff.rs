//! One file's change as a unified diff.

use std::io::{Result, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use bstr::ByteSlice;
use guard_sys::text;
use similar::TextDiff;

use super::entry::{Body, Entry};
use super::report::{Kind, Line, shown};
use super::review::Review;

const LARGEST: u64 = 8_000_000;

/// A side of the diff, or the words to show in place of one.
fn side(entry: Option<&Entry>, review: &Review) -> std::result::Result<Vec<u8>, String> {
    match entry.map(|entry| (&entry.body, entry.stamp.size)) {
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

pub fn write_diff(line: &Line, review: &Review, root: &Path, out: &mut dyn Write) -> Result<()> {
    let (then, now) = (line.difference.then, line.difference.now);
    if line.label.is_some()
        || line.kind == Kind::Moved
        || then.zip(now).is_some_and(|(then, now)| then.same_content(now))
    {
        return Ok(());
    }
    let name = shown(line.difference.path, root);
    let (old, new) = match (side(then, review), side(now, review)) {
        (Ok(old), Ok(new)) if old == new => return Ok(()),
        (Ok(old), Ok(new)) => (old, new),
        (Err(why), _) | (_, Err(why)) => return writeln!(out, "\nNo diff of {name}: {why}"),
    };
    let label = |entry: Option<&Entry>, side| {
        entry.map_or("/dev/null".into(), |_| format!("{side}/{name}"))
    };
    writeln!(out, "\n--- {}\n+++ {}", label(then, "a"), label(now, "b"))?;
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&old, &new);
    for hunk in diff.unified_diff().iter_hunks() {
        writeln!(out, "{}", hunk.header())?;
        for change in hunk.iter_changes() {
            let bytes: &[u8] = change.value();
            let content =
                bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n")).unwrap_or(bytes);
            // Tabs stay, and so does a CR before a newline. Nothing else may act on the terminal.
            let cells: Vec<String> = content.split_str("\t").map(text::inert).collect();
            let end = if bytes.ends_with(b"\r\n") { "\r" } else { "" };
            writeln!(out, "{}{}{end}", change.tag(), cells.join("\t"))?;
            if change.missing_newline() {
                writeln!(out, "\\ No newline at end of file")?;
            }
        }
    }
    Ok(())
}
