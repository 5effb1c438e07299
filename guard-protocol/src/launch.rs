//! What a command does where the service is not running: start a controller, or do without.

use std::fs::{File, TryLockError};
use std::time::Duration;

use guard_sys::process::launch::start_helper;
use guard_sys::state;

use crate::{Client, Error};

/// What a controller prints once it listens, or finds that another does.
pub const READY: &str = "ready";
const TRIES: u32 = 600;
const PAUSE: Duration = Duration::from_millis(100);

/// Connects to the controller. If none runs, root starts one.
pub fn ensure_controller() -> Result<Client, Error> {
    for _ in 0..TRIES {
        if let Some(client) = Client::find() {
            return Ok(client);
        }
        if !rustix::process::geteuid().is_root() {
            return Client::find_after_restart().ok_or(Error::NeedsRoot);
        }
        launch()?;
        if let Some(client) = Client::find() {
            return Ok(client);
        }
        std::thread::sleep(PAUSE);
    }
    Err(Error::Silent)
}

/// Takes the lock, if it is free. Its holder is the only one to manage sessions and stored questions.
pub fn try_lock() -> Result<Option<File>, Error> {
    let lock = state::runtime_file("lock")?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => {
            Err(guard_sys::Error::of_file("lock", state::RUNTIME.as_ref())(cause).into())
        }
    }
}

/// Asks the controller. Without one, root does the work itself, and no controller starts meanwhile.
pub fn ask_or_act_alone<T, E: From<Error>>(
    ask: impl Fn(Client) -> Result<T, Error>,
    alone: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    loop {
        match Client::find().map(&ask) {
            None | Some(Err(Error::Gone)) => {}
            Some(answer) => return Ok(answer?),
        }
        if !rustix::process::geteuid().is_root() {
            return Err(Error::NeedsRoot.into());
        }
        if let Some(_lock) = try_lock()? {
            return alone();
        }
        std::thread::sleep(PAUSE);
    }
}

fn launch() -> Result<(), Error> {
    let said = start_helper(&["daemon", "--on-demand"]).map_err(Error::Launch)?;
    match said.lines().last() {
        Some(READY) => Ok(()),
        Some(_) => Err(Error::FailedToStart(said.trim().trim_start_matches("guard-ebpf: ").into())),
        None => Err(Error::FailedToStart("the controller was killed at its start".into())),
    }
}
