//! `guard-ebpf phase`

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use guard_log::PhaseHistory;
use guard_log::SessionChoice;
use guard_log::json::write_line;
use guard_policy::phase::Definition;
use guard_protocol::phase::{Reply, Request};
use guard_sys::text::{inert, say};
use serde_json::{Map, Value, json};

use super::log::select::{ScopeArgs, SourceArgs};
use super::phase_history;

/// Show the current phase, or change it
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The session's id [default: the caller's own, else the current project's]
    #[arg(long, global = true, value_name = "ID")]
    session: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Take the transition on an event; exits 1 if that is refused
    Send {
        event: String,
        /// A JSON object of values to add to the context
        #[arg(long, value_name = "JSON", value_parser = object)]
        data: Option<Map<String, Value>>,
    },
    /// Jump to any phase; only a person can
    Set { phase: String },
    /// Stop enforcing phases until the next `set`; only a person can
    Off,
    /// Print the phases as a Mermaid diagram
    Graph {
        /// A template or a definition, which is also checked [default: the session's]
        #[arg(value_name = "NAME|FILE")]
        definition: Option<PathBuf>,
        /// The same as the argument
        #[arg(long, hide = true, conflicts_with = "definition")]
        phases: Option<PathBuf>,
    },
    /// Show each stay in a phase, with its time and refusals
    History(SourceArgs),
}

fn object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

pub fn run(Args { action, session, json }: Args) -> Result<ExitCode> {
    let request = match action {
        None => Request::State,
        Some(Action::Send { event, data }) => {
            Request::Send { event, data: data.unwrap_or_default(), for_agent: false }
        }
        Some(Action::Set { phase }) => Request::Set(phase),
        Some(Action::Off) => Request::Off,
        Some(Action::Graph { definition, phases }) => match definition.or(phases) {
            Some(name) => return show(graph_of(&name)?, json),
            None => Request::Graph,
        },
        Some(Action::History(source)) => return show_history(session, source, json),
    };
    let wants_graph = matches!(request, Request::Graph);
    match request.send(session.clone())? {
        Reply::None(why) if wants_graph => {
            let mut ended = histories(session, SourceArgs::default()).unwrap_or_default();
            let graph = ended.pop().context(why + "; name a template or a file")?.graph;
            show(Reply::Graph { graph, current: None }, json)
        }
        reply => show(reply, json),
    }
}

fn graph_of(name: &Path) -> Result<Reply> {
    let definition = guard_sys::account::Account::invoking()?.act(|| Definition::load(name))??;
    for warning in &definition.warnings {
        say(warning);
    }
    Ok(Reply::Graph { graph: definition.graph(), current: None })
}

fn show(reply: Reply, json: bool) -> Result<ExitCode> {
    let mut out = io::stdout().lock();
    match reply {
        Reply::None(why) => bail!(why),
        Reply::State(view) if json => write_line(&mut out, &view)?,
        Reply::State(view) => {
            for line in view.to_string().lines() {
                writeln!(out, "{}", inert(line))?;
            }
        }
        Reply::Graph { graph, .. } if json => write_line(&mut out, &graph)?,
        Reply::Graph { graph, current } => write!(out, "{}", graph.mermaid(current.as_deref()))?,
        Reply::Refused(reason) => {
            if json {
                // A reader that has gone must not turn a refusal into success.
                let _ = write_line(&mut out, &json!({ "refused": true, "reason": reason }));
            } else {
                say(&reason);
            }
            return Ok(ExitCode::FAILURE);
        }
        Reply::Ruling(_) => bail!("the controller answered another question"),
    }
    Ok(ExitCode::SUCCESS)
}

fn histories(session: Option<String>, source: SourceArgs) -> Result<Vec<PhaseHistory>> {
    let scope = ScopeArgs { session, since: None, until: None, source };
    Ok(PhaseHistory::all(&scope.select(SessionChoice::Latest)?)?)
}

fn show_history(session: Option<String>, source: SourceArgs, json: bool) -> Result<ExitCode> {
    let (histories, mut out) = (histories(session, source)?, io::stdout().lock());
    ensure!(!histories.is_empty(), "that session had no phases, or none has been recorded yet");
    for history in histories {
        if json {
            write_line(&mut out, &history)?;
        } else {
            phase_history::write(&history, &mut out)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
