//! The current phase in words, for agents and people.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::definition::{CommandSet, Transition};
use super::pattern::CommandPattern;
use super::run::Run;

/// A view describes the current phase for agents and people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// This is the definition's name.
    pub definition: String,
    /// This is the current phase, or `None` while phases are switched off.
    pub phase: Option<String>,
    /// The work may end in this phase.
    pub r#final: bool,
    /// The definition tells the agent this about the phase.
    pub instructions: Option<String>,
    /// Each phrase completes the words "It allows".
    pub allows: Vec<String>,
    /// These say how much of each limit has been used.
    pub limits: Vec<Usage>,
    /// These events lead out of the phase.
    pub events: Vec<Exit>,
    /// Each of these commands runs one test suite.
    pub test_commands: Vec<String>,
    /// Conditions can compare these values.
    pub context: serde_json::Map<String, serde_json::Value>,
    /// These say what is not enforced, or cannot be met.
    pub warnings: Vec<String>,
}

/// This says how much of one limit the stay in a phase has used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// This is the limit's key in a definition.
    pub name: String,
    /// The stay has used this many.
    pub used: u32,
    /// The phase allows this many.
    pub limit: u32,
}

/// An exit is a transition out of the current phase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    /// This event takes it.
    pub event: String,
    /// It leads to this phase.
    pub to: String,
    /// A person must approve it.
    pub needs_approval: bool,
    /// These are the reasons why it would be refused now.
    pub unmet: Vec<String>,
}

impl Run {
    /// Describes the current phase.
    pub fn view(&self) -> View {
        let (phase, stay) = (self.phase(), &self.progress.stay);
        let counts = [
            ("files", stay.changed.len() as u32, phase.limits.files),
            ("commands", stay.commands, phase.limits.commands),
            ("tool_calls", stay.tool_calls, phase.limits.tool_calls),
        ];
        let usage = |(name, used, limit): (&str, _, Option<_>)| {
            Some(Usage { name: name.to_owned(), used, limit: limit? })
        };
        let exit = |(index, transition): (usize, &Transition)| Exit {
            event: transition.event.clone(),
            to: self.destination(index, transition),
            needs_approval: transition.approval.is_some(),
            unmet: self.unmet(transition, &self.progress.context),
        };
        View {
            definition: self.definition.name.clone(),
            phase: self.in_force().map(str::to_owned),
            r#final: phase.is_final,
            instructions: phase.instructions.clone(),
            allows: self.allowances(),
            limits: counts.into_iter().filter_map(usage).collect(),
            events: phase.transitions.iter().enumerate().map(exit).collect(),
            test_commands: self.test_commands().iter().map(ToString::to_string).collect(),
            context: self.progress.context.clone(),
            warnings: self.warnings(),
        }
    }

    /// The phase that the transition with this index would enter now.
    fn destination(&self, index: usize, transition: &Transition) -> String {
        let arrival = self.definition.follow(self.phase_name(), index, &self.progress.frames);
        arrival.map_or_else(|_| transition.target.clone(), |arrival| arrival.phase)
    }

    /// Phrases to follow "It allows".
    pub(super) fn allowances(&self) -> Vec<String> {
        let phase = self.phase();
        let except = |list: String| if list.is_empty() { list } else { format!(" except {list}") };
        let changes = match phase.writes.only.as_ref().map(|only| only.describe()) {
            None => "changes to any project file".to_owned(),
            Some(only) if only.is_empty() => "no changes to project files".to_owned(),
            Some(only) => format!("changes only to {only}"),
        };
        let commands = match phase.allowed.as_ref().map(|allowed| self.describe(allowed)) {
            None => "any command".to_owned(),
            Some(only) if only.is_empty() => "only commands that read".to_owned(),
            Some(only) => format!("only commands that read and {only}"),
        };
        let mut allows = vec![
            changes + &except(phase.writes.frozen.describe()),
            commands + &except(self.describe(&phase.denied)),
        ];
        let tools = match &phase.tools.allow {
            None => (!phase.tools.deny.is_empty()).then(|| "any tool".to_owned()),
            Some(only) if only.is_empty() => Some("only the guard's tools".to_owned()),
            Some(only) => Some(format!("only the tools {}", only.join(", "))),
        };
        allows.extend(tools.map(|tools| tools + &except(phase.tools.deny.join(", "))));
        allows.extend(phase.network.as_ref().map(|hosts| {
            let hosts: String = hosts.iter().map(|host| format!(", {host}")).collect();
            format!("connections only to this machine, the model{hosts}")
        }));
        allows.extend(phase.limits.edit_lines.map(|lines| format!("edits of up to {lines} lines")));
        if !phase.blocked_env.is_empty() {
            allows.push(format!("any variable except {}", phase.blocked_env.join(", ")));
        }
        allows
    }

    fn describe(&self, set: &CommandSet) -> String {
        let example = self.test_commands().first().map(|command| format!(" (`{command}`)"));
        let tests = set.tests.then(|| format!("test runs{}", example.unwrap_or_default()));
        let (exceptions, patterns): (Vec<_>, Vec<_>) =
            set.patterns.iter().partition(|pattern| pattern.is_exception());
        let quoted =
            |pattern: &CommandPattern| format!("`{}`", pattern.to_string().trim_start_matches('!'));
        let list = tests
            .into_iter()
            .chain(patterns.into_iter().map(quoted))
            .collect::<Vec<_>>()
            .join(", ");
        if exceptions.is_empty() {
            return list;
        }
        format!(
            "{list} (other than {})",
            exceptions.into_iter().map(quoted).collect::<Vec<_>>().join(", ")
        )
    }

    /// A sentence on the events that lead on.
    pub(super) fn ways_on(&self) -> String {
        let way = |(index, transition): (usize, &Transition)| {
            let approval = transition.approval.iter().map(|_| "a person's approval");
            let needs: Vec<_> =
                transition.conditions.iter().map(String::as_str).chain(approval).collect();
            let needs = (!needs.is_empty()).then(|| format!(", needs {}", needs.join(" and ")));
            format!(
                "{} (to `{}`{})",
                transition.event,
                self.destination(index, transition),
                needs.unwrap_or_default()
            )
        };
        let ways: Vec<String> = self.phase().transitions.iter().enumerate().map(way).collect();
        if ways.is_empty() {
            return "No event leads on; only a person can change the phase.".to_owned();
        }
        let ways = ways.join(" or ");
        format!(
            "To move on, send {ways} with `guard-ebpf phase send EVENT` or the `transition` tool."
        )
    }
}

impl fmt::Display for View {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let last = if self.r#final { ", final" } else { "" };
        writeln!(
            out,
            "phase: {} ({}{last})",
            self.phase.as_deref().unwrap_or("switched off"),
            self.definition
        )?;
        if let Some(text) = &self.instructions {
            writeln!(out, "{}", text.trim_end())?;
        }
        for allowed in &self.allows {
            writeln!(out, "allows: {allowed}")?;
        }
        for Usage { name, used, limit } in &self.limits {
            writeln!(out, "limit: {used} of {limit} {}", name.replace('_', " "))?;
        }
        for command in &self.test_commands {
            writeln!(out, "tests: {command}")?;
        }
        for Exit { event, to, needs_approval, unmet } in &self.events {
            let approval = if *needs_approval { ", if a person approves" } else { "" };
            let unmet = (!unmet.is_empty()).then(|| format!("; not now: {}", unmet.join("; ")));
            writeln!(out, "event: {event} leads to {to}{approval}{}", unmet.unwrap_or_default())?;
        }
        for warning in &self.warnings {
            writeln!(out, "warning: {warning}")?;
        }
        Ok(())
    }
}
