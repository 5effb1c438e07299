//! What a session has changed, and the diffs of that.

use bstr::ByteSlice;
use guard_log::record::{Bytes, LogRecord};
use guard_log::{Highlights, describe};
use guard_sys::text::{inert, inert_path, shorten};
use guard_undo::{
    Catalog, Changes, ChangesOptions, FileDiff, ListedChange, ListedStep, shown_path, step_id,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::sessions::select;
use crate::error::{Error, Result};

const MOST_DIFF_LINES: usize = 5000;
/// In characters.
const LONGEST_LINE: usize = 2000;

fn open(session: String) -> Result<Changes> {
    let options = ChangesOptions { session: Some(session), paths: Vec::new() };
    Ok(Changes::open(&Catalog::read()?, &options)?)
}

pub fn summary(id: String) -> Result<Value> {
    let mut selection = select(&id)?;
    let session = selection.only_session().ok_or(guard_log::Error::NoSessions)?.clone();
    let Highlights { read_elsewhere, connections, secrets, statements, refusals } =
        Highlights::of(&mut selection)?;
    let in_short =
        |record: &LogRecord| shorten(&describe::in_short(record, &session), LONGEST_LINE);
    let refusal = |(record, times): &(LogRecord, u64)| json!({ "what": in_short(record), "why": describe::why(record), "times": times });
    let mut summary = json!({
        "read_elsewhere": Vec::from_iter(read_elsewhere.iter().map(|path| inert_path(path))),
        "connections": connections,
        "secrets": Vec::from_iter(secrets.iter().map(in_short)),
        "statements": Vec::from_iter(statements.iter().map(|record| (in_short(record), record.detail.loss.as_ref().map(inert)))),
        "refusals": Vec::from_iter(refusals.iter().map(refusal)),
        "changes": [], "pushes": [], "steps": [], "warning": null,
    });
    if let Err(error) = add_changes(id, &mut summary) {
        summary["warning"] = format!("Its changes are not known: {error}").into();
    }
    Ok(summary)
}

fn add_changes(session: String, summary: &mut Value) -> Result<()> {
    let changes = open(session)?;
    let listed = |all: &[ListedChange]| {
        Value::from_iter(all.iter().map(|one| describe_change(one, &changes)))
    };
    let net = changes.net()?;
    summary["changes"] = listed(&net.changes);
    summary["pushes"] = net.pushes.into_iter().map(|push| push.text).collect();
    let step = |step| match step {
        ListedStep::Changes { number, time, author, changes } => Some(
            json!({ "id": step_id(number), "time": time, "author": author, "changes": listed(&changes) }),
        ),
        ListedStep::Checkpoint { .. } | ListedStep::Push(_) => None,
    };
    summary["steps"] = changes.steps()?.into_iter().filter_map(step).collect();
    if changes.is_damaged {
        summary["warning"] = Changes::DAMAGED.into();
    }
    Ok(())
}

fn describe_change(change: &ListedChange, changes: &Changes) -> Value {
    json!({
        "path": Bytes::of_path(&change.path),
        "from": change.from.as_deref().map(Bytes::of_path),
        "name": shown_path(&change.path, changes.session.main_project()),
        "kind": change.kind,
        "description": change.description,
        "authors": change.authors,
        "is_git": change.is_of_git,
        "is_from_outside": change.is_from_outside,
        "is_recoverable": change.is_recoverable,
        "runs_as_you": change.runs_as_you,
    })
}

#[derive(Deserialize)]
pub struct DiffWanted {
    session: String,
    path: Bytes,
    /// Without a step's id, the whole session's change is meant.
    step: Option<String>,
}

/// Returns the lines, each a sign and a text, with a note on what is missing.
pub fn diff(DiffWanted { session, path, step }: DiffWanted) -> Result<Value> {
    let changes = open(session)?;
    let of_step = |listed| match listed {
        ListedStep::Changes { number, changes, .. } if Some(step_id(number)) == step => {
            Some(changes)
        }
        _ => None,
    };
    let listed = match step {
        Some(_) => changes.steps()?.into_iter().find_map(of_step).unwrap_or_default(),
        None => changes.net()?.changes,
    };
    let gone = || Error::Refused("this change is not there any more".to_owned());
    let change = listed.iter().find(|change| change.path == path.as_path()).ok_or_else(gone)?;
    let mut lines: Vec<(char, String)> = Vec::new();
    let note = match changes.diff(change)? {
        None => Some("The content is the same.".to_owned()),
        Some(FileDiff::Unavailable(why)) => Some(format!("There is no diff: {why}")),
        Some(FileDiff::Text { hunks, .. }) => {
            for hunk in hunks {
                lines.push(('@', hunk.header));
                lines.extend(hunk.lines.iter().map(|line| (line.sign, shown_line(&line.content))));
            }
            (lines.len() > MOST_DIFF_LINES)
                .then(|| "`guard-ebpf changes --diff` shows the rest.".to_owned())
        }
    };
    lines.truncate(MOST_DIFF_LINES);
    Ok(json!({ "lines": lines, "note": note }))
}

/// Tabs stay. Nothing else may hide or reorder text.
pub fn shown_line(line: &[u8]) -> String {
    let cells = line.trim_end_with(|last| matches!(last, '\r' | '\n')).split_str("\t");
    shorten(&Vec::from_iter(cells.map(inert)).join("\t"), LONGEST_LINE)
}
