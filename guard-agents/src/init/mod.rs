//! Sets up a project or a home folder: the policy file, the agents' instructions, hooks and MCP.

mod agents;
mod block;
mod error;
mod files;
mod guidance;
mod json;

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use guard_policy::{PROJECT_FILE, Person};
use serde_json::Value;

pub use self::agents::{is_installed, is_on_path, is_used_in};
pub use self::error::InitError;
use self::error::Result;
pub use self::files::{FileChange, SetupPlan};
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
        entries: Vec<json::SettingsEntry>,
    },
    ServerTable(String),
}

/// Says where to set which agents up.
pub struct Setup<'a> {
    /// This folder is the project, or the home folder if `global`.
    pub top: &'a Path,
    /// This person's variables can move the agents' folders out of the home folder.
    pub person: &'a Person,
    /// The set-up is for every project of the person's.
    pub global: bool,
    /// These agents get hooks and an MCP server.
    pub agents: &'a [Agent],
    /// An agent starts this program by this name or path.
    pub program: &'a str,
}

impl Setup<'_> {
    /// Works out the changes that add the policy file, the instructions in `guidance`, and the
    /// agents' settings.
    pub fn install(&self, guidance: &str) -> Result<SetupPlan> {
        let mut plan = SetupPlan::new(self.top, !self.global);
        for (name, part) in self.parts(guidance)? {
            plan.edit(&name, |old| part.add(old).map(Some))?;
        }
        Ok(plan)
    }

    /// Works out the changes that take the agents' settings out. The policy file and the
    /// instructions stay unless `everything`.
    pub fn remove(&self, everything: bool) -> Result<SetupPlan> {
        let mut plan = SetupPlan::new(self.top, !self.global);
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
            let files = self.agents.iter().filter_map(|agent| agents::global_instructions(*agent));
            ((".config/guard-ebpf/policy.toml", lines.join("\n")), files.collect())
        } else {
            let present =
                ["CLAUDE.md", "GEMINI.md"].into_iter().filter(|name| self.top.join(name).exists());
            (
                (PROJECT_FILE, POLICY_TEMPLATE.into()),
                ["AGENTS.md"].into_iter().chain(present).collect(),
            )
        };
        let mut parts = vec![(policy.0.to_owned(), Part::Template(policy.1))];
        parts.extend(
            instructions.iter().map(|name| (name.to_string(), Part::Guidance(guidance.into()))),
        );
        for &agent in self.agents {
            parts.push((
                agent.hook_file(self.global).into(),
                agents::hooks(agent, self.program, !self.global)?,
            ));
            parts.push(agents::server(agent, self.program, &|name| self.locate(name), self.global));
        }
        // The guard's own folder is the one that no variable moves.
        for (name, _) in &mut parts[1..] {
            let path = self.locate(name);
            *name = path.strip_prefix(self.top).unwrap_or(&path).display().to_string();
        }
        Ok(parts)
    }

    fn locate(&self, name: &str) -> PathBuf {
        let moved = Some(self.person.locate(name))
            .filter(|path| self.global && *path != self.person.home.join(name));
        moved.unwrap_or_else(|| self.top.join(name))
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
    content.to_str().map_err(InitError::NotUtf8)
}
