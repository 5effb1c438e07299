//! Lets a session's housekeeping sleep while nothing happens.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};

use guard_sys::waker::Waker;

pub struct Alarm {
    is_asleep: AtomicBool,
    was_active: AtomicBool,
    waker: Waker,
}

impl Alarm {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self { is_asleep: false.into(), was_active: true.into(), waker: Waker::new()? })
    }

    pub fn ring(&self) {
        self.waker.wake();
    }

    /// Says that something has happened. It makes no system call while the sleeper is awake.
    pub fn ring_if_asleep(&self) {
        self.was_active.store(true, Ordering::SeqCst);
        if self.is_asleep.swap(false, Ordering::SeqCst) {
            self.ring();
        }
    }

    /// Returns whether anything has happened since the last call. If not, and the caller
    /// `wants_sleep`, the next thing that happens rings.
    pub fn take_activity(&self, wants_sleep: bool) -> bool {
        self.is_asleep.store(wants_sleep, Ordering::SeqCst);
        let was_active = self.was_active.swap(false, Ordering::SeqCst);
        if was_active {
            self.is_asleep.store(false, Ordering::SeqCst);
        }
        was_active
    }

    pub fn silence(&self) {
        self.waker.reset();
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waker.as_fd()
    }
}
