//! `guard-ebpf changes`

use std::io::{BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use guard_log::json;
use guard_sys::clock::timestamp;
use guard_sys::text;

use crate::diff::write_diff;
use crate::entry::{Entry, Nanos};
use crate::find::{Catalog, Found};
use crate::git::report::{Push, pushes};
use crate::moment::{shown_time, step_id};
use crate::report::{self, Line, Section};
use crate::review::Review;
use crate::timeline::{StepKind, Timeline};
use crate::zones::Zones;

pub(super) const DAMAGED: &str =
    "Part of this session's history is damaged, so some changes may be missing here.";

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

pub fn run(args: Args) -> Result<ExitCode> {
    guard_sys::state::refuse_if_guarded("read the undo history")?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    perform(&args, &Catalog::read()?, &mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn perform(args: &Args, catalog: &Catalog, out: &mut dyn Write) -> Result<()> {
    if args.sessions {
        return catalog.sessions.iter().try_for_each(|found| write_session(found, args.json, out));
    }
    let found = catalog.choose(args.session.as_deref(), &args.paths)?;
    let paths: Vec<PathBuf> = args.paths.iter().map(|path| catalog.absolute(path)).collect();
    found.owner.act(|| {
        let mut review = Review::open(found)?;
        if !review.has_ended() || review.is_damaged() {
            review.catch_up()?;
        }
        let timeline = review.timeline()?;
        review.check_paths(&paths, &timeline)?;
        if !args.json {
            write_session(found, false, out)?;
        }
        if review.is_damaged() && args.json {
            eprintln!("{DAMAGED}");
        } else if review.is_damaged() {
            writeln!(out, "{DAMAGED}")?;
        }
        let root = found.main_project();
        let (review, timeline, zones) = (&review, &timeline, &review.zones(&timeline));
        let mut listing = Listing { args, paths, root, review, timeline, zones, out };
        if args.steps { listing.steps() } else { listing.net(&catalog.hint_at_earlier(found)) }
    })?
}

pub(super) fn write_session(found: &Found, json: bool, out: &mut dyn Write) -> Result<()> {
    let header = &found.header;
    let projects: Vec<String> = found.projects().map(text::inert_path).collect();
    if json {
        let object = serde_json::json!({
            "session": header.id,
            "started": timestamp(header.started),
            "projects": projects,
            "command": header.command,
        });
        return Ok(writeln!(out, "{object}")?);
    }
    let command = text::shorten(&text::inert(&header.command), 60);
    let command = if command.is_empty() { command } else { format!(": {command}") };
    let (id, started) = (text::inert(&header.id), shown_time(header.started));
    Ok(writeln!(out, "Session {id} in {}, started {started}{command}", projects.join(", "))?)
}

struct Listing<'a> {
    args: &'a Args,
    paths: Vec<PathBuf>,
    root: &'a Path,
    review: &'a Review,
    timeline: &'a Timeline,
    zones: &'a Zones<'a>,
    out: &'a mut dyn Write,
}

impl Listing<'_> {
    fn keep_wanted(&self, lines: &mut Vec<Line>) {
        let is_wanted = |path: &Path| self.paths.iter().any(|given| path.starts_with(given));
        lines.retain(|line| {
            self.paths.is_empty()
                || is_wanted(line.difference.path)
                || line.from.is_some_and(is_wanted)
        });
    }

    fn net(&mut self, if_empty: &str) -> Result<()> {
        let mut lines =
            report::lines(self.timeline.news_since(Nanos::MIN), self.zones, self.paths.is_empty());
        self.keep_wanted(&mut lines);
        if self.args.json {
            lines.iter().try_for_each(|line| self.json(line))?;
            return self.pushes().iter().try_for_each(|push| self.push(push, ""));
        } else if lines.is_empty() && self.pushes().is_empty() {
            let hint = if self.timeline.paths.is_empty() {
                ""
            } else {
                " `--steps` shows what came and went."
            };
            return Ok(write!(
                self.out,
                "Nothing differs from the session's start.{hint}\n{if_empty}"
            )?);
        }
        let names: Vec<String> = lines.iter().map(|line| line.name_and_note(self.root)).collect();
        let width = names.iter().map(|name| name.chars().count()).filter(|it| *it <= 48).max();
        let id_width = step_id(self.timeline.steps.len()).len();
        for (line, name) in lines.iter().zip(names) {
            let id = step_id(line.difference.changes.first().map_or(0, |change| change.step));
            let authors = self.authors(line);
            let last = authors.iter().skip(authors.len().saturating_sub(3));
            let last: Vec<String> = last.map(|author| text::shorten(author, 80)).collect();
            let (kind, width) = (line.word(), width.unwrap_or(0));
            let earlier = if authors.len() > 3 { "…; " } else { "" };
            writeln!(
                self.out,
                "{id:id_width$}  {kind:7}  {name:width$}  {earlier}{}",
                last.join("; ")
            )?;
        }
        self.pushes().iter().try_for_each(|push| self.push(push, &" ".repeat(id_width)))?;
        self.diffs(&lines)
    }

    fn pushes(&self) -> Vec<Push> {
        if self.paths.is_empty() { pushes(self.zones, Nanos::MIN) } else { Vec::new() }
    }

    fn push(&mut self, push: &Push, indent: &str) -> Result<()> {
        if !self.args.json {
            return Ok(writeln!(self.out, "{indent}  pushed   {}", push.text)?);
        }
        let time = timestamp(self.timeline.clock.wall(push.time));
        let object = serde_json::json!({
            "time": time, "kind": "push", "detail": push.text, "by": [push.command],
            "outside": false, "recoverable": false, "runs_as_you": false,
        });
        Ok(writeln!(self.out, "{object}")?)
    }

    fn steps(&mut self) -> Result<()> {
        let mut pushes = self.pushes().into_iter().peekable();
        for (number, step, differences) in self.timeline.differences_by_step() {
            while let Some(push) = pushes.next_if(|push| push.time < step.time) {
                self.push(&push, "  ")?;
            }
            let mut lines =
                report::lines(differences.into_iter(), self.zones, self.paths.is_empty());
            self.keep_wanted(&mut lines);
            let wall = self.timeline.clock.wall(step.time);
            let (id, time) = (step_id(number), shown_time(wall));
            match &step.kind {
                StepKind::Checkpoint(label) if self.args.json => {
                    let (time, label) = (timestamp(wall), text::inert(label));
                    let object = serde_json::json!({"id": id, "time": time, "kind": "checkpoint", "label": label});
                    writeln!(self.out, "{object}")?;
                }
                StepKind::Checkpoint(label) => {
                    writeln!(self.out, "{id}  {time}  checkpoint: {}", text::inert(label))?;
                }
                StepKind::Changes(_) if self.args.json || lines.is_empty() => {
                    lines.iter().try_for_each(|line| self.json(line))?;
                }
                StepKind::Changes(author) => {
                    writeln!(
                        self.out,
                        "{id}  {time}  {}",
                        text::inert(self.timeline.name_of(*author))
                    )?;
                    for line in &lines {
                        writeln!(
                            self.out,
                            "    {:7}  {}",
                            line.word(),
                            line.name_and_note(self.root)
                        )?;
                    }
                    self.diffs(&lines)?;
                }
            }
        }
        pushes.try_for_each(|push| self.push(&push, "  "))
    }

    fn diffs(&mut self, lines: &[Line]) -> Result<()> {
        let mut wanted = lines.iter().filter(|_| self.args.diff);
        Ok(wanted.try_for_each(|line| write_diff(line, self.review, self.root, self.out))?)
    }

    fn authors(&self, line: &Line) -> Vec<String> {
        let authors = line.difference.authors().into_iter();
        let mut names: Vec<_> = authors.map(|it| text::inert(self.timeline.name_of(it))).collect();
        names.dedup();
        names
    }

    fn json(&mut self, line: &Line) -> Result<()> {
        let first = line.difference.changes.first();
        let mut object = json::Object::default();
        object.add("id", first.map(|change| step_id(change.step)));
        object.add("time", first.map(|change| timestamp(self.timeline.clock.wall(change.time))));
        object.add("kind", line.word());
        object.add_bytes("path", Some(line.difference.path.as_os_str().as_bytes()));
        object.add_bytes("from", line.from.map(|from| from.as_os_str().as_bytes()));
        object.add("by", self.authors(line));
        object.add("outside", !line.difference.is_ours() && !line.difference.is_unsure());
        object.add("recoverable", line.difference.then.and_then(Entry::uncovered).is_none());
        object.add("runs_as_you", line.section == Section::RunsLater);
        object.add("detail", line.label.as_ref().map(|label| &label.text).or(line.folded.as_ref()));
        Ok(json::write_line(&mut self.out, &object)?)
    }
}
