//! Puts a command, or a delete that the kernel has refused, to a person.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use guard_common::exec::FileId;
use guard_common::session::Tally;
use guard_policy::{Command, Decision};

use super::Session;
use super::approvals::digest;
use super::judging::Case;
use crate::event::{Answer, What};
use crate::gate::Origin;
use crate::kernel::since_boot;
use crate::process::Handle;
use crate::questions::{Outcome, Question, RefusedFile, Waiter};
use crate::text::{command_line, inert, shorten};

const SHOWN_PARENTS: usize = 8;
/// Past this many waiting commands, a session's further questions are refused at once and kept.
const MOST_WAITING: usize = 2048;
/// A program that goes on after each refusal must not bury the person in questions.
const MOST_ABOUT_FILES: usize = 20;
/// How long an approved bulk delete may take.
const FREE_NANOSECONDS: u64 = 60_000_000_000;

/// What the kernel refuses until a person approves.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Deletion {
    Bulk,
    Uncovered { file: FileId, is_folder: bool },
}

impl Session {
    /// A question about the command that an exec or a process belongs to.
    pub(super) fn question(&self, command: &Command, parents: &[Command]) -> Question {
        let show =
            |parent: &Command| shorten(&command_line(&crate::redact::argv(&parent.argv)), 100);
        let parents = parents.iter().take(SHOWN_PARENTS).map(show).collect();
        Question { parents, ..Question::about(&self.info, &command.argv, &command.cwd) }
    }

    /// Logs the question, tells the person, and logs the answer before `waiter` gets it.
    pub fn put_question(self: &Arc<Self>, question: Question, waiter: Option<Waiter>) -> u32 {
        let (argv, rule, loss) = (question.words(), question.rule.clone(), question.loss.clone());
        let mut text = format!(
            "{}\n{}",
            shorten(&command_line(&argv), 200),
            inert(loss.clone().or(question.reason.clone()).unwrap_or_default())
        );
        if question.no_undo.is_some() {
            text += "\nThis cannot be undone.";
        }
        let waiter = waiter.map(|waiter| {
            let (session, argv) = (self.clone(), argv.clone());
            let then = move |outcome: Outcome| {
                let (question, answer, by) = (outcome.question, outcome.answer.clone(), outcome.by);
                session.emit(What::Answered { question, argv, answer, by });
                (waiter.then)(outcome);
            };
            Waiter { then: Box::new(then), ..waiter }
        });
        let asked = |question| self.emit(What::Asked { question, argv, rule, loss });
        let id = self.controller.desk.ask(question, &self.info.account.home, waiter, asked);
        self.notify(format!("Question {id}: guard-ebpf approve {id}, or reject {id}"), text);
        id
    }

    /// Puts the command's question, and keeps it waiting if the session does that. `no_undo` says
    /// why the files cannot be saved first.
    pub(super) fn ask(self: &Arc<Self>, case: Case, no_undo: Option<String>) {
        let (command, origin) = (&case.known.command, case.attempt.origin);
        let question = Question {
            rule: case.decision.rule.clone(),
            reason: case.decision.reason.clone(),
            loss: case.decision.loss.as_deref().map(crate::redact::text),
            no_undo,
            digest: Some(digest(command)),
            scope: Some(case.decision.scope.clone()),
            ..self.question(command, &self.parents_of(&origin))
        };
        let seconds = self.rules().ask_timeout;
        let Some(process) = Handle::open(origin.pid).map(Arc::new) else { return };
        if seconds == 0 || self.waiting.load(Ordering::Relaxed) >= MOST_WAITING {
            let id = self.put_question(question, None);
            return self.refuse_unapproved(case, id, Answer::TimedOut);
        }
        let (explanation, session) = (case.explanation(), self.clone());
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let shown = question.clone();
        let then = move |outcome: Outcome| {
            session.waiting.fetch_sub(1, Ordering::Relaxed);
            let question = Question { id: outcome.question, ..shown };
            session.post(move |session| session.end_wait(case, &question, outcome.answer));
        };
        let deadline = Instant::now().checked_add(Duration::from_secs(seconds));
        let id = self.put_question(
            question,
            Some(Waiter { process: Some(process), deadline, then: Box::new(then) }),
        );
        let how = format!(
            "A person answers outside this session with `guard-ebpf approve {id}` or `guard-ebpf reject {id}`."
        );
        self.tell(
            &origin,
            &format!("waiting up to {seconds} s for a person to approve {explanation}\n  {how}"),
        );
    }

    /// Refuses a command whose question got anything but an approval.
    pub(super) fn refuse_unapproved(&self, case: Case, id: u32, answer: Answer) {
        let last_line = match answer {
            Answer::Withdrawn => return self.record_refusal(case, None),
            Answer::TimedOut => {
                format!(
                    "It needs a person's approval. After the user runs `guard-ebpf approve {id}`, run it again unchanged."
                )
            }
            Answer::Rejected { message: Some(message) } => {
                format!("A person rejected it: {}", inert(message))
            }
            _ => "A person rejected it.".to_owned(),
        };
        self.refuse(case, Some(last_line));
    }

    /// Returns the id of the session's one open question about this deletion, unless the person
    /// has too many of them to answer already.
    pub(super) fn ask_about(
        self: &Arc<Self>,
        deletion: Deletion,
        origin: &Origin,
        decision: &Decision,
        file: Option<RefusedFile>,
    ) -> Option<u32> {
        let (mut asked, open) = (self.delete_questions.lock(), self.controller.desk.open());
        asked.retain(|_, id| open.iter().any(|it| it.id == *id));
        if let Some(id) = asked.get(&deletion) {
            return Some(*id);
        } else if file.is_some() && asked.len() >= MOST_ABOUT_FILES {
            return None;
        }
        let mut chain = self.parents_of(origin);
        let unknown =
            || Command::typed(vec![format!("process {}", origin.pid).into()], "/".as_ref());
        let command = if chain.is_empty() { unknown() } else { chain.remove(0) };
        let Decision { rule, reason, loss, .. } = decision.clone();
        let no_undo = self.saving_failure();
        let was_warned = no_undo.is_some();
        let question =
            Question { rule, reason, loss, no_undo, file, ..self.question(&command, &chain) };
        let session = self.clone();
        // The person's `approve` waits for this, so that a retry right after it goes through.
        let then = move |outcome: Outcome| match deletion {
            Deletion::Bulk => session.release_bulk(&outcome.answer, was_warned),
            Deletion::Uncovered { file, is_folder } if outcome.answer.approves() => {
                session.release_uncovered(file, is_folder)
            }
            Deletion::Uncovered { .. } => {}
        };
        let waiter = Waiter { process: None, deadline: None, then: Box::new(then) };
        Some(*asked.entry(deletion).or_insert(self.put_question(question, Some(waiter))))
    }

    /// `was_warned` says that the question called the deletes final.
    fn release_bulk(&self, answer: &Answer, was_warned: bool) {
        let free_until = match answer {
            Answer::Once => since_boot() + FREE_NANOSECONDS,
            Answer::ForSession => u64::MAX,
            _ => return,
        };
        if let Err(why) = self.checkpoint("bulk delete")
            && !was_warned
        {
            let text = format!(
                "The files could not be saved first ({why}), so the next delete asks again."
            );
            return self.notify("A bulk delete stays refused".into(), text);
        }
        self.change_tally(|tally| {
            *tally = Tally { churn: tally.churn, free_until, ..Tally::default() }
        });
    }
}
