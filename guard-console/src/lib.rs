//! The web console, and the HTML report that is made of the same components.
//!
//! The console is an unprivileged client of the controller, the log and the undo history. A
//! connection passes `caller`, and a request passes `access`, before `server` hands it to `api`.
//! The page's source is in `web`, and its build in `assets`.
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod access;
mod api;
mod caller;
mod editing;
mod error;
mod report;
mod server;

pub use error::Error;
pub use report::HtmlReport;
pub use server::{Console, Links};

const SCRIPT: &str = include_str!("../assets/console.js");
const STYLE: &str = include_str!("../assets/console.css");

/// Returns 128 random bits as text.
fn unguessable() -> String {
    format!("{:016x}{:016x}", guard_sys::random(), guard_sys::random())
}
