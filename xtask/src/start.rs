//! Builds the guard and starts it, here or in a throwaway guest.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::process::{build_binary, root, succeed};
use crate::{console, guest};

#[derive(clap::Args)]
pub struct Args {
    /// Show real refusals in a throwaway guest, and leave this machine's kernel alone
    #[arg(long)]
    guest: bool,
    /// Show the web console with a session in that guest, on a port of this machine's loopback
    #[arg(long, requires = "guest")]
    console: bool,
    /// Further flags for `attach`, such as --project DIR
    #[arg(last = true, conflicts_with = "guest")]
    flags: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    if args.guest {
        succeed(Command::new(root().join(".ci/install")).arg("demo"))?;
        if args.console {
            return show_console();
        }
        return guest::run(&guest::Args {
            script: Some(root().join("tests/guest/demo.sh")),
            ..Default::default()
        });
    }
    let launcher =
        if std::env::var_os("USER").is_some_and(|user| user == "root") { "env" } else { "sudo" };
    let mut attach = Command::new(launcher);
    Err(attach
        .arg(build_binary(true)?)
        .args(["attach", "--cgroup", "agent"])
        .args(&args.flags)
        .exec()
        .into())
}

fn show_console() -> Result<()> {
    let (mut job, port) = (guest::Job::new(&build_binary(false)?)?, console::free_port()?);
    job.time_limit = Duration::from_hours(8);
    let mut vm =
        job.boot("6.12", "demo", &format!("PORT={port}; . $TESTS/guest/console_demo.sh"))?;
    succeed(vm.env("FORWARD", port.to_string()))
}
