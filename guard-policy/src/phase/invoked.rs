//! Takes the phases of an invoked definition into the one that invokes it, under names such as `tdd/red`.

use std::path::{Path, PathBuf};

use super::definition::{Definition, Finder, Problem};
use super::detour::{Branch, Interrupt, RETURN};
use crate::Error;
use crate::text::Text;

/// Definitions may invoke each other this deeply, and one may invoke this many others.
const DEEPEST: usize = 4;
const MOST_INVOKED: usize = 8;

type Context = serde_json::Map<String, serde_json::Value>;

/// `callers` are the files that have invoked this one.
pub fn take_in(
    own: &mut Definition,
    find: &mut Finder,
    callers: &[PathBuf],
) -> Result<(), Problem> {
    let mut branches: Vec<(String, (Branch, Context))> = Vec::new();
    let callers = [callers, std::slice::from_ref(&own.source.path)].concat();
    let calls = own.phases.iter().flat_map(|(phase, one)| {
        one.transitions.iter().filter_map(|way| Some((phase.clone(), way.detour.clone()?.invokes?)))
    });
    for (phase, name) in Vec::from_iter(calls) {
        if branches.iter().any(|(known, _)| *known == name) {
            continue;
        }
        let fail = |why: &str| own.problem_in(&phase, &[&name], format!("`{name}` {why}"));
        let in_phase = |error: Error| Problem { phase: Some(phase.clone()), error };
        let mut texts = locate(&name, &own.source, find).map_err(in_phase)?;
        if texts.len() > 1 {
            return Err(fail("is both a TOML and a JSON file; add the ending of the right one"));
        }
        let text = texts
            .pop()
            .ok_or_else(|| fail("is neither a template nor a TOML or JSON file beside this one"))?;
        if callers.contains(&text.path) {
            return Err(fail("invokes itself"));
        }
        if callers.len() > DEEPEST || branches.len() == MOST_INVOKED {
            let why = format!("is past the limit of {MOST_INVOKED} definitions, {DEEPEST} deep");
            return Err(fail(&why));
        }
        let other = Definition::examine_below(text, find, &callers)
            .map_err(|mut problems| in_phase(problems.remove(0).error))?;
        let prefix = Path::new(&name).file_stem().unwrap_or_default().to_string_lossy() + "/";
        if own.phases.keys().any(|known| known.starts_with(&*prefix)) {
            return Err(fail(&format!(
                "needs the names that begin with `{prefix}` for its phases"
            )));
        }
        branches.push((name.clone(), merge(own, other, &prefix)));
    }
    let ways = own.phases.values_mut().flat_map(|phase| &mut phase.transitions);
    for detour in ways.filter_map(|way| way.detour.as_mut()) {
        let invoked = branches.iter().find(|(name, _)| Some(name) == detour.invokes.as_ref());
        if let Some((_, (branch, context))) = invoked.filter(|_| detour.branches.is_empty()) {
            detour.branches.push(branch.clone());
            // Each invocation starts afresh, whatever the one before has left.
            for (key, value) in context {
                detour.input.entry(key).or_insert_with(|| value.clone());
            }
        }
    }
    Ok(())
}

/// Returns each definition that the name can mean. A template's name means the template, as for
/// `--phases`, so that no new file of an agent's takes its place.
fn locate(name: &str, caller: &Text, find: &mut Finder) -> Result<Vec<Text>, Error> {
    if let Some(template) = Definition::template(Path::new(name)) {
        return Ok(vec![template]);
    }
    let has_extension = name.ends_with(".toml") || name.ends_with(".json");
    let extensions = if has_extension { &[""][..] } else { &[".toml", ".json"] };
    let paths = extensions.iter().map(|end| caller.path.with_file_name(format!("{name}{end}")));
    paths.filter(|path| *path != caller.path).filter_map(|path| find(&path).transpose()).collect()
}

/// Returns the branch, and the context with which it starts.
fn merge(own: &mut Definition, mut other: Definition, prefix: &str) -> (Branch, Context) {
    let named = |name: &str| if name == RETURN { name.into() } else { format!("{prefix}{name}") };
    let ends = other.phases.iter().filter(|(name, phase)| {
        phase.is_final && !other.is_failed_end(name) && !name.contains('/')
    });
    let branch = Branch {
        name: prefix.trim_end_matches('/').to_owned(),
        start: named(&other.start),
        ends: ends.map(|(name, _)| named(name)).collect(),
    };
    for (name, mut phase) in std::mem::take(&mut other.phases) {
        // A run never stays in these, so their own transitions would only mislead.
        if branch.ends.contains(&named(&name)) {
            phase.transitions.clear();
        }
        for way in &mut phase.transitions {
            way.target = named(&way.target);
            for condition in way.conditions.iter_mut() {
                if other.conditions.contains_key(condition) {
                    *condition = named(condition);
                }
            }
            let Some(detour) = &mut way.detour else { continue };
            detour.on_fail = detour.on_fail.as_deref().map(named);
            for inner in &mut detour.branches {
                inner.start = named(&inner.start);
                inner.ends = inner.ends.iter().map(|end| named(end)).collect();
            }
        }
        phase.helpers.extend(other.helpers.iter().cloned());
        own.phases.insert(named(&name), phase);
    }
    own.conditions.extend(other.conditions.into_iter().map(|(name, one)| (named(&name), one)));
    own.interrupts.extend(other.interrupts.into_iter().map(|one| Interrupt {
        name: named(&one.name),
        handler: named(&one.handler),
        within: named(&one.within),
        ..one
    }));
    if other.test_command.is_some() {
        let file = other.source.path.display();
        own.warnings.push(format!("{file}: only the first definition's `test_command` counts"));
    }
    own.warnings.extend(other.warnings);
    own.invoked.extend(other.invoked.into_iter().chain([other.source]));
    (branch, other.context)
}
