//! One guarded cgroup, from `attach` or `run` to its end.
//!
//! A session is made of parts. Each owns its state, and holds the [`Core`] and the parts that it
//! needs. [`Session`] puts them together, begins and ends them, and hands each of the kernel's
//! events to the right one.

mod alarm;
mod approvals;
mod asking;
mod assembly;
mod attempt;
mod caller;
mod change_journal;
mod commands;
mod connections;
mod core;
mod coverage;
mod databases;
mod deletes;
mod disk_watch;
mod exec;
mod fence;
mod files;
pub mod hook_calls;
mod hook_watch;
mod housekeeping;
mod judged;
mod judges;
mod kernel_questions;
mod kernel_refusals;
mod ledger;
mod limits;
mod network;
mod phases;
mod policy_changes;
mod process_limit;
mod program_rights;
mod refusals;
mod relay;
mod rules;
mod secrets;
mod setup;
mod shrugs;
mod statements;
#[cfg(test)]
mod tests;
mod throttle;
mod tool_folders;
mod transitions;
mod trust;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use guard_common::session::Process;
use guard_kernel::events::{EventKind, KernelEvent, wall_time};
use guard_kernel::gate::Lane;
use guard_policy::program::Program;
use guard_policy::{Place, PlaceKind, Workspace};
use guard_protocol::event::What;
use guard_protocol::relay::{Reply as RelayReply, Request as RelayRequest};
use guard_protocol::{Question, SessionContext, SessionStatus, phase};
use guard_sys::clock::{nanoseconds, since_boot};
use guard_sys::rights::{UserRights, as_user};
use guard_sys::text::inert_path;
use guard_undo::{History, Limits};
use parking_lot::Mutex;

use self::attempt::Attempt;
use self::core::Core;
use self::exec::Execs;
use self::files::FileTracker;
use self::housekeeping::Housekeeping;
use self::judges::Judges;
use self::kernel_questions::KernelQuestions;
pub use self::policy_changes::ONLY_BUILT_IN;
use self::policy_changes::PolicyChanges;
use self::refusals::Refusals;
pub use self::rules::Rules;
use self::statements::Statements;
pub use self::transitions::Asker;
use self::transitions::PhaseCall;
use crate::Error;
use crate::host::Host;
use crate::saved::SavedSession;

/// How long the execs that are being judged get when the session or the controller ends.
const LAST_VERDICTS: Duration = Duration::from_secs(2);

pub struct Session {
    pub core: Arc<Core>,
    pub refusals: Arc<Refusals>,
    pub policy: Arc<PolicyChanges>,
    pub questions: Arc<KernelQuestions>,
    execs: Arc<Execs>,
    files: Arc<FileTracker>,
    statements: Statements,
    housekeeping: Arc<Housekeeping>,
    serving: Mutex<Serving>,
}

#[derive(Default)]
struct Serving {
    wants_lane: bool,
    /// The readers of the present lane.
    judges: Option<Arc<Judges>>,
}

impl Session {
    /// Does all that is slow, such as the baseline for undo. Without `undo`, it has no history and
    /// no log. Nothing is guarded until `arm`.
    pub fn prepare(
        host: &'static dyn Host,
        saved: SavedSession,
        undo: Option<Limits>,
    ) -> Result<Arc<Self>, Error> {
        let (info, rules) = (Arc::new(saved.info()), Rules::new(&saved.plan)?);
        setup::check_projects(host, &info.projects)?;
        let workspace = Arc::new(Workspace::new(&rules.policy));
        if let Some(program) = std::env::current_exe().ok().filter(|path| path.exists()) {
            workspace.add_place(Place::new(program, PlaceKind::Protected));
        }
        for path in &saved.grants {
            workspace.add_place(Place::new(path.clone(), PlaceKind::Writable));
        }
        let history =
            undo.map(|limits| setup::start_history(host, info, &workspace, limits)).transpose()?;
        assembly::assemble(Arc::new(Core::new(host, saved, rules, workspace, history)?))
            .map(Arc::new)
    }

    /// Saves and logs the session, and reads what it must know before the kernel guards it.
    pub fn begin(&self, resumed: bool) -> Result<(), Error> {
        let (core, chores) = (&self.core, &self.housekeeping);
        core.saved(|saved| core.host.save(saved))?;
        let policy_files = core.saved(|saved| saved.plan.sources.files());
        core.emit(What::Started { resumed, policy_files });
        if resumed {
            core.emit(What::Gap { lost: 0, cause: "no controller was running".into() });
        }
        self.policy.keep_copy();
        core.host.respect_policy(core.cgroup.id);
        as_user(&core.info.account, |rights| {
            chores.ledger.load(rights);
            chores.hook_watch.accept_all(rights);
            chores.coverage.follow_undo(rights);
            self.questions.network.prepare(rights);
            chores.secrets.refresh(rights);
            self.questions.follow_answers(rights);
            self.execs.fence.find_output(rights);
            chores.phases.as_ref().map_or(Ok(()), |phases| phases.begin(resumed, rights))
        })?
    }

    /// Makes the kernel guard the cgroup. Its events must be able to reach the session by now.
    /// Returns the time since boot from which it does.
    pub fn arm(&self) -> Result<u64, Error> {
        self.execs.deletes.open()?;
        self.questions.network.arm()?;
        self.policy.relay.arm()?;
        as_user(&self.core.info.account, |rights| {
            if !self.core.saved(|saved| saved.knows_processes) {
                program_rights::give_to_present(&self.core, rights);
                self.core.amend(|saved| saved.knows_processes = true);
            }
            self.execs.fence.arm(rights)
        })??;
        let armed = since_boot();
        // The person can add a repository or a large file while the housekeeping sleeps.
        if let Some(history) = &self.core.history {
            let housekeeping = Arc::downgrade(&self.housekeeping);
            history.on_new_holdings(move || {
                if let Some(housekeeping) = housekeeping.upgrade() {
                    let coverage = housekeeping.coverage.clone();
                    housekeeping.core.post_in_order(move |rights| coverage.follow_undo(rights));
                }
            });
        }
        self.housekeeping.start()?;
        if self.core.history.is_some() && !self.core.info.audit {
            limits::start(self.core.clone(), self.refusals.clone())?;
        }
        Ok(armed)
    }

    /// Starts to judge the execs that come down a lane. `open` returns `None` if the gate has
    /// ended, and then `serve_again` is to follow.
    pub fn serve(&self, open: impl FnOnce() -> Result<Option<Lane>, Error>) -> Result<(), Error> {
        let serving = &mut *self.serving.lock();
        serving.wants_lane = true;
        self.start_judges(serving, open()?)
    }

    /// Goes on with a new gate's lane, if it has been serving.
    pub fn serve_again(
        &self,
        open: impl FnOnce() -> Result<Option<Lane>, Error>,
    ) -> Result<(), Error> {
        let serving = &mut *self.serving.lock();
        if serving.wants_lane { self.start_judges(serving, open()?) } else { Ok(()) }
    }

    fn start_judges(&self, serving: &mut Serving, lane: Option<Lane>) -> Result<(), Error> {
        let Some(lane) = lane else { return Ok(()) };
        let execs = self.execs.clone();
        let judge = Box::new(move |attempt, rights: &UserRights| execs.judge(attempt, rights));
        let judges = Judges::start(lane, self.core.info.account.clone(), judge)?;
        if let Some(earlier) = serving.judges.replace(judges) {
            earlier.stop();
        }
        Ok(())
    }

    /// Has the gate keep further execs for a successor, and finishes those that are being judged.
    pub fn stop_serving(&self) {
        let Serving { judges, .. } = std::mem::take(&mut *self.serving.lock());
        if let Some(judges) = judges {
            judges.stop();
            judges.await_end(LAST_VERDICTS);
        }
    }

    /// Takes one of the kernel's events. It runs under the collector's lock, so it waits for no disk.
    pub fn receive(&self, KernelEvent { subject, time, cwd, kind }: KernelEvent) {
        let cwd = cwd.map(|location| self.core.path_of(location)).unwrap_or_default();
        match kind {
            EventKind::Arguments(command, piece) => self.execs.commands.add_piece(command, &piece),
            EventKind::Started(start) => self.execs.started(subject, wall_time(time), cwd, start),
            EventKind::Exited(status) => {
                let (id, time) = (subject.process.command, wall_time(time));
                if let Some(phases) = &self.execs.phases {
                    phases.run().exited(id, status, nanoseconds(time));
                }
                self.files.refusals.receive_exit(id, status);
                self.core.emit_at(time, What::Exit { id, status });
            }
            EventKind::Process(refusal, target) => {
                self.files.refusals.receive_process(subject, wall_time(time), cwd, refusal, target);
            }
            EventKind::Socket(access) => {
                self.housekeeping.connections.receive(subject, wall_time(time), cwd, access)
            }
            EventKind::File(access) => self.files.receive(subject, time, cwd, access),
        }
    }

    /// Judges an exec that an earlier controller's programs have stopped.
    pub fn judge_left_stopped(&self, key: u32, held: Process) {
        if let Some(attempt) = Attempt::left_stopped(self.core.host, key, held) {
            self.execs.judge_late(attempt);
        }
    }

    /// Moves the command of `run` into the session.
    pub fn admit_agent(&self, pid: u32) -> Result<(), Error> {
        self.execs.commands.set_agent(pid);
        Ok(self.core.cgroup.admit(pid)?)
    }

    /// Brings the kernel's marks up to date, such as after a change of mounts. It returns at once.
    pub fn refresh_fence(&self) {
        let fence = self.execs.fence.clone();
        self.core.post(move |rights| fence.refresh(rights));
    }

    /// Puts the session in force again, after another has failed to take its place.
    pub fn reinstate(&self) -> Result<(), Error> {
        self.refresh_fence();
        self.policy.relay.follow_policy();
        self.questions.network.follow_policy()
    }

    /// Closes the ports of the web consoles that the controller knows now.
    pub fn follow_consoles(&self) {
        self.housekeeping.connections.network.follow_consoles();
    }

    /// Whether a program of this name can get a verdict other than allow.
    pub fn watches(&self, name: &[u8]) -> bool {
        let phases = self.execs.phases.as_ref();
        let policy = &self.core.rules().policy;
        phases.is_some_and(|phases| phases.watches_commands)
            || policy.watches(name)
            || policy.is_viewer(name) && self.core.workspace.secrets.has_found_settings()
    }

    /// Whether a watched program, under whatever name, has this content.
    pub fn knows_content(&self, program: &Program) -> bool {
        let rules = self.core.rules();
        let hold = |rights: &UserRights| rules.installed.hold(program, &rules.policy, rights);
        as_user(&self.core.info.account, hold).unwrap_or(true)
    }

    pub fn has_phases(&self) -> bool {
        self.execs.phases.is_some()
    }

    /// It can wait for a person.
    pub fn answer_about_phase(
        &self,
        request: phase::Request,
        asker: Asker,
    ) -> Result<phase::Reply, Error> {
        match &self.execs.phases {
            Some(phases) => PhaseCall { core: &self.core, phases, asker }.answer(request),
            None => Ok(phase::Reply::None("this session has no phases".into())),
        }
    }

    /// It can wait for a person, until the relay `has_left`.
    pub fn answer_relay(&self, request: RelayRequest, has_left: &dyn Fn() -> bool) -> RelayReply {
        match request {
            RelayRequest::Route(key) => databases::route(&self.core, &self.questions.network, key)
                .map_or(RelayReply::Pass, RelayReply::Route),
            RelayRequest::Statement(client, destruction) => {
                self.statements.rule_on(client, &destruction, has_left)
            }
            RelayRequest::Unreadable { client, server, upstream } => {
                databases::report_unreadable(
                    &self.housekeeping.connections,
                    client,
                    &server,
                    &upstream,
                );
                self.core.catch_up();
                RelayReply::Pass
            }
        }
    }

    /// What a client needs to judge a command as the session would.
    pub fn context(&self) -> SessionContext {
        let core = &self.core;
        core.catch_up();
        SessionContext {
            id: core.info.id.clone(),
            audit: core.info.audit,
            has_phases: self.has_phases(),
            sources: core.saved(|saved| saved.plan.sources.clone()),
            ledger: String::from_utf8_lossy(&core.workspace.ledger()).into_owned(),
            added: core.workspace.added_places(),
        }
    }

    pub fn status(&self) -> SessionStatus {
        let core = &self.core;
        let uncovered = core.history.as_ref().map(History::uncovered).unwrap_or_default();
        SessionStatus {
            commands: self.execs.commands.count(),
            refusals: self.refusals.count(),
            questions: core.host.questions().count(|open: &Question| open.session == core.info.id),
            uncovered: uncovered.iter().map(|path| inert_path(path)).collect(),
            processes: core.members().processes().len(),
            policy_error: self.policy.error(),
            ..core.saved(SavedSession::clone).status()
        }
    }

    /// Stores what the next controller will need.
    pub fn put_aside(&self) {
        self.core.catch_up();
        let housekeeping = self.housekeeping.clone();
        self.core.post(move |rights| {
            housekeeping.do_chores(rights);
            housekeeping.ledger.save(rights);
        });
        self.core.catch_up();
    }

    /// Stops guarding, unless the cgroup `has_successor`. Returns false if it had ended already.
    pub fn halt(&self, has_successor: bool) -> bool {
        let core = &self.core;
        core.catch_up();
        if !core.mark_ended() {
            return false;
        }
        self.execs.fence.disarm(has_successor);
        self.stop_serving();
        core.host.questions().withdraw_all(&core.info.id);
        core.catch_up();
        self.questions.network.disarm(has_successor);
        self.policy.relay.disarm(has_successor);
        if !has_successor {
            self.housekeeping.coverage.clear();
        }
        true
    }

    /// Brings the log and the history up to date.
    pub fn flush(&self) {
        self.finish_chores();
        self.core.host.flush_log();
        if let Some(history) = &self.core.history {
            history.catch_up();
        }
    }

    /// After `halt`, completes the log and the history. Returns a summary of what changed.
    pub fn close(&self) -> Option<String> {
        self.finish_chores();
        self.housekeeping.ledger.close();
        self.core.emit(What::Ended { status: self.core.saved(|saved| saved.status) });
        let summary = self.core.history.as_ref().and_then(History::finish);
        self.core.host.flush_log();
        summary
    }

    fn finish_chores(&self) {
        let done = as_user(&self.core.info.account, |rights| {
            self.housekeeping.do_chores(rights);
            self.housekeeping.ledger.save(rights);
            self.housekeeping.hook_watch.restore(true, rights);
        });
        if let Err(error) = done {
            log::warn!("session {}: {error}", self.core.info.id);
        }
    }
}
