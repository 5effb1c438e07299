//! What the file guard would refuse, foreseen from a command's operands.

use super::estimate::LossEstimate;
use super::{Loss, LossKind};
use crate::checks::RuleInput;
use crate::workspace::Area;

pub fn writes(input: &RuleInput) -> Vec<Loss> {
    if !input.context.foresee {
        return Vec::new();
    }
    let mut estimate = LossEstimate::new(input);
    for word in input.files() {
        let path = estimate.locate(word, true, false);
        if let Some(path) = path.filter(|path| input.program == "rmdir" || !path.is_dir()) {
            estimate.reach(&path);
        }
    }
    estimate.finish()
}

pub fn reads_hidden(input: &RuleInput) -> Vec<Loss> {
    if !input.context.foresee {
        return Vec::new();
    }
    let paths =
        input.files().into_iter().filter_map(|word| input.context.target(word, true).real());
    let hidden = paths.filter(|path| input.workspace.map().area(path) == Area::Hidden);
    let names: Vec<_> = hidden.map(|path| path.display().to_string()).collect();
    Loss::listing(LossKind::Protected, "hidden path{s}", &names)
}
