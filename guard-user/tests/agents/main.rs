//! `init`, `hook` and `trust` as whole processes, with no session and no root.

mod hooks;
mod init;
mod rig;
mod settings;
mod workflows;
