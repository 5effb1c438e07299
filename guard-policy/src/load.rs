//! Loads a policy, and has the judge try the examples of its rules.

use std::path::Path;

use guard_sys::account::Account;
use guard_sys::state::read_ledger;

use crate::pack::Pack;
use crate::{Error, Options, Person, Policy, PolicyRights, Sources, Workspace, find_project};

impl Policy {
    /// Compiles the sources. It fails if an added rule contradicts one of its examples.
    pub fn new(sources: &Sources) -> Result<Self, Error> {
        let policy = Self::compile(sources)?;
        for pack in policy.catalog.added() {
            policy.check_examples(pack)?;
        }
        Ok(policy)
    }

    /// Checks the examples of the built-in packs too. Those of added packs are checked at load.
    pub fn check_all_examples(&self) -> Result<(), Error> {
        for pack in self.catalog.packs() {
            self.check_examples(pack)?;
        }
        Ok(())
    }

    fn check_examples(&self, pack: &Pack) -> Result<(), Error> {
        for rule in pack.rules.iter().filter(|_| self.catalog.is_on(pack)) {
            let wanted = [(true, &rule.entry.matches), (false, &rule.entry.passes)];
            for (wanted, examples) in wanted {
                let wrong = |example: &&String| self.example_matches(rule, example) != Some(wanted);
                if let Some(example) = examples.iter().find(wrong) {
                    let how = if wanted { "does not match" } else { "must not match" };
                    let why = format!("{} {how} its example `{example}`", rule.id);
                    return Err(Error::file(Path::new(&rule.source), why));
                }
            }
        }
        Ok(())
    }
}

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

/// Returns the project around `cwd`, or none in a home folder.
pub fn projects_around(cwd: &Path, person: &Person) -> Result<Vec<std::path::PathBuf>, Error> {
    match find_project(cwd, person) {
        Err(Error::NotAProject(_)) => Ok(Vec::new()),
        project => Ok(vec![project?]),
    }
}
