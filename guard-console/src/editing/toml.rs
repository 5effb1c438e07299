//! Rewrites TOML in place.

use std::ops::Range;

use serde_json::{Map, Value};
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Key, Table, TableLike};

use super::{ListEdit, Rename, in_reading_order, is_same, list_edits};

fn parse(text: &str) -> Result<DocumentMut, String> {
    text.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned())
}

pub fn value_of(text: &str) -> Result<Value, String> {
    Ok(read_item(parse(text)?.as_item()))
}

/// Returns the name of the entry of a top-level table that is written on this line, counted from 1.
pub fn entry_on_line(text: &str, table: &str, line: usize) -> Option<String> {
    let document = toml_edit::Document::parse(text).ok()?;
    let mut lengths = text.split_inclusive('\n').map(str::len);
    let start: usize = lengths.by_ref().take(line.checked_sub(1)?).sum();
    let bytes = start..start + lengths.next()?;
    let mut entries = document.get(table)?.as_table_like()?.iter();
    entries.find(|(_, entry)| touches(entry, &bytes)).map(|(name, _)| name.to_owned())
}

fn touches(item: &Item, bytes: &Range<usize>) -> bool {
    let mut inner = item.as_table_like().into_iter().flat_map(TableLike::iter);
    item.span().is_some_and(|span| span.start < bytes.end && bytes.start < span.end)
        || inner.any(|(_, item)| touches(item, bytes))
}

fn read_item(item: &Item) -> Value {
    match item {
        Item::None => Value::Null,
        Item::Value(value) => read_value(value),
        Item::Table(table) => read_table(table),
        Item::ArrayOfTables(tables) => tables.iter().map(|table| read_table(table)).collect(),
    }
}

fn read_table(table: &dyn TableLike) -> Value {
    table.iter().map(|(key, item)| (key, read_item(item))).collect()
}

fn read_value(value: &toml_edit::Value) -> Value {
    match value {
        toml_edit::Value::String(text) => text.value().as_str().into(),
        toml_edit::Value::Integer(number) => (*number.value()).into(),
        toml_edit::Value::Float(number) => (*number.value()).into(),
        toml_edit::Value::Boolean(truth) => (*truth.value()).into(),
        toml_edit::Value::Datetime(time) => time.value().to_string().into(),
        toml_edit::Value::Array(list) => list.iter().map(read_value).collect(),
        toml_edit::Value::InlineTable(table) => read_table(table),
    }
}

pub fn rewrite(text: &str, renames: &[Rename], wanted: &Value) -> Result<String, String> {
    let mut document = parse(text)?;
    for rename in renames {
        let top: &mut dyn TableLike = document.as_table_mut();
        let table = rename
            .within
            .iter()
            .try_fold(top, |outer, key| outer.get_mut(key)?.as_table_like_mut());
        if let Some(table) = table {
            rename_key(table, &rename.from, &rename.to);
        }
    }
    adjust_item(document.as_item_mut(), wanted, &[]);
    Ok(document.to_string())
}

/// A table keeps the order in which its keys were added, so all are added again.
fn rename_key(table: &mut dyn TableLike, from: &str, to: &str) {
    let entry = |(name, item): (&str, &Item)| Some((table.key(name)?.clone(), item.clone()));
    let entries: Vec<(Key, Item)> = table.iter().filter_map(entry).collect();
    table.clear();
    for (mut key, item) in entries {
        if key.get() == from {
            key = Key::new(to)
                .with_leaf_decor(key.leaf_decor().clone())
                .with_dotted_decor(key.dotted_decor().clone());
        }
        table.entry_format(&key).or_insert(item);
    }
}

/// `place` holds the keys that lead to the item.
fn adjust_item(item: &mut Item, wanted: &Value, place: &[&str]) {
    if is_same(&read_item(item), wanted) {
        return;
    }
    match (&mut *item, wanted) {
        (Item::Value(value), _) => adjust_value(value, wanted),
        (Item::Table(table), Value::Object(wanted))
            if !(wanted.is_empty() && table.is_dotted()) =>
        {
            adjust_table(table, wanted, Some(place));
            if wanted.is_empty() {
                table.set_implicit(false);
            }
        }
        (Item::Table(table), Value::Array(list)) if !table.is_dotted() && !list.is_empty() => {
            *item = Item::ArrayOfTables([std::mem::take(table)].into_iter().collect());
            adjust_item(item, wanted, place);
        }
        (Item::ArrayOfTables(tables), Value::Array(list))
            if !list.is_empty() && list.iter().all(Value::is_object) =>
        {
            adjust_tables(tables, list);
        }
        _ => *item = Item::Value(new_value(wanted)),
    }
}

fn adjust_tables(tables: &mut ArrayOfTables, wanted: &[Value]) {
    let mut all: Vec<Table> = std::mem::take(tables).into_iter().collect();
    let present: Vec<Value> = all.iter().map(|table| read_table(table)).collect();
    // Tables are written in the order of their positions, and a new one follows the one before it.
    let first_position = all.first().and_then(Table::position);
    for edit in list_edits(&present, wanted) {
        match edit {
            ListEdit::Insert(index, _) => all.insert(index, Table::new()),
            ListEdit::Remove(index) => drop(all.remove(index)),
            ListEdit::Change(..) => {}
        }
    }
    if let Some(first) = all.first_mut().filter(|first| first.position().is_none()) {
        first.set_position(first_position);
    }
    for (table, wanted) in all.iter_mut().zip(wanted.iter().filter_map(Value::as_object)) {
        adjust_table(table, wanted, None);
    }
    *tables = all.into_iter().collect();
}

/// Without a `place`, what is added is written inline.
fn adjust_table(table: &mut dyn TableLike, wanted: &Map<String, Value>, place: Option<&[&str]>) {
    let names: Vec<String> = table.iter().map(|(name, _)| name.to_owned()).collect();
    for name in names.iter().filter(|name| !wanted.contains_key(*name)) {
        table.remove(name);
    }
    for (name, value) in in_reading_order(wanted) {
        let below = [place.unwrap_or_default(), &[name.as_str()]].concat();
        match table.get_mut(name) {
            Some(item) => adjust_item(item, value, &below),
            None if value.is_null() => {}
            None if place.is_some() => _ = table.insert(name, new_item(value, &below)),
            None => _ = table.insert(name, Item::Value(new_value(value))),
        }
    }
}

fn adjust_value(value: &mut toml_edit::Value, wanted: &Value) {
    let present = read_value(value);
    match (&mut *value, &present, wanted) {
        _ if is_same(&present, wanted) => {}
        (toml_edit::Value::InlineTable(table), Value::Object(present), Value::Object(wanted)) => {
            adjust_table(table, wanted, None);
            table.set_dotted(table.is_dotted() && !wanted.is_empty());
            // The space before the brace belongs to the last value.
            if !present.keys().eq(wanted.keys()) && !table.to_string().contains('\n') {
                table.fmt();
            }
        }
        (toml_edit::Value::Array(array), Value::Array(present), Value::Array(wanted)) => {
            let is_on_one_line = !array.to_string().contains('\n');
            let edits = list_edits(present, wanted);
            for edit in &edits {
                apply(array, edit);
            }
            if is_on_one_line && edits.iter().any(|edit| !matches!(edit, ListEdit::Change(..))) {
                array.fmt();
            }
        }
        _ => {
            let decor = value.decor().clone();
            *value = new_value(wanted);
            *value.decor_mut() = decor;
        }
    }
}

fn apply(array: &mut Array, edit: &ListEdit) {
    let prefix = |value: &toml_edit::Value| {
        value.decor().prefix().and_then(|raw| raw.as_str()).unwrap_or_default().to_owned()
    };
    match *edit {
        ListEdit::Change(index, wanted) => {
            if let Some(value) = array.get_mut(index) {
                adjust_value(value, wanted);
            }
        }
        ListEdit::Insert(index, wanted) => {
            // It gets a line of its own where its neighbour has one.
            let neighbours = array.get(index.saturating_sub(1)).map(prefix).unwrap_or_default();
            let own = neighbours.rfind('\n').map_or(" ", |at| &neighbours[at..]);
            // The comment after the entry before stands in front of whatever follows that.
            let following = match array.get(index) {
                Some(next) => prefix(next),
                None => array.trailing().as_str().unwrap_or_default().to_owned(),
            };
            let line_end = following.find('\n').filter(|_| own.starts_with('\n'));
            let (comment, rest) = following.split_at(line_end.unwrap_or(0));
            match array.get_mut(index) {
                Some(next) => next.decor_mut().set_prefix(rest),
                None => array.set_trailing(rest),
            }
            array.insert_formatted(
                index,
                new_value(wanted).decorated(format!("{comment}{own}"), ""),
            );
        }
        ListEdit::Remove(index) => {
            // The comment after the entry before stands in this one's prefix.
            let removed = prefix(&array.remove(index));
            let Some((kept, _)) = removed.rsplit_once('\n') else { return };
            match array.get_mut(index) {
                Some(next) => {
                    let own = prefix(next);
                    let own =
                        if own.contains('\n') { format!("{kept}{own}") } else { removed.clone() };
                    next.decor_mut().set_prefix(own);
                }
                None => {
                    let trailing = array
                        .trailing()
                        .as_str()
                        .unwrap_or_default()
                        .trim_start_matches([' ', '\n']);
                    array.set_trailing(format!("{kept}\n{trailing}"));
                }
            }
        }
    }
}

/// A new table is written as the templates write theirs.
fn new_item(wanted: &Value, place: &[&str]) -> Item {
    let (mut table, Value::Object(entries)) = (Table::new(), wanted) else {
        return Item::Value(new_value(wanted));
    };
    match place {
        ["phases" | "interrupts"] => table.set_implicit(!entries.is_empty()),
        [_] | ["phases" | "interrupts", _] => {}
        ["phases", _, "on" | "commands" | "tools"] if !entries.is_empty() => table.set_dotted(true),
        _ => return Item::Value(new_value(wanted)),
    }
    adjust_table(&mut table, entries, Some(place));
    Item::Table(table)
}

fn new_value(wanted: &Value) -> toml_edit::Value {
    match wanted {
        // TOML has no null.
        Value::Null => "".into(),
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(list) => list.iter().map(new_value).collect::<Array>().into(),
        Value::Object(table) => {
            let entries = in_reading_order(table).into_iter().filter(|(_, value)| !value.is_null());
            entries
                .map(|(name, value)| (name.as_str(), new_value(value)))
                .collect::<InlineTable>()
                .into()
        }
    }
}
