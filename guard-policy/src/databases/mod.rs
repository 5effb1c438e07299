//! What a statement would do to a database, and whose data that would lose.
//!
//! [`sql`] and [`redis`] turn statements into [`Step`]s. At a command line that is all that can be known. The
//! relay can also ask the server, and so [`Holdings`] tells the person's data from the session's.

mod defaults;
mod holdings;
pub mod redis;
pub mod sql;
mod steps;
mod verdict;

pub(crate) use self::defaults::DEFAULTS;
pub(crate) use self::holdings::is_for_tests;
pub use self::holdings::{Catalog, Examiner, Finding, FullName, Holdings, Located};
pub use self::steps::{Act, Name, Object, Step};
pub use self::verdict::{Destruction, Language, LocalDatabases};
