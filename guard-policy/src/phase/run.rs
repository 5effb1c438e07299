//! One session's way through a definition.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::condition::Condition;
use super::definition::{Definition, Phase};
use super::detour::Frame;
use super::evidence::{Evidence, Stay};
use super::migrate;
use super::pattern::CommandPattern;
use super::suites::{self, Suite};
use crate::Error;
use crate::network::PhaseHosts;
use crate::text::Text;

const FORMAT: u32 = 1;

/// A run is one session's way through the phases of a definition.
#[derive(Clone)]
pub struct Run {
    pub(super) definition: Definition,
    /// The first is the main one.
    pub(super) projects: Vec<PathBuf>,
    pub(super) progress: Progress,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// Always one of the definition's.
    pub phase: String,
    /// A person has switched phases off.
    pub off: bool,
    pub visits: BTreeMap<String, u32>,
    pub context: Map<String, Value>,
    pub suites: Vec<Suite>,
    pub stay: Stay,
    pub evidence: Evidence,
    /// The detours that the run is on, the innermost last.
    #[serde(default)]
    pub frames: Vec<Frame>,
    /// The names of the interrupts that an edit has raised, and that are yet to be followed.
    #[serde(default)]
    pub raised: BTreeSet<String>,
    /// How often an interrupted stay has gone on.
    #[serde(default)]
    pub resumptions: u32,
}

/// Holds the definition's text, so that no later change to its file reaches the run.
#[derive(Serialize, Deserialize)]
struct Saved {
    format: u32,
    file: String,
    text: String,
    /// A run from before definitions could invoke others lacks it.
    invoked: Option<Vec<Text>>,
    progress: Progress,
}

impl Run {
    /// Starts a run in the first phase. The policy's `test_command` comes after the definition's,
    /// and before what the project shows.
    pub fn start(
        definition: Definition,
        projects: &[PathBuf],
        test_command: Option<CommandPattern>,
    ) -> Self {
        let given = definition.test_command.clone().or(test_command);
        let progress = Progress {
            phase: definition.start.clone(),
            visits: BTreeMap::from([(definition.start.clone(), 1)]),
            context: definition.context.clone(),
            suites: given.map(|command| vec![command]).into_iter().collect(),
            ..Progress::default()
        };
        let mut run = Self { definition, projects: projects.to_vec(), progress };
        run.find_tests();
        run
    }

    /// Looks for the project's tests. What was found stays, so an agent cannot bring a test command
    /// of its own. A new project gets its first one later. This reads the disk.
    pub fn find_tests(&mut self) {
        if let (true, Some(project)) = (self.progress.suites.is_empty(), self.projects.first()) {
            self.progress.suites = suites::find(project);
        }
    }

    /// Returns the text that `restore` reads.
    pub fn save(&self) -> String {
        let source = &self.definition.source;
        let (file, text) = (source.path.to_string_lossy().into(), source.content.to_string());
        let (invoked, progress) = (Some(self.definition.invoked.clone()), self.progress.clone());
        let saved = Saved { format: FORMAT, file, text, invoked, progress };
        serde_json::to_string(&saved).unwrap_or_default()
    }

    /// Continues a run from what `save` returned.
    pub fn restore(saved: &str, projects: &[PathBuf]) -> Result<Self, Error> {
        let damaged = |why: String| Error::file(Path::new("the saved phase"), why);
        let Saved { format, file, text, invoked, progress } =
            serde_json::from_str(saved).map_err(|why| damaged(why.to_string()))?;
        let text = if invoked.is_some() { text } else { migrate::without_ignored_fields(text) };
        let source = Text { path: file.into(), content: text.into() };
        let definition = Definition::parse_among(source, &invoked.unwrap_or_default())?;
        if format != FORMAT || !definition.phases.contains_key(&progress.phase) {
            return Err(damaged("another version of guard-ebpf wrote it".to_owned()));
        }
        Ok(Self { definition, projects: projects.to_vec(), progress })
    }

    /// Adds a project, such as a new worktree.
    pub fn add_project(&mut self, project: &Path) {
        if !self.projects.iter().any(|known| known == project) {
            self.projects.push(project.to_owned());
        }
    }

    /// Takes over the tests and projects that a copy has found on the disk.
    pub fn learn_from(&mut self, copy: &Self) {
        for project in &copy.projects {
            self.add_project(project);
        }
        if self.progress.suites.is_empty() {
            self.progress.suites.clone_from(&copy.progress.suites);
        }
    }

    /// Returns the definition that the run follows.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// Returns the name of the current phase, also while phases are switched off.
    pub fn phase_name(&self) -> &str {
        &self.progress.phase
    }

    /// Returns the current phase, or `None` while phases are switched off.
    pub fn in_force(&self) -> Option<&str> {
        (!self.progress.off).then(|| self.phase_name())
    }

    /// Goes up with each change of phase.
    pub fn stay_number(&self) -> u32 {
        self.progress.visits.values().sum::<u32>() + self.progress.resumptions
    }

    /// Returns the hosts to which the phase narrows the network, if it does.
    pub fn hosts(&self) -> Option<PhaseHosts> {
        Some(PhaseHosts {
            phase: self.phase_name().to_owned(),
            hosts: self.phase().network.clone()?,
        })
    }

    pub(super) fn phase(&self) -> &Phase {
        static OPEN: LazyLock<Phase> = LazyLock::new(Phase::default);
        if self.progress.off { &OPEN } else { &self.definition.phases[&self.progress.phase] }
    }

    /// A path from the root of the nearest project that holds it.
    pub(super) fn relative<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let within = self.projects.iter().filter_map(|project| path.strip_prefix(project).ok());
        within.min_by_key(|relative| relative.as_os_str().len())
    }

    /// Returns what a person should know before the agent starts.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.definition.warnings.clone();
        let transitions = self.definition.phases.values().flat_map(|phase| &phase.transitions);
        let mut conditions = transitions.flat_map(|transition| &transition.conditions);
        let needs_tests = conditions.any(|name| match self.definition.condition(name) {
            Some(Condition::Compare(comparison)) => comparison.field.starts_with("tests_"),
            other => matches!(other, Some(Condition::TestsPassed | Condition::TestsFailed)),
        });
        if needs_tests && self.progress.suites.is_empty() {
            warnings.push(NO_TESTS.to_owned());
        }
        warnings
    }
}

pub(super) const NO_TESTS: &str =
    "no test command was found in the project; a person can set `test_command` in the policy";
