//! What a transition can wait for.

use serde::Deserialize;
use serde_json::Value;

use super::paths::PathSet;
use super::pattern::CommandPattern;

/// Fields that the guard fills in, and that no context can set.
pub const FACTS: [&str; 6] =
    ["tests_passed", "tests_failed", "files_changed", "commands_run", "tool_calls", "visits"];

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    TestsPassed,
    TestsFailed,
    /// The command exited 0 since the last edit.
    Passed(CommandPattern),
    /// One of these files was changed in this phase.
    Changed(PathSet),
    Compare(Comparison),
}

impl Condition {
    pub fn built_in(name: &str) -> Option<Self> {
        match name {
            "tests_passed" => Some(Self::TestsPassed),
            "tests_failed" => Some(Self::TestsFailed),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Comparison {
    /// Dots lead into nested objects.
    pub field: String,
    pub op: Operator,
    #[serde(default)]
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Eq,
    Neq,
    Gt,
    Gte,
    Lt,
    Lte,
    Exists,
    NotExists,
    In,
    Contains,
}

impl Comparison {
    pub fn check(&self) -> Result<(), String> {
        let needs = match self.op {
            Operator::Gt | Operator::Gte | Operator::Lt | Operator::Lte => {
                (!self.value.is_number()).then_some("a number")
            }
            Operator::In => (!self.value.is_array()).then_some("a list"),
            _ => None,
        };
        needs.map_or(Ok(()), |needs| Err(format!("its `value` must be {needs}")))
    }

    pub fn find<'a>(&self, context: &'a Value) -> &'a Value {
        let nested = || self.field.split('.').try_fold(context, |value, key| value.get(key));
        context.get(&self.field).or_else(nested).unwrap_or(&Value::Null)
    }

    pub fn holds(&self, context: &Value) -> bool {
        let (found, wanted) = (self.find(context), &self.value);
        let numbers = found.as_f64().zip(wanted.as_f64());
        let has = |list: &Value, item| {
            list.as_array().is_some_and(|items| items.iter().any(|member| same(member, item)))
        };
        match self.op {
            Operator::Eq => same(found, wanted),
            Operator::Neq => !same(found, wanted),
            Operator::Gt => numbers.is_some_and(|(found, wanted)| found > wanted),
            Operator::Gte => numbers.is_some_and(|(found, wanted)| found >= wanted),
            Operator::Lt => numbers.is_some_and(|(found, wanted)| found < wanted),
            Operator::Lte => numbers.is_some_and(|(found, wanted)| found <= wanted),
            Operator::Exists => !found.is_null(),
            Operator::NotExists => found.is_null(),
            Operator::In => has(wanted, found),
            Operator::Contains => match found.as_str().zip(wanted.as_str()) {
                Some((text, part)) => text.contains(part),
                None => has(found, wanted),
            },
        }
    }

    pub fn describe(&self) -> String {
        let Self { field, op, value } = self;
        let relation = match op {
            Operator::Exists => return format!("`{field}` must be set"),
            Operator::NotExists => return format!("`{field}` must not be set"),
            Operator::Eq => "be",
            Operator::Neq => "not be",
            Operator::Gt => "be over",
            Operator::Gte => "be at least",
            Operator::Lt => "be under",
            Operator::Lte => "be at most",
            Operator::In => "be one of",
            Operator::Contains => "contain",
        };
        format!("`{field}` must {relation} {value}")
    }
}

/// `1` is `1.0`.
fn same(one: &Value, other: &Value) -> bool {
    one == other || (one.is_f64() || other.is_f64()) && one.as_f64() == other.as_f64()
}
