//! Holds a session to its current phase, and tells the phase what the session does.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use guard_common::record::{Record, kind, refusal};
use guard_common::session::Process;
use guard_policy::phase::{Locks, Role, Run, Start};
use guard_policy::{Change, Command, Decision, PlaceKind, Policy, base_name};
use parking_lot::{Mutex, RwLock};

use super::Session;
use super::caller::Waiting;
use super::judging::Case;
use crate::control::Origin;
use crate::event::{FileEvent, What};
use crate::gate::program::Format;
use crate::kernel::records::Report;
use crate::kernel::since_boot;
use crate::process::rights::as_user;

/// A process's role lies above its standing.
const ROLE_SHIFT: u32 = 8;

pub struct Phases {
    /// The gate's thread takes it, so nothing may wait or read the disk under it.
    pub(super) run: Mutex<Run>,
    pub(super) locks: Mutex<Arc<Locks>>,
    /// One change of phase, or of its locks, at a time.
    pub(super) turn: Mutex<()>,
    /// Commands wait while the file guard has the new phase and `run` still has the old one.
    pub(super) swap: RwLock<()>,
    pub(super) is_unsaved: AtomicBool,
    pub(super) locks_are_stale: AtomicBool,
    pub(super) watches_commands: bool,
}

impl Phases {
    /// Goes on from the record, else starts the policy's phases, if it has any.
    pub(super) fn new(record: &super::Record, policy: &Policy) -> Result<Option<Self>> {
        let run = match &record.phases {
            _ if record.plan.origin == Origin::Canary => None,
            Some(saved) => Some(Run::restore(saved, &record.plan.sources.options().projects)?),
            None => as_user(&record.plan.account, || policy.start_phases())?,
        };
        Ok(run.map(|run| Self {
            watches_commands: run.watches_commands(),
            run: Mutex::new(run),
            locks: Mutex::default(),
            turn: Mutex::default(),
            swap: RwLock::default(),
            is_unsaved: true.into(),
            locks_are_stale: false.into(),
        }))
    }
}

fn role_of(process: &Process) -> Role {
    Role(process.standing >> ROLE_SHIFT)
}

pub fn set_role(process: &mut Process, role: Role) {
    process.standing = process.standing & ((1 << ROLE_SHIFT) - 1) | role.0 << ROLE_SHIFT;
}

impl Session {
    /// Before the kernel starts to guard. Needs the user's rights.
    pub(super) fn begin_phases(&self, resumed: bool) -> Result<()> {
        let Some(phases) = &self.phases else { return Ok(()) };
        let mut run = phases.run.lock().clone();
        self.swap_locks(self.locks_of(&mut run), Some(&run))?;
        if !resumed {
            let (to, graph) = (run.in_force().map(Into::into), run.definition().graph());
            let graph = Some(graph.into());
            self.emit(What::PhaseChanged { from: None, to, event: None, by: None, graph });
        }
        *phases.run.lock() = run;
        self.save_phases();
        Ok(())
    }

    /// Walks the projects, of which `run` learns any that are new.
    pub(super) fn locks_of(&self, run: &mut Run) -> Arc<Locks> {
        let places = self.workspace.places();
        let projects = places.iter().filter(|place| place.kind == PlaceKind::Project);
        projects.for_each(|project| run.add_project(&project.path));
        Arc::new(run.locks(&|folder| self.workspace.is_build_output(folder)))
    }

    /// The keeper's chore.
    pub(super) fn tend_phases(&self) {
        let Some(phases) = &self.phases else { return };
        let Some(_turn) = phases.turn.try_lock() else { return };
        if phases.locks_are_stale.swap(false, Ordering::Relaxed) {
            let run = phases.run.lock().clone();
            let locks = run.locks(&|folder| self.workspace.is_build_output(folder));
            if let Err(error) = self.swap_locks(Arc::new(locks), None) {
                log::warn!("session {} keeps its phase's earlier locks: {error:#}", self.info.id);
            }
        }
        let departing = phases.run.lock().departing();
        for path in departing {
            let is_gone = matches!(path.try_exists(), Ok(false));
            phases.run.lock().settle_departure(&path, is_gone);
        }
        if phases.is_unsaved.load(Ordering::Relaxed) {
            self.save_phases();
        }
    }

    pub(super) fn save_phases(&self) {
        let Some(phases) = &self.phases else { return };
        phases.is_unsaved.store(false, Ordering::Relaxed);
        let run = phases.run.lock().clone();
        self.amend(|record| record.phases = Some(run.save()));
    }

    /// What the phase would say to the command now.
    pub(super) fn phase_refusal(&self, case: &Case) -> Option<Decision> {
        let is_agent = self.starts_agent(case);
        rule(&self.phases.as_ref()?.run.lock(), case, is_agent).err().map(|refusal| *refusal)
    }

    /// Counts a command that is about to run, and returns its role. Or the phase refuses it.
    pub(super) fn admit_to_phase(&self, case: &Case) -> Result<Role, Box<Decision>> {
        let Some(phases) = &self.phases else { return Ok(Role::default()) };
        let (origin, is_agent) = (&case.attempt.origin, self.starts_agent(case));
        let (command, program) = (&case.known.command, &case.subject.program.path);
        let is_check = phases.run.lock().is_check(command, program);
        let counts = is_check && Run::has_plain_environment(&Waiting::new(self, &case.attempt));
        let _swap = phases.swap.read();
        let mut run = phases.run.lock();
        let role = rule(&run, case, is_agent)?;
        if run.count_command(role_of(&origin.before), role) {
            phases.is_unsaved.store(true, Ordering::Relaxed);
        }
        let (id, pid, parent) = (origin.command, origin.pid, Some(origin.before.command));
        run.started(&Start { id, pid, parent, command, program, time: since_boot(), counts });
        Ok(role)
    }

    /// The command of `run`, or the interpreter that `#!/usr/bin/env` puts in its place.
    fn starts_agent(&self, case: &Case) -> bool {
        let origin = &case.attempt.origin;
        let continues_script = || {
            let commands = self.commands.lock();
            let mut chain = commands.chain(origin.before.command).into_iter();
            let script = chain.next().filter(|_| chain.next().is_none());
            let name = script.as_ref().and_then(|it| it.command.argv.first());
            let mut arguments = case.subject.argv.iter().skip(1);
            name.is_some_and(|name| arguments.any(|word| base_name(word) == base_name(name)))
        };
        self.is_agent(origin)
            || origin.pid == self.agent.load(Ordering::Relaxed) && continues_script()
    }

    pub(super) fn note_exit_in_phase(&self, report: &Report) {
        let Record { process, number, .. } = report.record;
        if let Some(phases) = &self.phases {
            let time = report.time().as_nanosecond() as i64;
            phases.run.lock().exited(process.command, number as i32, time);
        }
    }

    /// For a file operation that went ahead.
    pub(super) fn note_change_in_phase(&self, record: &Record, event: &FileEvent) {
        let Some(phases) = &self.phases else { return };
        let (path, locks) = (event.path.clone(), phases.locks.lock().clone());
        let mut run = phases.run.lock();
        if matches!(record.kind, kind::MKDIR | kind::RENAME)
            && run.outdates_locks(event.to.as_ref().unwrap_or(&path))
        {
            phases.locks_are_stale.store(true, Ordering::Relaxed);
        }
        let change = match (record.kind, event.to.clone()) {
            (kind::CREATE, _) => Change::Created(path),
            (kind::LINK, Some(to)) => Change::Created(to),
            (kind::WRITE | kind::ATTRIBUTES, _) => Change::Wrote { path, before: None },
            (kind::UNLINK, _) => Change::Removed(path),
            (kind::RENAME, Some(to)) => Change::Renamed { from: path, to },
            _ => return,
        };
        // Build output that has only just appeared is still reported as part of the project.
        let is_output = |path: &Path| run.file_limit().is_some() && !locks.below(path).counted;
        if !is_output(&event.path) || event.to.as_deref().is_some_and(|to| !is_output(to)) {
            run.changed(&change, role_of(&record.process), record.time);
            phases.is_unsaved.store(true, Ordering::Relaxed);
        }
    }

    /// The reason, if it was the phase that made the file guard refuse.
    pub(super) fn phase_decision(&self, record: &Record, path: &Path) -> Option<Decision> {
        let run = self.phases.as_ref()?.run.lock();
        match record.refusal & !refusal::OF_TARGET {
            refusal::PHASE => Some(run.refusal_of_change(path)),
            refusal::QUOTA => Some(run.refusal_of_further_file()),
            _ => None,
        }
    }

    pub(super) fn is_incidental_to_phase(&self, record: &Record, path: &Path) -> bool {
        let known = || self.commands.lock().get(record.process.command).cloned();
        record.refusal == refusal::PHASE
            && known().is_some_and(|known| Run::is_incidental(&known.command, path))
    }
}

fn rule(run: &Run, case: &Case, is_agent: bool) -> Result<Role, Box<Decision>> {
    let (command, parent) = (&case.known.command, role_of(&case.attempt.origin.before));
    let role = match is_agent {
        true => run.denies(command, parent).map_or(Ok(parent), Err)?,
        false => run.judge_command(command, &case.subject.program.path, parent)?,
    };
    let Format::Script(line) = &case.subject.program.format else { return Ok(role) };
    let argv = line.iter().chain(&command.argv).cloned().collect();
    run.denies(&Command::typed(argv, &command.cwd), role).map_or(Ok(role), |it| Err(it.into()))
}
