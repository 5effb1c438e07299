//! Reads the words of one statement in turn.

use super::script::{Dialect, Statement};
use crate::bytes::among;
use crate::databases::Name;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    statement: &'a Statement<'a>,
    at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(statement: &'a Statement<'a>, at: usize) -> Self {
        Self { statement, at }
    }

    pub fn is_mysql(self) -> bool {
        self.statement.dialect == Dialect::MySql
    }

    pub fn rest(self) -> &'a [Vec<u8>] {
        self.statement.words.get(self.at..).unwrap_or_default()
    }

    /// Returns whether the next word is one of these.
    pub fn is_at(self, choices: &str) -> bool {
        self.rest().first().is_some_and(|word| among(word, choices))
    }

    /// Returns whether one of these words is still to come.
    pub fn has(self, choices: &str) -> bool {
        self.rest().iter().any(|word| among(word, choices))
    }

    /// Returns whether this name is still to come.
    pub fn mentions(self, name: &str) -> bool {
        (self.at..self.statement.words.len())
            .any(|at| self.statement.identifier(at).is_some_and(|other| other == name))
    }

    pub fn next_word(&mut self) -> &'a [u8] {
        let word = self.rest().first().map_or(&[][..], Vec::as_slice);
        self.at += 1;
        word
    }

    /// Takes the next word if it is one of these.
    pub fn take(&mut self, choices: &str) -> bool {
        let is_there = self.is_at(choices);
        if is_there {
            self.at += 1;
        }
        is_there
    }

    /// Takes all of these words if they come next.
    pub fn take_phrase(&mut self, phrase: &str) -> bool {
        let mut after = *self;
        let is_there = phrase.split(' ').all(|word| after.take(word));
        if is_there {
            *self = after;
        }
        is_there
    }

    /// Takes any number of these words.
    pub fn skip(&mut self, choices: &str) {
        while self.take(choices) {}
    }

    /// Goes past the next of these words outside any brackets, and returns whether there is one.
    pub fn seek(&mut self, choices: &str) -> bool {
        let mut depth = 0;
        loop {
            match self.next_word() {
                word if depth == 0 && among(word, choices) => return true,
                b"" => return false,
                b"(" | b"[" => depth += 1,
                b")" | b"]" if depth == 0 => return false,
                b")" | b"]" => depth -= 1,
                _ => {}
            }
        }
    }

    /// Takes a name. One that goes on in a way which is not understood is none.
    pub fn name(&mut self) -> Option<Name> {
        let mut name = Vec::new();
        loop {
            name.push(self.statement.identifier(self.at)?);
            self.at += 1;
            if !self.take(".") {
                return (!self.is_at("& $ % : ?")).then_some(name);
            }
        }
    }

    /// Takes a name, and returns its last part.
    pub fn short_name(&mut self) -> Option<String> {
        self.name()?.pop()
    }

    /// Takes names that commas separate.
    pub fn names(&mut self) -> Option<Vec<Name>> {
        let mut names = Vec::new();
        loop {
            self.take("ONLY");
            names.push(self.name()?);
            self.take("*");
            // MySQL's users have a host.
            if self.take("@") {
                self.name();
            }
            if !self.take(",") {
                return Some(names);
            }
        }
    }
}
