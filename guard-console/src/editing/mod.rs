//! Changes a TOML or JSON file to say something else, and leaves all the rest of its text as it is.

mod json;
#[cfg(test)]
mod tests;
mod text_file;
mod toml;

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use similar::{Algorithm, capture_diff_slices};

pub use self::text_file::TextFile;
pub use self::toml::entry_on_line;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Toml,
    Json,
}

/// A key that gets another name, and keeps its place and its comments.
#[derive(Deserialize)]
pub struct Rename {
    /// The keys that lead to its table.
    pub within: Vec<String>,
    pub from: String,
    pub to: String,
}

impl Format {
    /// The guard tells the formats of phases apart in the same way.
    pub fn of(path: &Path, text: &str) -> Self {
        let is_named =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        if is_named { Self::Json } else { Self::of_text(text) }
    }

    /// For a text that has no file yet.
    pub fn of_text(text: &str) -> Self {
        if text.trim_start().starts_with('{') { Self::Json } else { Self::Toml }
    }

    /// What the text says, or why it cannot be read.
    pub fn value_of(self, text: &str) -> Result<Value, String> {
        match self {
            Self::Toml => toml::value_of(text),
            Self::Json => serde_json::from_str(text).map_err(|error| error.to_string()),
        }
    }

    /// Returns a text that says `wanted`, and differs from this one no more than that takes.
    pub fn rewrite(self, text: &str, renames: &[Rename], wanted: &Value) -> Result<String, String> {
        if is_same(&self.value_of(text)?, wanted) {
            return Ok(text.to_owned());
        }
        match self {
            Self::Toml => toml::rewrite(text, renames, wanted),
            Self::Json => json::rewrite(text, renames, wanted),
        }
    }
}

/// A browser has one kind of number, so `1.0` comes back as `1`, and a huge one comes back rounded.
fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len()
                && one.iter().zip(other).all(|(one, other)| is_same(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.keys().eq(other.keys())
                && one.values().zip(other.values()).all(|(one, other)| is_same(one, other))
        }
        _ => one == other,
    }
}

/// The entries of a new table, with those first that a reader looks for first.
fn in_reading_order(table: &Map<String, Value>) -> Vec<(&String, &Value)> {
    const FIRST: [&str; 7] = ["instructions", "to", "target", "start", "initial", "field", "op"];
    let mut entries: Vec<_> = table.iter().collect();
    entries
        .sort_by_key(|(key, _)| FIRST.iter().position(|first| first == key).unwrap_or(FIRST.len()));
    entries
}

/// One step in turning a list into another. Its index counts in the list as the earlier steps leave it.
enum ListEdit<'a> {
    Change(usize, &'a Value),
    Insert(usize, &'a Value),
    Remove(usize),
}

fn list_edits<'a>(present: &[Value], wanted: &'a [Value]) -> Vec<ListEdit<'a>> {
    let texts = |list: &[Value]| Vec::from_iter(list.iter().map(Value::to_string));
    let mut edits = Vec::new();
    let mut at = 0;
    for operation in capture_diff_slices(Algorithm::Myers, &texts(present), &texts(wanted)) {
        let (old, new) = (operation.old_range().len(), operation.new_range().len());
        for (offset, value) in wanted[at..at + new].iter().enumerate() {
            let edit = if offset < old { ListEdit::Change } else { ListEdit::Insert };
            edits.push(edit(at + offset, value));
        }
        at += new;
        edits.extend((new..old).map(|_| ListEdit::Remove(at)));
    }
    edits
}
