//! What a command does where the service is not running: start a controller, or do without.

use std::fs::{File, TryLockError};
use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::Client;

/// What a controller prints once it listens, or finds that another does.
pub const READY: &str = "ready";
pub const NEEDS_ROOT: &str = "the guard's service is not running, so this needs root: use sudo";
const TRIES: u32 = 600;
const PAUSE: Duration = Duration::from_millis(100);

pub fn ensure_controller() -> Result<Client> {
    for _ in 0..TRIES {
        if let Some(client) = Client::find() {
            return Ok(client);
        }
        ensure!(rustix::process::geteuid().is_root(), NEEDS_ROOT);
        launch()?;
        if let Some(client) = Client::find() {
            return Ok(client);
        }
        std::thread::sleep(PAUSE);
    }
    bail!("a controller is running but does not answer")
}

/// Whoever holds it is the only one to manage sessions and stored questions.
pub fn try_lock() -> Result<Option<File>> {
    let lock = crate::state::runtime_file("lock")?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        outcome => Ok(outcome.map(|()| Some(lock))?),
    }
}

fn launch() -> Result<()> {
    // The link still works after an upgrade has replaced the file.
    let program = std::env::current_exe().ok().filter(|it| it.exists());
    let mut controller = Command::new(program.unwrap_or("/proc/self/exe".into()))
        .args(["daemon", "--on-demand"])
        .current_dir("/")
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start the controller")?;
    let mut said = String::new();
    controller.stderr.take().context("the controller has no stderr")?.read_to_string(&mut said)?;
    // The controller has left this process behind.
    controller.wait()?;
    if said.lines().last() != Some(READY) {
        ensure!(!said.is_empty(), "the controller was killed at its start");
        bail!("{}", said.trim().trim_start_matches("guard-ebpf: "));
    }
    Ok(())
}

/// Asks the controller. Without one, root does the work itself, and no controller starts meanwhile.
pub fn ask_or_act_alone<T>(
    ask: impl Fn(Client) -> Result<T>,
    alone: impl FnOnce() -> Result<T>,
) -> Result<T> {
    loop {
        match Client::find().map(&ask) {
            Some(Err(error)) if Client::was_gone(&error) => {}
            Some(answer) => return answer,
            None => {}
        }
        ensure!(rustix::process::geteuid().is_root(), NEEDS_ROOT);
        if let Some(_lock) = try_lock()? {
            return alone();
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
