//! Tells a person that something waits for them, on their desktop and through their own command.

use std::io;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use guard_sys::account::Account;
use guard_sys::process::launch::{runtime_folder, start_as};
use guard_sys::process::{Handle, is_ready};
use guard_sys::rights;
use rustix::event::PollFlags;

use crate::host::Notification;

/// Further notifications are dropped. Their questions are still in `pending`.
const MOST_WAITING: usize = 16;
const TIME_LIMIT: Duration = Duration::from_secs(10);
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub struct Notifier(SyncSender<Notification>);

impl Notifier {
    pub fn start() -> io::Result<Self> {
        let (sender, notifications) = sync_channel(MOST_WAITING);
        rights::spawn("notifier", move || {
            for notification in notifications {
                deliver(notification);
            }
        })?;
        Ok(Self(sender))
    }

    pub fn send(&self, notification: Notification) {
        if self.0.try_send(notification).is_err() {
            log::debug!("a notification is dropped, because many others wait");
        }
    }
}

fn deliver(Notification { account, command, title, body }: Notification) {
    if runtime_folder(&account).is_some_and(|folder| folder.join("bus").exists()) {
        // A notification's body is markup.
        let body = body
            .replace('\\', r"\\")
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        if let Err(error) =
            run(&account, &["notify-send", "--app-name=guard-ebpf", "--", &title, &body])
        {
            log::debug!("notify-send failed: {error}");
        }
    }
    if let Some(command) = command {
        let words: Vec<&str> = command.iter().chain([&title, &body]).map(String::as_str).collect();
        if let Err(error) = run(&account, &words) {
            log::warn!("the notify command failed: {error}");
        }
    }
}

fn run(account: &Account, words: &[&str]) -> io::Result<()> {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir("/");
    command.env_clear().env("PATH", PATH).env("HOME", &account.home).env("USER", &account.name);
    if let Some(folder) = runtime_folder(account) {
        command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/bus", folder.display()));
        command.env("XDG_RUNTIME_DIR", folder);
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = start_as(&mut command, account, || Ok(()))?;
    let ends_in_time = |process: Handle| is_ready(process.as_fd(), PollFlags::IN, TIME_LIMIT);
    if !Handle::open(child.id()).is_some_and(ends_in_time) {
        child.kill()?;
    }
    match child.wait()? {
        status if status.success() => Ok(()),
        status => Err(io::Error::other(status.to_string())),
    }
}
