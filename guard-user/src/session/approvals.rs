//! Lets a command run on a person's approval, as far as that approval reaches.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use guard_policy::{Command, Decision, Scope, Verdict};
use serde::{Deserialize, Serialize};

use super::Session;
use super::commands::Approved;
use super::judging::Case;
use crate::event::{Answer, What};
use crate::questions::Question;
use crate::text::command_line;

/// A command that a person has approved until the session ends.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SessionApproval {
    digest: String,
    scope: Scope,
}

impl Session {
    /// Runs a command that needs approval if an earlier answer covers it, and asks otherwise.
    pub(super) fn seek_approval(self: &Arc<Self>, mut case: Case) {
        if !case.decision.stands_approved() && !self.is_approved_for_session(&case) {
            let no_undo = self.saving_failure();
            return self.use_kept_answer_or_ask(case, no_undo);
        }
        let chain = self.commands.lock().chain(case.known.parent);
        let mut approvals = chain.iter().filter_map(|known| known.approved.get());
        let was_warned = approvals.any(|approved| approved.without_undo);
        match self.checkpoint(&command_line(&case.known.command.argv)) {
            Err(why) if !was_warned => {
                if let Some(question) = case.decision.answered.take() {
                    case.decision = Decision { effects: case.decision.effects, ..*question };
                }
                self.use_kept_answer_or_ask(case, Some(why));
            }
            outcome => self.run_approved(case, outcome.is_err()),
        }
    }

    fn is_approved_for_session(&self, case: &Case) -> bool {
        let (digest, scope) = (digest(&case.known.command), &case.decision.scope);
        let record = self.record.lock();
        record.approved.contains(&digest) && !scope.depends_on_content()
            || record
                .approvals
                .iter()
                .any(|known| known.digest == digest && known.scope.covers(scope))
    }

    /// `no_undo` says why the files cannot be saved at present.
    fn use_kept_answer_or_ask(self: &Arc<Self>, case: Case, no_undo: Option<String>) {
        let (uid, digest) = (self.info.account.uid, digest(&case.known.command));
        let kept = self.controller.desk.take_answer(uid, &digest, &case.decision);
        let Some((question, answer, by)) = kept else { return self.ask(case, no_undo) };
        if question.session != self.info.id {
            let (argv, answer) = (question.words(), answer.clone());
            self.emit(What::Answered { question: question.id, argv, answer, by: Some(by) });
        }
        if answer.approves() {
            self.use_approval(case, &question, &answer);
        } else {
            self.refuse_unapproved(case, question.id, answer);
        }
    }

    /// Follows the answer for which a command has waited. Its script and what it would lose may
    /// have changed meanwhile, so an approved command is judged again.
    pub(super) fn end_wait(self: &Arc<Self>, case: Case, question: &Question, answer: Answer) {
        if !answer.approves() {
            return self.refuse_unapproved(case, question.id, answer);
        }
        let mut case = self.decide(case.attempt, case.subject, case.known);
        if let Some(asked) = case.decision.answered.take_if(|asked| question.covers(asked)) {
            // The answer itself has just become a standing approval.
            case.decision = Decision { effects: case.decision.effects, ..*asked };
        }
        if case.decision.verdict == Verdict::Ask && question.covers(&case.decision) {
            return self.use_approval(case, question, &answer);
        }
        self.keep_for_session(&case, question, &answer);
        self.carry_out(case);
    }

    /// Runs a command whose present question the approved one covers.
    fn use_approval(self: &Arc<Self>, case: Case, question: &Question, answer: &Answer) {
        self.keep_for_session(&case, question, answer);
        match self.checkpoint(&command_line(&case.known.command.argv)) {
            Err(why) if question.no_undo.is_none() => self.use_kept_answer_or_ask(case, Some(why)),
            outcome => self.run_approved(case, outcome.is_err()),
        }
    }

    fn keep_for_session(&self, case: &Case, question: &Question, answer: &Answer) {
        if !matches!(answer, Answer::ForSession | Answer::Always) {
            return;
        }
        let scope = question.scope.as_ref().unwrap_or(&case.decision.scope).clone();
        let approval = SessionApproval { digest: digest(&case.known.command), scope };
        self.amend(|record| {
            if !record.approvals.contains(&approval) {
                record.approvals.push(approval);
            }
        });
    }

    fn run_approved(&self, case: Case, without_undo: bool) {
        let scope = &case.decision.answered.as_deref().unwrap_or(&case.decision).scope;
        case.known.approved.get_or_init(|| Approved { scope: scope.clone(), without_undo });
        self.let_run(case, true);
    }

    /// Saves the files as they are now. The error says why it could not.
    pub(super) fn checkpoint(&self, label: &str) -> Result<(), String> {
        self.history.as_ref().map_or(Ok(()), |history| history.checkpoint(label))
    }

    /// Why a checkpoint is likely to fail, if it is.
    pub(super) fn saving_failure(&self) -> Option<String> {
        self.history.as_ref()?.failure()
    }
}

/// The same for attempts with the same words in the same folder, whichever path the program was
/// called by.
pub(super) fn digest(command: &Command) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(command.cwd.as_os_str().as_bytes()).update(b"\0");
    for word in command.names.iter().take(1).chain(command.argv.iter().skip(1)) {
        hasher.update(word).update(b"\0");
    }
    hasher.finalize().to_hex().to_string()
}
