//! `guard-ebpf summary`, which `run` also prints when it ends.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use guard_log::describe;
use guard_log::record::{Bytes, LogRecord};
use guard_log::{Highlights, LoggedSession, Scope, Selection, SessionChoice, json};
use guard_protocol::Question;
use guard_sys::text::{command_line, counted_list, inert, inert_path, shorten};
use guard_undo::{Catalog, ChangeGroup, Changes, ChangesOptions};

use crate::columns::{pad, width};

/// Further questions are left to `pending`.
const MOST_QUESTIONS: usize = 4;

/// Sum a session up: what was deleted, committed, pushed, refused and asked, and what to do next
#[derive(clap::Args)]
pub struct Args {
    /// This session [default: the latest of the current project, else the latest of all]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Print one JSON object, in which no list is cut short
    #[arg(long)]
    json: bool,
}

pub struct Summary {
    session: LoggedSession,
    changes: Vec<ChangeGroup>,
    /// Why `changes` may lack some.
    warning: Option<String>,
    highlights: Highlights,
    /// Those of the session's project, also from earlier sessions.
    questions: Vec<Question>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    guard_sys::state::refuse_if_guarded("read a session's summary")?;
    let (summary, mut out) = (Summary::gather(args.session)?, std::io::stdout().lock());
    if args.json {
        json::write_line(&mut out, &summary.to_json())?;
    } else {
        write!(out, "{}", summary.to_text())?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Summary {
    pub fn gather(session: Option<String>) -> Result<Self> {
        let sessions = session.map_or(SessionChoice::Latest, SessionChoice::Named);
        let cwd = std::env::current_dir().unwrap_or_default();
        let mut selection = Selection::new(Scope { sessions, cwd, ..Scope::default() })?;
        let session = selection.only_session().context("no session has been recorded yet")?.clone();
        let options = ChangesOptions { session: Some(session.id.clone()), paths: Vec::new() };
        let opened = Catalog::read().and_then(|catalog| Changes::open(&catalog, &options));
        let (changes, warning) = match opened {
            Ok(changes) => {
                (changes.groups()?, changes.is_damaged.then(|| Changes::DAMAGED.to_owned()))
            }
            Err(error) => (Vec::new(), Some(format!("Its changes are not known: {error}"))),
        };
        // Without a controller, only root can read the questions.
        let mut questions = super::questions::open().unwrap_or_default();
        let project = session.projects.first().map(Bytes::as_path);
        questions.retain(|question| {
            question.uid == session.uid && Some(question.project.as_path()) == project
        });
        questions.sort_by_key(|question| question.session != session.id);
        Ok(Self {
            highlights: Highlights::of(&mut selection)?,
            session,
            changes,
            warning,
            questions,
        })
    }

    /// Whether the session has done anything worth a word.
    pub fn has_news(&self) -> bool {
        let Highlights { read_elsewhere, connections, secrets, statements, refusals } =
            &self.highlights;
        let has_asked = self.questions.iter().any(|question| question.session == self.session.id);
        has_asked
            || !self.changes.is_empty()
            || !read_elsewhere.is_empty()
            || !connections.is_empty()
            || !secrets.is_empty()
            || !statements.is_empty()
            || !refusals.is_empty()
    }

    fn describe(&self, record: &LogRecord) -> String {
        describe::in_short(record, &self.session)
    }

    fn read_elsewhere(&self) -> Vec<String> {
        self.highlights.read_elsewhere.iter().map(|path| inert_path(path)).collect()
    }

    /// Each command with what it is for.
    fn next_steps(&self) -> Vec<(String, &'static str)> {
        let of_session =
            |command: &str| format!("guard-ebpf {command} --session {}", inert(&self.session.id));
        let mut steps = Vec::new();
        if !self.changes.is_empty() {
            steps.push((of_session("changes --diff"), "shows every change"));
            steps.push((of_session("undo"), "takes them all back, or one with --step ID"));
        }
        if !self.highlights.refusals.is_empty() {
            steps.push((of_session("log --refused"), "says why each was refused"));
        }
        if !self.highlights.read_elsewhere.is_empty() {
            steps.push((of_session("log --kind elsewhere"), "says which commands read there"));
        }
        if !self.highlights.connections.is_empty() {
            steps.push((of_session("log --kind connect"), "says which commands connected"));
        }
        if !self.highlights.secrets.is_empty() {
            steps.push((of_session("log --kind secret"), "lists every secret that was used"));
        }
        if !self.highlights.statements.is_empty() {
            steps.push((of_session("log --kind statement"), "says what each statement lost"));
        }
        if let Some(first) = self.questions.first() {
            steps.push(("guard-ebpf pending".to_owned(), "shows the questions in full"));
            steps.push((
                format!("guard-ebpf approve {}", first.id),
                "allows one; see also --always, --all and reject",
            ));
        }
        steps
    }

    pub fn to_text(&self) -> String {
        let mut lines = vec![format!("session {}", describe::session_summary(&self.session))];
        lines.extend(self.warning.clone());
        let refusal = |(record, times): &(LogRecord, u64)| {
            let times = if *times > 1 { format!(" ({times} times)") } else { String::new() };
            format!("`{}`{times}", shorten(&self.describe(record), 60))
        };
        let refusals: Vec<String> = self.highlights.refusals.iter().map(refusal).collect();
        let elsewhere = self.read_elsewhere();
        let remotes: Vec<String> =
            self.highlights.connections.iter().map(|(remote, _)| remote.clone()).collect();
        let secrets: Vec<String> =
            self.highlights.secrets.iter().map(|used| self.describe(used)).collect();
        let statements = |loses: bool| -> Vec<String> {
            let chosen = self
                .highlights
                .statements
                .iter()
                .filter(|record| record.detail.loss.is_some() == loses);
            chosen.map(|record| format!("`{}`", shorten(&self.describe(record), 60))).collect()
        };
        let refused = if self.session.audit { "would have been refused" } else { "refused" };
        let groups = self.changes.iter().map(|group| (group.heading.as_str(), &group.names));
        for (heading, names) in groups.chain([
            ("destroyed your data in databases", &statements(true)),
            ("cleared its own data in databases", &statements(false)),
            ("read in other projects", &elsewhere),
            ("connected to", &remotes),
            ("secrets used", &secrets),
            (refused, &refusals),
        ]) {
            if !names.is_empty() {
                lines.push(format!("  {}", counted_list(heading, names)));
            }
        }
        if !self.questions.is_empty() {
            lines.push(format!("  open questions {}:", self.questions.len()));
        }
        for question in self.questions.iter().take(MOST_QUESTIONS) {
            let detail =
                question.loss.as_ref().or(question.reason.as_ref()).map(inert).unwrap_or_default();
            let command = shorten(&command_line(&question.argv), 40);
            lines.push(format!("    {}  `{command}`: {}", question.id, shorten(&detail, 70)));
        }
        let steps = self.next_steps();
        lines.push(
            if steps.is_empty() { "Nothing was changed, refused or asked." } else { "Next:" }
                .into(),
        );
        let column = steps.iter().map(|(command, _)| width(command)).max().unwrap_or(0);
        lines.extend(
            steps.iter().map(|(command, purpose)| format!("  {}  {purpose}", pad(command, column))),
        );
        lines.join("\n") + "\n"
    }

    fn to_json(&self) -> json::Object {
        let by_heading = |group: &ChangeGroup| {
            (group.heading.replace('\'', "").replace(' ', "_"), serde_json::json!(group.names))
        };
        let refusal = |(record, times): &(LogRecord, u64)| serde_json::json!({"id": record.id, "what": self.describe(record), "rule": record.rule, "times": times});
        let step = |(command, purpose)| serde_json::json!({"command": command, "purpose": purpose});
        let mut object = json::Object::default();
        object.add("session", json::session(&self.session));
        object.add("warning", &self.warning);
        object
            .add("changes", self.changes.iter().map(by_heading).collect::<serde_json::Map<_, _>>());
        object.add("read_elsewhere", self.read_elsewhere());
        let connection =
            |(to, times): &(String, u64)| serde_json::json!({"to": to, "times": times});
        object.add(
            "connections",
            self.highlights.connections.iter().map(connection).collect::<Vec<_>>(),
        );
        let secret = |used: &LogRecord| serde_json::json!({"store": used.detail.store, "tool": used.detail.tool, "path": used.parts().first().map(inert)});
        object.add("secrets", self.highlights.secrets.iter().map(secret).collect::<Vec<_>>());
        let statement = |record: &LogRecord| serde_json::json!({"id": record.id, "database": record.detail.database, "statement": record.parts().first().map(inert), "loss": record.detail.loss});
        object.add(
            "statements",
            self.highlights.statements.iter().map(statement).collect::<Vec<_>>(),
        );
        object.add("refusals", self.highlights.refusals.iter().map(refusal).collect::<Vec<_>>());
        object.add("questions", &self.questions);
        object.add("next", self.next_steps().into_iter().map(step).collect::<Vec<_>>());
        object
    }
}
