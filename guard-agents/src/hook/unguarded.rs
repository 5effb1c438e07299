//! Rules on a tool call where no session is guarding.

use std::path::{Path, PathBuf};

use guard_policy::hook_settings::hook_files;
use guard_policy::load;
use guard_policy::tool_call::{Finding, ToolJudge};
use guard_policy::{Options, Person, Terminal, Verdict};

use super::edits::weakens_hooks;
use super::error::Result;
use super::tools::Tool;
use super::wording::describe;
use super::{Answer, repeats};

pub fn rule_on(tool: &Tool, cwd: &Path, options: &Options, person: &Person) -> Result<Answer> {
    let (policy, workspace) = load(options, person)?;
    let tools = ToolJudge {
        policy: &policy,
        workspace: &workspace,
        caller: &Terminal,
        gated: false,
        hook_files: &hook_files(policy.projects(), policy.person()),
        weakens_hooks: &|path| weakens_hooks(path, &tool.input),
    };
    Ok(match tools.judge(&tool.name, &tool.actions, cwd) {
        Finding::Clear => Answer::NoObjection,
        Finding::Trusted => Answer::Trusted,
        Finding::Objection(objection) if objection.decision.verdict == Verdict::Ask => {
            Answer::Ask(describe(&objection))
        }
        Finding::Objection(objection) => {
            let rule = objection.decision.rule.as_deref().unwrap_or_default();
            let times = repeats::count(
                person,
                options.projects.first().map_or(cwd, PathBuf::as_path),
                rule,
            );
            let warning = guard_policy::repeats::warning(times).map(|line| format!("\n{line}"));
            Answer::Deny(describe(&objection) + &warning.unwrap_or_default())
        }
    })
}
