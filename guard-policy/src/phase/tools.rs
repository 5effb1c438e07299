//! The names of agents' tools.

use super::vocabulary::VOCABULARY;
use crate::bytes::wildcard;

const OWN_TOOLS: [&str; 4] = ["get_state", "transition", "check_command", "recent_refusals"];

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tools {
    /// `None` for every tool.
    pub allow: Option<Vec<String>>,
    /// Wins over `allow`.
    pub deny: Vec<String>,
}

impl Tools {
    pub fn permits(&self, tool: &str) -> bool {
        let names = names_of(tool);
        let is_listed = |list: &Vec<String>| {
            let mut patterns = list.iter().flat_map(|pattern| meanings_of(pattern));
            patterns.any(|meaning| {
                names.iter().any(|name| wildcard(meaning.as_bytes(), name.as_bytes()))
            })
        };
        is_own(tool) || !is_listed(&self.deny) && self.allow.as_ref().is_none_or(is_listed)
    }

    /// A shell is no editing tool, although it can edit.
    pub fn permits_editing(&self) -> bool {
        ["Edit", "Write", "MultiEdit", "NotebookEdit"].into_iter().any(|tool| self.permits(tool))
    }
}

/// The tool's own name and those that it stands for, in lower case.
fn names_of(tool: &str) -> Vec<String> {
    let is_alias =
        |aliases: &[String]| aliases.iter().any(|alias| alias.eq_ignore_ascii_case(tool));
    let common = VOCABULARY.tools.iter().filter(|(_, aliases)| is_alias(aliases));
    common.map(|(name, _)| name.as_str()).chain([tool]).map(str::to_lowercase).collect()
}

/// Hooks translate other agents' names, so a definition's are translated too. `NotebookEdit`
/// stays as narrow as it is.
fn meanings_of(pattern: &str) -> Vec<String> {
    if pattern.starts_with(char::is_lowercase) {
        names_of(pattern)
    } else {
        vec![pattern.to_lowercase()]
    }
}

/// Each agent puts the server's name before an MCP tool's in its own way, or not at all.
/// Claude Code needs `ToolSearch` to load them.
pub fn is_own(tool: &str) -> bool {
    let is_ours = |server: &str| {
        let letters: String =
            server.chars().filter(|character| character.is_alphanumeric()).collect();
        matches!(letters.to_lowercase().trim_start_matches("mcp"), "" | "guardebpf")
    };
    tool == "ToolSearch" || OWN_TOOLS.iter().any(|own| tool.strip_suffix(own).is_some_and(is_ours))
}
