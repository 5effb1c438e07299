//! The flags that pick logs, sessions and records, shared by `log`, its subcommands and `report`.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use guard_log::filter::{Filter, Pattern};
use guard_log::query::Entry;
use guard_log::reader::{self, Log};
use guard_log::record::Kind;
use guard_log::session::Session;
use guard_log::stream::{Cursor, Stream};
use guard_log::{Locations, parse_time};
use guard_policy::Verdict;
use guard_sys::text::inert_path;
use jiff::{Timestamp, Zoned};

#[derive(Default, clap::Args)]
pub struct Source {
    /// Read a copy of a log's folder instead of this machine's logs (repeatable)
    #[arg(long, value_name = "FOLDER")]
    pub from: Vec<PathBuf>,
}

impl Source {
    pub fn logs(&self) -> Result<Vec<Log>> {
        if self.from.is_empty() {
            return Log::visible(&Locations::default());
        }
        let open = |folder: &PathBuf| {
            Log::at(folder)?
                .with_context(|| format!("there is no log.db in {}", inert_path(folder)))
        };
        self.from.iter().map(open).collect()
    }
}

#[derive(clap::Args)]
pub struct Scope {
    /// A session's id or its beginning, `latest` or `all`
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Only from this time on: 2h, yesterday, 14:30, 2025-03-01T14:30
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    pub since: Option<Timestamp>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    pub until: Option<Timestamp>,
    #[command(flatten)]
    pub source: Source,
}

pub fn time(text: &str) -> Result<Timestamp> {
    parse_time(text, &Zoned::now())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unless {
    /// Without `--session`, the latest of the current project, else the latest of all.
    Latest,
    /// All of the current project, else all.
    Project,
    All,
}

pub struct Selection {
    pub logs: Vec<Log>,
    /// Oldest first.
    pub sessions: Vec<(Log, Session)>,
    /// Holds a session if exactly one was chosen.
    pub filter: Filter,
}

impl Selection {
    pub fn only_session(&self) -> Option<&Session> {
        self.filter.session.as_ref().and(self.sessions.first()).map(|(_, session)| session)
    }

    /// Visits the matching records of the chosen sessions, each with `depth` of its causes.
    pub fn for_each(
        &self,
        depth: usize,
        mut visit: impl FnMut(&Entry, &Session) -> Result<()>,
    ) -> Result<()> {
        anyhow::ensure!(!self.sessions.is_empty(), "no session has been recorded yet");
        let by_id: HashMap<_, _> = self.sessions.iter().map(|(_, it)| (&it.id, it)).collect();
        let mut stream = Stream::new(&self.logs, self.filter.clone(), Cursor::default(), depth);
        while let Some(entry) = stream.take()? {
            by_id.get(&entry.record.session).map(|session| visit(&entry, session)).transpose()?;
        }
        Ok(())
    }
}

impl Scope {
    /// Whether any of the session lies between `--since` and `--until`.
    pub fn overlaps(&self, session: &Session) -> bool {
        self.since.is_none_or(|since| session.tally.last_time >= since)
            && self.until.is_none_or(|until| session.started <= until)
    }

    pub fn select(&self, default: Unless) -> Result<Selection> {
        let logs = self.source.logs()?;
        let mut sessions = reader::sessions(&logs)?;
        let cwd = std::env::current_dir().unwrap_or_default();
        let wants_project = self.session.is_none() && default == Unless::Project;
        if wants_project && sessions.iter().any(|(_, session)| session.holds(&cwd)) {
            sessions.retain(|(_, session)| session.holds(&cwd));
        }
        let one = match (self.session.as_deref(), default) {
            (Some("all"), _) | (None, Unless::All | Unless::Project) => None,
            (Some("latest"), _) | (None, Unless::Latest) => reader::latest(&sessions, &cwd),
            (Some(beginning), _) => Some(reader::named(&sessions, beginning)?),
        };
        let session = one.map(|(_, session)| session.id.clone());
        let filter = Filter { session, since: self.since, until: self.until, ..Filter::default() };
        Ok(match one {
            Some(one) => {
                Selection { logs: vec![one.0.clone()], sessions: vec![one.clone()], filter }
            }
            None => Selection { logs, sessions, filter },
        })
    }
}

#[derive(clap::Args)]
pub struct Filters {
    /// Only what got one of these verdicts
    #[arg(long, value_delimiter = ',', value_parser = verdict())]
    verdict: Vec<Verdict>,
    /// Only what was refused, questions that got no approval included
    #[arg(long)]
    refused: bool,
    /// Only what this rule or group of rules decided
    #[arg(long, value_name = "ID")]
    rule: Option<String>,
    /// Only changes to this file or folder, each with the commands that led to it
    #[arg(long)]
    pub path: Option<PathBuf>,
    /// Only commands and paths that match; case counts if the pattern has capitals
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Only records of these kinds
    #[arg(long, value_delimiter = ',')]
    pub kind: Vec<Kind>,
}

fn verdict() -> impl TypedValueParser<Value = Verdict> {
    PossibleValuesParser::new(["allow", "ask", "deny"])
        .try_map(|name| serde_json::from_value(name.into()))
}

impl Filters {
    pub fn narrow(&self, selection: &Selection) -> Result<Filter> {
        Ok(Filter {
            kinds: self.kind.clone(),
            verdicts: self.verdict.clone(),
            refused: self.refused,
            rule: self.rule.clone(),
            paths: self
                .path
                .as_ref()
                .map(|path| spellings(path, selection))
                .transpose()?
                .unwrap_or_default(),
            pattern: self.grep.as_deref().map(Pattern::new).transpose()?,
            ..selection.filter.clone()
        })
    }
}

/// The paths under which the kernel may have reported `given`, which need not exist any more.
/// Outside a session's project, a relative path is also tried in that project.
fn spellings(given: &Path, selection: &Selection) -> Result<Vec<PathBuf>> {
    let cwd = std::env::current_dir().unwrap_or_default();
    let projects = selection.sessions.iter().flat_map(|(_, session)| &session.projects);
    let mut bases: Vec<&Path> = projects.map(|project| project.as_path()).collect();
    if bases.iter().any(|project| cwd.starts_with(project)) {
        bases.clear();
    }
    bases.push(&cwd);
    bases.sort_unstable();
    bases.dedup();
    let mut paths = Vec::new();
    for path in bases.iter().map(|base| base.join(given)).filter(|path| path.is_absolute()) {
        // A symlink is deleted by its own name and written through its target's.
        let ends = [Some(path.as_path()), path.parent()].into_iter().flatten();
        paths.extend(ends.filter_map(|end| {
            let (real, existing) =
                end.ancestors().find_map(|part| Some((part.canonicalize().ok()?, part)))?;
            Some(tidy(&real.join(path.strip_prefix(existing).ok()?)))
        }));
        paths.push(tidy(&path));
    }
    paths.sort_unstable();
    paths.dedup();
    anyhow::ensure!(!paths.is_empty(), "the current folder is gone; give --path an absolute path");
    Ok(paths)
}

fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(tidy.pop()),
            component => tidy.push(component),
        }
    }
    tidy
}
