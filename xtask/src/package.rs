//! Builds the Debian package with cargo-deb, from the metadata in guard-user/Cargo.toml.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::{Release, cargo, output, root, succeed, target};

const CARGO_DEB: &str = "cargo-deb@3.8.0";
/// The commit of the last release.
const RELEASED: &str = "68d999a";

pub fn run(release: &Release) -> Result<()> {
    let file = build(&release.binary()?, &target().join("debian"), "xz")?;
    println!("{}", file.display());
    Ok(())
}

/// Writes the package into `folder`, and says where it is. `compression` is `xz` or `gzip`.
pub fn build(binary: &Path, folder: &Path, compression: &str) -> Result<PathBuf> {
    let (generated, tools) = (target().join("release/package"), target().join("tools"));
    if generated.exists() {
        fs::remove_dir_all(&generated)?;
    }
    fs::create_dir_all(generated.join("man"))?;
    fs::copy(binary, generated.join("guard-ebpf"))?;
    succeed(Command::new(binary).arg("manual").arg(generated.join("man")))?;
    succeed(Command::new("gzip").arg("-9nr").arg(generated.join("man")))?;
    for shell in ["bash", "zsh", "fish"] {
        fs::write(
            generated.join(shell),
            output(Command::new(binary).args(["completions", shell]))?,
        )?;
    }
    // It returns at once if that version is there.
    succeed(cargo("install --quiet --locked --debug --root").arg(&tools).arg(CARGO_DEB))?;
    fs::create_dir_all(folder)?;
    let mut pack = Command::new(tools.join("bin/cargo-deb"));
    pack.current_dir(root()).args(["-p", "guard-user", "--no-build", "--no-strip", "--locked"]);
    pack.args(["--compress-type", compression, "--output"]).arg(folder);
    Ok(output(&mut pack)?.trim().into())
}

/// Builds the last release from git's history. Returns a folder with its program and its `package` folder.
pub fn build_last_release() -> Result<PathBuf> {
    let folder = target().join(format!("released-{RELEASED}"));
    if folder.join("guard-ebpf").exists() {
        return Ok(folder);
    }
    let source = tempfile::tempdir()?;
    let unpack = format!("git archive {RELEASED} | tar -xC \"$0\"");
    succeed(Command::new("sh").args(["-c", &unpack]).arg(source.path()).current_dir(root()))?;
    let mut install = cargo("install --locked --debug --config profile.dev.opt-level=0 --path");
    succeed(install.arg(source.path().join("guard-user")).arg("--root").arg(&folder))?;
    succeed(
        Command::new("cp").arg("-r").arg(source.path().join("guard-user/package")).arg(&folder),
    )?;
    fs::rename(folder.join("bin/guard-ebpf"), folder.join("guard-ebpf"))?;
    Ok(folder)
}
