//! Phases: a state machine that narrows what a session may do right now.
//!
//! A [`Definition`] is read from TOML or JSON. A [`Run`] is one session's way through it: it is told
//! what the session did (`evidence`), rules on commands, tools and files (`rulings`, `calls`, `locks`), and
//! moves on events (`moves`, `detour`).

mod calls;
mod condition;
mod definition;
mod detour;
mod evidence;
mod from_json;
mod from_toml;
mod graph;
mod invoked;
mod jumps;
mod locks;
mod migrate;
mod moves;
mod paths;
mod pattern;
mod rulings;
mod run;
mod suites;
#[cfg(test)]
mod tests;
mod tools;
mod unmet;
mod validate;
mod view;
mod vocabulary;
mod ways;

pub use calls::ToolUse;
pub use definition::{Definition, Problem};
pub use evidence::Start;
pub use graph::{Edge, Graph};
pub use locks::{Lock, Locks};
pub use moves::Move;
pub use pattern::CommandPattern;
pub use rulings::{Role, is_rule_of_a_phase};
pub use run::Run;
pub use view::{Exit, Usage, View};
