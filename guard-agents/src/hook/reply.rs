//! Says an answer in an agent's own format.

use serde_json::{Value, json};

use super::Agent;

/// Says what the guard makes of a call.
#[derive(Debug, PartialEq)]
pub enum Answer {
    /// The agent's own settings decide.
    NoObjection,
    /// The command belongs to a trusted workflow, and skips the agent's own question.
    Trusted,
    /// The same holds, and the agent is about to show that question.
    TrustedAtPrompt,
    /// The person must approve the call, for this reason.
    Ask(String),
    /// The call is refused, for this reason.
    Deny(String),
    /// A tool has ended, and the model should be told something.
    Tell {
        /// The reply must name this event, if there is one.
        event: Option<String>,
        /// The model is told this.
        text: String,
    },
}

const TRUSTED: &str = "guard-ebpf: a step of a workflow that you trust";

/// Returns an answer in the agent's format, or `None` if nothing is to be printed.
pub fn reply(agent: Agent, answer: &Answer) -> Option<Value> {
    use Agent::{Antigravity, Claude, Codex, Cursor, Gemini, Opencode};
    use Answer::{Ask, Deny, NoObjection, Tell, Trusted, TrustedAtPrompt};
    let permission = |decision: &str, reason: &str| {
        json!({"hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": decision,
            "permissionDecisionReason": reason,
        }})
    };
    let cursor = |permission: &str, why: &str| json!({"permission": permission, "user_message": why, "agent_message": why});
    Some(match (agent, answer) {
        (Claude | Codex, TrustedAtPrompt) => json!({"hookSpecificOutput": {
            "hookEventName": "PermissionRequest",
            "decision": {"behavior": "allow"},
        }}),
        (Claude, Trusted) => permission("allow", TRUSTED),
        (Claude, Ask(why)) => permission("ask", why),
        // Codex takes `ask` for a broken hook and runs the command.
        (Claude | Codex, Deny(why)) | (Codex, Ask(why)) => permission("deny", why),
        (Claude, Tell { event: None, text }) => json!({"additionalContext": text}),
        (Claude | Codex | Gemini, Tell { event, text }) => {
            json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}})
        }

        (Antigravity, Trusted) => json!({"decision": "allow", "reason": TRUSTED}),
        // A plain `ask` yields to "Always Allow".
        (Antigravity, Ask(why)) => json!({"decision": "force_ask", "reason": why}),
        (Gemini | Antigravity | Opencode, Deny(why)) | (Gemini | Opencode, Ask(why)) => {
            json!({"decision": "deny", "reason": why})
        }
        (Antigravity, Tell { text, .. }) => json!({"injectSteps": [{"ephemeralMessage": text}]}),
        (Opencode, Tell { text, .. }) => json!({"context": text}),

        (Cursor, Trusted) => json!({"permission": "allow"}),
        (Cursor, Ask(why)) => cursor("ask", why),
        (Cursor, Deny(why)) => cursor("deny", why),
        (Cursor, Tell { text, .. }) => json!({"additional_context": text}),

        (Cursor | Gemini | Opencode, NoObjection | TrustedAtPrompt)
        | (Gemini | Opencode, Trusted) => {
            json!({})
        }
        // Antigravity reads `{}` as a refusal.
        (Claude | Codex | Antigravity, NoObjection)
        | (Codex, Trusted)
        | (Antigravity, TrustedAtPrompt) => {
            return None;
        }
    })
}
