//! What a session does for agents' hooks.

use bstr::BString;
use guard_policy::{Command, Decision, Response, Verdict};
use guard_protocol::event::{Actor, CommandId, Ruling, What};
use guard_protocol::{HookRefusal, Peer};
use guard_sys::process;
use guard_sys::rights::as_user;
use guard_sys::text::{command_line, shorten};

use super::core::Core;
use super::kernel_questions::{KernelQuestions, RefusedChange, retry_line};
use super::refusals::Refusals;

/// In the log, this stands where an exec has its program.
const PROGRAM: &str = "(hook)";
/// It is far above the kernel's count of execs, and still exact in JavaScript.
const FIRST_ID: CommandId = 1 << 52;

/// Whether one of the session's processes was started with this variable set.
pub fn holds_terminal(core: &Core, marker: &str) -> bool {
    let start = format!("{marker}=");
    let is_set = |word: &BString| word.len() > start.len() && word.starts_with(start.as_bytes());
    let pids = core.members().processes().into_iter();
    pids.filter_map(|pid| process::read_words(pid, "environ")).any(|words| words.iter().any(is_set))
}

/// Logs and counts what a hook has refused, and returns the message for the agent. An agent that
/// invents such a report can only freeze itself, or leave a question that shows what it would open.
pub fn note_refusal(
    core: &Core,
    refusals: &Refusals,
    questions: &KernelQuestions,
    peer: &Peer,
    refusal: HookRefusal,
) -> String {
    let HookRefusal { argv, cwd, rule, reason, loss, instead, closed_path, response } = refusal;
    let brief = |text: Option<String>, most| text.map(|text| shorten(&text, most));
    let (rule, reason, instead) = (brief(rule, 200), brief(reason, 1000), brief(instead, 1000));
    let mut ruling =
        Ruling { verdict: Verdict::Deny, went_ahead: false, rule, reason, instead, response };
    let shown = format!("refused `{}`", shorten(&command_line(&argv), 200));
    let mut text = ruling.explain(&shown, loss.as_deref());
    if let Some(path) = closed_path.filter(|path| path.is_absolute()) {
        let decision = Decision {
            rule: ruling.rule.clone(),
            reason: ruling.reason.clone(),
            ..Decision::plain(Verdict::Deny)
        };
        let chain = [Command::typed(argv.clone(), &cwd)];
        let refused = RefusedChange { decision: &decision, chain: &chain, is_pressing: true };
        let ask = |rights: &_| {
            questions.ask_about_path(&guard_policy::real_path(&path, true), &refused, rights)
        };
        if let Ok(Some(question)) = as_user(&core.info.account, ask) {
            text += &format!("\n  {}", retry_line(question));
        }
    }
    let (message, response) = refusals.announce(ruling.rule.as_deref(), text, response);
    let message = format!("guard-ebpf: {message}");
    refusals.mark_seen(&message);
    // Nothing has started that could be killed.
    let response = if response == Response::Kill { Response::Block } else { response };
    ruling.response = Some(response);
    let (pid, uid) = (peer.process.pid, peer.uid);
    let actor =
        Actor { pid, parent_pid: process::parent(pid).unwrap_or(0), uid, cwd, command: None };
    let id = FIRST_ID + guard_sys::random() % FIRST_ID;
    core.emit(What::Exec { actor, id, program: PROGRAM.into(), argv, ruling });
    refusals.respond(pid, response);
    message
}
