//! The MCP server. It holds no state: each call asks the session's controller.

use std::io;

use guard_policy::phase::ToolUse;
use guard_policy::{Options, Policy, Verdict, Workspace, load, projects_around};
use guard_protocol::Client;
use guard_protocol::phase::{Reply, Request};
use guard_sys::account::Account;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, JsonObject,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::schemars::{self, JsonSchema};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinError;

/// The shell parser recurses.
const STACK_BYTES: usize = 32 << 20;
const MOST_REFUSALS: usize = 20;

const INSTRUCTIONS: &str = "guard-ebpf guards this session, and may divide the work into phases that \
    limit what can be written and run. Call get_state first, and transition when a phase's work is done. \
    After \"Operation not permitted\", recent_refusals says why and what to do instead.";

/// A failure that ends the server.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// The server's threads cannot be set up.
    #[error(transparent)]
    Runtime(#[from] io::Error),
    /// The client did not begin as the protocol says.
    #[error(transparent)]
    Handshake(Box<ServerInitializeError>),
    /// The task that serves the client has panicked.
    #[error(transparent)]
    Task(#[from] JoinError),
}

/// A failure of one call, whose message goes to the agent.
#[derive(Debug, thiserror::Error)]
enum ToolError {
    #[error("the arguments do not fit the tool: {0}")]
    BadArguments(serde_json::Error),
    #[error("`cwd` is not a folder: {0}")]
    BadFolder(io::Error),
    #[error("{0}")]
    Refused(String),
    #[error("the controller answered another question")]
    UnexpectedReply,
    #[error(transparent)]
    Policy(#[from] guard_policy::Error),
    #[error(transparent)]
    Controller(#[from] guard_protocol::Error),
    #[error(transparent)]
    System(#[from] guard_sys::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Task(#[from] JoinError),
}

type Result<T, E = ToolError> = std::result::Result<T, E>;

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct Transition {
    /// One of the events that get_state lists, such as READY
    event: String,
    /// Values to add to the run's context
    #[serde(default)]
    data: JsonObject,
}

#[derive(Deserialize, JsonSchema)]
struct Check {
    /// Shell text
    command: String,
    /// The folder to run it in, if not the one in which the agent started
    #[serde(default)]
    cwd: String,
}

fn tool<Input: JsonSchema + 'static>(
    name: &'static str,
    read_only: bool,
    description: &'static str,
) -> Tool {
    let hints = ToolAnnotations::new().read_only(read_only).destructive(false).open_world(false);
    Tool::new(name, description, JsonObject::new()).with_input_schema::<Input>().annotate(hints)
}

fn tools() -> Vec<Tool> {
    vec![
        tool::<Nothing>(
            "get_state",
            true,
            "The current phase: its instructions, what it allows, and the events that lead on.",
        ),
        tool::<Transition>(
            "transition",
            false,
            "Send an event to move to the next phase. It can wait for a person's approval.",
        ),
        tool::<Check>(
            "check_command",
            true,
            "Whether a command would be allowed now, and if not, why. Nothing is run.",
        ),
        tool::<Nothing>(
            "recent_refusals",
            true,
            "What the guard refused lately, newest first, with reasons and what to do instead.",
        ),
    ]
}

fn read<Input: DeserializeOwned>(arguments: JsonObject) -> Result<Input> {
    serde_json::from_value(Value::Object(arguments)).map_err(ToolError::BadArguments)
}

fn get_state(_: JsonObject) -> Result<Value> {
    match Request::State.send(None)? {
        Reply::None(why) => Ok(json!({ "phase": null, "note": why })),
        reply => state(reply),
    }
}

fn transition(arguments: JsonObject) -> Result<Value> {
    let Transition { event, data } = read(arguments)?;
    state(Request::Send { event, data, for_agent: true }.send(None)?)
}

fn state(reply: Reply) -> Result<Value> {
    match reply {
        Reply::State(view) => Ok(json!(view)),
        Reply::None(why) | Reply::Refused(why) => Err(ToolError::Refused(why)),
        _ => Err(ToolError::UnexpectedReply),
    }
}

fn check_command(arguments: JsonObject) -> Result<Value> {
    let Check { command, cwd } = read(arguments)?;
    let cwd = std::env::current_dir()?.join(cwd).canonicalize().map_err(ToolError::BadFolder)?;
    let (policy, workspace) = policy_in_force()?;
    let forecast = policy.forecast(&command, &cwd, &workspace)?;
    let (mut decision, mut tool) = (forecast.decision(), ToolUse::default());
    if decision.verdict != Verdict::Deny {
        tool.foresee(&forecast);
        decision = Request::Foresee(tool).objection(None)?.unwrap_or(decision);
    }
    Ok(json!({
        "verdict": decision.verdict,
        "rule": decision.rule,
        "reason": decision.reason,
        "instead": decision.instead,
    }))
}

/// The session's, else the one that a session here would get.
fn policy_in_force() -> Result<(Policy, Workspace)> {
    let answer = Client::find()
        .map(|mut client| client.call(&guard_protocol::Request::SessionContext))
        .transpose()?;
    let Some(guard_protocol::Reply::SessionContext(Some(session))) = answer else {
        let person = guard_policy::Person::of(&Account::invoking()?);
        let projects = projects_around(&std::env::current_dir()?, &person)?;
        return Ok(load(&Options { projects, ..Options::default() }, &person)?);
    };
    Ok(crate::hook::session::load(&session)?)
}

fn recent_refusals(_: JsonObject) -> Result<Value> {
    let request = guard_protocol::Request::Refusals;
    let guard_protocol::Reply::Refusals(refusals) = Client::connect()?.call(&request)? else {
        return Err(ToolError::UnexpectedReply);
    };
    Ok(json!({ "refusals": Vec::from_iter(refusals.iter().rev().take(MOST_REFUSALS)) }))
}

struct Server;

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("guard-ebpf", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = match &*call.name {
            "get_state" => get_state,
            "transition" => transition,
            "check_command" => check_command,
            "recent_refusals" => recent_refusals,
            name => {
                return Err(ErrorData::invalid_params(format!("no tool is named {name}"), None));
            }
        };
        // A transition can wait for minutes, and other calls must go on meanwhile.
        let work = tokio::task::spawn_blocking(move || tool(call.arguments.unwrap_or_default()));
        let result = match work.await.map_err(ToolError::from).flatten() {
            Ok(answer) => CallToolResult::structured(answer),
            Err(why) => CallToolResult::structured_error(json!({ "reason": why.to_string() })),
        };
        Ok(result.into())
    }
}

/// Serves an agent on stdin and stdout, until it closes stdin.
pub fn serve() -> Result<(), ServeError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_stack_size(STACK_BYTES)
        .enable_time()
        .build()?;
    let served = runtime.block_on(async {
        match Server.serve(rmcp::transport::stdio()).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            Err(error) => return Err(ServeError::Handshake(Box::new(error))),
            Ok(server) => {
                server.waiting().await?;
            }
        }
        Ok(())
    });
    runtime.shutdown_background();
    served
}
