//! A writer in a temporary folder, with a socket in the journal's place.

use std::collections::HashMap;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use guard_log::{Locations, Retention, Writer};
use jiff::Timestamp;
use serde_json::Value;
use tempfile::TempDir;

pub use crate::script::{Script, ruling, words};

pub const UID: u32 = 4242;
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Rig {
    pub temp: TempDir,
    pub locations: Locations,
    pub writer: Writer,
    pub project: PathBuf,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Retention::default())
    }

    pub fn with(retention: Retention) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let locations = Locations::below(temp.path());
        let project = temp.path().canonicalize().unwrap().join("project");
        std::fs::create_dir(&project).unwrap();
        Self { writer: Writer::start_at(locations.clone(), retention), temp, locations, project }
    }

    pub fn folder(&self) -> PathBuf {
        self.locations.folder(UID)
    }

    pub fn session(&self, id: &str) -> Script<'_> {
        Script::start(&self.writer, id, UID, self.project.clone(), Timestamp::now())
    }

    pub fn listen_as_journal(&self) -> UnixDatagram {
        let socket = UnixDatagram::bind(&self.locations.journal_socket).unwrap();
        socket.set_nonblocking(true).unwrap();
        socket
    }

    /// `guard-ebpf ARGS --from` this log, run in the project.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_guard-ebpf"));
        command.args(shlex::split(args).unwrap()).arg("--from").arg(self.folder());
        command.current_dir(&self.project).env("TZ", "UTC").env("HOME", self.temp.path());
        command.env_remove("SUDO_UID").env_remove("XDG_CONFIG_HOME");
        command
    }

    pub fn output(&self, args: &str) -> Output {
        self.writer.flush(PATIENCE);
        self.command(args).output().unwrap()
    }

    pub fn text(&self, args: &str) -> String {
        let output = self.output(args);
        assert!(output.status.success(), "{args}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json(&self, args: &str) -> Vec<Value> {
        let text = self.text(&format!("{args} --json"));
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Changes the database as root could, with SQLite as it comes.
    pub fn tamper(&self, sql: &str) {
        self.writer.flush(PATIENCE);
        rusqlite::Connection::open(self.folder().join("log.db"))
            .unwrap()
            .execute_batch(sql)
            .unwrap();
    }
}

/// The fields of each entry that is waiting.
pub fn journal_entries(socket: &UnixDatagram) -> Vec<HashMap<String, String>> {
    let mut buffer = vec![0; 1 << 17];
    let next = || {
        let length = socket.recv(&mut buffer).ok()?;
        let lines = str::from_utf8(&buffer[..length]).unwrap().lines();
        let fields = lines.map(|line| line.split_once('=').unwrap());
        Some(fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    };
    std::iter::from_fn(next).collect()
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
