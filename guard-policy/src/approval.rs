//! What a person's answer covers within a session.

use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use crate::{Command, Decision, Scope};

/// This is a command that a person has approved until the session ends.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SessionApproval {
    /// This is the command's [`digest`].
    pub digest: String,
    /// This says what its question was about.
    pub scope: Scope,
}

impl SessionApproval {
    /// Returns whether it answers the question `now`, of the command with this digest.
    pub fn covers(&self, digest: &str, now: &Decision) -> bool {
        self.digest == digest && self.scope.covers(&now.scope)
    }
}

/// Returns whether the approval of an earlier question also answers the one that the same command
/// raises `now`. A question that was stored without a `scope` goes by its `rule` and its `loss`.
pub fn covers(
    scope: Option<&Scope>,
    rule: Option<&str>,
    loss: Option<&str>,
    now: &Decision,
) -> bool {
    match scope {
        Some(scope) => scope.covers(&now.scope),
        None => (rule, loss) == (now.rule.as_deref(), now.loss.as_deref()) && covers_by_words(now),
    }
}

/// Returns whether an approval that names only a command's words can answer its question. It cannot
/// if the question is about a script, whose content may have changed.
pub fn covers_by_words(now: &Decision) -> bool {
    !now.scope.depends_on_content()
}

/// Names a command by its words and its folder, whichever path its program was called by.
pub fn digest(command: &Command) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(command.cwd.as_os_str().as_bytes()).update(b"\0");
    for word in command.names.iter().take(1).chain(command.argv.iter().skip(1)) {
        hasher.update(word).update(b"\0");
    }
    hasher.finalize().to_hex().to_string()
}
