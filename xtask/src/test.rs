//! Everything that a change must pass, cheapest first.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::process::{cargo, root, succeed};
use crate::{console, guest, kernel};

pub fn run() -> Result<()> {
    // Installing waits for the network, and the lints need nothing that it brings.
    let mut install = Command::new(root().join(".ci/install")).spawn()?;
    let linted = lint();
    ensure!(install.wait()?.success(), ".ci/install failed");
    linted?;
    step("the console's page", console::lint)?;
    step("the kernel programs", || {
        kernel::run(&kernel::Args { check: true })?;
        succeed(kernel::cargo_for_bpf("clippy --locked").args(["--", "-D", "warnings"]))
    })?;
    step("tests on this machine", || succeed(&mut cargo("test --locked --workspace")))?;
    step("tests in a browser", || console::test(&console::BrowserArgs::default()))?;
    step("tests in guests", || guest::run(&guest::Args::default()))
}

fn lint() -> Result<()> {
    step("formatting", || {
        succeed(&mut cargo("fmt --all --check"))?;
        succeed(cargo("fmt --check").current_dir(root().join("guard-ebpf")))
    })?;
    step("lints", || {
        succeed(&mut cargo("clippy --locked --workspace --all-targets -- -D warnings"))?;
        succeed(&mut cargo("check --locked --workspace"))
    })
}

fn step(name: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let began = Instant::now();
    work()?;
    println!("=== {name}: passed in {} s", began.elapsed().as_secs());
    Ok(())
}
