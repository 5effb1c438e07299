//! Takes a tool call to the session's phase, which also counts it.

use std::path::Path;

use guard_policy::phase::ToolUse;
use guard_policy::real_path;
use guard_policy::tool_call::Action;
use guard_policy::tool_call::{Objection, ToolJudge};
use guard_protocol::phase::Request;

use super::error::Result;
use super::tools::Tool;

pub fn ask_phase(
    tools: &ToolJudge,
    tool: &Tool,
    cwd: &Path,
    session: &str,
) -> Result<Option<Objection>> {
    let (mut call, mut argv) = (ToolUse::new(&tool.name), vec![tool.name.as_str().into()]);
    for action in &tool.actions {
        let (path, lines) = match action {
            Action::Read(_) => continue,
            Action::Write { path, lines } => (real_path(&tools.locate(path, cwd), true), *lines),
            Action::Delete(path) => (real_path(&tools.locate(path, cwd), false), 0),
            Action::Shell(text) => {
                let forecast = tools.policy.forecast_for(tools.caller, text, cwd, tools.workspace);
                call.foresee(&forecast.unwrap_or_default());
                argv.push(text.as_str().into());
                continue;
            }
        };
        call.edit(&path, lines);
        argv.push(path.as_os_str().as_encoded_bytes().into());
    }
    let decision = Request::Use(call).objection(Some(session))?;
    Ok(decision.map(|decision| Objection { argv, decision }))
}
