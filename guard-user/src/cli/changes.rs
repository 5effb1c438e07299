//! `guard-ebpf changes`

use std::io::{BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bstr::ByteSlice;
use guard_log::json;
use guard_sys::text::{inert, inert_path, shorten};
use guard_undo::{
    Catalog, Changes, ChangesOptions, DiffLine, FileDiff, ListedChange, ListedStep, Push,
    SessionSummary, shown_path, shown_time, step_id,
};
use jiff::Timestamp;

use crate::columns::{pad, width};

/// A wider description does not widen the column for the others.
const WIDEST_COLUMN: usize = 48;
/// Of a change's authors, only this many of the last are shown.
const MOST_AUTHORS: usize = 3;

/// List what a session deleted, changed, moved, added, committed and pushed, and by which command
#[derive(clap::Args)]
pub struct Args {
    /// Only these files and folders
    paths: Vec<PathBuf>,
    /// Show the content that changed
    #[arg(long, conflicts_with = "json")]
    diff: bool,
    /// Show every step in order, with checkpoints and undos, instead of the net result
    #[arg(long)]
    steps: bool,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
    /// This session [default: the latest of the current project, else the latest of all]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// List the sessions that have a history
    #[arg(long, conflicts_with_all = ["paths", "diff", "steps", "session"])]
    sessions: bool,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    guard_sys::state::refuse_if_guarded("read the undo history")?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    perform(&args, &Catalog::read()?, &mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Writes what `args` ask for about the sessions in `catalog`.
pub fn perform(args: &Args, catalog: &Catalog, out: &mut dyn Write) -> Result<()> {
    if args.sessions {
        let write = if args.json { write_session_json } else { write_session };
        for session in catalog.sessions() {
            write(&session, out)?;
        }
        return Ok(());
    }
    let options = ChangesOptions { session: args.session.clone(), paths: args.paths.clone() };
    let changes = Changes::open(catalog, &options)?;
    if args.json {
        if changes.is_damaged {
            eprintln!("{}", Changes::DAMAGED);
        }
        return if args.steps {
            write_steps_json(&changes, out)
        } else {
            write_net_json(&changes, out)
        };
    }
    write_session(&changes.session, out)?;
    if changes.is_damaged {
        writeln!(out, "{}", Changes::DAMAGED)?;
    }
    if args.steps {
        write_steps(&changes, args.diff, out)
    } else {
        write_net(&changes, args.diff, out)
    }
}

pub(super) fn write_session(session: &SessionSummary, out: &mut dyn Write) -> Result<()> {
    let command = shorten(&inert(&session.command), 60);
    let command = if command.is_empty() { command } else { format!(": {command}") };
    let (id, started) = (inert(&session.id), shown_time(session.started));
    let projects = projects(session).join(", ");
    Ok(writeln!(out, "Session {id} in {projects}, started {started}{command}")?)
}

/// Points a person who has found nothing to the session before, if there is one.
pub(super) fn write_hint(earlier_session: Option<&str>, out: &mut dyn Write) -> Result<()> {
    if let Some(id) = earlier_session.map(inert) {
        writeln!(
            out,
            "The session before it is `--session {id}`; `guard-ebpf changes --sessions` lists all."
        )?;
    }
    Ok(())
}

fn projects(session: &SessionSummary) -> Vec<String> {
    session.projects.iter().map(|project| inert_path(project)).collect()
}

fn write_net(changes: &Changes, with_diffs: bool, out: &mut dyn Write) -> Result<()> {
    let net = changes.net()?;
    if net.changes.is_empty() && net.pushes.is_empty() {
        let hint = if net.has_history { " `--steps` shows what came and went." } else { "" };
        writeln!(out, "Nothing differs from the session's start.{hint}")?;
        return write_hint(changes.earlier_session.as_deref(), out);
    }
    let widths = net.changes.iter().map(|change| width(&change.description));
    let column = widths.filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or(0);
    let id_width = step_id(net.last_step).len();
    for change in &net.changes {
        let id = step_id(change.step.unwrap_or(0));
        let (description, authors) = (pad(&change.description, column), last_authors(change));
        writeln!(out, "{id:id_width$}  {:7}  {description}  {authors}", change.kind)?;
    }
    for push in &net.pushes {
        writeln!(out, "{:id_width$}  pushed   {}", "", push.text)?;
    }
    if with_diffs {
        write_diffs(changes, &net.changes, out)?;
    }
    Ok(())
}

fn last_authors(change: &ListedChange) -> String {
    let (earlier, last) =
        change.authors.split_at(change.authors.len().saturating_sub(MOST_AUTHORS));
    let last: Vec<String> = last.iter().map(|author| shorten(author, 80)).collect();
    let mark = if earlier.is_empty() { "" } else { "…; " };
    format!("{mark}{}", last.join("; "))
}

fn write_steps(changes: &Changes, with_diffs: bool, out: &mut dyn Write) -> Result<()> {
    for step in changes.steps()? {
        match step {
            ListedStep::Push(push) => writeln!(out, "    pushed   {}", push.text)?,
            ListedStep::Checkpoint { number, time, label } => {
                writeln!(out, "{}  {}  checkpoint: {label}", step_id(number), shown_time(time))?;
            }
            ListedStep::Changes { number, time, author, changes: listed } => {
                writeln!(out, "{}  {}  {author}", step_id(number), shown_time(time))?;
                for change in &listed {
                    writeln!(out, "    {:7}  {}", change.kind, change.description)?;
                }
                if with_diffs {
                    write_diffs(changes, &listed, out)?;
                }
            }
        }
    }
    Ok(())
}

fn write_diffs(changes: &Changes, listed: &[ListedChange], out: &mut dyn Write) -> Result<()> {
    for change in listed {
        let name = shown_path(&change.path, changes.session.main_project());
        match changes.diff(change)? {
            None => {}
            Some(FileDiff::Unavailable(why)) => writeln!(out, "\nNo diff of {name}: {why}")?,
            Some(FileDiff::Text { existed_before, exists_after, hunks }) => {
                let label = |exists, side| {
                    if exists { format!("{side}/{name}") } else { "/dev/null".into() }
                };
                writeln!(out, "\n--- {}", label(existed_before, "a"))?;
                writeln!(out, "+++ {}", label(exists_after, "b"))?;
                for hunk in hunks {
                    writeln!(out, "{}", hunk.header)?;
                    for line in &hunk.lines {
                        write_diff_line(line, out)?;
                    }
                }
            }
        }
    }
    Ok(())
}

/// Tabs stay, and so does a CR before a newline. Nothing else may act on the terminal.
fn write_diff_line(line: &DiffLine, out: &mut dyn Write) -> Result<()> {
    let (content, end) = match line.content.strip_suffix(b"\r\n") {
        Some(content) => (content, "\r"),
        None => (line.content.strip_suffix(b"\n").unwrap_or(&line.content), ""),
    };
    let cells: Vec<String> = content.split_str("\t").map(inert).collect();
    writeln!(out, "{}{}{end}", line.sign, cells.join("\t"))?;
    if line.lacks_newline {
        writeln!(out, "\\ No newline at end of file")?;
    }
    Ok(())
}

fn write_session_json(session: &SessionSummary, out: &mut dyn Write) -> Result<()> {
    let object = serde_json::json!({
        "session": session.id,
        "started": session.started,
        "projects": projects(session),
        "command": session.command,
    });
    Ok(writeln!(out, "{object}")?)
}

fn write_net_json(changes: &Changes, out: &mut dyn Write) -> Result<()> {
    let net = changes.net()?;
    for change in &net.changes {
        write_change_json(change, out)?;
    }
    for push in &net.pushes {
        write_push_json(push, out)?;
    }
    Ok(())
}

fn write_steps_json(changes: &Changes, out: &mut dyn Write) -> Result<()> {
    for step in changes.steps()? {
        match step {
            ListedStep::Push(push) => write_push_json(&push, out)?,
            ListedStep::Checkpoint { number, time, label } => {
                write_checkpoint_json(number, time, &label, out)?;
            }
            ListedStep::Changes { changes, .. } => {
                for change in &changes {
                    write_change_json(change, out)?;
                }
            }
        }
    }
    Ok(())
}

fn write_checkpoint_json(
    number: usize,
    time: Timestamp,
    label: &str,
    out: &mut dyn Write,
) -> Result<()> {
    let id = step_id(number);
    let object = serde_json::json!({"id": id, "time": time, "kind": "checkpoint", "label": label});
    Ok(writeln!(out, "{object}")?)
}

fn write_push_json(push: &Push, out: &mut dyn Write) -> Result<()> {
    let object = serde_json::json!({
        "time": push.time, "kind": "push", "detail": push.text, "by": [push.command],
        "outside": false, "recoverable": false, "runs_as_you": false,
    });
    Ok(writeln!(out, "{object}")?)
}

fn write_change_json(change: &ListedChange, mut out: &mut dyn Write) -> Result<()> {
    let mut object = json::Object::default();
    object.add("id", change.step.map(step_id));
    object.add("time", change.time);
    object.add("kind", change.kind);
    object.add_bytes("path", Some(change.path.as_os_str().as_bytes()));
    object.add_bytes("from", change.from.as_ref().map(|from| from.as_os_str().as_bytes()));
    object.add("by", &change.authors);
    object.add("outside", change.is_from_outside);
    object.add("recoverable", change.is_recoverable);
    object.add("runs_as_you", change.runs_as_you);
    object.add("detail", &change.detail);
    Ok(json::write_line(&mut out, &object)?)
}
