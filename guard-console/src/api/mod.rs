//! The calls that the page makes. Each takes and returns JSON, which `web/src/api.ts` types for the page.

mod exceptions;
mod feed;
mod log;
mod now;
mod phases;
mod review;
mod rules;
mod sessions;
mod undo;

use std::sync::Arc;

use guard_policy::Person;
use guard_sys::account::Account;
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::feed::Feed;
use self::log::Tables;
use self::undo::Plans;
use crate::error::{Error, Result};

pub struct Api {
    person: Person,
    feed: Arc<Feed>,
    tables: Tables,
    plans: Plans,
    /// It is held while the person's files are changed.
    writing: Mutex<()>,
}

impl Api {
    pub fn start(account: &Account) -> Result<Self> {
        let (tables, plans, writing) = Default::default();
        Ok(Self { person: Person::of(account), feed: Feed::start()?, tables, plans, writing })
    }

    /// Waits for a change to the person's files that is under way, and holds further ones back.
    pub fn hold_writes(&self) -> MutexGuard<'_, ()> {
        self.writing.lock()
    }

    /// It may wait for the disk or the controller.
    pub fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>> {
        let person = &self.person;
        let _turn = matches!(name, "undo/apply" | "phases/save" | "exception/save")
            .then(|| self.hold_writes());
        match name {
            "now" => answer(body, |asked| now::state(asked, &self.feed)),
            "answer" => answer(body, now::answer),
            "steer" => answer(body, |asked| now::steer(asked, person)),
            "sessions" => answer(body, |()| sessions::list(person)),
            "run" => answer(body, sessions::run),
            "review" => answer(body, review::summary),
            "review/diff" => answer(body, review::diff),
            "undo/plan" => answer(body, |asked| self.plans.make(asked)),
            "undo/apply" => answer(body, |asked| self.plans.carry_out(asked)),
            "log/outline" => answer(body, |asked| self.tables.outline(asked)),
            "log/rows" => answer(body, |asked| self.tables.rows(asked)),
            "log/search" => answer(body, |asked| self.tables.search(asked)),
            "phases/list" => answer(body, phases::list),
            "phases/open" => answer(body, |asked| phases::open(asked, person)),
            "phases/read" => answer(body, |asked| Ok(phases::read(asked, person))),
            "phases/edit" => answer(body, |asked| phases::edit(asked, person)),
            "phases/save" => answer(body, |asked| phases::save(asked, person)),
            "phases/try" => answer(body, |asked| phases::try_in_phase(asked, person)),
            "rules" => answer(body, |asked| rules::list(asked, person)),
            "rules/try" => answer(body, |asked| rules::try_command(asked, person)),
            "exception/propose" => answer(body, |asked| exceptions::propose(asked, person)),
            "exception/save" => answer(body, |asked| exceptions::save(asked, person)),
            _ => Err(Error::Refused("there is no such call".to_owned())),
        }
    }
}

fn answer<Asked: DeserializeOwned, Answer: Serialize>(
    body: &[u8],
    work: impl FnOnce(Asked) -> Result<Answer>,
) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&work(serde_json::from_slice(body)?)?)?)
}
