//! Finds what would leave a run stuck, or a phase unenforced.

use super::condition::{Condition, FACTS};
use super::definition::{Definition, Phase, Problem, Transition};
use super::detour::RETURN;
use super::evidence::MOST_FILES;
use super::paths::MOST_NAMES;

const MOST_PHASES: usize = 100;
const MOST_TRANSITIONS: usize = 100;
const LONGEST_NAME: usize = 64;

/// Returns the first problem of the whole, else that of each phase.
pub fn problems(definition: &Definition) -> Vec<Problem> {
    if let Err(error) = check_top(definition) {
        return vec![error.into()];
    }
    let phases = definition.phases.iter();
    let problems: Vec<Problem> =
        phases.filter_map(|(name, phase)| check_phase(definition, name, phase).err()).collect();
    if problems.is_empty() { problems_of_ways(definition) } else { problems }
}

fn check_top(definition: &Definition) -> Result<(), crate::Error> {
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
    for interrupt in &definition.interrupts {
        let why = if !phases.contains_key(&interrupt.handler) {
            format!("leads to the unknown phase `{}`", interrupt.handler)
        } else if interrupt.files.is_empty() || interrupt.files.iter().any(String::is_empty) {
            "names no file".to_owned()
        } else {
            continue;
        };
        let name = &interrupt.name;
        return Err(definition.error_at(&[name], format!("the interrupt `{name}` {why}")));
    }
    Ok(())
}

fn check_phase(definition: &Definition, name: &str, phase: &Phase) -> Result<(), Problem> {
    let fail = |words: &[&str], why: String| Err(definition.problem_in(name, words, why));
    let events = phase.transitions.iter().map(|transition| transition.event.as_str());
    let is_bad = |name: &&str| {
        !(1..=LONGEST_NAME).contains(&name.chars().count()) || name.contains(char::is_control)
    };
    if let Some(bad) = events.chain([name]).find(is_bad) {
        return fail(&[], format!("{bad:?} is not a name of 1 to {LONGEST_NAME} characters"));
    }
    if name == RETURN {
        return fail(&[], "that name stands for the way back from an interrupt".to_owned());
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
        if let Some((word, why)) = fault_of(definition, transition) {
            return fail(&[&transition.event, word], format!("{} {why}", transition.event));
        }
    }
    Ok(())
}

/// Returns the word that is wrong, and what completes a sentence about the event.
fn fault_of<'a>(definition: &Definition, transition: &'a Transition) -> Option<(&'a str, String)> {
    let detour = transition.detour.as_ref();
    let branches = detour.map_or(&[][..], |detour| &detour.branches);
    let can_return = !definition.interrupts.is_empty();
    let targets = std::iter::once(&transition.target)
        .chain(detour.and_then(|detour| detour.on_fail.as_ref()))
        .filter(|target| *target != RETURN || !can_return);
    let mut phases =
        targets.chain(branches.iter().flat_map(|branch| branch.ends.iter().chain([&branch.start])));
    if let Some(unknown) = phases.find(|phase| !definition.phases.contains_key(*phase)) {
        return Some(match unknown.as_str() {
            RETURN => (unknown, "leads back from an interrupt, and there is none".to_owned()),
            _ => (unknown, format!("leads to the unknown phase `{unknown}`")),
        });
    }
    if detour.is_some() && branches.is_empty() {
        return Some(("fork", "has no branch".to_owned()));
    }
    if let Some(branch) = branches.iter().find(|branch| branch.ends.contains(&branch.start)) {
        return Some((&branch.name, format!("runs `{}`, which ends where it starts", branch.name)));
    }
    let unknown = transition.conditions.iter().find(|name| definition.condition(name).is_none())?;
    Some((unknown, format!("needs the unknown condition `{unknown}`")))
}

fn problems_of_ways(definition: &Definition) -> Vec<Problem> {
    let (phases, ways) = (&definition.phases, definition.ways());
    let problem = |name: &str, why: &str| Problem {
        phase: Some(name.to_owned()),
        error: definition.error_at(&[name], format!("phase `{name}` {why}")),
    };
    let mut reached = ways.all_from(&definition.start);
    // The format lets a detour name a way out for a failure that cannot come.
    let detours = phases.values().flat_map(|phase| &phase.transitions).flat_map(|way| &way.detour);
    for on_fail in detours.flat_map(|detour| &detour.on_fail) {
        reached.extend(ways.reached_from(on_fail));
    }
    // An invoked definition has been checked by itself.
    let is_invoked = |name: &str| !definition.invoked.is_empty() && name.contains('/');
    let unreachable =
        phases.keys().filter(|name| !reached.contains(&name.as_str()) && !is_invoked(name));
    let why = "is unreachable: no transition from the first phase on leads to it";
    let mut problems: Vec<Problem> = unreachable.map(|name| problem(name, why)).collect();
    let is_end = |name: &&str| phases.get(*name).is_none_or(|phase| phase.is_final);
    let has_end = phases.iter().any(|(name, phase)| phase.is_final && !is_invoked(name));
    let mut open: Vec<&str> = ways.all_from(&definition.start);
    open.retain(|name| !is_end(name));
    for name in open.into_iter().rev() {
        let onward = ways.reached_from(name);
        if onward.len() == 1 {
            problems.push(problem(name, "is a dead end: give it a transition, or make it final"));
        } else if has_end && !onward.iter().any(is_end) {
            problems.push(problem(name, "is a dead end: no way leads from it to a final phase"));
        }
    }
    problems
}
