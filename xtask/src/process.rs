//! Runs the tools that tasks are made of.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The top of the checkout.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Cargo at the top of the checkout, with `arguments` split at spaces.
pub fn cargo(arguments: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).args(arguments.split_whitespace());
    // `cargo run` sets these for xtask itself. Build scripts that watch them would rerun.
    let describes_xtask =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(describes_xtask) {
            cargo.env_remove(name);
        }
    }
    cargo
}

pub fn succeed(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}

/// Its stdout. Its stderr is shown only if it fails.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {}\n{complaint}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The build of `guard-ebpf` that a task packages or measures.
#[derive(clap::Args)]
pub struct Release {
    /// Take this build of guard-ebpf instead of making a release build
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

impl Release {
    pub fn binary(&self) -> Result<PathBuf> {
        match &self.binary {
            Some(file) => file.canonicalize().with_context(|| file.display().to_string()),
            None => build_binary(true),
        }
    }
}

/// Builds `guard-ebpf` and says where it is.
pub fn build_binary(release: bool) -> Result<PathBuf> {
    // Naming an example selects the features of `cargo test`, so that both share one build.
    let (flag, folder) =
        if release { ("--release", "release") } else { ("--example reports", "debug") };
    succeed(&mut cargo(&format!("build --locked --workspace --bin guard-ebpf {flag}")))?;
    Ok(target().join(folder).join("guard-ebpf"))
}
