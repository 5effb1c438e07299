//! Picks the logs, sessions and records that a person means.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use guard_policy::Verdict;
use jiff::Timestamp;

use crate::error::{Error, Result};
use crate::filter::{Filter, Pattern};
use crate::query::LinkedRecord;
use crate::reader::{self, Log};
use crate::record::Kind;
use crate::session::LoggedSession;
use crate::stream::{Cursor, Stream};

/// Chooses logs, sessions and a period.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// These folders hold copies of logs. Without any, this machine's logs are read.
    pub copies: Vec<PathBuf>,
    /// These sessions are meant.
    pub sessions: SessionChoice,
    /// Only records from this time on are meant.
    pub since: Option<Timestamp>,
    /// Only records up to this time are meant.
    pub until: Option<Timestamp>,
    /// The person stands in this folder, which names the current project and starts relative paths.
    pub cwd: PathBuf,
}

/// Says which sessions are meant.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum SessionChoice {
    /// The latest session of the current project is meant, else the latest of all.
    #[default]
    Latest,
    /// The sessions of the current project are meant, or all if it has none.
    OfProject,
    /// Every session is meant.
    All,
    /// The one session whose id begins with this text is meant.
    Named(String),
}

/// Narrows a selection. A record must meet every criterion, and an empty one lets all pass.
#[derive(Clone, Debug, Default)]
pub struct Criteria {
    /// The record is of one of these kinds.
    pub kinds: Vec<Kind>,
    /// It got one of these verdicts.
    pub verdicts: Vec<Verdict>,
    /// It was refused, or in an audit would have been.
    pub refused: bool,
    /// This rule or group of rules decided it.
    pub rule: Option<String>,
    /// It is about this file or folder, which need not exist any more.
    pub path: Option<PathBuf>,
    /// Its command or path matches this regular expression.
    pub pattern: Option<String>,
    /// Exits also come as records of their own, which a reader that follows the log needs.
    pub with_exits: bool,
}

/// Holds the logs and sessions that a [`Scope`] means.
pub struct Selection {
    scope: Scope,
    logs: Vec<Log>,
    /// The oldest comes first. Those that lie outside the period are among them.
    sessions: Vec<(Log, LoggedSession)>,
    /// It names a session if exactly one was chosen.
    pub(crate) filter: Filter,
}

impl Selection {
    /// Opens the logs and finds the sessions.
    pub fn new(scope: Scope) -> Result<Self> {
        let mut logs = Log::open_all(&scope.copies)?;
        let mut sessions = reader::sessions(&logs)?;
        let is_of_project = |(_, session): &(Log, LoggedSession)| session.holds(&scope.cwd);
        if scope.sessions == SessionChoice::OfProject && sessions.iter().any(is_of_project) {
            sessions.retain(is_of_project);
        }
        let only = match &scope.sessions {
            SessionChoice::All | SessionChoice::OfProject => None,
            SessionChoice::Latest => reader::latest(&sessions, &scope.cwd),
            SessionChoice::Named(beginning) => Some(reader::named(&sessions, beginning)?),
        };
        let mut filter = Filter { since: scope.since, until: scope.until, ..Filter::default() };
        if let Some((log, session)) = only.cloned() {
            filter.session = Some(session.id.clone());
            logs = vec![log.clone()];
            sessions = vec![(log, session)];
        }
        Ok(Self { scope, logs, sessions, filter })
    }

    /// Keeps only the records that meet the criteria.
    pub fn narrow(&mut self, criteria: &Criteria) -> Result<()> {
        if let Some(path) = &criteria.path {
            self.filter.paths = self.spellings(path)?;
        }
        self.filter.pattern = criteria.pattern.as_deref().map(Pattern::new).transpose()?;
        self.filter.kinds.clone_from(&criteria.kinds);
        self.filter.verdicts.clone_from(&criteria.verdicts);
        self.filter.rule.clone_from(&criteria.rule);
        self.filter.refused = criteria.refused;
        self.filter.with_exits = criteria.with_exits;
        Ok(())
    }

    /// Says whether no session was found, whatever the period.
    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty()
    }

    /// Returns the session, if exactly one was asked for.
    pub fn only_session(&self) -> Option<&LoggedSession> {
        self.filter.session.as_ref().and(self.sessions.first()).map(|(_, session)| session)
    }

    /// Returns the sessions of which any part lies in the period, oldest first.
    pub fn sessions(&self) -> impl Iterator<Item = &LoggedSession> {
        self.sessions_in_period().map(|(_, session)| session)
    }

    pub(crate) fn sessions_in_period(&self) -> impl Iterator<Item = &(Log, LoggedSession)> {
        self.sessions.iter().filter(|(_, session)| {
            self.scope.since.is_none_or(|since| session.totals.last_time >= since)
                && self.scope.until.is_none_or(|until| session.started <= until)
        })
    }

    /// Returns the records after `start`, each with up to `depth` of the execs that led to it.
    pub fn stream(&self, start: Cursor, depth: usize) -> Stream {
        Stream::new(&self.logs, self.filter.clone(), start, depth)
    }

    /// Returns the cursor that stands just before the latest session, and at the end of other logs.
    pub fn start_of_latest_session(&self) -> Result<Cursor> {
        let latest = reader::latest(&self.sessions, &self.scope.cwd);
        let mut cursor = Cursor::default();
        for log in &self.logs {
            let session = latest.filter(|(holder, _)| holder == log).map(|(_, session)| session);
            cursor
                .skip(log, session.map(|session| session.totals.first_record.saturating_sub(1)))?;
        }
        Ok(cursor)
    }

    /// Returns the logs that can hold its records now, among them any that are new.
    pub(crate) fn current_logs(&self) -> Result<Vec<Log>> {
        match self.only_session() {
            Some(_) => Ok(self.logs.clone()),
            None => Log::open_all(&self.scope.copies),
        }
    }

    /// Visits the matching records of the chosen sessions, each with `depth` of its causes.
    pub(crate) fn visit(
        &self,
        depth: usize,
        mut visit: impl FnMut(&LinkedRecord, &LoggedSession) -> Result<()>,
    ) -> Result<()> {
        if self.is_empty() {
            return Err(Error::NoSessions);
        }
        let by_id: HashMap<_, _> =
            self.sessions.iter().map(|(_, session)| (&session.id, session)).collect();
        let mut stream = self.stream(Cursor::default(), depth);
        while let Some(entry) = stream.take()? {
            if let Some(session) = by_id.get(&entry.record.session) {
                visit(&entry, session)?;
            }
        }
        Ok(())
    }

    /// Returns the paths under which the kernel may have reported `given`. Outside a session's
    /// project, a relative path is also tried in that project.
    fn spellings(&self, given: &Path) -> Result<Vec<PathBuf>> {
        let cwd = &self.scope.cwd;
        let projects = self.sessions.iter().flat_map(|(_, session)| &session.projects);
        let mut bases: Vec<&Path> = projects.map(|project| project.as_path()).collect();
        if bases.iter().any(|project| cwd.starts_with(project)) {
            bases.clear();
        }
        bases.push(cwd);
        bases.sort_unstable();
        bases.dedup();
        let mut paths = Vec::new();
        for path in bases.iter().map(|base| base.join(given)).filter(|path| path.is_absolute()) {
            // A symlink is deleted by its own name and written through its target's.
            let ends = [Some(path.as_path()), path.parent()].into_iter().flatten();
            paths.extend(ends.filter_map(|end| resolve_up_to(&path, end)));
            paths.push(without_parent_steps(&path));
        }
        paths.sort_unstable();
        paths.dedup();
        if paths.is_empty() { Err(Error::NoCurrentFolder) } else { Ok(paths) }
    }
}

/// Resolves the symlinks in `end`, which is `path` or a folder above it, as far as that exists.
fn resolve_up_to(path: &Path, end: &Path) -> Option<PathBuf> {
    let (real, existing) =
        end.ancestors().find_map(|part| Some((part.canonicalize().ok()?, part)))?;
    Some(without_parent_steps(&real.join(path.strip_prefix(existing).ok()?)))
}

fn without_parent_steps(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}
