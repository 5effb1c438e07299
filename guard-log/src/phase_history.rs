//! A session's way through its phases, read back from the log.

use guard_policy::phase::Graph;
use guard_sys::text::{inert, shorten};
use jiff::Timestamp;
use serde::Serialize;

use crate::describe::{self, Wording};
use crate::error::Result;
use crate::filter::Filter;
use crate::reader::Log;
use crate::record::{Bytes, Kind, LogRecord};
use crate::selection::Selection;
use crate::session::LoggedSession;
use crate::stream::{Cursor, Stream};

/// Of one stay. The rest are only counted.
const MOST_REFUSALS_SHOWN: usize = 20;

/// Tells a session's way through its phases.
#[derive(Serialize)]
pub struct PhaseHistory {
    /// The session has this id.
    pub session: String,
    /// The session had these phases and transitions. The graph is empty once the log has pruned its
    /// first records.
    pub graph: Graph,
    /// The session stayed in these phases, in this order.
    pub stays: Vec<PhaseStay>,
    /// These are the sums for each phase of the graph.
    pub totals: Vec<PhaseTotal>,
}

/// Describes the time from one change of phase to the next.
#[derive(Serialize)]
pub struct PhaseStay {
    #[serde(skip)]
    record: u64,
    /// The session was in this phase. It is `None` after a person switched phases off.
    pub phase: Option<String>,
    /// This event led into the phase.
    pub event: Option<String>,
    /// This person made or approved the change.
    pub by: Option<String>,
    /// The stay began at this time.
    pub entered: Timestamp,
    /// It lasted this long.
    pub milliseconds: i64,
    /// The guard refused this many things during it.
    pub refusals: u64,
    /// These texts describe the first of them.
    pub refused: Vec<String>,
}

/// Sums up the stays in one phase.
#[derive(Serialize)]
pub struct PhaseTotal {
    /// The phase has this name.
    pub phase: String,
    /// The session entered it this often.
    pub visits: u64,
    /// The stays lasted this long together.
    pub milliseconds: i64,
    /// The guard refused this many things during them.
    pub refusals: u64,
}

impl PhaseHistory {
    /// Reads the histories of the selected sessions that had phases.
    pub fn all(selection: &Selection) -> Result<Vec<Self>> {
        let sessions = selection.sessions_in_period();
        sessions.filter_map(|(log, session)| Self::read(log, session).transpose()).collect()
    }

    fn read(log: &Log, session: &LoggedSession) -> Result<Option<Self>> {
        let records = |filter: Filter| {
            let filter = Filter { session: Some(session.id.clone()), ..filter };
            let mut stream = Stream::new(std::slice::from_ref(log), filter, Cursor::default(), 0);
            std::iter::from_fn(move || stream.take().transpose())
        };
        let (graph, stays, totals) = Default::default();
        let mut history = Self { session: session.id.clone(), graph, stays, totals };
        for found in records(Filter { kinds: vec![Kind::Phase], ..Filter::default() }) {
            history.add_change(found?.record);
        }
        if history.stays.is_empty() {
            return Ok(None);
        }
        let project = session.projects.first().map(Bytes::as_path);
        for found in records(Filter { refused: true, ..Filter::default() }) {
            history
                .add_refusal(&found?.record, Wording { project, user_name: describe::user_name });
        }
        // A stay goes on while its session waits.
        let is_running =
            !session.totals.ended && guard_sys::state::is_guarded(session.cgroup.as_path());
        history.add_up(if is_running { Timestamp::now() } else { session.totals.last_time });
        Ok(Some(history))
    }

    fn add_change(&mut self, record: LogRecord) {
        if record.verdict.is_some() {
            return;
        }
        if let Some(graph) = record.detail.graph {
            self.graph = *graph;
        }
        self.stays.push(PhaseStay {
            record: record.id,
            phase: record.detail.phase,
            event: record.detail.event,
            by: record.detail.by.map(describe::user_name),
            entered: record.time,
            milliseconds: 0,
            refusals: 0,
            refused: Vec::new(),
        });
    }

    fn add_refusal(&mut self, record: &LogRecord, wording: Wording) {
        let begun = self.stays.partition_point(|stay| stay.record < record.id);
        let Some(stay) = self.stays[..begun].last_mut() else { return };
        stay.refusals += 1;
        if stay.refused.len() < MOST_REFUSALS_SHOWN {
            let kind = if matches!(record.kind, Kind::Exec | Kind::Phase) {
                ""
            } else {
                record.kind.name()
            };
            let (subject, rule) = (shorten(&wording.subject(record), 200), record.rule.as_ref());
            let line = format!("{kind} {subject} ({})", rule.map(inert).unwrap_or_default());
            stay.refused.push(line.trim_start().to_owned());
        }
    }

    fn add_up(&mut self, mut end: Timestamp) {
        for stay in self.stays.iter_mut().rev() {
            stay.milliseconds = (end.as_millisecond() - stay.entered.as_millisecond()).max(0);
            end = stay.entered;
        }
        let total = |phase: &String| {
            let stays = self.stays.iter().filter(|stay| stay.phase.as_ref() == Some(phase));
            PhaseTotal {
                phase: phase.clone(),
                visits: stays.clone().count() as u64,
                milliseconds: stays.clone().map(|stay| stay.milliseconds).sum(),
                refusals: stays.map(|stay| stay.refusals).sum(),
            }
        };
        self.totals = self.graph.phases.iter().map(total).collect();
    }
}
