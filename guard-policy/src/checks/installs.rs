//! Whether a package installer writes outside the project.

use std::path::Path;

use bstr::ByteSlice;

use super::{Loss, LossKind};
use crate::bytes::{among, as_path, base_name};
use crate::checks::RuleInput;

/// They run a command in an environment of the project's.
const MANAGERS: &str = "uv poetry pipenv pdm hatch rye pixi conda";

pub fn system_python(input: &RuleInput) -> Vec<Loss> {
    let caller = input.context.caller;
    let is_set = |name: &str| caller.env(name).is_some_and(|value| !value.is_empty());
    // A script's interpreter is started with the script's full path among its arguments.
    let in_environment = |word: &[u8]| {
        let program = input.context.cwd.join(as_path(word));
        let marker = |top: &Path| caller.resolve(&top.join("pyvenv.cfg"), true);
        let is_virtual =
            program.ancestors().nth(2).and_then(marker).is_some_and(|config| config.exists());
        word.contains(&b'/') && (is_virtual || word.contains_str("venv/"))
    };
    let first_on_path = || {
        let path = caller.env("PATH").unwrap_or_default();
        let mut pythons = path.split_str(":").map(|folder| [folder, b"/python3"].concat());
        let is_there =
            |word: &[u8]| input.context.target(word, true).real().is_some_and(|real| real.exists());
        pythons
            .find(|python| in_environment(python) || is_there(python))
            .is_some_and(|python| in_environment(&python))
    };
    let contained = ["VIRTUAL_ENV", "CONDA_PREFIX", "PIP_TARGET"].into_iter().any(is_set)
        || input.context.typed.iter().take(2).any(|word| in_environment(word))
        || input.context.typed.first().is_some_and(|program| among(base_name(program), MANAGERS))
        || first_on_path();
    Loss::when(!contained, LossKind::Outside, "the machine's or the user's Python packages")
}
