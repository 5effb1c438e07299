//! The phases of a piece of work, whichever format they were read from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::condition::Condition;
use super::detour::{Detour, Interrupt};
use super::paths::Writes;
use super::pattern::CommandPattern;
use super::tools::Tools;
use super::{from_json, from_toml, invoked, validate};
use crate::Error;
use crate::network::HostEntry;
use crate::text::Text;

const TEMPLATES: [(&str, &str); 4] = [
    ("bugfix", include_str!("../../phases/bugfix.toml")),
    ("feature", include_str!("../../phases/feature.toml")),
    ("tdd", include_str!("../../phases/tdd.toml")),
    ("research", include_str!("../../phases/research.toml")),
];

/// A definition holds the phases of a piece of work, and the ways between them.
#[derive(Clone, Debug)]
pub struct Definition {
    /// The name is the one that the file gives, or else the file's own.
    pub name: String,
    /// A run starts in this phase.
    pub start: String,
    /// This says what the file says and the guard does not enforce.
    pub warnings: Vec<String>,
    pub(super) phases: BTreeMap<String, Phase>,
    pub(super) conditions: BTreeMap<String, Condition>,
    pub(super) context: Map<String, Value>,
    pub(super) test_command: Option<CommandPattern>,
    /// Commands that run in every phase, with all that they start.
    pub(super) helpers: Vec<CommandPattern>,
    pub(super) interrupts: Vec<Interrupt>,
    pub(super) source: Text,
    /// The files of the definitions that it invokes.
    pub(crate) invoked: Vec<Text>,
}

/// A problem keeps a definition from being used.
#[derive(Debug)]
pub struct Problem {
    /// It lies in this phase, if in one.
    pub phase: Option<String>,
    /// This says what it is, and where in which file.
    pub error: Error,
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self { phase: None, error }
    }
}

/// Reads the file of a definition that another invokes, if it is there.
pub type Finder<'a> = dyn FnMut(&Path) -> Result<Option<Text>, Error> + 'a;

#[derive(Clone, Debug, Default)]
pub struct Phase {
    pub instructions: Option<String>,
    pub is_final: bool,
    pub writes: Writes,
    /// `None` for every command.
    pub allowed: Option<CommandSet>,
    pub denied: CommandSet,
    /// Those of the invoked definition that it comes from.
    pub helpers: Vec<CommandPattern>,
    pub tools: Tools,
    /// `None` for every host that the policy allows.
    pub network: Option<Vec<HostEntry>>,
    pub limits: Limits,
    /// Commands find the variables with these names empty. A name can have wildcards.
    pub blocked_env: Vec<String>,
    /// Of those on one event, the first whose conditions hold is taken.
    pub transitions: Vec<Transition>,
}

#[derive(Clone, Debug, Default)]
pub struct CommandSet {
    pub patterns: Vec<CommandPattern>,
    pub tests: bool,
}

impl CommandSet {
    pub fn add(&mut self, written: &str) -> Result<(), String> {
        match written {
            "@tests" => self.tests = true,
            _ if written.starts_with('@') => {
                return Err(format!("`{written}` is not a set of commands: there is only @tests"));
            }
            _ => self.patterns.push(written.to_owned().try_into()?),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty() && !self.tests
    }
}

/// For one stay in a phase.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub files: Option<u32>,
    pub commands: Option<u32>,
    pub tool_calls: Option<u32>,
    pub edit_lines: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Transition {
    pub event: String,
    pub target: String,
    pub conditions: Vec<String>,
    /// The question for a person, which may be empty.
    pub approval: Option<String>,
    /// It comes before the target.
    pub detour: Option<Detour>,
}

impl Transition {
    /// As an event, it stands for every one that its phase does not have.
    pub const ANY_OTHER: &str = "any other event";

    /// Where `safe_next` leads.
    pub fn on_other_events(target: String) -> Self {
        let event = Self::ANY_OTHER.to_owned();
        Self { event, target, conditions: Vec::new(), approval: None, detour: None }
    }

    pub fn first_phase(&self) -> &str {
        let first = self.detour.as_ref().and_then(|detour| detour.branches.first());
        first.map_or(&self.target, |branch| &branch.start)
    }
}

impl Definition {
    /// Returns whether a built-in template has this name.
    pub fn is_template(name: &Path) -> bool {
        Self::template(name).is_some()
    }

    /// Loads a template by its name, or else a TOML or JSON file.
    pub fn load(name: &Path) -> Result<Self, Error> {
        Self::parse(Self::find(name)?, &mut Text::read_if_present)
    }

    /// Returns the name and the text of each built-in template.
    pub fn templates() -> [(&'static str, &'static str); 4] {
        TEMPLATES
    }

    /// Reads `text` as if it were saved at `path`, and returns all that is wrong with it.
    pub fn examine(path: &Path, text: &str) -> Result<Self, Vec<Problem>> {
        let source = Text { path: path.to_owned(), content: text.to_owned().into() };
        Self::examine_below(source, &mut Text::read_if_present, &[])
    }

    pub(crate) fn template(name: &Path) -> Option<Text> {
        let (name, content) = TEMPLATES.iter().find(|(known, _)| name.as_os_str() == *known)?;
        Some(Text::built_in(name, content))
    }

    pub(crate) fn find(name: &Path) -> Result<Text, Error> {
        let templates = TEMPLATES.map(|(name, _)| name).join(", ");
        let missing = || Error::file(name, format!("no such file; the templates are {templates}"));
        Self::template(name).map_or_else(|| Text::read_if_present(name)?.ok_or_else(missing), Ok)
    }

    pub(crate) fn parse(source: Text, find: &mut Finder) -> Result<Self, Error> {
        Self::examine_below(source, find, &[]).map_err(|mut problems| problems.remove(0).error)
    }

    /// As `parse`, with the definitions that it invokes among these texts.
    pub(crate) fn parse_among(source: Text, others: &[Text]) -> Result<Self, Error> {
        Self::parse(source, &mut |path| Ok(others.iter().find(|text| text.path == path).cloned()))
    }

    /// `callers` are the files that invoke it. The list of problems is never empty.
    pub(super) fn examine_below(
        source: Text,
        find: &mut Finder,
        callers: &[PathBuf],
    ) -> Result<Self, Vec<Problem>> {
        let is_json =
            source.has_extension(&["json"]) || source.content.trim_start().starts_with('{');
        let read = if is_json { from_json::read(source) } else { from_toml::read(source) };
        let mut definition = read.map_err(|problem| vec![problem])?;
        for phase in definition.phases.values_mut().filter(|phase| !phase.tools.permits_editing()) {
            phase.writes.only.get_or_insert_default();
        }
        invoked::take_in(&mut definition, find, callers).map_err(|problem| vec![problem])?;
        let problems = validate::problems(&definition);
        if problems.is_empty() { Ok(definition) } else { Err(problems) }
    }

    pub(super) fn empty(source: Text) -> Self {
        Self {
            name: source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            start: String::new(),
            warnings: Vec::new(),
            phases: BTreeMap::new(),
            conditions: BTreeMap::new(),
            context: Map::new(),
            test_command: None,
            helpers: Vec::new(),
            interrupts: Vec::new(),
            source,
            invoked: Vec::new(),
        }
    }

    fn text(&self) -> &str {
        &self.source.content
    }

    pub(super) fn condition(&self, name: &str) -> Option<Condition> {
        self.conditions.get(name).cloned().or_else(|| Condition::built_in(name))
    }

    /// A problem at the last of `words` in a phase.
    pub(super) fn problem_in(&self, phase: &str, words: &[&str], why: String) -> Problem {
        let error = self.error_at(&[&[phase], words].concat(), format!("phase `{phase}`: {why}"));
        Problem { phase: Some(phase.to_owned()), error }
    }

    /// An error at the last of `words`, each of which is looked for after the one before it.
    /// The first is a key that opens a table.
    pub(super) fn error_at(&self, words: &[&str], message: impl std::fmt::Display) -> Error {
        let content = self.text();
        let opens_table = |(at, key): &(usize, &str)| {
            let after = content[at + key.len()..].trim_start_matches(['"', ' ']);
            let value = after.strip_prefix([':', '=']).map(str::trim_start);
            content[..*at].ends_with(['"', '.', '\n', ' '])
                && value.map_or(content[..*at].ends_with('.'), |value| value.starts_with('{'))
        };
        let table = words.first().and_then(|key| content.match_indices(key).find(opens_table));
        let start = table.map_or(0, |(at, _)| at);
        let at = words.iter().fold(start, |at, word| at + content[at..].find(word).unwrap_or(0));
        self.source.error(at, message)
    }
}
