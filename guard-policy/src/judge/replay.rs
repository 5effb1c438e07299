//! What the log needs in order to hold past commands against a policy.

use super::Judge;
use crate::context::ExecContext;
use crate::{Caller, Command, Decision, Policy, Workspace};

impl Policy {
    /// Decides as `judge` does, and also returns whether a rule looked at files, repositories or
    /// processes.
    pub fn judge_noting_state(
        &self,
        command: &Command,
        caller: &dyn Caller,
        workspace: &Workspace,
    ) -> (Decision, bool) {
        let judge = Judge::new(self, workspace);
        let decision = judge.decide(command, &ExecContext::new(caller, &command.cwd, false));
        (decision, judge.read_state.get())
    }

    /// Returns the text that people's lists are matched against, under the name that was typed.
    pub fn text_for_lists(&self, command: &Command, workspace: &Workspace) -> String {
        let name = command.names.last().map_or(&[][..], |name| name);
        Judge::new(self, workspace).text(name, &command.argv)
    }
}
