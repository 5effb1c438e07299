//! Tells the start of an agent from the helpers that share its program file.

use crate::Command;
use crate::bytes::base_name;
use crate::checks::{Loss, LossKind, RuleInput};

/// An agent's program also runs under other names, such as `apply_patch`, and starts itself.
pub fn starts_agent(input: &RuleInput) -> Vec<Loss> {
    let is_its_name = |word: &[u8]| {
        // A script's name can end in `.js`, and a package's in a version.
        base_name(word).split(|byte| b".@".contains(byte)).next() == Some(input.program.as_bytes())
    };
    let is_called_so = input.context.typed.iter().any(|word| is_its_name(word));
    let is_the_agent = |parent: &Command| parent.names.iter().any(|name| is_its_name(name));
    let parents = input.context.caller.parents();
    let is_own_helper = parents.iter().take_while(|parent| !parent.is_shell()).any(is_the_agent);
    Loss::when(
        is_called_so && !is_own_helper,
        LossKind::Outside,
        "the guard's hold on its commands",
    )
}
