//! What keeps a path from being lost. The fence, the judge, undo and `check` all ask here.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::output::{OutputFolder, is_compiled};
use super::tools::{self, Kept};
use super::{Area, Workspace};
use crate::repo::Repos;

/// This says what becomes of a change to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// It runs, and nothing is kept: the path can be made again, or the person has opened it.
    Regenerable,
    /// It runs, is listed, and can be undone.
    Saved,
    /// It is refused.
    Refused,
}

impl Workspace {
    /// Returns the protection of a real path, as it is on the disk now.
    pub fn protection(&self, path: &Path) -> Protection {
        self.protection_with(path, path.symlink_metadata().ok().as_ref(), &mut self.repos())
    }

    /// As `protection`, for a caller that examines many paths.
    pub(crate) fn protection_with(
        &self,
        path: &Path,
        metadata: Option<&Metadata>,
        repos: &mut Repos,
    ) -> Protection {
        let map = self.map();
        match map.area(path) {
            Area::Protected | Area::Hidden | Area::Outside => Protection::Refused,
            Area::Writable if map.is_below_project(path) => Protection::Saved,
            Area::Disposable | Area::Writable => Protection::Regenerable,
            Area::Project(root) if self.in_output(path, root, repos) => Protection::Regenerable,
            Area::Project(_) | Area::Git(_) if self.is_uncovered(path) => {
                let is_output = metadata.is_some_and(|now| is_compiled(path, now, repos));
                if is_output || self.made_and_owns(path, metadata) {
                    Protection::Regenerable
                } else {
                    Protection::Refused
                }
            }
            Area::Project(_) | Area::Git(_) => Protection::Saved,
            Area::ToolState(_) if metadata.is_none() || self.made_and_owns(path, metadata) => {
                Protection::Regenerable
            }
            Area::ToolState(_) if self.kept(path, metadata).is_some() => Protection::Refused,
            Area::ToolState(_) if self.is_uncovered(path) => Protection::Refused,
            Area::ToolState(_) => Protection::Saved,
        }
    }

    /// Whether a file in a tool's folder may not even grow.
    pub(crate) fn is_unwritable(&self, path: &Path) -> bool {
        let kept = self.kept(path, path.symlink_metadata().ok().as_ref());
        matches!(kept, Some(Kept::Secret | Kept::Program))
            && self.protection(path) == Protection::Refused
    }

    /// Why an existing file in a tool's folder is not to be changed.
    fn kept(&self, path: &Path, metadata: Option<&Metadata>) -> Option<Kept> {
        let (map, metadata) = (self.map(), metadata.filter(|now| !now.is_dir())?);
        let Area::ToolState(folder) = map.area(path) else { return None };
        tools::kept(folder, path, metadata.mode(), metadata.len())
    }

    /// Returns whether a path lies in the folder of an agent, an editor or a toolchain.
    pub fn is_in_tool_folder(&self, path: &Path) -> bool {
        matches!(self.map().area(path), Area::ToolState(_))
    }

    /// Returns whether a path lies below the root of a project.
    pub fn is_in_project(&self, path: &Path) -> bool {
        matches!(self.map().area(path), Area::Project(root) if root != path)
    }

    /// Returns whether a path is part of a project's sources, as opposed to what git ignores as
    /// output.
    pub fn is_source(&self, path: &Path) -> bool {
        let (map, mut repos) = (self.map(), self.repos());
        let Area::Project(root) = map.area(path) else {
            return matches!(map.area(path), Area::Git(_));
        };
        self.output_around(path, root, &mut repos).is_none()
    }

    /// Whether a path below `root` is, or lies in, a folder that a build can make again.
    pub(crate) fn in_output(&self, path: &Path, root: &Path, repos: &mut Repos) -> bool {
        self.output_around(path, root, repos) == Some(OutputFolder::Proven)
    }

    fn made_and_owns(&self, path: &Path, metadata: Option<&Metadata>) -> bool {
        self.was_made(path) && metadata.is_some_and(|now| now.is_dir() || self.owns(path, now))
    }
}
