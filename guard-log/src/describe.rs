//! Records in words. All that comes out is inert text on one line.

use std::path::Path;

use guard_policy::{Response, Verdict, as_path};
use guard_sys::text::{command_line, count, inert, inert_path};

use super::record::{Answer, Kind, Record};

/// What the guard made of it, in a word or two. Empty when it had no say.
pub fn outcome(record: &Record) -> &'static str {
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
pub fn path(path: &Path, project: Option<&Path>) -> String {
    let inside = project.and_then(|project| path.strip_prefix(project).ok());
    inert_path(inside.filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(path))
}

/// How to show what depends on the reader.
#[derive(Clone, Copy)]
pub struct Wording<'a> {
    pub project: Option<&'a Path>,
    pub user_name: fn(u32) -> String,
}

impl Wording<'_> {
    /// Looks nothing up, as the controller must not.
    pub const PLAIN: Self = Self { project: None, user_name: |uid| format!("uid {uid}") };

    /// What happened, to follow the name of the kind.
    pub fn subject(&self, record: &Record) -> String {
        let (detail, parts) = (&record.detail, record.parts());
        let text = || inert(parts.first().unwrap_or(&&b""[..]));
        let number = detail.count.unwrap_or(0);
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
                let more = detail.repeats.map(|repeats| format!(" (and {repeats} more like it)"));
                paths.join(" -> ") + &more.unwrap_or_default()
            }
            _ => inert(parts.join(&b' ')),
        }
    }

    fn by(&self, record: &Record) -> String {
        record.detail.by.map(|uid| format!(" by {}", (self.user_name)(uid))).unwrap_or_default()
    }

    pub fn answer(&self, record: &Record) -> Option<String> {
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

/// The rule and its reason, what a question was about, or what the person wrote.
pub fn why(record: &Record) -> Option<String> {
    let detail = &record.detail;
    let words = [&record.rule, &detail.reason, &detail.loss, &detail.message];
    let words: Vec<String> = words.into_iter().flatten().map(inert).collect();
    (!words.is_empty()).then(|| words.join(": "))
}

/// How a command or a session ended.
pub fn ending(record: &Record) -> Option<String> {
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
pub fn sentence(record: &Record) -> String {
    let outcome = Some(outcome(record)).filter(|outcome| !outcome.is_empty());
    let outcome = outcome.map(|outcome| format!("{outcome}: ")).unwrap_or_default();
    let why = why(record).map(|why| format!(" ({why})")).unwrap_or_default();
    let subject = guard_sys::text::shorten(&Wording::PLAIN.subject(record), 1000);
    format!("{outcome}{} {subject}{why}", record.kind.name())
}

pub fn duration(duration: jiff::SignedDuration) -> String {
    match duration.as_millis().max(0) {
        milliseconds @ ..1000 => format!("{milliseconds}ms"),
        1000..60_000 => format!("{:.1}s", duration.as_secs_f64()),
        60_000..3_600_000 => format!("{}m{:02}s", duration.as_mins(), duration.as_secs() % 60),
        _ => format!("{}h{:02}m", duration.as_hours(), duration.as_mins() % 60),
    }
}
