//! What a check is given.

use std::cell::RefCell;

use bstr::BString;

use crate::context::ExecContext;
use crate::pack::grammar::Arguments;
use crate::workspace::LedgerView;
use crate::{Effect, Forecast, Policy, Workspace};

/// One program with its arguments read, as a check sees it.
pub struct RuleInput<'a> {
    pub policy: &'a Policy,
    pub workspace: &'a Workspace,
    /// Tells the sessions' work from the person's.
    pub ledger: &'a LedgerView<'a>,
    /// The earlier steps of the same shell text. At the gate there are none.
    pub forecast: &'a RefCell<Forecast>,
    /// Tells whether a person has let, or will be asked to let, a command change the machine.
    /// That takes a verdict on its parents, so it is only worked out on demand.
    pub is_unfenced: &'a dyn Fn(&ExecContext) -> bool,
    pub context: &'a ExecContext<'a>,
    pub program: &'a str,
    pub args: &'a [BString],
    pub arguments: &'a Arguments<'a>,
    pub effects: &'a RefCell<Vec<Effect>>,
}

impl<'a> RuleInput<'a> {
    /// The operands that are not part of a subcommand's name.
    pub fn operands(&self) -> Vec<&'a [u8]> {
        self.arguments
            .words(self.arguments.syntax.last().map_or(0, |syntax| syntax.subcommand.len()))
    }

    /// The files that it works on, without the script or pattern that stands first.
    pub fn files(&self) -> Vec<&'a [u8]> {
        if self.program == "dd" {
            return self.args.iter().filter_map(|word| word.strip_prefix(b"if=")).collect();
        }
        let is_given = ["e", "f"].iter().any(|name| self.arguments.has(name));
        let has_script = matches!(self.program, "sed" | "awk" | "grep" | "rg" | "ag") && !is_given;
        self.arguments.words(has_script.into())
    }

    pub fn effect(&self, effect: Effect) {
        self.effects.borrow_mut().push(effect);
    }
}
