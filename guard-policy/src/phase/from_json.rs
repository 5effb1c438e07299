//! Phases in Statewright's JSON. Each field is either enforced or named in a warning.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::condition::{Comparison, Condition, FACTS};
use super::definition::{CommandSet, Definition, Limits, Phase, Problem, Transition};
use super::detour::{Branch, Detour, Interrupt};
use super::tools::Tools;
use crate::Error;
use crate::text::Text;

type Fields = Map<String, Value>;

/// An object whose fields are taken out as they are understood.
struct Object {
    /// The keys that lead to it.
    place: Vec<String>,
    fields: Fields,
}

impl Object {
    fn name_of(&self, key: &str) -> String {
        self.place.iter().map(String::as_str).chain([key]).collect::<Vec<_>>().join(".")
    }

    fn below(&self, keys: &[&str], fields: Fields) -> Self {
        let place = self.place.iter().cloned().chain(keys.iter().map(|key| key.to_string()));
        Self { place: place.collect(), fields }
    }
}

struct Reader(Definition);

pub fn read(source: Text) -> Result<Definition, Problem> {
    let mut top = Object { place: Vec::new(), fields: source.json()? };
    let mut reader = Reader(Definition::empty(source));
    if let Some(fields) = reader.take(&mut top, "definition")? {
        reader.report_rest(std::mem::replace(&mut top, Object { place: Vec::new(), fields }));
    }
    reader.top(top)?;
    Ok(reader.0)
}

impl Reader {
    fn error(&self, object: &Object, key: &str, why: impl std::fmt::Display) -> Error {
        let words: Vec<&str> = object.place.iter().map(String::as_str).chain([key]).collect();
        let words = words.get(1..).filter(|rest| !rest.is_empty()).unwrap_or(&words);
        self.0.error_at(words, format!("`{}`: {why}", object.name_of(key)))
    }

    fn typed<T: DeserializeOwned>(&self, at: &Object, key: &str, value: Value) -> Result<T, Error> {
        serde_json::from_value(value).map_err(|why| self.error(at, key, why))
    }

    fn take<T: DeserializeOwned>(&self, from: &mut Object, key: &str) -> Result<Option<T>, Error> {
        let value = from.fields.remove(key).unwrap_or_default();
        self.typed(from, key, value)
    }

    fn need<T: DeserializeOwned>(&self, from: &mut Object, key: &str) -> Result<T, Error> {
        self.take(from, key)?.ok_or_else(|| self.error(from, key, "this field is missing"))
    }

    /// Takes the objects that a field holds by name.
    fn objects(&self, from: &mut Object, key: &str) -> Result<Vec<(String, Object)>, Error> {
        let (holder, mut objects) = (from.below(&[key], Fields::new()), Vec::new());
        for (name, value) in self.take::<Fields>(from, key)?.unwrap_or_default() {
            let object = holder.below(&[&name], self.typed(&holder, &name, value)?);
            objects.push((name, object));
        }
        Ok(objects)
    }

    fn warn(&mut self, warning: String) {
        self.0.warnings.push(format!("{}: {warning}", self.0.source.path.display()));
    }

    fn report_rest(&mut self, object: Object) {
        for (key, value) in object.fields.iter().filter(|(key, _)| *key != "$schema") {
            // `meta` holds settings of its own.
            let inner = value.as_object().filter(|_| key == "meta").map(Map::keys);
            let names = inner.map_or(vec![key.clone()], |keys| {
                keys.map(|inner| format!("meta.{inner}")).collect()
            });
            for name in names {
                self.warn(format!("`{}` is not enforced", object.name_of(&name)));
            }
        }
    }

    fn top(&mut self, mut top: Object) -> Result<(), Problem> {
        if let Some(id) = self.take(&mut top, "id")? {
            self.0.name = id;
        }
        self.0.start = self.need(&mut top, "initial")?;
        self.0.context = self.take(&mut top, "context")?.unwrap_or_default();
        for (name, guard) in self.objects(&mut top, "guards")? {
            self.guard(name, guard)?;
        }
        let states = top.below(&["states"], Fields::new());
        for (name, state) in self.need::<Fields>(&mut top, "states")? {
            let state = states.below(&[&name], self.typed(&states, &name, state)?);
            let phase =
                self.state(state).map_err(|error| Problem { phase: Some(name.clone()), error })?;
            self.0.phases.insert(name, phase);
        }
        for (name, interrupt) in self.objects(&mut top, "interrupts")? {
            self.interrupt(name, interrupt)?;
        }
        self.report_rest(top);
        Ok(())
    }

    fn guard(&mut self, name: String, mut guard: Object) -> Result<(), Error> {
        let field: String = self.need(&mut guard, "field")?;
        if !FACTS.contains(&field.as_str()) {
            self.warn(format!("the guard `{name}` takes the agent's word for `{field}`"));
        }
        let op = self.need(&mut guard, "op")?;
        let value = self.take(&mut guard, "value")?.unwrap_or_default();
        self.0.conditions.insert(name, Condition::Compare(Comparison { field, op, value }));
        self.report_rest(guard);
        Ok(())
    }

    fn interrupt(&mut self, name: String, mut interrupt: Object) -> Result<(), Error> {
        let fields = self.need(&mut interrupt, "trigger")?;
        let mut trigger = interrupt.below(&["trigger"], fields);
        let files = vec![self.need(&mut trigger, "file_pattern")?];
        let handler = self.need(&mut interrupt, "target")?;
        self.0.interrupts.push(Interrupt { name, files, handler, within: String::new() });
        self.report_rest(trigger);
        self.report_rest(interrupt);
        Ok(())
    }

    fn state(&mut self, mut state: Object) -> Result<Phase, Error> {
        let is_final = state.fields.get("type").is_some_and(|kind| kind == "final");
        state.fields.retain(|key, _| !(is_final && key == "type"));
        let mut phase = Phase {
            is_final,
            instructions: self.take(&mut state, "instructions")?,
            tools: Tools {
                allow: self.take(&mut state, "allowed_tools")?,
                deny: self.take(&mut state, "disallowed_tools")?.unwrap_or_default(),
            },
            limits: Limits {
                files: self.take(&mut state, "max_files_per_state")?,
                commands: None,
                tool_calls: self.take(&mut state, "max_iterations")?,
                edit_lines: self.take(&mut state, "max_edit_lines")?,
            },
            ..Phase::default()
        };
        for key in ["blocked_env", "deny_env"] {
            phase.blocked_env.extend(self.take::<Vec<_>>(&mut state, key)?.unwrap_or_default());
        }
        if let Some(commands) = self.take::<Vec<String>>(&mut state, "allowed_commands")? {
            let allowed: &mut CommandSet = phase.allowed.insert(CommandSet::default());
            for command in &commands {
                allowed.add(command).map_err(|why| self.error(&state, "allowed_commands", why))?;
            }
        }
        let on = state.below(&["on"], Fields::new());
        for (event, value) in self.take::<Fields>(&mut state, "on")?.unwrap_or_default() {
            for choice in value.as_array().cloned().unwrap_or_else(|| vec![value]) {
                let fields = match choice {
                    Value::String(_) => Fields::from_iter([("target".to_owned(), choice)]),
                    object => self.typed(&on, &event, object)?,
                };
                phase.transitions.push(self.transition(&event, on.below(&[&event], fields))?);
            }
        }
        phase
            .transitions
            .extend(self.take(&mut state, "safe_next")?.map(Transition::on_other_events));
        self.report_rest(state);
        Ok(phase)
    }

    /// Returns the target of a `fork` or an `invoke`, with the detour to it.
    fn detour(&mut self, object: &mut Object) -> Result<Option<(String, Detour)>, Error> {
        if let invokes @ Some(_) = self.take(object, "invoke")? {
            let on_fail = self.take(object, "on_fail")?;
            let input = self.take(object, "input")?.unwrap_or_default();
            let detour = Detour { invokes, on_fail, input, ..Detour::default() };
            return Ok(Some((self.need(object, "on_complete")?, detour)));
        }
        let Some(fields) = self.take(object, "fork")? else { return Ok(None) };
        let (mut fork, mut branches) = (object.below(&["fork"], fields), Vec::new());
        for (name, mut branch) in self.objects(&mut fork, "branches")? {
            let start = self.need(&mut branch, "initial")?;
            branches.push(Branch { name, start, ends: vec![self.need(&mut branch, "terminal")?] });
            self.report_rest(branch);
        }
        let join = self.take(&mut fork, "join")?.unwrap_or_default();
        let on_fail = self.take(&mut fork, "on_fail")?;
        let target = self.need(&mut fork, "on_complete")?;
        self.report_rest(fork);
        Ok(Some((target, Detour { branches, join, on_fail, ..Detour::default() })))
    }

    fn transition(&mut self, event: &str, mut object: Object) -> Result<Transition, Error> {
        let mut conditions: Vec<String> = self.take(&mut object, "guards")?.unwrap_or_default();
        conditions.extend(self.take(&mut object, "guard")?);
        let question = self.take(&mut object, "approval_message")?.unwrap_or_default();
        let approval = self.take(&mut object, "requires_approval")?.unwrap_or(false);
        let (target, detour) = match self.detour(&mut object)? {
            Some((target, detour)) => (target, Some(detour)),
            None => (self.need(&mut object, "target")?, None),
        };
        self.report_rest(object);
        let (event, approval) = (event.to_owned(), approval.then_some(question));
        Ok(Transition { event, target, conditions, approval, detour })
    }
}
