//! The words of a command that an exception is about.

use bstr::ByteSlice;

use crate::checks::RuleInput;
use crate::context::Site;
use crate::pack::Rule;
use crate::{Exception, Scope};

/// Whether the policy lifts the rule. A command in a container or on another machine is another
/// matter than the same one here, so there only the whole command line counts.
pub(super) fn lifts(rule: &Rule, input: &RuleInput) -> bool {
    let lifts = |program, args| input.policy.exceptions.lift(&rule.pack, &rule.id, program, args);
    input.context.site == Site::Here && lifts(input.program.as_bytes(), input.args)
        || input.context.typed.split_first().is_some_and(|(program, args)| lifts(program, args))
}

/// Returns the narrowest exception. None fits if the harm comes in on stdin, since the words of
/// `sh` or `psql` are the same whatever is fed to them.
pub(super) fn offer(rule: &Rule, input: &RuleInput, scope: &Scope) -> Option<Exception> {
    let (context, caller) = (input.context, input.context.caller);
    if rule.check.is_some() && !caller.upstream().is_empty()
        || scope.depends_on_content() && caller.input().is_some_and(|text| !text.is_empty())
    {
        return None;
    }
    if context.site == Site::Here {
        return Exception::narrowest(&rule.id, input.program, input.args);
    }
    let (launcher, args) = context.typed.split_first()?;
    args.iter().find(|word| word.contains_str(input.program))?;
    Exception::narrowest(&rule.id, launcher.to_str().ok()?, args)
}
