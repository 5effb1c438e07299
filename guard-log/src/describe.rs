//! Records in words. All that comes out is inert text on one line.

use std::collections::HashMap;
use std::path::Path;

use guard_policy::{Response, Verdict, as_path};
use guard_sys::account::Account;
use guard_sys::text::{command_line, count, inert, inert_path, shorten};
use jiff::tz::TimeZone;
use parking_lot::Mutex;

use crate::query::LinkedRecord;
use crate::record::{Answer, Kind, LogRecord};
use crate::session::LoggedSession;

/// Says in a word or two what the guard made of a record. The text is empty when it had no say.
pub fn outcome(record: &LogRecord) -> &'static str {
    match (record.verdict, record.refused(), record.detail.response) {
        (None, ..) => "",
        (_, true, Some(Response::Kill)) => "deny, kill",
        (_, true, Some(Response::Freeze)) => "deny, freeze",
        (Some(Verdict::Ask), true, _) => "ask, refused",
        (_, true, _) => "deny",
        (Some(Verdict::Allow), ..) => "allow",
        (Some(Verdict::Ask), ..) if record.objected_to() => "would ask",
        (Some(Verdict::Ask), ..) => "ask, allowed",
        (Some(Verdict::Deny), ..) => "would deny",
    }
}

/// A path, relative to the project if it lies there.
pub(crate) fn path(path: &Path, project: Option<&Path>) -> String {
    let inside = project.and_then(|project| path.strip_prefix(project).ok());
    inert_path(inside.filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(path))
}

/// Words the parts of a record that depend on the reader.
#[derive(Clone, Copy)]
pub struct Wording<'a> {
    /// Paths in this folder are shown relative to it.
    pub project: Option<&'a Path>,
    /// This function names the user with a uid.
    pub user_name: fn(u32) -> String,
}

impl Wording<'_> {
    /// This wording looks nothing up, as the controller must not.
    pub const PLAIN: Self = Self { project: None, user_name: |uid| format!("uid {uid}") };

    /// Says what happened, in words that follow the name of the kind.
    pub fn subject(&self, record: &LogRecord) -> String {
        let (detail, parts) = (&record.detail, record.parts());
        let text = || inert(parts.first().unwrap_or(&&b""[..]));
        let number = detail.count.unwrap_or(0);
        let more = detail
            .repeats
            .map(|repeats| format!(" (and {repeats} more like it)"))
            .unwrap_or_default();
        match record.kind {
            Kind::Exec | Kind::Question => command_line(&parts),
            Kind::Start if detail.resumed == Some(true) => {
                "another controller took the session over".into()
            }
            Kind::Start if parts.is_empty() => {
                format!("guarding {}", detail.cgroup.as_ref().map(inert).unwrap_or_default())
            }
            Kind::Start => command_line(&parts),
            Kind::End | Kind::Exit => ending(record).unwrap_or_else(|| "the session ended".into()),
            Kind::Signal => match (detail.signal.unwrap_or(0), detail.target_pid.unwrap_or(0)) {
                (0, pid) => format!("ptrace of pid {pid}"),
                (signal, pid) => format!("{} to pid {pid}", signal_name(signal)),
            },
            Kind::Connect => {
                let address = parts.get(1).map(|address| format!(" at {}", inert(address)));
                let udp = if detail.protocol.as_deref() == Some("udp") { " over UDP" } else { "" };
                format!("{}{}{udp}{more}", text(), address.unwrap_or_default())
            }
            Kind::Statement if let Some(database) = &detail.database => {
                format!("{} in {}", text(), inert(database))
            }
            Kind::Secret => {
                let file = path(as_path(parts.first().unwrap_or(&&b""[..])), self.project);
                format!("{file} by {}", detail.tool.as_ref().map(inert).unwrap_or_default())
            }
            Kind::Churn => format!("{} in disposable places", count(number, "delete")),
            Kind::Answer => {
                format!("{}: {}", self.answer(record).unwrap_or_default(), command_line(&parts))
            }
            Kind::Policy | Kind::Phase => format!("{}{}", text(), self.by(record)),
            Kind::Gap if number == 0 => format!("events may be missing: {}", text()),
            Kind::Gap => format!("{} lost: {}", count(number, "event"), text()),
            Kind::Prune => format!("{} removed: {}", count(number, "old record"), text()),
            kind if kind.is_about_paths() => {
                let paths: Vec<String> =
                    parts.iter().map(|part| path(as_path(part), self.project)).collect();
                paths.join(" -> ") + &more
            }
            _ => inert(parts.join(&b' ')),
        }
    }

    fn by(&self, record: &LogRecord) -> String {
        record.detail.by.map(|uid| format!(" by {}", (self.user_name)(uid))).unwrap_or_default()
    }

    /// Says how a question was answered and by whom, if the record tells.
    pub fn answer(&self, record: &LogRecord) -> Option<String> {
        let answer = match record.detail.answer? {
            Answer::Once => "approved",
            Answer::Session => "approved for the session",
            Answer::Always => "approved for good",
            Answer::Rejected => "rejected",
            Answer::TimedOut => "not answered in time",
            Answer::Withdrawn => "withdrawn",
        };
        Some(format!("{answer}{}", self.by(record)))
    }
}

/// Returns the rule and its reason, what a question was about, or what the person wrote.
pub fn why(record: &LogRecord) -> Option<String> {
    let detail = &record.detail;
    let words = [&record.rule, &detail.reason, &detail.loss, &detail.message];
    let words: Vec<String> = words.into_iter().flatten().map(inert).collect();
    (!words.is_empty()).then(|| words.join(": "))
}

/// How a command or a session ended.
fn ending(record: &LogRecord) -> Option<String> {
    match record.detail.signal {
        Some(signal) => Some(signal_name(signal)),
        None => record.detail.exit_status.map(|status| format!("exit {status}")),
    }
}

fn signal_name(number: u32) -> String {
    let signal = nix::sys::signal::Signal::try_from(number.cast_signed());
    signal.map_or_else(|_| format!("signal {number}"), |signal| signal.as_str().to_owned())
}

/// The whole record on one line, for the journal and other collectors.
pub(crate) fn sentence(record: &LogRecord) -> String {
    let outcome = Some(outcome(record)).filter(|outcome| !outcome.is_empty());
    let outcome = outcome.map(|outcome| format!("{outcome}: ")).unwrap_or_default();
    let why = why(record).map(|why| format!(" ({why})")).unwrap_or_default();
    let subject = shorten(&Wording::PLAIN.subject(record), 1000);
    format!("{outcome}{} {subject}{why}", record.kind.name())
}

/// Returns a duration in a short form, such as `12ms` or `3m05s`.
pub fn duration(duration: jiff::SignedDuration) -> String {
    match duration.as_millis().max(0) {
        milliseconds @ ..1000 => format!("{milliseconds}ms"),
        1000..60_000 => format!("{:.1}s", duration.as_secs_f64()),
        60_000..3_600_000 => format!("{}m{:02}s", duration.as_mins(), duration.as_secs() % 60),
        _ => format!("{}h{:02}m", duration.as_hours(), duration.as_mins() % 60),
    }
}

/// Returns a user's name, which it looks up once. The controller must not call this, because it
/// asks NSS.
pub fn user_name(uid: u32) -> String {
    static KNOWN: Mutex<Option<HashMap<u32, String>>> = Mutex::new(None);
    let look_up = || {
        Account::with_uid(uid).map_or_else(|_| format!("uid {uid}"), |account| inert(account.name))
    };
    KNOWN.lock().get_or_insert_default().entry(uid).or_insert_with(look_up).clone()
}

/// Says how a command ended and how long it ran, such as `exit 0, 12ms`, if it has ended.
pub fn result(entry: &LinkedRecord) -> Option<String> {
    ending_after(entry.exit.as_ref()?, entry.duration()?)
}

pub(crate) fn ending_after(exit: &LogRecord, took: jiff::SignedDuration) -> Option<String> {
    Some(format!("{}, {}", ending(exit)?, duration(took)))
}

/// Says in a few words what a record is about, with its kind unless that goes without saying.
pub fn in_short(record: &LogRecord, session: &LoggedSession) -> String {
    let project = session.projects.first().map(|project| project.as_path());
    let subject = Wording { project, user_name }.subject(record);
    match record.kind {
        Kind::Exec | Kind::Secret | Kind::Statement => subject,
        kind => format!("{} {subject}", kind.name()),
    }
}

/// Says what the session ran, or names the cgroup that it guarded.
pub fn title(session: &LoggedSession) -> String {
    match session.command.as_slice() {
        [] => format!("cgroup {}", inert(&session.cgroup)),
        command => command_line(command),
    }
}

/// Sums a session up in one line.
pub fn session_summary(session: &LoggedSession) -> String {
    let totals = &session.totals;
    let refusal = if session.audit { "would-be refusal" } else { "refusal" };
    let mut facts =
        vec![count(totals.commands, "command"), count(totals.file_changes, "file change")];
    let if_any = [
        (totals.disposable_deletes, "disposable delete"),
        (totals.refusals, refusal),
        (totals.approvals, "approval"),
        (totals.gaps, "gap"),
    ];
    facts.extend(
        if_any.iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(*number, noun)),
    );
    let ending = match (totals.ended, totals.exit_status) {
        (false, _) => "not ended".to_owned(),
        (true, None) => "ended".to_owned(),
        (true, Some(status)) => format!("exit {status}"),
    };
    format!(
        "{}  {}  {}  {}  {}  ({}; {}, {ending})",
        inert(&session.id),
        session.started.to_zoned(TimeZone::system()).strftime("%F %R"),
        inert(&session.user),
        session.projects.first().map(inert).unwrap_or_default(),
        shorten(&title(session), 60),
        facts.join(", "),
        duration(totals.last_time.duration_since(session.started)),
    )
}
