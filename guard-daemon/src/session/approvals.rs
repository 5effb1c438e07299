//! Finds the approval that a command can run on, and saves the files before it does.

use guard_policy::Verdict;
use guard_policy::approval::{SessionApproval, covers_by_words, digest};
use guard_protocol::Question;
use guard_protocol::event::Answer;
use guard_sys::text::command_line;

use super::asking;
use super::commands::Commands;
use super::core::Core;
use super::judged::JudgedExec;

pub enum Approval {
    /// With `without_undo`, the files could not be saved, and the person has accepted that.
    Given {
        without_undo: bool,
    },
    Denied {
        question: u32,
        answer: Answer,
    },
    /// A person must be asked. `no_undo` says why the files cannot be saved at present.
    Missing {
        no_undo: Option<String>,
    },
}

/// Looks for a standing approval, a parent's, one for the session, or a late answer.
pub fn find(core: &Core, commands: &Commands, exec: &mut JudgedExec) -> Approval {
    if !exec.decision.stands_approved() && !is_approved_for_session(core, exec) {
        return take_kept_answer(core, exec, core.saving_failure());
    }
    let chain = commands.chain(exec.known.parent);
    let mut approvals = chain.iter().filter_map(|known| known.approved.get());
    let was_warned = approvals.any(|approved| approved.without_undo);
    match checkpoint(core, exec) {
        Err(why) if !was_warned => {
            exec.decision = exec.decision.clone().reopen();
            take_kept_answer(core, exec, Some(why))
        }
        outcome => Approval::Given { without_undo: outcome.is_err() },
    }
}

/// Takes the approval for which a command has waited, once that has been judged again. Returns
/// `None` if it is not about what the command raises now.
pub fn accept(
    core: &Core,
    exec: &mut JudgedExec,
    question: &Question,
    answer: &Answer,
) -> Option<Approval> {
    if exec.decision.answered.as_deref().is_some_and(|asked| question.covers(asked)) {
        // The answer itself has just become a standing approval.
        exec.decision = exec.decision.clone().reopen();
    }
    if exec.decision.verdict == Verdict::Ask && question.covers(&exec.decision) {
        return Some(use_answer(core, exec, question, answer));
    }
    keep_for_session(core, exec, question, answer);
    None
}

fn is_approved_for_session(core: &Core, exec: &JudgedExec) -> bool {
    let (digest, now) = (digest(&exec.known.command), &exec.decision);
    core.saved(|saved| {
        saved.approved.contains(&digest) && covers_by_words(now)
            || saved.approvals.iter().any(|approval| approval.covers(&digest, now))
    })
}

fn take_kept_answer(core: &Core, exec: &JudgedExec, no_undo: Option<String>) -> Approval {
    let Some((question, answer)) =
        asking::take_kept_answer(core, &exec.known.command, &exec.decision)
    else {
        return Approval::Missing { no_undo };
    };
    if answer.approves() {
        use_answer(core, exec, &question, &answer)
    } else {
        Approval::Denied { question: question.id, answer }
    }
}

/// For a command whose present question the approved one covers.
fn use_answer(core: &Core, exec: &JudgedExec, question: &Question, answer: &Answer) -> Approval {
    keep_for_session(core, exec, question, answer);
    match checkpoint(core, exec) {
        Err(why) if question.no_undo.is_none() => take_kept_answer(core, exec, Some(why)),
        outcome => Approval::Given { without_undo: outcome.is_err() },
    }
}

fn keep_for_session(core: &Core, exec: &JudgedExec, question: &Question, answer: &Answer) {
    if !matches!(answer, Answer::ForSession | Answer::Always) {
        return;
    }
    let scope = question.scope.as_ref().unwrap_or(&exec.decision.scope).clone();
    let approval = SessionApproval { digest: digest(&exec.known.command), scope };
    core.amend(|saved| {
        if !saved.approvals.contains(&approval) {
            saved.approvals.push(approval);
        }
    });
}

fn checkpoint(core: &Core, exec: &JudgedExec) -> Result<(), String> {
    core.checkpoint(&command_line(&exec.known.command.argv))
}
