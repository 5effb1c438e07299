//! Turns the controller's events into records: redacted, and with repeated writes left out.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use bstr::BString;
use guard_policy::network::Remote;
use guard_policy::redact;
use guard_policy::{Class, Verdict};
use guard_protocol::event::{
    self, Actor, ConnectEvent, Event, FileEvent, FileOperation, Ruling, What,
};
use rustc_hash::FxHashMap;

use crate::record::{Answer, Bytes, Kind, LogRecord};

/// Past this many files a session's memory starts afresh, so a write may be recorded twice.
const MOST_FILES: usize = 200_000;
const MOST_ANSWERS: usize = 64;

/// Turns events into records, and remembers of each session what that needs.
#[derive(Default)]
pub struct Intake {
    sessions: FxHashMap<String, SessionMemory>,
}

#[derive(Default)]
struct SessionMemory {
    /// Keyed at random, so that an agent cannot hide a write behind another file's hash.
    hasher: RandomState,
    touched: HashSet<u64>,
    /// Answers whose command has not been recorded yet, by the hash of its arguments.
    answers: VecDeque<(u64, Answer, Option<u32>)>,
}

impl Intake {
    /// Returns the record of an event, or `None` for a write that repeats an earlier one.
    pub fn record(&mut self, event: &Event) -> Option<LogRecord> {
        let session = &event.session;
        if !self.sessions.contains_key(&session.id) {
            self.sessions.insert(session.id.clone(), SessionMemory::default());
        }
        let memory = self.sessions.get_mut(&session.id)?;
        if matches!(&event.what, What::File(file) if memory.is_repeat(file)) {
            return None;
        }
        let mut record = convert(event);
        match &event.what {
            What::Answered { argv, .. } => memory.note_answer(argv, &record),
            What::Exec { argv, ruling, .. } if ruling.verdict == Verdict::Ask => {
                memory.add_answer(argv, &mut record);
            }
            What::Ended { .. } => {
                self.sessions.remove(&session.id);
            }
            _ => {}
        }
        Some(record)
    }
}

impl SessionMemory {
    fn is_repeat(&mut self, file: &FileEvent) -> bool {
        use FileOperation::{Attributes, Rename, Unlink, Write};
        if file.refusal.is_some() {
            return false;
        }
        let key = |operation: FileOperation, path: &Path| {
            self.hasher.hash_one((operation, path.as_os_str()))
        };
        match file.operation {
            // Each change to an agent's settings counts.
            Write | Attributes if file.class == Class::Project => {
                if self.touched.len() >= MOST_FILES {
                    self.touched.clear();
                }
                !self.touched.insert(key(file.operation, &file.path))
            }
            // What next has one of these names is another file.
            Unlink | Rename => {
                for path in [&file.path].into_iter().chain(&file.to) {
                    self.touched.remove(&key(Write, path));
                    self.touched.remove(&key(Attributes, path));
                }
                false
            }
            _ => false,
        }
    }

    fn note_answer(&mut self, argv: &[BString], record: &LogRecord) {
        self.answers.truncate(MOST_ANSWERS);
        if let Some(answer) = record.detail.answer {
            self.answers.push_front((self.hasher.hash_one(argv), answer, record.detail.by));
        }
    }

    fn add_answer(&mut self, argv: &[BString], exec: &mut LogRecord) {
        let key = self.hasher.hash_one(argv);
        let found = self
            .answers
            .iter()
            .position(|(asked, answer, _)| *asked == key && answer.approves() != exec.refused());
        if let Some((_, answer, by)) = found.and_then(|index| self.answers.remove(index)) {
            (exec.detail.answer, exec.detail.by) = (Some(answer), by);
        }
    }
}

fn convert(event: &Event) -> LogRecord {
    let session = &event.session;
    let mut record = LogRecord::new(event.time, &session.id, Kind::Unknown);
    let paths = |paths: &[PathBuf]| Some(paths.iter().map(|path| Bytes::of_path(path)).collect());
    record.kind = match &event.what {
        What::Started { resumed, policy_files } => {
            add_argv(&mut record, &session.command);
            let detail = &mut record.detail;
            (detail.resumed, detail.audit) = (Some(*resumed), Some(session.audit));
            (detail.projects, detail.policy_files) =
                (paths(&session.projects), paths(policy_files));
            detail.cgroup = Some(Bytes::of_path(&session.cgroup));
            detail.uid = Some(session.account.uid);
            Kind::Start
        }
        What::Ended { status } => {
            record.detail.exit_status = *status;
            Kind::End
        }
        What::Exec { actor, id, program, argv, ruling } => {
            add_actor(&mut record, actor);
            add_argv(&mut record, argv);
            add_ruling(&mut record, ruling);
            (record.command, record.detail.parent) = (Some(*id), actor.command);
            record.detail.executable = Some(Bytes::of_path(program));
            Kind::Exec
        }
        What::Exit { id, status } => {
            let status = ExitStatus::from_raw(*status);
            record.command = Some(*id);
            record.detail.exit_status =
                status.code().or(status.signal().map(|signal| 128 + signal));
            record.detail.signal = status.signal().map(i32::unsigned_abs);
            Kind::Exit
        }
        What::File(file) => add_file(&mut record, file),
        What::Signal { actor, target_pid, signal, ruling } => {
            add_actor(&mut record, actor);
            add_ruling(&mut record, ruling);
            (record.detail.target_pid, record.detail.signal) = (Some(*target_pid), Some(*signal));
            Kind::Signal
        }
        What::Connect(connection) => add_connection(&mut record, connection),
        What::Statement { actor, database, statement, loss, ruling } => {
            add_actor(&mut record, actor);
            add_ruling(&mut record, ruling);
            record.add_part(statement.as_bytes());
            record.detail.database = (!database.is_empty()).then(|| database.clone());
            record.detail.loss = redacted(loss);
            Kind::Statement
        }
        What::SecretUsed { actor, store, tool, path } => {
            add_actor(&mut record, actor);
            record.add_part(path.as_os_str().as_bytes());
            (record.detail.store, record.detail.tool) = (Some(store.clone()), Some(tool.clone()));
            Kind::Secret
        }
        What::ReadElsewhere { actor, repository } => {
            add_actor(&mut record, actor);
            record.add_part(repository.as_os_str().as_bytes());
            Kind::Elsewhere
        }
        What::Churn { deletes } => {
            record.detail.count = Some(*deletes);
            Kind::Churn
        }
        What::Asked { question, argv, rule, loss } => {
            add_argv(&mut record, argv);
            record.rule.clone_from(rule);
            (record.detail.question, record.detail.loss) = (Some(*question), redacted(loss));
            Kind::Question
        }
        What::Answered { question, argv, answer, by } => {
            add_argv(&mut record, argv);
            add_answer(&mut record, answer);
            (record.detail.question, record.detail.by) = (Some(*question), *by);
            Kind::Answer
        }
        What::PolicyChanged { description, by } => {
            record.add_part(redact::text(description).as_bytes());
            record.detail.by = *by;
            Kind::Policy
        }
        What::PhaseChanged { from, to, event, by, graph } => {
            let way = [from.as_deref(), Some(to.as_deref().unwrap_or("off"))].into_iter().flatten();
            let cause = event.as_ref().map(|event| format!(" on {event}")).unwrap_or_default();
            record.add_part((way.collect::<Vec<_>>().join(" -> ") + &cause).as_bytes());
            let detail = &mut record.detail;
            (detail.phase, detail.event) = (to.clone(), event.clone());
            (detail.by, detail.graph) = (*by, graph.clone());
            Kind::Phase
        }
        What::PhaseRefused { what, ruling } => {
            record.add_part(redact::text(what).as_bytes());
            add_ruling(&mut record, ruling);
            Kind::Phase
        }
        What::Gap { lost, cause } => {
            record.add_part(cause.as_bytes());
            record.detail.count = Some(*lost);
            Kind::Gap
        }
    };
    if session.audit && record.verdict > Some(Verdict::Allow) {
        record.detail.audit = Some(true);
    }
    record
}

fn redacted(text: &Option<String>) -> Option<String> {
    text.as_deref().map(redact::text)
}

fn add_argv(record: &mut LogRecord, argv: &[BString]) {
    for word in redact::argv(argv) {
        record.add_part(&word);
    }
}

fn add_actor(record: &mut LogRecord, actor: &Actor) {
    record.command = actor.command;
    let detail = &mut record.detail;
    (detail.pid, detail.ppid, detail.uid) =
        (Some(actor.pid), Some(actor.parent_pid), Some(actor.uid));
    detail.cwd = Some(Bytes::of_path(&actor.cwd));
}

fn add_ruling(record: &mut LogRecord, ruling: &Ruling) {
    record.verdict = Some(ruling.verdict);
    record.rule.clone_from(&ruling.rule);
    let detail = &mut record.detail;
    (detail.went_ahead, detail.response) = (Some(ruling.went_ahead), ruling.response);
    (detail.reason, detail.instead) = (redacted(&ruling.reason), redacted(&ruling.instead));
}

fn add_answer(record: &mut LogRecord, answer: &event::Answer) {
    record.detail.answer = Some(match answer {
        event::Answer::Once => Answer::Once,
        event::Answer::ForSession => Answer::Session,
        event::Answer::Always => Answer::Always,
        event::Answer::Rejected { message } => {
            record.detail.message = redacted(message);
            Answer::Rejected
        }
        event::Answer::TimedOut => Answer::TimedOut,
        event::Answer::Withdrawn => Answer::Withdrawn,
    });
}

fn add_file(record: &mut LogRecord, file: &FileEvent) -> Kind {
    add_actor(record, &file.actor);
    for path in [&file.path].into_iter().chain(&file.to) {
        record.add_part(path.as_os_str().as_bytes());
    }
    if let Some(ruling) = &file.refusal {
        add_ruling(record, ruling);
    }
    record.detail.class = Some(file.class);
    record.detail.size = file.before.map(|before| before.size);
    record.detail.repeats = Some(file.repeats).filter(|repeats| *repeats > 0);
    match file.operation {
        FileOperation::Create => Kind::Create,
        FileOperation::Write => Kind::Write,
        FileOperation::Unlink => Kind::Delete,
        FileOperation::Rmdir => Kind::Rmdir,
        FileOperation::Rename => Kind::Rename,
        FileOperation::Link => Kind::Link,
        FileOperation::Attributes => Kind::Attributes,
        FileOperation::Read => Kind::Read,
    }
}

fn add_connection(record: &mut LogRecord, connection: &ConnectEvent) -> Kind {
    add_actor(record, &connection.actor);
    add_ruling(record, &connection.ruling);
    record.add_part(connection.remote.to_string().as_bytes());
    // A search reads the subject, so that has the address too.
    if let Remote::Host { address, name: Some(_), .. } = &connection.remote {
        record.add_part(address.to_string().as_bytes());
    }
    let detail = &mut record.detail;
    detail.repeats = Some(connection.repeats).filter(|repeats| *repeats > 0);
    let protocol = match connection.remote.clone() {
        Remote::Host { address, port, name, is_datagram } => {
            (detail.address, detail.port, detail.host) = (Some(address), Some(port), name);
            if is_datagram { "udp" } else { "tcp" }
        }
        Remote::Server { server, .. } => {
            detail.server = Some(server);
            "unix"
        }
        Remote::BusCall { server, .. } => {
            detail.server = Some(server);
            "dbus"
        }
    };
    detail.protocol = Some(protocol.into());
    Kind::Connect
}
