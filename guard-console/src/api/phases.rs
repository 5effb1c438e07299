//! The editor of phases: its files, its text and the guard's opinion of that.

use std::path::{Path, PathBuf};

use guard_policy::phase::{Definition, Problem, Run, ToolUse};
use guard_policy::{Decision, Person, Verdict, expand, load};
use guard_sys::text::inert;
use serde::Deserialize;
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::rules::{self, TriedCommand, options_for};
use crate::editing::{Format, Rename, TextFile, entry_on_line};
use crate::error::{Error, Result};

/// A project's definitions are looked for among this many names near its top.
const MOST_NAMES: usize = 2000;

/// Returns the templates, and the definitions that lie in a project.
pub fn list(project: Option<PathBuf>) -> Result<Value> {
    let is_source = |entry: &walkdir::DirEntry| {
        !matches!(entry.file_name().to_str(), Some(".git" | "node_modules" | "target"))
    };
    let walks = project.iter().map(|root| {
        WalkDir::new(root).max_depth(3).sort_by_key(|entry| entry.file_type().is_dir())
    });
    let entries =
        walks.flat_map(|walk| walk.into_iter().filter_entry(is_source).flatten().take(MOST_NAMES));
    let is_definition = |path: &PathBuf| {
        let is_named =
            path.extension().is_some_and(|extension| extension == "toml" || extension == "json");
        let start = || guard_policy::read_start(path, 1 << 16).unwrap_or_default();
        let has = |text: &[u8], words: [&str; 2]| {
            words.iter().all(|word| bstr::ByteSlice::contains_str(text, word))
        };
        is_named
            && [["start", "[phases."], ["\"initial\"", "\"states\""]]
                .into_iter()
                .any(|words| has(&start(), words))
    };
    let files: Vec<PathBuf> =
        entries.map(walkdir::DirEntry::into_path).filter(is_definition).collect();
    let files: Vec<&str> = files.iter().filter_map(|file| file.to_str()).collect();
    Ok(json!({ "templates": Definition::templates(), "files": files }))
}

/// A path as the person has typed it.
#[derive(Deserialize)]
pub struct Place {
    /// A relative path starts here.
    project: Option<PathBuf>,
    path: String,
}

impl Place {
    fn resolve(&self, person: &Person) -> PathBuf {
        expand(&self.path, self.project.as_deref().unwrap_or(&person.home), person)
    }
}

pub fn open(place: Place, person: &Person) -> Result<Value> {
    let path = place.resolve(person);
    let file = TextFile::open_if_present(&path)?
        .ok_or_else(|| Error::file(&path, "there is no such file"))?;
    Ok(json!({ "path": path.to_string_lossy(), "text": file.text, "version": file.version }))
}

#[derive(Deserialize)]
pub struct Draft {
    #[serde(flatten)]
    place: Place,
    text: String,
}

impl Draft {
    fn format(&self) -> Format {
        Format::of(Path::new(&self.place.path), &self.text)
    }
}

/// Returns the text with its value, which is missing after a mistake of syntax, and its problems.
pub fn read(draft: Draft, person: &Person) -> Value {
    let path = draft.place.resolve(person);
    let describe = |Problem { phase, error }: &Problem| match error {
        guard_policy::Error::Line { file, line, message } if *file == path => {
            // A key that the format lacks stops the reading before any phase is known.
            let phase = phase.clone().or_else(|| entry_on_line(&draft.text, "phases", *line));
            json!({ "phase": phase, "line": line, "message": inert(message) })
        }
        _ => json!({ "phase": phase, "line": null, "message": inert(error.to_string()) }),
    };
    let (problems, warnings) = match Definition::examine(&path, &draft.text) {
        Ok(definition) => (Vec::new(), definition.warnings),
        Err(problems) => (problems.iter().map(describe).collect(), Vec::new()),
    };
    let own = format!("{}: ", path.display());
    let warnings =
        warnings.iter().map(|warning| inert(warning.strip_prefix(&own).unwrap_or(warning)));
    let quoted = shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    json!({
        "format": draft.format(),
        "value": draft.format().value_of(&draft.text).ok(),
        "text": draft.text,
        "problems": problems,
        "warnings": Vec::from_iter(warnings),
        "command": format!("guard-ebpf run --phases {quoted} -- claude"),
    })
}

#[derive(Deserialize)]
pub struct Edit {
    #[serde(flatten)]
    draft: Draft,
    renames: Vec<Rename>,
    /// What the text is to say.
    value: Value,
}

pub fn edit(Edit { draft, renames, value }: Edit, person: &Person) -> Result<Value> {
    let text = draft.format().rewrite(&draft.text, &renames, &value).map_err(Error::Refused)?;
    Ok(read(Draft { text, ..draft }, person))
}

#[derive(Deserialize)]
pub struct Saving {
    #[serde(flatten)]
    draft: Draft,
    /// The version that was opened. Without one the file must be new.
    version: Option<String>,
}

pub fn save(Saving { draft, version }: Saving, person: &Person) -> Result<Value> {
    let path = draft.place.resolve(person);
    let extension = if Format::of_text(&draft.text) == Format::Json { "json" } else { "toml" };
    if version.is_none() && path.extension().is_none_or(|own| own != extension) {
        return Err(Error::file(&path, format!("its name must end in .{extension}")));
    }
    let version = TextFile::save(&path, &draft.text, version.as_deref())?;
    Ok(json!({ "path": path.to_string_lossy(), "version": version }))
}

#[derive(Deserialize)]
pub struct Trial {
    #[serde(flatten)]
    draft: Draft,
    phase: String,
    /// Shell text, or with `is_path` a file that would be changed.
    subject: String,
    is_path: bool,
}

pub fn try_in_phase(
    Trial { draft, phase, subject, is_path }: Trial,
    person: &Person,
) -> Result<Value> {
    let definition = Definition::examine(&draft.place.resolve(person), &draft.text)
        .map_err(|_| Error::Refused("mend the definition's problems first".to_owned()))?;
    let tried = TriedCommand { project: draft.place.project, command: subject };
    let (policy, workspace) = load(&options_for(tried.project.as_deref()), person)?;
    let (cwd, test_command) = (tried.cwd(person), policy.settings().test_command.clone());
    let mut run = Run::start(definition, &[cwd.to_owned()], test_command);
    run.enter(&run.jump(&phase).map_err(Error::Refused)?);
    let path = expand(&tried.command, cwd, person);
    let quoted = shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let text = if is_path { format!(": >>{quoted}") } else { tried.command.clone() };
    let (forecast, mut tool) = (policy.forecast(&text, cwd, &workspace)?, ToolUse::default());
    tool.foresee(&forecast);
    tool.keep_edits(|path| tried.project.is_none() || workspace.is_source(path));
    let decision: Decision = forecast.decision();
    let refusal = run.foresee(&tool).filter(|_| decision.verdict != Verdict::Deny);
    Ok(rules::describe(&refusal.unwrap_or(decision)))
}
