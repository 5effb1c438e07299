//! Loads the policy of the person at the keyboard, for judging outside a session.

use std::path::Path;

use guard_sys::account::Account;
use guard_sys::state::read_ledger;

use crate::{Error, Options, Person, Policy, PolicyRights, Sources, Workspace, find_project};

/// Reads the policy's files. Under sudo they are read with the rights of the person who gave the command.
pub fn read_sources(options: &Options, person: &Person) -> Result<Sources, Error> {
    // Without root there are no rights to give up, and a hook is spared a look-up of its user.
    if !rustix::process::geteuid().is_root() {
        return Sources::read(options, person);
    }
    Sources::read_with(options, person, &PolicyRights::own(&Account::invoking()?))
}

/// Compiles the policy, and sets up its workspace with what earlier sessions wrote.
pub fn load(options: &Options, person: &Person) -> Result<(Policy, Workspace), Error> {
    let policy = Policy::new(&read_sources(options, person)?)?;
    let workspace = Workspace::new(&policy);
    for project in &options.projects {
        workspace.load_ledger(&read_ledger(person.uid, project));
    }
    Ok((policy, workspace))
}

/// The project around `cwd`, or none in a home folder.
pub fn projects_around(cwd: &Path, person: &Person) -> Result<Vec<std::path::PathBuf>, Error> {
    match find_project(cwd, person) {
        Err(Error::NotAProject(_)) => Ok(Vec::new()),
        project => Ok(vec![project?]),
    }
}
