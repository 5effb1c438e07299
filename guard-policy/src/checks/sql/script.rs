//! Splits what a database client is given into statements.
//!
//! A script holds more than SQL: the client's own commands, and code inside what looks like a
//! string or a comment. Those are recognised here, and all else is left to the tokenizer.

use bstr::ByteSlice;

use super::tokens::{Syntax, TokenKind, Tokens, is_in_word};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Standard,
    /// Backslashes escape in strings, `#` starts a comment, and `/*! … */` is run.
    MySql,
}

pub struct Statement<'a> {
    /// This is the statement as it is written, from its first word on.
    pub text: &'a [u8],
    /// Words are in upper case. A mark, a string or a quoted name stays as it is.
    pub words: Vec<Vec<u8>>,
}

pub fn statements(text: &[u8], dialect: Dialect) -> Vec<Statement<'_>> {
    let is_mysql = dialect == Dialect::MySql;
    let (mut all, mut words) = (Vec::new(), Vec::<Vec<u8>>::new());
    let (mut tokens, mut start, mut at) = (Tokens::new(text), 0, 0);
    while at < text.len() {
        let rest = &text[at..];
        if words.is_empty() {
            start = at;
        }
        if let Some(length) = separator(rest, &words) {
            all.push(Statement { text: &text[start..at], words: std::mem::take(&mut words) });
            at += length;
        } else if let Some(code) = rest.strip_prefix(b"/*!").filter(|_| is_mysql) {
            let version = code.iter().take_while(|byte| byte.is_ascii_digit()).count();
            at += b"/*!".len() + version;
        } else {
            let follows_e = words.last().is_some_and(|word| word == b"E");
            let syntax =
                Syntax { backslash_escapes: is_mysql || follows_e, hash_comments: is_mysql };
            let (kind, length) = tokens.at(at, syntax);
            match kind {
                TokenKind::Word => words.push(rest[..length].to_ascii_uppercase()),
                TokenKind::Quoted | TokenKind::Mark => words.push(rest[..length].to_vec()),
                TokenKind::Blank | TokenKind::DollarQuoted => {}
            }
            at += length;
        }
    }
    all.push(Statement { text: &text[start..], words });
    all
}

/// Returns the length of what `rest` starts with, if that ends the statement of these `words`.
fn separator(rest: &[u8], words: &[Vec<u8>]) -> Option<usize> {
    match rest {
        [b';', ..] => Some(1),
        // A client's own command, such as `\c shop` or `.mode csv`, ends with its line.
        [first @ (b'\\' | b'.'), ..] if *first == b'\\' || words.is_empty() => {
            Some(rest.find_byteset(";\n").map_or(rest.len(), |end| end + 1))
        }
        // The body of DO is run at once, so its `$tag$` opens no string.
        [b'$', tail @ ..] if words.first().is_none_or(|word| word == b"DO" || word == b"END") => {
            let tag = tail.iter().take_while(|byte| is_in_word(**byte)).count();
            (tail.get(tag) == Some(&b'$')).then_some(tag + 2)
        }
        _ => None,
    }
}
