//! `detach`: ends sessions, with or without a controller.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use guard_protocol::{Request, ask_or_act_alone};
use guard_sys::cgroup::Name;
use guard_sys::text::{inert_path, say};

/// Stop guarding a cgroup, and leave its processes running
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// A name under the cgroup v2 root, a path, or a systemd unit
    #[arg(long, value_name = "NAME")]
    cgroup: Option<PathBuf>,
    /// All of your sessions; for root, everyone's
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    guard_sys::state::refuse_if_guarded("detach")?;
    detach(args.cgroup.map(|name| Name::parse(&name)?.folder()).transpose()?)?;
    Ok(ExitCode::SUCCESS)
}

pub fn detach(cgroup: Option<PathBuf>) -> Result<()> {
    let request = Request::Detach { cgroup: cgroup.clone() };
    ask_or_act_alone(
        |mut client| client.call(&request).map(|_| client.await_close()),
        || clear_up(cgroup),
    )
}

fn clear_up(cgroup: Option<PathBuf>) -> Result<()> {
    let freed = guard_daemon::offline::detach(cgroup.as_deref())?;
    for cgroup in &freed {
        say(&format!("{} is no longer guarded", inert_path(&cgroup.folder)));
    }
    if let Some(folder) = cgroup.filter(|_| freed.is_empty()) {
        say(&format!("{} was not guarded", inert_path(&folder)));
    }
    Ok(())
}
