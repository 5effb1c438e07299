//! The environment that the agent would have had without sudo.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use guard_policy::Person;
use guard_sys::account::Account;
use guard_sys::process::{self, launch::runtime_folder};

/// Where installers put agents, below the home folder.
const PROGRAM_FOLDERS: [&str; 7] = [
    ".local/bin",
    "bin",
    ".npm-global/bin",
    ".bun/bin",
    ".volta/bin",
    ".cargo/bin",
    ".opencode/bin",
];
/// They point into the folders of whoever ran this.
const PERSONAL: [&str; 7] = [
    "MAIL",
    "XDG_RUNTIME_DIR",
    "XDG_CONFIG_HOME",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "DBUS_SESSION_BUS_ADDRESS",
];

pub struct Environment(pub BTreeMap<OsString, OsString>);

impl Environment {
    pub fn of(account: &Account) -> Self {
        let mut variables = Self(std::env::vars_os().collect());
        if account.uid != rustix::process::geteuid().as_raw() {
            variables.hand_over(account);
        }
        variables
    }

    fn hand_over(&mut self, account: &Account) {
        self.0.retain(|name, _| {
            !name.as_bytes().starts_with(b"SUDO_")
                && !PERSONAL.iter().any(|personal| name == personal)
        });
        for (name, value) in before_sudo(account).unwrap_or_default() {
            if name == "PATH" || !self.0.contains_key(&name) {
                self.0.insert(name, value);
            }
        }
        let name = OsStr::new(&account.name);
        let own = [
            ("HOME", account.home.as_os_str()),
            ("SHELL", account.shell.as_os_str()),
            ("USER", name),
            ("LOGNAME", name),
        ];
        self.0.extend(own.map(|(name, value)| (name.into(), value.into())));
        if let Some(folder) = runtime_folder(account) {
            self.0.entry("XDG_RUNTIME_DIR".into()).or_insert(folder.into());
        }
        // A folder that the user cannot search would turn "not found" into "permission denied".
        let mut path = self.program_folders();
        path.retain(|folder| !folder.starts_with("/root"));
        let usual = PROGRAM_FOLDERS
            .iter()
            .map(|folder| account.home.join(folder))
            .chain(newest_node(&account.home));
        let missing: Vec<PathBuf> =
            usual.filter(|folder| folder.is_dir() && !path.contains(folder)).collect();
        if let Ok(path) = std::env::join_paths(path.iter().chain(&missing)) {
            self.0.insert("PATH".into(), path);
        }
    }

    /// The person whose tools have their folders where these variables say.
    pub fn person(&self, account: &Account) -> Person {
        Person::of(account).with_environment(self.0.clone())
    }

    pub fn program_folders(&self) -> Vec<PathBuf> {
        let path = self
            .0
            .get(OsStr::new("PATH"))
            .map_or(OsStr::new("/usr/local/bin:/usr/bin:/bin"), OsString::as_os_str);
        std::env::split_paths(path).collect()
    }
}

/// The sudo process above this one still holds the environment that its user gave it.
fn before_sudo(account: &Account) -> Option<Vec<(OsString, OsString)>> {
    if std::env::var("SUDO_UID").ok()? != account.uid.to_string() {
        return None;
    }
    let mut ancestors =
        std::iter::successors(process::parent(std::process::id()), |pid| process::parent(*pid));
    let sudo = ancestors.find(|pid| process::stat(*pid).is_some_and(|stat| stat.comm == "sudo"))?;
    let text = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
    let words = process::read_words(sudo, "environ")?;
    Some(
        words
            .iter()
            .filter_map(|word| word.split_once_str("="))
            .map(|(name, value)| (text(name), text(value)))
            .collect(),
    )
}

fn newest_node(home: &Path) -> Option<PathBuf> {
    let version = |entry: &std::fs::DirEntry| -> Vec<u32> {
        entry.file_name().to_string_lossy().split(['v', '.']).flat_map(str::parse).collect()
    };
    Some(
        home.join(".nvm/versions/node")
            .read_dir()
            .ok()?
            .flatten()
            .max_by_key(version)?
            .path()
            .join("bin"),
    )
}
