//! Puts an agent's settings back when a program in the session has switched the guard's hooks off.
//!
//! The kernel cannot refuse such a write: it does not see the content, and agents rewrite these
//! files for good reasons. So each file that the session has touched is read again afterwards.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use guard_policy::hook_settings::{self as settings, HookSettings, Writer};
use guard_policy::{Class, Command, real_path};
use guard_protocol::event::{FileEvent, What};
use guard_sys::rights::UserRights;
use guard_sys::text::inert_path;
use parking_lot::Mutex;

use super::commands::Commands;
use super::core::Core;

/// The settings files of a session's projects and home folder.
pub struct HookWatch {
    core: Arc<Core>,
    commands: Arc<Commands>,
    /// The collector takes it, so it is never held during I/O.
    writers: Mutex<Vec<Writers>>,
    /// The files, in the order of `writers`.
    files: Mutex<Vec<SettingsFile>>,
    /// Whether any of them has set the guard's hook up since they were last accepted whole.
    had_hooks: AtomicBool,
}

struct Writers {
    /// The file as the agent names it, and where that leads.
    paths: [PathBuf; 2],
    /// Who in the session last changed it.
    last: Option<Writer>,
}

struct SettingsFile {
    path: PathBuf,
    /// The last content that was accepted, or `None` if there was no file.
    accepted: Option<Vec<u8>>,
    /// It was missing or malformed at the last look, as it is in the middle of being saved.
    was_unfinished: bool,
    /// Git has stashed the file, and the guard has put a copy in its place.
    is_stand_in: bool,
}

impl SettingsFile {
    fn settings(&self) -> HookSettings {
        HookSettings::of(&self.path, self.accepted.as_deref().unwrap_or_default())
    }
}

impl HookWatch {
    pub fn new(core: Arc<Core>, commands: Arc<Commands>) -> Self {
        let (writers, files) = (Mutex::default(), Mutex::default());
        Self { core, commands, writers, files, had_hooks: false.into() }
    }

    /// Accepts the files as they are now.
    pub fn accept_all(&self, _: &UserRights) {
        let paths =
            settings::locations(&self.core.info.projects, self.core.rules().policy.person());
        let mut files = self.files.lock();
        let writers =
            |path: &PathBuf| Writers { paths: [path.clone(), real_path(path, true)], last: None };
        let writers: Vec<Writers> = paths.iter().map(writers).collect();
        *self.writers.lock() = writers;
        let file = |path: PathBuf| SettingsFile {
            accepted: settings::read(&path),
            path,
            was_unfinished: false,
            is_stand_in: false,
        };
        let earlier = std::mem::replace(&mut *files, paths.into_iter().map(file).collect());
        for (file, earlier) in files.iter_mut().zip(earlier) {
            file.is_stand_in = earlier.is_stand_in && earlier.accepted == file.accepted;
        }
        self.had_hooks.store(false, Ordering::Relaxed);
    }

    /// Notes who has changed a settings file or a folder above one. It does no I/O.
    pub fn note_change(&self, event: &FileEvent) {
        let is_reached = |file: &PathBuf| {
            [&event.path].into_iter().chain(&event.to).any(|changed| {
                let changed = changed.as_os_str().as_encoded_bytes();
                let rest = file.as_os_str().as_encoded_bytes().strip_prefix(changed);
                rest.is_some_and(|rest| rest.first().is_none_or(|next| *next == b'/'))
            })
        };
        for writers in self.writers.lock().iter_mut() {
            if writers.paths.iter().any(is_reached) {
                let known = self.commands.get(event.actor.command.unwrap_or(0));
                writers.last =
                    Some(known.map_or(Writer::Other, |known| Writer::of(&known.command)));
            }
        }
    }

    /// Puts back each file that the session has weakened. Unless this look `is_last`, a file that
    /// may be half saved gets until the next.
    pub fn restore(&self, is_last: bool, _: &UserRights) {
        let mut files = self.files.lock();
        if is_last {
            self.remove_stand_ins(&mut files);
        }
        let contents: Vec<_> = files.iter().map(|file| settings::read(&file.path)).collect();
        let is_changed = |(file, now): (&SettingsFile, &Option<Vec<u8>>)| file.accepted != *now;
        if self.core.info.audit || !files.iter().zip(&contents).any(is_changed) {
            return;
        }
        let calls_guard = files.iter().any(|file| file.settings().calls_guard());
        let has_hooks = self.had_hooks.fetch_or(calls_guard, Ordering::Relaxed) || calls_guard;
        // The kernel reports a change before it happens, so whoever wrote this content is known now.
        self.core.host.collect_events();
        let writers: Vec<_> = self.writers.lock().iter().map(|file| file.last).collect();
        for ((file, content), writer) in files.iter_mut().zip(contents).zip(writers) {
            let now = HookSettings::of(&file.path, content.as_deref().unwrap_or_default());
            let was_unfinished = std::mem::take(&mut file.was_unfinished);
            match writer.filter(|_| has_hooks && file.settings().is_weakened_by(&now)) {
                None => file.accepted = content,
                Some(_) if !now.is_well_formed && !was_unfinished && !is_last => {
                    file.was_unfinished = true;
                }
                Some(Writer::GitClean) if content.is_none() && !is_last => {
                    file.is_stand_in = true;
                    if let Err(error) = self.put_back(file) {
                        (file.accepted, file.is_stand_in) = (None, false);
                        self.report(&file.path, &format!("it cannot be put back: {error}"));
                    }
                }
                Some(Writer::Git | Writer::GitClean) => {
                    file.accepted = content;
                    self.report(&file.path, "they stay off until git brings it back");
                }
                Some(Writer::Other) => match self.put_back(file) {
                    Ok(()) => self.report(&file.path, "it was put back"),
                    Err(error) => {
                        file.accepted = content;
                        self.report(&file.path, &format!("it cannot be put back: {error}"));
                    }
                },
            }
        }
    }

    /// Git would not bring a stashed file back over its stand-in.
    pub fn make_way_for(&self, command: &Command, _: &UserRights) {
        if Writer::of(command) != Writer::Other {
            self.remove_stand_ins(&mut self.files.lock());
        }
    }

    fn remove_stand_ins(&self, files: &mut [SettingsFile]) {
        for file in files {
            file.was_unfinished = false;
            if !std::mem::take(&mut file.is_stand_in) || settings::read(&file.path) != file.accepted
            {
                continue;
            }
            let is_untracked =
                !self.core.workspace.not_held_by_git([&file.path].into_iter()).is_empty();
            if is_untracked
                && let Err(error) = self.reachable(&file.path).and_then(std::fs::remove_file)
            {
                log::warn!("session {}: {}: {error}", self.core.info.id, inert_path(&file.path));
            }
        }
    }

    /// The guard's own writes are not fenced, so they go only where the session could write itself.
    fn reachable(&self, path: &Path) -> io::Result<PathBuf> {
        let real = real_path(path, false);
        match self.core.workspace.class(&real) {
            Class::Project | Class::ToolState | Class::Disposable => Ok(real),
            _ => Err(io::Error::other("a link leads out of the project")),
        }
    }

    fn put_back(&self, file: &SettingsFile) -> io::Result<()> {
        let path = self.reachable(&file.path)?;
        let Some(content) = &file.accepted else { return std::fs::remove_file(&path) };
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let mode = path.metadata().map_or(0o600, |present| present.permissions().mode() | 0o600);
        guard_sys::files::replace(&path, content, mode & 0o777)
    }

    fn report(&self, path: &Path, outcome: &str) {
        let description = format!(
            "a change to {} switched the guard's hooks off, and {outcome}",
            inert_path(path)
        );
        self.core.notice(description.clone());
        self.core.notify("An agent's hooks were switched off", description.clone());
        self.core.emit(What::PolicyChanged { description, by: None });
    }
}
