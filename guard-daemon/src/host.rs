//! All that a session needs from the controller around it. Tests put a stand-in in its place.

use std::sync::Arc;

use guard_kernel::Tables;
use guard_protocol::event::Event;
use guard_sys::account::Account;
use guard_sys::mounts::Mounts;

use crate::Error;
use crate::questions::QuestionBroker;
use crate::saved::SavedSession;

/// A message for a person who may not be watching.
pub struct Notification {
    pub account: Account,
    /// The policy's own command for telling them. Without it, the config's is used.
    pub command: Option<Vec<String>>,
    pub title: String,
    pub body: String,
}

/// Unless a method says otherwise, it returns at once.
pub trait Host: Sync {
    /// The kernel's maps.
    fn tables(&self) -> &Tables;
    /// The number with which the kernel starts the digest of a command's arguments.
    fn seed(&self) -> u64;
    /// Whether the kernel can send a connection on a Unix socket to a relay.
    fn redirects_unix(&self) -> bool;
    /// The machine's mount table.
    fn mounts(&self) -> Arc<Mounts>;
    /// The ports on which web consoles listen.
    fn console_ports(&self) -> Vec<u16>;
    /// Returns when every event that the kernel has sent so far has reached its session.
    fn collect_events(&self);
    /// The questions of all sessions.
    fn questions(&self) -> &QuestionBroker;
    /// Shows an event to live clients, and puts it in the log if it `is_logged`.
    fn publish(&self, event: &Event, is_logged: bool);
    /// Waits a few seconds at most for the log to reach the disk.
    fn flush_log(&self);
    /// Prints a line in the `run` or `attach` of the session with this id.
    fn notice(&self, session: &str, text: String);
    /// Tells a person on their desktop, and through their own command.
    fn notify(&self, notification: Notification);
    /// Stores what a later controller resumes a session from. It writes a file.
    fn save(&self, session: &SavedSession) -> Result<(), Error>;
    /// Counts work that a session had no room for.
    fn count_dropped(&self);
    /// The signal group of the session that this process is in.
    fn signal_group_of(&self, pid: u32) -> Option<u64>;
    /// Ends the exemptions that the present policy of this cgroup's session has rules for.
    fn respect_policy(&self, cgroup: u64);
    /// Ends the session with this id, on another thread.
    fn end_soon(&'static self, session: &str);
}
