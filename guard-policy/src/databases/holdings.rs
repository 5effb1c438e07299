//! Tells the person's data from the session's.
//!
//! Before a session first makes or fills something, the server is asked about it. What was missing or
//! empty then is the session's own. Anything else is the person's for as long as it holds data.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::sql::{self, Dialect};
use super::{Act, DEFAULTS, Object, Step};
use crate::bytes::{among, wildcard};

/// Past this many objects, nothing further becomes a session's own.
const MOST_KNOWN: usize = 100_000;
/// One connection remembers this many names that it need not ask about again.
const MOST_SEEN: usize = 4096;
/// The verdict is certain by then, and the question long enough.
const MOST_LOST: usize = 8;
const DEEPEST_CALL: usize = 3;

/// Names a server, and then as far as needed a database, a schema, a table and a column. A role has
/// an empty database, and a server without schemas an empty schema.
pub type FullName = Vec<String>;

/// Returns whether a database's name matches one of these wildcards.
pub(crate) fn is_for_tests(patterns: &[String], database: &[u8]) -> bool {
    patterns.iter().any(|pattern| wildcard(pattern.as_bytes(), database))
}

/// Says where an object is, or would be made.
pub struct Located {
    /// It has this name.
    pub name: FullName,
    /// It is there, or the server cannot tell.
    pub exists: bool,
}

/// Asks a server about what it holds, as the client's connection sees that.
pub trait Catalog {
    /// After such an error the client's statement must not run.
    type Error;

    /// Returns the full name of the database that the object lies in or is.
    fn database_of(&mut self, object: &Object) -> Result<FullName, Self::Error>;
    /// Finds the object.
    fn locate(&mut self, object: &Object) -> Result<Located, Self::Error>;
    /// Returns the tables, columns or keyspaces that go with an object that exists. If they cannot be
    /// listed, that is the object itself.
    fn parts_of(&mut self, object: &Object, name: &FullName) -> Result<Vec<FullName>, Self::Error>;
    /// Returns false only if such a part is known to be empty.
    fn has_data(&mut self, part: &FullName) -> Result<bool, Self::Error>;
    /// Returns the code of the stored routines with this name.
    fn code_of(&mut self, routine: &str) -> Result<(Vec<u8>, Dialect), Self::Error>;
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Session,
    /// It held data when the session first touched it.
    Person,
    /// The person's data has been given this name, perhaps by a statement that is yet to run.
    MovedHere,
    /// The person's data has left this name. It comes back after a rollback, or as a copy.
    MovedAway,
}

/// Remembers whose each object is that one session has touched.
#[derive(Default)]
pub struct Holdings {
    owners: Mutex<BTreeMap<FullName, Owner>>,
    /// The session's connections have set out to make something this often.
    creations: AtomicU64,
}

impl Holdings {
    /// The entry of the object itself, or of the nearest one around it.
    fn owner(&self, name: &[String]) -> Option<Owner> {
        let known = self.owners.lock();
        let owner_at = |length: usize| {
            known.get(&name[..length]).filter(|owner| {
                length == name.len() || matches!(owner, Owner::Session | Owner::MovedHere)
            })
        };
        (1..=name.len()).rev().find_map(owner_at).copied()
    }

    fn moved_into(&self, name: &FullName) -> Vec<FullName> {
        let known = self.owners.lock();
        let inside = known.range(name.clone()..).take_while(|(other, _)| other.starts_with(name));
        inside
            .filter(|(_, owner)| **owner == Owner::MovedHere)
            .map(|(other, _)| other.clone())
            .collect()
    }

    fn set(&self, name: FullName, owner: Owner) {
        let mut known = self.owners.lock();
        if known.len() < MOST_KNOWN || owner != Owner::Session {
            known.insert(name, owner);
        }
    }

    /// Another connection may have filled it since it found it empty.
    fn note_persons(&self, name: FullName) {
        self.owners.lock().entry(name).or_insert(Owner::Person);
    }

    /// Notes that a person has let these go. A table that takes such a name over is still theirs.
    pub fn release(&self, lost: &[FullName]) {
        for name in lost {
            self.set(name.clone(), Owner::Person);
        }
    }

    fn forget(&self, name: &FullName) {
        self.owners
            .lock()
            .retain(|other, owner| !other.starts_with(name) || *owner != Owner::Session);
    }
}

/// Examines the statements of one connection.
pub struct Examiner<'a> {
    holdings: &'a Holdings,
    test_databases: &'a [String],
    /// These have been asked about, and are harmless to repeat.
    seen: HashSet<Act>,
    /// The session's own objects that may be gone by now, each with the count of creations at the time.
    destroyed: HashMap<Object, u64>,
    /// The message that is being examined gives the person's data these names.
    just_moved: Vec<FullName>,
}

impl<'a> Examiner<'a> {
    /// `test_databases` are wildcards for the names of those in which anything goes.
    pub fn new(holdings: &'a Holdings, test_databases: &'a [String]) -> Self {
        Self {
            holdings,
            test_databases,
            seen: HashSet::new(),
            destroyed: HashMap::new(),
            just_moved: Vec::new(),
        }
    }

    /// Returns false if [`Examiner::examine`] would do nothing, as for most statements.
    pub fn has_news(&self, steps: &[Step]) -> bool {
        steps.iter().any(|step| !self.seen.contains(&step.act))
    }

    /// Forgets which names it has asked about, since they now stand for those of another database.
    pub fn forget_names(&mut self) {
        self.seen.clear();
    }

    /// Forgets what it knows of routines, if this statement may replace one.
    pub fn follow_routines(&mut self, text: &[u8]) {
        if sql::may_define_routine(text) {
            self.seen.retain(|act| !matches!(act, Act::Calls(_)));
        }
    }

    /// Notes what the steps make the session's own. Returns those that destroy something, each with
    /// the full name of its database and what it would lose of the person's.
    pub fn examine<C: Catalog>(
        &mut self,
        steps: &[Step],
        catalog: &mut C,
    ) -> Result<Vec<Finding>, C::Error> {
        self.just_moved.clear();
        self.examine_within(steps, catalog, 0)
    }

    fn examine_within<C: Catalog>(
        &mut self,
        steps: &[Step],
        catalog: &mut C,
        depth: usize,
    ) -> Result<Vec<Finding>, C::Error> {
        let mut found = Vec::new();
        for step in steps {
            if self.seen.contains(&step.act) {
                continue;
            }
            match &step.act {
                Act::Creates(object) => {
                    self.holdings.creations.fetch_add(1, Ordering::SeqCst);
                    self.claim(object, false, catalog)?;
                }
                Act::Fills(object) => {
                    self.claim(object, true, catalog)?;
                    self.remember(&step.act);
                }
                Act::Renames(from, to) => self.follow_rename(from, to, catalog)?,
                Act::Destroys(object) => {
                    let database = catalog.database_of(object)?.get(1).cloned().unwrap_or_default();
                    found.push(Finding {
                        shown: step.shown.clone(),
                        database,
                        lost: self.losses(object, catalog)?,
                    });
                }
                Act::Calls(routine)
                    if depth < DEEPEST_CALL
                        && !self.is_in_free_database(&Object::CurrentDatabase, catalog)? =>
                {
                    let (code, dialect) = catalog.code_of(routine)?;
                    let inner = sql::steps(&code, dialect);
                    let within = self.examine_within(&inner, catalog, depth + 1)?;
                    if within.is_empty() {
                        self.remember(&step.act);
                    }
                    found.extend(within.into_iter().map(|one| Finding {
                        shown: format!("{routine}(): {}", one.shown),
                        ..one
                    }));
                }
                Act::Calls(_) if depth == 0 => self.remember(&step.act),
                Act::Calls(_) => {}
            }
        }
        Ok(found)
    }

    fn remember(&mut self, act: &Act) {
        if self.seen.len() >= MOST_SEEN {
            self.seen.clear();
        }
        self.seen.insert(act.clone());
    }

    fn is_free(&self, name: &FullName) -> bool {
        match self.holdings.owner(name) {
            Some(Owner::Session) => true,
            Some(Owner::MovedHere) => false,
            Some(Owner::Person | Owner::MovedAway) | None => {
                name.get(1)
                    .is_some_and(|database| is_for_tests(self.test_databases, database.as_bytes()))
                    || name.get(3).is_some_and(|table| {
                        among(table.to_lowercase().as_bytes(), &DEFAULTS.bookkeeping)
                    })
            }
        }
    }

    /// Whether nothing in the object's database is the person's, so that the server need not be asked.
    fn is_in_free_database<C: Catalog>(
        &self,
        object: &Object,
        catalog: &mut C,
    ) -> Result<bool, C::Error> {
        let database = catalog.database_of(object)?;
        Ok(self.is_free(&database) && self.holdings.moved_into(&database).is_empty())
    }

    fn claim<C: Catalog>(
        &self,
        object: &Object,
        may_be_empty: bool,
        catalog: &mut C,
    ) -> Result<(), C::Error> {
        if self.is_in_free_database(object, catalog)? {
            return Ok(());
        }
        let Located { name, exists } = catalog.locate(object)?;
        match self.holdings.owner(&name) {
            Some(Owner::MovedHere)
                if !exists && !may_be_empty && self.holdings.moved_into(&name).is_empty() =>
            {
                self.holdings.set(name, Owner::Session);
            }
            Some(Owner::Session | Owner::MovedHere | Owner::MovedAway) => {}
            Some(Owner::Person) if exists || may_be_empty => {}
            _ if !exists || may_be_empty && !catalog.has_data(&name)? => {
                self.holdings.set(name, Owner::Session)
            }
            _ if may_be_empty => self.holdings.note_persons(name),
            _ => {}
        }
        Ok(())
    }

    fn losses<C: Catalog>(
        &mut self,
        object: &Object,
        catalog: &mut C,
    ) -> Result<Vec<FullName>, C::Error> {
        let is_whole_database = matches!(object, Object::Database(_));
        if !is_whole_database && self.is_in_free_database(object, catalog)? {
            return Ok(Vec::new());
        }
        let Located { name, exists } = catalog.locate(object)?;
        if self.holdings.owner(&name) == Some(Owner::Session) && self.destroyed.len() < MOST_SEEN {
            self.destroyed.insert(object.clone(), self.holdings.creations.load(Ordering::SeqCst));
        }
        let mut lost = self.holdings.moved_into(&name);
        // What lies in something that this very message renames cannot be looked at yet.
        if !exists
            && !self.is_free(&name)
            && self.just_moved.iter().any(|moved| name.starts_with(moved) && name != *moved)
        {
            lost.push(name.clone());
        }
        let reaches_beyond =
            matches!(object, Object::TableAndReferrers(_) | Object::ColumnsOfType(_));
        if !exists || self.is_free(&name) && !reaches_beyond {
            return Ok(lost);
        }
        for part in catalog.parts_of(object, &name)? {
            if lost.len() < MOST_LOST
                && !lost.contains(&part)
                && !self.is_free(&part)
                && catalog.has_data(&part)?
            {
                lost.push(part);
            }
        }
        Ok(lost)
    }

    fn follow_rename<C: Catalog>(
        &mut self,
        from: &Object,
        to: &Object,
        catalog: &mut C,
    ) -> Result<(), C::Error> {
        let is_persons = !self.losses(from, catalog)?.is_empty();
        if !is_persons && self.is_in_free_database(to, catalog)? {
            return Ok(());
        }
        let (old, new) = (catalog.locate(from)?.name, catalog.locate(to)?);
        if is_persons {
            self.holdings.set(old, Owner::MovedAway);
            self.just_moved.push(new.name.clone());
            self.holdings.set(new.name, Owner::MovedHere);
        } else if self.holdings.owner(&new.name).is_none() && !new.exists {
            self.holdings.set(new.name, Owner::Session);
        }
        Ok(())
    }

    /// Gives up the names of what the session has dropped, under which the person may make something next.
    pub fn finish<C: Catalog>(&mut self, catalog: &mut C) -> Result<(), C::Error> {
        for (object, creations) in std::mem::take(&mut self.destroyed) {
            let Located { name, exists } = catalog.locate(&object)?;
            // Another connection may be making it anew just now.
            if !exists && creations == self.holdings.creations.load(Ordering::SeqCst) {
                self.holdings.forget(&name);
            }
        }
        Ok(())
    }
}

/// A statement that destroys something.
pub struct Finding {
    /// This is the statement without its values.
    pub shown: String,
    /// It works in this database, or in all if this is empty.
    pub database: String,
    /// It would lose these of the person's.
    pub lost: Vec<FullName>,
}
