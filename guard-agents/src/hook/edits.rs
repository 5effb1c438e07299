//! Foresees what a file tool's call would do to an agent's settings.

use std::path::Path;

use bstr::ByteSlice;
use guard_policy::hook_settings::{self, HookSettings};
use serde_json::Value;

/// The keys under which tools give a file's whole new content.
const CONTENT_KEYS: &str = "content contents CodeContent";
const NEW_TEXT_KEYS: &str = "new_string newString ReplacementContent";
/// The keys under which tools give the text that an edit replaces.
pub const OLD_TEXT_KEYS: &str = "old_string oldString TargetContent";
/// The keys under which tools give a list of edits.
pub const LIST_KEYS: [&str; 2] = ["edits", "ReplacementChunks"];

/// Whether a hook of the guard might no longer run after a tool with this input has written `path`.
pub fn weakens_hooks(path: &Path, input: &Value) -> bool {
    let content = match hook_settings::read(path) {
        None if path.exists() => return true,
        content => content.unwrap_or_default(),
    };
    let before = HookSettings::of(path, &content);
    let Some(outcomes) = outcomes(&content, input) else {
        // A patch, or an edit that the agent would match loosely. It is judged by what it speaks of.
        let texts = [content, input.to_string().into_bytes()].map(|text| text.to_ascii_lowercase());
        let signs = ["hook", "\"env", "\\u00", "move to:"];
        return before.calls_guard()
            || texts.iter().any(|text| signs.iter().any(|sign| text.contains_str(sign)));
    };
    outcomes.iter().any(|after| before.is_weakened_by(&HookSettings::of(path, after)))
}

/// The new content if each edit replaces its first match, and if it replaces all. `None` if the
/// input does not settle it.
fn outcomes(content: &[u8], input: &Value) -> Option<[Vec<u8>; 2]> {
    if let Some(whole) = text(input, CONTENT_KEYS) {
        return Some([whole.into(), whole.into()]);
    }
    let list = LIST_KEYS.iter().find_map(|key| input[key].as_array());
    let [mut first, mut all] = [content.to_vec(), content.to_vec()];
    for edit in list.map_or(std::slice::from_ref(input), Vec::as_slice) {
        let (old, new) = (text(edit, OLD_TEXT_KEYS)?, text(edit, NEW_TEXT_KEYS)?);
        // An edit of nothing is how some tools create a file.
        if !first.contains_str(old) || old.is_empty() && !first.is_empty() {
            return None;
        }
        (first, all) = (first.replacen(old, new, 1), all.replace(old, new));
    }
    Some([first, all])
}

fn text<'a>(input: &'a Value, keys: &str) -> Option<&'a str> {
    keys.split(' ').find_map(|key| input[key].as_str())
}
