//! Made-up sessions, told to a writer as the controller would tell them.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::BString;
use guard_log::Writer;
use guard_policy::{Class, Response, Verdict};
use guard_protocol::event::{
    Actor, Answer, CommandId, Event, FileEvent, FileOperation, Observer, Ruling, SessionInfo, What,
};
use guard_sys::account::Account;
use jiff::{SignedDuration, Timestamp};

pub fn words(line: &str) -> Vec<BString> {
    shlex::split(line).unwrap().into_iter().map(BString::from).collect()
}

pub fn ruling(verdict: Verdict, went_ahead: bool, rule: &str, reason: &str) -> Ruling {
    let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let response = (!went_ahead).then_some(Response::Block);
    Ruling {
        verdict,
        went_ahead,
        rule: given(rule),
        reason: given(reason),
        instead: None,
        response,
    }
}

/// Plays one session's events, a millisecond apart.
pub struct Script<'a> {
    writer: &'a Writer,
    info: Arc<SessionInfo>,
    time: Cell<Timestamp>,
    commands: Cell<CommandId>,
}

impl<'a> Script<'a> {
    pub fn start(
        writer: &'a Writer,
        id: &str,
        uid: u32,
        project: PathBuf,
        started: Timestamp,
    ) -> Self {
        let (name, home, shell) = ("dev".into(), "/home/dev".into(), "/bin/sh".into());
        let info = SessionInfo {
            id: id.into(),
            started,
            account: Account { name, uid, gid: uid, groups: Vec::new(), home, shell },
            projects: vec![project],
            cgroup: "/sys/fs/cgroup/agent".into(),
            command: words("agent"),
            audit: false,
        };
        let script =
            Self { writer, info: Arc::new(info), time: Cell::new(started), commands: Cell::new(0) };
        script.tell(What::Started { resumed: false, policy_files: Vec::new() });
        script
    }

    pub fn wait(&self, milliseconds: i64) {
        self.time.set(self.time.get() + SignedDuration::from_millis(milliseconds));
    }

    pub fn tell(&self, what: What) {
        self.wait(1);
        self.writer.observe(&Event {
            time: self.time.get(),
            session: Arc::clone(&self.info),
            what,
        });
    }

    /// Every process has the same pid, so nothing can depend on pids.
    fn actor(&self, command: Option<CommandId>) -> Actor {
        Actor {
            pid: 100,
            parent_pid: 99,
            uid: self.info.account.uid,
            cwd: self.info.projects[0].clone(),
            command,
        }
    }

    pub fn exec(&self, parent: Option<CommandId>, argv: Vec<BString>, ruling: Ruling) -> CommandId {
        let id = self.commands.get() + 1;
        self.commands.set(id);
        let name = argv.first().map_or(&b"none"[..], |name| name);
        let program = PathBuf::from("/usr/bin").join(OsStr::from_bytes(name));
        self.tell(What::Exec { actor: self.actor(parent), id, program, argv, ruling });
        id
    }

    pub fn run(&self, parent: Option<CommandId>, line: &str) -> CommandId {
        self.exec(parent, words(line), ruling(Verdict::Allow, true, "", ""))
    }

    pub fn exit(&self, id: CommandId, code: i32) {
        self.tell(What::Exit { id, status: code << 8 });
    }

    pub fn deny(&self, parent: Option<CommandId>, line: &str, rule: &str) -> CommandId {
        self.exec(parent, words(line), ruling(Verdict::Deny, false, rule, "it would lose work"))
    }

    pub fn ask(
        &self,
        parent: Option<CommandId>,
        line: &str,
        rule: &str,
        answer: Answer,
    ) -> CommandId {
        let (argv, question) = (words(line), self.commands.get() as u32);
        self.tell(What::Asked {
            question,
            argv: argv.clone(),
            rule: Some(rule.into()),
            loss: None,
        });
        let approved = matches!(answer, Answer::Once | Answer::ForSession | Answer::Always);
        self.tell(What::Answered { question, argv: argv.clone(), answer, by: Some(0) });
        self.exec(parent, argv, ruling(Verdict::Ask, approved, rule, "it cannot be undone"))
    }

    pub fn file_event(
        &self,
        by: CommandId,
        operation: FileOperation,
        path: impl AsRef<[u8]>,
    ) -> FileEvent {
        FileEvent {
            actor: self.actor(Some(by)),
            operation,
            path: self.info.projects[0].join(OsStr::from_bytes(path.as_ref())),
            to: None,
            class: Class::Project,
            before: None,
            refusal: None,
            repeats: 0,
        }
    }

    pub fn file(&self, by: CommandId, operation: FileOperation, path: impl AsRef<[u8]>) {
        self.tell(What::File(self.file_event(by, operation, path)));
    }

    pub fn rename(&self, by: CommandId, from: &str, to: &str) {
        let to = Some(self.info.projects[0].join(to));
        self.tell(What::File(FileEvent { to, ..self.file_event(by, FileOperation::Rename, from) }));
    }

    pub fn end(&self) {
        self.tell(What::Ended { status: Some(0) });
    }
}
