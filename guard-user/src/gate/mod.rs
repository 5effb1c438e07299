//! The exec gate. Every exec on the machine can be waiting for this thread, so it only sorts: it
//! lets outsiders go, and hands a session's commands to that session's workers.

mod attempt;
mod event;
pub mod exempt;
pub mod filesystems;
pub mod git;
pub mod program;
mod reports;
mod watchdog;

use std::convert::Infallible;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use guard_common::session::Cell;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::fanotify::{EventFFlags, Fanotify, FanotifyResponse, InitFlags, Response};

pub use self::attempt::{Attempt, Origin, Subject};
pub use self::event::ExecEvent;
pub use self::reports::Reports;
use self::watchdog::PULSE;
use crate::controller::Controller;

/// How long routine records gather before they are collected.
const BATCH: Duration = Duration::from_millis(20);

pub struct Gate(Fanotify);

impl Gate {
    pub fn open() -> Result<Self> {
        let flags = InitFlags::FAN_CLASS_CONTENT
            | InitFlags::FAN_REPORT_TID
            | InitFlags::FAN_NONBLOCK
            | InitFlags::FAN_CLOEXEC
            | InitFlags::FAN_UNLIMITED_QUEUE
            | InitFlags::FAN_UNLIMITED_MARKS;
        let files = EventFFlags::O_RDONLY | EventFFlags::O_CLOEXEC | EventFFlags::O_LARGEFILE;
        Fanotify::init(flags, files).map(Self).context(
            "cannot use fanotify, which needs CONFIG_FANOTIFY and root outside a container",
        )
    }

    /// Returns false if the process no longer waits.
    fn answer(&self, event: &ExecEvent, response: Response) -> bool {
        self.0.write_response(FanotifyResponse::new(event.file.as_fd(), response)).is_ok()
    }

    pub fn refuse(&self, event: &ExecEvent) {
        self.answer(event, Response::FAN_DENY);
    }

    pub fn let_go(&self, event: &ExecEvent) {
        self.answer(event, Response::FAN_ALLOW);
    }
}

/// Must run on the thread that loaded the kernel programs.
pub fn serve(controller: &'static Controller) -> Result<Infallible> {
    const EXECS: u64 = 0;
    const OTHER: u64 = 1;
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    epoll.add(controller.gate.0.as_fd(), EpollEvent::new(EpollFlags::EPOLLIN, EXECS))?;
    for ring in controller.reports.descriptors() {
        epoll.add(ring, EpollEvent::new(EpollFlags::EPOLLIN, OTHER))?;
    }
    watchdog::start()?;
    let mut ready = [EpollEvent::empty(); 4];
    // While records come, they are collected at this time; otherwise the next one wakes this thread.
    let mut batch_due = Some(Instant::now());
    loop {
        let now = watchdog::feed();
        if batch_due.is_some_and(|due| due <= now) {
            batch_due = controller.reports.end_batch(controller).then_some(now + BATCH);
        }
        // A wake-up never arrives if its record is collected first, and the kernel sends no other.
        if batch_due.is_none() && controller.kernel.tables.cell(Cell::Asleep) == 0 {
            batch_due = Some(now + BATCH);
        }
        let patience = batch_due.map_or(PULSE, |due| due.saturating_duration_since(now));
        let timeout = EpollTimeout::from(patience.as_millis() as u16 + 1);
        let count = epoll.wait(&mut ready, timeout).unwrap_or(0);
        for source in &ready[..count] {
            if source.data() == EXECS {
                event::read_some(controller.gate.0.as_fd())
                    .into_iter()
                    .for_each(|it| sort(controller, it));
            } else {
                controller.reports.collect(controller);
                batch_due = batch_due.or(Some(Instant::now() + BATCH));
            }
        }
    }
}

fn sort(controller: &'static Controller, event: ExecEvent) {
    let tables = &controller.kernel.tables;
    let Some(note) = tables.notes.get(event.thread) else {
        if let Some(event) = controller.adopter.intercept(controller, event) {
            controller.gate.let_go(&event);
            controller.exemptions.consider(event);
        }
        return;
    };
    // With a token this is the same exec again, seen through a layer of an overlay.
    let session = controller
        .session_of(note.before.cgroup)
        .filter(|_| tables.tokens.get(note.thread).is_none());
    let Some(session) = session else { return controller.gate.let_go(&event) };
    // What the process and its parents did before must be known first.
    controller.reports.collect(controller);
    session.submit(Attempt::waiting(controller, event, note));
}
