//! `guard-ebpf console`

use std::io::{self, IsTerminal, Write};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Result, ensure};
use guard_console::{Console, Links};
use guard_sys::account::Account;
use guard_sys::text::say;
use rustix::process::{DumpableBehavior, geteuid, set_dumpable_behavior};

/// Answer questions, review and undo sessions, and design phases in a browser
#[derive(clap::Args)]
pub struct Args {
    /// Listen on this port of 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the link, and start no browser
    #[arg(long)]
    no_open: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    guard_sys::state::refuse_if_guarded("open the console")?;
    let account = Account::invoking()?;
    ensure!(account.uid == geteuid().as_raw(), "the console runs as you: start it without sudo");
    // No other process of the person's can then read its memory.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let console = Console::listen(args.port.unwrap_or(0), account)?;
    let links = console.links();
    writeln!(io::stdout(), "{}", links.secret())?;
    if io::stdin().is_terminal() {
        say("this link opens the console once. Press Enter for another, or Ctrl-C to end.");
        let links = links.clone();
        std::thread::spawn(move || print_further_links(&links));
    }
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    if has_display && !args.no_open {
        std::thread::spawn(move || open_browser(&links));
    }
    console.serve()?;
    Ok(ExitCode::SUCCESS)
}

fn print_further_links(links: &Links) -> io::Result<()> {
    // In the background, a read from the terminal would stop the process.
    nix::sys::signal::SigSet::from(nix::sys::signal::Signal::SIGTTIN).thread_block()?;
    for line in io::stdin().lines() {
        line?;
        writeln!(io::stdout(), "{}", links.secret())?;
    }
    Ok(())
}

fn open_browser(links: &Links) {
    let mut opener = Command::new("xdg-open");
    opener
        .arg(links.for_browser())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // A browser that this starts must outlive Ctrl-C.
    std::os::unix::process::CommandExt::process_group(&mut opener, 0);
    if !opener.status().is_ok_and(|status| status.success()) {
        say("no browser could be started; open the link yourself");
    }
}
