//! Installs the real agents that guests run against a scripted model.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::{succeed, target};

/// The README names these versions.
const ALWAYS: [&str; 1] = ["@openai/codex@0.177.3"];
const THOROUGH: [&str; 5] = [
    "@anthropic-ai/claude-code@2.1.358",
    "@google/gemini-cli@0.72.0",
    "opencode-ai@1.19.5",
    "@github/copilot@1.0.102",
    "lint-staged@16.4.0",
];
/// These put the program for this platform in its place. No other package's script is run.
const INSTALL_SCRIPTS: [&str; 2] =
    ["@anthropic-ai/claude-code/install.cjs", "opencode-ai/postinstall.mjs"];

/// Returns the folder that holds their `node_modules`.
pub fn install(thorough: bool) -> Result<PathBuf> {
    let folder = target().join("agents");
    let mut npm = Command::new("npm");
    npm.args(["install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]);
    npm.arg(&folder).args(ALWAYS);
    if !thorough {
        return succeed(&mut npm).map(|()| folder);
    }
    succeed(npm.args(THOROUGH))?;
    for script in INSTALL_SCRIPTS {
        succeed(Command::new("node").arg(folder.join("node_modules").join(script)))?;
    }
    Ok(folder)
}
