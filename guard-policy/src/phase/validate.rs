//! Finds what would leave a run stuck, or a phase unenforced.

use super::condition::{Condition, FACTS};
use super::definition::{Definition, Phase};
use super::evidence::MOST_FILES;
use super::paths::MOST_NAMES;
use crate::Error;

const MOST_PHASES: usize = 100;
const MOST_TRANSITIONS: usize = 100;
const LONGEST_NAME: usize = 64;

pub fn check(definition: &Definition) -> Result<(), Error> {
    let Definition { phases, start, .. } = definition;
    if phases.len() > MOST_PHASES {
        return Err(definition.error_at(&[], format!("there are over {MOST_PHASES} phases")));
    }
    if !phases.contains_key(start) {
        let why = format!("the first phase, `{start}`, is not defined");
        return Err(definition.error_at(&[start], why));
    }
    if let Some(fact) = FACTS.iter().find(|fact| definition.context.contains_key(**fact)) {
        let why = format!("the guard sets `{fact}` from what it sees: take it out of `context`");
        return Err(definition.error_at(&["context", fact], why));
    }
    for (name, condition) in &definition.conditions {
        if let Condition::Compare(comparison) = condition {
            let at = |why| definition.error_at(&[name], format!("the condition `{name}`: {why}"));
            comparison.check().map_err(at)?;
        }
    }
    for (name, phase) in phases {
        check_phase(definition, name, phase)?;
    }
    check_ways(definition)
}

fn check_phase(definition: &Definition, name: &str, phase: &Phase) -> Result<(), Error> {
    let fail = |words: &[&str], why: String| {
        Err(definition.error_at(&[&[name], words].concat(), format!("phase `{name}`: {why}")))
    };
    let events = phase.transitions.iter().map(|transition| transition.event.as_str());
    let is_bad = |name: &&str| {
        !(1..=LONGEST_NAME).contains(&name.chars().count()) || name.contains(char::is_control)
    };
    if let Some(bad) = events.chain([name]).find(is_bad) {
        return fail(&[], format!("{bad:?} is not a name of 1 to {LONGEST_NAME} characters"));
    }
    if phase.transitions.len() > MOST_TRANSITIONS {
        return fail(&[], format!("it has over {MOST_TRANSITIONS} transitions"));
    }
    if phase.writes.names().len() > MOST_NAMES {
        return fail(&[], format!("it has over {MOST_NAMES} name patterns; name folders instead"));
    }
    if phase.limits.files.is_some_and(|limit| limit as usize > MOST_FILES) {
        return fail(&["files"], format!("a limit on files can be at most {MOST_FILES}"));
    }
    for transition in &phase.transitions {
        let (event, target) = (&transition.event, &transition.target);
        if !definition.phases.contains_key(target) {
            return fail(
                &[event, target],
                format!("{event} leads to the unknown phase `{target}`"),
            );
        }
        let mut conditions = transition.conditions.iter();
        if let Some(unknown) =
            conditions.find(|condition| definition.condition(condition).is_none())
        {
            let why = format!("{event} needs the unknown condition `{unknown}`");
            return fail(&[event, unknown], why);
        }
    }
    Ok(())
}

fn check_ways(definition: &Definition) -> Result<(), Error> {
    let phases = &definition.phases;
    let fail = |name: &str, why: &str| {
        // A way that the file does have may be one that is not enforced.
        let warnings = definition.warnings.iter().map(|warning| format!("\n{warning}"));
        let why = format!("phase `{name}` {why}{}", warnings.collect::<String>());
        Err(definition.error_at(&[name], why))
    };
    let reached = definition.reached_from(&definition.start);
    if let Some(name) = phases.keys().find(|name| !reached.contains(&name.as_str())) {
        return fail(name, "is unreachable: no transition from the first phase on leads to it");
    }
    let has_end = phases.values().any(|phase| phase.is_final);
    for name in reached.iter().rev().filter(|name| !phases[**name].is_final) {
        let onward = definition.reached_from(name);
        if onward.len() == 1 {
            return fail(name, "is a dead end: give it a transition, or make it final");
        }
        if has_end && !onward.iter().any(|name| phases[*name].is_final) {
            return fail(name, "is a dead end: no way leads from it to a final phase");
        }
    }
    Ok(())
}
