//! What statements do, in terms that all servers share.

use bstr::BString;

/// A name with its qualifiers in front, spelled as the server would compare it.
pub type Name = Vec<String>;

/// Something in a server, as a statement names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    /// It is all that the server holds.
    Server,
    /// It is a database, or one of Redis's numbered keyspaces.
    Database(String),
    /// It is anything in the connection's database, because the statement does not say what.
    CurrentDatabase,
    /// It is one of PostgreSQL's schemas.
    Schema(String),
    /// It is a table.
    Table(Name),
    /// It is a table with all the tables that refer to it.
    TableAndReferrers(Name),
    /// It is a column of a table.
    Column(Name, String),
    /// It is every column of this type.
    ColumnsOfType(Name),
    /// It is a user or a role.
    Role(String),
}

/// What a statement does, as far as it bears on whose data is where.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Act {
    /// It makes the object.
    Creates(Object),
    /// It adds to the object, or makes it if it is missing.
    Fills(Object),
    /// It drops the object, empties it or overwrites all of it.
    Destroys(Object),
    /// It gives the first object the name of the second.
    Renames(Object, Object),
    /// It runs a stored routine with this name.
    Calls(String),
}

/// One act of a statement.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// This is what it does.
    pub act: Act,
    /// If it destroys, this is the start of the statement as it is written.
    pub text: BString,
    /// This is the same without its values, so that it can be stored.
    pub shown: String,
}

impl Step {
    /// Returns a step whose statement is described by `shown`.
    pub fn new(act: Act, shown: &str) -> Self {
        Self { act, text: shown.into(), shown: shown.to_owned() }
    }

    /// Returns whether it could lead to a loss, now or through a later step.
    pub fn may_destroy(&self) -> bool {
        !matches!(self.act, Act::Creates(_) | Act::Fills(_))
    }

    /// Returns whether it destroys something.
    pub fn destroys(&self) -> bool {
        matches!(self.act, Act::Destroys(_))
    }
}
