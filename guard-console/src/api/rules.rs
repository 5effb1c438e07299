//! The rules in force in a project, and their verdict on a command.

use std::path::{Path, PathBuf};

use guard_policy::{Decision, Options, Person, Policy, load, read_sources, redact};
use guard_sys::text::inert;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::Result;

/// Without a project, only the machine's and the person's policies apply.
pub fn options_for(project: Option<&Path>) -> Options {
    Options { projects: project.map(Path::to_owned).into_iter().collect(), ..Options::default() }
}

pub fn list(project: Option<PathBuf>, person: &Person) -> Result<Value> {
    let policy = Policy::new(&read_sources(&options_for(project.as_deref()), person)?)?;
    Ok(json!({ "packs": policy.packs(), "warnings": policy.warnings() }))
}

#[derive(Deserialize)]
pub struct TriedCommand {
    pub project: Option<PathBuf>,
    pub command: String,
}

impl TriedCommand {
    pub fn cwd<'a>(&'a self, person: &'a Person) -> &'a Path {
        self.project.as_deref().unwrap_or(&person.home)
    }
}

pub fn try_command(tried: TriedCommand, person: &Person) -> Result<Value> {
    let (policy, workspace) = load(&options_for(tried.project.as_deref()), person)?;
    Ok(describe(&policy.forecast(&tried.command, tried.cwd(person), &workspace)?.decision()))
}

pub fn describe(decision: &Decision) -> Value {
    let shown = |text: &Option<String>| text.as_deref().map(|text| inert(redact::text(text)));
    json!({
        "verdict": decision.verdict,
        "rule": shown(&decision.rule),
        "source": shown(&decision.source),
        "reason": shown(&decision.reason),
        "loss": shown(&decision.loss),
        "instead": shown(&decision.instead),
    })
}
