//! What a question is about, in a form that tells whether an approval covers a later attempt.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::LossKind;
use crate::digest::fingerprint;

/// This is all that an approval depends on besides the command's own words. Names and contents are
/// held as fingerprints, so a stored scope shows no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// Each rule that asks, with the arguments that it asks about.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    rules: BTreeMap<String, BTreeSet<String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    losses: BTreeMap<LossKind, Extent>,
    /// What a database client takes from files, stdin and its environment.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    inputs: BTreeSet<String>,
    /// The scripts that the command runs, where a session could rewrite them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    scripts: BTreeSet<String>,
}

/// How much of one kind would be lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extent {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    names: BTreeSet<String>,
    /// How many further things, whichever they are.
    unnamed: usize,
}

impl Extent {
    /// Exactly these things.
    pub(crate) fn named(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self { names: names.into_iter().map(|name| fingerprint([name])).collect(), unnamed: 0 }
    }

    /// Any things, up to this many.
    pub(crate) fn counted(unnamed: usize) -> Self {
        Self { names: BTreeSet::new(), unnamed }
    }

    fn covers(&self, other: &Self) -> bool {
        other.names.difference(&self.names).count().saturating_add(other.unnamed) <= self.unnamed
    }

    fn merge(&mut self, other: &Self) {
        self.names.extend(other.names.iter().cloned());
        self.unnamed = self.unnamed.max(other.unnamed);
    }
}

impl Scope {
    /// Returns whether a person who approved this has also approved `attempt`, of the same command.
    pub fn covers(&self, attempt: &Self) -> bool {
        self.covers_rules(attempt)
            && self.covers_harm(attempt)
            && attempt.scripts.is_subset(&self.scripts)
    }

    /// Returns whether the command's words alone do not say what it runs.
    pub fn depends_on_content(&self) -> bool {
        !self.inputs.is_empty() || !self.scripts.is_empty()
    }

    /// The scope of a standing approval. Tomorrow's edits and commits have other names than
    /// today's, so of those it keeps only the number.
    pub(crate) fn for_good(mut self) -> Self {
        for (kind, extent) in &mut self.losses {
            if kind.is_project_work() {
                *extent = Extent::counted(extent.names.len().saturating_add(extent.unnamed));
            }
        }
        self
    }

    /// Returns whether the same rules ask about the same arguments.
    pub fn covers_rules(&self, other: &Self) -> bool {
        other.rules.iter().all(|(rule, arguments)| {
            self.rules.get(rule).is_some_and(|approved| arguments.is_subset(approved))
        })
    }

    /// Whether `other` runs no further statement and loses nothing more.
    pub(crate) fn covers_harm(&self, other: &Self) -> bool {
        other.inputs.is_subset(&self.inputs)
            && other.losses.iter().all(|(kind, extent)| {
                self.losses.get(kind).is_some_and(|approved| approved.covers(extent))
            })
    }

    /// Whether it is about files or commits that a check has looked at.
    pub(crate) fn names_its_losses(&self) -> bool {
        !self.losses.is_empty() && !self.losses.contains_key(&LossKind::Unknown)
    }

    /// The ids of the packs whose rules ask.
    pub(crate) fn packs(&self) -> BTreeSet<&str> {
        self.rules.keys().filter_map(|rule| rule.split('.').next()).collect()
    }

    pub(crate) fn add_rule(&mut self, rule: &str, arguments: &[impl AsRef<[u8]>]) {
        self.rules.entry(rule.to_owned()).or_default().insert(fingerprint(arguments));
    }

    pub(crate) fn add_loss(&mut self, kind: LossKind, extent: &Extent) {
        self.losses.entry(kind).or_default().merge(extent);
    }

    pub(crate) fn add_inputs(&mut self, fingerprints: &[String]) {
        self.inputs.extend(fingerprints.iter().cloned());
    }

    pub(crate) fn add_script(&mut self, content: &[u8]) {
        self.scripts.insert(fingerprint([content]));
    }

    /// Adds what another question about the same command is about.
    pub(crate) fn merge(&mut self, other: Self) {
        for (rule, arguments) in other.rules {
            self.rules.entry(rule).or_default().extend(arguments);
        }
        for (kind, extent) in &other.losses {
            self.add_loss(*kind, extent);
        }
        self.inputs.extend(other.inputs);
        self.scripts.extend(other.scripts);
    }
}
