//! The sessions that the log knows, and their ways through their phases.

use std::collections::HashSet;

use guard_log::record::Kind;
use guard_log::{
    Criteria, Cursor, LoggedSession, PhaseHistory, Scope, Selection, SessionChoice, describe,
};
use guard_policy::{Person, projects_around};
use guard_sys::text::{inert, shorten};
use serde_json::{Value, json};

use crate::error::Result;

/// Only the newest are listed.
const MOST_LISTED: usize = 1000;

/// Selects the one session with this id.
pub fn select(id: &str) -> Result<Selection> {
    Ok(Selection::new(Scope { sessions: SessionChoice::Named(id.to_owned()), ..Scope::default() })?)
}

/// Returns the sessions, newest first, and the projects, with the one around the console first.
pub fn list(person: &Person) -> Result<Value> {
    let mut selection = Selection::new(Scope { sessions: SessionChoice::All, ..Scope::default() })?;
    selection.narrow(&Criteria { kinds: vec![Kind::Phase], ..Criteria::default() })?;
    let (mut stream, mut with_phases) = (selection.stream(Cursor::default(), 0), HashSet::new());
    while let Some(entry) = stream.take()? {
        with_phases.insert(entry.record.session);
    }
    let all: Vec<&LoggedSession> = selection.sessions().collect();
    let here = std::env::current_dir().ok().and_then(|cwd| projects_around(&cwd, person).ok());
    let (mut projects, mut sessions) = (here.unwrap_or_default(), Vec::new());
    for session in all.into_iter().rev().take(MOST_LISTED) {
        let project = session.projects.first().map(|project| project.as_path().to_owned());
        projects.extend(project.filter(|project| !projects.contains(project) && project.is_dir()));
        let totals = &session.totals;
        sessions.push(json!({
            "id": session.id,
            "started": session.started,
            "last": totals.last_time,
            "project": session.projects.first().map(inert),
            "title": shorten(&describe::title(session), 200),
            "has_ended": totals.ended,
            "has_phases": with_phases.contains(&session.id),
            "commands": totals.commands,
            "refusals": totals.refusals,
            "approvals": totals.approvals,
        }));
    }
    let projects: Vec<&str> = projects.iter().filter_map(|project| project.to_str()).collect();
    Ok(json!({ "sessions": sessions, "projects": projects }))
}

pub fn run(session: String) -> Result<Option<PhaseHistory>> {
    Ok(PhaseHistory::all(&select(&session)?)?.pop())
}
