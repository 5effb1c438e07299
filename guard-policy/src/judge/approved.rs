//! Whether a person's earlier approval answers a question.

use bstr::{BString, ByteSlice};

use super::{DEEPEST, Judge};
use crate::bytes::{base_name, read_start};
use crate::context::{ExecContext, Nobody};
use crate::pack::catalog::Catalog;
use crate::pack::grammar::{Arguments, Runs};
use crate::{ApprovedParent, Class, Command, Decision, InheritedTrust, Scope, Verdict};

/// An approval is bound to this much of a script.
const LARGEST_SCRIPT: u64 = 8 << 20;

impl Judge<'_> {
    /// Completes the scope of a question, and allows the command if an approval covers that.
    pub(super) fn unless_approved(
        &self,
        command: &Command,
        context: &ExecContext,
        mut question: Decision,
    ) -> Decision {
        for script in self.scripts_of(command, context) {
            question.scope.add_script(&script);
        }
        let (args, scope) = (command.argv.get(1..).unwrap_or_default(), &question.scope);
        let stands =
            self.policy.approvals.iter().any(|approval| {
                command.names.iter().any(|name| approval.covers(name, args, scope))
            });
        let why = if stands {
            "A person has approved this command for good."
        } else if self.approvals_above(context).iter().any(|parent| is_part_of(scope, parent)) {
            "A person has approved the command that started this one."
        } else {
            return question;
        };
        Decision {
            covers_children: true,
            effects: question.effects.clone(),
            answered: Some(Box::new(question)),
            ..Decision::by("approved", Verdict::Allow, why)
        }
    }

    fn approvals_above(&self, context: &ExecContext) -> Vec<ApprovedParent> {
        if let Some(recorded) = &self.approved_parents {
            return recorded.clone();
        }
        if context.caller.inherited_trust() != InheritedTrust::Approved {
            return Vec::new();
        }
        let as_approved = |(distance, parent): (usize, &Command)| {
            let judge = Judge::new(self.policy, self.workspace);
            let decision = judge.decide(parent, &ExecContext::new(&Nobody, &parent.cwd, false));
            let scope = decision.answered.map_or(decision.scope, |question| question.scope);
            ApprovedParent { scope, is_direct: distance == 0 }
        };
        context.caller.parents().iter().enumerate().map(as_approved).collect()
    }

    /// The contents of the scripts that a command names, also behind launchers, if a session could
    /// have changed them.
    fn scripts_of(&self, command: &Command, context: &ExecContext) -> Vec<Vec<u8>> {
        let read = |word: &[u8]| {
            let path = context.target(word, true).real()?;
            let is_writable = matches!(
                self.workspace.class(&path),
                Class::Project | Class::Disposable | Class::ToolState
            );
            is_writable.then(|| read_start(&path, LARGEST_SCRIPT).ok())?
        };
        let mut scripts = Vec::new();
        let Some((first, rest)) = command.argv.split_first() else { return scripts };
        let (mut program, mut args): (&[u8], &[BString]) = (first, rest);
        for _ in 0..DEEPEST {
            if program.contains_str("/") {
                scripts.extend(read(program).filter(|content| content.starts_with(b"#!")));
            }
            let Some(tool) = self.policy.catalog.tool(base_name(program)) else { break };
            let tool = match tool.alias.as_deref() {
                Some([other]) => self.policy.catalog.tool(other.as_bytes()).unwrap_or(tool),
                _ => tool,
            };
            let arguments = Arguments::read(&tool.grammar, args);
            let (Some(launcher), Some((word, at))) = (arguments.launcher(), arguments.launched)
            else {
                break;
            };
            match launcher.runs {
                Some(Runs::Wrapped | Runs::Tool) => {
                    (program, args) = (word, args.get(at..).unwrap_or_default());
                }
                Some(Runs::Shell | Runs::Script) => {
                    scripts.extend(read(word));
                    break;
                }
                _ => break,
            }
        }
        scripts
    }
}

/// Whether a question only repeats what the person was asked about a parent. That is so for the
/// same rule with the same arguments, as behind `npx`. Within a built-in pack it is also so for the
/// approved program's own steps, and for the very files that the person was shown.
fn is_part_of(question: &Scope, parent: &ApprovedParent) -> bool {
    let (approved, packs) = (&parent.scope, question.packs());
    let is_same_pack =
        packs.is_subset(&approved.packs()) && packs.iter().all(|pack| Catalog::is_built_in(pack));
    approved.covers_harm(question)
        && (approved.covers_rules(question)
            || is_same_pack && (parent.is_direct || question.names_its_losses()))
}
