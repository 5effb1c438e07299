//! Reads every file that makes up a policy. Nothing else in loading a policy touches the disk.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::kept::KeptPolicy;
use super::layer::LayerFile;
use super::rights::{Reader, Rights, read_as};
use super::sources::{Kind, Layer, MACHINE_FOLDER, Origin, PROJECT_FILE};
use super::trust::TrustStore;
use crate::bytes::real_path;
use crate::options::expand;
use crate::phase::Definition;
use crate::text::Text;
use crate::{Error, Options, Person, Verdict};

/// Reads layers, each file with the rights of whoever named it.
pub struct Loader<'a> {
    pub person: &'a Person,
    pub rights: &'a dyn Rights,
}

impl Loader<'_> {
    /// Runs `work`, which reads the person's files at `path`, with the person's rights.
    pub fn as_user<T: Send>(
        &self,
        path: &Path,
        work: impl Fn() -> Result<T, Error> + Sync,
    ) -> Result<T, Error> {
        Ok(read_as(self.rights, Reader::User, path, work)?.0)
    }

    /// The machine's layers, and then the user's.
    pub fn folders(&self) -> Result<Vec<Layer>, Error> {
        let mut layers = self.folder(Origin::Machine, Reader::Root, Path::new(MACHINE_FOLDER))?;
        layers.extend(self.folder(Origin::User, Reader::User, &self.person.config_folder())?);
        Ok(layers)
    }

    fn folder(&self, origin: Origin, named: Reader, folder: &Path) -> Result<Vec<Layer>, Error> {
        let (packs, mut layers) = (folder.join("packs"), Vec::new());
        let (paths, lister) = read_as(self.rights, named, &packs, || pack_files(&packs))?;
        for path in paths {
            let (text, _) = read_as(self.rights, lister, &path, || Text::read(&path))?;
            layers.push(Layer::new(origin, vec![(Kind::Pack, text)]));
        }
        let path = folder.join("policy.toml");
        if let (Some(text), reader) =
            read_as(self.rights, named, &path, || Text::read_if_present(&path))?
        {
            layers.push(self.layer(origin, text, reader, &[])?);
        }
        Ok(layers)
    }

    /// The layers that the flags, or a configured cgroup's settings, name.
    pub fn flags(&self, options: &Options) -> Result<Vec<Layer>, Error> {
        let (named, mut layers) = (self.rights.of_flags(), Vec::new());
        let read = |path: &Path| read_as(self.rights, named, path, || Text::read(path));
        for path in &options.policy_files {
            let (text, reader) = read(path)?;
            layers.push(self.layer(Origin::CommandLine, text, reader, &[])?);
        }
        let lists = [(Verdict::Deny, &options.deny_lists), (Verdict::Allow, &options.allow_lists)];
        for (verdict, paths) in lists {
            for path in paths {
                let files = vec![(Kind::List(verdict), read(path)?.0)];
                layers.push(Layer::new(Origin::CommandLine, files));
            }
        }
        if let Some(name) = &options.phases {
            let (text, reader) = read_as(self.rights, named, name, || Definition::find(name))?;
            let files = with_invoked(text, &mut |path| {
                Ok(read_as(self.rights, reader, path, || Text::read_if_present(path))?.0)
            })?;
            layers.push(Layer::new(Origin::CommandLine, files));
        }
        Ok(layers)
    }

    /// The versions of a project's policy that are kept from earlier sessions.
    pub fn kept(&self, project: &Path) -> Result<Option<KeptPolicy>, Error> {
        let person = self.person;
        self.as_user(project, || KeptPolicy::read(person, project))
    }

    /// A project's policy as it is now. A file that it names and that is gone comes from `kept`.
    pub fn project(
        &self,
        project: &Path,
        store: &TrustStore,
        kept: &[Layer],
    ) -> Result<Option<Layer>, Error> {
        let path = project.join(PROJECT_FILE);
        let Some(text) = self.as_user(&path, || Text::read_if_present(&path))? else {
            return Ok(None);
        };
        let mut layer = self.layer(Origin::Project { trusted: false }, text, Reader::User, kept)?;
        layer.origin = Origin::Project { trusted: store.is_pinned(&path, &layer.digest()) };
        Ok(Some(layer))
    }

    /// A policy file that was read with the rights of `reader`, with the files that it names.
    fn layer(
        &self,
        origin: Origin,
        text: Text,
        reader: Reader,
        kept: &[Layer],
    ) -> Result<Layer, Error> {
        let is_pack = || Ok::<_, Error>(text.toml::<toml::Table>()?.contains_key("id"));
        if text.has_extension(&["yaml", "yml", "json"])
            || (origin == Origin::CommandLine && is_pack()?)
        {
            return Ok(Layer::new(origin, vec![(Kind::Pack, text)]));
        }
        let file: LayerFile = text.toml()?;
        let folder = text.path.parent().unwrap_or(Path::new("/"));
        let named = [
            (Kind::Phases, file.phases.as_slice()),
            (Kind::Pack, &file.include),
            (Kind::List(Verdict::Deny), &file.lists.deny_files),
            (Kind::List(Verdict::Ask), &file.lists.ask_files),
            (Kind::List(Verdict::Allow), &file.lists.allow_files),
        ];
        let named = named.iter().flat_map(|(kind, all)| all.iter().map(|name| (*kind, name)));
        let mut files = vec![(Kind::Policy, text.clone())];
        for (kind, name) in named {
            let template = Definition::template(Path::new(name.get_ref()));
            if let Some(template) = template.filter(|_| kind == Kind::Phases) {
                files.push((kind, template));
                continue;
            }
            let path = expand(name.get_ref(), folder, self.person);
            let fail = |path: &Path, why: &str| {
                text.error(name.span().start, format!("{} {why}", path.display()))
            };
            let mut read = |path: &Path| {
                let (present, _) = read_as(self.rights, reader, path, || {
                    // An error quotes the file, which would show an agent what is hidden from it.
                    if matches!(origin, Origin::Project { .. })
                        && !real_path(path, true).starts_with(folder)
                    {
                        return Err(fail(path, "is outside the project"));
                    }
                    Text::read_if_present(path)
                })?;
                let copies = kept.iter().flat_map(|layer| &layer.files).map(|(_, copy)| copy);
                Ok(present.or_else(|| copies.rev().find(|copy| copy.path == path).cloned()))
            };
            let found = read(&path)?.ok_or_else(|| fail(&path, "does not exist"))?;
            if kind == Kind::Phases {
                files.extend(with_invoked(found, &mut read)?);
            } else {
                files.push((kind, found));
            }
        }
        Ok(Layer::new(origin, files))
    }
}

/// A definition of phases, with those that it invokes.
fn with_invoked(
    text: Text,
    read: &mut dyn FnMut(&Path) -> Result<Option<Text>, Error>,
) -> Result<Vec<(Kind, Text)>, Error> {
    let invoked = Definition::parse(text.clone(), read)?.invoked;
    let invoked = invoked.into_iter().map(|text| (Kind::Invoked, text));
    Ok(std::iter::once((Kind::Phases, text)).chain(invoked).collect())
}

/// In the order in which they apply.
fn pack_files(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries.map_err(|error| Error::file(folder, error))?,
    };
    let mut paths = Vec::new();
    for entry in entries {
        let path = entry.map_err(|error| Error::file(folder, error))?.path();
        let extension = path.extension().and_then(|extension| extension.to_str());
        if matches!(extension, Some("toml" | "yaml" | "yml" | "json")) {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}
