//! The built-in hosts, ports and servers, from `defaults.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

pub static DEFAULTS: LazyLock<Defaults> = LazyLock::new(|| {
    toml::from_str(include_str!("defaults.toml")).expect("a test reads this file")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    pub sets: BTreeMap<String, String>,
    pub sensitive: Vec<Sensitive>,
    pub server: Vec<ServerEntry>,
    pub databases: Databases,
    pub bus: Bus,
    pub resolver: Resolver,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sensitive {
    pub id: String,
    pub to: String,
    pub unless_client_of: Option<String>,
    pub reason: String,
    pub instead: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerEntry {
    pub id: String,
    pub what: String,
    pub listeners: String,
    pub sockets: String,
    pub clients: String,
    pub database: Option<Protocol>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Readable,
    Unreadable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Databases {
    pub forwarders: String,
    pub ports: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bus {
    pub listeners: String,
    pub sockets: String,
    pub server: String,
    pub methods: String,
    pub unit_methods: String,
    pub unit_types: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resolver {
    pub sockets: String,
}
