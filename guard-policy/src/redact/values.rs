//! Finds where a value ends, once it is known to be secret.

use std::ops::Range;

use bstr::ByteSlice;

/// White space, or the bound of an argument.
pub fn is_gap(byte: u8) -> bool {
    byte == 0 || byte.is_ascii_whitespace()
}

/// Nested shells spell one quote as `\"`, `'\''` or `'"'"'`.
pub fn is_quote(byte: u8) -> bool {
    matches!(byte, b'\'' | b'"' | b'\\')
}

/// A name alone before the `@` of a web address is a token from this length on.
const TOKEN_AS_USER: usize = 20;

pub struct Values<'a>(pub &'a [u8]);

impl Values<'_> {
    /// NUL past the end.
    pub fn byte(&self, at: usize) -> u8 {
        self.0.get(at).copied().unwrap_or(0)
    }

    pub fn before(&self, at: usize) -> u8 {
        at.checked_sub(1).map_or(0, |at| self.byte(at))
    }

    pub fn skip(&self, from: usize, over: impl Fn(u8) -> bool) -> usize {
        let rest = self.0.get(from..).unwrap_or_default();
        from.min(self.0.len()) + rest.iter().take_while(|byte| over(**byte)).count()
    }

    /// `$TOKEN` and `$(command)` only say where a secret comes from.
    pub fn literal(&self, value: Range<usize>) -> Option<Range<usize>> {
        let refers = match &self.0[value.clone()] {
            [] | [b'$', b'(' | b'{', ..] | [b'`', ..] => true,
            [b'$', name @ ..] => name.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_'),
            _ => false,
        };
        (!refers).then_some(value)
    }

    /// The word or argument after the gap at `from`, unless it is another flag.
    pub fn next_word(&self, from: usize) -> Option<Range<usize>> {
        let whole_argument = self.0.get(from) == Some(&0);
        let mut start = from + 1;
        if !whole_argument {
            start = self.skip(from, |byte| matches!(byte, b' ' | b'\t'));
            if self.0[start..].starts_with(b"\\\n") {
                start = self.skip(start + 2, |byte| matches!(byte, b' ' | b'\t'));
            }
        }
        let value = self.value(start, whole_argument).filter(|_| start > from)?;
        (!matches!(self.0[value.clone()], [b'-', _] | [b'-', b'-', ..])).then_some(value)
    }

    pub fn value(&self, start: usize, to_end_of_argument: bool) -> Option<Range<usize>> {
        if to_end_of_argument {
            let value = start..self.skip(start, |byte| byte != 0);
            return (!value.is_empty()).then_some(value);
        }
        if is_quote(self.byte(start)) {
            return self.quoted(start);
        }
        let mut end = start.min(self.0.len());
        loop {
            match (self.byte(end), self.byte(end + 1)) {
                (b'\\', next) if next != 0 && next != b'\n' && !is_quote(next) => end += 2,
                (byte, _) if is_gap(byte) || is_quote(byte) || b";&|<>)".contains(&byte) => break,
                _ => end += 1,
            }
        }
        self.literal(start.min(end)..end)
    }

    /// What stands between the quote at `from` and its partner.
    pub fn quoted(&self, from: usize) -> Option<Range<usize>> {
        let start = self.skip(from, is_quote);
        let opening = self.0.get(from..start)?;
        let quote = *opening.last()?;
        // A quote with a gap after it closes something, and two of them hold nothing.
        if is_gap(self.byte(start)) || matches!(opening, b"''" | b"\"\"") {
            return None;
        }
        let mut end = start;
        while !matches!(self.byte(end), 0 | b'\n') && self.byte(end) != quote {
            end += if opening == b"\"" && self.0[end..].starts_with(b"\\\"") { 2 } else { 1 };
        }
        if self.byte(end) != quote {
            end = self.skip(start, |byte| !is_gap(byte));
        } else if opening.len() > 1 && self.before(end) == b'\\' {
            end -= 1;
        }
        let expands = opening != b"'";
        if expands { self.literal(start..end) } else { Some(start..end) }
    }

    /// The value of a parameter in a URL or a form.
    pub fn parameter(&self, start: usize) -> Option<Range<usize>> {
        let ends = |byte| is_gap(byte) || is_quote(byte) || matches!(byte, b'&' | b'#');
        self.literal(start..self.skip(start, |byte| !ends(byte)))
    }

    /// The value of an authorization or cookie header, less the name of its scheme.
    pub fn header(&self, from: usize) -> Option<Range<usize>> {
        let from = self.skip(from, is_quote);
        let scheme = from..self.skip(from, |byte| byte.is_ascii_alphabetic());
        let known = ["basic", "bearer", "token", "bot", "apikey", "negotiate"]
            .iter()
            .any(|name| self.0[scheme.clone()].eq_ignore_ascii_case(name.as_bytes()));
        if known && matches!(self.byte(scheme.end), b' ' | b'\\') {
            let start = self.skip(scheme.end, |byte| matches!(byte, b' ' | b'\\'));
            return self.value(start, false);
        }
        // Digest and cookie values hold spaces, and quotes of their own after `=`.
        let mut end = from;
        while !matches!(self.byte(end), 0 | b'\n') {
            let inner = (self.before(end) == b'=').then(|| self.quoted(end)).flatten();
            match inner {
                Some(inner) if self.byte(inner.end) == 0 => end = self.0.len().min(inner.end),
                Some(inner) => end = inner.end + 1,
                None if is_quote(self.byte(end)) => break,
                None => end += 1,
            }
        }
        self.literal(from..end)
    }

    /// The password, or a token given as the user, in the authority that begins at `start`.
    pub fn url_secret(&self, scheme: &[u8], start: usize) -> Option<Range<usize>> {
        let mut end = start;
        while !is_gap(self.byte(end))
            && self.byte(end) != b'"'
            && !self.0[end..].starts_with(b"://")
        {
            end += 1;
        }
        let rest = &self.0[start..end];
        let user =
            rest.find_byteset(b":/").filter(|at| rest[*at] == b':' && !rest.starts_with(b"["));
        let Some(colon) = user else {
            let at = rest[..rest.find_byte(b'/').unwrap_or(rest.len())].rfind_byte(b'@')?;
            let is_token = at >= TOKEN_AS_USER && scheme.contains_str("http");
            return self.literal(start..start + at).filter(|_| is_token);
        };
        // People leave `/` and `@` in passwords unescaped; `host:8080/a@b` has no password.
        let after = &rest[colon + 1..];
        let digits = after.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if matches!(after.get(digits), Some(b'/' | b'?' | b'\'' | b',')) && digits > 0 {
            return None;
        }
        let first_at = after.find_byte(b'@')?;
        let host_end =
            after[first_at..].find_byteset(b"/?'").map_or(after.len(), |at| first_at + at);
        let password_end = start + colon + 1 + after[..host_end].rfind_byte(b'@')?;
        let password = &self.0[start + colon + 1..password_end];
        let user_is_token =
            password == b"x-oauth-basic" || password.is_empty() && colon >= TOKEN_AS_USER;
        self.literal(if user_is_token {
            start..start + colon
        } else {
            start + colon + 1..password_end
        })
    }

    /// The body of a PEM block whose label follows `from`, if it is a private key.
    pub fn private_key(&self, from: usize) -> Option<Range<usize>> {
        let label = &self.0[from..self.0.len().min(from + 48)];
        let label = &label[..label.find("-----")?];
        if !label.contains_str("PRIVATE KEY") || label.contains(&0) {
            return None;
        }
        let start = from + label.len() + 5;
        let in_body = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=\r\n\\ \t:,-".contains(&byte);
        let mut end = start;
        while in_body(self.byte(end)) && !self.0[end..].starts_with(b"-----END") {
            end += 1;
        }
        Some(start..end)
    }
}
