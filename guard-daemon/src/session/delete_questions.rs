//! Asks a person about deletes and overwrites that the kernel has refused. An approval covers the retry.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use guard_common::exec::FileId;
use guard_kernel::events::Subject;
use guard_policy::{Command, Decision};
use guard_protocol::event::Answer;
use guard_protocol::{Question, RefusedFile};
use guard_sys::clock::since_boot;
use guard_sys::rights::UserRights;
use parking_lot::Mutex;

use super::asking;
use super::commands::Commands;
use super::core::Core;
use super::coverage::CoverageMarks;
use super::deletes::DeleteCounter;
use crate::questions::{Settlement, Waiter};

/// A program that goes on after each refusal must not bury the person in questions.
const MOST_ABOUT_FILES: usize = 20;
/// How long an approved bulk delete may take.
const FREE_NANOSECONDS: u64 = 60_000_000_000;

/// What the kernel refuses until a person approves.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Deletion {
    Bulk,
    Uncovered { file: FileId, is_folder: bool },
}

pub struct DeleteQuestions {
    core: Arc<Core>,
    commands: Arc<Commands>,
    deletes: Arc<DeleteCounter>,
    coverage: Arc<CoverageMarks>,
    /// The id of the question about each.
    asked: Mutex<HashMap<Deletion, u32>>,
}

impl DeleteQuestions {
    pub fn new(
        core: Arc<Core>,
        commands: Arc<Commands>,
        deletes: Arc<DeleteCounter>,
        coverage: Arc<CoverageMarks>,
    ) -> Arc<Self> {
        Arc::new(Self { core, commands, deletes, coverage, asked: Mutex::default() })
    }

    /// Returns the id of the session's one open question about a bulk delete.
    pub fn ask_about_bulk(self: &Arc<Self>, subject: &Subject, decision: &Decision) -> Option<u32> {
        self.ask(Deletion::Bulk, subject, decision, None)
    }

    /// Returns the id of the open question about a file that undo does not hold, unless the person
    /// has too many of them to answer already.
    pub fn ask_about_file(
        self: &Arc<Self>,
        path: &Path,
        subject: &Subject,
        decision: &Decision,
        rights: &UserRights,
    ) -> Option<u32> {
        let (file, now) = (self.coverage.id_of(path, rights)?, path.symlink_metadata().ok()?);
        let name = path.as_os_str().as_encoded_bytes().into();
        let shown = RefusedFile { path: name, inode: now.ino(), size: now.len() };
        self.ask(
            Deletion::Uncovered { file, is_folder: path.is_dir() },
            subject,
            decision,
            Some(shown),
        )
    }

    fn ask(
        self: &Arc<Self>,
        deletion: Deletion,
        subject: &Subject,
        decision: &Decision,
        file: Option<RefusedFile>,
    ) -> Option<u32> {
        let (mut asked, open) = (self.asked.lock(), self.core.host.questions().open());
        asked.retain(|_, id| open.iter().any(|question| question.id == *id));
        if let Some(id) = asked.get(&deletion) {
            return Some(*id);
        }
        if file.is_some() && asked.len() >= MOST_ABOUT_FILES {
            return None;
        }
        let chain = self.commands.parents_of(&self.core, subject);
        let unknown = Command::typed(vec![format!("process {}", subject.pid).into()], "/".as_ref());
        let (command, parents) = chain.split_first().unwrap_or((&unknown, &[]));
        let Decision { rule, reason, loss, .. } = decision.clone();
        let no_undo = self.core.saving_failure();
        let (questions, was_warned) = (self.clone(), no_undo.is_some());
        let question = Question {
            rule,
            reason,
            loss,
            no_undo,
            file,
            ..asking::about(&self.core, command, parents)
        };
        // The person's `approve` waits for this, so that a retry right after it goes through.
        let then = move |Settlement { answer, .. }| match deletion {
            Deletion::Bulk => questions.release_bulk(&answer, was_warned),
            Deletion::Uncovered { file, is_folder } if answer.approves() => {
                questions.coverage.release(file, is_folder);
            }
            Deletion::Uncovered { .. } => {}
        };
        let waiter = Waiter { process: None, deadline: None, then: Box::new(then) };
        let id = asking::put(&self.core, question, Some(waiter));
        asked.insert(deletion, id);
        Some(id)
    }

    /// `was_warned` says that the question called the deletes final.
    fn release_bulk(&self, answer: &Answer, was_warned: bool) {
        let free_until = match answer {
            Answer::Once => since_boot() + FREE_NANOSECONDS,
            Answer::ForSession => u64::MAX,
            _ => return,
        };
        if let Err(why) = self.core.checkpoint("bulk delete")
            && !was_warned
        {
            let text = format!(
                "The files could not be saved first ({why}), so the next delete asks again."
            );
            return self.core.notify("A bulk delete stays refused", text);
        }
        self.deletes.free_until(free_until);
    }
}
