//! Judges recorded commands again, and gathers those whose verdict would differ.

use std::cell::Cell;
use std::collections::HashMap;

use anyhow::Result;
use bstr::BString;
use guard_policy::{Caller, Command, Decision, InheritedTrust, Verdict};
use serde::Serialize;

use super::{ReplayContext, command_of, is_redacted};
use crate::query::Entry;
use crate::record::{Kind, Record};
use crate::session::Session;

/// What a verdict rests on that the log does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unknown {
    /// Files, repositories or processes. The replay sees today's.
    State,
    /// The rest of the pipeline, or what stdin held.
    Input,
    /// A secret that was redacted.
    Secret,
    /// The phase that the session was in.
    Phase,
}

impl Unknown {
    pub fn words(self) -> &'static str {
        match self {
            Self::State => "files, repositories or processes as they were",
            Self::Input => "its pipeline or input",
            Self::Secret => "a redacted argument",
            Self::Phase => "the session's phase",
        }
    }
}

/// One command that would be decided differently, however often it ran.
pub struct Difference {
    /// The first such exec.
    pub exec: Record,
    pub before: Verdict,
    pub after: Decision,
    pub unknown: Option<Unknown>,
    pub times: u64,
}

#[derive(Default)]
pub struct Replay {
    pub commands: u64,
    /// Commands whose verdict is the same, but might not have been with what is no longer known.
    pub same_but_unsure: u64,
    /// In the order of their first exec.
    pub differences: Vec<Difference>,
    places: HashMap<Likeness, usize>,
    /// For each session, what its commands pass down, where that is anything.
    standings: HashMap<String, HashMap<u64, InheritedTrust>>,
}

type Likeness = (Vec<u8>, [&'static str; 2], Option<String>, Option<Unknown>);

impl Replay {
    /// The kinds of record to pass to `add`, in order and with their chains.
    pub const KINDS: [Kind; 2] = [Kind::Exec, Kind::End];

    pub fn add(&mut self, entry: &Entry, session: &Session, court: &ReplayContext) -> Result<()> {
        let exec = &entry.record;
        let Some(before) = exec.verdict else {
            self.standings.remove(&session.id);
            return Ok(());
        };
        let standings = self.standings.entry(session.id.clone()).or_default();
        let inherited = exec.cause().and_then(|parent| standings.get(&parent).copied());
        let caller = Remembered {
            entry,
            standing: inherited.unwrap_or(InheritedTrust::None),
            is_agent: exec.cause().is_none() && !session.command.is_empty(),
            wanted_input: Cell::new(false),
        };
        let command = command_of(exec);
        let judge = || court.policy.judge_noting_state(&command, &caller, &court.workspace);
        let (after, read_state) = court.account.act(judge)?;
        let passed_down = caller.passes_down(&after);
        standings
            .extend(exec.command.zip(Some(passed_down).filter(|it| *it != InheritedTrust::None)));

        // Unseen input and redacted words can hide a match, but cannot make one.
        let may_be_stricter = after.verdict <= before;
        let unknown = match () {
            () if after.verdict == Verdict::Deny && after.loss.is_none() => None,
            () if exec.rule.as_ref().is_some_and(|rule| rule.starts_with("phase.")) => {
                Some(Unknown::Phase)
            }
            () if read_state => Some(Unknown::State),
            () if may_be_stricter && caller.wanted_input.get() => Some(Unknown::Input),
            () if may_be_stricter && is_redacted(exec) => Some(Unknown::Secret),
            () => None,
        };
        self.commands += 1;
        if after.verdict == before {
            self.same_but_unsure += u64::from(unknown.is_some());
        } else {
            self.note(Difference { exec: exec.clone(), before, after, unknown, times: 0 });
        }
        Ok(())
    }

    fn note(&mut self, difference: Difference) {
        let Difference { exec, before, after, unknown, .. } = &difference;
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
struct Remembered<'a> {
    entry: &'a Entry,
    standing: InheritedTrust,
    is_agent: bool,
    wanted_input: Cell<bool>,
}

impl Remembered<'_> {
    /// A command that would be stopped counts as approved, since its children did run.
    fn passes_down(&self, decision: &Decision) -> InheritedTrust {
        match decision.verdict {
            _ if self.is_agent => InheritedTrust::Agent,
            Verdict::Ask | Verdict::Deny => InheritedTrust::Approved,
            _ if decision.stands_approved() => InheritedTrust::Approved,
            _ if decision.covers_children && self.standing != InheritedTrust::Approved => {
                InheritedTrust::Covered
            }
            _ => self.standing,
        }
    }

    fn unseen<T: Default>(&self) -> T {
        self.wanted_input.set(true);
        T::default()
    }
}

impl Caller for Remembered<'_> {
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

    fn standing(&self) -> InheritedTrust {
        self.standing
    }

    fn is_agent(&self) -> bool {
        self.is_agent
    }
}
