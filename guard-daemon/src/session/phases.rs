//! Holds a session to its current phase, and tells the phase what the session does.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bstr::ByteSlice;
use guard_kernel::events::{FileCall, Subject};
use guard_policy::phase::{Locks, Move, Role, Run, Start};
use guard_policy::program::Format;
use guard_policy::{Change, Command, Decision, PlaceKind, base_name};
use guard_protocol::SessionOrigin;
use guard_protocol::event::{FileEvent, What};
use guard_sys::clock::since_boot;
use guard_sys::rights::{UserRights, as_user};
use parking_lot::{Mutex, MutexGuard, RwLock};

use super::caller::HeldProcess;
use super::commands::Commands;
use super::core::Core;
use super::fence::SessionFence;
use super::judged::JudgedExec;
use super::network::SessionNetwork;
use super::trust::role_of;
use crate::Error;

pub struct Phases {
    core: Arc<Core>,
    commands: Arc<Commands>,
    fence: Arc<SessionFence>,
    network: Arc<SessionNetwork>,
    run: Mutex<Run>,
    locks: Mutex<Arc<Locks>>,
    turn: Mutex<()>,
    /// Commands wait while the file guard has the new phase and `run` still has the old one.
    swap: RwLock<()>,
    is_unsaved: AtomicBool,
    locks_are_stale: AtomicBool,
    /// Whether a phase can refuse any command, so that no program is exempt.
    pub watches_commands: bool,
}

impl Phases {
    /// Goes on from the record, else starts the policy's phases, if it has any.
    pub fn new(
        core: Arc<Core>,
        commands: Arc<Commands>,
        fence: Arc<SessionFence>,
        network: Arc<SessionNetwork>,
    ) -> Result<Option<Arc<Self>>, Error> {
        let run = match core.saved(|saved| saved.phases.clone()) {
            _ if core.origin == SessionOrigin::Canary => None,
            Some(saved) => Some(Run::restore(&saved, &core.info.projects)?),
            None => as_user(&core.info.account, |_| core.rules().policy.start_phases())?,
        };
        let Some(run) = run else { return Ok(None) };
        Ok(Some(Arc::new(Self {
            core,
            commands,
            fence,
            network,
            watches_commands: run.watches_commands(),
            run: Mutex::new(run),
            locks: Mutex::default(),
            turn: Mutex::default(),
            swap: RwLock::default(),
            is_unsaved: true.into(),
            locks_are_stale: false.into(),
        })))
    }

    /// The collector takes this lock, so nothing may wait or read the disk under it.
    pub fn run(&self) -> MutexGuard<'_, Run> {
        self.run.lock()
    }

    /// Only the holder changes the phase or its locks.
    pub fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock()
    }

    /// Comes before the kernel starts to guard.
    pub fn begin(&self, resumed: bool, rights: &UserRights) -> Result<(), Error> {
        let mut run = self.run().clone();
        self.swap_locks(self.locks_of(&mut run, rights), Some(&run), rights)?;
        if !resumed {
            let (to, graph) = (run.in_force().map(Into::into), run.definition().graph());
            let graph = Some(graph.into());
            self.core.emit(What::PhaseChanged { from: None, to, event: None, by: None, graph });
        }
        *self.run() = run;
        self.save();
        Ok(())
    }

    /// Walks the projects, of which `run` learns any that are new.
    pub fn locks_of(&self, run: &mut Run, _: &UserRights) -> Arc<Locks> {
        for place in self.core.workspace.places() {
            if place.kind == PlaceKind::Project {
                run.add_project(&place.path);
            }
        }
        Arc::new(run.locks(&|folder| self.core.workspace.is_build_output(folder)))
    }

    /// Makes a move in the file guard and for commands at once. `next` is a copy that has made it,
    /// and `locks` are that copy's.
    pub fn enter(
        &self,
        step: &Move,
        next: &Run,
        locks: Arc<Locks>,
        by: Option<u32>,
        rights: &UserRights,
    ) -> Result<(), Error> {
        let swap = self.swap.write();
        self.swap_locks(locks, Some(next), rights)?;
        let mut run = self.run();
        let from = run.in_force().map(Into::into);
        run.learn_from(next);
        run.enter(step);
        let to = run.in_force().map(Into::into);
        drop(run);
        self.core.emit(What::PhaseChanged { from, to, event: step.event.clone(), by, graph: None });
        drop(swap);
        self.save();
        Ok(())
    }

    pub fn is_interrupt_due(&self) -> bool {
        self.run().interruption().is_some()
    }

    /// Enters the handler of an interrupt that an edit has raised. Whatever is judged after an edit calls this first.
    pub fn follow_interrupt(&self, rights: &UserRights) {
        if !self.is_interrupt_due() {
            return;
        }
        let _turn = self.take_turn();
        let mut next = self.run().clone();
        let Some(step) = next.interruption() else { return };
        next.enter(&step);
        let locks = self.locks_of(&mut next, rights);
        if let Err(error) = self.enter(&step, &next, locks, None, rights) {
            log::warn!("session {} is not interrupted yet: {error}", self.core.info.id);
        }
    }

    fn swap_locks(
        &self,
        locks: Arc<Locks>,
        stay: Option<&Run>,
        rights: &UserRights,
    ) -> Result<(), Error> {
        self.fence.swap_locks(locks.clone(), stay, rights)?;
        *self.locks.lock() = locks;
        if let Some(run) = stay {
            self.network.narrow(run.hosts());
        }
        Ok(())
    }

    /// Follows new folders and files that have gone, and saves what has changed.
    pub fn tend(&self, rights: &UserRights) {
        // An edit can take several steps, which a handler that locks its file would cut short.
        if self.is_interrupt_due() && !self.is_unsaved.load(Ordering::Relaxed) {
            self.follow_interrupt(rights);
        }
        let Some(_turn) = self.turn.try_lock() else { return };
        if self.locks_are_stale.swap(false, Ordering::Relaxed) {
            let run = self.run().clone();
            let locks = run.locks(&|folder| self.core.workspace.is_build_output(folder));
            if let Err(error) = self.swap_locks(Arc::new(locks), None, rights) {
                log::warn!(
                    "session {} keeps its phase's earlier locks: {error}",
                    self.core.info.id
                );
            }
        }
        let departing = self.run().departing();
        for path in departing {
            let is_gone = matches!(path.try_exists(), Ok(false));
            self.run().settle_departure(&path, is_gone);
        }
        if self.is_unsaved.load(Ordering::Relaxed) {
            self.save();
        }
    }

    pub fn mark_unsaved(&self) {
        self.is_unsaved.store(true, Ordering::Relaxed);
    }

    fn save(&self) {
        self.is_unsaved.store(false, Ordering::Relaxed);
        let run = self.run().clone();
        self.core.amend(|saved| saved.phases = Some(run.save()));
    }

    /// What the phase would say to the command now.
    pub fn refusal_of(&self, exec: &JudgedExec) -> Option<Decision> {
        let is_agent = self.starts_agent(exec);
        role_in(&self.run(), exec, is_agent).err().map(|refusal| *refusal)
    }

    /// Counts a command that is about to run, and returns its role. Or the phase refuses it.
    pub fn admit(&self, exec: &JudgedExec) -> Result<Role, Box<Decision>> {
        let (attempt, is_agent) = (&exec.attempt, self.starts_agent(exec));
        let (command, program) = (&exec.known.command, &exec.invocation.program.path);
        let is_check = self.run().is_check(command, program);
        let process = HeldProcess::new(&self.core, &self.commands, &self.network, attempt);
        let counts = is_check && Run::has_plain_environment(&process);
        let _swap = self.swap.read();
        let mut run = self.run();
        let role = role_in(&run, exec, is_agent)?;
        let Subject { process: before, pid, .. } = attempt.subject;
        if run.count_command(role_of(&before), role) {
            self.mark_unsaved();
        }
        let (id, parent) = (attempt.command, Some(before.command));
        run.started(&Start { id, pid, parent, command, program, time: since_boot(), counts });
        Ok(role)
    }

    /// Where the exec's environment holds values that the phase keeps from commands. The agent keeps
    /// its own, for later phases.
    pub fn blocked_values(&self, exec: &JudgedExec) -> Vec<Range<usize>> {
        if !self.run().blocks_variables() || self.core.info.audit || self.starts_agent(exec) {
            return Vec::new();
        }
        let (environment, mut values, mut start) = (exec.attempt.environment(), Vec::new(), 0);
        let run = self.run();
        for variable in environment {
            if let Some((name, value)) = variable.split_once_str("=")
                && !value.is_empty()
                && run.blocks_variable(name)
            {
                values.push(start + name.len() + 1..start + variable.len());
            }
            start += variable.len() + 1;
        }
        values
    }

    /// Whether it is the command of `run`, or the interpreter that `#!/usr/bin/env` puts in its place.
    fn starts_agent(&self, exec: &JudgedExec) -> bool {
        let subject = &exec.attempt.subject;
        let continues_script = || {
            let [script] = &self.commands.chain(subject.process.command)[..] else { return false };
            let mut arguments = exec.invocation.argv.iter().skip(1);
            let name = script.command.argv.first();
            name.is_some_and(|name| arguments.any(|word| base_name(word) == base_name(name)))
        };
        self.commands.is_agent(subject)
            || self.commands.has_agents_pid(subject) && continues_script()
    }

    /// Takes a file operation that went ahead at `time`.
    pub fn note_change(&self, subject: &Subject, time: u64, call: FileCall, event: &FileEvent) {
        let (path, locks) = (event.path.clone(), self.locks.lock().clone());
        let mut run = self.run();
        if matches!(call, FileCall::Mkdir | FileCall::Rename)
            && run.outdates_locks(event.to.as_ref().unwrap_or(&path))
        {
            self.locks_are_stale.store(true, Ordering::Relaxed);
        }
        let change = match (call, event.to.clone()) {
            (FileCall::Create, _) => Change::Created(path),
            (FileCall::Link, Some(to)) => Change::Created(to),
            (FileCall::Write | FileCall::Attributes, _) => Change::Wrote { path, before: None },
            (FileCall::Unlink, _) => Change::Removed(path),
            (FileCall::Rename, Some(to)) => Change::Renamed { from: path, to },
            _ => return,
        };
        // Build output that has only just appeared is still reported as part of the project.
        let is_output = |path: &Path| run.file_limit().is_some() && !locks.below(path).counted;
        if !is_output(&event.path) || event.to.as_deref().is_some_and(|to| !is_output(to)) {
            run.changed(&change, role_of(&subject.process), time);
            self.mark_unsaved();
        }
    }

    /// Whether the process did not need the change that the phase has refused it.
    pub fn is_incidental(&self, subject: &Subject, path: &Path) -> bool {
        let known = self.commands.get(subject.process.command);
        known.is_some_and(|known| Run::is_incidental(&known.command, path))
    }
}

fn role_in(run: &Run, exec: &JudgedExec, is_agent: bool) -> Result<Role, Box<Decision>> {
    let (command, program) = (&exec.known.command, &exec.invocation.program);
    let mut role = role_of(&exec.attempt.subject.process);
    if !is_agent {
        role = run.judge_command(command, &program.path, role)?;
    } else if let Some(refusal) = run.denies(command, role) {
        return Err(refusal.into());
    }
    if let Format::Script(line) = &program.format {
        let argv = line.iter().chain(&command.argv).cloned().collect();
        if let Some(refusal) = run.denies(&Command::typed(argv, &command.cwd), role) {
            return Err(refusal.into());
        }
    }
    Ok(role)
}
