//! Commands that would show a secret to the model, or send one away.

pub mod push;
mod search;
pub mod showing;
pub mod uploads;

use std::ops::Range;
use std::path::Path;

use super::{Loss, LossKind, RuleInput};
use crate::context::Site;
use crate::secrets::{DEFAULTS, KnownValues, RefusedRead, keys_in, tool_tag};

/// A command that prints a secret is free when the tool that needs it is the caller.
pub fn prints(input: &RuleInput) -> Vec<Loss> {
    let is_needed = input.context.caller.calling_tool().is_some_and(|(tool, is_direct)| {
        DEFAULTS.callers.contains(&tool) || is_direct && DEFAULTS.direct_callers.contains(&tool)
    });
    Loss::when(!is_needed, LossKind::Protected, "a secret, which the model would read")
}

/// A command that lists a tool's settings is free while those hold no secret.
pub fn prints_settings(input: &RuleInput) -> Vec<Loss> {
    let files = input.workspace.secrets.files(input.policy);
    let secret = files
        .settings_of(tool_tag(input.program))
        .filter(|file| RefusedRead::foresee(file, input.policy, input.workspace).is_some());
    Loss::listing(LossKind::Protected, "secret file{s}", &Vec::from_iter(secret.map(Path::display)))
}

/// What the file guard would refuse, foreseen from a command's operands.
pub fn reads_store(input: &RuleInput) -> Vec<Loss> {
    if !input.context.foresee || input.context.site != Site::Here {
        return Vec::new();
    }
    let paths =
        input.files().into_iter().filter_map(|word| input.context.target(word, true).real());
    let secret =
        paths.filter(|path| RefusedRead::foresee(path, input.policy, input.workspace).is_some());
    Loss::listing(
        LossKind::Protected,
        "secret file{s}",
        &Vec::from_iter(secret.map(|path| path.display().to_string())),
    )
}

/// The person's secrets in a text, and the keys of well-known services.
fn secrets_to_keep(text: &[u8], known: &KnownValues) -> Vec<Range<usize>> {
    [known.find_in(text), keys_in(text)].concat()
}

/// The person's values, after a look at the projects if nobody has taken one.
fn known_values(input: &RuleInput) -> std::sync::Arc<KnownValues> {
    input.workspace.secrets.settings(input.workspace);
    input.workspace.secrets.values()
}
