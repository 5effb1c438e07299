//! Works out which files a `find` command would delete or print.

mod expression;

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

pub use self::expression::Expression;
use self::expression::{File, FileActions};
use super::Loss;
use super::estimate::LossEstimate;
use crate::bytes::{among, base_name};
use crate::checks::RuleInput;
use crate::context::{ExecContext, Target};

/// A forecast does not list more entries than this.
const MOST_LISTED: usize = 20_000;

pub fn is_deleter(program: &[u8]) -> bool {
    among(program, "rm unlink shred srm truncate")
}

/// `Some(recursive)` if the command deletes the file that it is given.
fn deletes_its_file(command: &[BString]) -> Option<bool> {
    // The words of `sh -c 'rm "$1"'` count as well.
    let mut words = command.iter().flat_map(|word| word.fields());
    let first = base_name(words.next()?);
    let wrapped =
        among(first, "sh bash env sudo busybox") && words.any(|word| is_deleter(base_name(word)));
    let is_recursive = |word: &[u8]| word.starts_with(b"-") && word.find_byteset("rR").is_some();
    (is_deleter(first) || wrapped).then(|| words.any(is_recursive))
}

enum Next {
    Enter,
    Pass,
    Stop,
}

fn walk(
    expression: &Expression,
    start: &[u8],
    top: PathBuf,
    context: &ExecContext,
    mut visit: impl FnMut(&File, FileActions) -> Next,
) {
    let (least, most) = (expression.number("-mindepth"), expression.number("-maxdepth"));
    let (follows, bottom_up) = (expression.has("-L -follow"), expression.has("-delete -depth"));
    let mut left = vec![(start.to_vec(), top, 0)];
    while let Some((shown, mut path, depth)) = left.pop() {
        if follows && path.is_symlink() && path.is_dir() {
            path = context.caller.resolve(&path, true).unwrap_or(path);
        }
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let file = File { shown: &shown, path: &path, metadata: &metadata };
        let reached = least.is_none_or(|least| depth >= least);
        let unreached = FileActions { selected: Some(false), ..FileActions::default() };
        let actions = if reached { expression.apply(&file) } else { unreached };
        let pruned = actions.pruned && !bottom_up || most.is_some_and(|most| depth >= most);
        match visit(&file, actions) {
            Next::Stop => return,
            Next::Enter if metadata.is_dir() && !pruned => {
                let stem = shown.strip_suffix(b"/").unwrap_or(&shown);
                for entry in path.read_dir().into_iter().flatten().flatten() {
                    let name = [stem, b"/", entry.file_name().as_encoded_bytes()].concat();
                    left.push((name, entry.path(), depth + 1));
                }
            }
            _ => {}
        }
    }
}

pub fn deletes(input: &RuleInput) -> Vec<Loss> {
    let expression = Expression::parse(input.args);
    let by_itself = expression.has("-delete -rm");
    if !by_itself && !expression.commands().any(|command| deletes_its_file(command).is_some()) {
        return Vec::new();
    }
    let (mut estimate, follows) = (LossEstimate::new(input), expression.has("-L -follow"));
    for start in &expression.starts {
        let follow = expression.has("-H -L") || start.ends_with(b"/");
        let Some(top) = estimate.locate(start, follow, true) else { continue };
        walk(&expression, start, top.clone(), input.context, |file, actions| {
            let by_command =
                actions.commands.iter().filter_map(|command| deletes_its_file(command)).max();
            let is_folder = file.metadata.is_dir();
            if !estimate.visit(&top) {
                return Next::Stop;
            } else if is_folder && !follows && estimate.is_free(file.path) {
                return Next::Pass;
            } else if is_folder && by_command == Some(true) {
                estimate.remove(file.path);
                return Next::Pass;
            }
            // A folder goes only once it is empty, and then its files tell the loss.
            if !is_folder && (actions.deleted || by_command.is_some()) {
                estimate.remove_entry(file.path, file.metadata);
            }
            Next::Enter
        });
    }
    if by_itself { estimate.finish_deleting() } else { estimate.finish() }
}

/// The names that the command would print, if that can be told.
pub fn listing(args: &[BString], context: &ExecContext) -> Option<Vec<BString>> {
    let expression = Expression::parse(args);
    if expression.commands().next().is_some() || expression.has("-printf -ls -delete") {
        return None;
    }
    let explicit = expression.has("-print -print0");
    let (mut names, mut visited) = (Vec::new(), 0);
    for start in &expression.starts {
        let Target::Real(top) = context.target(start, start.ends_with(b"/")) else { return None };
        walk(&expression, start, Path::to_owned(&top), context, |file, actions| {
            let is_printed =
                if explicit { actions.printed } else { actions.selected != Some(false) };
            if is_printed {
                names.push(file.shown.into());
            }
            visited += 1;
            if visited > MOST_LISTED { Next::Stop } else { Next::Enter }
        });
    }
    (visited <= MOST_LISTED).then_some(names)
}
