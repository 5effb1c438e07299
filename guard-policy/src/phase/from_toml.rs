//! Our own format for phases.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

use super::condition::{Comparison, Condition, Operator};
use super::definition::{CommandSet, Definition, Limits, Phase, Problem, Transition};
use super::detour::{Branch, Detour, Interrupt, Join};
use super::paths::{PathSet, Writes};
use super::pattern::CommandPattern;
use super::tools::Tools;
use crate::Error;
use crate::text::Text;

type List = Vec<Spanned<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<Spanned<u32>>,
    name: Option<String>,
    start: String,
    test_command: Option<CommandPattern>,
    #[serde(default)]
    helpers: Vec<CommandPattern>,
    #[serde(default)]
    context: serde_json::Map<String, serde_json::Value>,
    #[serde(default)]
    conditions: BTreeMap<String, Spanned<ConditionTable>>,
    #[serde(default)]
    interrupts: BTreeMap<String, InterruptTable>,
    phases: BTreeMap<String, PhaseTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InterruptTable {
    changed: Vec<String>,
    to: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PhaseTable {
    instructions: Option<String>,
    r#final: bool,
    write: Option<List>,
    frozen: List,
    commands: CommandsTable,
    tools: Tools,
    network: Option<List>,
    limits: Limits,
    blocked_env: Vec<String>,
    safe_next: Option<String>,
    on: BTreeMap<Spanned<String>, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CommandsTable {
    allow: Option<List>,
    deny: List,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct TransitionTable {
    to: String,
    when: Option<Value>,
    approval: Option<Value>,
    invoke: Option<String>,
    input: Option<serde_json::Map<String, serde_json::Value>>,
    fork: Option<BTreeMap<String, BranchTable>>,
    join: Option<Join>,
    on_fail: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BranchTable {
    start: String,
    end: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConditionTable {
    passed: Option<CommandPattern>,
    changed: Option<List>,
    field: Option<String>,
    op: Option<Operator>,
    #[serde(default)]
    value: serde_json::Value,
}

pub fn read(source: Text) -> Result<Definition, Problem> {
    let file: File = source.toml()?;
    source.check_version(file.version.as_ref())?;
    let mut definition = Definition::empty(source.clone());
    definition.name = file.name.unwrap_or(definition.name);
    (definition.start, definition.context) = (file.start, file.context);
    (definition.test_command, definition.helpers) = (file.test_command, file.helpers);
    for (name, table) in file.conditions {
        definition.conditions.insert(name, condition(table, &source)?);
    }
    for (name, table) in file.phases {
        let in_phase = |error| Problem { phase: Some(name.clone()), error };
        let phase = phase(table, &source).map_err(in_phase)?;
        definition.phases.insert(name, phase);
    }
    for (name, InterruptTable { changed: files, to: handler }) in file.interrupts {
        definition.interrupts.push(Interrupt { name, files, handler, within: String::new() });
    }
    Ok(definition)
}

fn phase(table: PhaseTable, source: &Text) -> Result<Phase, Error> {
    let paths = |list: List| collect(&list, PathSet::add, source);
    let commands = |list: List| collect(&list, CommandSet::add, source);
    let hosts = |list: List| {
        collect(
            &list,
            |hosts: &mut Vec<_>, written| written.parse().map(|host| hosts.push(host)),
            source,
        )
    };
    let mut transitions = Vec::new();
    for (event, value) in table.on {
        let at = |why| source.error(event.span().start, format!("`{}`: {why}", event.get_ref()));
        for choice in one_or_more(value) {
            transitions.push(transition(event.get_ref(), choice).map_err(at)?);
        }
    }
    transitions.extend(table.safe_next.map(Transition::on_other_events));
    Ok(Phase {
        helpers: Vec::new(),
        instructions: table.instructions,
        is_final: table.r#final,
        writes: Writes { only: table.write.map(paths).transpose()?, frozen: paths(table.frozen)? },
        allowed: table.commands.allow.map(commands).transpose()?,
        denied: commands(table.commands.deny)?,
        tools: table.tools,
        network: table.network.map(hosts).transpose()?,
        limits: table.limits,
        blocked_env: table.blocked_env,
        transitions,
    })
}

fn collect<Set: Default>(
    list: &List,
    add: fn(&mut Set, &str) -> Result<(), String>,
    source: &Text,
) -> Result<Set, Error> {
    let mut set = Set::default();
    for item in list {
        add(&mut set, item.get_ref()).map_err(|why| source.error(item.span().start, why))?;
    }
    Ok(set)
}

fn transition(event: &str, value: Value) -> Result<Transition, String> {
    let table = match value {
        Value::String(to) => TransitionTable { to, ..TransitionTable::default() },
        table => typed(table)?,
    };
    let detour = Detour {
        join: table.join.unwrap_or_default(),
        on_fail: table.on_fail,
        input: table.input.unwrap_or_default(),
        ..Detour::default()
    };
    let branch = |(name, BranchTable { start, end })| Branch { name, start, ends: vec![end] };
    let detour = match (table.invoke, table.fork) {
        (Some(_), Some(_)) => return Err("a transition has `invoke` or `fork`, not both".into()),
        (invokes @ Some(_), None) => Some(Detour { invokes, ..detour }),
        (None, Some(fork)) => {
            Some(Detour { branches: fork.into_iter().map(branch).collect(), ..detour })
        }
        (None, None)
            if detour.on_fail.is_none() && detour.input.is_empty() && table.join.is_none() =>
        {
            None
        }
        (None, None) => return Err("`on_fail`, `join` and `input` need `invoke` or `fork`".into()),
    };
    let conditions = table.when.into_iter().flat_map(one_or_more).map(typed);
    Ok(Transition {
        event: event.to_owned(),
        target: table.to,
        detour,
        conditions: conditions.collect::<Result<_, _>>()?,
        approval: match table.approval {
            None => None,
            Some(Value::Boolean(needed)) => needed.then(String::new),
            Some(question) => Some(typed(question)?),
        },
    })
}

fn condition(table: Spanned<ConditionTable>, source: &Text) -> Result<Condition, Error> {
    let at = table.span().start;
    let ConditionTable { passed, changed, field, op, value } = table.into_inner();
    Ok(match (passed, changed, field, op) {
        (Some(command), None, None, None) => Condition::Passed(command),
        (None, Some(list), None, None) => Condition::Changed(collect(&list, PathSet::add, source)?),
        (None, None, Some(field), Some(op)) => Condition::Compare(Comparison { field, op, value }),
        _ => {
            return Err(
                source.error(at, "a condition has `passed`, `changed`, or `field` and `op`")
            );
        }
    })
}

fn one_or_more(value: Value) -> Vec<Value> {
    match value {
        Value::Array(list) => list,
        one => vec![one],
    }
}

fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    value.try_into().map_err(|error| error.message().to_owned())
}
