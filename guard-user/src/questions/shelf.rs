//! The stored questions. Root can answer them also while no controller runs.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use guard_policy::{Decision, Person, remember_approval};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Question, RefusedFile};
use crate::account::Account;
use crate::event::Answer;
use crate::process::rights::as_user;
use crate::state;

const VERSION: u32 = 1;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);
/// For each user. The oldest that nothing waits for make room.
const MOST_KEPT: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    question: Question,
    home: PathBuf,
    /// With the uid of who gave it. It waits here for the next identical attempt.
    answer: Option<(Answer, u32)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Shelf {
    version: u32,
    last_id: u32,
    entries: BTreeMap<u32, Entry>,
}

impl Default for Shelf {
    fn default() -> Self {
        Self { version: VERSION, last_id: 0, entries: BTreeMap::new() }
    }
}

fn file() -> PathBuf {
    Path::new(state::LASTING).join("questions/shelf.json")
}

impl Shelf {
    pub fn read() -> Result<Self> {
        let failed = || format!("cannot read {}", file().display());
        let mut shelf: Self = match std::fs::read(file()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            bytes => serde_json::from_slice(&bytes.with_context(failed)?).with_context(failed)?,
        };
        ensure!(shelf.version == VERSION, "{} is from a later release", file().display());
        shelf.entries.retain(|_, entry| entry.question.outlives_wait());
        shelf.entries.values_mut().for_each(|entry| entry.question.waiting = false);
        shelf.expire();
        Ok(shelf)
    }

    pub fn save(&self) -> Result<()> {
        state::store(&file(), &serde_json::to_vec(self)?)
    }

    fn expire(&mut self) {
        let now = Timestamp::now();
        self.entries
            .retain(|_, it| it.question.waiting || now.duration_since(it.question.time) < KEPT_FOR);
    }

    /// Those without an answer.
    pub fn open(&self) -> impl Iterator<Item = &Question> {
        self.entries.values().filter(|entry| entry.answer.is_none()).map(|entry| &entry.question)
    }

    /// Returns its id, which is that of the same question if it was asked before. An id never comes
    /// to mean more, because a person may be about to approve what they read under it.
    pub(super) fn put(&mut self, mut question: Question, home: &Path) -> u32 {
        self.expire();
        let idle: Vec<&Question> =
            self.open().filter(|it| it.uid == question.uid && !it.waiting).collect();
        let earlier = idle.iter().find(|known| known.reads_like(&question)).map(|known| known.id);
        if let Some(oldest) =
            idle.first().map(|it| it.id).filter(|_| earlier.is_none() && idle.len() >= MOST_KEPT)
        {
            self.entries.remove(&oldest);
        }
        let id = earlier.unwrap_or_else(|| {
            self.last_id = self.last_id.wrapping_add(1);
            self.last_id
        });
        question.id = id;
        self.entries.insert(id, Entry { question, home: home.to_owned(), answer: None });
        id
    }

    /// Ends the wait for a question. It stays only if a later attempt can use its answer.
    pub(super) fn end_wait(&mut self, id: u32, answer: &Answer) {
        match self.entries.get_mut(&id) {
            Some(entry) if *answer == Answer::TimedOut && entry.question.outlives_wait() => {
                entry.question.waiting = false;
            }
            _ => _ = self.entries.remove(&id),
        }
    }

    /// An open question, with its user's home folder.
    pub fn find(&self, id: u32, may_answer: impl Fn(u32) -> bool) -> Result<(Question, PathBuf)> {
        let entry =
            self.entries.get(&id).filter(|it| it.answer.is_none() && may_answer(it.question.uid));
        let entry = entry
            .with_context(|| format!("there is no open question {id}: see `guard-ebpf pending`"))?;
        Ok((entry.question.clone(), entry.home.clone()))
    }

    /// Keeps the answer to a question that nothing waits for.
    pub fn keep_answer(&mut self, id: u32, answer: Answer, by: u32) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let is_needed = match answer {
            // The trust store has it, but that does not count while nothing can be undone.
            Answer::Always => entry.question.no_undo.is_some(),
            Answer::Rejected { message: None } => false,
            _ => true,
        };
        if is_needed {
            (entry.answer, entry.question.time) = (Some((answer, by)), Timestamp::now());
        } else {
            self.entries.remove(&id);
        }
    }

    /// Uses up the approvals to change files that were refused in this project.
    pub(super) fn take_approved_files(&mut self, uid: u32, project: &Path) -> Vec<RefusedFile> {
        let is_approved = |_: &u32, Entry { question, answer, .. }: &mut Entry| {
            (question.uid, question.project.as_path()) == (uid, project)
                && question.file.is_some()
                && answer.as_ref().is_some_and(|(answer, _)| answer.approves())
        };
        self.entries
            .extract_if(.., is_approved)
            .filter_map(|(_, entry)| entry.question.file)
            .collect()
    }

    /// Uses up a rejection of the same command, or an approval that covers what it asks `now`.
    /// Returns it with its question and who gave it.
    pub(super) fn take_answer(
        &mut self,
        uid: u32,
        digest: &str,
        now: &Decision,
    ) -> Option<(Question, Answer, u32)> {
        self.expire();
        let fits = |Entry { question, answer, .. }: &&Entry| {
            question.uid == uid
                && question.digest.as_deref() == Some(digest)
                && answer
                    .as_ref()
                    .is_some_and(|(answer, _)| !answer.approves() || question.covers(now))
        };
        let id = self.entries.values().find(fits)?.question.id;
        let Entry { question, answer, .. } = self.entries.remove(&id)?;
        answer.map(|(answer, by)| (question, answer, by))
    }
}

impl Question {
    /// Adds the command to the standing approvals in the user's trust store.
    pub fn approve_for_good(&self, home: &Path) -> Result<()> {
        ensure!(self.digest.is_some(), "only a command can be approved for good");
        ensure!(
            self.exact,
            "this command holds a secret, is very long or is not text, so it cannot be stored: use --session"
        );
        let person = Person { uid: self.uid, home: home.to_owned() };
        Ok(as_user(&Account::with_uid(self.uid)?, || {
            remember_approval(&person, &self.project, &self.words(), self.scope.clone())
        })??)
    }
}

#[cfg(test)]
mod tests {
    use guard_policy::Verdict;

    use super::*;

    const FIRST_FORMAT: &str = r#"{"version":1,"last_id":4,"entries":{"4":{"home":"/home/dev","answer":null,"question":
        {"id":4,"time":"2999-01-01T00:00:00Z","session":"0a0b0c0d","uid":7,"project":"/p","argv":["git","clean","-f"],"exact":true,
        "cwd":"/p","parents":[],"rule":null,"reason":null,"loss":null,"waiting":false,"digest":"d"}}}}"#;

    #[test]
    fn a_late_approval_serves_one_identical_attempt_of_its_user() {
        let mut shelf: Shelf = serde_json::from_str(FIRST_FORMAT).unwrap();
        assert!(shelf.find(4, |uid| uid == 8).is_err());
        let (question, home) = shelf.find(4, |uid| uid == 7).unwrap();
        assert_eq!(shelf.put(question, &home), 4);
        shelf.keep_answer(4, Answer::Once, 7);
        let now = Decision::plain(Verdict::Ask);
        let larger = Decision { loss: Some("61 files".into()), ..now.clone() };
        assert!(shelf.take_answer(7, "d", &larger).is_none());
        let mut take = |uid, digest| {
            shelf.take_answer(uid, digest, &now).map(|(question, answer, _)| (question.id, answer))
        };
        assert_eq!([take(8, "d"), take(7, "e")], [None, None]);
        assert_eq!([take(7, "d"), take(7, "d")], [Some((4, Answer::Once)), None]);
    }

    #[test]
    fn a_question_that_says_more_gets_an_id_of_its_own() {
        let mut shelf: Shelf = serde_json::from_str(FIRST_FORMAT).unwrap();
        let (question, home) = shelf.find(4, |_| true).unwrap();
        let larger = Question { loss: Some("61 files".into()), ..question.clone() };
        let warned = Question { no_undo: Some("the disk is full".into()), ..question };
        assert_eq!([shelf.put(larger, &home), shelf.put(warned, &home)], [5, 6]);
        assert_eq!(shelf.find(4, |_| true).unwrap().0.loss, None);
    }
}
