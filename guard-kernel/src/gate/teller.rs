//! Tells a process why the gate refuses its exec.
//!
//! A write to its stderr can hang on a stalled disk, beyond the reach of SIGKILL. So a thread with a
//! descriptor table of its own does it, which cannot keep the fanotify group open.

use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};

use guard_sys::process::Handle;
use guard_sys::process::streams::write_stderr;
use nix::sched::{CloneFlags, unshare};

/// Further processes are refused without a word.
const MOST_WAITING: usize = 1024;

/// Its thread ends with the last clone.
#[derive(Clone)]
pub struct Teller(SyncSender<(u32, String)>);

impl Teller {
    /// Must come before the gate opens any descriptor.
    pub fn start() -> io::Result<Self> {
        let (sender, messages) = sync_channel::<(u32, String)>(MOST_WAITING);
        let (report, outcome) = sync_channel(1);
        guard_sys::rights::spawn("teller", move || {
            let is_apart = unshare(CloneFlags::CLONE_FILES).map_err(io::Error::from);
            if report.send(is_apart.and_then(|()| close_stderr())).is_err() {
                return;
            }
            for (pid, text) in messages {
                if let Some(stderr) = Handle::open(pid).and_then(|process| process.descriptor(2)) {
                    write_stderr(stderr, &text);
                }
            }
        })?;
        outcome.recv().map_err(io::Error::other)??;
        Ok(Self(sender))
    }

    /// Never waits.
    pub fn tell(&self, pid: u32, why: &str) {
        // The exec is refused all the same.
        let _ =
            self.0.try_send((pid, format!("guard-ebpf: refused this command, because {why}\n")));
    }
}

/// The controller reads the gate's stderr to its end, to learn whether the gate has started.
pub fn close_stderr() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(std::fs::File::create("/dev/null")?)?)
}
