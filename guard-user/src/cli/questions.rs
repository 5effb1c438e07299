//! `pending`, `approve` and `reject`. Without a controller, root reaches the stored questions directly.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use guard_daemon::offline;
use guard_protocol::Question;
use guard_protocol::event::Answer;
use guard_protocol::{Client, Reply, Request, ask_or_act_alone};
use guard_sys::state::refuse_if_guarded;
use guard_sys::text::{say, shorten};

/// List the questions that wait for you
#[derive(clap::Args)]
pub struct PendingArgs {
    /// One JSON object for each question
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Which {
    /// From `pending`
    id: Option<u32>,
    /// Every question that `pending` lists
    #[arg(long)]
    all: bool,
}

/// Allow what a question is about: the command that waits, its next attempt, or a refused change
#[derive(clap::Args)]
pub struct ApproveArgs {
    #[command(flatten)]
    which: Which,
    /// Only this once, which is the default; a path stays open for the rest of a session
    #[arg(long, group = "scope")]
    once: bool,
    /// Also whenever it comes again in this session
    #[arg(long, group = "scope")]
    session: bool,
    /// Also in later sessions of this project
    #[arg(long, group = "scope")]
    always: bool,
}

/// Refuse what a question is about
#[derive(clap::Args)]
pub struct RejectArgs {
    #[command(flatten)]
    which: Which,
    /// What to tell the agent
    #[arg(conflicts_with = "message")]
    words: Vec<String>,
    /// The same, as a flag
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
}

pub fn pending(args: PendingArgs) -> Result<ExitCode> {
    let questions = open()?;
    let mut out = std::io::stdout().lock();
    for question in &questions {
        if args.json {
            guard_log::json::write_line(&mut out, question)?;
            continue;
        }
        writeln!(out, "Question {} (session {})", question.id, question.session)?;
        for (label, text) in question.details() {
            writeln!(out, "  {:<12}{text}", format!("{label}:"))?;
        }
        writeln!(out)?;
    }
    if !args.json {
        let hint = "Answer with `guard-ebpf approve ID [--session | --always]` or `guard-ebpf reject ID [MESSAGE]`.";
        writeln!(out, "{}", if questions.is_empty() { "No open questions." } else { hint })?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn approve(args: ApproveArgs) -> Result<ExitCode> {
    let answer = if args.always {
        Answer::Always
    } else if args.session {
        Answer::ForSession
    } else {
        Answer::Once
    };
    give(&args.which, &answer)
}

pub fn reject(args: RejectArgs) -> Result<ExitCode> {
    const LONGEST_MESSAGE: usize = 2000;
    let message = args.message.or(Some(args.words.join(" "))).filter(|text| !text.is_empty());
    give(
        &args.which,
        &Answer::Rejected { message: message.map(|text| shorten(&text, LONGEST_MESSAGE)) },
    )
}

/// The caller's questions that have no answer.
pub fn open() -> Result<Vec<Question>> {
    exchange(&Request::Pending, offline::questions)
}

fn give(which: &Which, answer: &Answer) -> Result<ExitCode> {
    if let Some(id) = which.id {
        return give_one(id, answer).map(|()| ExitCode::SUCCESS);
    }
    let (questions, mut status) = (open()?, ExitCode::SUCCESS);
    if questions.is_empty() {
        say("there are no open questions");
    }
    for question in questions {
        if let Err(error) = give_one(question.id, answer) {
            say(&format!("question {}: {error:#}", question.id));
            status = ExitCode::from(super::FAILED);
        }
    }
    Ok(status)
}

fn give_one(id: u32, answer: &Answer) -> Result<()> {
    let request = Request::Answer { question: id, answer: answer.clone() };
    for question in exchange(&request, || Ok(vec![offline::answer(id, answer.clone())?]))? {
        say(&question.outcome(answer));
    }
    Ok(())
}

fn exchange(
    request: &Request,
    alone: impl FnOnce() -> Result<Vec<Question>, guard_daemon::Error>,
) -> Result<Vec<Question>> {
    refuse_if_guarded("see or answer questions")?;
    let ask = |mut client: Client| match client.call(request)? {
        Reply::Questions(questions) => Ok(questions),
        _ => Err(guard_protocol::Error::UnexpectedReply),
    };
    Ok(ask_or_act_alone(ask, alone)?)
}
