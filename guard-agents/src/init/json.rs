//! Adds entries to an agent's JSON settings and takes them out again. Comments, order and layout stay.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Value, json};

use super::error::{InitError, Result};

/// Something of ours in a settings file, under the key `key` of the object `parent`.
pub struct SettingsEntry {
    pub parent: &'static str,
    pub key: &'static str,
    pub kind: SettingsKind,
    pub value: Value,
}

pub enum SettingsKind {
    /// One element of a list that may also hold the person's hooks.
    Hook,
    /// The key's whole value.
    Server,
}

/// `base` holds the keys that the file needs beside the entries.
pub fn add(text: &str, base: &Value, entries: &[SettingsEntry]) -> Result<String> {
    let (root, top) = parse(if text.trim().is_empty() { "{}\n" } else { text })?;
    for (key, value) in base.as_object().into_iter().flatten() {
        if top.get(key).is_none() {
            top.append(key, input(value));
        }
    }
    for SettingsEntry { parent, key, kind, value } in entries {
        let object = top.object_value_or_create(parent);
        let object = object.ok_or(InitError::NotAnObject(parent))?;
        match kind {
            // The person may have added arguments or variables.
            SettingsKind::Server if object.get(key).is_some() => {}
            SettingsKind::Server => {
                object.append(key, input(value));
            }
            SettingsKind::Hook => {
                let list = object.array_value_or_create(key);
                let list = list.ok_or(InitError::NotAList(parent, key))?;
                if !list
                    .elements()
                    .iter()
                    .any(|element| element.to_serde_value().as_ref() == Some(value))
                {
                    for element in list.elements() {
                        remove_our_hooks(element);
                    }
                    list.append(input(value));
                }
            }
        }
    }
    Ok(root.to_string())
}

/// `None` when nothing of the person's is left.
pub fn remove(text: &str, base: &Value, entries: &[SettingsEntry]) -> Result<Option<String>> {
    let (root, top) = parse(text)?;
    for SettingsEntry { parent, key, kind, .. } in entries {
        let Some(object) = top.object_value(parent) else { continue };
        let Some(property) = object.get(key) else { continue };
        if let SettingsKind::Hook = kind {
            let Some(list) = property.array_value().filter(|list| !list.elements().is_empty())
            else {
                continue;
            };
            for element in list.elements() {
                remove_our_hooks(element);
            }
            if !list.elements().is_empty() {
                continue;
            }
        }
        property.remove();
        if object.properties().is_empty()
            && let Some(emptied) = top.get(parent)
        {
            emptied.remove();
        }
    }
    let left = root.to_string();
    // Strict JSON has no comments, so a file that holds any is kept.
    let bare =
        serde_json::from_str(&left).is_ok_and(|rest: Value| rest == *base || rest == json!({}));
    Ok((left == text || !bare).then_some(left))
}

fn parse(text: &str) -> Result<(CstRootNode, CstObject)> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    let root = CstRootNode::parse(text, &options)?;
    let top = root.object_value_or_create().ok_or(InitError::SettingsNotAnObject)?;
    Ok((root, top))
}

/// Takes a handler, or a group of them that may also hold the person's.
fn remove_our_hooks(element: CstNode) {
    let Some(object) = element.as_object() else { return };
    let ours = match object.array_value("hooks") {
        Some(group) if !group.elements().is_empty() => {
            for element in group.elements() {
                remove_our_hooks(element);
            }
            group.elements().is_empty()
        }
        _ => object
            .to_serde_value()
            .is_some_and(|handler| handler["command"].as_str().is_some_and(calls_hook)),
    };
    if ours {
        element.remove();
    }
}

fn calls_hook(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    words
        .array_windows()
        .any(|[program, verb]| verb == "hook" && program.rsplit('/').next() == Some("guard-ebpf"))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(all) => CstInputValue::Array(all.iter().map(input).collect()),
        Value::Object(all) => CstInputValue::Object(
            all.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
