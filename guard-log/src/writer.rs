//! The controller's end of the log, and the thread behind it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use guard_protocol::event::{Event, Observer, SessionInfo};
use rustc_hash::FxHashMap;

use crate::backlog::Backlog;
use crate::files::Locations;
use crate::intake::Intake;
use crate::journald::{Journald, JournaldMessage};
use crate::queue::{Batch, Queue};
use crate::record::Kind;
use crate::retention::Retention;
use crate::session::LoggedSession;
use crate::store::{Head, Store};

/// The longest that the journal lags behind everyday records. Others get a head at once.
const HEAD_INTERVAL: Duration = Duration::from_secs(10);
/// The waits before another try at a failed disk or journal double from the first to the last.
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(5);
const JOURNAL_GAP: &str = "the journal did not take them; this log has them";

/// Stores the events that it observes, on a thread of its own.
pub struct Writer {
    queue: Arc<Queue>,
}

impl Writer {
    /// Starts the thread, which opens nothing until the first event. Call it as root: the thread
    /// inherits the caller's rights.
    pub fn start(retention: Retention) -> Self {
        Self::start_at(Locations::default(), retention)
    }

    /// Works as `start` does, with the files in other places.
    pub fn start_at(locations: Locations, retention: Retention) -> Self {
        let queue = Arc::new(Queue::default());
        let thread = WriterThread {
            queue: Arc::clone(&queue),
            journal: Journald::new(locations.journal_socket.clone()),
            locations,
            retention,
            intake: Intake::default(),
            users: FxHashMap::default(),
        };
        if let Err(error) = std::thread::Builder::new().name("log".into()).spawn(|| thread.run()) {
            // Without the thread the queue fills, and `lost` shows that.
            log::debug!("the log's thread cannot start: {error}");
        }
        Self { queue }
    }

    /// Counts the events that this controller could not store or could not give to the journal.
    pub fn lost(&self) -> u64 {
        self.queue.lost.load(Ordering::Relaxed)
    }

    /// Waits until all events so far are on the disk or accounted for, or the time is up.
    pub fn flush(&self, timeout: Duration) {
        self.queue.flush(timeout);
    }
}

impl Observer for Writer {
    fn observe(&self, event: &Event) {
        self.queue.push(event);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.queue.close();
    }
}

struct WriterThread {
    queue: Arc<Queue>,
    locations: Locations,
    retention: Retention,
    intake: Intake,
    journal: Journald,
    users: FxHashMap<u32, UserLog>,
}

struct UserLog {
    store: Store,
    backlog: Backlog,
    /// The head that the journal has yet to get, and when it is due.
    head: Option<(Head, Instant)>,
    /// Whether the database has grown since it was last found within its limits.
    may_need_pruning: bool,
    /// Whether a backlog that was handed over may be waiting.
    may_have_leftovers: bool,
}

impl WriterThread {
    fn run(mut self) {
        let (mut wake, mut retry) = (None, FIRST_RETRY);
        loop {
            let batch = self.queue.take(wake);
            let (flush, last) = (batch.flush, batch.last);
            self.accept(batch);
            self.journal.send();
            self.write(flush.is_some() || last);
            if flush.is_some() || last {
                self.settle();
            }
            if let Some(number) = flush {
                self.queue.finish_flush(number);
            }
            if last {
                return;
            }

            let now = Instant::now();
            let users = || self.users.values();
            let behind =
                self.journal.is_behind() || users().any(|user| !user.backlog.records.is_empty());
            retry = if behind { LAST_RETRY.min(retry * 2) } else { FIRST_RETRY / 2 };
            let heads = users().filter_map(|user| Some(user.head.as_ref()?.1));
            let pruning = users().any(|user| user.may_need_pruning).then_some(now);
            wake = heads.chain(behind.then_some(now + retry)).chain(pruning).min();
        }
    }

    fn backlog(&mut self, session: &SessionInfo) -> &mut Backlog {
        let uid = session.account.uid;
        let user = self.users.entry(uid).or_insert_with(|| UserLog {
            store: Store::new(self.locations.folder(uid), uid),
            backlog: Backlog::default(),
            head: None,
            may_need_pruning: false,
            may_have_leftovers: true,
        });
        if std::mem::take(&mut user.may_have_leftovers) {
            user.backlog.take_over(&self.locations.backlogs, uid);
        }
        if !user.backlog.sessions.contains_key(&session.id) {
            user.backlog.sessions.insert(session.id.clone(), LoggedSession::of(session));
        }
        &mut user.backlog
    }

    fn accept(&mut self, batch: Batch) {
        // Where each of this batch's execs lies in its user's backlog.
        let mut execs = FxHashMap::default();
        for event in &batch.events {
            let Some(record) = self.intake.record(event) else { continue };
            let command = (event.session.id.as_str(), record.command);
            let records = &mut self.backlog(&event.session).records;
            if record.kind == Kind::Exit
                && let Some(exec) = execs.remove(&command).and_then(|at: usize| records.get_mut(at))
            {
                exec.join_exit(&record);
                continue;
            }
            if record.kind == Kind::Exec && record.is_routine() {
                execs.insert(command, records.len());
            }
            records.push(record);
        }
        for (session, count) in batch.dropped {
            self.backlog(&session).add_gap(
                &session.id,
                count,
                "they came faster than the log was written",
            );
        }
    }

    fn write(&mut self, all_heads: bool) {
        for (uid, user) in &mut self.users {
            let lost = user.store_backlog(*uid, &mut self.journal);
            self.queue.lost.fetch_add(lost, Ordering::Relaxed);
            user.prune(*uid, &self.retention, &mut self.journal);
            if let Some((head, _)) =
                user.head.take_if(|(_, due)| all_heads || *due <= Instant::now())
            {
                self.journal.add(JournaldMessage::of_head(*uid, &head));
            }
        }
        self.note_journal_losses();
    }

    fn note_journal_losses(&mut self) {
        self.queue.lost.fetch_add(self.journal.lost.len() as u64, Ordering::Relaxed);
        for (uid, session) in self.journal.lost.drain(..) {
            if let Some(user) = self.users.get_mut(&uid) {
                user.backlog.add_gap(&session, 1, JOURNAL_GAP);
            }
        }
    }

    /// The process may end after a flush, so nothing must be left in its memory alone.
    fn settle(&mut self) {
        let patience = Instant::now() + Duration::from_millis(200);
        while self.journal.is_behind() && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(2));
            self.journal.send();
        }
        self.journal.give_up_beyond(0);
        if !self.journal.lost.is_empty() {
            self.note_journal_losses();
            self.write(true);
        }
        for (uid, user) in
            self.users.iter_mut().filter(|(_, user)| !user.backlog.records.is_empty())
        {
            user.may_have_leftovers =
                user.backlog.hand_over(&self.locations.backlogs, *uid).is_ok();
        }
    }
}

impl UserLog {
    /// Returns how many records were lost.
    fn store_backlog(&mut self, uid: u32, journal: &mut Journald) -> u64 {
        let backlog = &mut self.backlog;
        if backlog.records.is_empty() {
            return 0;
        }
        let stored = self.store.append(backlog);
        for record in &mut backlog.records[backlog.journaled..] {
            if stored.is_err() {
                record.id = 0;
            }
            // Telling a stalled journal of its own gaps would only make more of them.
            let about_journal =
                record.kind == Kind::Gap && record.subject.starts_with(JOURNAL_GAP.as_bytes());
            if !about_journal && let Some(message) = JournaldMessage::of_record(uid, record) {
                journal.add(message);
            }
        }
        match stored {
            Ok(head) => {
                let routine = backlog.records.iter().all(|record| record.is_routine());
                *backlog = Backlog::default();
                self.note_head(head, if routine { HEAD_INTERVAL } else { Duration::ZERO });
                self.may_need_pruning = true;
                0
            }
            Err(error) => {
                backlog.shed(&format!("the log could not be written: {}", error.root_cause()))
            }
        }
    }

    fn prune(&mut self, uid: u32, retention: &Retention, journal: &mut Journald) {
        if std::mem::take(&mut self.may_need_pruning)
            && let Ok(Some((record, head))) = self.store.prune(retention)
        {
            if let Some(message) = JournaldMessage::of_record(uid, &record) {
                journal.add(message);
            }
            self.note_head(head, Duration::ZERO);
            // When the prune's own predecessor was all there was to remove, no more can be done.
            self.may_need_pruning = record.detail.count > Some(1);
        }
    }

    fn note_head(&mut self, head: Head, within: Duration) {
        let due = Instant::now() + within;
        self.head = Some((head, self.head.take().map_or(due, |(_, earlier)| earlier.min(due))));
    }
}
