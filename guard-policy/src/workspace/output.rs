//! Build output: what a build can make again.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::defaults::DEFAULTS;
use super::{Area, Place, PlaceKind, Workspace};
use crate::bytes::{file_name, read_start};
use crate::repo::{Repos, folders};
use crate::walk::Walk;

/// The search for build output stops after this many folders.
const MOST_FOLDERS: usize = 200_000;
const CACHE_TAG: &str = "CACHEDIR.TAG";

/// A folder that git ignores, and that looks like build output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OutputFolder {
    /// Only its name says so, as with `tmp` or `out`. It may hold the person's data.
    Named,
    /// Something in it or beside it shows which tool makes it.
    Proven,
}

impl Workspace {
    /// Returns whether git ignores the folder, and its name or evidence shows it to be output. It
    /// need not exist yet.
    pub fn is_build_output(&self, folder: &Path) -> bool {
        self.output_place(folder).is_some()
    }

    /// Returns the place that a folder in a project is, if it is output.
    pub fn output_place(&self, folder: &Path) -> Option<Place> {
        let is_inside = matches!(self.map().area(folder), Area::Project(root) if root != folder);
        let output = is_inside.then(|| self.output_folder(folder, &mut self.repos()))??;
        Some(place(folder.to_owned(), output))
    }

    /// Walks the projects.
    pub fn find_build_output(&self) -> Vec<Place> {
        let (map, mut repos, mut found) = (self.map(), self.repos(), Vec::new());
        let roots = map.places.iter().filter(|place| place.kind == PlaceKind::Project);
        let mut entered = 0;
        for root in roots.rev() {
            let mut walk = Walk::below(&root.path);
            while let Some(entry) = walk.next() {
                let path = entry.path();
                if !entry.file_type().is_dir()
                    || entry.file_name() == ".git"
                    || !matches!(map.area(path), Area::Project(root) if root != path)
                {
                    walk.skip_contents();
                    continue;
                }
                let output = self.output_folder(path, &mut repos);
                if let Some(output) = output {
                    found.push(place(path.to_owned(), output));
                }
                if output == Some(OutputFolder::Proven) || entered >= MOST_FOLDERS {
                    walk.skip_contents();
                } else {
                    entered += 1;
                }
            }
        }
        found
    }

    pub(crate) fn output_folder(&self, folder: &Path, repos: &mut Repos) -> Option<OutputFolder> {
        // A file that a session put into the person's folder, or beside it, proves nothing.
        let proves =
            |file: PathBuf| file.exists() && (!self.was_made(&file) || self.was_made(folder));
        let is_proven = DEFAULTS.certain_output_folders.has(file_name(folder))
            || proves(folder.join(CACHE_TAG))
            || DEFAULTS.names_output(folder) && DEFAULTS.evidence_for(folder).any(proves);
        let was_moved = || self.lock_ledger().entries.get(folder).is_some_and(|entry| entry.moved);
        if !is_proven && !DEFAULTS.names_output(folder) || was_moved() {
            return None;
        }
        let is_ignored = repos.around(folder).map_or(is_proven, |repo| repo.ignores_all_of(folder));
        // A checkout under such a name is still a checkout.
        let is_proven = is_proven && folders::at(folder).is_none();
        is_ignored.then_some(if is_proven { OutputFolder::Proven } else { OutputFolder::Named })
    }

    /// The surest of the output folders that a path below `root` is, or lies in.
    pub(crate) fn output_around(
        &self,
        path: &Path,
        root: &Path,
        repos: &mut Repos,
    ) -> Option<OutputFolder> {
        let above = path.ancestors().take_while(|folder| *folder != root);
        let folders = above.filter(|folder| *folder != path || !path.is_file());
        folders.filter_map(|folder| self.output_folder(folder, repos)).max()
    }
}

fn place(folder: PathBuf, output: OutputFolder) -> Place {
    match output {
        OutputFolder::Named => Place::new(folder, PlaceKind::Scratch),
        OutputFolder::Proven => Place::new(folder, PlaceKind::Disposable),
    }
}

/// Returns the folder that a new file of this name may prove to be build output.
pub fn folder_proven_by(file: &Path) -> Option<&Path> {
    let folder = file.parent()?;
    let proves = file.ends_with(CACHE_TAG)
        || DEFAULTS.names_output(folder) && DEFAULTS.is_evidence_inside(file_name(file));
    proves.then_some(folder)
}

fn starts_as_program(path: &Path) -> bool {
    read_start(path, 4).is_ok_and(|start| start == b"\x7fELF")
}

/// Whether git ignores the file, and its content shows that a compiler or a linker wrote it.
pub fn is_compiled(path: &Path, metadata: &Metadata, repos: &mut Repos) -> bool {
    let is_library = || read_start(path, 8).is_ok_and(|start| start == b"!<arch>\n");
    metadata.is_file()
        && (starts_as_program(path) || is_library())
        && repos.around(path).is_some_and(|repo| repo.ignores(path, false))
}

/// For a file that git does not track.
pub fn is_output_file(path: &Path, metadata: &Metadata, ignored: impl FnOnce() -> bool) -> bool {
    let name = file_name(path);
    let is_program = || metadata.mode() & 0o111 != 0 && starts_as_program(path);
    DEFAULTS.certain_output_files.has(name)
        || path.iter().any(|name| DEFAULTS.certain_output_folders.has(name.as_encoded_bytes()))
        || (DEFAULTS.output_files.has(name) || is_program()) && ignored()
}

/// By its names alone, for a path that cannot be examined.
pub fn looks_disposable(path: &Path) -> bool {
    let system = ["/bin", "/usr", "/lib"].iter().any(|folder| path.starts_with(folder));
    !system
        && path.ancestors().any(|folder| DEFAULTS.names_output(folder) || folder.ends_with("cache"))
}

/// Returns whether a file of this name in a project makes other programs run commands.
pub fn runs_later(path: &Path) -> bool {
    DEFAULTS.runs_later.has_end_of(path)
}
