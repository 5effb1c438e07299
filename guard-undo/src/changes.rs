//! Lists what a session changed, as a net result or step by step.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use guard_policy::secrets::KnownValues;
use guard_sys::clock::timestamp;
use guard_sys::text::inert;
use jiff::Timestamp;

use crate::catalog::{Catalog, SessionSummary};
use crate::diff::{DiffSides, FileDiff, known_values};
use crate::error::Result;
use crate::path_state::{Nanos, PathState};
use crate::report::git::{Push, pushes};
use crate::report::summary::{self, ChangeGroup};
use crate::report::{self, Line, Section};
use crate::review::Review;
use crate::timeline::{Difference, StepKind, Timeline};
use crate::zones::Zones;

/// Chooses the changes to list.
#[derive(Clone, Debug, Default)]
pub struct ChangesOptions {
    /// The session's id begins with this text. Without it, the latest session of the first path's
    /// project is meant, else that of the current project, else the latest of all.
    pub session: Option<String>,
    /// Only these files and folders are listed. An empty list means all.
    pub paths: Vec<PathBuf>,
}

/// Gives access to one session's changes. Nothing is pruned from the store while it exists.
pub struct Changes {
    /// The changes are those of this session.
    pub session: SessionSummary,
    /// The project's session before it has this id.
    pub earlier_session: Option<String>,
    /// Part of the history is lost, so changes may be missing.
    pub is_damaged: bool,
    paths: Vec<PathBuf>,
    review: Review,
    timeline: Timeline,
    secrets: OnceLock<KnownValues>,
}

/// Says what differs between a session's start and now.
#[derive(Debug)]
pub struct NetChanges {
    /// The worst news comes first.
    pub changes: Vec<ListedChange>,
    /// The session made these pushes. They are left out if only some paths were asked for.
    pub pushes: Vec<Push>,
    /// The history holds changes, even if they cancel each other out.
    pub has_history: bool,
    /// The history's last step has this number.
    pub last_step: usize,
}

/// Describes one change to a file, a folder or a git reference. Its texts are safe to show.
#[derive(Debug)]
pub struct ListedChange {
    /// The change began in the step with this number.
    pub step: Option<usize>,
    /// It began at this time.
    pub time: Option<Timestamp>,
    /// This word says what happened, such as `deleted` or `branch`.
    pub kind: &'static str,
    /// This path changed.
    pub path: PathBuf,
    /// A file that was moved came from here.
    pub from: Option<PathBuf>,
    /// This text names what changed, with a note if the kind alone does not say enough.
    pub description: String,
    /// This text says how a reference moved, or what else the change stands for.
    pub detail: Option<String>,
    /// These commands or people made the change, in this order.
    pub authors: Vec<String>,
    /// It is a change of a reference, the index or the stash, and not of a file.
    pub is_of_git: bool,
    /// The session had no part in it.
    pub is_from_outside: bool,
    /// The history holds what was there before.
    pub is_recoverable: bool,
    /// The file will run with the person's rights, as a git hook does.
    pub runs_as_you: bool,
    sides: Option<DiffSides>,
}

/// Describes one event in a session's history. Its texts are safe to show.
#[derive(Debug)]
pub enum ListedStep {
    /// One author made changes that were seen together.
    Changes {
        /// An undo can go back to just before the step with this number.
        number: usize,
        /// The step began at this time.
        time: Timestamp,
        /// This command or person made the changes.
        author: String,
        /// The list is never empty.
        changes: Vec<ListedChange>,
    },
    /// The projects were saved, before a risky command.
    Checkpoint {
        /// An undo can go back to the step with this number.
        number: usize,
        /// They were saved at this time.
        time: Timestamp,
        /// This text says why.
        label: String,
    },
    /// The session pushed.
    Push(Push),
}

impl Changes {
    /// Tells a person what `is_damaged` means.
    pub const DAMAGED: &str =
        "Part of this session's history is damaged, so some changes may be missing here.";

    /// Finds the session, and brings its history up to date unless it has ended.
    pub fn open(catalog: &Catalog, options: &ChangesOptions) -> Result<Self> {
        let session = catalog.choose(options.session.as_deref(), &options.paths)?;
        let paths: Vec<PathBuf> = options.paths.iter().map(|path| catalog.absolute(path)).collect();
        session.owner.act(|| {
            let mut review = Review::open(session)?;
            if !review.has_ended() || review.is_damaged() {
                review.catch_up()?;
            }
            let timeline = review.timeline()?;
            review.check_paths(&paths, &timeline)?;
            Ok(Self {
                session: session.summary(),
                earlier_session: catalog.earlier_id(session),
                is_damaged: review.is_damaged(),
                paths,
                review,
                timeline,
                secrets: OnceLock::new(),
            })
        })?
    }

    /// Lists what differs from the session's start.
    pub fn net(&self) -> Result<NetChanges> {
        self.as_owner(|| {
            let zones = self.review.zones(&self.timeline);
            NetChanges {
                changes: self.list(self.timeline.news_since(Nanos::MIN), &zones),
                pushes: self.pushes(&zones),
                has_history: !self.timeline.paths.is_empty(),
                last_step: self.timeline.steps.len(),
            }
        })
    }

    /// Sums up what differs from the session's start.
    pub fn groups(&self) -> Result<Vec<ChangeGroup>> {
        self.as_owner(|| {
            summary::groups(&self.review.zones(&self.timeline), self.session.main_project())
        })
    }

    /// Lists every step, checkpoint and push, in order of time.
    pub fn steps(&self) -> Result<Vec<ListedStep>> {
        self.as_owner(|| {
            let zones = self.review.zones(&self.timeline);
            let mut pushes = self.pushes(&zones).into_iter().peekable();
            let mut steps = Vec::new();
            for (number, step, differences) in self.timeline.differences_by_step() {
                while let Some(push) = pushes.next_if(|push| push.journal_time < step.time) {
                    steps.push(ListedStep::Push(push));
                }
                let time = self.wall_time(step.time);
                match &step.kind {
                    StepKind::Checkpoint(label) => {
                        steps.push(ListedStep::Checkpoint { number, time, label: inert(label) });
                    }
                    StepKind::Changes(author) => {
                        let changes = self.list(differences.into_iter(), &zones);
                        if !changes.is_empty() {
                            let author = inert(self.timeline.name_of(*author));
                            steps.push(ListedStep::Changes { number, time, author, changes });
                        }
                    }
                }
            }
            steps.extend(pushes.map(ListedStep::Push));
            steps
        })
    }

    /// Compares a file's content before and after a change. Returns `None` if that is the same.
    pub fn diff(&self, change: &ListedChange) -> Result<Option<FileDiff>> {
        let Some(sides) = &change.sides else { return Ok(None) };
        let learn = || known_values(&self.session.projects, &self.timeline, &self.review);
        self.as_owner(|| sides.compare(&self.review, self.secrets.get_or_init(learn)))
    }

    fn as_owner<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        Ok(self.review.owner().act(work)?)
    }

    fn wall_time(&self, time: Nanos) -> Timestamp {
        timestamp(self.timeline.clock.wall(time))
    }

    fn pushes(&self, zones: &Zones) -> Vec<Push> {
        if self.paths.is_empty() { pushes(zones, Nanos::MIN) } else { Vec::new() }
    }

    fn list<'a>(
        &self,
        differences: impl Iterator<Item = Difference<'a>>,
        zones: &Zones<'a>,
    ) -> Vec<ListedChange> {
        let wants_all = self.paths.is_empty();
        let is_wanted = |path: &Path| self.paths.iter().any(|given| path.starts_with(given));
        let mut lines = report::lines(differences, zones, wants_all);
        lines.retain(|line| {
            wants_all || is_wanted(line.difference.path) || line.from.is_some_and(is_wanted)
        });
        lines.iter().map(|line| self.describe(line)).collect()
    }

    fn describe(&self, line: &Line) -> ListedChange {
        let difference = &line.difference;
        let first = difference.changes.first();
        let name_of = |author| inert(self.timeline.name_of(author));
        let mut authors: Vec<String> = difference.authors().into_iter().map(name_of).collect();
        authors.dedup();
        ListedChange {
            step: first.map(|change| change.step),
            time: first.map(|change| self.wall_time(change.time)),
            kind: line.word(),
            path: difference.path.to_owned(),
            from: line.from.map(Path::to_owned),
            description: line.name_and_note(self.session.main_project()),
            detail: line.label.as_ref().map(|label| &label.text).or(line.folded.as_ref()).cloned(),
            authors,
            is_of_git: line.label.is_some(),
            is_from_outside: !difference.is_ours() && !difference.is_unsure(),
            is_recoverable: difference.then.and_then(PathState::uncovered).is_none(),
            runs_as_you: line.section == Section::RunsLater,
            sides: DiffSides::of(line),
        }
    }
}
