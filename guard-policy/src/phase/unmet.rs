//! Whether a transition's conditions hold, and if not, why.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde_json::{Map, Value, json};

use super::condition::{Condition, FACTS};
use super::definition::Transition;
use super::pattern::CommandPattern;
use super::run::{NO_TESTS, Run};
use crate::bytes::as_path;

impl Run {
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
