//! Splits SQL into statements, and those into words.
//!
//! A script holds more than SQL: the client's own commands, and code inside what looks like a
//! comment. Those are recognised here, and all else is left to the tokenizer.

use std::ops::Range;

use bstr::ByteSlice;

use super::tokens::{Syntax, TokenKind, Tokens};

const LONGEST_SHOWN: usize = 200;

/// Says how a server reads SQL.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    /// It reads it as the standard says.
    #[default]
    Standard,
    /// Comments nest.
    Postgres,
    /// Backslashes escape in strings, `#` starts a comment, and `/*! … */` is run.
    MySql,
}

pub struct Statement<'a> {
    script: &'a [u8],
    pub dialect: Dialect,
    /// Words are in upper case. A mark, a string or a quoted name stays as it is.
    pub words: Vec<Vec<u8>>,
    /// Each word is of this kind, and lies there in the script.
    places: Vec<(TokenKind, Range<usize>)>,
}

pub fn statements(script: &[u8], dialect: Dialect) -> impl Iterator<Item = Statement<'_>> {
    let (mut tokens, mut at) = (Tokens::new(script), 0);
    let is_mysql = dialect == Dialect::MySql;
    std::iter::from_fn(move || {
        let mut statement = Statement { script, dialect, words: Vec::new(), places: Vec::new() };
        while at < script.len() {
            let rest = &script[at..];
            if let Some(length) = separator(rest, statement.words.is_empty()) {
                at += length;
                if !statement.words.is_empty() {
                    break;
                }
            } else if let Some(length) = mark_of_executed_comment(rest).filter(|_| is_mysql) {
                at += length;
            } else {
                let follows_e = statement.places.last().is_some_and(|(_, last)| {
                    last.end == at && script[last.clone()].eq_ignore_ascii_case(b"e")
                });
                let syntax = Syntax {
                    backslash_escapes: is_mysql || follows_e,
                    hash_comments: is_mysql,
                    nested_comments: dialect == Dialect::Postgres,
                };
                // To MySQL, `1--1` is a sum, and `$$` opens no string.
                let (kind, length) = match rest {
                    [b'-', b'-', b'!'..=u8::MAX, ..] | [b'$', ..] if is_mysql => {
                        (TokenKind::Mark, 1)
                    }
                    _ => tokens.at(at, syntax),
                };
                statement.push(kind, at..at + length);
                at += length;
            }
        }
        (!statement.words.is_empty()).then_some(statement)
    })
}

/// Returns the length of what `rest` starts with, if that ends a statement.
fn separator(rest: &[u8], is_at_start: bool) -> Option<usize> {
    match rest {
        [b';', ..] => Some(1),
        // A client's own command, such as `\c shop` or `.mode csv`, ends with its line.
        [first @ (b'\\' | b'.'), ..] if *first == b'\\' || is_at_start => {
            Some(rest.find_byteset(";\n").map_or(rest.len(), |end| end + 1))
        }
        _ => None,
    }
}

/// Returns the length of the `/*!50700` or the `*/` that `rest` starts with.
fn mark_of_executed_comment(rest: &[u8]) -> Option<usize> {
    if rest.starts_with(b"*/") && !rest.starts_with(b"*/*") {
        return Some(2);
    }
    let code = rest.strip_prefix(b"/*!").or(rest.strip_prefix(b"/*M!"))?;
    Some(rest.len() - code.len() + code.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

impl Statement<'_> {
    fn push(&mut self, kind: TokenKind, place: Range<usize>) {
        let written = &self.script[place.clone()];
        match kind {
            TokenKind::Blank => return,
            TokenKind::Word => self.words.push(written.to_ascii_uppercase()),
            _ => self.words.push(written.to_vec()),
        }
        self.places.push((kind, place));
    }

    /// Returns the statement as it is written.
    pub fn text(&self) -> &[u8] {
        let ends = self.places.first().zip(self.places.last());
        ends.map_or(&[], |((_, first), (_, last))| &self.script[first.start..last.end])
    }

    /// Returns the name that this word spells, if it can be one.
    pub fn identifier(&self, index: usize) -> Option<String> {
        let (kind, place) = self.places.get(index)?;
        let name = match kind {
            TokenKind::Word if self.dialect == Dialect::MySql => {
                self.script[place.clone()].to_vec()
            }
            TokenKind::Word => self.script[place.clone()].to_ascii_lowercase(),
            TokenKind::Quoted => self.unquoted(index)?,
            _ => return None,
        };
        String::from_utf8(name).ok()
    }

    /// Returns the content of this word, if it is a string.
    pub fn string(&self, index: usize) -> Option<Vec<u8>> {
        self.is_string(index).then(|| self.unquoted(index))?
    }

    fn is_string(&self, index: usize) -> bool {
        match self.places[index].0 {
            TokenKind::Quoted => {
                let quote = self.words[index][0];
                quote == b'\'' || quote == b'"' && self.dialect == Dialect::MySql
            }
            kind => kind == TokenKind::DollarQuoted,
        }
    }

    fn unquoted(&self, index: usize) -> Option<Vec<u8>> {
        let word = self.words[index].as_slice();
        let quote_length = if word[0] == b'$' { word[1..].find_byte(b'$')? + 2 } else { 1 };
        let (quote, rest) = word.split_at(quote_length);
        Some(rest.strip_suffix(quote).unwrap_or(rest).replace(quote.repeat(2), quote))
    }

    /// Returns the statement from this word on, without the values that it holds.
    pub fn shown_from(&self, first: usize) -> String {
        let mut shown = Vec::new();
        for (index, (_, place)) in self.places.iter().enumerate().skip(first) {
            if index > first && self.places[index - 1].1.end < place.start {
                shown.push(b' ');
            }
            let is_number = place.len() > 1 && self.script[place.start].is_ascii_digit();
            let is_value = is_number || self.is_string(index);
            shown.extend(if is_value { b"?" } else { &self.script[place.clone()] });
            if shown.len() > LONGEST_SHOWN {
                shown.truncate(LONGEST_SHOWN);
                shown.extend("…".as_bytes());
                break;
            }
        }
        shown.to_str_lossy().into_owned()
    }
}
