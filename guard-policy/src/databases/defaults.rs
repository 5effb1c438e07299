//! The built-in names, from `defaults.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

pub static DEFAULTS: LazyLock<Defaults> = LazyLock::new(|| {
    toml::from_str(include_str!("defaults.toml")).expect("a test reads this file")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    pub tests: String,
    pub bookkeeping: String,
    pub urls: String,
    pub hosts: String,
    pub environments: String,
    pub settings_files: String,
    pub config_files: String,
    pub sqlite_folders: String,
    pub redis_reads: String,
}
