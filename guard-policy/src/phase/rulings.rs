//! What the current phase says to a command or a change. It only ever refuses.

use std::path::Path;

use super::definition::CommandSet;
use super::pattern::{Reading, any_matches};
use super::run::Run;
use super::vocabulary::VOCABULARY;
use crate::{Command, Decision, Response, Verdict, wildcard};

const RULE_PREFIX: &str = "phase.";

/// Whether a phase made the decision with this id. A log record keeps only the id of its rule.
pub fn is_rule_of_a_phase(id: &str) -> bool {
    id.starts_with(RULE_PREFIX)
}

/// This says what a command is to the phases. It passes that on to all that it starts. The low byte
/// holds flags, and the next two the stay in which it started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Role(pub u32);

impl Role {
    /// Part of a command that has been counted.
    pub(super) const COUNTED: u32 = 1;
    /// Part of a command that a list allowed.
    const LISTED: u32 = 2;
    /// Part of a run of the tests, or of a condition's command.
    pub(super) const CHECK: u32 = 4;
    /// Part of one of the definition's helpers.
    const HELPER: u32 = 8;

    pub(super) fn has(self, bits: u32) -> bool {
        self.0 & bits != 0
    }

    /// What one phase allowed and counted does not carry into the next.
    fn in_stay(self, stay: u32) -> Self {
        let stay = (stay & 0xffff) << 8;
        if self.0 & !0xff == stay {
            self
        } else {
            Self(stay | self.0 & (Self::CHECK | Self::HELPER))
        }
    }
}

impl Run {
    /// Returns whether some phase or condition needs to see programs that no rule of the policy
    /// names.
    pub fn watches_commands(&self) -> bool {
        !self.definition.interrupts.is_empty()
            || self.definition.phases.values().any(|phase| {
                phase.allowed.is_some()
                    || !phase.denied.is_empty()
                    || phase.limits.commands.is_some()
                    || !phase.blocked_env.is_empty()
                    || phase.transitions.iter().any(|transition| !transition.conditions.is_empty())
            })
    }

    /// Returns whether the phase keeps any variable from commands.
    pub fn blocks_variables(&self) -> bool {
        !self.phase().blocked_env.is_empty()
    }

    /// Returns whether the phase keeps the variable with this name from commands.
    pub fn blocks_variable(&self, name: &[u8]) -> bool {
        self.phase().blocked_env.iter().any(|blocked| wildcard(blocked.as_bytes(), name))
    }

    /// Returns the refusal, if the phase's deny list names the command. That is all that applies to
    /// the agent itself, and to the interpreter of a script.
    pub fn denies(&self, command: &Command, parent: Role) -> Option<Decision> {
        let readings = Reading::all(command);
        let is_exempt = parent.has(Role::HELPER)
            || self.is_helper(&readings)
            || command.names.iter().all(|name| name == "guard-ebpf");
        (!is_exempt && self.is_among(&self.phase().denied, &readings))
            .then(|| self.refusal("command", "does not allow this command"))
    }

    fn is_helper(&self, readings: &[Reading]) -> bool {
        any_matches(&self.definition.helpers, readings)
            || any_matches(&self.phase().helpers, readings)
    }

    /// Returns the command's role, given its parent's, or the refusal. `program` is the real file.
    pub fn judge_command(
        &self,
        command: &Command,
        program: &Path,
        parent: Role,
    ) -> Result<Role, Box<Decision>> {
        let (phase, readings) = (self.phase(), Reading::all(command));
        let parent = parent.in_stay(self.stay_number());
        if parent.has(Role::HELPER) || self.is_helper(&readings) {
            return Ok(Role(parent.0 | Role::HELPER));
        }
        if let Some(refusal) = self.denies(command, parent) {
            return Err(refusal.into());
        }
        let mut role = parent;
        if self.is_check(command, program) {
            role.0 |= Role::CHECK;
        }
        let is_plumbing = any_matches(&VOCABULARY.plumbing, &readings);
        if phase.allowed.as_ref().is_some_and(|allowed| self.is_among(allowed, &readings)) {
            role.0 |= Role::LISTED;
        } else if phase.allowed.is_some() && !is_plumbing && !parent.has(Role::LISTED) {
            return Err(self.refusal("command", "does not allow this command").into());
        }
        if !is_plumbing && !parent.has(Role::COUNTED) {
            if let Some(limit) =
                phase.limits.commands.filter(|limit| self.progress.stay.commands >= *limit)
            {
                return Err(self.over("commands", limit, "commands").into());
            }
            role.0 |= Role::COUNTED;
        }
        Ok(role)
    }

    /// Counts a command that goes ahead. Returns whether it added to the count.
    pub fn count_command(&mut self, parent: Role, own: Role) -> bool {
        let parent = parent.in_stay(self.stay_number());
        let is_new = own.has(Role::COUNTED) && !parent.has(Role::COUNTED);
        if is_new {
            self.progress.stay.commands = self.progress.stay.commands.saturating_add(1);
        }
        is_new
    }

    fn is_among(&self, set: &CommandSet, readings: &[Reading]) -> bool {
        let mut tests = self.progress.suites.iter().chain([&VOCABULARY.test_runners]);
        any_matches(&set.patterns, readings)
            || set.tests && tests.any(|patterns| any_matches(patterns, readings))
    }

    /// Returns whether the current phase forbids changes to this file.
    pub fn locks_file(&self, path: &Path) -> bool {
        self.relative(path).is_some_and(|relative| !self.phase().writes.permits(relative))
    }

    /// Returns whether a refused change is one that the command tries in passing and does not need:
    /// `git status` refreshes the index if it can.
    pub fn is_incidental(command: &Command, path: &Path) -> bool {
        path.ends_with("index.lock")
            && command.names.iter().any(|name| name == "git")
            && any_matches(&VOCABULARY.plumbing, &Reading::all(command))
    }

    /// Returns the refusal of a change to a file that the phase locks.
    pub fn refusal_of_change(&self, path: &Path) -> Decision {
        let shown = self.relative(path).unwrap_or(path).display();
        self.refusal("write", &format!("does not allow changes to {shown}"))
    }

    /// Returns how many files may be changed in one stay in this phase.
    pub fn file_limit(&self) -> Option<u32> {
        self.phase().limits.files
    }

    /// Returns the refusal of a change to one file more than the limit allows.
    pub fn refusal_of_further_file(&self) -> Decision {
        self.over("files", self.file_limit().unwrap_or(0), "changed files")
    }

    pub(super) fn over(&self, rule: &str, limit: u32, things: &str) -> Decision {
        self.refusal(rule, &format!("has reached its limit of {limit} {things}"))
    }

    /// Being in the wrong phase is no attack, so it never kills or freezes.
    pub(super) fn refusal(&self, rule: &str, why: &str) -> Decision {
        let reason = format!("phase `{}` {why}", self.phase_name());
        Decision {
            instead: Some(format!(
                "It allows {}. {}",
                self.allowances().join("; "),
                self.ways_on()
            )),
            source: Some(self.definition.source.path.display().to_string()),
            response: Some(Response::Block),
            ..Decision::by(&format!("{RULE_PREFIX}{rule}"), Verdict::Deny, reason)
        }
    }
}
