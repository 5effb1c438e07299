//! A policy: the built-in packs with every layer applied.

use std::path::{Path, PathBuf};

use crate::config::draft::{Draft, File};
use crate::config::lists::Lists;
use crate::config::settings::Overrides;
use crate::config::trust::Approval;
use crate::pack::Pack;
use crate::pack::catalog::Catalog;
use crate::phase::{Definition, Run};
use crate::{Error, Person, Place, Settings, Sources, Verdict, Workflow};

pub struct Policy {
    pub(crate) catalog: Catalog,
    pub(crate) lists: Lists,
    pub(crate) overrides: Overrides,
    pub(crate) approvals: Vec<Approval>,
    pub(crate) workflows: Vec<Workflow>,
    /// From `[files]`, and the policy's own files.
    pub(crate) places: Vec<Place>,
    pub(crate) projects: Vec<PathBuf>,
    pub(crate) person: Person,
    settings: Settings,
    phases: Option<Definition>,
    warnings: Vec<String>,
}

impl Policy {
    pub fn new(sources: &Sources) -> Result<Self, Error> {
        let mut draft = Draft::default();
        let options = sources.options();
        if let Some(folder) =
            options.projects.iter().find(|it| !sources.person().may_be_project(it))
        {
            return Err(Error::NotAProject(folder.clone()));
        }
        for layer in &sources.layers {
            let warnings = draft.warnings.len();
            for (kind, text) in &layer.files {
                draft.add(*kind, &File { text, origin: layer.origin, sources })?;
            }
            if let Some(path) = layer.path().filter(|_| layer.is_earlier) {
                // Trusting the present file would not bring back what this version loosened.
                draft.warnings.truncate(warnings);
                draft.warnings.push(format!(
                    "{} was changed or removed during a session: its earlier rules stay in force \
                     until it is put back or a person runs `guard-ebpf trust`",
                    path.display()
                ));
                draft.warnings.dedup();
            }
        }
        let Draft {
            mut settings,
            phases,
            packs,
            lists,
            overrides,
            override_errors,
            approvals,
            places,
            warnings,
        } = draft;
        settings.profile = options.profile.unwrap_or(settings.profile);
        settings.default = options.default.or(settings.default);
        let policy = Self {
            catalog: Catalog::new(settings.profile, packs),
            lists,
            overrides,
            approvals: [&sources.approvals[..], &approvals].concat(),
            workflows: sources
                .workflows
                .iter()
                .cloned()
                .map(Workflow::new)
                .collect::<Result<_, _>>()?,
            places,
            projects: options.projects.clone(),
            person: sources.person().clone(),
            settings,
            phases,
            warnings,
        };
        let known = |id: &str| policy.catalog.knows(id) || policy.lists.knows(id);
        let mut named = policy.overrides.0.iter().zip(override_errors);
        if let Some((_, error)) = named.find(|(it, _)| !known(&it.id)) {
            return Err(error);
        }
        policy.catalog.added().iter().try_for_each(|pack| policy.check_examples(pack))?;
        Ok(policy)
    }

    /// Checks the examples of the built-in packs too. Those of added packs are checked at load.
    pub fn check_all_examples(&self) -> Result<(), Error> {
        self.catalog.packs().try_for_each(|pack| self.check_examples(pack))
    }

    fn check_examples(&self, pack: &Pack) -> Result<(), Error> {
        for rule in pack.rules.iter().filter(|_| self.catalog.is_on(pack)) {
            let wanted = [(true, &rule.entry.matches), (false, &rule.entry.passes)];
            for (wanted, examples) in wanted {
                let wrong = |it: &&String| self.example_matches(rule, it) != Some(wanted);
                if let Some(example) = examples.iter().find(wrong) {
                    let how = if wanted { "does not match" } else { "must not match" };
                    let why = format!("{} {how} its example `{example}`", rule.id);
                    return Err(Error::file(Path::new(&rule.source), why));
                }
            }
        }
        Ok(())
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// A run from the first phase, if the policy has phases. This reads the project.
    pub fn start_phases(&self) -> Option<Run> {
        Some(Run::start(self.phases.clone()?, &self.projects, self.settings.test_command.clone()))
    }

    pub fn person(&self) -> &Person {
        &self.person
    }

    pub fn projects(&self) -> &[PathBuf] {
        &self.projects
    }

    /// From `[files]`, and the policy's own files.
    pub fn configured_places(&self) -> &[Place] {
        &self.places
    }

    fn watches_everything(&self) -> bool {
        !self.lists.is_empty() || self.settings.default_verdict() != Verdict::Allow
    }

    /// The programs that can get a verdict other than allow, or `None` when any can.
    pub fn watched_programs(&self) -> Option<Vec<String>> {
        (!self.watches_everything()).then(|| self.catalog.watched())
    }

    /// Also knows names such as `git-reset`, `mkfs.ext4` and `python3.12`.
    pub fn watches(&self, name: &[u8]) -> bool {
        self.watches_everything() || self.has_rules_for(name)
    }

    /// Whether a pack speaks of this program.
    pub fn has_rules_for(&self, name: &[u8]) -> bool {
        self.catalog.watches(name)
    }
}
