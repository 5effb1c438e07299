//! Questions for a person: those that are stored, and the waits for their answers.

mod broker;
mod store;

pub use self::broker::{QuestionBroker, Settlement, Waiter};
pub use self::store::QuestionStore;
