//! Carries events and requests from the controller's threads to a session's recorder.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use guard_policy::repo::Listing;
use guard_protocol::event::{CommandId, Event, FileEvent, FileOperation, What};
use guard_sys::clock::nanoseconds;
use guard_sys::waker::Waker;
use parking_lot::{Condvar, Mutex};

use crate::caption::Caption;
use crate::captions::Captions;
use crate::journal::{How, Touch};
use crate::machine::{EventClock, Machine};
use crate::path_state::Nanos;

const MOST_TOUCHES: usize = 200_000;

pub struct Inbox {
    /// Readable while there is mail.
    pub waker: Waker,
    mail: Mutex<Mail>,
    requested: Condvar,
    captions: Mutex<Captions>,
    /// The running commands that are a `git push`.
    pushes: Mutex<BTreeSet<CommandId>>,
    clock: Mutex<EventClock>,
    machine: Arc<dyn Machine>,
}

/// Its times count from the boot.
#[derive(Default)]
pub struct Mail {
    pub touches: Vec<Touch>,
    /// When events were last lost.
    pub gap: Option<Nanos>,
    pub projects: Vec<PathBuf>,
    /// Worktrees that git is about to make.
    pub new_worktrees: Vec<PathBuf>,
    /// Each push comes with its time and its command.
    pub pushes: Vec<(Nanos, String)>,
    pub requests: Vec<Request>,
    has_woken: bool,
    closed: bool,
}

/// Dropping a request ends its sender's wait.
pub enum Request {
    Checkpoint {
        label: String,
        reply: Sender<Result<(), String>>,
    },
    /// Git is about to drop the objects that no reference reaches.
    Pin(Sender<Result<(), String>>),
    CatchUp(Sender<()>),
    /// A judge wants to know what lies below a folder.
    List {
        top: PathBuf,
        inodes_in_use: HashSet<u64>,
        reply: Sender<Option<Listing>>,
    },
    Finish(Sender<Option<String>>),
    Stop,
}

impl Inbox {
    pub fn new(machine: Arc<dyn Machine>) -> std::io::Result<Self> {
        let (mail, requested, captions, pushes) = Default::default();
        let clock = Mutex::new(EventClock::new(&*machine));
        Ok(Self { waker: Waker::new()?, mail, requested, captions, pushes, clock, machine })
    }

    pub fn post(&self, add: impl FnOnce(&mut Mail)) {
        let mut mail = self.mail.lock();
        if !mail.closed {
            add(&mut mail);
            if !std::mem::replace(&mut mail.has_woken, true) {
                self.waker.wake();
            }
        }
    }

    pub fn request(&self, request: Request) {
        self.post(|mail| mail.requests.push(request));
        self.requested.notify_one();
    }

    /// Waits this long, unless somebody waits for an answer.
    pub fn pause(&self, time: Duration) {
        self.requested.wait_while_for(&mut self.mail.lock(), |mail| mail.requests.is_empty(), time);
    }

    pub fn take(&self) -> Mail {
        let mut mail = self.mail.lock();
        self.waker.reset();
        std::mem::take(&mut mail)
    }

    /// The recorder is gone, so nobody must wait for it.
    pub fn close(&self) {
        *self.mail.lock() = Mail { closed: true, ..Mail::default() };
    }

    pub fn expect_push(&self, id: CommandId) {
        self.pushes.lock().insert(id);
    }

    pub fn knows(&self, id: CommandId) -> bool {
        self.captions.lock().get(id).is_some()
    }

    pub fn command_line(&self, id: CommandId) -> Option<String> {
        let caption = self.captions.lock().get(id).cloned()?;
        Some(caption.line())
    }

    pub fn observe(&self, event: &Event) {
        let time = || self.clock.lock().since_boot(nanoseconds(event.time), &*self.machine);
        match &event.what {
            What::File(file) => self.file(time(), file),
            What::Gap { .. } => {
                let time = time();
                self.post(|mail| mail.gap = Some(time));
            }
            What::Exec { actor, id, argv, ruling, .. } if ruling.went_ahead => {
                self.captions.lock().start(*id, actor, Caption::of(argv));
            }
            What::Exit { id, status } => {
                let has_pushed = self.pushes.lock().remove(id) && *status == 0;
                if has_pushed && let Some(line) = self.command_line(*id) {
                    let push = (time(), line);
                    self.post(|mail| mail.pushes.push(push));
                }
                self.captions.lock().end(*id);
            }
            _ => {}
        }
    }

    fn file(&self, time: Nanos, file: &FileEvent) {
        let (how, at_other_end) = match file.operation {
            _ if file.refusal.as_ref().is_some_and(|ruling| !ruling.went_ahead) => return,
            FileOperation::Read => return,
            FileOperation::Create => (How::Create, None),
            FileOperation::Write => (How::Write, None),
            FileOperation::Unlink | FileOperation::Rmdir => (How::Remove, None),
            FileOperation::Attributes => (How::Attributes, None),
            FileOperation::Rename => (How::MoveFrom, Some(How::MoveTo)),
            FileOperation::Link => (How::Link, Some(How::Link)),
        };
        let ends = std::iter::once((&file.path, how)).chain(file.to.as_ref().zip(at_other_end));
        let command = file.actor.command;
        self.post(|mail| {
            if mail.touches.len() >= MOST_TOUCHES {
                mail.gap = Some(time);
                return;
            }
            let touches = ends.map(|(path, how)| Touch { time, command, path: path.clone(), how });
            mail.touches.extend(touches);
        });
    }
}
