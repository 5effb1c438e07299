//! An exec that has its verdict, and still waits.

use std::sync::Arc;

use guard_policy::program::Invocation;
use guard_policy::{Command, Decision, approval, redact};
use guard_protocol::Question;
use guard_protocol::event::Ruling;
use guard_sys::text::{command_line, shorten};

use super::asking;
use super::attempt::Attempt;
use super::commands::KnownCommand;
use super::core::Core;

pub struct JudgedExec {
    pub attempt: Attempt,
    pub invocation: Invocation,
    pub known: Arc<KnownCommand>,
    pub decision: Decision,
}

impl JudgedExec {
    /// The command, and what the rule has against it.
    pub fn explanation(&self) -> String {
        let shown = shorten(&command_line(&redact::argv(&self.known.command.argv)), 200);
        let ruling = Ruling::of(self.decision.clone(), false);
        ruling.explain(&format!("`{shown}`"), self.decision.loss.as_deref())
    }

    /// What a person is asked about it. `no_undo` says why the files cannot be saved first.
    pub fn question(&self, core: &Core, parents: &[Command], no_undo: Option<String>) -> Question {
        let about = asking::about(core, &self.known.command, parents);
        // The line would show the secrets that the question hides.
        let exception = self.decision.exception.as_ref().filter(|_| about.exact);
        Question {
            rule: self.decision.rule.clone(),
            reason: self.decision.reason.clone(),
            loss: self.decision.loss.as_deref().map(redact::text),
            no_undo,
            exception: exception.map(|exception| exception.line()),
            digest: Some(approval::digest(&self.known.command)),
            scope: Some(self.decision.scope.clone()),
            ..about
        }
    }
}
