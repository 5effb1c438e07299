//! The stores of secrets that a policy names, from `defaults.toml` and from `[secrets]`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bstr::{BString, ByteSlice};
use guard_common::secret::MAX_STORES;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use crate::bytes::unversioned;
use crate::text::Text;
use crate::{Error, wildcard};

pub static DEFAULTS: LazyLock<Defaults> = LazyLock::new(|| {
    toml::from_str(include_str!("defaults.toml")).expect("a test reads this file")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    pub callers: Vec<String>,
    pub direct_callers: Vec<String>,
    pub free_arguments: Vec<String>,
    pub store_options: Vec<String>,
    pub agents: Vec<String>,
    pub searches: Vec<String>,
    pub fetchers: Vec<String>,
    pub settings_files: Vec<String>,
    pub injections: BTreeMap<String, Vec<String>>,
    pub store: Vec<StoreEntry>,
}

/// These say which secrets a session may read.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub struct SecretsTable {
    /// Any program may read the stores with these ids. A `*` opens all.
    #[schemars(with = "Vec<String>")]
    pub open: Vec<Spanned<String>>,
    /// `run` takes the variables with these names out of the agent's environment. They can hold a `*`.
    pub remove_env: Vec<String>,
    /// Each entry adds a store, or adds to the one with its id.
    #[schemars(with = "Vec<StoreEntry>")]
    pub store: Vec<Spanned<StoreEntry>>,
}

/// A store is a set of files that only its tools may read.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub struct StoreEntry {
    /// This word names it.
    pub id: String,
    /// This says what it holds, for a refusal.
    pub what: String,
    /// These files and folders are secret. A `*` after a name covers the names that begin with it.
    pub paths: Vec<String>,
    /// These files are secret unless they are plain settings, without a password or a token.
    pub mixed: Vec<String>,
    /// These are exceptions in a secret folder.
    pub public: Vec<String>,
    /// These variables name further files or folders.
    pub variables: Vec<String>,
    /// These installed programs, scripts or Python modules may read it. A second word is their subcommand.
    pub tools: Vec<String>,
}

/// These are a policy's stores. Their numbers in the kernel follow their order.
#[derive(Default)]
pub struct Stores {
    /// It is empty until a file adds to the built-in ones, which a hook seldom needs to parse.
    extended: Vec<StoreEntry>,
    pub(super) open: Vec<String>,
    removed_variables: Vec<String>,
}

/// Returns the number by which the kernel knows a tool. It is the same for every controller.
pub fn tool_tag(tool: &str) -> u32 {
    crc32fast::hash(tool.as_bytes()).max(1)
}

impl Stores {
    pub(crate) fn all(&self) -> &[StoreEntry] {
        if self.extended.is_empty() { &DEFAULTS.store } else { &self.extended }
    }

    pub(super) fn numbered(&self) -> impl Iterator<Item = (u8, &StoreEntry)> {
        (1..).zip(self.all())
    }

    /// The number 0 stands for other projects' settings, which belong with the first store.
    pub(super) fn with_number(&self, number: u8) -> Option<&StoreEntry> {
        self.all().get(usize::from(number.saturating_sub(1)))
    }

    /// Returns the id of the store with this number.
    pub fn id_of(&self, number: u8) -> Option<&str> {
        self.with_number(number).map(|store| store.id.as_str())
    }

    /// Returns whether all of it counts. A file that only tightens gives no tool a right.
    pub(crate) fn add(
        &mut self,
        table: SecretsTable,
        text: &Text,
        tightens_only: bool,
    ) -> Result<bool, Error> {
        let loosens = !table.open.is_empty()
            || table.store.iter().any(|store| {
                !store.get_ref().tools.is_empty() || !store.get_ref().public.is_empty()
            });
        self.removed_variables.extend(table.remove_env);
        for entry in table.store {
            let (at, mut added) = (entry.span().start, entry.into_inner());
            if tightens_only {
                (added.tools, added.public) = Default::default();
                added.paths.append(&mut added.mixed);
            }
            self.add_store(added).map_err(|why| text.error(at, why))?;
        }
        for id in table.open {
            if id.get_ref() != "*" && !self.all().iter().any(|store| store.id == *id.get_ref()) {
                let ids: Vec<&str> = self.all().iter().map(|store| store.id.as_str()).collect();
                return Err(text.error(
                    id.span().start,
                    format!("no store is named `{id}`: there are {}", ids.join(", ")),
                ));
            }
            self.open.extend((!tightens_only).then(|| id.into_inner()));
        }
        Ok(!(tightens_only && loosens))
    }

    fn add_store(&mut self, added: StoreEntry) -> Result<(), String> {
        if added.id.is_empty()
            || !added.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        {
            return Err("a store needs an `id` of letters, digits and dashes".into());
        }
        for path in added.paths.iter().chain(&added.mixed).chain(&added.public) {
            let stem = path.strip_suffix('*').unwrap_or(path);
            if !(stem.starts_with("~/") || stem.starts_with('/'))
                || stem.contains(['*', '$'])
                || stem.ends_with('/') && stem != path
            {
                return Err(format!(
                    "`{path}` must begin with ~/ or /, and can have a `*` only after its last name"
                ));
            }
        }
        self.extended = self.all().to_vec();
        if let Some(known) = self.extended.iter_mut().find(|known| known.id == added.id) {
            known.paths.extend(added.paths);
            known.mixed.extend(added.mixed);
            known.public.extend(added.public);
            known.variables.extend(added.variables);
            known.tools.extend(added.tools);
        } else if self.extended.len() < MAX_STORES {
            self.extended.push(added);
        } else {
            return Err(format!(
                "a policy can have {MAX_STORES} stores at most, with the built-in ones"
            ));
        }
        Ok(())
    }

    /// Returns whether `run` keeps this variable from the agent.
    pub fn removes_variable(&self, name: &[u8]) -> bool {
        self.removed_variables.iter().any(|pattern| wildcard(pattern.as_bytes(), name))
    }

    /// The tools that a program of this name could be, each with the argument that it would need.
    pub(crate) fn tools_called<'a>(
        &'a self,
        name: &[u8],
    ) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        let name = unversioned(name);
        let tools = self.all().iter().flat_map(|store| &store.tools);
        tools.filter(move |tool| name.first() == tool.as_bytes().first()).filter_map(move |tool| {
            let (program, argument) = tool
                .split_once(' ')
                .map_or((tool.as_str(), None), |(program, argument)| (program, Some(argument)));
            let is_named = program
                .strip_suffix('*')
                .map_or(name == program.as_bytes(), |start| name.starts_with(start.as_bytes()));
            is_named.then_some((tool.as_str(), argument))
        })
    }

    /// The ids of the logins of agents that this command of `run` fetches before it starts them.
    pub fn logins_of_fetched(&self, command: &[BString]) -> Vec<String> {
        let Some((program, arguments)) = command.split_first() else { return Vec::new() };
        let is_fetcher =
            DEFAULTS.fetchers.iter().any(|fetcher| fetcher.as_bytes() == crate::base_name(program));
        let package = arguments.iter().take(3).filter(|_| is_fetcher);
        let is_fetched = |store: &&StoreEntry| {
            DEFAULTS.free_arguments.contains(&store.id)
                && store.id != "ssh"
                && package.clone().any(|word| word.contains_str(&store.id))
        };
        self.all().iter().filter(is_fetched).map(|store| store.id.clone()).collect()
    }
}
