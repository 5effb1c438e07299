//! Keeps the file guard up to date with where the person's secrets lie, and logs their use.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use guard_common::secret::{SETTINGS, store_in};
use guard_kernel::events::Subject;
use guard_policy::Grant;
use guard_policy::secrets::SecretFiles;
use guard_protocol::event::{Actor, What};
use guard_sys::rights::UserRights;
use guard_sys::text::inert;
use parking_lot::Mutex;

use super::commands::Commands;
use super::core::Core;
use super::fence::SessionFence;

/// New stores are looked for this often. They are closed before they are made, so this only finds
/// those that a new symlink has moved.
const BETWEEN_SEARCHES: Duration = Duration::from_mins(1);
/// The housekeeping refreshes more often than this, unless it sleeps.
const STALE_AFTER: Duration = Duration::from_millis(1500);
const MOST_USES: usize = 1024;

pub struct SecretWatch {
    core: Arc<Core>,
    commands: Arc<Commands>,
    fence: Arc<SessionFence>,
    state: Mutex<State>,
    refreshed: Mutex<Instant>,
    /// Each store and program that are in the log, with the file if it is a project's.
    uses: Mutex<HashSet<(String, String, Option<PathBuf>)>>,
}

#[derive(Default)]
struct State {
    /// When stores were last looked for.
    searched: Option<Instant>,
    files: Arc<SecretFiles>,
    watches_viewers: bool,
}

impl SecretWatch {
    pub fn new(core: Arc<Core>, commands: Arc<Commands>, fence: Arc<SessionFence>) -> Self {
        Self {
            core,
            commands,
            fence,
            state: Mutex::default(),
            refreshed: Instant::now().into(),
            uses: Mutex::default(),
        }
    }

    /// Follows the files as they are now, and the policy.
    pub fn refresh(&self, rights: &UserRights) {
        self.look(true, rights);
    }

    /// Does the same as far as that is cheap, for each turn of the housekeeping.
    pub fn tend(&self, rights: &UserRights) {
        self.look(false, rights);
    }

    /// Returns whether a refused file is a tool's settings that have changed, and hold no secret.
    pub fn turns_out_plain(&self, file: &Path, rights: &UserRights) -> bool {
        let files = || self.state.lock().files.clone();
        if files().may_be_plain(file) {
            self.refresh(rights);
        }
        files().plain.iter().any(|(plain, ..)| plain == file)
    }

    fn look(&self, seeks_stores: bool, rights: &UserRights) {
        let (core, rules, state) = (&self.core, self.core.rules(), &mut *self.state.lock());
        let (mut grants, command) =
            (core.saved(|saved| saved.access_grants.clone()), &core.info.command);
        grants.extend(
            rules.policy.stores().logins_of_fetched(command).into_iter().map(Grant::Secret),
        );
        // A file that a session has just written must not be taken for the person's.
        core.host.collect_events();
        let seeks_stores = seeks_stores
            || self.is_stale()
            || state.searched.is_none_or(|searched| searched.elapsed() > BETWEEN_SEARCHES);
        if seeks_stores {
            state.searched = Some(Instant::now());
        }
        let files =
            core.workspace.secrets.refresh(&rules.policy, &core.workspace, &grants, seeks_stores);
        if files != state.files {
            self.fence.set_secrets(files.clone(), rights);
            state.files = files;
        }
        if !state.watches_viewers && core.workspace.secrets.has_found_settings() {
            state.watches_viewers = true;
            core.host.respect_policy(core.cgroup.id);
        }
        *self.refreshed.lock() = Instant::now();
    }

    /// The person may have added a secret while the agent waited, which its first command must not see.
    pub fn catch_up(&self, rights: &UserRights) {
        if self.is_stale() {
            self.tend(rights);
        }
    }

    fn is_stale(&self) -> bool {
        self.refreshed.lock().elapsed() > STALE_AFTER
    }

    /// Opens a store or a file for the rest of the session.
    pub fn open(&self, what: &str, by: u32, rights: &UserRights) {
        self.core.amend(|saved| saved.access_grants.push(Grant::Secret(what.to_owned())));
        self.refresh(rights);
        self.core.emit(What::PolicyChanged {
            description: format!("granted the secrets of {}", inert(what)),
            by: Some(by),
        });
    }

    /// Logs the first read of a store by each program. It does no I/O.
    pub fn note_use(&self, subject: &Subject, actor: Actor, path: PathBuf, rights: u32) {
        let (rules, number) = (self.core.rules(), store_in(rights));
        let Some(store) = rules.policy.stores().id_of(number).map(str::to_owned) else { return };
        let known = self.commands.get(subject.process.command);
        let name = known
            .and_then(|known| known.tool.get().cloned().or(known.command.names.first().map(inert)));
        let tool = name.unwrap_or_else(|| "a program from before the session".into());
        let mut uses = self.uses.lock();
        if uses.len() < MOST_USES
            && uses.insert((
                store.clone(),
                tool.clone(),
                (number <= SETTINGS).then(|| path.clone()),
            ))
        {
            self.core.emit(What::SecretUsed { actor, store, tool, path });
        }
    }
}
