//! From one phase to the next.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde_json::{Map, Value, json};

use super::condition::{Condition, FACTS};
use super::definition::Transition;
use super::evidence::Stay;
use super::pattern::CommandPattern;
use super::run::{NO_TESTS, Run};
use crate::bytes::as_path;

const LARGEST_CONTEXT: usize = 64 << 10;

/// This is a change of phase that may be made, once a person has approved it if it needs that.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    /// The move leaves this phase.
    pub from: String,
    /// The move enters this phase.
    pub to: String,
    /// This event causes the move. It is `None` for a person's jump.
    pub event: Option<String>,
    /// If there is a question, a person must approve the move.
    pub question: Option<String>,
    context: Map<String, Value>,
    /// The stay, and the count of edits, at which it was proposed.
    moment: (u32, u64),
    switches_off: bool,
}

impl Move {
    /// Returns text that differs once anything that a person would have approved has changed.
    pub fn fingerprint(&self) -> String {
        json!([self.from, self.to, self.event, self.context, self.moment]).to_string()
    }

    /// Returns whether both lead from one stay to the same phase.
    pub fn leads_like(&self, other: &Self) -> bool {
        (self.moment.0, &self.to) == (other.moment.0, &other.to)
    }
}

impl Run {
    /// Returns where `event` leads now, or why it leads nowhere. `data` is what the agent adds to
    /// the context.
    pub fn propose(&self, event: &str, data: &Map<String, Value>) -> Result<Move, String> {
        let from = self.phase_name();
        if self.progress.off {
            return Err("a person has switched phases off".to_owned());
        }
        if let Some(fact) = FACTS.iter().find(|fact| data.contains_key(**fact)) {
            return Err(format!("`{fact}` cannot be claimed: the guard sets it from what it sees"));
        }
        let mut context = self.progress.context.clone();
        context.extend(data.clone());
        if json!(context).to_string().len() > LARGEST_CONTEXT {
            return Err("the context would be larger than 64 KiB".to_owned());
        }
        let transitions = &self.phase().transitions;
        let mut events = transitions.iter().map(|transition| &transition.event);
        let known = events.clone().find(|known| *known == event);
        let Some(event) = known.or_else(|| events.find(|known| known.eq_ignore_ascii_case(event)))
        else {
            return Err(format!("phase `{from}` has no such event. {}", self.ways_on()));
        };
        let mut unmet = Vec::new();
        for transition in transitions.iter().filter(|transition| transition.event == *event) {
            let missing = self.unmet(transition, &context);
            if missing.is_empty() {
                let (from, to) = (from.to_owned(), transition.target.clone());
                let question = transition.approval.as_ref().map(|question| match &**question {
                    "" => format!("Go on from `{from}` to `{to}`?"),
                    question => question.to_owned(),
                });
                let (event, moment) = (Some(event.clone()), self.moment());
                return Ok(Move {
                    from,
                    to,
                    event,
                    question,
                    context,
                    moment,
                    switches_off: false,
                });
            }
            unmet.extend(missing);
        }
        unmet.dedup();
        let unmet = unmet.join("; ");
        Err(format!("{event} is refused in phase `{from}`: {unmet}. {}", self.ways_on()))
    }

    /// Proposes a move to any phase, whatever the transitions say. Only for a person.
    pub fn jump(&self, to: &str) -> Result<Move, String> {
        if !self.definition.phases.contains_key(to) {
            let phases = self.definition.reached_from(&self.definition.start).join(", ");
            return Err(format!("there is no such phase, only {phases}"));
        }
        let (from, context) = (self.phase_name().to_owned(), self.progress.context.clone());
        Ok(Move {
            from,
            to: to.to_owned(),
            event: None,
            question: None,
            context,
            moment: self.moment(),
            switches_off: false,
        })
    }

    fn moment(&self) -> (u32, u64) {
        (self.stay_number(), self.progress.evidence.edits)
    }

    /// Proposes a move out of all phases, until the next jump. Only for a person.
    pub fn switch_off(&self) -> Result<Move, String> {
        Ok(Move { switches_off: true, ..self.jump(self.phase_name())? })
    }

    /// Takes a move that this run gave.
    pub fn enter(&mut self, step: &Move) {
        self.progress.off = step.switches_off;
        if !step.switches_off && self.definition.phases.contains_key(&step.to) {
            *self.progress.visits.entry(step.to.clone()).or_default() += 1;
            self.progress.phase.clone_from(&step.to);
            self.progress.context.clone_from(&step.context);
            self.progress.stay = Stay::default();
        }
    }

    /// For each condition of the transition that does not hold, why not.
    pub(super) fn unmet(
        &self,
        transition: &Transition,
        context: &Map<String, Value>,
    ) -> Vec<String> {
        let conditions =
            transition.conditions.iter().filter_map(|name| self.definition.condition(name));
        conditions.filter_map(|condition| self.test(&condition, context).err()).collect()
    }

    fn test(&self, condition: &Condition, context: &Map<String, Value>) -> Result<(), String> {
        match condition {
            Condition::TestsPassed => self.tests_passed(),
            Condition::TestsFailed => self.tests_failed(),
            Condition::Passed(command) => match self.status_of(command) {
                Some(0) => Ok(()),
                Some(status) => Err(ended(command, status)),
                None => Err(self.not_run(&[command])),
            },
            Condition::Changed(files) => {
                let changed = self.progress.stay.changed.iter();
                let mut changed = changed.filter_map(|path| self.relative(as_path(path)));
                let why = || format!("none of {} was changed in this phase", files.describe());
                if changed.any(|path| files.contains(path)) { Ok(()) } else { Err(why()) }
            }
            Condition::Compare(comparison) => {
                let context = self.with_facts(context);
                let why =
                    || format!("{}, and is {}", comparison.describe(), comparison.find(&context));
                if comparison.holds(&context) { Ok(()) } else { Err(why()) }
            }
        }
    }

    fn with_facts(&self, context: &Map<String, Value>) -> Value {
        let stay = &self.progress.stay;
        let facts = [
            json!(self.tests_passed().is_ok()),
            json!(self.tests_failed().is_ok()),
            json!(stay.changed.len()),
            json!(stay.commands),
            json!(stay.tool_calls),
            json!(self.progress.visits.get(self.phase_name())),
        ];
        context.clone().into_iter().chain(FACTS.map(String::from).into_iter().zip(facts)).collect()
    }

    /// The usual command of each suite.
    pub(super) fn test_commands(&self) -> Vec<&CommandPattern> {
        self.progress.suites.iter().filter_map(|suite| suite.first()).collect()
    }

    /// The suites that have run since the last edit. An error if there are none.
    fn test_results(&self) -> Result<Vec<(&CommandPattern, i32)>, String> {
        let commands = self.test_commands();
        let results: Vec<_> = commands
            .iter()
            .filter_map(|command| Some((*command, self.status_of(command)?)))
            .collect();
        match (commands.is_empty(), results.is_empty()) {
            (true, _) => Err(NO_TESTS.to_owned()),
            (_, true) => Err(self.not_run(&commands)),
            _ => Ok(results),
        }
    }

    fn tests_passed(&self) -> Result<(), String> {
        let failure = self.test_results()?.into_iter().find(|(_, status)| *status != 0);
        failure.map_or(Ok(()), |(command, status)| Err(ended(command, status)))
    }

    /// A run that was killed shows nothing about the tests.
    fn tests_failed(&self) -> Result<(), String> {
        let results = self.test_results()?;
        let failed = |status| ExitStatus::from_raw(status).code().is_some_and(|code| code != 0);
        if results.iter().any(|(_, status)| failed(*status)) {
            return Ok(());
        }
        let ends: Vec<String> =
            results.iter().map(|(command, status)| ended(command, *status)).collect();
        Err(format!("no test has failed: {}", ends.join(", ")))
    }

    fn not_run(&self, commands: &[&CommandPattern]) -> String {
        let commands: Vec<String> = commands.iter().map(|command| format!("`{command}`")).collect();
        let since = self.last_edit().map(|path| format!(" since the edit of {}", path.display()));
        format!(
            "{} has not run to its end{} (it counts when run in the project's root, with no further \
             arguments, also none in MAKEFLAGS or PYTEST_ADDOPTS)",
            commands.join(" or "),
            since.unwrap_or_default()
        )
    }
}

fn ended(command: &CommandPattern, status: i32) -> String {
    match ExitStatus::from_raw(status).code() {
        Some(code) => format!("`{command}` exited {code}"),
        None => format!("`{command}` was killed"),
    }
}
