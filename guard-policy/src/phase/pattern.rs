//! Patterns for commands: the first words of a command line, with wildcards.

use std::fmt;

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::vocabulary::VOCABULARY;
use crate::Command;
use crate::bytes::{base_name, unversioned, wildcard};

const MOST_WORDS: usize = 64;
/// As in `uv run python -m pytest`.
const MOST_RUNNERS: usize = 4;

/// A pattern gives the first words of a command line, with wildcards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CommandPattern {
    text: String,
    /// It begins with `!`, and takes what it matches out of its list.
    is_exception: bool,
    program: String,
    arguments: Vec<String>,
    /// It ends in `:*`, which can also be meant as written, as in `http://localhost:*`.
    last_word_goes_on: bool,
}

impl TryFrom<String> for CommandPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Claude Code writes a prefix as `git push:*`, and npm has scripts such as `test:*`.
        let words = text.strip_suffix(":*").filter(|_| !text.contains(" run ")).unwrap_or(&text);
        let last_word_goes_on = words.len() < text.len();
        let (is_exception, words) =
            words.strip_prefix('!').map_or((false, words), |rest| (true, rest));
        let mut arguments = shlex::split(words).ok_or(format!("`{text}` has an open quote"))?;
        if arguments.is_empty() || arguments.len() > MOST_WORDS {
            return Err(format!("the command `{text}` must have 1 to {MOST_WORDS} words"));
        }
        let program = arguments.remove(0);
        let is_syntax = |word: &String| matches!(&**word, "&&" | "||" | "|" | ";" | ">" | "2>&1");
        if program.contains('=') || arguments.iter().any(is_syntax) {
            return Err(format!("`{text}` is shell text, not one command: put it in a script"));
        }
        let program = base_name(program.as_bytes()).to_str_lossy().into_owned();
        Ok(Self { text, is_exception, program, arguments, last_word_goes_on })
    }
}

impl From<CommandPattern> for String {
    fn from(pattern: CommandPattern) -> Self {
        pattern.text
    }
}

impl fmt::Display for CommandPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// One way to see a command: a program's name, and its arguments.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// A path, if a runner was given one.
    pub program: &'a [u8],
    arguments: &'a [BString],
}

impl<'a> Reading<'a> {
    /// The command under each of its names, and what it runs if it is a runner.
    pub fn all(command: &'a Command) -> Vec<Self> {
        let arguments = command.argv.get(1..).unwrap_or_default();
        let named = command.names.iter().map(|program| Self { program, arguments });
        let chains = named.map(|first| std::iter::successors(Some(first), Self::inner));
        chains.flat_map(|chain| chain.take(1 + MOST_RUNNERS)).collect()
    }

    fn inner(&self) -> Option<Self> {
        let is_passed =
            |word: &&BString| VOCABULARY.runner_options.iter().any(|option| *word == option);
        VOCABULARY.runners.iter().find_map(|runner| {
            let mut wanted = runner.split(' ');
            wanted.next().filter(|program| self.is_named(program))?;
            let mut rest = self.arguments;
            loop {
                let (word, after) =
                    rest[rest.iter().take_while(is_passed).count()..].split_first()?;
                match wanted.next() {
                    Some(wanted) if word == wanted => rest = after,
                    None if !word.starts_with(b"-") => {
                        return Some(Self { program: word, arguments: after });
                    }
                    _ => return None,
                }
            }
        })
    }

    fn is_named(&self, pattern: &str) -> bool {
        let name = base_name(self.program);
        wildcard(pattern.as_bytes(), name) || unversioned(name) == unversioned(pattern.as_bytes())
    }

    fn takes_value(&self, option: &BString) -> bool {
        let mut programs = VOCABULARY.valued_options.iter();
        programs.any(|(name, options)| {
            self.is_named(name) && options.iter().any(|valued| option == valued)
        })
    }
}

impl CommandPattern {
    pub(crate) fn is_exception(&self) -> bool {
        self.is_exception
    }

    /// Whether the command starts with these words. Options between them are passed over.
    pub(crate) fn matches(&self, readings: &[Reading]) -> bool {
        readings.iter().any(|reading| {
            reading.is_named(&self.program) && self.leads(reading) || self.spans(reading)
        })
    }

    fn leads(&self, reading: &Reading) -> bool {
        // Bit N is set while the first N words of the pattern can have been matched.
        let mut matched = 1u64;
        let mut is_value = false;
        let mut words = reading.arguments.iter();
        loop {
            let open = self.arguments.iter().enumerate();
            for (index, _) in open.clone().filter(|(_, wanted)| *wanted == "*") {
                matched |= (matched >> index & 1) << (index + 1);
            }
            if matched >> self.arguments.len() != 0 {
                return true;
            }
            let Some(word) = words.next().filter(|_| matched != 0) else { return false };
            let is_passed = is_value || word.starts_with(b"-") || word.starts_with(b"+");
            let mut next = 0;
            for (index, wanted) in open.filter(|(index, _)| matched >> index & 1 != 0) {
                if is_passed || wanted == "*" {
                    next |= 1 << index;
                }
                let goes_on = self.last_word_goes_on
                    && index + 1 == self.arguments.len()
                    && wildcard(format!("{wanted}:*").as_bytes(), word);
                if !is_value && (goes_on || wildcard(wanted.as_bytes(), word)) {
                    next |= 1 << (index + 1);
                }
            }
            matched = next;
            is_value = !is_value && reading.takes_value(word);
        }
    }

    /// A pattern such as `*migrate*` is about the whole line.
    fn spans(&self, reading: &Reading) -> bool {
        self.text.starts_with('*') && (self.text.ends_with('*') || self.text.contains(' ')) && {
            let words = reading.arguments.iter().map(|word| word.as_slice());
            let line = bstr::join(" ", std::iter::once(base_name(reading.program)).chain(words));
            wildcard(self.text.as_bytes(), &line)
        }
    }

    /// Whether it is this very command. With further arguments it might run less, or nothing.
    pub(crate) fn is_exactly(&self, reading: &Reading) -> bool {
        let counts = |word: &&[u8]| !is_neutral(word);
        let wanted = self.arguments.iter().map(String::as_bytes).filter(counts);
        let given = reading.arguments.iter().map(|word| word.as_slice()).filter(counts);
        reading.is_named(&self.program) && wanted.map(tidy_path).eq(given.map(tidy_path))
    }
}

pub fn is_neutral(word: &[u8]) -> bool {
    VOCABULARY.neutral_options.iter().any(|option| wildcard(option.as_bytes(), word))
}

fn tidy_path(word: &[u8]) -> &[u8] {
    word.strip_prefix(b"./").unwrap_or(word).trim_end_with(|last| last == '/')
}

pub fn any_matches(patterns: &[CommandPattern], readings: &[Reading]) -> bool {
    let mut matching = patterns.iter().filter(|pattern| pattern.matches(readings)).peekable();
    matching.peek().is_some() && matching.all(|pattern| !pattern.is_exception)
}
