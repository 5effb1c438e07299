//! One exec that is being held, and the ways to end its wait.

use std::fs::File;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use bstr::BString;
use guard_common::exec::Note;
use guard_common::session::Process;
use guard_kernel::events::Subject;
use guard_kernel::gate::{Answer, Ticket, token};
use guard_policy::program::{Invocation, Program};
use guard_sys::process::memory::Memory;
use guard_sys::process::streams::pipe_of;
use guard_sys::process::{self, Handle};
use guard_sys::rights::as_root;
use rustix::process::Signal;

use crate::host::Host;

/// An exec that has no verdict yet. Dropping it refuses the exec.
pub struct Attempt {
    /// The process as it was before.
    pub subject: Subject,
    /// The id that the command will have.
    pub command: u64,
    pub thread: u32,
    /// The inodes of stdin and stdout, where they are pipes.
    pub pipes: [u64; 2],
    hold: Hold,
}

enum Hold {
    /// It waits at the gate, inside `execve`, where its parent cannot tell.
    Waiting { ticket: Ticket, note: Note, program: OwnedFd },
    /// It has passed the gate, and is stopped before the new program's first instruction.
    Stopped(Stopped),
}

/// A stopped process, which is killed unless it is let run.
struct Stopped {
    process: Handle,
    /// The kernel's own id for it.
    key: u32,
    last_signal: Signal,
}

impl Drop for Stopped {
    fn drop(&mut self) {
        self.process.signal(self.last_signal);
    }
}

impl Attempt {
    pub fn waiting(ticket: Ticket, thread: u32, note: Note, program: OwnedFd) -> Self {
        let Note { before, command, pid, parent_pid, uid, pipes, .. } = note;
        let subject = Subject { process: before, pid, parent_pid, uid };
        Self { subject, command, thread, pipes, hold: Hold::Waiting { ticket, note, program } }
    }

    /// Returns `None` if the process has ended.
    pub fn stopped(
        host: &dyn Host,
        subject: Subject,
        command: u64,
        pipes: [u64; 2],
        key: u32,
    ) -> Option<Self> {
        let process = Handle::open(subject.pid)?;
        // Its entry goes when it ends, so with the entry there the pid is still its own.
        host.tables().processes.get(key).filter(|entry| entry.command == command)?;
        let hold = Hold::Stopped(Stopped { process, key, last_signal: Signal::KILL });
        Some(Self { subject, command, thread: subject.pid, pipes, hold })
    }

    /// For an exec that an earlier controller's programs have stopped.
    pub fn left_stopped(host: &dyn Host, key: u32, held: Process) -> Option<Self> {
        let pid = held.tool;
        let (parent_pid, uid) = (process::parent(pid)?, process::uid(pid)?);
        let subject = Subject { process: Process { command: 0, ..held }, pid, parent_pid, uid };
        Self::stopped(host, subject, held.command, [pipe_of(pid, 0), pipe_of(pid, 1)], key)
    }

    /// What it would start. Returns `None` if the process is gone, or its arguments cannot be read.
    pub fn invocation(&self) -> Option<Invocation> {
        match &self.hold {
            Hold::Waiting { note, program, .. } => {
                let mut memory = Memory::of(self.thread, note.pointer_bytes);
                let (argv, called) = (memory.texts(note.argv)?, memory.text(note.filename));
                Some(Invocation { program: Program::read(program)?, called, argv })
            }
            Hold::Stopped(Stopped { process, .. }) => {
                await_stop(process)?;
                let folder = process::folder(process.pid);
                let argv = process::read_words(process.pid, "cmdline")?;
                // The user opens it, because a FUSE mount is closed to root.
                let program = match File::open(folder.join("exe")).ok().and_then(Program::read) {
                    Some(program) => program,
                    None => Program::named(folder.join("exe").read_link().ok()?),
                };
                let name = std::fs::read(folder.join("comm")).ok()?;
                Some(Invocation { program, called: Some(name.trim_ascii_end().into()), argv })
            }
        }
    }

    pub fn environment(&self) -> Vec<BString> {
        let read = match &self.hold {
            Hold::Waiting { note, .. } => {
                Memory::of(self.thread, note.pointer_bytes).texts(note.envp)
            }
            Hold::Stopped(_) => process::read_words(self.subject.pid, "environ"),
        };
        read.unwrap_or_default()
    }

    /// Overwrites these parts of a stopped program's environment with zeros. Returns whether it could.
    pub fn erase_from_environment(&self, parts: &[Range<usize>]) -> bool {
        let Hold::Stopped(Stopped { process, .. }) = &self.hold else { return false };
        let erase = || {
            let start = process::stat(process.pid)?.env_start?;
            let memory =
                File::options().write(true).open(process::folder(process.pid).join("mem")).ok()?;
            // The open file stays with the process that had the pid just now.
            process.is_alive().then_some(())?;
            for part in parts {
                memory.write_all_at(&vec![0; part.len()], start + part.start as u64).ok()?;
            }
            Some(())
        };
        as_root(erase).is_some()
    }

    /// Lets it run as `after`, provided that it gets the arguments that were judged.
    pub fn allow(self, host: &dyn Host, invocation: &Invocation, after: Process) {
        match self.hold {
            Hold::Waiting { ticket, .. } => {
                ticket.answer(Answer::Allow(token(invocation, after, host.seed())));
            }
            Hold::Stopped(mut stopped) => {
                if stopped.process.is_alive() {
                    host.tables().processes.set_if_room(stopped.key, after);
                }
                stopped.last_signal = Signal::CONT;
            }
        }
    }

    /// Gives no verdict. A waiting exec then fails by itself, or is judged late. A stopped one is killed.
    pub fn pass_on(self) {
        if let Hold::Waiting { ticket, .. } = self.hold {
            ticket.answer(Answer::PassOn);
        }
    }
}

/// The kernel delivers the stop a moment after its report. A SIGCONT before that would be lost.
fn await_stop(process: &Handle) -> Option<()> {
    const TRIES: u32 = 10_000;
    for _ in 0..TRIES {
        match process::stat(process.pid)?.state {
            'T' | 't' => return Some(()),
            'Z' | 'X' => return None,
            _ => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    None
}
