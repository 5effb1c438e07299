//! The rule, reason and advice behind a refusal to read a secret.

use std::path::Path;

use bstr::ByteSlice;
use guard_common::secret::{NameEnds, SETTINGS};
use guard_sys::text::{inert_path, shorten};

use super::files::Secrecy;
use super::stores::DEFAULTS;
use super::values::{read_settings, secrets_in};
use crate::bytes::file_name;
use crate::workspace::Area;
use crate::{Command, Decision, Grant, Policy, Verdict, Workspace, base_name};

/// This is a read of a secret by a program that it does not belong to.
pub struct RefusedRead<'a> {
    /// This is the real path.
    pub path: &'a Path,
    /// This is the number of its store, or 0 for another project's settings.
    pub store: u8,
}

impl<'a> RefusedRead<'a> {
    /// What the file guard would refuse at this real path, foreseen for a program that is nobody's tool.
    pub(crate) fn foresee(path: &'a Path, policy: &Policy, workspace: &Workspace) -> Option<Self> {
        if !path.is_file() {
            return None;
        }
        let files = workspace.secrets.files(policy);
        if files.at(path).is_none() {
            let is_hidden = NameEnds::of(file_name(path)).is_dotenv()
                && workspace.map().area(path) == Area::Outside
                && !files.readers.contains(&(0, 0));
            return is_hidden.then_some(Self { path, store: 0 });
        }
        // In a session the guard's own process may not look into it, and the file guard decides.
        let holds_secret = || {
            !guard_sys::state::inside_session()
                && read_settings(path).is_some_and(|text| !secrets_in(&text).is_empty())
        };
        let mark =
            files.closing(path).filter(|mark| mark.secrecy == Secrecy::Closed || holds_secret())?;
        Some(Self { path, store: mark.store })
    }

    /// Puts it into words.
    pub fn decision(&self, policy: &Policy) -> Decision {
        let path = shorten(&inert_path(self.path), 400);
        if self.store == SETTINGS {
            let why = format!(
                "{path} holds the user's secrets, which would then be in the model's context and in its logs."
            );
            let instead = "List the names without the values (`grep -o '^[A-Za-z0-9_]*=' .env`), and add a line with `echo … >>.env`.";
            return Decision::by("dotenv.show", Verdict::Ask, why).or_else(instead);
        }
        let Some(store) = policy.stores().with_number(self.store).filter(|_| self.store > SETTINGS)
        else {
            let why = format!("{path} holds another project's settings and keys.");
            return Decision::by("secrets.dotenv", Verdict::Ask, why)
                .or_else("Read its example file or its docs, or ask the user.");
        };
        let instead = match store.tools.first() {
            Some(tool) => format!(
                "Let the installed `{tool}` use it, without naming the file or loading other code into that. Do not read it yourself."
            ),
            None => "Work without it, or ask the user.".to_owned(),
        };
        let what = if store.what.is_empty() { &store.id } else { &store.what };
        Decision::by(
            &format!("secrets.{}", store.id),
            Verdict::Ask,
            format!("{path} is part of {what}."),
        )
        .or_else(&instead)
    }

    /// Returns the narrowest grant that opens it.
    pub fn grant(&self, policy: &Policy) -> Option<Grant> {
        let what = if self.store > SETTINGS {
            policy.stores().id_of(self.store)
        } else {
            self.path.to_str()
        };
        Some(Grant::Secret(what?.to_owned()))
    }

    /// Returns whether the command only came across the file, as a search through a folder does.
    pub fn is_passed_over_by(&self, command: &Command) -> bool {
        let called = command.argv.first().map(|program| base_name(program));
        let is_search =
            |name: &[u8]| DEFAULTS.searches.iter().any(|search| search.as_bytes() == name);
        command.names.iter().map(|name| name.as_slice()).chain(called).any(is_search)
            && !self.is_named_by(command)
    }

    /// Returns whether the command is an interactive shell that loads its history, and does without.
    pub fn is_history_of(&self, command: &Command, policy: &Policy) -> bool {
        policy.stores().id_of(self.store) == Some("history")
            && command.is_shell()
            && !self.is_named_by(command)
    }

    fn is_named_by(&self, command: &Command) -> bool {
        command
            .argv
            .iter()
            .skip(1)
            .any(|word| word.contains_str(file_name(self.path)) && !word.starts_with(b"--"))
    }
}
