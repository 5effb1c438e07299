//! What has been found out about the secrets around a session.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use guard_sys::mounts::Mounts;
use parking_lot::Mutex;

use super::files::{Secrecy, SecretFiles, SecretMark, version_of};
use super::known::KnownValues;
use super::served::ServedMount;
use super::settings_search::SettingsSearch;
use super::values::{read_settings, secrets_in, settings_secrets_in};
use crate::workspace::LedgerView;
use crate::{Grant, PlaceKind, Policy, Stamp, Workspace, real_path};

/// The person's stores, settings files and secret values, as of the last look.
#[derive(Default)]
pub struct PersonsSecrets {
    /// It is held while files are read, so a judge takes it only if nobody has looked yet.
    examiner: Mutex<Examiner>,
    findings: Mutex<Findings>,
}

#[derive(Default)]
struct Findings {
    values: Arc<KnownValues>,
    /// The person's settings files that hold a secret. `None` before the first look.
    settings: Option<Arc<Vec<PathBuf>>>,
    has_found_settings: bool,
    files: Option<Arc<SecretFiles>>,
}

#[derive(Default)]
struct Examiner {
    /// A value stays known when its file is moved or deleted.
    values: Arc<KnownValues>,
    /// The inode and stamp of each file that was read, and whether it holds a secret.
    examined: BTreeMap<PathBuf, ((u64, Stamp), bool)>,
    search: SettingsSearch,
    /// The FUSE and network mounts within the projects, by their mount points.
    served: BTreeMap<PathBuf, ServedMount>,
}

impl Examiner {
    /// Returns whether any file has changed since it was read.
    fn forget_changed(&mut self) -> bool {
        let before = self.examined.len();
        self.examined.retain(|file, (known, _)| version_of(file) == Some(*known));
        before != self.examined.len()
    }

    fn holds_secret(&mut self, file: &Path, find: fn(&[u8]) -> Vec<Range<usize>>) -> Option<bool> {
        if let Some((_, holds)) = self.examined.get(file) {
            return Some(*holds);
        }
        let (version, content) = (version_of(file)?, read_settings(file)?);
        let secrets = find(&content);
        Arc::make_mut(&mut self.values).learn(&content, &secrets);
        self.examined.insert(file.to_owned(), (version, !secrets.is_empty()));
        Some(!secrets.is_empty())
    }

    fn secret_settings(&mut self, workspace: &Workspace) -> Vec<PathBuf> {
        let map = workspace.map();
        let projects = map.places.iter().filter(|place| place.kind == PlaceKind::Project);
        let projects: Vec<&Path> = projects.map(|project| project.path.as_path()).collect();
        let mut mounts = Mounts::own().map_or(Vec::new(), |all| all.0);
        mounts.retain(|mount| {
            mount.is_foreign()
                && projects
                    .iter()
                    .any(|project| mount.point.starts_with(project) && mount.point != *project)
        });
        let served: Vec<PathBuf> = mounts.into_iter().map(|mount| mount.point).collect();
        let ledger = LedgerView::new(workspace);
        // A session's link must not make the guard read for it what the session could not.
        let is_persons = |file: &Path, now: &Metadata| {
            if now.is_symlink() { !workspace.was_made(file) } else { !ledger.owns(file, now) }
        };
        let mut files = self.search.files_in(projects, &served);
        files.retain(|file| {
            file.symlink_metadata().is_ok_and(|now| is_persons(file, &now))
                && self.holds_secret(file, settings_secrets_in) == Some(true)
        });
        self.served.retain(|point, _| served.contains(point));
        for point in served {
            let mount = self.served.entry(point.clone()).or_default();
            mount.look(&point);
            for file in mount.files.iter().filter(|file| is_persons(&file.path, &file.metadata)) {
                let secrets = settings_secrets_in(&file.content);
                if !secrets.is_empty() {
                    Arc::make_mut(&mut self.values).learn(&file.content, &secrets);
                    files.push(file.path.clone());
                }
            }
        }
        files.sort();
        files.dedup();
        files
    }

    fn real_path_of(&self, file: &Path) -> PathBuf {
        let served =
            self.served.values().flat_map(|mount| &mount.files).find(|served| served.path == file);
        served.map_or_else(|| real_path(file, true), |served| served.real_path.clone())
    }

    fn stores(&mut self, policy: &Policy, grants: &[Grant]) -> SecretFiles {
        let mut files = SecretFiles::find(policy, grants);
        for mark in &files.marks {
            let has_tools = files.readers.iter().any(|(store, _)| *store == mark.store);
            if mark.secrecy != Secrecy::Public
                && has_tools
                && self.holds_secret(&mark.path, secrets_in) == Some(false)
                && mark.secrecy != Secrecy::Closed
            {
                let ((inode, stamp), _) = self.examined[&mark.path];
                files.plain.push((mark.path.clone(), inode, stamp));
            }
        }
        files
    }
}

impl PersonsSecrets {
    /// Reads the projects' settings and the stores again, where they have changed. It looks for new
    /// stores only then, or with `seeks_stores`. Only a process outside the session can read them.
    /// Returns what the file guard must know.
    pub fn refresh(
        &self,
        policy: &Policy,
        workspace: &Workspace,
        grants: &[Grant],
        seeks_stores: bool,
    ) -> Arc<SecretFiles> {
        let mut examiner = self.examiner.lock();
        let has_changed = examiner.forget_changed();
        let (settings, are_new) = self.examine_settings(&mut examiner, workspace);
        let known = self.findings.lock().files.clone();
        if let Some(files) = known.filter(|_| !(seeks_stores || has_changed || are_new)) {
            return files;
        }
        let mut files = examiner.stores(policy, grants);
        for file in settings.iter().map(|file| examiner.real_path_of(file)) {
            // The person may have linked it to another project's, which this one then loads as its own.
            if files.at(&file).is_none() && !files.opened.contains(&file) {
                files.marks.push(SecretMark::of_settings(file));
            }
        }
        let mut findings = self.findings.lock();
        findings.values = examiner.values.clone();
        findings.files.insert(files.into()).clone()
    }

    /// Returns the settings files that hold a secret, and whether they are others than before.
    fn examine_settings(
        &self,
        examiner: &mut Examiner,
        workspace: &Workspace,
    ) -> (Arc<Vec<PathBuf>>, bool) {
        let settings = Arc::new(examiner.secret_settings(workspace));
        let mut findings = self.findings.lock();
        findings.values = examiner.values.clone();
        findings.has_found_settings |= !settings.is_empty();
        let before = findings.settings.replace(settings.clone());
        let are_new = before.as_ref() != Some(&settings);
        (settings, are_new)
    }

    /// Returns the values that are known so far. It reads no file.
    pub fn values(&self) -> Arc<KnownValues> {
        self.findings.lock().values.clone()
    }

    /// Returns whether a look has found a secret in the projects' settings, or in one that has gone since.
    pub fn has_found_settings(&self) -> bool {
        self.findings.lock().has_found_settings
    }

    /// Returns the person's settings files that hold a secret. Where nobody calls `refresh`, the first call looks for them.
    pub fn settings(&self, workspace: &Workspace) -> Arc<Vec<PathBuf>> {
        let known = self.findings.lock().settings.clone();
        known.unwrap_or_else(|| self.examine_settings(&mut self.examiner.lock(), workspace).0)
    }

    /// The stores' files. Where nobody calls `refresh`, none is known to be plain.
    pub(crate) fn files(&self, policy: &Policy) -> Arc<SecretFiles> {
        let known = self.findings.lock().files.clone();
        known.unwrap_or_else(|| {
            let found = SecretFiles::find(policy, &[]).into();
            self.findings.lock().files.insert(found).clone()
        })
    }
}
