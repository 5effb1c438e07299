//! The verdict for a command that no rule and no list matches.

use super::Judge;
use crate::bytes::{among, base_name};
use crate::context::ExecContext;
use crate::pack::grammar::{Arguments, Runs};
use crate::{Basis, Command, Decision, InheritedTrust, Verdict};

/// What the start-up files of a distribution's login shell run. None of them changes anything.
const START_UP: &str =
    "id dircolors lesspipe locale locale-check tput tty uname basename dirname getent";

impl Judge<'_> {
    pub(super) fn fall_back(&self, command: &Command, context: &ExecContext) -> Decision {
        let verdict = self.policy.settings().default_verdict();
        let exempt = verdict == Verdict::Allow
            || context.caller.is_agent()
            || is_guard_client(command)
            || match context.caller.inherited_trust() {
                InheritedTrust::Covered | InheritedTrust::Approved => true,
                InheritedTrust::Agent => self.is_agent_again(command, context),
                InheritedTrust::None => false,
            }
            || self.is_shell_starting_up(command, context);
        if exempt {
            return Decision::plain(Verdict::Allow);
        }
        let why =
            format!("No rule or list allows this command, and the default is {}.", verdict.name());
        Decision { basis: Basis::Default, ..Decision::by("default", verdict, why) }
            .or_else("Use a command that the allow list has, or ask the user.")
    }

    /// Agents wrap each command in `bash -lc`, or keep an interactive shell.
    fn is_shell_starting_up(&self, command: &Command, context: &ExecContext) -> bool {
        let reads_start_up_files = |shell: &Command| {
            let tool = shell.names.iter().find_map(|name| self.policy.catalog.tool(name));
            let args = shell.argv.get(1..).unwrap_or_default();
            let arguments = Arguments::read(tool.map_or(&[], |tool| &tool.grammar), args);
            arguments.launcher().is_some_and(|launcher| launcher.runs == Some(Runs::Shell))
                && (args.is_empty()
                    || ["l", "login", "i"].iter().any(|option| arguments.has(option)))
        };
        command.names.iter().all(|name| among(name, START_UP))
            && context.caller.parents().first().is_some_and(reads_start_up_files)
    }

    /// An agent starts its interpreter, and copies of itself as helpers.
    fn is_agent_again(&self, command: &Command, context: &ExecContext) -> bool {
        let Some(agent) = context.caller.parents().pop() else { return false };
        let args = command.argv.get(1..).unwrap_or_default();
        command.names.iter().any(|name| {
            let tool = self.policy.catalog.tool(name);
            let arguments = Arguments::read(tool.map_or(&[], |tool| &tool.grammar), args);
            let program = match arguments.launcher().and_then(|launcher| launcher.runs) {
                Some(Runs::Script | Runs::Shell) => {
                    arguments.launched.map(|(script, _)| base_name(script))
                }
                _ => Some(name.as_slice()),
            };
            program.is_some_and(|program| agent.names.iter().any(|own| own == program))
        })
    }
}

/// What agents start inside the session to consult the guard.
fn is_guard_client(command: &Command) -> bool {
    command.names.iter().all(|name| name == "guard-ebpf")
        && command.argv.get(1).is_some_and(|verb| among(verb, "hook mcp check phase packs status"))
}
