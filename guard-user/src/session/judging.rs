//! Takes one held exec to the judge, and lets it run or refuses it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use guard_common::session::Process;
use guard_policy::{Decision, Effect, FileRefusal, Standing, Verdict};

use super::Session;
use super::caller::{Waiting, raise_standing};
use super::commands::Known;
use super::naming::{identify, interpreter_of, is_installed_git};
use super::phases::set_role;
use crate::event::{Actor, Ruling, What};
use crate::gate::{Attempt, Origin, Subject};
use crate::process::streams::pipe_of;

/// An exec that has been judged, and still waits.
pub struct Case {
    pub attempt: Attempt,
    pub subject: Subject,
    pub known: Arc<Known>,
    pub decision: Decision,
}

impl Session {
    pub fn submit(self: &Arc<Self>, attempt: Attempt) {
        self.post(|session| session.judge(attempt));
    }

    fn judge(self: &Arc<Self>, mut attempt: Attempt) {
        if self.ended.load(Ordering::SeqCst) {
            // A successor judges it late; without one, it is no longer guarded.
            return attempt.pass_on();
        }
        let Some(subject) = attempt.subject() else { return attempt.pass_on() };
        if self.is_search_after_refusal(&attempt.origin, &subject) {
            return;
        }
        // In `bash <(curl …)` the input is not stdin.
        let descriptor = subject.argv.get(1).and_then(|it| it.strip_prefix(b"/dev/fd/"));
        if let Some(number) = descriptor.and_then(|it| str::from_utf8(it).ok()?.parse().ok()) {
            attempt.origin.pipes[0] = pipe_of(attempt.origin.pid, number);
        }
        let (rules, origin) = (self.rules(), attempt.origin);
        let command = identify(&rules, &Waiting::new(self, &attempt), &subject);
        // Before the verdict, so that of two ends of a pipe at least one sees the other.
        let known = Arc::new(Known::new(command, origin.before.command, origin.pipes));
        self.commands.lock().add(origin.command, known.clone());
        self.carry_out(self.decide(attempt, subject, known));
    }

    /// Judges the exec by the policy and the files as they are now.
    pub(super) fn decide(&self, attempt: Attempt, subject: Subject, known: Arc<Known>) -> Case {
        let (rules, mut caller) = (self.rules(), Waiting::new(self, &attempt));
        let mut decision = rules.policy.judge(&known.command, &caller, &self.workspace);
        if let Some(interpreter) = interpreter_of(&rules, &caller, &subject, &known.command) {
            // The script has met the default verdict already.
            caller.standing = Some(Standing::Covered);
            let its = rules.policy.judge(&interpreter, &caller, &self.workspace);
            if its.verdict > decision.verdict {
                decision = its;
            } else if its.verdict == Verdict::Ask && decision.verdict == Verdict::Ask {
                decision.join(its);
            }
        }
        let mut case = Case { attempt, subject, known, decision };
        if case.decision.verdict == Verdict::Ask {
            // No answer could let it run.
            case.decision = self.phase_refusal(&case).unwrap_or(case.decision);
        }
        case
    }

    /// Lets the exec run, refuses it, or takes it to a person.
    pub(super) fn carry_out(self: &Arc<Self>, case: Case) {
        match case.decision.verdict {
            _ if self.info.audit => self.let_run(case, false),
            Verdict::Allow if !case.decision.stands_approved() => self.let_run(case, false),
            Verdict::Allow | Verdict::Ask => self.seek_approval(case),
            Verdict::Deny => self.refuse(case, None),
        }
    }

    pub(super) fn let_run(&self, mut case: Case, approved: bool) {
        let role = match self.admit_to_phase(&case) {
            Ok(role) => Some(role),
            Err(refusal) if !self.info.audit => {
                return self.refuse(Case { decision: *refusal, ..case }, None);
            }
            Err(refusal) => {
                if case.decision.verdict != Verdict::Deny {
                    case.decision = Decision { effects: case.decision.effects, ..*refusal };
                }
                None
            }
        };
        let is_git = case.decision.effects.contains(&Effect::IsGit)
            && is_installed_git(
                &self.installed_git,
                &Waiting::new(self, &case.attempt),
                &case.subject,
            );
        if is_git
            && let Err(why) = self.pin_before(&case.decision.effects)
            && !approved
            && !self.info.audit
        {
            return self.refuse(Case { decision: FileRefusal::unpinned(&why), ..case }, None);
        }
        let Case { attempt, subject, known, decision } = case;
        let Origin { before, command, .. } = attempt.origin;
        let flags = before.flags & Process::LASTING | Process::LEADS;
        let mut after = Process { command, flags, held_pid: 0, ..before };
        role.into_iter().for_each(|role| set_role(&mut after, role));
        if self.is_agent(&attempt.origin) {
            raise_standing(&mut after, Standing::Agent);
        } else if decision.covers_children {
            raise_standing(&mut after, Standing::Covered);
        }
        if approved {
            raise_standing(&mut after, Standing::Approved);
            after.flags |= Process::APPROVED;
        }
        self.make_way_for(&known.command);
        self.apply(&decision.effects, is_git, &mut after);
        self.record_exec(&attempt.origin, &subject, &known.command.cwd, ruling(decision, true));
        attempt.allow(&subject, after);
    }

    /// Keeps what an undo would need from a command that drops git's unreachable objects.
    fn pin_before(&self, effects: &[Effect]) -> Result<(), String> {
        let Some(history) =
            self.history.as_ref().filter(|_| effects.contains(&Effect::DropsObjects))
        else {
            return Ok(());
        };
        self.controller.reports.collect(self.controller);
        history.pin()
    }

    /// Tells the file guard and undo what the command is going to do.
    fn apply(&self, effects: &[Effect], is_git: bool, after: &mut Process) {
        let mut opened: Vec<PathBuf> = Vec::new();
        for effect in effects {
            match effect {
                Effect::IsGit if is_git => after.flags |= Process::GIT,
                Effect::Pushes if let Some(history) = &self.history => {
                    history.expect_push(after.command)
                }
                Effect::AddsProject(root) if is_git => self.add_new_worktree(root),
                Effect::IsGit | Effect::Pushes | Effect::DropsObjects | Effect::AddsProject(_) => {}
                Effect::DeletesJudged(deletes) => {
                    after.flags |= Process::PREJUDGED;
                    if *deletes > 0 && after.flags & Process::APPROVED == 0 {
                        self.count_deletes(*deletes);
                    }
                }
                Effect::Opens(path) => opened.push(path.clone()),
                Effect::OpensMachine => after.flags |= Process::UNFENCED,
            }
        }
        if !opened.is_empty() {
            after.grants |= self.open_paths(opened);
        }
    }

    pub(super) fn record_exec(
        &self,
        origin: &Origin,
        subject: &Subject,
        cwd: &Path,
        ruling: Ruling,
    ) {
        self.command_count.fetch_add(1, Ordering::Relaxed);
        let (program, argv) = (subject.program.path.clone(), subject.argv.clone());
        self.emit(What::Exec {
            actor: actor(origin, cwd.to_owned()),
            id: origin.command,
            program,
            argv,
            ruling,
        });
    }
}

pub fn actor(origin: &Origin, cwd: PathBuf) -> Actor {
    let command = Some(origin.before.command).filter(|id| *id != 0);
    Actor { pid: origin.pid, parent_pid: origin.parent_pid, uid: origin.uid, cwd, command }
}

pub fn ruling(decision: Decision, went_ahead: bool) -> Ruling {
    let Decision { verdict, rule, reason, instead, response, .. } = decision;
    Ruling {
        verdict,
        went_ahead,
        rule,
        reason,
        instead,
        response: response.filter(|_| !went_ahead),
    }
}
