//! Follows up what the kernel has refused by itself: file operations, signals, ptrace and escapes.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use guard_common::fence::MAX_DEPTH;
use guard_common::secret::store_in;
use guard_kernel::events::{FileAccess, FileCall, RefusalCause, Subject};
use guard_policy::grant::{is_index_lock, is_optional_cache};
use guard_policy::process_refusal::{ProcessRefusal, Target};
use guard_policy::secrets::RefusedRead;
use guard_policy::{Class, Decision, FileRefusal, Response};
use guard_protocol::event::{CommandId, FileEvent, FileOperation, Ruling, What};
use guard_sys::process::{self, Handle};
use guard_sys::rights::UserRights;
use guard_sys::text::{inert_path, shorten};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::io::Errno;
use rustix::process::Signal;

use super::commands::{Commands, KnownCommand, actor};
use super::core::Core;
use super::kernel_questions::{KernelQuestions, RefusedChange, retry_line};
use super::phases::Phases;
use super::refusals::Refusals;
use super::shrugs::Undecided;
use super::throttle::{Admission, Likeness, RefusalThrottle};

/// In each turn of the housekeeping, a process is told of this many refusals.
const MOST_TOLD: u32 = 3;

pub struct KernelRefusals {
    core: Arc<Core>,
    commands: Arc<Commands>,
    refusals: Arc<Refusals>,
    questions: Arc<KernelQuestions>,
    phases: Option<Arc<Phases>>,
    throttle: Mutex<RefusalThrottle>,
    undecided: Mutex<Undecided<RefusedFile>>,
}

/// A refused file operation, with the stderr of its process.
struct RefusedFile {
    subject: Subject,
    time: Timestamp,
    access: FileAccess,
    event: FileEvent,
    stderr: Option<OwnedFd>,
}

impl RefusedFile {
    fn likeness(&self) -> Likeness {
        Likeness::File(self.access.call, self.event.path.clone())
    }

    fn at_fault(&self) -> &Path {
        self.event
            .to
            .as_ref()
            .filter(|_| self.access.is_target_at_fault)
            .unwrap_or(&self.event.path)
    }

    fn secret(&self) -> Option<RefusedRead<'_>> {
        let read = RefusedRead { path: &self.event.path, store: store_in(self.access.rights) };
        (self.access.refusal == Some(RefusalCause::Secret)).then_some(read)
    }

    fn is_addition_outside(&self) -> bool {
        self.access.refusal == Some(RefusalCause::Place)
            && self.event.class == Class::Outside
            && matches!(self.event.operation, FileOperation::Create | FileOperation::Link)
    }
}

impl KernelRefusals {
    pub fn new(
        core: Arc<Core>,
        commands: Arc<Commands>,
        refusals: Arc<Refusals>,
        questions: Arc<KernelQuestions>,
        phases: Option<Arc<Phases>>,
    ) -> Arc<Self> {
        let (throttle, undecided) = Default::default();
        Arc::new(Self { core, commands, refusals, questions, phases, throttle, undecided })
    }

    /// Takes a refused file operation. It does no I/O.
    pub fn receive_file(
        self: &Arc<Self>,
        subject: Subject,
        time: Timestamp,
        access: FileAccess,
        event: FileEvent,
    ) {
        let is_incidental = |phases: &Arc<Phases>| phases.is_incidental(&subject, &event.path);
        if access.refusal == Some(RefusalCause::Phase)
            && self.phases.as_ref().is_some_and(is_incidental)
        {
            return;
        }
        let mut refused = RefusedFile { subject, time, access, event, stderr: None };
        if let Some((read, known)) =
            refused.secret().zip(self.commands.get(subject.process.command))
        {
            let is_search = read.is_passed_over_by(&known.command);
            if is_search || read.is_history_of(&known.command, &self.core.rules().policy) {
                return self.pass_over(refused, &known, is_search);
            }
        }
        if !self.is_news(&refused.likeness(), subject.pid) {
            return;
        }
        if refused.is_addition_outside() && is_optional_cache(&refused.event.path) {
            return self.follow_up_file(refused, true);
        }
        refused.stderr = self.refusals.stderr_of(&subject);
        let only_blocks = self.core.rules().on_deny == Response::Block && !self.core.info.audit;
        let may_shrug = |known: &Arc<KnownCommand>| {
            only_blocks
                && (refused.is_addition_outside()
                    || refused.secret().is_some() && refused.access.call == FileCall::Read)
                && !known.interpreter.get().unwrap_or(&known.command).is_shell()
        };
        let Some(known) = self.commands.get(subject.process.command).filter(may_shrug) else {
            return self.follow_up_file(refused, false);
        };
        if let Some(status) = known.status.get() {
            return self.follow_up_file(refused, *status == 0);
        }
        self.core.alarm.ring_if_asleep();
        let displaced = self.undecided.lock().add(subject.process.command, refused);
        if let Some(oldest) = displaced {
            self.follow_up_file(oldest, false);
        }
    }

    /// Logs only the first secret that a command comes across. Nobody is asked, and it is no repeat.
    fn pass_over(self: &Arc<Self>, refused: RefusedFile, known: &KnownCommand, is_told: bool) {
        let (core, rules) = (&self.core, self.core.rules());
        let Some(read) = refused.secret().filter(|_| known.has_passed_secret.set(()).is_ok())
        else {
            return;
        };
        let ruling =
            Ruling { response: None, ..Ruling::of(read.decision(&rules.policy), core.info.audit) };
        if is_told && !core.info.audit {
            let text =
                format!("this search leaves out secret files, such as {}", inert_path(read.path));
            let (this, stderr) = (self.clone(), self.refusals.stderr_of(&refused.subject));
            core.post_in_order(move |_| this.refusals.tell(stderr, &text));
        }
        core.emit_at(
            refused.time,
            What::File(FileEvent { refusal: Some(ruling), ..refused.event }),
        );
    }

    /// Takes the end of a command, which tells whether its refusals have stopped it.
    pub fn receive_exit(self: &Arc<Self>, command: CommandId, status: i32) {
        if let Some(known) = self.commands.get(command) {
            known.status.get_or_init(|| status);
        }
        let decided = self.undecided.lock().take_of(command);
        for refused in decided {
            self.follow_up_file(refused, status == 0);
        }
    }

    fn follow_up_file(self: &Arc<Self>, refused: RefusedFile, is_shrugged_off: bool) {
        let this = self.clone();
        self.core.post_in_order(move |rights| this.report_file(refused, is_shrugged_off, rights));
    }

    /// Leaves a question, tells the process unless it has shrugged the refusal off, and logs it.
    fn report_file(&self, refused: RefusedFile, is_shrugged_off: bool, rights: &UserRights) {
        let Some((decision, question)) = self.explain_file(&refused, is_shrugged_off, rights)
        else {
            return;
        };
        let likeness = refused.likeness();
        let RefusedFile { subject, time, mut event, stderr, .. } = refused;
        event.refusal = Some(if is_shrugged_off {
            Ruling { response: None, ..Ruling::of(decision, self.core.info.audit) }
        } else {
            let last_line =
                question.map(|id| format!("\n  {}", retry_line(id))).unwrap_or_default();
            self.follow_up(subject.pid, stderr, &describe(&event), decision, &last_line)
        });
        self.throttle.lock().keep_for_repeats(&likeness, &event);
        self.core.emit_at(time, What::File(event));
    }

    /// Returns the reason, with the question if there is one. Returns `None` if the refusal made no
    /// difference.
    fn explain_file(
        &self,
        refused: &RefusedFile,
        is_shrugged_off: bool,
        rights: &UserRights,
    ) -> Option<(Decision, Option<u32>)> {
        let RefusedFile { subject, access, event, .. } = refused;
        let (info, cause, at_fault) = (&self.core.info, access.refusal?, refused.at_fault());
        // `O_CREAT` is refused before the kernel knows that the file is there, to no effect.
        let was_there = || access.call == FileCall::Create && at_fault.symlink_metadata().is_ok();
        if subject.uid == info.account.uid && would_fail_anyway(event, at_fault)
            || !info.audit && was_there()
        {
            return None;
        }
        let chain = self.commands.parents_of(&self.core, subject);
        if let Some(read) = refused.secret() {
            return Some(self.questions.about_secret(&read, &chain, !is_shrugged_off, rights));
        }
        let to_grant = self.questions.path_to_grant(at_fault, &chain, rights);
        let decision = self.file_decision(cause, event.class, at_fault, &to_grant);
        let change =
            RefusedChange { decision: &decision, chain: &chain, is_pressing: !is_shrugged_off };
        // A program that cannot link a file copies it.
        let is_needless = event.operation == FileOperation::Link
            || is_optional_cache(at_fault)
            || is_index_lock(at_fault);
        let question = match cause {
            _ if info.audit => None,
            _ if is_shrugged_off && is_needless => None,
            RefusalCause::Bulk => self.questions.ask_about_bulk(&change),
            RefusalCause::Uncovered => self.questions.ask_about_path(at_fault, &change, rights),
            RefusalCause::Place if event.class == Class::Outside => {
                self.questions.ask_about_path(at_fault, &change, rights)
            }
            _ => None,
        };
        Some((decision, question))
    }

    fn file_decision(
        &self,
        cause: RefusalCause,
        class: Class,
        path: &Path,
        to_grant: &Path,
    ) -> Decision {
        let workspace = &self.core.workspace;
        let refusal = match (cause, &self.phases) {
            (RefusalCause::Phase, Some(phases)) => return phases.run().refusal_of_change(path),
            (RefusalCause::Quota, Some(phases)) => return phases.run().refusal_of_further_file(),
            (RefusalCause::TooDeep, _) => FileRefusal::TooDeep { deepest: MAX_DEPTH },
            (RefusalCause::Bulk, _) => FileRefusal::Bulk {
                limit: workspace.bulk_limit(self.core.rules().policy.settings()),
            },
            (RefusalCause::Uncovered, _) => FileRefusal::Uncovered(workspace.class(path)),
            _ => FileRefusal::Place(class),
        };
        refusal.decision(path, to_grant)
    }

    /// Takes a refusal that concerns the process `target_pid`. It does no I/O.
    pub fn receive_process(
        self: &Arc<Self>,
        subject: Subject,
        time: Timestamp,
        cwd: PathBuf,
        refusal: ProcessRefusal,
        target_pid: u32,
    ) {
        // The kernel has had no room to follow it out of the cgroup.
        let has_escaped =
            refusal == ProcessRefusal::Escape && target_pid != 0 && !self.core.info.audit;
        if has_escaped && let Some(child) = Handle::open(target_pid) {
            child.signal(Signal::KILL);
        }
        let signal = if let ProcessRefusal::Signal(number) = refusal { number } else { 0 };
        let likeness = Likeness::Process { pid: subject.pid, target_pid, signal };
        if refusal.is_incidental(self.relation_of(target_pid))
            || !self.is_news(&likeness, subject.pid)
        {
            return;
        }
        let (this, stderr) = (self.clone(), self.refusals.stderr_of(&subject));
        self.core.post_in_order(move |_| {
            let what = refusal.describe(target_pid);
            let mut ruling = this.follow_up(subject.pid, stderr, &what, refusal.decision(), "");
            if has_escaped {
                ruling.response = Some(Response::Kill);
            }
            this.core.emit_at(
                time,
                What::Signal { actor: actor(&subject, cwd), target_pid, signal, ruling },
            );
        });
    }

    fn relation_of(&self, target_pid: u32) -> Target {
        // A group can have the id 0, which rustix's `getpgid` takes for impossible.
        let group = |pid: u32| process::stat(pid).map(|stat| stat.pgrp);
        match self.core.owner.as_ref().filter(|_| self.core.origin.owns_cgroup()) {
            Some(owner) if owner.pid == target_pid => Target::Owner,
            Some(owner) if group(owner.pid).is_some_and(|own| group(target_pid) == Some(own)) => {
                Target::InOwnersGroup
            }
            _ => Target::Other,
        }
    }

    fn is_news(&self, likeness: &Likeness, pid: u32) -> bool {
        let admission = self.throttle.lock().admit(likeness, pid);
        if admission == Admission::NoRoom {
            self.core.count_dropped();
        }
        admission == Admission::News
    }

    /// The stderr for `follow_up`, which must be taken before the process ends.
    pub fn stderr_of(&self, subject: &Subject) -> Option<OwnedFd> {
        self.refusals.stderr_of(subject)
    }

    /// Tells the process, unless it has heard enough, and responds.
    pub fn follow_up(
        &self,
        pid: u32,
        stderr: Option<OwnedFd>,
        what: &str,
        decision: Decision,
        last_line: &str,
    ) -> Ruling {
        let (wanted, ruling) = (decision.response, Ruling::of(decision, self.core.info.audit));
        if self.core.info.audit {
            return ruling;
        }
        let told = self.throttle.lock().count_told(pid);
        // One command that meets the fence many times is one try.
        if told > 1 {
            if told <= MOST_TOLD {
                self.refusals.tell(stderr, &format!("refused {what}"));
            }
            return Ruling {
                response: Some(wanted.unwrap_or(self.core.rules().on_deny)),
                ..ruling
            };
        }
        let text = format!("refused {}{last_line}", ruling.explain(what, None));
        let (message, response) = self.refusals.announce(ruling.rule.as_deref(), text, wanted);
        self.refusals.tell(stderr, &message);
        self.refusals.respond(pid, response);
        Ruling { response: Some(response), ..ruling }
    }

    /// Logs the repeats of this turn, and begins the next.
    pub fn end_turn(&self, rights: &UserRights) {
        let shrugged_off = self.undecided.lock().take_expired(self.core.has_ended());
        for refused in shrugged_off {
            self.report_file(refused, true, rights);
        }
        let repeated = self.throttle.lock().end_turn();
        for event in repeated {
            self.core.emit(What::File(event));
        }
    }
}

/// Completes "refused".
fn describe(event: &FileEvent) -> String {
    let verb = match event.operation {
        FileOperation::Create => "create",
        FileOperation::Write => "write",
        FileOperation::Unlink | FileOperation::Rmdir => "delete",
        FileOperation::Rename => "move",
        FileOperation::Link => "link",
        FileOperation::Attributes => "change the mode or owner of",
        FileOperation::Read => "read",
    };
    let show = |path: &Path| shorten(&inert_path(path), 400);
    let to = event.to.as_deref().map(|to| format!(" to {}", show(to))).unwrap_or_default();
    format!("to {verb} {}{to}", show(&event.path))
}

/// The hooks run before the kernel's own checks. Tools try system folders all the time, such as
/// Python for its caches, and being turned away there is no news.
fn would_fail_anyway(event: &FileEvent, path: &Path) -> bool {
    let may_create =
        || accessat(CWD, path.parent().unwrap_or(path), Access::WRITE_OK, AtFlags::EACCESS);
    event.operation == FileOperation::Create
        && matches!(may_create(), Err(Errno::ACCESS | Errno::ROFS))
}
