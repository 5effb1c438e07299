//! The story of one exec, from top to bottom.
//!
//! 1. A process in a guarded cgroup calls `execve`. A kernel program leaves a note of where its
//!    arguments are (guard-ebpf/src/exec.rs).
//! 2. The kernel opens the program, and fanotify holds the call. The gate finds the note, and sends
//!    the exec down the session's lane (guard-kernel/src/gate), where one of the `judges` waits.
//! 3. [`Execs::judge`] reads the arguments and names the program.
//! 4. [`Execs::decide`] gets the policy's verdict.
//! 5. [`Execs::carry_out`] lets it run, refuses it, or looks for an approval. Without one,
//!    [`Execs::ask`] keeps it waiting for a person, and [`Execs::end_wait`] follows the answer.
//! 6. [`Execs::let_run`] answers with a token. Once the new program is loaded, a kernel program
//!    checks that it has the arguments of that token.
//!
//! An exec can miss steps 2 to 6, and then [`Execs::started`] hears of it. A program that no rule
//! names is only logged. Any other has been stopped before its first instruction, and goes on at step 3.

use std::path::PathBuf;
use std::sync::Arc;

use guard_common::session::Process;
use guard_kernel::events::{Fate, Start, Subject};
use guard_policy::network::servers::Server;
use guard_policy::phase::Role;
use guard_policy::process_refusal::unjudged;
use guard_policy::program::{Format, Identifier, InstalledGit, Invocation};
use guard_policy::{Command, Decision, Effect, FileRefusal, InheritedTrust, Response, Verdict};
use guard_protocol::Question;
use guard_protocol::event::{Answer, Ruling, What};
use guard_sys::process::streams::pipe_of;
use guard_sys::process::{self, Handle};
use guard_sys::rights::UserRights;
use jiff::Timestamp;

use super::approvals::{self, Approval};
use super::asking;
use super::attempt::Attempt;
use super::caller::HeldProcess;
use super::commands::{Approved, Commands, KnownCommand, actor};
use super::core::Core;
use super::deletes::DeleteCounter;
use super::fence::SessionFence;
use super::hook_watch::HookWatch;
use super::judged::JudgedExec;
use super::kernel_questions::{KernelQuestions, RefusedChange, retry_line};
use super::phases::Phases;
use super::program_rights;
use super::refusals::Refusals;
use super::rules::Rules;
use super::trust::{raise_trust, set_role};
use crate::questions::Settlement;

/// Past this many waiting commands, a session's further questions are refused at once and kept.
const MOST_WAITING: usize = 2048;

/// The parts that an exec passes.
pub struct Execs {
    pub core: Arc<Core>,
    pub commands: Arc<Commands>,
    pub refusals: Arc<Refusals>,
    pub questions: Arc<KernelQuestions>,
    pub phases: Option<Arc<Phases>>,
    pub fence: Arc<SessionFence>,
    pub deletes: Arc<DeleteCounter>,
    pub hook_watch: Arc<HookWatch>,
    pub installed_git: InstalledGit,
}

impl Execs {
    /// Takes an exec from the gate, or one that the kernel has stopped.
    pub fn judge(self: &Arc<Self>, mut attempt: Attempt, rights: &UserRights) {
        // What the process and its parents did before must be known first.
        self.core.host.collect_events();
        if let Some(phases) = &self.phases {
            phases.follow_interrupt(rights);
        }
        let Some(invocation) = attempt.invocation() else { return attempt.pass_on() };
        let invocation = self.commands.as_first_judged(attempt.command, invocation);
        if self.refusals.is_search_after_refusal(&attempt, &invocation) {
            return drop(attempt);
        }
        // In `bash <(curl …)` the input is not stdin.
        let descriptor = invocation.argv.get(1).and_then(|word| word.strip_prefix(b"/dev/fd/"));
        if let Some(number) =
            descriptor.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok())
        {
            attempt.pipes[0] = pipe_of(attempt.subject.pid, number);
        }
        self.questions.secrets.catch_up(rights);
        let (rules, process) = (self.core.rules(), self.process_of(&attempt));
        let command = identifier(&rules, &process, rights).command(&invocation);
        // This comes before the verdict, so that of two ends of a pipe at least one sees the other.
        let parent = attempt.subject.process.command;
        let known = self.commands.add(attempt.command, command, parent, attempt.pipes);
        let decision = self.decide(process, &invocation, &known, rights);
        let exec = JudgedExec { attempt, invocation, known, decision };
        if let Some(exec) = self.within_phase(exec) {
            self.carry_out(exec, rights);
        }
    }

    /// Applies what the phase says before anybody is asked. Returns `None` if the exec is passed on.
    fn within_phase(&self, mut exec: JudgedExec) -> Option<JudgedExec> {
        let Some(phases) = &self.phases else { return Some(exec) };
        // Nobody is asked about what the phase would refuse after all.
        if exec.decision.verdict == Verdict::Ask
            && let Some(refusal) = phases.refusal_of(&exec)
        {
            exec.decision = refusal;
        }
        // Only the new program's own copy of a variable can be emptied. So an exec that still waits
        // passes the gate without a token, and comes back here when the kernel has stopped it.
        let values = phases.blocked_values(&exec);
        if values.is_empty()
            || exec.decision.verdict == Verdict::Deny
            || phases.refusal_of(&exec).is_some()
            || exec.attempt.erase_from_environment(&values)
        {
            return Some(exec);
        }
        if matches!(exec.invocation.program.format, Format::Script(_)) {
            *exec.known.passed_script.lock() = Some(exec.invocation.into());
        }
        exec.attempt.pass_on();
        None
    }

    /// Judges the exec by the policy and the files as they are now.
    fn decide(
        &self,
        mut process: HeldProcess,
        invocation: &Invocation,
        known: &KnownCommand,
        rights: &UserRights,
    ) -> Decision {
        let (rules, workspace) = (self.core.rules(), &self.core.workspace);
        let mut decision = rules.policy.judge(&known.command, &process, workspace);
        let interpreter =
            identifier(&rules, &process, rights).interpreter(invocation, &known.command);
        if let Some(interpreter) = interpreter {
            // The script has met the default verdict already.
            process.trust = InheritedTrust::Covered;
            decision = decision.combine(rules.policy.judge(&interpreter, &process, workspace));
            known.interpreter.get_or_init(|| interpreter);
        }
        if let Some(question) = decision.leave_to_relay() {
            known.unasked.get_or_init(|| question.into());
        }
        decision
    }

    /// Lets the exec run, refuses it, or takes it to a person.
    fn carry_out(self: &Arc<Self>, mut exec: JudgedExec, rights: &UserRights) {
        match exec.decision.verdict {
            _ if self.core.info.audit => self.let_run(exec, rights),
            Verdict::Allow if !exec.decision.stands_approved() => self.let_run(exec, rights),
            Verdict::Allow | Verdict::Ask => {
                let approval = approvals::find(&self.core, &self.commands, &mut exec);
                self.follow(exec, approval, rights);
            }
            Verdict::Deny => {
                let question = self.ask_about_closed_path(&exec, rights);
                self.refuse(exec, question.map(retry_line));
            }
        }
    }

    /// Leaves a question if the command is refused for writing where a person could allow that.
    fn ask_about_closed_path(&self, exec: &JudgedExec, rights: &UserRights) -> Option<u32> {
        let path = exec.decision.closed_path.as_ref()?;
        let mut chain = self.commands.parents_of(&self.core, &exec.attempt.subject);
        chain.insert(0, exec.known.command.clone());
        let refused = RefusedChange { decision: &exec.decision, chain: &chain, is_pressing: true };
        self.questions.ask_about_path(path, &refused, rights)
    }

    fn follow(self: &Arc<Self>, exec: JudgedExec, approval: Approval, rights: &UserRights) {
        match approval {
            Approval::Given { without_undo } => {
                let scope = exec.decision.asked_scope().clone();
                exec.known.approved.get_or_init(|| Approved { scope, without_undo });
                self.let_run(exec, rights);
            }
            Approval::Denied { question, answer } => self.refuse_unapproved(exec, question, answer),
            Approval::Missing { no_undo } => self.ask(exec, no_undo),
        }
    }

    /// Puts the command's question, and keeps it waiting if the session does that. `no_undo` says
    /// why the files cannot be saved first.
    fn ask(self: &Arc<Self>, exec: JudgedExec, no_undo: Option<String>) {
        let (core, subject) = (&self.core, exec.attempt.subject);
        let question = exec.question(core, &self.commands.parents_of(core, &subject), no_undo);
        let Some(process) = Handle::open(subject.pid) else { return };
        let Some(seconds) = asking::time_to_wait(core, MOST_WAITING) else {
            let id = asking::put(core, question, None);
            return self.refuse_unapproved(exec, id, Answer::TimedOut);
        };
        let (explanation, shown, execs) = (exec.explanation(), question.clone(), self.clone());
        let then = move |settlement: Settlement| {
            let question = Question { id: settlement.question, ..shown };
            let core = execs.core.clone();
            core.post(move |rights| execs.end_wait(exec, &question, settlement.answer, rights));
        };
        let id = asking::put(core, question, Some(asking::waiter(Some(process), seconds, then)));
        let text = asking::waiting_text(id, seconds, &explanation);
        self.refusals.tell(self.refusals.stderr_of(&subject), &text);
    }

    /// Follows the answer for which a command has waited. Its script and what it would lose may
    /// have changed meanwhile, so an approved command is judged again.
    fn end_wait(
        self: &Arc<Self>,
        exec: JudgedExec,
        question: &Question,
        answer: Answer,
        rights: &UserRights,
    ) {
        if !answer.approves() {
            return self.refuse_unapproved(exec, question.id, answer);
        }
        let process = self.process_of(&exec.attempt);
        let decision = self.decide(process, &exec.invocation, &exec.known, rights);
        let Some(mut exec) = self.within_phase(JudgedExec { decision, ..exec }) else { return };
        match approvals::accept(&self.core, &mut exec, question, &answer) {
            Some(approval) => self.follow(exec, approval, rights),
            None => self.carry_out(exec, rights),
        }
    }

    /// The phase and undo have the last word. Then the kernel learns what the new program may do.
    fn let_run(&self, mut exec: JudgedExec, rights: &UserRights) {
        let (is_approved, audits) = (exec.known.approved.get().is_some(), self.core.info.audit);
        let admission =
            self.phases.as_ref().map_or(Ok(Role::default()), |phases| phases.admit(&exec));
        let mut after = exec.attempt.subject.process;
        match admission {
            Ok(role) => set_role(&mut after, role),
            Err(refusal) if audits => exec.decision = exec.decision.audited_with(*refusal),
            Err(refusal) => return self.refuse(JudgedExec { decision: *refusal, ..exec }, None),
        }
        let is_git = exec.decision.effects.contains(&Effect::IsGit) && {
            let (rules, process) = (self.core.rules(), self.process_of(&exec.attempt));
            identifier(&rules, &process, rights)
                .is_installed_git(&self.installed_git, &exec.invocation)
        };
        if is_git
            && let Err(why) = self.pin_before(&exec.decision.effects)
            && !is_approved
            && !audits
        {
            return self.refuse(JudgedExec { decision: FileRefusal::unpinned(&why), ..exec }, None);
        }

        after.command = exec.attempt.command;
        after.flags = after.flags & (Process::LASTING | Server::databases()) | Process::LEADS;
        if exec.decision.effects.contains(&Effect::DestroysData) {
            exec.known.destroys_data.get_or_init(|| ());
            after.flags |= Server::databases();
        }
        let (rules, process) = (self.core.rules(), self.process_of(&exec.attempt));
        let program = (&exec.invocation, &exec.known.command);
        if let Some(tool) = program_rights::give(
            &self.core,
            identifier(&rules, &process, rights),
            program,
            &process,
            &mut after,
        ) {
            exec.known.tool.get_or_init(|| tool);
        }
        drop(process);
        if self.commands.is_agent(&exec.attempt.subject) {
            raise_trust(&mut after, InheritedTrust::Agent);
        } else if exec.decision.covers_children {
            raise_trust(&mut after, InheritedTrust::Covered);
        }
        if is_approved {
            raise_trust(&mut after, InheritedTrust::Approved);
            after.flags |= Process::APPROVED;
        }
        self.hook_watch.make_way_for(&exec.known.command, rights);
        self.core.workspace.before_run(&exec.decision.effects);
        self.apply(&exec.decision.effects, is_git, &mut after, rights);
        self.log(&exec, Ruling::of(exec.decision.clone(), true));
        exec.attempt.allow(self.core.host, &exec.invocation, after);
    }

    /// Keeps what an undo would need from a command that drops git's unreachable objects.
    fn pin_before(&self, effects: &[Effect]) -> Result<(), String> {
        match &self.core.history {
            Some(history) if effects.contains(&Effect::DropsObjects) => {
                self.core.host.collect_events();
                history.pin()
            }
            _ => Ok(()),
        }
    }

    /// Tells the file guard and undo what the command is going to do.
    fn apply(&self, effects: &[Effect], is_git: bool, after: &mut Process, rights: &UserRights) {
        let mut opened: Vec<PathBuf> = Vec::new();
        for effect in effects {
            match effect {
                Effect::IsGit if is_git => after.flags |= Process::GIT,
                Effect::Pushes if let Some(history) = &self.core.history => {
                    history.expect_push(after.command);
                }
                Effect::AddsProject(root) if is_git => self.fence.add_new_worktree(root, rights),
                Effect::ReceivesPush(path) if is_git => opened.push(path.clone()),
                Effect::Ledger(_)
                | Effect::ReceivesPush(_)
                | Effect::IsGit
                | Effect::Pushes
                | Effect::DropsObjects
                | Effect::DestroysData
                | Effect::AddsProject(_) => {}
                Effect::DeletesJudged(deletes) => {
                    after.flags |= Process::PREJUDGED;
                    if *deletes > 0 && after.flags & Process::APPROVED == 0 {
                        self.deletes.add(*deletes);
                    }
                }
                Effect::Opens(path) | Effect::OpensOwnHistory(path) => opened.push(path.clone()),
                Effect::OpensMachine => after.flags |= Process::UNFENCED,
            }
        }
        if !opened.is_empty() {
            after.grants |= self.fence.open_paths(opened, rights);
        }
    }

    /// Refuses a command whose question got anything but an approval.
    fn refuse_unapproved(&self, exec: JudgedExec, question: u32, answer: Answer) {
        match asking::last_line(question, &answer) {
            None => self.log_refusal(exec, None),
            line => self.refuse(exec, line),
        }
    }

    /// Tells the agent why, and kills or freezes if the rule says so.
    fn refuse(&self, exec: JudgedExec, last_line: Option<String>) {
        let response = self.refusals.refuse_exec(&exec, last_line);
        self.log_refusal(exec, Some(response));
    }

    /// The exec fails when this drops it.
    fn log_refusal(&self, exec: JudgedExec, response: Option<Response>) {
        self.log(&exec, Ruling { response, ..Ruling::of(exec.decision.clone(), false) });
    }

    fn log(&self, JudgedExec { attempt, invocation, known, .. }: &JudgedExec, ruling: Ruling) {
        self.commands.count_one();
        self.core.emit(What::Exec {
            actor: actor(&attempt.subject, known.command.cwd.clone()),
            id: attempt.command,
            program: invocation.program.path.clone(),
            argv: invocation.argv.clone(),
            ruling,
        });
    }

    /// Takes the kernel's report of an exec that did not wait at the gate. It does no I/O.
    pub fn started(
        self: &Arc<Self>,
        subject: Subject,
        time: Timestamp,
        cwd: PathBuf,
        start: Start,
    ) {
        let Start { command: id, pipes, program, arguments, fate } = start;
        let ruling = match fate {
            Fate::Exempt => Ruling::of(Decision::plain(Verdict::Allow), true),
            Fate::Unjudged => Ruling::of(unjudged(false), true),
            Fate::Killed => {
                Ruling { response: Some(Response::Kill), ..Ruling::of(unjudged(true), false) }
            }
            Fate::Held(key) => {
                if let Some(attempt) = Attempt::stopped(self.core.host, subject, id, pipes, key) {
                    self.judge_late(attempt);
                }
                return;
            }
        };
        let argv = process::words(&self.commands.take_pieces(id).unwrap_or(arguments));
        self.commands.add(id, Command::typed(argv.clone(), &cwd), subject.process.command, pipes);
        self.commands.count_one();
        let program = program.map(|location| self.core.path_of(location)).unwrap_or_default();
        self.core
            .emit_at(time, What::Exec { actor: actor(&subject, cwd), id, program, argv, ruling });
    }

    /// Has a worker judge a program that the kernel has stopped.
    pub fn judge_late(self: &Arc<Self>, attempt: Attempt) {
        let execs = self.clone();
        self.core.post(move |rights| {
            // A gate that ends, or makes way for a suspend, lets go of the execs that wait for a person.
            execs.core.host.questions().abandon_wait_of(attempt.subject.pid);
            execs.judge(attempt, rights);
        });
    }

    fn process_of<'a>(&'a self, attempt: &'a Attempt) -> HeldProcess<'a> {
        HeldProcess::new(&self.core, &self.commands, &self.questions.network, attempt)
    }
}

fn identifier<'a>(
    rules: &'a Rules,
    process: &'a HeldProcess<'a>,
    rights: &'a UserRights,
) -> Identifier<'a> {
    Identifier { policy: &rules.policy, installed: &rules.installed, view: &process.view, rights }
}
