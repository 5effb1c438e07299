//! Parses shell text within limits, because the parser recurses and backtracks.

mod depth;

use brush_parser::{ParserOptions, Token, ast};

use crate::Error;

const LONGEST_TEXT: usize = 1 << 20;
/// How deeply groups, conditionals and substitutions may nest.
const DEEPEST: usize = 16;

pub fn options() -> ParserOptions {
    ParserOptions::default()
}

/// The parser has assertions of its own that odd text can trip.
pub fn guarded<T, E: ToString>(
    parse: impl FnOnce() -> Result<T, E> + std::panic::UnwindSafe,
) -> Result<T, Error> {
    let result = guard_sys::process::own::survive_panic(parse)
        .ok_or_else(|| Error::Shell("the parser gave up".into()))?;
    result.map_err(|error| Error::Shell(error.to_string()))
}

pub fn tokens(text: &str) -> Result<Vec<Token>, Error> {
    // The tokenizer fills all memory if the text ends on the line of a `<<''`. An escape can
    // swallow one newline.
    let text = format!("{text}\n\n\n");
    guarded(|| brush_parser::uncached_tokenize_str(&text, &options().tokenizer_options()))
}

pub fn program(text: &str) -> Result<ast::Program, Error> {
    let too_deep = || Error::Shell(format!("it is nested more than {DEEPEST} deep"));
    if text.len() > LONGEST_TEXT {
        return Err(Error::Shell("it is longer than 1 MiB".into()));
    } else if depth::of_substitutions(text.as_bytes()) > DEEPEST {
        return Err(too_deep());
    }
    let tokens = tokens(text)?;
    if depth::of_groups(&tokens) > DEEPEST {
        return Err(too_deep());
    }
    guarded(|| brush_parser::parse_tokens(&tokens, &options()))
}
