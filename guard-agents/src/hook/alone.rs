//! Rules on a tool call where no session is guarding.

use std::path::Path;

use anyhow::Result;
use guard_policy::hook_settings::hook_files;
use guard_policy::load;
use guard_policy::tool_call::{Bench, Finding};
use guard_policy::{Options, Person, Terminal, Verdict};

use super::edits::weakens_hooks;
use super::tools::Tool;
use super::wording::describe;
use super::{Answer, repeats};

pub fn rule_on(tool: &Tool, cwd: &Path, options: &Options, person: &Person) -> Result<Answer> {
    let (policy, workspace) = load(options, person)?;
    let bench = Bench {
        policy: &policy,
        workspace: &workspace,
        caller: &Terminal,
        gated: false,
        hook_files: &hook_files(policy.projects(), &policy.person().home),
        weakens_hooks: &|path| weakens_hooks(path, &tool.input),
    };
    Ok(match bench.judge(&tool.name, &tool.actions, cwd) {
        Finding::Clear => Answer::NoObjection,
        Finding::Trusted => Answer::Trusted,
        Finding::Objection(it) if it.decision.verdict == Verdict::Ask => Answer::Ask(describe(&it)),
        Finding::Objection(it) => {
            let rule = it.decision.rule.as_deref().unwrap_or_default();
            let times = repeats::count(person, options.projects.first().map_or(cwd, |it| it), rule);
            let warning = guard_policy::repeats::warning(times).map(|line| format!("\n{line}"));
            Answer::Deny(describe(&it) + &warning.unwrap_or_default())
        }
    })
}
