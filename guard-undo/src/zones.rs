//! Tells a project's files from git's own and from tools' state. Each is listed and undone by
//! rules of its own.

use std::collections::HashSet;
use std::path::Path;

use crate::known::Known;
use crate::objects::Objects;
use crate::path_state::{Body, PathState};
use crate::timeline::Timeline;
use crate::tools::Region;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone<'a> {
    Project,
    /// This is the innermost git folder that is the path, or holds it.
    Git(&'a Path),
    /// The path lies in this tool's folder.
    Tool(&'a Path),
    /// A folder such as `~`, which is looked at only for the tools' places in it.
    Holder,
}

/// One session's history, as listing and planning need it.
pub struct Zones<'a> {
    pub known: &'a Known,
    pub timeline: &'a Timeline,
    pub objects: &'a Objects,
    /// Every path that was a git folder at some time.
    repositories: HashSet<&'a Path>,
}

impl<'a> Zones<'a> {
    pub fn new(known: &'a Known, timeline: &'a Timeline, objects: &'a Objects) -> Self {
        let is_repository = |state: &PathState| state.body == Body::Repository;
        let earlier = timeline.paths.iter().filter(|(_, changes)| {
            changes
                .iter()
                .flat_map(|change| change.before.iter().chain(&change.after))
                .any(is_repository)
        });
        let repositories = earlier.map(|(path, _)| path).chain(&known.repositories);
        Self {
            known,
            timeline,
            objects,
            repositories: repositories.map(|path| path.as_path()).collect(),
        }
    }

    pub fn of(&self, path: &Path) -> Zone<'a> {
        match self.known.regions.of(path) {
            Region::Tool(folder) => Zone::Tool(folder),
            Region::Elsewhere => Zone::Holder,
            Region::Project => {
                self.repositories_around(path).next().map_or(Zone::Project, Zone::Git)
            }
        }
    }

    /// The git folders that are the path or hold it, innermost first.
    pub fn repositories_around(&self, path: &Path) -> impl Iterator<Item = &'a Path> {
        path.ancestors().filter_map(|above| self.repositories.get(above).copied())
    }

    /// Whether a git folder is only the part of a repository that a linked worktree has to itself.
    pub fn is_linked_worktree(&self, git: &Path) -> bool {
        let common =
            git.parent().filter(|above| above.ends_with("worktrees")).and_then(Path::parent);
        common.is_some_and(|common| self.repositories.contains(common))
    }
}
