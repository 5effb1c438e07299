//! `detach`: ends sessions, with or without a controller.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use crate::cgroup::Name;
use crate::control::{Request, ask_or_act_alone};
use crate::event::{Event, Observer, What};
use crate::kernel::pins::Pins;
use crate::log::Writer;
use crate::session::{Record, Stranded, release};
use crate::text::{inert_path, say};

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
    crate::state::refuse_if_guarded("detach")?;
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
    let released = release(cgroup.as_deref(), |_| true);
    let stranded = Stranded::release_unreadable(cgroup.as_deref(), |_| true)?;
    Stranded::forget_ended()?;
    for freed in &stranded {
        say(&format!("{} is no longer guarded", inert_path(&freed.folder)));
    }
    if Record::all().is_empty() && Stranded::unreadable().is_empty() {
        Pins::all().iter().for_each(Pins::remove);
    }
    let log = Writer::start(crate::config::Config::read().unwrap_or_default().log);
    for record in &released {
        for what in [
            What::Gap { lost: 0, cause: "no controller was running".into() },
            What::Ended { status: record.status },
        ] {
            log.observe(&Event {
                time: jiff::Timestamp::now(),
                session: record.info().into(),
                what,
            });
        }
        say(&format!("{} is no longer guarded", inert_path(&record.cgroup.folder)));
    }
    log.flush(Duration::from_secs(2));
    cgroup
        .filter(|_| released.is_empty() && stranded.is_empty())
        .iter()
        .for_each(|it| say(&format!("{} was not guarded", inert_path(it))));
    Ok(())
}
