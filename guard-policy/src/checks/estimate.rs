//! Adds up what deleting or overwriting files would lose.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::loss::{ENOUGH, Loss};
use crate::bytes::{UNKNOWN, among, as_path, file_name, path_bytes};
use crate::checks::RuleInput;
use crate::checks::replaceable::is_replaceable;
use crate::context::Target;
use crate::repo::{Repo, Repos, blob_ids, folders};
use crate::walk::Walk;
use crate::workspace::output::{OutputFolder, is_output_file, looks_disposable};
use crate::workspace::{Area, Map};
use crate::{Effect, LedgerUpdate, LossKind, Place, PlaceKind, Protection, Workspace};

/// A delete of more entries than this, outside disposable places, is not examined further.
pub const MOST_VISITED: usize = 300_000;

const STASH: &str = "`git stash -u` takes these files away and keeps them.";

pub struct LossEstimate<'a> {
    input: &'a RuleInput<'a>,
    workspace: &'a Workspace,
    map: Arc<Map>,
    repos: Repos,
    lost: BTreeMap<LossKind, Vec<PathBuf>>,
    /// Project files that no session made.
    deleted: u32,
    visited: usize,
}

fn is_in_git_folder(path: &Path) -> bool {
    path.iter()
        .any(|name| name == ".git" || Path::new(name).extension().is_some_and(|end| end == "git"))
}

impl<'a> LossEstimate<'a> {
    pub fn new(input: &'a RuleInput<'a>) -> Self {
        let workspace = input.workspace;
        input.ledger.plan(LedgerUpdate::SettleOrigins);
        let (map, repos) = (workspace.map(), workspace.repos());
        Self { input, workspace, map, repos, lost: BTreeMap::new(), deleted: 0, visited: 0 }
    }

    pub fn add(&mut self, kind: LossKind, path: &Path) {
        let paths = self.lost.entry(kind).or_default();
        if paths.len() < ENOUGH && !paths.iter().any(|known| known == path) {
            paths.push(path.to_owned());
        }
    }

    /// Notes a loss that the file guard would refuse, so that an approval opens the path.
    fn ask_to_open(&mut self, kind: LossKind, path: &Path) {
        self.add(kind, path);
        self.input.effect(Effect::Opens(path.to_owned()));
    }

    /// Whether looking further cannot change the verdict.
    pub fn has_enough(&self) -> bool {
        self.lost.values().any(|paths| paths.len() >= ENOUGH)
    }

    /// The real path of an operand. `sweeping` says that not knowing it is itself a risk.
    pub fn locate(&mut self, word: &[u8], follow: bool, sweeping: bool) -> Option<PathBuf> {
        if follow && self.input.context.is_own_stream(word) {
            return None;
        }
        // An unknown word may be an absolute path, so the working folder says nothing about it.
        let is_open = word.contains(&UNKNOWN);
        let is_harmless =
            |path: &Path| looks_disposable(if is_open { as_path(word) } else { path });
        match self.input.context.target(word, follow) {
            Target::Real(path) => return Some(path),
            Target::Unknown(path) if sweeping && !is_harmless(&path) => {
                self.add(LossKind::Unknown, &path)
            }
            Target::Unknown(_) | Target::Private => {}
        }
        None
    }

    /// Changes a path without losing its content. In a session that is left to the file guard.
    pub fn reach(&mut self, path: &Path) {
        let is_stream = path.starts_with("/dev") || path.starts_with("/proc");
        if self.input.context.foresee && super::is_disk(path_bytes(path)) {
            return self.add(LossKind::Protected, path);
        } else if !self.input.context.foresee || is_stream {
            return;
        }
        let leads_to_place = || {
            self.map
                .places
                .iter()
                .any(|place| place.kind != PlaceKind::RunsAtLogin && place.path.starts_with(path))
        };
        let is_new = self.input.forecast.borrow().is_in_new_worktree(path);
        match self.map.area(path) {
            Area::Protected | Area::Hidden => self.add(LossKind::Protected, path),
            Area::Outside
                if !is_new && !leads_to_place() && !self.map.is_in_future_tool_folder(path) =>
            {
                self.add(LossKind::Outside, path)
            }
            Area::ToolState(_) if self.workspace.is_unwritable(path) => {
                self.ask_to_open(LossKind::Work, path)
            }
            _ => {}
        }
    }

    /// Deletes a path with all that is in it.
    pub fn remove(&mut self, path: &Path) {
        let Ok(metadata) = path.symlink_metadata() else { return self.reach(path) };
        if !metadata.is_dir() {
            return self.remove_entry(path, &metadata);
        }
        let map = self.map.clone();
        if self.workspace.is_own_history(path) {
            return self.input.effect(Effect::OpensOwnHistory(path.to_owned()));
        }
        if self.is_fixed(path) {
            return;
        }
        match map.area(path) {
            Area::Project(root) if !self.workspace.in_output(path, root, &mut self.repos) => {
                self.remove_project_folder(path);
            }
            Area::ToolState(_) => self.remove_tool_folder(path),
            Area::Git(git) => self.remove_git_part(path, git),
            _ => self.remove_moved(path),
        }
    }

    /// Whether a path may not leave its place, with the loss noted if so.
    pub fn is_fixed(&mut self, path: &Path) -> bool {
        let map = self.map.clone();
        let kept = |kind| match kind {
            PlaceKind::Protected | PlaceKind::Hidden => Some(LossKind::Protected),
            PlaceKind::ToolState => Some(LossKind::ToolState),
            _ => None,
        };
        let inner = map.below(path).filter_map(|place| {
            let root = map.is_project_root(&place.path).then_some(LossKind::Protected);
            Some((root.or(kept(place.kind))?, place.path.as_path()))
        });
        let holds_repository = |place: &&Place| map.nested_repository(&place.path).is_some();
        let own = match map.area(path) {
            Area::Protected if path.is_file() && self.workspace.is_own_history(path) => None,
            Area::Protected if map.nested_repository(path).is_some() => {
                self.ask_to_open(LossKind::History, path);
                return true;
            }
            Area::Project(_) if let Some(git) = map.below(path).find(holds_repository) => {
                self.add(LossKind::History, &git.path);
                self.input.effect(Effect::Opens(path.to_owned()));
                None
            }
            Area::Protected | Area::Hidden => Some(LossKind::Protected),
            Area::Outside => Some(LossKind::Outside),
            Area::ToolState(root)
                if root == path && path.is_dir() && !map.is_new_tool_folder(path) =>
            {
                Some(LossKind::ToolState)
            }
            _ => None,
        };
        let holds_home = map.home.starts_with(path).then_some(LossKind::Outside);
        let found = own.or(holds_home).map(|kind| (kind, path)).or_else(|| inner.max());
        let Some((kind, path)) = found else { return false };
        self.add(kind, path);
        true
    }

    /// Deletes one file, symlink or empty folder.
    pub fn remove_entry(&mut self, path: &Path, metadata: &Metadata) {
        let map = self.map.clone();
        match map.area(path) {
            Area::Protected if self.workspace.is_own_history(path) => {
                self.input.effect(Effect::OpensOwnHistory(path.to_owned()));
            }
            Area::Protected | Area::Hidden => self.add(LossKind::Protected, path),
            Area::Outside => self.add(LossKind::Outside, path),
            _ if metadata.is_dir() => {}
            Area::ToolState(_) => match self.protection(path, metadata) {
                Protection::Refused => self.ask_to_open(LossKind::Work, path),
                Protection::Saved if !self.workspace.was_moved(path) => self.deleted += 1,
                _ => self.remove_moved(path),
            },
            Area::Project(root) if !self.workspace.in_output(path, root, &mut self.repos) => {
                self.remove_project_file(path, metadata);
            }
            Area::Git(git) => self.remove_git_part(path, git),
            _ => self.remove_moved(path),
        }
    }

    /// Replaces a file's content.
    pub fn overwrite(&mut self, path: &Path) {
        let Ok(metadata) = path.symlink_metadata() else { return self.reach(path) };
        if metadata.file_type().is_block_device() {
            self.add(LossKind::Protected, path);
        } else if (metadata.is_file() || metadata.is_symlink()) && !path.starts_with("/proc") {
            let deleted = self.deleted;
            self.remove_entry(path, &metadata);
            self.deleted = deleted;
        }
    }

    /// Whether nothing at or below this folder can be a loss.
    pub fn is_free(&mut self, folder: &Path) -> bool {
        let map = self.map.clone();
        let disposable = match map.area(folder) {
            Area::Project(root) => self.workspace.in_output(folder, root, &mut self.repos),
            area => matches!(area, Area::Disposable | Area::Writable),
        };
        disposable
            && map.below(folder).all(|place| place.kind == PlaceKind::Disposable)
            && !map.home.starts_with(folder)
            && self.workspace.moved_into(folder).is_empty()
    }

    /// Counts a visit, and says whether the walk should go on.
    pub fn visit(&mut self, top: &Path) -> bool {
        self.visited += 1;
        if self.visited > MOST_VISITED {
            self.add(LossKind::Unknown, top);
        }
        self.visited <= MOST_VISITED && !self.has_enough()
    }

    fn remove_project_folder(&mut self, top: &Path) {
        let map = self.map.clone();
        let free = |kind| matches!(kind, PlaceKind::Disposable | PlaceKind::Writable);
        let exempt: Vec<_> = map.below(top).filter(|place| free(place.kind)).collect();
        let mut walk = Walk::below(top);
        while let Some(entry) = walk.next() {
            if !self.visit(top) {
                return;
            }
            let path = entry.path();
            let Ok(metadata) = entry.metadata() else { continue };
            if exempt.iter().any(|place| place.path == path) {
                walk.skip_contents();
            } else if !metadata.is_dir() {
                self.remove_project_file(path, &metadata);
            } else if self.workspace.output_folder(path, &mut self.repos)
                == Some(OutputFolder::Proven)
            {
                walk.skip_contents();
                self.remove_moved(path);
            }
        }
    }

    /// The person's files in a tool's folder are worth a question when a whole folder of them goes.
    fn remove_tool_folder(&mut self, top: &Path) {
        let mut entries = walkdir::WalkDir::new(top).into_iter();
        while let Some(entry) = entries.next().filter(|_| self.visit(top)) {
            let Some((metadata, entry)) =
                entry.ok().and_then(|entry| Some((entry.metadata().ok()?, entry)))
            else {
                continue;
            };
            if metadata.is_dir() && self.is_free(entry.path()) {
                entries.skip_current_dir();
            } else if metadata.is_file()
                && metadata.len() > 0
                && self.protection(entry.path(), &metadata) != Protection::Regenerable
            {
                self.add(LossKind::Work, entry.path());
            }
        }
        self.input.effect(Effect::Opens(top.to_owned()));
        self.remove_moved(top);
    }

    fn protection(&mut self, path: &Path, metadata: &Metadata) -> Protection {
        self.workspace.protection_with(path, Some(metadata), &mut self.repos)
    }

    /// Whether deleting a project file is everyday cleaning: it looks like output, and if it is
    /// the person's after all, undo has it.
    fn is_cleaning(&mut self, path: &Path, metadata: &Metadata) -> bool {
        if self.workspace.is_uncovered(path) {
            return self.protection(path, metadata) == Protection::Regenerable;
        }
        let (map, workspace) = (self.map.clone(), self.workspace);
        let is_in_scratch = matches!(map.area(path), Area::Project(root)
            if workspace.output_around(path, root, &mut self.repos).is_some());
        let repo = self.repos.around(path);
        let ignored = || repo.is_some_and(|repo| repo.ignores(path, false));
        // The files of a repository in such a folder are somebody's sources.
        let is_output =
            is_in_scratch && !workspace.was_moved(path) && ignored() && !is_in_git_folder(path);
        repo.is_none_or(|repo| repo.entry(path).is_none())
            && (is_output || is_output_file(path, metadata, ignored))
    }

    fn remove_project_file(&mut self, path: &Path, metadata: &Metadata) {
        let ledger = self.input.ledger;
        let made = self.workspace.was_made(path);
        let is_link_to_git = || file_name(path) == b".git" && folders::follow(path).is_some();
        if !(metadata.is_file() || metadata.is_symlink())
            || made && ledger.owns(path, metadata)
            || is_link_to_git()
        {
            return;
        }
        if self.is_cleaning(path, metadata) {
            return;
        }
        let repo = self.repos.around(path);
        let held = |repo: &Repo| {
            repo.is_unedited(path, metadata) || is_replaceable(ledger, repo, path, metadata)
        };
        let safe = match repo {
            Some(repo) => held(repo),
            None => metadata.len() == 0 || ledger.owns(path, metadata),
        };
        self.deleted += 1;
        if !safe && !metadata.is_symlink() && !self.is_renamed_copy(path, metadata) {
            self.add(LossKind::Work, path);
        }
    }

    /// Whether a project's index has the content of a file that a session moved.
    fn is_renamed_copy(&mut self, path: &Path, metadata: &Metadata) -> bool {
        if !self.workspace.was_moved(path) {
            return false;
        }
        let ids = blob_ids(path, metadata);
        self.input.policy.projects.iter().any(|root| {
            let repo = self.repos.around(&root.join(".git"));
            repo.is_some_and(|repo| ids.iter().any(|id| repo.index_has_blob(id)))
        })
    }

    /// The person's files stay theirs in a disposable place.
    fn remove_moved(&mut self, top: &Path) {
        for path in self.workspace.moved_into(top) {
            match path.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => self.remove_project_folder(&path),
                Ok(metadata) => self.remove_project_file(&path, &metadata),
                Err(_) => {}
            }
        }
    }

    fn remove_git_part(&mut self, path: &Path, git: &Path) {
        let first = path.strip_prefix(git).ok().and_then(|rest| rest.iter().next());
        let lasting = "index config hooks info lfs";
        let is_lock = path.extension().is_some_and(|extension| extension == "lock");
        if first.is_some_and(|name| among(name.as_encoded_bytes(), lasting))
            && !is_lock
            && !self.workspace.was_made(path)
        {
            self.add(LossKind::Work, path);
        }
    }

    /// For a command whose own deletes the file guard then need not count again.
    pub fn finish_deleting(self) -> Vec<Loss> {
        self.input.effect(Effect::DeletesJudged(self.deleted));
        self.finish()
    }

    /// Without the limit on how many files may go at once.
    pub fn finish_uncounted(mut self) -> Vec<Loss> {
        self.deleted = 0;
        self.finish()
    }

    /// An approved install replaces and removes the machine's files, but not whole trees such as
    /// /usr/lib, and nothing in the person's home folder.
    fn exempt_system_files(&mut self) {
        let is_minor = |path: &PathBuf| {
            !path.starts_with(&self.map.home) && (!path.is_dir() || path.iter().count() > 3)
        };
        if let Some(paths) = self.lost.get_mut(&LossKind::Outside)
            && paths.len() < ENOUGH
            && paths.iter().any(is_minor)
            && (self.input.is_unfenced)(self.input.context)
        {
            paths.retain(|path| !is_minor(path));
        }
    }

    pub fn finish(mut self) -> Vec<Loss> {
        self.exempt_system_files();
        let mut losses = Vec::new();
        if self.deleted > 0 {
            let earlier =
                [self.input.context.caller.recent_deletes(), self.input.forecast.borrow().deleted];
            let total = earlier.into_iter().fold(self.deleted, u32::saturating_add);
            let settings = self.input.policy.settings();
            // The least limit is known without reading the index.
            if total > settings.bulk_limit(|| 0)
                && let limit = self.workspace.bulk_limit(settings)
                && total > limit
            {
                let text = format!("{total} project files within a minute; the limit is {limit}");
                losses.push(Loss::counted(LossKind::Bulk, total as usize, &text));
            }
        }
        if self.lost.is_empty() {
            return losses;
        }
        let here =
            self.input.context.caller.resolve(self.input.context.cwd, true).unwrap_or_default();
        for (kind, paths) in &self.lost {
            if matches!(kind, LossKind::Outside | LossKind::ToolState) {
                for path in paths {
                    self.input.effect(Effect::Opens(path.clone()));
                }
            }
            let short = |path: &PathBuf| {
                let inside = path.strip_prefix(&here).ok().filter(|_| *kind == LossKind::Work);
                inside.unwrap_or(path).display().to_string().replace('\0', "…")
            };
            let is_stashable = |path: &PathBuf| {
                let is_taken =
                    |repo: &Repo| !repo.ignores(path, false) && repo.commit_of(b"HEAD").is_some();
                self.workspace.is_in_project(path) && self.repos.around(path).is_some_and(is_taken)
            };
            let advice =
                (*kind == LossKind::Work && paths.iter().all(is_stashable)).then_some(STASH);
            let listed = Loss::listing(
                *kind,
                kind.noun_for_paths(),
                &paths.iter().map(short).collect::<Vec<_>>(),
            );
            losses.extend(listed.into_iter().map(|loss| Loss { advice, ..loss }));
        }
        losses
    }
}
