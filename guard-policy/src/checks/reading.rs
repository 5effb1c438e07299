//! Programs that only read, unless one letter says otherwise.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::{Loss, LossKind};
use crate::bytes::among;
use crate::checks::RuleInput;

/// Git's settings, beside `color.*`, that change only how output looks, or switch a helper off.
const HARMLESS_SETTINGS: &str = "core.quotepath core.fsmonitor=false core.pager=cat \
    core.hookspath=/dev/null diff.noprefix diff.mnemonicprefix log.showsignature=false";

/// For a rule that allows, so the loss is only a yes.
pub fn only_reads(input: &RuleInput) -> Vec<Loss> {
    let arguments = input.arguments;
    let is_harmless = |setting: &[u8]| {
        let setting = setting.to_ascii_lowercase();
        let key = setting.split_str("=").next().unwrap_or_default();
        key.starts_with(b"color.")
            || [key, &setting].iter().any(|form| among(form, HARMLESS_SETTINGS))
    };
    let reads = match input.program {
        "sort" | "tree" => !arguments.has("o"),
        "sed" => only_prints(input),
        "date" => !arguments.has("s"),
        "git" => super::git::global(input, "c").all(is_harmless),
        _ => true,
    };
    Loss::when(reads, LossKind::Unknown, "")
}

/// Whether sed's script has only commands that print. `w` writes a file and `e` runs a program.
fn only_prints(input: &RuleInput) -> bool {
    static SCRIPT: LazyLock<Option<Regex>> = LazyLock::new(|| {
        // A slash in a bracket does not end a pattern, so a script with such a bracket is not read.
        let text = r"(?:\\.|\[[^\]\[/\\]+\]|[^/\\\[\n])*";
        let address = format!(r"(?:\+?[0-9]+|\$|/{text}/)");
        let command =
            format!("(?:{address}(?:,{address})?)?!?(?:[pdq=]|s/{text}/{text}/[gpI0-9]*)");
        Regex::new(&format!("(?-u)^ *{command}(?: *; *{command})*;? *$")).ok()
    });
    let mut scripts: Vec<&[u8]> = input.arguments.values("expression").collect();
    if scripts.is_empty() {
        scripts.extend(input.arguments.word(0));
    }
    !input.arguments.has("in-place")
        && !input.arguments.has("file")
        && scripts.iter().all(|script| SCRIPT.as_ref().is_some_and(|regex| regex.is_match(script)))
}
