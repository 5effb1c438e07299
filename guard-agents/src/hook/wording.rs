//! What a hook tells the agent about an objection.

use guard_policy::tool_call::Objection;
use guard_policy::{Decision, Verdict};
use guard_sys::text::{command_line, inert, shorten};

pub fn describe(objection: &Objection) -> String {
    let Decision { verdict, rule, reason, loss, instead, .. } = &objection.decision;
    let verb = if *verdict == Verdict::Ask { "asks about" } else { "refused" };
    let subject = shorten(&command_line(&objection.argv), 200);
    let mut message = format!(
        "guard-ebpf {verb} `{subject}` (rule {})",
        inert(rule.as_deref().unwrap_or_default())
    );
    for (lead, text) in [("Why", reason), ("Would lose", loss), ("Instead", instead)] {
        if let Some(text) = text {
            message += &format!("\n{lead}: {}", shorten(&inert(text), 1000));
        }
    }
    message
}
