//! Where each agent keeps its settings, and what `init` puts there.

use std::path::{Path, PathBuf};

use guard_policy::Person;
use serde_json::{Value, json};

use super::Part;
use super::error::Result;
use super::json::{SettingsEntry, SettingsKind};
use crate::hook::Agent;

const NAME: &str = "guard-ebpf";
/// Longer than the hook's own deadline, because an agent runs the tool when its hook times out.
const TIMEOUT_SECONDS: u64 = 2 * crate::hook::DEADLINE.as_secs();

/// Says whether the project holds this agent's settings or instructions.
pub fn is_used_in(agent: Agent, project: &Path) -> bool {
    let signs = match agent {
        Agent::Claude => ".claude CLAUDE.md",
        Agent::Codex => ".codex",
        Agent::Gemini => ".gemini GEMINI.md",
        Agent::Cursor => ".cursor .cursorrules",
        Agent::Antigravity => ".agent .agents",
        Agent::Opencode => ".opencode opencode.json opencode.jsonc",
    };
    signs.split(' ').any(|sign| project.join(sign).exists())
}

/// Says whether the agent has a folder of this person's, or a program on the `PATH`.
pub fn is_installed(agent: Agent, person: &Person) -> bool {
    let (signs, programs) = match agent {
        // Copilot CLI takes its hooks from Claude Code's settings.
        Agent::Claude => (".claude .copilot", "claude copilot"),
        Agent::Codex => (".codex", "codex"),
        // Antigravity has folders in ~/.gemini too.
        Agent::Gemini => (".gemini/settings.json .gemini/tmp", "gemini"),
        Agent::Cursor => (".cursor", "cursor cursor-agent"),
        Agent::Antigravity => (".gemini/antigravity .gemini/antigravity-cli", "antigravity agy"),
        Agent::Opencode => (".config/opencode", "opencode"),
    };
    signs.split(' ').any(|sign| person.locate(sign).exists()) || programs.split(' ').any(is_on_path)
}

/// Says whether a folder on the `PATH` holds this program.
pub fn is_on_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

/// The instructions that the agent reads in every project, below the home folder.
pub fn global_instructions(agent: Agent) -> Option<&'static str> {
    match agent {
        Agent::Claude => Some(".claude/CLAUDE.md"),
        Agent::Codex => Some(".codex/AGENTS.md"),
        Agent::Gemini | Agent::Antigravity => Some(".gemini/GEMINI.md"),
        Agent::Opencode => Some(".config/opencode/AGENTS.md"),
        Agent::Cursor => None,
    }
}

/// A project's hooks are shared with people who may not have the guard, and must let them work.
pub fn hooks(agent: Agent, program: &str, is_shared: bool) -> Result<Part> {
    let quoted = shlex::try_quote(program)?;
    let unless_missing = match agent {
        _ if !is_shared => String::new(),
        Agent::Cursor | Agent::Gemini => {
            format!("command -v {quoted} >/dev/null || exec echo {{}}; ")
        }
        _ => format!("command -v {quoted} >/dev/null || exit 0; "),
    };
    let plain = format!("{unless_missing}{quoted} hook {}", agent.name());
    // These agents run the tool after any failure but status 2, such as a signal.
    let closed = format!("{plain} || exit 2");
    let timeout = if agent == Agent::Gemini { TIMEOUT_SECONDS * 1000 } else { TIMEOUT_SECONDS };
    let handler =
        |command: &str| json!({"type": "command", "command": command, "timeout": timeout});
    let group = |command: &str| json!({"matcher": "*", "hooks": [handler(command)]});
    let cursor = |closed: bool| json!({"command": plain, "timeout": timeout, "failClosed": closed});
    let events = match agent {
        Agent::Claude => vec![
            ("PreToolUse", group(&closed)),
            ("PostToolUse", group(&plain)),
            ("PostToolUseFailure", group(&plain)),
        ],
        Agent::Codex => vec![
            ("PreToolUse", group(&closed)),
            ("PermissionRequest", group(&plain)),
            ("PostToolUse", group(&plain)),
        ],
        Agent::Gemini => vec![("BeforeTool", group(&closed)), ("AfterTool", group(&plain))],
        Agent::Cursor => vec![
            ("beforeShellExecution", cursor(true)),
            ("preToolUse", cursor(true)),
            ("postToolUse", cursor(false)),
        ],
        Agent::Antigravity => {
            vec![("PreToolUse", group(&plain)), ("PreInvocation", handler(&plain))]
        }
        Agent::Opencode => {
            let (usual, own) = (json!(NAME).to_string(), json!(program).to_string());
            return Ok(Part::Whole(include_str!("opencode.js").replace(&usual, &own)));
        }
    };
    let parent = if agent == Agent::Antigravity { NAME } else { "hooks" };
    let entry = |(key, value)| SettingsEntry { parent, key, kind: SettingsKind::Hook, value };
    let base = if agent == Agent::Cursor { json!({"version": 1}) } else { json!({}) };
    Ok(Part::Json { base, entries: events.into_iter().map(entry).collect() })
}

/// The registration of `guard-ebpf mcp`, and its file. `locate` says where a file of some name lies.
pub fn server(
    agent: Agent,
    program: &str,
    locate: &dyn Fn(&str) -> PathBuf,
    global: bool,
) -> (String, Part) {
    let entry = |parent, value: Value| Part::Json {
        base: json!({}),
        entries: vec![SettingsEntry { parent, key: NAME, kind: SettingsKind::Server, value }],
    };
    let file = match (agent, global) {
        (Agent::Claude, false) => ".mcp.json",
        // This file follows Claude Code's folder when a variable moves that.
        (Agent::Claude, true) if locate(".claude") != locate("").join(".claude") => {
            ".claude/.claude.json"
        }
        (Agent::Claude, true) => ".claude.json",
        (Agent::Gemini, _) => ".gemini/settings.json",
        (Agent::Cursor, _) => ".cursor/mcp.json",
        (Agent::Antigravity, false) => ".agents/mcp_config.json",
        (Agent::Antigravity, true) => ".gemini/config/mcp_config.json",
        (Agent::Codex, _) => {
            return (".codex/config.toml".into(), Part::ServerTable(program.into()));
        }
        (Agent::Opencode, _) => {
            let stem = if global { ".config/opencode/opencode" } else { "opencode" };
            let file = Some(format!("{stem}.jsonc")).filter(|file| locate(file).exists());
            let value = json!({"type": "local", "command": [program, "mcp"]});
            return (file.unwrap_or(format!("{stem}.json")), entry("mcp", value));
        }
    };
    (file.into(), entry("mcpServers", json!({"command": program, "args": ["mcp"]})))
}
