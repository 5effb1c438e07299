//! Remembers the person's secrets as hashes, and finds them in other text.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use guard_common::digest::mix;
use parking_lot::Mutex;

use super::files::{Secrecy, SecretFiles, SecretMark, settings_files, version_of};
use super::values::{is_distinctive, secrets_in, settings_secrets_in};
use crate::workspace::LedgerView;
use crate::{Grant, PlaceKind, Policy, Stamp, Workspace, read_start, real_path, redact};

/// No file of passwords or settings is longer.
const LARGEST_FILE: u64 = 1 << 20;
const MOST_VALUES: usize = 4096;

/// A file's inode and stamp.
type Version = (u64, Stamp);

/// This holds hashes of values, and nothing from which a value could be read.
#[derive(Clone)]
pub struct KnownValues {
    key: [u8; 32],
    /// Each value's length and hash, by a short hash of its first eight bytes.
    by_start: BTreeMap<u16, Vec<(usize, blake3::Hash)>>,
    /// A bit for each key of `by_start`, so that most places in a text cost one look.
    starts: Vec<u64>,
}

impl Default for KnownValues {
    fn default() -> Self {
        let key = *blake3::hash(
            &[guard_sys::random(), guard_sys::random()].map(u64::to_le_bytes).concat(),
        )
        .as_bytes();
        Self { key, by_start: BTreeMap::new(), starts: Vec::new() }
    }
}

fn start_of(first: &[u8; 8]) -> u16 {
    mix(1, u64::from_le_bytes(*first)) as u16
}

impl KnownValues {
    /// Learns the secrets in a project's settings as they are now.
    pub fn learn_project(&mut self, project: &Path) {
        for file in settings_files(project, true) {
            self.learn_settings(&read_start(&file, LARGEST_FILE).unwrap_or_default());
        }
    }

    /// Learns the secrets of a file of settings.
    pub fn learn_settings(&mut self, content: &[u8]) {
        self.learn(content, &settings_secrets_in(content));
    }

    /// A short or common value is left out, because it also occurs by chance.
    fn learn(&mut self, content: &[u8], secrets: &[Range<usize>]) {
        for value in secrets
            .iter()
            .map(|secret| &content[secret.clone()])
            .filter(|value| is_distinctive(value))
        {
            let Some(start) =
                value.first_chunk().map(start_of).filter(|_| self.by_start.len() < MOST_VALUES)
            else {
                continue;
            };
            self.starts.resize(1 << 10, 0);
            self.starts[usize::from(start / 64)] |= 1 << (start % 64);
            let (known, entry) = (
                self.by_start.entry(start).or_default(),
                (value.len(), blake3::keyed_hash(&self.key, value)),
            );
            if !known.contains(&entry) {
                known.push(entry);
            }
        }
    }

    /// Returns where the values lie in a text, in order and apart from each other.
    pub fn find_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        if self.by_start.is_empty() {
            return found;
        }
        for (at, start) in text.array_windows().map(start_of).enumerate() {
            if self.starts[usize::from(start / 64)] >> (start % 64) & 1 == 0
                || found.last().is_some_and(|last| at < last.end)
            {
                continue;
            }
            let is_here = |(length, hash): &&(usize, blake3::Hash)| {
                text.get(at..at + length)
                    .is_some_and(|part| blake3::keyed_hash(&self.key, part) == *hash)
            };
            found.extend(
                self.by_start[&start]
                    .iter()
                    .filter(is_here)
                    .map(|(length, _)| *length)
                    .max()
                    .map(|length| at..at + length),
            );
        }
        found
    }

    /// Replaces the values in a text.
    pub fn mask(&self, text: &mut BString) {
        for value in self.find_in(text).into_iter().rev() {
            text.splice(value, redact::MARK.bytes());
        }
    }
}

/// This is what has been found out about the secrets around a session. No lock is held while a file is read.
#[derive(Default)]
pub struct PersonsSecrets(Mutex<State>);

#[derive(Clone, Default)]
struct State {
    /// A value stays known when its file is moved or deleted.
    values: Arc<KnownValues>,
    /// Whether the version of each file that was last read holds a secret.
    examined: BTreeMap<PathBuf, (Version, bool)>,
    /// The person's settings files in the projects that hold one. `None` before the first look.
    settings: Option<Arc<Vec<PathBuf>>>,
    has_found_settings: bool,
    files: Option<Arc<SecretFiles>>,
}

impl State {
    fn holds_secret(&mut self, file: &Path, find: fn(&[u8]) -> Vec<Range<usize>>) -> Option<bool> {
        let version = version_of(file)?;
        if let Some((_, holds)) = self.examined.get(file).filter(|(known, _)| *known == version) {
            return Some(*holds);
        }
        let content = read_start(file, LARGEST_FILE).ok()?;
        // An editor may have saved it as UTF-16.
        let content = encoding_rs::UTF_8.decode(&content).0;
        let secrets = find(content.as_bytes());
        Arc::make_mut(&mut self.values).learn(content.as_bytes(), &secrets);
        self.examined.insert(file.to_owned(), (version, !secrets.is_empty()));
        Some(!secrets.is_empty())
    }

    fn examine_settings(&mut self, workspace: &Workspace, is_thorough: bool) {
        let map = workspace.map();
        let projects = map.places.iter().filter(|place| place.kind == PlaceKind::Project);
        let mut files: Vec<PathBuf> =
            projects.flat_map(|root| settings_files(&root.path, is_thorough)).collect();
        files.extend(self.settings.iter().flat_map(|known| known.iter().cloned()));
        files.sort();
        files.dedup();
        let ledger = LedgerView::new(workspace);
        let is_persons = |file: &Path| {
            file.symlink_metadata().is_ok_and(|now| !ledger.owns(file, &now) || now.is_symlink())
        };
        // A session's link must not make the guard read for it what the session could not.
        let is_reachable = |file: &Path| !file.is_symlink() || !workspace.was_made(file);
        files.retain(|file| {
            is_persons(file)
                && is_reachable(file)
                && self.holds_secret(file, settings_secrets_in) == Some(true)
        });
        self.has_found_settings |= !files.is_empty();
        self.settings = Some(files.into());
    }
}

impl PersonsSecrets {
    /// Reads the stores and the projects' settings again, where they have changed. Without
    /// `is_thorough`, it looks for no new store. Only a process
    /// outside the session can, and only one at a time may. Returns what the file guard must know.
    pub fn refresh(
        &self,
        policy: &Policy,
        workspace: &Workspace,
        grants: &[Grant],
        is_thorough: bool,
    ) -> Arc<SecretFiles> {
        let mut state = self.0.lock().clone();
        let settings_before = state.settings.clone();
        state.examine_settings(workspace, is_thorough);
        let examined = state.examined.len();
        state.examined.retain(|file, (known, _)| version_of(file) == Some(*known));
        let is_as_before = settings_before == state.settings && examined == state.examined.len();
        if let Some(files) = state.files.clone().filter(|_| is_as_before && !is_thorough) {
            *self.0.lock() = state;
            return files;
        }
        let mut files = SecretFiles::find(policy, grants);
        for mark in &files.marks {
            let has_tools = files.readers.iter().any(|(store, _)| *store == mark.store);
            if mark.secrecy != Secrecy::Public
                && has_tools
                && state.holds_secret(&mark.path, secrets_in) == Some(false)
                && mark.secrecy != Secrecy::Closed
            {
                let ((inode, stamp), _) = state.examined[&mark.path];
                files.plain.push((mark.path.clone(), inode, stamp));
            }
        }
        for file in
            state.settings.iter().flat_map(|known| known.iter()).map(|file| real_path(file, true))
        {
            // The person may have linked it to another project's, which this one then loads as its own.
            if files.at(&file).is_none() && !files.opened.contains(&file) {
                files.marks.push(SecretMark::of_settings(file));
            }
        }
        let files = Arc::new(files);
        *self.0.lock() = State { files: Some(files.clone()), ..state };
        files
    }

    /// Returns the values that are known so far. It reads no file.
    pub fn values(&self) -> Arc<KnownValues> {
        self.0.lock().values.clone()
    }

    /// Returns whether a look has found a secret in the projects' settings, or in one that has gone since.
    pub fn has_found_settings(&self) -> bool {
        self.0.lock().has_found_settings
    }

    /// Returns the person's settings files that hold a secret. Where nobody calls `refresh`, the first call looks for them.
    pub fn settings(&self, workspace: &Workspace) -> Arc<Vec<PathBuf>> {
        let mut state = self.0.lock().clone();
        if state.settings.is_none() {
            state.examine_settings(workspace, true);
            *self.0.lock() = state.clone();
        }
        state.settings.unwrap_or_default()
    }

    /// The stores' files. Where nobody calls `refresh`, none is known to be plain.
    pub(crate) fn files(&self, policy: &Policy) -> Arc<SecretFiles> {
        let known = self.0.lock().files.clone();
        known.unwrap_or_else(|| {
            self.0.lock().files.insert(SecretFiles::find(policy, &[]).into()).clone()
        })
    }
}

/// Whether a file holds a password or a token.
pub(super) fn file_holds_secret(file: &Path) -> bool {
    read_start(file, LARGEST_FILE)
        .is_ok_and(|content| !secrets_in(content.to_str_lossy().as_bytes()).is_empty())
}
