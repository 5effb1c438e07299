//! Judges recorded commands again, and gathers those whose verdict would differ.

use std::cell::Cell;
use std::collections::HashMap;

use bstr::BString;
use guard_policy::{Caller, Command, Decision, InheritedTrust, Options, Verdict};
use serde::Serialize;

use super::{ReplayContext, ReplayContexts, command_of, is_redacted};
use crate::error::Result;
use crate::query::{LONGEST_CHAIN, LinkedRecord};
use crate::record::{Kind, LogRecord};
use crate::selection::Selection;
use crate::session::LoggedSession;

/// Names what a verdict rests on that the log does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unknown {
    /// It rests on files, repositories or processes. The replay sees today's.
    State,
    /// It rests on the rest of the pipeline, or on what stdin held.
    Input,
    /// It rests on a secret that was redacted.
    Secret,
    /// It rests on the phase that the session was in.
    Phase,
}

impl Unknown {
    /// Returns words that can follow "depends on".
    pub fn words(self) -> &'static str {
        match self {
            Self::State => "files, repositories or processes as they were",
            Self::Input => "its pipeline or input",
            Self::Secret => "a redacted argument",
            Self::Phase => "the session's phase",
        }
    }
}

/// Describes one command that would be decided differently, however often it ran.
pub struct VerdictChange {
    /// This is its first exec.
    pub exec: LogRecord,
    /// It got this verdict.
    pub before: Verdict,
    /// It would get this decision.
    pub after: Decision,
    /// The new verdict is not sure, because the log lacks this.
    pub unknown: Option<Unknown>,
    /// The command ran this often.
    pub times: u64,
}

/// Says what a policy would make of recorded commands.
#[derive(Default)]
pub struct Replay {
    /// This many commands were judged.
    pub commands: u64,
    /// This many keep their verdict, but might not with what is no longer known.
    pub same_but_unsure: u64,
    /// These would be decided differently. They come in the order of their first exec.
    pub differences: Vec<VerdictChange>,
    /// The policy gave these warnings.
    pub warnings: Vec<String>,
    places: HashMap<Likeness, usize>,
    /// For each session, what its commands pass down, where that is anything.
    trust_by_command: HashMap<String, HashMap<u64, InheritedTrust>>,
}

type Likeness = (Vec<u8>, [&'static str; 2], Option<String>, Option<Unknown>);

impl Replay {
    /// Judges the selected commands under the policy that `options` give. Unless those name projects,
    /// each session keeps its own.
    pub fn run(mut selection: Selection, options: Options) -> Result<Self> {
        selection.filter.kinds = vec![Kind::Exec, Kind::End];
        let mut contexts = ReplayContexts::new(options);
        let mut replay = Self::default();
        selection.visit(LONGEST_CHAIN, |entry, session| {
            replay.add(entry, session, contexts.of(session)?)
        })?;
        replay.warnings = contexts.warnings();
        Ok(replay)
    }

    fn add(
        &mut self,
        entry: &LinkedRecord,
        session: &LoggedSession,
        context: &ReplayContext,
    ) -> Result<()> {
        let exec = &entry.record;
        let Some(before) = exec.verdict else {
            self.trust_by_command.remove(&session.id);
            return Ok(());
        };
        let trust_by_command = self.trust_by_command.entry(session.id.clone()).or_default();
        let inherited = exec.cause().and_then(|parent| trust_by_command.get(&parent).copied());
        let caller = RecordedCaller {
            entry,
            inherited_trust: inherited.unwrap_or(InheritedTrust::None),
            is_agent: exec.cause().is_none() && !session.command.is_empty(),
            wanted_input: Cell::new(false),
        };
        let command = command_of(exec);
        let judge = || context.policy.judge_noting_state(&command, &caller, &context.workspace);
        let (after, read_state) = context.account.act(judge)?;
        let passed_down = caller.passes_down(&after);
        if let Some(command) = exec.command
            && passed_down != InheritedTrust::None
        {
            trust_by_command.insert(command, passed_down);
        }

        // Unseen input and redacted words can hide a match, but cannot make one.
        let may_be_stricter = after.verdict <= before;
        let unknown = if after.verdict == Verdict::Deny && after.loss.is_none() {
            None
        } else if exec.rule.as_deref().is_some_and(guard_policy::phase::is_rule_of_a_phase) {
            Some(Unknown::Phase)
        } else if read_state {
            Some(Unknown::State)
        } else if may_be_stricter && caller.wanted_input.get() {
            Some(Unknown::Input)
        } else if may_be_stricter && is_redacted(exec) {
            Some(Unknown::Secret)
        } else {
            None
        };
        self.commands += 1;
        if after.verdict != before {
            self.note(VerdictChange { exec: exec.clone(), before, after, unknown, times: 0 });
        } else if unknown.is_some() {
            self.same_but_unsure += 1;
        }
        Ok(())
    }

    fn note(&mut self, difference: VerdictChange) {
        let VerdictChange { exec, before, after, unknown, .. } = &difference;
        let verdicts = [before.name(), after.verdict.name()];
        let likeness = (exec.subject.clone(), verdicts, after.rule.clone(), *unknown);
        let place = *self.places.entry(likeness).or_insert(self.differences.len());
        if place == self.differences.len() {
            self.differences.push(difference);
        }
        self.differences[place].times += 1;
    }
}

/// A process as far as the log knows it.
struct RecordedCaller<'a> {
    entry: &'a LinkedRecord,
    inherited_trust: InheritedTrust,
    is_agent: bool,
    wanted_input: Cell<bool>,
}

impl RecordedCaller<'_> {
    /// A command that would be stopped counts as approved, since its children did run.
    fn passes_down(&self, decision: &Decision) -> InheritedTrust {
        match decision.verdict {
            _ if self.is_agent => InheritedTrust::Agent,
            Verdict::Ask | Verdict::Deny => InheritedTrust::Approved,
            _ if decision.stands_approved() => InheritedTrust::Approved,
            _ if decision.covers_children && self.inherited_trust != InheritedTrust::Approved => {
                InheritedTrust::Covered
            }
            _ => self.inherited_trust,
        }
    }

    fn unseen<T: Default>(&self) -> T {
        self.wanted_input.set(true);
        T::default()
    }
}

impl Caller for RecordedCaller<'_> {
    fn env(&self, _name: &str) -> Option<BString> {
        None
    }

    fn parents(&self) -> Vec<Command> {
        self.entry.chain.iter().map(|parent| command_of(&parent.record)).collect()
    }

    fn upstream(&self) -> Vec<Command> {
        self.unseen()
    }

    fn downstream(&self) -> Vec<Command> {
        self.unseen()
    }

    fn input(&self) -> Option<BString> {
        self.unseen()
    }

    fn inherited_trust(&self) -> InheritedTrust {
        self.inherited_trust
    }

    fn is_agent(&self) -> bool {
        self.is_agent
    }
}
