//! Runs `sqlparser`'s tokenizer over bytes, from any offset.
//!
//! It is given a window of the script at a time. That bounds the memory that its tokens take, and
//! makes it cheap to start again after a part that is not SQL.

use std::collections::VecDeque;
use std::ops::Range;

use bstr::ByteSlice;
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

const SMALLEST_WINDOW: usize = 16;
/// A window only grows past this to hold one long token.
const LARGEST_WINDOW: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum TokenKind {
    /// It is white space or a comment.
    Blank,
    /// It is a keyword, a name or a number.
    Word,
    /// It is a string or a quoted name.
    Quoted,
    DollarQuoted,
    /// It is one byte of punctuation.
    Mark,
}

/// What the servers differ in, as far as it decides where a string or a comment ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Syntax {
    pub backslash_escapes: bool,
    pub hash_comments: bool,
    pub nested_comments: bool,
}

impl Dialect for Syntax {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        self.backslash_escapes
    }

    fn supports_hash_comment(&self) -> bool {
        self.hash_comments
    }

    fn supports_nested_comments(&self) -> bool {
        self.nested_comments
    }

    fn supports_national_string_literal(&self) -> bool {
        false
    }

    fn supports_numeric_prefix(&self) -> bool {
        true
    }
}

/// Gives each byte one character, so that columns count bytes and any encoding can be read.
fn as_character(byte: u8) -> char {
    const LATIN_LETTERS: u32 = 0x100;
    // After an `x` the tokenizer lets a backslash escape a quote, which most servers do not.
    if byte.is_ascii() && !byte.eq_ignore_ascii_case(&b'x') {
        return byte.into();
    }
    char::from_u32(LATIN_LETTERS + u32::from(byte)).unwrap_or('_')
}

pub struct Tokens<'a> {
    text: &'a [u8],
    /// These are the tokens of the last window that have not been taken.
    ahead: VecDeque<(TokenKind, Range<usize>)>,
    syntax: Syntax,
    window: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, ahead: VecDeque::new(), syntax: Syntax::default(), window: SMALLEST_WINDOW }
    }

    /// Returns the kind and the length of the token that starts at this offset.
    pub fn at(&mut self, offset: usize, syntax: Syntax) -> (TokenKind, usize) {
        // The tokenizer takes a dot for a number's start, and rejects `._`.
        if self.text[offset] == b'.' {
            return (TokenKind::Mark, 1);
        }
        while self.ahead.pop_front_if(|(_, span)| span.start < offset).is_some() {}
        if syntax != self.syntax || self.ahead.front().is_some_and(|(_, span)| span.start != offset)
        {
            self.ahead.clear();
            self.syntax = syntax;
            self.window = SMALLEST_WINDOW;
        }
        if self.ahead.is_empty() {
            self.read_from(offset);
        }
        let rest = &self.text[offset..];
        match self.ahead.pop_front() {
            // An operator such as `||/` must not swallow the start of a comment.
            Some((TokenKind::Mark, _)) => (TokenKind::Mark, 1),
            Some((kind, span)) => (kind, span.len()),
            // A string or a comment that is never closed takes the rest.
            None if rest.starts_with(b"/*") => (TokenKind::Blank, rest.len()),
            None if rest.starts_with(b"$") => (TokenKind::DollarQuoted, rest.len()),
            None => (TokenKind::Quoted, rest.len()),
        }
    }

    /// Reads ever larger windows, until one holds a whole token or the rest of the text.
    fn read_from(&mut self, offset: usize) {
        let mut size = self.window;
        loop {
            let end = self.text.len().min(offset + size);
            let is_last = end == self.text.len();
            let was_read_whole = self.read_window(offset..end);
            if !is_last {
                // The window may have cut its last token short.
                self.ahead.pop_back_if(|(_, span)| span.end == end);
            }
            if is_last || !self.ahead.is_empty() {
                self.window = if was_read_whole {
                    LARGEST_WINDOW.min(2 * self.window)
                } else {
                    SMALLEST_WINDOW
                };
                return;
            }
            size *= 2;
        }
    }

    /// Adds the tokens up to the first error, and returns whether there was none.
    fn read_window(&mut self, window: Range<usize>) -> bool {
        let bytes = &self.text[window.clone()];
        let characters: String = bytes.iter().copied().map(as_character).collect();
        let mut line_starts = vec![window.start];
        line_starts.extend(bytes.find_iter("\n").map(|newline| window.start + newline + 1));
        let offset =
            |place: Location| line_starts[place.line as usize - 1] + place.column as usize - 1;
        let mut tokens = Vec::new();
        let result =
            Tokenizer::new(&self.syntax, &characters).tokenize_with_location_into_buf(&mut tokens);
        for token in tokens {
            self.ahead.push_back((
                kind_of(&token.token),
                offset(token.span.start)..offset(token.span.end),
            ));
        }
        result.is_ok()
    }
}

fn kind_of(token: &Token) -> TokenKind {
    match token {
        Token::Whitespace(_) => TokenKind::Blank,
        Token::Word(word) if word.quote_style.is_some() => TokenKind::Quoted,
        Token::Word(_) | Token::Number(..) => TokenKind::Word,
        Token::SingleQuotedString(_) | Token::DoubleQuotedString(_) => TokenKind::Quoted,
        Token::DollarQuotedString(_) => TokenKind::DollarQuoted,
        _ => TokenKind::Mark,
    }
}
