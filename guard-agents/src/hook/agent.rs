//! The coding agents that `init` and `hook` know.

/// Names a coding agent. Each has its own format for hooks and settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    /// The agent is Claude Code.
    Claude,
    /// The agent is Codex.
    Codex,
    /// The agent is Gemini CLI.
    Gemini,
    /// The agent is Cursor's.
    Cursor,
    /// The agent is Antigravity's.
    Antigravity,
    /// The agent is opencode.
    Opencode,
}

impl Agent {
    /// The guard knows these agents.
    pub const ALL: [Self; 6] =
        [Self::Claude, Self::Codex, Self::Gemini, Self::Cursor, Self::Antigravity, Self::Opencode];

    /// Returns the name that the command line uses for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Cursor => "cursor",
            Self::Antigravity => "antigravity",
            Self::Opencode => "opencode",
        }
    }

    /// The variable that an editor sets in its agent's terminals, and not in the person's.
    pub(crate) fn terminal_marker(self) -> Option<&'static str> {
        match self {
            Self::Cursor => Some("CURSOR_AGENT"),
            Self::Antigravity => Some("ANTIGRAVITY_AGENT"),
            _ => None,
        }
    }

    /// The variable that tells a hook where the agent was started.
    pub(crate) fn project_variable(self) -> Option<&'static str> {
        match self {
            Self::Claude => Some("CLAUDE_PROJECT_DIR"),
            Self::Gemini => Some("GEMINI_PROJECT_DIR"),
            _ => None,
        }
    }

    /// The file that holds the hooks, below a project or, if `global`, below the home folder.
    pub(crate) fn hook_file(self, global: bool) -> &'static str {
        match (self, global) {
            (Self::Claude, _) => ".claude/settings.json",
            (Self::Codex, _) => ".codex/hooks.json",
            (Self::Gemini, _) => ".gemini/settings.json",
            (Self::Cursor, _) => ".cursor/hooks.json",
            (Self::Antigravity, false) => ".agents/hooks.json",
            (Self::Antigravity, true) => ".gemini/config/hooks.json",
            (Self::Opencode, false) => ".opencode/plugins/guard-ebpf.js",
            (Self::Opencode, true) => ".config/opencode/plugins/guard-ebpf.js",
        }
    }
}

#[cfg(test)]
mod tests {
    use guard_policy::hook_settings::HOOK_FILES;

    use super::*;

    #[test]
    fn every_hook_file_is_guarded() {
        for agent in Agent::ALL {
            for file in [agent.hook_file(false), agent.hook_file(true)] {
                assert!(HOOK_FILES.contains(&file), "{file}");
            }
        }
    }
}
