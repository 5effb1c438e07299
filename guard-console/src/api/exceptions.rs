//! Turns a false alarm into the narrowest addition to a policy that lets the command run.

use std::path::{Path, PathBuf};

use guard_policy::{
    Forecast, KeptPolicy, PROJECT_FILE, Person, Policy, Sources, TrustStore, Verdict, load,
    read_sources, redact,
};
use guard_protocol::{Client, Request};
use serde::Deserialize;
use serde_json::{Value, json};
use similar::TextDiff;

use super::review::shown_line;
use super::rules::{TriedCommand, options_for};
use crate::editing::{Format, TextFile};
use crate::error::{Error, Result};

/// One line of shell text may need this many additions.
const MOST_ADDITIONS: usize = 8;

#[derive(Deserialize)]
pub struct ExceptionWanted {
    #[serde(flatten)]
    tried: TriedCommand,
    /// It goes into the person's own policy, and not into the project's.
    is_for_all_projects: bool,
    /// When it is saved, this names the proposal that the person has seen.
    digest: Option<String>,
}

struct Proposal {
    path: PathBuf,
    before: Option<TextFile>,
    text: String,
    /// The policy with `text` in it.
    sources: Sources,
}

impl Proposal {
    fn digest(&self) -> String {
        let before = self.before.as_ref().map(|file| &file.version);
        blake3::hash(json!([before, self.text]).to_string().as_bytes()).to_string()
    }
}

pub fn propose(wanted: ExceptionWanted, person: &Person) -> Result<Value> {
    let proposal = work_out(&wanted, person)?;
    let before = proposal.before.as_ref().map_or("", |file| &file.text);
    let (diff, mut lines) = (TextDiff::from_lines(before, &proposal.text), Vec::new());
    for hunk in diff.unified_diff().iter_hunks() {
        lines.push(("@".to_owned(), hunk.header().to_string()));
        let changes = hunk.iter_changes();
        lines.extend(changes.map(|line| {
            (line.tag().to_string(), shown_line(redact::text(line.value()).as_bytes()))
        }));
    }
    Ok(
        json!({ "path": proposal.path.to_string_lossy(), "lines": lines, "digest": proposal.digest() }),
    )
}

/// Returns why running sessions have not taken it up, if so.
pub fn save(wanted: ExceptionWanted, person: &Person) -> Result<Option<String>> {
    let proposal = work_out(&wanted, person)?;
    if wanted.digest != Some(proposal.digest()) {
        return Err(Error::ChangedMeanwhile(proposal.path));
    }
    let version = proposal.before.as_ref().map(|file| file.version.as_str());
    TextFile::save(&proposal.path, &proposal.text, version)?;
    // The pin is of what the person has seen, whatever an agent may have written since.
    for file in proposal.sources.untrusted().iter().filter(|file| file.path == proposal.path) {
        TrustStore::update(person, |store| store.pin(&file.path, &file.digest))?;
        KeptPolicy::release(person, wanted.tried.cwd(person))?;
    }
    let reloaded = Client::find().map(|mut client| client.call(&Request::Reload));
    Ok(reloaded.and_then(|outcome| Some(outcome.err()?.to_string())))
}

fn work_out(wanted: &ExceptionWanted, person: &Person) -> Result<Proposal> {
    let (tried, refused) = (&wanted.tried, |why: &str| Error::Refused(why.to_owned()));
    let options = options_for(tried.project.as_deref());
    let (present, (mut policy, workspace)) =
        (read_sources(&options, person)?, load(&options, person)?);
    let path = match tried.project.as_deref().filter(|_| !wanted.is_for_all_projects) {
        None => person.config_folder().join("policy.toml"),
        Some(project) => project.join(PROJECT_FILE),
    };
    let before = TextFile::open_if_present(&path)?;
    if path.ends_with(PROJECT_FILE) && !is_reviewed(before.as_ref(), &path, &present)? {
        return Err(refused(
            "the project's policy has changes that nobody has reviewed: run `guard-ebpf trust` there \
             first, or make the exception for all projects",
        ));
    }
    let text = before.as_ref().map_or("version = 1\n", |file| &file.text).to_owned();
    let mut proposal = Proposal { path, before, text, sources: present.clone() };
    for additions in 0..=MOST_ADDITIONS {
        let forecast = policy.forecast(&tried.command, tried.cwd(person), &workspace)?;
        match (forecast.decision().verdict, additions) {
            (Verdict::Allow, 0) => return Err(refused("this command runs without an exception")),
            (Verdict::Allow, _) => return Ok(proposal),
            _ => {}
        }
        let mut value = Format::Toml.value_of(&proposal.text).map_err(Error::Refused)?;
        add_to(&mut value, &forecast)?;
        proposal.text =
            Format::Toml.rewrite(&proposal.text, &[], &value).map_err(Error::Refused)?;
        proposal.sources = present.clone().with_policy(&proposal.path, &proposal.text);
        // Only the changed file is about to be trusted.
        let is_projects = proposal.path.ends_with(PROJECT_FILE);
        let sources = proposal.sources.clone();
        policy = Policy::new(&if is_projects { sources.as_if_trusted() } else { sources })?;
    }
    Err(refused("too many rules object to this text; try its commands one by one"))
}

/// Saving pins the whole file, so all that it says now must be pinned already.
fn is_reviewed(file: Option<&TextFile>, path: &Path, sources: &Sources) -> Result<bool> {
    let store = TrustStore::read(sources.person())?;
    let as_opened = file.map(|file| sources.clone().with_policy(path, &file.text).untrusted());
    Ok(sources.is_all_trusted()
        && as_opened.iter().flatten().all(|file| store.is_pinned(&file.path, &file.digest)))
}

/// Adds what lifts the weightiest objection.
fn add_to(policy: &mut Value, forecast: &Forecast) -> Result<()> {
    let decision = forecast.decision();
    let unlisted = forecast.steps.iter().find(|step| step.decision.is_default() && step.certain);
    let unlisted = unlisted.filter(|step| {
        let argv = &step.command.argv;
        redact::argv(argv) == *argv && argv.iter().all(|word| !word.contains(&0))
    });
    let (list, entry) = match (&decision.exception, unlisted) {
        (Some(exception), _) => {
            (&mut policy["exceptions"][&exception.rule], json!(exception.command))
        }
        (None, Some(step)) if decision.is_default() && decision.verdict == Verdict::Ask => {
            (&mut policy["approved"], step.command.argv.iter().map(ToString::to_string).collect())
        }
        _ => {
            let source = decision.source.as_deref().unwrap_or("the policy");
            return Err(Error::Refused(format!(
                "no exception fits: the command has a secret, an unknown word or piped input, or the objection is not a pack's (see {source})"
            )));
        }
    };
    *list = list.as_array().into_iter().flatten().cloned().chain([entry]).collect();
    Ok(())
}
