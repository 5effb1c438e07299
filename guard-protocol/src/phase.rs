//! What clients and the controller say about phases.

use guard_policy::phase::{Graph, ToolUse, View};
use guard_policy::{Decision, Response, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Choice, Client, Error};

/// What can be asked about a session's phases.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Asks for the current phase.
    State,
    /// Asks for all phases and transitions.
    Graph,
    /// Sends an event, which may lead to another phase.
    Send {
        /// The event's name.
        event: String,
        /// Values for the transition's conditions.
        data: Map<String, Value>,
        /// Without this, an event from outside the session is a person's, and needs no approval.
        for_agent: bool,
    },
    /// Goes to the phase of this name. Only a person may.
    Set(String),
    /// Ends the phases. Only a person may.
    Off,
    /// Judges a tool call, and counts it.
    Use(ToolUse),
    /// Judges a tool call, and does not count it.
    Foresee(ToolUse),
}

/// The answer to a [`Request`].
#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// Says why there are no phases to speak of.
    None(String),
    /// The current phase.
    State(Box<View>),
    /// Answers [`Request::Graph`].
    Graph {
        /// All phases and transitions.
        graph: Graph,
        /// The phase in force.
        current: Option<String>,
    },
    /// Says why the phase stays as it is.
    Refused(String),
    /// What the phase has against a tool call, if anything.
    Ruling(Option<Objection>),
}

/// Why a phase refuses a tool call.
#[derive(Serialize, Deserialize)]
pub struct Objection {
    rule: Option<String>,
    reason: Option<String>,
    instead: Option<String>,
}

impl From<Option<Decision>> for Reply {
    fn from(refusal: Option<Decision>) -> Self {
        let objection =
            |Decision { rule, reason, instead, .. }| Objection { rule, reason, instead };
        Self::Ruling(refusal.map(objection))
    }
}

impl Request {
    /// Whether it comes from an agent, which must not reach a session of another project.
    pub fn is_an_agents(&self) -> bool {
        matches!(self, Self::Send { for_agent: true, .. } | Self::Use(_) | Self::Foresee(_))
    }

    /// Sends it to the caller's own session. From outside, it goes to the one with this id, else
    /// to the current project's.
    pub fn send(self, session: Option<String>) -> Result<Reply, Error> {
        let Some(mut client) = Client::find() else {
            if guard_sys::state::inside_session() {
                return Err(Error::SessionWithoutController);
            }
            return Ok(Reply::None("no guard is running".into()));
        };
        let cwd = std::env::current_dir().unwrap_or_default();
        match client.call(&crate::Request::Phase(Choice { session, cgroup: None, cwd }, self))? {
            crate::Reply::Phase(reply) => Ok(reply),
            _ => Err(Error::UnexpectedReply),
        }
    }

    /// Sends a `Use` or a `Foresee`, and returns the phase's refusal.
    pub fn objection(self, session: Option<&str>) -> Result<Option<Decision>, Error> {
        let Reply::Ruling(Some(Objection { rule, reason, instead })) =
            self.send(session.map(Into::into))?
        else {
            return Ok(None);
        };
        let response = Some(Response::Block);
        Ok(Some(Decision { rule, reason, instead, response, ..Decision::plain(Verdict::Deny) }))
    }
}
