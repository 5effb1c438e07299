//! Lints and builds the console's page, and tests it in Chromium against a controller in a guest.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::guest::Job;
use crate::process::{build_binary, root, succeed, target};

const ASSETS: [&str; 3] = ["console.js", "console.css", "console-licences.txt"];

#[derive(Default, clap::Args)]
pub struct BrowserArgs {
    /// Also replace docs/console.png
    #[arg(long)]
    screenshot: bool,
    /// Further arguments for Playwright, such as --grep TEXT
    #[arg(last = true)]
    playwright: Vec<String>,
}

fn in_web(program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root().join("guard-console/web")).args(arguments.split_whitespace());
    command
}

fn install() -> Result<()> {
    let changed = |file: &str| root().join("guard-console/web").join(file).metadata()?.modified();
    if changed("node_modules/.package-lock.json").ok() >= Some(changed("package-lock.json")?) {
        return Ok(());
    }
    succeed(&mut in_web("npm", "ci --loglevel error --ignore-scripts --no-audit --no-fund"))
}

/// Rebuilds the assets that the binary embeds.
pub fn build() -> Result<()> {
    install()?;
    succeed(&mut in_web("npm", "run --silent build"))
}

/// Fails also if the assets are not what the source builds.
pub fn lint() -> Result<()> {
    install()?;
    succeed(&mut in_web("npm", "run --silent lint"))?;
    let fresh = target().join("console-assets");
    succeed(in_web("node", "build.js").arg(&fresh))?;
    for name in ASSETS {
        let kept = fs::read(root().join("guard-console/assets").join(name))?;
        ensure!(kept == fs::read(fresh.join(name))?, "{name} is stale: run `cargo xtask console`");
    }
    Ok(())
}

/// Returns a port of this machine's loopback that was free just now.
pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub fn test(args: &BrowserArgs) -> Result<()> {
    install()?;
    let (job, port) = (Job::new(&build_binary(false)?)?, free_port()?);
    let folder = target().join("browser");
    fs::create_dir_all(&folder)?;
    // The path of a socket must be short, and this one gives a shell in the guest.
    let private = tempfile::tempdir()?;
    let serial = private.path().join("guest");
    let mut vm = job.boot("6.12", "console", &format!("PORT={port}; . $TESTS/guest/obey.sh"))?;
    let mut guest = vm.env("FORWARD", port.to_string()).env("SERIAL", &serial).spawn()?;
    let tested = succeed(Command::new(target().join("debug/examples/reports")).arg(&folder))
        .and_then(|()| {
            let mut playwright = in_web("npx", "playwright test");
            playwright.env("PORT", port.to_string()).env("SERIAL", &serial).env("FOLDER", &folder);
            succeed(playwright.args(&args.playwright))
        });
    succeed(Command::new("kill").arg(guest.id().to_string()))?;
    guest.wait()?;
    tested?;
    if args.screenshot {
        fs::copy(folder.join("editor-light.png"), root().join("docs/console.png"))?;
    }
    Ok(())
}
