//! Rewrites JSON in place.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Map, Value};

use super::{ListEdit, Rename, in_reading_order, is_same, list_edits};

pub fn rewrite(text: &str, renames: &[Rename], wanted: &Value) -> Result<String, String> {
    let root =
        CstRootNode::parse(text, &ParseOptions::default()).map_err(|error| error.to_string())?;
    for Rename { within, from, to } in renames {
        let object = root
            .object_value()
            .and_then(|top| within.iter().try_fold(top, |outer, key| outer.object_value(key)));
        let name = object.and_then(|object| property(&object, from)?.name()?.as_string_lit());
        if let Some(name) = name {
            name.set_raw_value(Value::from(to.as_str()).to_string());
        }
    }
    if !root.value().is_some_and(|top| adjust(&top, wanted)) {
        root.set_value(input(wanted));
    }
    Ok(root.to_string())
}

/// Of several with one name, the last counts.
fn property(object: &CstObject, name: &str) -> Option<CstObjectProp> {
    object.properties().into_iter().rfind(|property| name_of(property).as_deref() == Some(name))
}

fn name_of(property: &CstObjectProp) -> Option<String> {
    property.name()?.decoded_value().ok()
}

/// Makes the node say `wanted`. Returns false if it must be replaced instead.
fn adjust(node: &CstNode, wanted: &Value) -> bool {
    let present: Value = serde_json::from_str(&node.to_string()).unwrap_or_default();
    if is_same(&present, wanted) {
        return true;
    }
    match (node.as_object(), node.as_array(), &present, wanted) {
        (Some(object), _, _, Value::Object(wanted)) => adjust_object(&object, wanted),
        (_, Some(array), Value::Array(present), Value::Array(wanted)) => {
            for edit in list_edits(present, wanted) {
                match edit {
                    ListEdit::Change(index, value) if adjust(&array.elements()[index], value) => {}
                    ListEdit::Change(index, value) => {
                        array.insert(index + 1, input(value));
                        array.elements().swap_remove(index).remove();
                    }
                    ListEdit::Insert(index, value) => _ = array.insert(index, input(value)),
                    ListEdit::Remove(index) => array.elements().swap_remove(index).remove(),
                }
            }
        }
        _ => return false,
    }
    true
}

fn adjust_object(object: &CstObject, wanted: &Map<String, Value>) {
    for (name, value) in in_reading_order(wanted) {
        match property(object, name) {
            Some(present) if present.value().is_some_and(|node| adjust(&node, value)) => {}
            Some(present) => present.set_value(input(value)),
            None => _ = object.append(name, input(value)),
        }
    }
    for present in object.properties() {
        if name_of(&present).is_none_or(|name| !wanted.contains_key(&name)) {
            present.remove();
        }
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(truth) => CstInputValue::Bool(*truth),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(list) => CstInputValue::Array(list.iter().map(input).collect()),
        Value::Object(table) => {
            let entries = in_reading_order(table).into_iter();
            CstInputValue::Object(
                entries.map(|(name, value)| (name.clone(), input(value))).collect(),
            )
        }
    }
}
