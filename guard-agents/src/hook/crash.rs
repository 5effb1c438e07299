//! Several agents run the tool when its hook crashes, so a crash prints a refusal.

use std::io;
use std::sync::OnceLock;

use nix::sys::signal::{SigHandler, Signal, signal};

static LAST_WORDS: OnceLock<String> = OnceLock::new();

/// Makes an abort print this reply and exit.
///
/// Rust aborts on a stack overflow and on a failed allocation, and neither can be caught.
pub fn answer_with(reply: String) -> io::Result<()> {
    LAST_WORDS.get_or_init(|| reply + "\n");
    // SAFETY: the handler reads a value that is already set, and calls only `write` and `_exit`.
    unsafe { signal(Signal::SIGABRT, SigHandler::Handler(on_abort)) }?;
    Ok(())
}

extern "C" fn on_abort(_signal: libc::c_int) {
    let reply = LAST_WORDS.get().map_or("", String::as_str);
    // SAFETY: both calls are async-signal-safe, and `reply` is valid for its length.
    unsafe {
        let written = libc::write(libc::STDOUT_FILENO, reply.as_ptr().cast(), reply.len());
        libc::_exit(if written > 0 { 0 } else { 2 })
    }
}
