//! Runs shell text, and so the real git, as the person or as a session.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use guard_policy::repo::references;
use guard_protocol::event::FileOperation;

use super::world::{Session, World};

impl World {
    /// Runs text in the project, with the folder above it for a home. Returns its output.
    pub fn shell(&self, text: &str) -> String {
        let mut shell = Command::new("bash");
        shell
            .args(["-ec", text])
            .current_dir(&self.project)
            .uid(self.owner.uid)
            .gid(self.owner.gid);
        shell.env_clear().env("HOME", &self.base).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{text}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Something of each path and of each reference that changes when it does.
    fn stamps(&self) -> BTreeMap<PathBuf, String> {
        let walk = walkdir::WalkDir::new(&self.base).into_iter();
        let mut stamps = BTreeMap::new();
        for entry in walk.filter_entry(|entry| entry.path() != self.store).flatten() {
            let about = entry.metadata().unwrap();
            let stamp = if about.is_dir() { (0, 0) } else { (about.ctime(), about.ctime_nsec()) };
            stamps.entry(entry.path().to_owned()).or_insert(format!("{stamp:?} {}", about.ino()));
            if entry.path().join("HEAD").is_file() {
                for (name, target) in references::read(entry.path()).unwrap_or_default() {
                    stamps.insert(entry.path().join(name.to_string()), format!("{target:?}"));
                }
            }
        }
        stamps
    }
}

impl Session<'_> {
    /// Runs text as one command of the session, and reports what it touched.
    pub fn shell(&self, world: &World, text: &str) {
        self.exec(text);
        let (time, before) = (jiff::Timestamp::now(), world.stamps());
        world.shell(text);
        let after = world.stamps();
        for path in before.keys().chain(after.keys().filter(|path| !before.contains_key(*path))) {
            let operation = match (before.get(path), after.get(path)) {
                (before, after) if before == after => continue,
                (None, _) => FileOperation::Create,
                (_, None) => FileOperation::Unlink,
                _ => FileOperation::Attributes,
            };
            self.send(time, self.event(operation, path, None));
        }
    }
}
