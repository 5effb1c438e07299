//! The texts that make up a policy, in the order in which they apply.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::kept::KeptPolicy;
use super::loader::Loader;
use super::rights::{OwnRights, Rights};
use super::trust::{Approval, TrustStore, Untrusted};
use crate::digest::digest;
use crate::text::Text;
use crate::{Error, Grant, Options, Person, Verdict, WorkflowFile, workflow_paths};

/// A project keeps its policy under this name, in its root.
pub const PROJECT_FILE: &str = ".guard-ebpf.toml";
pub const MACHINE_FOLDER: &str = "/etc/guard-ebpf";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Policy,
    /// A TOML or YAML pack, or an agent's JSON permissions, by the file's extension.
    Pack,
    List(Verdict),
    Phases,
    /// A definition of phases that another invokes.
    Invoked,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    Machine,
    User,
    Project { trusted: bool },
    CommandLine,
}

/// A policy file with the files that it names, or a folder of packs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub origin: Origin,
    pub files: Vec<(Kind, Text)>,
    /// It is a version of a project's policy that has since been changed or removed.
    #[serde(default)]
    pub is_earlier: bool,
}

impl Layer {
    pub(crate) fn new(origin: Origin, files: Vec<(Kind, Text)>) -> Self {
        Self { origin, files, is_earlier: false }
    }

    /// The project whose policy it is.
    fn project(&self) -> Option<&Path> {
        self.path()?.parent().filter(|_| matches!(self.origin, Origin::Project { .. }))
    }

    /// Keeps it in force. What it loosened goes on only while no other version has taken its place.
    fn into_earlier(self, store: &TrustStore, present: Option<&Self>) -> Self {
        let is_pinned = self.path().is_some_and(|path| store.is_pinned(path, &self.digest()));
        let origin = Origin::Project { trusted: is_pinned && present.is_none() };
        Self { origin, is_earlier: true, ..self }
    }

    fn for_review(&self) -> Option<Untrusted> {
        let files =
            self.files.iter().map(|(_, text)| (text.path.clone(), text.content.to_string()));
        Some(Untrusted {
            path: self.path()?.to_owned(),
            digest: self.digest(),
            files: files.collect(),
        })
    }

    pub(crate) fn digest(&self) -> String {
        digest(self.files.iter().map(|(_, text)| text.content.as_bytes()))
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.files.first().map(|(_, text)| text.path.as_path())
    }
}

/// Which versions of a project's policy are read.
#[derive(Clone, Copy, PartialEq)]
enum Versions {
    All,
    Present,
    Kept,
}

/// Sources hold the text of every file of a policy, so that it compiles without the disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sources {
    options: Options,
    person: Person,
    pub(crate) layers: Vec<Layer>,
    pub(crate) approvals: Vec<Approval>,
    #[serde(default)]
    pub(crate) grants: Vec<Grant>,
    pub(crate) workflows: Vec<WorkflowFile>,
}

impl Sources {
    /// Returns the built-in packs alone.
    pub fn built_in(options: &Options, person: &Person) -> Self {
        let (options, person) = (options.clone(), person.clone());
        Self {
            options,
            person,
            layers: Vec::new(),
            approvals: Vec::new(),
            grants: Vec::new(),
            workflows: Vec::new(),
        }
    }

    /// Reads every file with the caller's own rights, which must be no more than the person's.
    pub fn read(options: &Options, person: &Person) -> Result<Self, Error> {
        Self::read_with(options, person, &OwnRights)
    }

    /// Reads each file with the rights of whoever named it.
    pub fn read_with(
        options: &Options,
        person: &Person,
        rights: &dyn Rights,
    ) -> Result<Self, Error> {
        Self::built_in(options, person).load(rights, Versions::All)
    }

    /// Reads as `read_with` does, but without the earlier versions of projects' policies.
    pub fn read_present(
        options: &Options,
        person: &Person,
        rights: &dyn Rights,
    ) -> Result<Self, Error> {
        Self::built_in(options, person).load(rights, Versions::Present)
    }

    /// Reads as `read_again_with` does, with the caller's own rights.
    pub fn read_again(&self) -> Result<Self, Error> {
        self.read_again_with(&OwnRights)
    }

    /// Reads the files anew. A project's file that was changed or removed without a person's
    /// `trust` stays in force as it was, and its new content can only add to that.
    pub fn read_again_with(&self, rights: &dyn Rights) -> Result<Self, Error> {
        self.load(rights, Versions::All)
    }

    /// Returns what is left when a project's file or the trust store is broken: all other layers,
    /// and the kept versions of the project's policy, with nothing trusted.
    pub fn read_without_project(&self, rights: &dyn Rights) -> Result<Self, Error> {
        self.load(rights, Versions::Kept)
    }

    fn load(&self, rights: &dyn Rights, versions: Versions) -> Result<Self, Error> {
        let (options, person) = (&self.options, &self.person);
        let (loader, mut fresh) = (Loader { person, rights }, Self::built_in(options, person));
        fresh.layers = loader.folders()?;
        let store = match versions {
            Versions::Kept => TrustStore::default(),
            _ => loader.as_user(&TrustStore::path(person), || TrustStore::read(person))?,
        };
        for project in &options.projects {
            let workflows = loader.as_user(project, || Ok(trusted_workflows(project, &store)))?;
            fresh.workflows.extend(workflows);
            fresh.layers.extend(self.project_layers(&loader, project, &store, versions)?);
        }
        fresh.layers.extend(loader.flags(options)?);
        fresh.grants = store.grants_for(&options.projects);
        fresh.approvals = store.approvals_for(&options.projects);
        Ok(fresh)
    }

    /// The earlier versions of a project's policy that stay in force, and the present one.
    fn project_layers(
        &self,
        loader: &Loader,
        project: &Path,
        store: &TrustStore,
        versions: Versions,
    ) -> Result<Vec<Layer>, Error> {
        let kept = if versions == Versions::Present { None } else { loader.kept(project)? };
        let is_from_memory = kept.is_none();
        // Where no copy could be stored, a running session still has its own.
        let in_force = self.layers.iter().filter(|layer| layer.project() == Some(project));
        let mut layers = kept.map_or_else(|| in_force.cloned().collect(), |kept| kept.layers);
        let present = match versions {
            Versions::Kept => None,
            _ => loader.project(project, store, &layers)?,
        };
        if let Some(present) = &present {
            let replaces_all =
                is_from_memory && present.origin == Origin::Project { trusted: true };
            layers.retain(|layer| !replaces_all && layer.files != present.files);
        }
        let earlier = layers.into_iter().map(|layer| layer.into_earlier(store, present.as_ref()));
        let mut layers: Vec<Layer> = earlier.chain(present.clone()).collect();
        // A later layer wins, and a trusted one must not switch off what another version added.
        layers.sort_by_key(|layer| layer.origin != Origin::Project { trusted: true });
        Ok(layers)
    }

    /// Stores the projects' present policies, so that the session cannot take them away from the
    /// next one. It needs the person's rights.
    pub fn keep(&self) -> Result<(), Error> {
        for layer in self.layers.iter().filter(|layer| !layer.is_earlier) {
            if let Some(project) = layer.project() {
                KeptPolicy::add(&self.person, project, layer)?;
            }
        }
        Ok(())
    }

    /// Drops what `keep` stored, after a project's last session, if the files still say the same.
    /// It needs the person's rights.
    pub fn drop_kept_if_unchanged(&self, project: &Path) -> Result<(), Error> {
        let loader = Loader { person: &self.person, rights: &OwnRights };
        // A policy that cannot be read has changed.
        let present = loader.project(project, &TrustStore::default(), &[]).unwrap_or(None);
        KeptPolicy::drop_if_same(&self.person, project, present.as_ref())
    }

    /// Returns the kept versions of a project's policy that differ from the one in these sources.
    pub fn differing_from(&self, kept: &KeptPolicy) -> Vec<Untrusted> {
        let is_present = |old: &&Layer| self.layers.iter().any(|now| now.files == old.files);
        kept.layers.iter().filter(|old| !is_present(old)).filter_map(Layer::for_review).collect()
    }

    /// Returns the path of each file that was read, once.
    pub fn files(&self) -> Vec<PathBuf> {
        let texts = self
            .layers
            .iter()
            .flat_map(|layer| &layer.files)
            .filter(|(_, text)| !text.is_built_in());
        let mut paths: Vec<PathBuf> = texts.map(|(_, text)| text.path.clone()).collect();
        let mut seen = std::collections::BTreeSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        paths
    }

    /// Returns the projects' files that can only tighten, because no person has pinned their
    /// content.
    pub fn untrusted(&self) -> Vec<Untrusted> {
        let waits = |layer: &&Layer| {
            layer.origin == Origin::Project { trusted: false } && !layer.is_earlier
        };
        self.layers.iter().filter(waits).filter_map(Layer::for_review).collect()
    }

    /// Returns whether a person has pinned all that the projects' files say, and no earlier version is in force.
    pub fn is_all_trusted(&self) -> bool {
        let waits =
            |layer: &Layer| layer.is_earlier || layer.origin == Origin::Project { trusted: false };
        !self.layers.iter().any(waits)
    }

    /// Returns these sources as they would be if the person's or a project's policy file had this
    /// content, and named the same files as now.
    pub fn with_policy(mut self, path: &Path, content: &str) -> Self {
        let file =
            (Kind::Policy, Text { path: path.to_owned(), content: content.to_owned().into() });
        let origin = if path.ends_with(PROJECT_FILE) {
            Origin::Project { trusted: false }
        } else {
            Origin::User
        };
        match self.layers.iter_mut().find(|layer| layer.path() == Some(path) && !layer.is_earlier) {
            Some(layer) => (layer.origin, layer.files[0]) = (origin, file),
            None => self.layers.push(Layer::new(origin, vec![file])),
        }
        self
    }

    /// Returns what a person would get after `trust`. It serves to describe a policy, never to
    /// enforce one.
    pub fn as_if_trusted(mut self) -> Self {
        self.layers.retain(|layer| !layer.is_earlier);
        for layer in &mut self.layers {
            if let Origin::Project { trusted } = &mut layer.origin {
                *trusted = true;
            }
        }
        self
    }

    /// Returns the options that the files were read for.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Returns whose policy it is.
    pub fn person(&self) -> &Person {
        &self.person
    }
}

/// Returns the workflows whose content is pinned. One that cannot be read grants nothing, so it is
/// no error.
fn trusted_workflows(project: &Path, store: &TrustStore) -> Vec<WorkflowFile> {
    let once_pinned = workflow_paths(project).into_iter().filter(|path| store.has_pin(path));
    let files = once_pinned.filter_map(|path| WorkflowFile::read(&path, project).ok());
    files.filter(|file| store.is_pinned(file.path(), &file.digest())).collect()
}
