//! Questions for a person. One about a command or a refused change outlives its wait and its session, so that an
//! answer on the person's return lets the next identical attempt through.

use std::path::{Path, PathBuf};

use bstr::BString;
use guard_policy::network::servers::Server;
use guard_policy::{Decision, Grant, Scope, approval, redact};
use guard_sys::text::{command_line, inert, inert_path, shorten};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{Answer, SessionInfo};

/// A longer command is shown cut, and cannot be approved for good.
const MOST_ARGUMENT_BYTES: usize = 8 * 1024;

/// A question. `pending --json` shows it, and it is stored in the same form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    /// The number by which a person answers it.
    pub id: u32,
    /// When it was asked, or answered if its answer is being kept.
    pub time: Timestamp,
    /// The id of the session that asked.
    pub session: String,
    /// The uid of that session's user.
    pub uid: u32,
    /// That session's main project.
    pub project: PathBuf,
    /// The command, without its secrets.
    pub argv: Vec<String>,
    /// Whether `argv` is exactly what would run.
    pub exact: bool,
    /// Where the command would run.
    pub cwd: String,
    /// The commands that started it, nearest first.
    pub parents: Vec<String>,
    /// The id of the rule that asks.
    pub rule: Option<String>,
    /// Why the rule asks.
    pub reason: Option<String>,
    /// What would be lost.
    pub loss: Option<String>,
    /// Why the files could not be saved first, so that this cannot be undone.
    #[serde(default)]
    pub no_undo: Option<String>,
    /// The line for a policy's `[exceptions]` that would lift the rule for this command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exception: Option<String>,
    /// Whether something is waiting for the answer right now.
    pub waiting: bool,
    /// Tells identical attempts of a command.
    pub digest: Option<String>,
    /// The file that the kernel did not let a session change, if that is what it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<RefusedFile>,
    /// What an approval opens, if the question is about a refusal of the kernel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
    /// What an approval covers. A stored question may lack it.
    #[serde(default)]
    pub scope: Option<Scope>,
}

/// A file or folder of which undo has no copy, as it was when the question was put.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedFile {
    /// Its real path.
    pub path: BString,
    /// Its inode's number.
    pub inode: u64,
    /// Its size in bytes.
    pub size: u64,
}

impl Question {
    /// Whether an answer is of use after the wait, to a later attempt.
    pub fn outlives_wait(&self) -> bool {
        self.digest.is_some() || self.is_about_refusal()
    }

    /// Whether it is about what the kernel has refused, and not about a command.
    pub fn is_about_refusal(&self) -> bool {
        self.file.is_some() || self.grant.is_some()
    }

    /// Whether an approval can cover a single attempt. What is opened stays so for a session at least.
    pub fn can_be_approved_once(&self) -> bool {
        matches!(self.grant, None | Some(Grant::BulkDelete))
    }

    /// What an answer to it amounts to. A project is asked about each host, and each kind of database
    /// that cannot be read, only once.
    pub fn meaning_of(&self, answer: Answer) -> Answer {
        match (&self.grant, answer) {
            (Some(Grant::Connection(_)), Answer::Once) => Answer::Always,
            (Some(Grant::Server(id)), Answer::Once)
                if Server::named(id).is_some_and(Server::is_database) =>
            {
                Answer::Always
            }
            (_, answer) => answer,
        }
    }

    /// Says what an answer has done, given this question as it was when it was answered.
    pub fn outcome(&self, answer: &Answer) -> String {
        let command = shorten(&command_line(&self.argv), 200);
        let (project, answer) = (inert_path(&self.project), &self.meaning_of(answer.clone()));
        let who = match answer {
            Answer::Always => format!("all sessions in {project}"),
            _ => format!("the running or else the next session in {project}"),
        };
        match (&self.grant, answer) {
            (_, Answer::Rejected { .. }) => format!("rejected: {command}"),
            (Some(Grant::Path(path)), _) => {
                format!("approved: {who} may change {}", inert_path(path))
            }
            (Some(Grant::Connection(host)), _) => {
                format!("approved: {who} may connect to {}", inert(host))
            }
            (Some(Grant::Server(server)), _) => {
                format!("approved: {who} may use {} from any program", inert(server))
            }
            (Some(Grant::Secret(what)), _) => {
                format!("approved: {who} may read the secrets of {} from any program", inert(what))
            }
            (Some(Grant::BulkDelete), Answer::Once) => {
                format!("approved: {who} may make one bulk delete")
            }
            (Some(Grant::BulkDelete), _) => {
                format!("approved: {who} may delete any number of files")
            }
            (None, Answer::Always) => format!("approved for {who}: {command}"),
            (None, Answer::ForSession) if self.waiting => {
                format!("approved for the rest of its session: {command}")
            }
            (None, Answer::ForSession) => {
                format!("approved for the rest of the session that next tries it: {command}")
            }
            (None, _) if self.waiting => format!("approved: {command}"),
            (None, _) => format!("approved for its next attempt: {command}"),
        }
    }

    /// A question about a command, which has no id or rule yet.
    pub fn about(session: &SessionInfo, argv: &[BString], cwd: &Path) -> Self {
        let mut room = MOST_ARGUMENT_BYTES;
        let mut shown: Vec<String> = Vec::new();
        for word in redact::argv(argv) {
            shown.push(shorten(&word.to_string(), room));
            room = room.saturating_sub(word.len() + 1);
            if room == 0 {
                shown.push("…".into());
                break;
            }
        }
        Self {
            id: 0,
            time: Timestamp::now(),
            session: session.id.clone(),
            uid: session.account.uid,
            project: session.projects.first().cloned().unwrap_or_default(),
            exact: shown.iter().map(String::as_bytes).eq(argv.iter().map(|word| word.as_slice())),
            argv: shown,
            cwd: inert_path(cwd),
            parents: Vec::new(),
            rule: None,
            reason: None,
            loss: None,
            exception: None,
            waiting: false,
            digest: None,
            file: None,
            grant: None,
            no_undo: None,
            scope: None,
        }
    }

    /// Whether an approval of this question also answers the one that the same command raises now.
    pub fn covers(&self, now: &Decision) -> bool {
        approval::covers(self.scope.as_ref(), self.rule.as_deref(), self.loss.as_deref(), now)
    }

    /// Whether a person who has read this question has read `other` too.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.outlives_wait()
            && (&self.digest, &self.file) == (&other.digest, &other.file)
            && (&self.project, &self.grant) == (&other.project, &other.grant)
            && (&self.rule, &self.loss) == (&other.rule, &other.loss)
            && self.no_undo.is_some() == other.no_undo.is_some()
            && (self.scope.is_none() || self.scope == other.scope)
    }

    /// The command as an event has it.
    pub fn words(&self) -> Vec<BString> {
        self.argv.iter().map(|word| word.as_str().into()).collect()
    }

    /// What a person needs to decide, as labelled lines that are safe in a terminal.
    pub fn details(&self) -> Vec<(&'static str, String)> {
        let parents = (!self.parents.is_empty()).then(|| self.parents.join(" ← "));
        let state =
            if self.waiting { "waiting now" } else { "refused; an approval covers the next try" };
        let opens = match &self.grant {
            Some(Grant::Path(path)) => Some(inert_path(path)),
            Some(Grant::Connection(host)) => {
                Some(format!("{host}, for the project, unless it is approved for the session"))
            }
            Some(Grant::Server(what) | Grant::Secret(what)) => {
                Some(format!("{what}, to any program"))
            }
            Some(Grant::BulkDelete) | None => None,
        };
        let lines = [
            ("Command", Some(command_line(&self.argv))),
            ("Folder", Some(self.cwd.clone())),
            ("Started by", parents),
            ("Rule", self.rule.clone()),
            ("Why", self.reason.clone()),
            ("Would lose", self.loss.clone()),
            ("Would open", opens),
            ("No undo", self.no_undo.as_ref().map(|why| format!("This cannot be undone: {why}"))),
            ("Exception", self.exception.as_ref().map(|line| format!("{line} under [exceptions]"))),
            ("State", Some(state.to_owned())),
        ];
        lines.into_iter().filter_map(|(label, text)| Some((label, inert(text?)))).collect()
    }
}
