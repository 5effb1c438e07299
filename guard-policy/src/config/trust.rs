//! What a person has vouched for: pinned files and standing approvals.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::text::Text;
use crate::bytes::path_bytes;
use crate::{Error, Person, Scope};

const VERSION: u32 = 1;

/// A project's policy file that waits for `trust`.
pub struct Untrusted {
    pub path: PathBuf,
    pub digest: String,
    /// The file and those that it names, with the content that the digest covers.
    pub files: Vec<(PathBuf, String)>,
}

/// Stored as text that a person can read and edit, with other bytes escaped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    project: String,
    argv: Vec<String>,
    /// What the question was about. The first release did not store it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scope: Option<Scope>,
}

impl Approval {
    /// From a policy file, which applies whatever the project.
    pub(crate) fn written(words: &[String]) -> Self {
        let argv = words.iter().map(|word| stored(word.as_bytes())).collect();
        Self { project: String::new(), argv, scope: None }
    }

    /// Whether it answers the question that this command raises now.
    pub fn covers(&self, program: &[u8], args: &[BString], question: &Scope) -> bool {
        let is_written = self.project.is_empty();
        self.has_words(program, args)
            && match &self.scope {
                Some(scope) => scope.covers(question),
                None => is_written || !question.depends_on_content(),
            }
    }

    /// A script is judged under its own name and its full path, so the folder does not count.
    fn has_words(&self, program: &[u8], args: &[BString]) -> bool {
        self.argv.split_first().is_some_and(|(own, rest)| {
            rest.len() == args.len()
                && own.rsplit('/').next() == Some(&stored(program))
                && rest.iter().zip(args).all(|(own, given)| *own == stored(given))
        })
    }
}

fn stored(bytes: &[u8]) -> String {
    bytes.escape_bytes().to_string()
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrustStore {
    version: u32,
    #[serde(default)]
    pins: BTreeMap<String, String>,
    #[serde(default)]
    approvals: Vec<Approval>,
}

impl TrustStore {
    pub fn path(person: &Person) -> PathBuf {
        person.config_folder().join("trust.json")
    }

    pub fn read(person: &Person) -> Result<Self, Error> {
        let Some(text) = Text::read_if_present(&Self::path(person))? else {
            return Ok(Self { version: VERSION, ..Self::default() });
        };
        let store: Self = text.json()?;
        if store.version != VERSION {
            return Err(Error::file(&text.path, "this program reads only version 1"));
        }
        Ok(store)
    }

    /// Changes the store under a lock, and replaces its file in one step.
    pub fn update(person: &Person, change: impl FnOnce(&mut Self)) -> Result<(), Error> {
        let (folder, path) = (person.config_folder(), Self::path(person));
        let failed = |error: std::io::Error| Error::file(&path, error);
        std::fs::create_dir_all(&folder).map_err(failed)?;
        let lock = File::open(&folder).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let mut store = Self::read(person)?;
        change(&mut store);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            writeln!(file, "{}", serde_json::to_string_pretty(&store)?)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write().map_err(failed)
    }

    pub fn is_pinned(&self, file: &Path, digest: &str) -> bool {
        self.pins.get(&stored(path_bytes(file))).is_some_and(|pinned| pinned == digest)
    }

    /// Whatever its content was.
    pub(crate) fn has_pin(&self, file: &Path) -> bool {
        self.pins.contains_key(&stored(path_bytes(file)))
    }

    pub fn pin(&mut self, file: &Path, digest: &str) {
        self.pins.insert(stored(path_bytes(file)), digest.to_owned());
    }

    /// Drops the pins and standing approvals of a project.
    pub fn forget(&mut self, project: &Path) {
        let project = stored(path_bytes(project));
        self.pins.retain(|file, _| !Path::new(file).starts_with(&project));
        self.approvals.retain(|approval| approval.project != project);
    }

    pub(crate) fn approvals_for(mut self, projects: &[PathBuf]) -> Vec<Approval> {
        let projects: Vec<String> = projects.iter().map(|it| stored(path_bytes(it))).collect();
        self.approvals.retain(|approval| projects.contains(&approval.project));
        self.approvals
    }
}

pub fn digest<'a>(contents: impl Iterator<Item = &'a [u8]>) -> String {
    let mut hasher = Sha256::new();
    for content in contents {
        hasher.update((content.len() as u64).to_le_bytes());
        hasher.update(content);
    }
    format!("sha256:{:x}", hasher.finalize())
}

/// Stores a standing approval of exactly this command in this project, for what `scope` says.
pub fn remember_approval(person: &Person, project: &Path, argv: &[BString], scope: Option<Scope>) -> Result<(), Error> {
    let argv = argv.iter().map(|arg| stored(arg)).collect();
    let approval = Approval { project: stored(path_bytes(project)), argv, scope: scope.map(Scope::for_good) };
    TrustStore::update(person, |store| {
        if !store.approvals.contains(&approval) {
            store.approvals.push(approval);
        }
    })
}
