//! Sets up a project or a home folder: the policy file, the agents' instructions, hooks and MCP.

mod agents;
mod block;
mod files;
mod guidance;
mod json;

use std::path::Path;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use guard_policy::PROJECT_FILE;
use serde_json::Value;

pub use self::agents::{is_installed, is_on_path, is_used_in};
pub use self::files::{Change, Plan};
pub use self::guidance::guidance;
use crate::hook::Agent;

const POLICY_TEMPLATE: &str = include_str!("policy.toml");

/// What is ours in one file.
enum Part {
    /// The person's to edit from the start.
    Template(String),
    Whole(String),
    Guidance(String),
    Json {
        base: Value,
        entries: Vec<json::Entry>,
    },
    ServerTable(String),
}

pub struct Setup<'a> {
    /// The project, or the home folder if `global`.
    pub top: &'a Path,
    pub global: bool,
    pub agents: &'a [Agent],
    /// How an agent starts this program.
    pub program: &'a str,
}

impl Setup<'_> {
    pub fn install(&self, guidance: &str) -> Result<Plan> {
        let mut plan = Plan::new(self.top, !self.global);
        for (name, part) in self.parts(guidance)? {
            plan.edit(&name, |old| part.add(old).map(Some))?;
        }
        Ok(plan)
    }

    /// Leaves the policy file and the instructions unless `everything`.
    pub fn remove(&self, everything: bool) -> Result<Plan> {
        let mut plan = Plan::new(self.top, !self.global);
        for (name, part) in self.parts("")? {
            if everything || !matches!(part, Part::Template(_) | Part::Guidance(_)) {
                plan.edit(&name, |old| old.map_or(Ok(None), |old| part.remove(old)))?;
            }
        }
        Ok(plan)
    }

    fn parts(&self, guidance: &str) -> Result<Vec<(String, Part)>> {
        let (policy, instructions): (_, Vec<&str>) = if self.global {
            let template = POLICY_TEMPLATE.lines().skip_while(|line| !line.starts_with("version"));
            let heading = "# Your policy for guard-ebpf in every project.";
            let lines: Vec<&str> = [heading].into_iter().chain(template).chain([""]).collect();
            let files = self.agents.iter().filter_map(|it| agents::global_instructions(*it));
            ((".config/guard-ebpf/policy.toml", lines.join("\n")), files.collect())
        } else {
            let present =
                ["CLAUDE.md", "GEMINI.md"].into_iter().filter(|it| self.top.join(it).exists());
            (
                (PROJECT_FILE, POLICY_TEMPLATE.into()),
                ["AGENTS.md"].into_iter().chain(present).collect(),
            )
        };
        let mut parts = vec![(policy.0.to_owned(), Part::Template(policy.1))];
        parts.extend(
            instructions.iter().map(|it| (it.to_string(), Part::Guidance(guidance.into()))),
        );
        for &agent in self.agents {
            parts.push((agent.hook_file(self.global).into(), agents::hooks(agent, self.program)?));
            parts.push(agents::server(agent, self.program, self.top, self.global));
        }
        Ok(parts)
    }
}

impl Part {
    fn add(&self, old: Option<&[u8]>) -> Result<Vec<u8>> {
        let content = old.unwrap_or_default();
        match self {
            Self::Template(text) => Ok(old.unwrap_or(text.as_bytes()).to_vec()),
            Self::Whole(text) if same_lines(content, text) => Ok(content.to_vec()),
            Self::Whole(text) => Ok(text.clone().into()),
            Self::Guidance(text) => block::set_guidance(content, text),
            Self::Json { base, entries } => Ok(json::add(utf8(content)?, base, entries)?.into()),
            Self::ServerTable(program) => block::add_server_table(utf8(content)?, program),
        }
    }

    fn remove(&self, old: &[u8]) -> Result<Option<Vec<u8>>> {
        let unless_emptied = |left: Vec<u8>| (left == old || !left.is_empty()).then_some(left);
        Ok(match self {
            Self::Template(text) => (!same_lines(old, text)).then(|| old.to_vec()),
            Self::Whole(_) => None,
            Self::Guidance(_) => unless_emptied(block::remove_guidance(old)?),
            Self::Json { .. } if !old.contains_str("guard-ebpf") => Some(old.to_vec()),
            Self::Json { base, entries } => json::remove(utf8(old)?, base, entries)?.map(Vec::from),
            Self::ServerTable(_) => unless_emptied(block::remove_server_table(old)),
        })
    }
}

/// A checkout may have changed the line endings.
fn same_lines(content: &[u8], text: &str) -> bool {
    content.lines().eq(text.as_bytes().lines())
}

fn utf8(content: &[u8]) -> Result<&str> {
    content.to_str().context("it is not UTF-8 text: save it as UTF-8")
}
