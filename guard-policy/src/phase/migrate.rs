//! Carries on a run that was saved before interrupts, forks and invoked definitions were enforced.

use serde_json::Value;

/// Returns a JSON definition without the fields that such a run has ignored. They may name
/// definitions that were not saved with it. TOML could not have them.
pub fn without_ignored_fields(text: String) -> String {
    let Ok(mut file) = serde_json::from_str::<Value>(&text) else { return text };
    let path =
        if file.get("definition").is_some_and(Value::is_object) { "/definition" } else { "" };
    let Some(Value::Object(top)) = file.pointer_mut(path) else { return text };
    top.remove("interrupts");
    let states = top.get_mut("states").and_then(Value::as_object_mut).into_iter().flatten();
    for state in states.filter_map(|(_, state)| state.as_object_mut()) {
        state.retain(|key, _| !["safe_next", "blocked_env", "deny_env"].contains(&key.as_str()));
        if let Some(Value::Object(events)) = state.get_mut("on") {
            events.retain(|_, choices| keep_plain(choices));
        }
    }
    file.to_string()
}

/// Strips the detours from an event's choices, and returns whether any choice is left.
fn keep_plain(choices: &mut Value) -> bool {
    match choices {
        Value::Array(all) => {
            all.retain_mut(keep_plain);
            !all.is_empty()
        }
        Value::Object(choice) => {
            choice.retain(|key, _| key != "invoke" && key != "fork");
            choice.contains_key("target")
        }
        _ => true,
    }
}
