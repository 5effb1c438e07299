//! Takes a session's changes back: first as a preview, and then for real.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use guard_sys::clock::timestamp;

use crate::catalog::{Catalog, RecordedSession};
use crate::error::{Error, Result};
use crate::git::{is_setting, name_in};
use crate::moment::{Moment, step_number};
use crate::path_state::Nanos;
use crate::plan::step::StepReversal;
use crate::plan::{Action, Planning, UndoPlan, UndoScope};
use crate::preview::UndoPreview;
use crate::report::git::pushes;
use crate::restore::RestoreOutcome;
use crate::review::Review;
use crate::timeline::{Difference, Timeline};

/// Chooses what an undo takes back.
#[derive(Clone, Debug, Default)]
pub struct UndoOptions {
    /// The session's id begins with this text. Without it the latest session is meant, as for
    /// [`ChangesOptions`](crate::ChangesOptions), or an earlier one if `to` lies before that.
    pub session: Option<String>,
    /// Only these files and folders are taken back, whoever changed them. An empty list means all.
    pub paths: Vec<PathBuf>,
    /// The undo goes back to this time, step or event of the log, and not to the session's start.
    pub to: Option<String>,
    /// Only the steps with these ids are taken back, and later ones are kept.
    pub steps: Vec<String>,
    /// What was changed only from outside the session is taken back too.
    pub all: bool,
    /// `HEAD`, branches, tags, the index and the stash stay as they are.
    pub files_only: bool,
}

/// Holds an undo that is ready to be previewed or carried out. Nothing is pruned from the store
/// while it exists.
pub struct Undo {
    planner: Planner,
    review: Review,
}

/// Says what an undo did.
pub struct UndoResult {
    /// The undo carried out this plan.
    pub preview: UndoPreview,
    /// It went as this says.
    pub outcome: RestoreOutcome,
    /// This many of the paths that a person would know are back.
    pub restored: usize,
    /// Going back to the step with this number takes the undo itself back. There is none if nothing
    /// was done, or if the history could not record it.
    pub way_back: Option<usize>,
    /// Everything that was asked for is back, and on the disk.
    pub is_complete: bool,
}

/// Makes a plan from the history as it is at the time.
struct Planner {
    session: RecordedSession,
    earlier_session: Option<String>,
    moment: Moment,
    /// The numbers of the only steps to take back.
    steps: BTreeSet<usize>,
    scope: UndoScope,
}

impl Undo {
    /// Finds the session and the moment to go back to.
    pub fn open(catalog: &Catalog, options: &UndoOptions) -> Result<Self> {
        let (session, moment, later) = choose(catalog, options)?;
        let steps: BTreeSet<usize> =
            options.steps.iter().map(|id| step_number(id)).collect::<Result<_>>()?;
        let moment = steps.first().copied().map_or(moment, Moment::Step);
        let paths = options.paths.iter().map(|path| catalog.absolute(path)).collect();
        session.owner.act(|| {
            let scope = UndoScope {
                moment: Nanos::MIN,
                paths,
                // Whoever names a step means it, whoever made it.
                all: options.all || !steps.is_empty(),
                files_only: options.files_only,
                changed_later: changed_by(&later)?,
            };
            let earlier_session = catalog.earlier_id(session);
            let planner =
                Planner { session: session.clone(), earlier_session, moment, steps, scope };
            Ok(Self { planner, review: Review::open(session)? })
        })?
    }

    /// Looks at the projects and says what the undo would do. It changes nothing in them.
    pub fn preview(&mut self) -> Result<UndoPreview> {
        let owner = self.review.owner().clone();
        owner.act(|| {
            let _turn = self.review.catch_up()?;
            self.planner.plan(&mut self.review)
        })?
    }

    /// Saves the present state and restores the earlier one. With `agreed`, it fails before it
    /// changes anything if it would have to do more than that preview says.
    pub fn carry_out(self, agreed: Option<&UndoPreview>) -> Result<UndoResult> {
        self.carry_out_after(agreed, || {})
    }

    /// Calls `before_restoring` between the last look at the projects and the first change.
    pub(crate) fn carry_out_after(
        mut self,
        agreed: Option<&UndoPreview>,
        before_restoring: impl FnOnce(),
    ) -> Result<UndoResult> {
        let owner = self.review.owner().clone();
        owner.act(|| {
            let turn = self.review.catch_up()?;
            let preview = self.planner.plan(&mut self.review)?;
            if agreed.is_some_and(|agreed| !preview.plan.is_within(&agreed.plan)) {
                return Err(Error::ChangedSincePreview);
            }
            before_restoring();
            let (outcome, way_back) = self.review.restore(&turn, &preview.plan)?;
            let is_done = outcome.failed.is_empty() && outcome.unsynced.is_none();
            Ok(UndoResult {
                restored: count_restored(&preview.plan, &outcome),
                is_complete: is_done && !preview.has_losses() && !self.review.is_damaged(),
                preview,
                outcome,
                way_back,
            })
        })?
    }
}

impl Planner {
    fn plan(&mut self, review: &mut Review) -> Result<UndoPreview> {
        let timeline = review.timeline()?;
        review.check_paths(&self.scope.paths, &timeline)?;
        let moment = self.moment.resolve(&timeline, self.session.wall_time())?;
        self.scope.moment = moment;
        let scope = &self.scope;
        let is_wanted =
            |path: &Path, is_gits: bool| scope.covers(path) && !(is_gits && scope.files_only);
        if let Some(last) = self.steps.last() {
            Moment::Step(*last).resolve(&timeline, self.session.wall_time())?;
        }
        let reversal = (!self.steps.is_empty())
            .then(|| StepReversal::new(&self.steps, is_wanted, &timeline, review))
            .transpose()?;
        let (zones, clock) = (review.zones(&timeline), &timeline.clock);
        let plan = match &reversal {
            Some(step) => UndoPlan::of_differences(Planning {
                scope,
                zones: &zones,
                differences: step.differences(),
            }),
            None => UndoPlan::new(&zones, scope),
        };
        let is_of_everything = scope.paths.is_empty() && self.steps.is_empty();
        Ok(UndoPreview {
            session: self.session.summary(),
            earlier_session: self.earlier_session.clone(),
            goal: (moment > clock.started()).then(|| timestamp(clock.wall(moment))),
            is_damaged: review.is_damaged(),
            is_running: review.is_running(),
            pushes: if is_of_everything { pushes(&zones, moment) } else { Vec::new() },
            steps: self.steps.iter().copied().collect(),
            plan,
        })
    }
}

/// Returns the session, the moment in it, and the later sessions that going back to it crosses.
fn choose<'a>(
    catalog: &'a Catalog,
    options: &UndoOptions,
) -> Result<(&'a RecordedSession, Moment, Vec<&'a RecordedSession>)> {
    let latest = catalog.choose(options.session.as_deref(), &options.paths)?;
    let Some(to) = &options.to else { return Ok((latest, Moment::Start, Vec::new())) };
    let highest = latest.clock()?.highest_wall();
    let moment = Moment::parse(to, latest.owner.uid, latest.wall_time(), highest)?;
    let (session, later) = match options.session {
        None => catalog.reaching_back(latest, &moment)?,
        Some(_) => (latest, Vec::new()),
    };
    Ok((session, moment, later))
}

fn changed_by(sessions: &[&RecordedSession]) -> Result<HashSet<PathBuf>> {
    let mut paths = HashSet::new();
    for session in sessions {
        let timeline = Timeline::new(session.stored.entries()?);
        let ours = timeline.differences_since(Nanos::MIN).filter(Difference::is_ours);
        paths.extend(ours.map(|difference| difference.path.to_owned()));
    }
    Ok(paths)
}

/// Counts what is back, without git's own bookkeeping.
fn count_restored(plan: &UndoPlan, outcome: &RestoreOutcome) -> usize {
    let is_known = |path: &Path, action: &Action| {
        action.git.as_ref().is_none_or(|git| {
            action.is_of_reference() || is_setting(name_in(git, path)) || path.ends_with("index")
        })
    };
    let known = plan.all_actions().filter(|(path, action)| is_known(path, action));
    known.filter(|(path, _)| !outcome.failed.contains_key(*path)).count()
}
