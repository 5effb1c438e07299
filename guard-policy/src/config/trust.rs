//! What a person has vouched for: pinned files and standing approvals.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::folder::{lock, replace};
use crate::bytes::{path_bytes, read_start};
use crate::{Error, Grant, Person, Scope};

const VERSION: u32 = 1;
const LARGEST_STORE: u64 = 64 << 20;

/// What the store's file holds.
enum Stored {
    Sound(TrustStore),
    Damaged { why: String, content: String },
}

/// This says what became of a damaged trust store.
pub struct Repair {
    /// This says what was wrong with it.
    pub why: String,
    /// The damaged file is kept here.
    pub aside: PathBuf,
    /// This many pins were recovered.
    pub pins: usize,
}

/// This is a project's policy file that waits for `trust`.
pub struct Untrusted {
    /// This is the project's policy file.
    pub path: PathBuf,
    /// Pinning this digest trusts the files as they are shown.
    pub digest: String,
    /// These are the file and those that it names, with the content that the digest covers.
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

/// The store holds the files that a person has pinned, and their standing approvals.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrustStore {
    version: u32,
    #[serde(default)]
    pins: BTreeMap<String, String>,
    #[serde(default)]
    approvals: Vec<Approval>,
    /// What the file guard lets the sessions of each project do.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    grants: BTreeMap<String, Vec<Grant>>,
}

impl TrustStore {
    /// Returns where the person's store lies.
    pub fn path(person: &Person) -> PathBuf {
        person.config_folder().join("trust.json")
    }

    /// Reads the store, which is empty if there is no file.
    pub fn read(person: &Person) -> Result<Self, Error> {
        let path = Self::path(person);
        match Self::inspect(&path)? {
            Stored::Sound(store) => Ok(store),
            Stored::Damaged { why, .. } => Err(Error::file(
                &path,
                format!("it is damaged ({why}): `guard-ebpf trust` repairs it"),
            )),
        }
    }

    fn inspect(path: &Path) -> Result<Stored, Error> {
        let content = match read_start(path, LARGEST_STORE) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Stored::Sound(Self { version: VERSION, ..Self::default() }));
            }
            content => content.map_err(|error| Error::file(path, error))?,
        };
        // An editor may have saved it with a byte order mark, or as UTF-16.
        let content = encoding_rs::UTF_8.decode(&content).0.into_owned();
        let json = serde_json::from_str::<serde_json::Value>(&content);
        if json.is_ok_and(|json| json["version"].as_u64().is_some_and(|own| own > VERSION.into())) {
            return Err(Error::file(path, "this program reads only version 1"));
        }
        Ok(match serde_json::from_str::<Self>(&content) {
            Ok(store) if store.version == VERSION => Stored::Sound(store),
            Ok(_) => Stored::Damaged { why: "there is no such version".into(), content },
            Err(error) => Stored::Damaged { why: error.to_string(), content },
        })
    }

    /// Changes the store under a lock, and replaces its file in one step.
    pub fn update(person: &Person, change: impl FnOnce(&mut Self)) -> Result<(), Error> {
        let _lock = lock(person)?;
        let mut store = Self::read(person)?;
        change(&mut store);
        replace(&Self::path(person), &store)
    }

    /// Puts a damaged file aside, and starts a new one with the pins that can still be read. A cut
    /// approval would cover more than it did, so none is taken over. `None` if the file is sound.
    pub fn repair(person: &Person) -> Result<Option<Repair>, Error> {
        let path = Self::path(person);
        if let Stored::Sound(_) = Self::inspect(&path)? {
            return Ok(None);
        }
        let _lock = lock(person)?;
        let Stored::Damaged { why, content } = Self::inspect(&path)? else { return Ok(None) };
        let mut store = Self { version: VERSION, ..Self::default() };
        for line in content.lines() {
            let entry = format!("{{{}}}", line.trim_end().trim_end_matches(','));
            let pins: BTreeMap<String, String> = serde_json::from_str(&entry).unwrap_or_default();
            store.pins.extend(pins.into_iter().filter(|(_, digest)| digest.starts_with("sha256:")));
        }
        let mut names = (1..).map(|number| path.with_extension(format!("json.damaged-{number}")));
        let aside = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
        std::fs::copy(&path, &aside).map_err(|error| Error::file(&aside, error))?;
        replace(&path, &store)?;
        Ok(Some(Repair { why, aside, pins: store.pins.len() }))
    }

    /// Returns whether the person has trusted the file with this very content.
    pub fn is_pinned(&self, file: &Path, digest: &str) -> bool {
        self.pins.get(&stored(path_bytes(file))).is_some_and(|pinned| pinned == digest)
    }

    /// Whatever its content was.
    pub(crate) fn has_pin(&self, file: &Path) -> bool {
        self.pins.contains_key(&stored(path_bytes(file)))
    }

    /// Trusts the file for as long as its content has this digest.
    pub fn pin(&mut self, file: &Path, digest: &str) {
        self.pins.insert(stored(path_bytes(file)), digest.to_owned());
    }

    /// Drops the pins, standing approvals and grants of a project.
    pub fn forget(&mut self, project: &Path) {
        let project = stored(path_bytes(project));
        self.pins.retain(|file, _| !Path::new(file).starts_with(&project));
        self.approvals.retain(|approval| approval.project != project);
        self.grants.remove(&project);
    }

    pub(crate) fn grants_for(&self, projects: &[PathBuf]) -> Vec<Grant> {
        let of_project = |project: &PathBuf| self.grants.get(&stored(path_bytes(project)));
        projects.iter().filter_map(of_project).flatten().cloned().collect()
    }

    pub(crate) fn approvals_for(mut self, projects: &[PathBuf]) -> Vec<Approval> {
        let projects: Vec<String> =
            projects.iter().map(|project| stored(path_bytes(project))).collect();
        self.approvals.retain(|approval| projects.contains(&approval.project));
        self.approvals
    }
}

/// Stores a standing approval of exactly this command in this project, for what `scope` says.
pub fn remember_approval(
    person: &Person,
    project: &Path,
    argv: &[BString],
    scope: Option<Scope>,
) -> Result<(), Error> {
    let argv = argv.iter().map(|arg| stored(arg)).collect();
    let approval =
        Approval { project: stored(path_bytes(project)), argv, scope: scope.map(Scope::for_good) };
    TrustStore::update(person, |store| {
        if !store.approvals.contains(&approval) {
            store.approvals.push(approval);
        }
    })
}

/// Stores a grant for all sessions of this project.
pub fn remember_grant(person: &Person, project: &Path, grant: Grant) -> Result<(), Error> {
    TrustStore::update(person, |store| {
        let grants = store.grants.entry(stored(path_bytes(project))).or_default();
        if !grants.contains(&grant) {
            grants.push(grant);
        }
    })
}
