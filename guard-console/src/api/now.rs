//! The running sessions and the open questions, and what a person does about them.

use std::time::Duration;

use guard_policy::phase::View;
use guard_policy::{Person, expand};
use guard_protocol::event::Answer;
use guard_protocol::{Choice, Client, Question, Reply, Request, SessionStatus, phase};
use guard_sys::text::{inert_path, shorten};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::feed::{Feed, NumberedLine};
use crate::error::{Error, Result};

/// An answer from the command line raises no event once its session has ended, so the page looks this often.
const PATIENCE: Duration = Duration::from_secs(4);
/// A build has news all the time. The page cannot pause itself, since a hidden tab's timers are late.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_MESSAGE: usize = 2000;

#[derive(Serialize)]
pub struct Now {
    latest: u64,
    lines: Vec<NumberedLine>,
    has_controller: bool,
    problems: Vec<String>,
    sessions: Vec<Value>,
    questions: Vec<Value>,
}

/// Waits for news, if the page knows the `latest` of the last answer.
pub fn state(known: Option<u64>, feed: &Feed) -> Result<Now> {
    if known.is_some() {
        std::thread::sleep(SHORTEST_PAUSE);
    }
    let (latest, lines) = feed.since(known, PATIENCE);
    let (problems, sessions, questions) = Default::default();
    let mut now = Now { latest, lines, has_controller: false, problems, sessions, questions };
    if let Ok(Reply::Status(status)) = ask(&Request::Status)
        && let Ok(Reply::Questions(questions)) = ask(&Request::Pending)
    {
        now.has_controller = true;
        now.problems.extend(status.controller.into_iter().flat_map(|own| own.problems));
        now.problems.extend(status.stranded.iter().map(ToString::to_string));
        now.sessions = status.sessions.iter().map(describe_session).collect();
        now.questions = questions.iter().map(describe_question).collect();
    }
    Ok(now)
}

fn ask(request: &Request) -> Result<Reply> {
    Ok(Client::connect()?.call(request)?)
}

fn describe_session(session: &SessionStatus) -> Value {
    json!({
        "id": session.id,
        "started": session.started,
        "project": session.projects.first().map(|project| inert_path(project)),
        "mode": session.mode,
        "is_frozen": session.frozen,
        "processes": session.processes,
        "commands": session.commands,
        "refusals": session.refusals,
        "policy_error": session.policy_error,
        "phase": phase_of(&session.id),
    })
}

fn phase_of(session: &str) -> Option<Box<View>> {
    match phase::Request::State.send(Some(session.to_owned())) {
        Ok(phase::Reply::State(view)) => Some(view),
        _ => None,
    }
}

fn describe_question(question: &Question) -> Value {
    json!({
        "id": question.id,
        "time": question.time,
        "session": question.session,
        "project": inert_path(&question.project),
        "is_waiting": question.waiting,
        "can_be_once": question.can_be_approved_once(),
        "can_last": question.grant.is_some() || question.digest.is_some() && question.exact,
        "details": question.details(),
    })
}

#[derive(Deserialize)]
pub struct GivenAnswer {
    question: u32,
    answer: Answer,
}

/// Returns what the answer has done, in words.
pub fn answer(GivenAnswer { question, mut answer }: GivenAnswer) -> Result<String> {
    if let Answer::Rejected { message: Some(text) } = &mut answer {
        *text = shorten(text, LONGEST_MESSAGE);
    }
    match ask(&Request::Answer { question, answer: answer.clone() })? {
        Reply::Questions(answered) => Ok(answered.iter().map(|one| one.outcome(&answer)).collect()),
        _ => Err(guard_protocol::Error::UnexpectedReply.into()),
    }
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Steering {
    Freeze { session: String },
    Thaw { session: String },
    Grant { session: String, path: String },
}

pub fn steer(steering: Steering, person: &Person) -> Result<()> {
    let choice = |id| Choice { session: Some(id), ..Choice::default() };
    let request = match steering {
        Steering::Freeze { session } => Request::Freeze { session },
        Steering::Thaw { session } => Request::Thaw(choice(session)),
        Steering::Grant { path, .. } if !path.starts_with(['/', '~']) => {
            return Err(Error::Refused("give the whole path, from / or ~".to_owned()));
        }
        Steering::Grant { session, path } => {
            Request::Grant { choice: choice(session), path: expand(&path, &person.home, person) }
        }
    };
    ask(&request).map(drop)
}
