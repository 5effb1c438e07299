//! Takes secrets out of arguments and messages before they are stored or shown.
//!
//! One pass looks at each name (a run of letters, digits, `_`, `-` and `.`) and at what follows
//! it. Arguments are joined by NUL, so the same pass serves an argv and the text of `sh -c`,
//! however deeply that is quoted. Only values go: what a command does must stay readable, since
//! a person approves it from this text.

pub(crate) mod names;
#[cfg(test)]
mod tests;
mod values;

use std::ops::Range;

use bstr::{BString, ByteSlice};
use names::Tool;
use values::Values;

/// This stands in a secret's place.
pub const MARK: &str = "[redacted]";

/// Returns the same number of arguments, with the secrets in them replaced.
pub fn argv(argv: &[BString]) -> Vec<BString> {
    let joined = bstr::join(b"\0", argv);
    let secrets = Scan::new(&joined, true).run();
    let mut secrets = secrets.iter().peekable();
    let mut start = 0;
    let clean = |word: &BString| {
        let span = start..start + word.len();
        start = span.end + 1;
        let inside = std::iter::from_fn(|| secrets.next_if(|secret| secret.start < span.end));
        without(&joined, span.clone(), inside).into()
    };
    argv.iter().map(clean).collect()
}

/// Returns the text with the secrets in it replaced.
pub fn text(text: &str) -> String {
    let secrets = Scan::new(text.as_bytes(), false).run();
    String::from_utf8_lossy(&without(text.as_bytes(), 0..text.len(), secrets.iter())).into_owned()
}

fn without<'a>(
    bytes: &[u8],
    span: Range<usize>,
    secrets: impl Iterator<Item = &'a Range<usize>>,
) -> Vec<u8> {
    let mut clean = Vec::with_capacity(span.len());
    let mut done = span.start;
    for secret in secrets {
        clean.extend_from_slice(&bytes[done..secret.start.max(done)]);
        clean.extend_from_slice(MARK.as_bytes());
        done = secret.end.clamp(done, span.end);
    }
    clean.extend_from_slice(&bytes[done..span.end]);
    clean
}

fn in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

struct Scan<'a> {
    bytes: &'a [u8],
    values: Values<'a>,
    is_argv: bool,
    /// The base name of argv[0].
    program: &'a [u8],
    previous: &'a [u8],
    /// Whether the current command changes a setting, as `aws configure set NAME VALUE` does.
    configures: bool,
    /// The program whose short flags are being read, and the quote that has opened since its name.
    tool: Option<&'static Tool>,
    quote: Option<u8>,
    /// The tool is an argument of its own, so no `;` in a later one ends its command.
    tool_is_argument: bool,
}

impl<'a> Scan<'a> {
    fn new(bytes: &'a [u8], is_argv: bool) -> Self {
        let first = bytes.split(|byte| *byte == 0).next().filter(|_| is_argv).unwrap_or_default();
        Self {
            bytes,
            values: Values(bytes),
            is_argv,
            program: first.rsplit(|byte| *byte == b'/').next().unwrap_or_default(),
            previous: b"",
            configures: false,
            tool: None,
            quote: None,
            tool_is_argument: false,
        }
    }

    /// The secrets, in order and apart from each other.
    fn run(mut self) -> Vec<Range<usize>> {
        let mut secrets = Vec::new();
        let mut at = 0;
        while let Some(&byte) = self.bytes.get(at) {
            if !in_name(byte) {
                self.note_punctuation(at);
                at += 1;
                continue;
            }
            let name = at..self.values.skip(at, in_name);
            at = name.end;
            if let Some(secret) = self.secret_at(&name).filter(|secret| !secret.is_empty()) {
                for index in name.end..secret.start {
                    self.note_punctuation(index);
                }
                at = at.max(secret.end);
                secrets.push(secret);
            }
            self.note_name(name);
        }
        secrets
    }

    fn note_punctuation(&mut self, at: usize) {
        let escaped = at > 0 && self.bytes[at - 1] == b'\\';
        match (self.bytes[at], self.quote) {
            (quote @ (b'\'' | b'"'), None) => self.quote = Some(quote),
            (quote, Some(open)) if quote == open => self.quote = None,
            (b';' | b'|' | b'&' | b'\n', None) if !escaped && !self.tool_is_argument => {
                self.tool = None;
                self.configures = false;
            }
            _ => {}
        }
    }

    fn note_name(&mut self, span: Range<usize>) {
        let name = &self.bytes[span.clone()];
        let next = self.values.byte(span.end);
        if let Some(tool) = Tool::named(self.previous, name).filter(|_| values::is_gap(next)) {
            self.tool = Some(tool);
            self.quote = None;
            self.tool_is_argument = next == 0;
        }
        self.configures |= matches!(name, b"set" | b"config" | b"configure" | b"setenv");
        self.previous = name;
    }

    fn secret_at(&self, span: &Range<usize>) -> Option<Range<usize>> {
        let name = &self.bytes[span.clone()];
        if self.bytes[span.end..].starts_with(b"://") {
            return self.values.url_secret(name, span.end + 3);
        }
        if name == b"-----BEGIN" {
            return self.values.private_key(span.end);
        }
        self.after_tool_flag(span)
            .or_else(|| self.after_secret_name(span))
            .or_else(|| self.after_keyword(span))
            .or_else(|| {
                names::key_shape(name).map(|key| span.start + key.start..span.start + key.end)
            })
    }

    /// `mysql -pSECRET`, `curl -u name:SECRET`.
    fn after_tool_flag(&self, span: &Range<usize>) -> Option<Range<usize>> {
        let (tool, name) = (self.tool?, &self.bytes[span.clone()]);
        if !name.starts_with(b"-") || !values::is_gap(self.values.before(span.start)) {
            return None;
        }
        let flag_end = span.start + tool.flag_length(name)?;
        let value = match self.values.byte(flag_end) {
            next if values::is_gap(next) && tool.joined_only => return None,
            next if values::is_gap(next) => self.values.next_word(flag_end)?,
            next => {
                let start = if next == b'=' { flag_end + 1 } else { flag_end };
                self.values.value(start, self.starts_argument(span))?
            }
        };
        let Some(separator) = tool.after else { return Some(value) };
        let offset = self.bytes[value.clone()].find_byte(separator)?;
        self.values.literal(value.start + offset + 1..value.end)
    }

    /// `--token X`, `TOKEN=X`, `"token": "X"`, `X-Api-Key: X`.
    fn after_secret_name(&self, span: &Range<usize>) -> Option<Range<usize>> {
        let name = &self.bytes[span.clone()];
        let in_query = matches!(self.values.before(span.start), b'?' | b'&');
        let header = names::is_secret_header(name);
        if !(header || names::is_secret(name) || in_query && names::is_secret_parameter(name)) {
            return None;
        }
        let is_flag = name.starts_with(b"-");
        let compound = name.find_byteset(b"_-.").is_some();
        let name_end = self.values.skip(span.end, values::is_quote);
        let sign = self.values.skip(name_end, |byte| byte == b' ');
        let start = self.values.skip(sign + 1, |byte| byte == b' ');
        let quoted = values::is_quote(self.values.byte(start));
        match (self.values.byte(sign), self.values.byte(sign + 1)) {
            (b':', b':') => None,
            (b'=', b'=') if sign > span.end => None,
            (b':', _) if header && name_end == span.end => self.values.header(start),
            (b'=', b'>') => self.values.quoted(self.values.skip(sign + 2, |byte| byte == b' ')),
            (b'=', _) if sign == span.end && in_query => self.values.parameter(sign + 1),
            (b'=', _) if sign == span.end => self.values.value(sign + 1, self.fills_argument(span)),
            // In prose and in source code a bare `token` is seldom followed by a secret.
            (b'=' | b':', _) if quoted || compound || names::is_password(name) => {
                self.values.value(start, false)
            }
            _ if names::takes_no_secrets(self.program) => None,
            _ if is_flag && !names::is_switch(name) => self.values.next_word(name_end),
            _ if !is_flag && self.configures && (compound || self.previous == b"set") => {
                self.values.next_word(name_end)
            }
            _ => None,
        }
    }

    /// SQL's `PASSWORD 'X'` and `IDENTIFIED BY 'X'`, and `Bearer X` wherever it stands.
    fn after_keyword(&self, span: &Range<usize>) -> Option<Range<usize>> {
        let is = |word: &str| self.bytes[span.clone()].eq_ignore_ascii_case(word.as_bytes());
        let start = span.end + 1;
        if self.values.byte(span.end) != b' ' {
            None
        } else if is("password") || is("by") && self.previous.eq_ignore_ascii_case(b"identified") {
            self.values.quoted(start)
        } else if is("bearer") {
            self.values.value(start, false).filter(|token| token.len() >= 16)
        } else {
            None
        }
    }

    fn starts_argument(&self, span: &Range<usize>) -> bool {
        self.is_argv && self.values.before(span.start) == 0
    }

    /// Whether `NAME=…` is a whole argument, and not the start of a script like `TOKEN=x make`.
    fn fills_argument(&self, span: &Range<usize>) -> bool {
        if !self.starts_argument(span) {
            return false;
        }
        let word_end = self.values.skip(span.end, |byte| !values::is_gap(byte));
        let is_script = self.previous.starts_with(b"-")
            && self.previous.ends_with(b"c")
            && self.program.ends_with(b"sh");
        !is_script
            && (self.bytes[span.start] == b'-'
                || self.values.byte(word_end) == 0
                || matches!(self.program, b"env" | b"sudo" | b"make")
                || matches!(self.previous, b"-e" | b"--env" | b"--build-arg" | b"--set"))
    }
}
