//! Puts a session's question to a person.

use std::sync::Arc;
use std::time::{Duration, Instant};

use guard_policy::approval::digest;
use guard_policy::{Command, Decision, redact};
use guard_protocol::Question;
use guard_protocol::event::{Answer, What};
use guard_sys::process::Handle;
use guard_sys::text::{command_line, inert, shorten};

use super::core::Core;
use crate::questions::{Settlement, Waiter};

const SHOWN_PARENTS: usize = 8;

/// A question about a command, which has no rule yet.
pub fn about(core: &Core, command: &Command, parents: &[Command]) -> Question {
    let masked = |command: &Command| {
        let mut argv = command.argv.clone();
        core.mask(&mut argv);
        argv
    };
    let show = |parent: &Command| shorten(&command_line(&redact::argv(&masked(parent))), 100);
    let (parents, argv) = (parents.iter().take(SHOWN_PARENTS).map(show).collect(), masked(command));
    let question = Question::about(&core.info, &argv, &command.cwd);
    Question { parents, exact: question.exact && argv == command.argv, ..question }
}

/// A wait of `seconds` at most, which also ends with `process`.
pub fn waiter(
    process: Option<Handle>,
    seconds: u64,
    then: impl FnOnce(Settlement) + Send + 'static,
) -> Waiter {
    let deadline = Instant::now().checked_add(Duration::from_secs(seconds));
    Waiter { process: process.map(Arc::new), deadline, then: Box::new(then) }
}

/// Asks as `put_quietly` does, and notifies the person.
pub fn put(core: &Arc<Core>, mut question: Question, waiter: Option<Waiter>) -> u32 {
    core.mask_text(&mut question.loss);
    let detail = question.loss.as_ref().or(question.reason.as_ref()).map(inert).unwrap_or_default();
    let mut text = format!("{}\n{detail}", shorten(&command_line(&question.argv), 200));
    if question.no_undo.is_some() {
        text += "\nThis cannot be undone.";
    }
    let id = put_quietly(core, question, waiter);
    core.notify(format!("Question {id}: guard-ebpf approve {id}, or reject {id}"), text);
    id
}

/// Logs the question, and logs the answer before `waiter` gets it. Returns its id.
pub fn put_quietly(core: &Arc<Core>, mut question: Question, waiter: Option<Waiter>) -> u32 {
    core.mask_text(&mut question.loss);
    let (argv, rule, loss) = (question.words(), question.rule.clone(), question.loss.clone());
    let waiter = waiter.map(|waiter| {
        let (core, argv) = (core.clone(), argv.clone());
        let then = move |settlement: Settlement| {
            let Settlement { question, by, .. } = settlement;
            core.emit(What::Answered { question, argv, answer: settlement.answer.clone(), by });
            (waiter.then)(settlement);
        };
        Waiter { then: Box::new(then), ..waiter }
    });
    let asked = |question| core.emit(What::Asked { question, argv, rule, loss });
    core.host.questions().ask(question, &core.info.account.home, waiter, asked)
}

/// What the agent is told while it waits. `explanation` says for what.
pub fn waiting_text(question: u32, seconds: u64, explanation: &str) -> String {
    format!(
        "waiting up to {seconds} s for a person to approve {explanation}\n  A person answers \
         outside this session with `guard-ebpf approve {question}` or `guard-ebpf reject {question}`."
    )
}

/// The last line of a refusal after this answer, unless there is nobody left to tell.
pub fn last_line(question: u32, answer: &Answer) -> Option<String> {
    Some(match answer {
        Answer::Withdrawn => return None,
        Answer::TimedOut => format!(
            "It needs a person's approval. After the user runs `guard-ebpf approve {question}`, \
             run it again unchanged."
        ),
        Answer::Rejected { message: Some(why) } => format!("A person rejected it: {}", inert(why)),
        _ => "A person rejected it.".to_owned(),
    })
}

/// How many seconds a new question may wait, unless the session has `most` waiting or lets none wait.
pub fn time_to_wait(core: &Core, most: usize) -> Option<u64> {
    let is_waiting = |open: &Question| open.waiting && open.session == core.info.id;
    let seconds = core.rules().ask_timeout;
    (seconds != 0 && !core.has_ended() && core.host.questions().count(is_waiting) < most)
        .then_some(seconds)
}

/// Uses up a late answer to what this command raises `now`. One to another session's question is logged here too.
pub fn take_kept_answer(
    core: &Core,
    command: &Command,
    now: &Decision,
) -> Option<(Question, Answer)> {
    let (question, Settlement { answer, by, .. }) =
        core.host.questions().take_answer(core.info.account.uid, &digest(command), now)?;
    if question.session != core.info.id {
        let (argv, answer) = (question.words(), answer.clone());
        core.emit(What::Answered { question: question.id, argv, answer, by });
    }
    Some((question, answer))
}
