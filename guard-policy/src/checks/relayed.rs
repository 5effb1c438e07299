//! Foresees whether the relay will read a command's connection, and so can ask in its place.
//!
//! The relay knows what would really be lost. But it sees only databases on this machine, so any sign
//! of another keeps the question at the command line.

use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;

use bstr::{BString, ByteSlice};

use super::RuleInput;
use super::client_input::read;
use crate::bytes::{among, base_name};
use crate::context::Site;
use crate::databases::{DEFAULTS, LocalDatabases};

/// Where a client connects, as far as it is told.
#[derive(Default)]
struct Target {
    /// A host, or the path of a socket or of its folder.
    host: Option<BString>,
    port: Option<BString>,
}

/// `is_framework` says that the program finds its database in the project's settings.
pub fn is_read(input: &RuleInput, is_framework: bool) -> bool {
    let context = input.context;
    if context.site != Site::Here || context.unfenced {
        return false;
    }
    let Some(local) = context.caller.local_databases() else { return false };
    let option = |name| input.arguments.value(name).map(BString::from);
    let given = |name, variable| option(name).or_else(|| context.caller.env(variable));
    match input.program {
        "psql" | "dropdb" | "dropuser" | "pg_restore" => {
            let mut target =
                Target { host: given("host", "PGHOST"), port: given("port", "PGPORT") };
            let database = context.caller.env("PGDATABASE");
            let names = input
                .arguments
                .values("dbname")
                .chain(input.arguments.words(0))
                .chain(database.iter().map(|name| name.as_slice()));
            let mut is_hidden = input.arguments.has("maintenance-db")
                || ["PGSERVICE", "PGHOSTADDR"]
                    .iter()
                    .any(|name| context.caller.env(name).is_some());
            for name in names {
                is_hidden |= name.contains_str("service=") || name.contains_str("hostaddr=");
                target.follow(name);
            }
            let socket = format!(".s.PGSQL.{}", target.port.clone().unwrap_or("5432".into()));
            !is_hidden && target.is_among(&local, 5432, |name| name == socket.as_bytes())
        }
        "mysql" | "mysqladmin" => {
            let mut target =
                Target { host: given("host", "MYSQL_HOST"), port: given("port", "MYSQL_TCP_PORT") };
            // Its settings files can name a host too.
            let may_go_elsewhere = target.host.is_none() && local.reaches_remote;
            if target.port.is_none() {
                target.host.take_if(|host| host == "localhost");
            } else {
                target.host.get_or_insert("localhost".into());
            }
            !may_go_elsewhere && target.is_among(&local, 3306, |name| name.starts_with(b"m"))
        }
        "redis-cli" => {
            let mut target = Target {
                host: option("s").or(option("h")).or(Some("localhost".into())),
                port: option("p"),
            };
            target.follow(&option("u").unwrap_or_default());
            // The relay cannot tell a delete of all keys from one of a few, where another command lists them.
            let deletes = input
                .arguments
                .word(0)
                .is_some_and(|first| among(&first.to_ascii_lowercase(), "del unlink"));
            !deletes
                && !input.arguments.has("tls")
                && !input.arguments.has("cluster")
                && target.is_among(&local, 6379, |_| true)
        }
        _ => is_framework && is_project_local(input, &local),
    }
}

impl Target {
    /// Takes the host and the port from a URL, or from words such as `host=db`.
    fn follow(&mut self, text: &[u8]) {
        if let Some((_, rest)) = text.split_once_str("://") {
            let authority = &rest[..rest.find_byteset("/?").unwrap_or(rest.len())];
            let place = authority.rsplit_str("@").next().unwrap_or_default();
            let (host, port) = place
                .rsplit_once_str(":")
                .filter(|_| !place.ends_with(b"]"))
                .unwrap_or((place, b""));
            self.host = (!host.is_empty()).then(|| host.into()).or(self.host.take());
            self.port = (!port.is_empty()).then(|| port.into()).or(self.port.take());
        }
        for word in text.split(|byte| b" ?&".contains(byte)) {
            match word.split_once_str("=") {
                Some((b"host", host)) => self.host = Some(host.into()),
                Some((b"port", port)) => self.port = Some(port.into()),
                _ => {}
            }
        }
    }

    fn is_among(
        &self,
        local: &LocalDatabases,
        usual_port: u16,
        is_its_socket: impl Fn(&[u8]) -> bool,
    ) -> bool {
        match self.host.as_ref().filter(|host| !host.is_empty() && !host.starts_with(b"/")) {
            None => local.sockets.iter().any(|path| is_its_socket(base_name(path))),
            Some(host) => {
                let port = self
                    .port
                    .as_ref()
                    .map_or(Some(usual_port), |port| port.to_str().ok()?.parse().ok());
                is_this_machine(host) && port.is_some_and(|port| local.ports.contains(&port))
            }
        }
    }
}

fn is_this_machine(host: &[u8]) -> bool {
    let address = host.to_str_lossy().trim_matches(['[', ']']).parse::<IpAddr>();
    host.is_empty()
        || host == b"localhost"
        || host.starts_with(b"/")
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

fn is_project_local(input: &RuleInput, local: &LocalDatabases) -> bool {
    let values =
        |names: &'static str| names.split_whitespace().filter_map(|name| setting(input, name));
    let in_arguments = input.args.iter().filter(|word| word.contains_str("://")).cloned();
    let urls: Vec<BString> = values(&DEFAULTS.urls).chain(in_arguments).collect();
    let is_read = |url: &BString| {
        let scheme = url.split_str("://").next().unwrap_or_default();
        let mut target = Target::default();
        target.follow(url);
        let has_scheme = |names: &[&str]| names.iter().any(|name| scheme.contains_str(name));
        has_scheme(&["postgres"]) && target.is_among(local, 5432, |_| true)
            || has_scheme(&["mysql", "mariadb"]) && target.is_among(local, 3306, |_| true)
    };
    let is_deployed = |name: &[u8]| name.contains_str("prod") || name.contains_str("staging");
    let has_server = !local.ports.is_empty() || !local.sockets.is_empty();
    has_server
        && !local.reaches_remote
        && urls.iter().all(is_read)
        && values(&DEFAULTS.hosts).all(|host| is_this_machine(&host))
        && !environment(input).iter().chain(input.args).any(|word| is_deployed(word))
        && (!urls.is_empty() || sqlite_files(input).is_empty())
}

/// Returns a variable as a framework finds it: in the environment, or else in the project's settings.
pub fn setting(input: &RuleInput, name: &str) -> Option<BString> {
    let in_file = |file: &str| {
        let settings = read(input, file.as_bytes())?;
        let value = settings.lines().find_map(|line| {
            let line = line.trim_start_with(|first| first.is_whitespace() || first == '\u{feff}');
            line.strip_prefix(b"export ")
                .unwrap_or(line)
                .strip_prefix(name.as_bytes())?
                .trim_start()
                .strip_prefix(b"=")
        })?;
        Some(value.trim_with(|edge| edge.is_whitespace() || "'\"".contains(edge)).into())
    };
    input
        .context
        .caller
        .env(name)
        .or_else(|| DEFAULTS.settings_files.split_whitespace().rev().find_map(in_file))
}

/// Returns the name of the environment that the framework runs in, such as `test`.
pub fn environment(input: &RuleInput) -> Option<BString> {
    let in_arguments = |name: &str| {
        input.args.iter().find_map(|word| word.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
    };
    let mut names = DEFAULTS.environments.split_whitespace();
    names.find_map(|name| in_arguments(name).map(BString::from).or_else(|| setting(input, name)))
}

/// Returns the names of the SQLite files that lie where frameworks keep them.
pub fn sqlite_files(input: &RuleInput) -> Vec<BString> {
    let folders = DEFAULTS
        .sqlite_folders
        .split_whitespace()
        .filter_map(|folder| input.context.target(folder.as_bytes(), true).real());
    let names = folders
        .flat_map(|folder| folder.read_dir().into_iter().flatten().flatten())
        .map(|entry| BString::from(entry.file_name().as_bytes()));
    names
        .filter(|name| {
            name.rsplit_once_str(".").is_some_and(|(_, ending)| among(ending, "sqlite sqlite3 db"))
        })
        .collect()
}
