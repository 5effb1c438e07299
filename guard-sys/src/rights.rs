//! How root opens files for a user.
//!
//! Root must not follow a path that a user or an agent chose. So a thread takes on the user's
//! file ids first, and stays root otherwise, to read processes and maps. Code that opens such a
//! path asks for a [`UserRights`], which only this module can make.

use std::cell::Cell;
use std::io;
use std::marker::PhantomData;

use nix::unistd::{Gid, Uid, setfsgid, setfsuid};

use crate::account::Account;

/// The shell parser recurses.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static FILE_UID: Cell<u32> = const { Cell::new(0) };
}

/// Proof that this thread opens files as a user. It cannot be passed to another thread.
pub struct UserRights(PhantomData<*const ()>);

/// Takes on the account's file ids for the rest of the calling thread's life. A process that is
/// not root has nothing to give up.
pub fn assume(account: &Account) -> io::Result<UserRights> {
    if rustix::process::geteuid().is_root() {
        let groups = account.groups.iter().map(|gid| rustix::thread::Gid::from_raw(*gid));
        rustix::thread::set_thread_groups(&groups.collect::<Vec<_>>())?;
        setfsgid(Gid::from_raw(account.gid));
        switch(account.uid);
    }
    Ok(UserRights(PhantomData))
}

/// Runs `work` on a thread of its own, which opens files as `account`.
pub fn as_user<T: Send>(
    account: &Account,
    work: impl FnOnce(&UserRights) -> T + Send,
) -> io::Result<T> {
    std::thread::scope(|scope| {
        let work = || assume(account).map(|rights| work(&rights));
        let thread = std::thread::Builder::new().spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Runs `work` with root's file ids. It is only for the guard's own files, /proc and cgroups.
pub fn as_root<T>(work: impl FnOnce() -> T) -> T {
    struct SwitchBack(u32);
    impl Drop for SwitchBack {
        fn drop(&mut self) {
            switch(self.0);
        }
    }
    let _switch_back = SwitchBack(FILE_UID.get());
    switch(0);
    work()
}

/// Starts a thread with root's file ids, whatever the caller's are.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    as_root(|| builder.spawn(work)).map(drop)
}

fn switch(uid: u32) {
    if FILE_UID.replace(uid) != uid {
        setfsuid(Uid::from_raw(uid));
    }
}
