//! Phases in Statewright's JSON. Each field is either enforced or named in a warning.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::condition::{Comparison, Condition, FACTS};
use super::definition::{CommandSet, Definition, Limits, Phase, Transition};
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

pub fn read(source: Text) -> Result<Definition, Error> {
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

    fn top(&mut self, mut top: Object) -> Result<(), Error> {
        if let Some(id) = self.take(&mut top, "id")? {
            self.0.name = id;
        }
        self.0.start = self.need(&mut top, "initial")?;
        self.0.context = self.take(&mut top, "context")?.unwrap_or_default();
        let guards = top.below(&["guards"], Fields::new());
        for (name, guard) in self.take::<Fields>(&mut top, "guards")?.unwrap_or_default() {
            let guard = guards.below(&[&name], self.typed(&guards, &name, guard)?);
            self.guard(name, guard)?;
        }
        let states = top.below(&["states"], Fields::new());
        for (name, state) in self.need::<Fields>(&mut top, "states")? {
            let phase = self.state(states.below(&[&name], self.typed(&states, &name, state)?))?;
            self.0.phases.insert(name, phase);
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
                phase.transitions.extend(self.transition(&event, on.below(&[&event], fields))?);
            }
        }
        self.report_rest(state);
        Ok(phase)
    }

    /// `None` for a `fork` or an `invoke`, which has no target.
    fn transition(&mut self, event: &str, mut object: Object) -> Result<Option<Transition>, Error> {
        let has = |key| object.fields.contains_key(key);
        if !has("target") && (has("fork") || has("invoke")) {
            self.report_rest(object);
            return Ok(None);
        }
        let mut conditions: Vec<String> = self.take(&mut object, "guards")?.unwrap_or_default();
        conditions.extend(self.take(&mut object, "guard")?);
        let question = self.take(&mut object, "approval_message")?.unwrap_or_default();
        let approval = self.take(&mut object, "requires_approval")?.unwrap_or(false);
        let target = self.need(&mut object, "target")?;
        self.report_rest(object);
        let (event, approval) = (event.to_owned(), approval.then_some(question));
        Ok(Some(Transition { event, target, conditions, approval }))
    }
}
