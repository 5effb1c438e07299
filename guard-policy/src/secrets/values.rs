//! Finds the secret values in a file, by the names beside them and by the shapes of well-known keys.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use bstr::{BString, ByteSlice};
use regex::bytes::Regex;

use super::files::is_settings_file;
use super::known::KnownValues;
use super::stores::DEFAULTS;
use crate::bytes::{among, as_utf8, base_name, file_name, read_start};
use crate::redact::MARK;
use crate::redact::names::{KEY_SHAPES, is_secret, reads_as_words};

/// People put these keys into sources on purpose, or they are not secret.
const PUBLISHED_SHAPES: [&str; 3] = ["sk_test_", "AIza", "eyJ"];
/// A bundler hands the variables that begin so to the browser.
const PUBLIC_NAMES: [&str; 6] =
    ["NEXT_PUBLIC_", "NUXT_PUBLIC_", "EXPO_PUBLIC_", "PUBLIC_", "VITE_", "REACT_APP_"];
/// A value of nothing but these words is a placeholder, or a default for development.
const COMMON_WORDS: &str = "a admin api change changeme changethis changeit default dev development dummy empty example fake false foo bar \
    guest here in insecure insert it key local localhost me minio minioadmin my mysql none not null pass passwd password placeholder please \
    postgres prod production real redis replace replaceme root sample secret sk some super supersecret test testing this tbd todo token true user value your";

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?m-u){pattern}")).expect("a test runs each pattern")
}

/// `NAME=value`, `"name": "value"`, `<name>value`, and the `password value` of a .netrc.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?:([\w.-]+)["']?[ \t]*[:=>]|\b(password)[ \t])[ \t]*"#));
static VALUE: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"\A(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'<{\[,;][^\s"'<;]*))"#));
/// A password or a token in a URL, a line of a .pgpass, and a file that is one word.
static UNNAMED: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"://[^\s:@/]*:([^\s/]+)@|://([\w-]{20,})@|^[^\s:#]+:(?:\d+|\*):[^\s:]+:[^\s:]+:(\S+)|\A\s*([\w.-]{20,})\s*\z",
    )
});
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = KEY_SHAPES.iter().filter(|(start, _)| !PUBLISHED_SHAPES.contains(start));
    let shapes: Vec<String> = shapes
        .map(|(start, least)| match *start {
            "AKIA" | "ASIA" => format!(r"{start}([A-Z2-7]{{16}})\b"),
            _ => format!(r"{}([\w.-]{{{least},}})", regex::escape(start)),
        })
        .collect();
    regex(&format!(
        r"\b(?:{})|-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)*([A-Za-z0-9+/]{{40}}[A-Za-z0-9+/=\s\\]*)",
        shapes.join("|")
    ))
});

/// Returns where a text has the key of a well-known service, or a private key.
pub fn keys_in(text: &[u8]) -> Vec<Range<usize>> {
    let key = |found: regex::bytes::Captures| {
        let (whole, rest) = (found.get(0)?, found.iter().skip(1).flatten().next()?.as_bytes());
        let is_made_up = ["EXAMPLE", "xxxxxx", "XXXXXX", "000000", "123456", "abcdef", "ABCDEF"]
            .iter()
            .any(|part| rest.contains_str(part));
        let is_random = rest.iter().any(u8::is_ascii_digit) && !reads_as_words(rest)
            || whole.as_bytes().starts_with(b"A");
        (whole.as_bytes().starts_with(b"-") || is_random && !is_made_up).then(|| whole.range())
    };
    KEY.find_iter(text)
        .filter_map(|found| {
            let inner = key(KEY.captures(found.as_bytes())?)?;
            Some(found.start() + inner.start..found.start() + inner.end)
        })
        .collect()
}

/// The values of the wanted names. One can stand inside another's value, as in `//host:8080/:_authToken=…`.
fn values_of(text: &[u8], is_wanted: impl Fn(&[u8]) -> bool) -> Vec<Range<usize>> {
    let mut values: Vec<Range<usize>> = Vec::new();
    for found in NAME.captures_iter(text) {
        let (Some(name), start) = (found.get(1).or(found.get(2)), found.get_match().end()) else {
            continue;
        };
        if is_wanted(name.as_bytes()) && values.last().is_none_or(|last| last.end <= start) {
            let value = VALUE
                .captures(&text[start..])
                .and_then(|value| value.iter().skip(1).flatten().next());
            values.extend(value.map(|value| start + value.start()..start + value.end()));
        }
    }
    values
}

/// Returns where a tool's file has a password or a token.
pub(super) fn secrets_in(text: &[u8]) -> Vec<Range<usize>> {
    // A maven setting or a switch can have such a name, and a value that is none.
    let is_value = |value: &[u8]| {
        !value.starts_with(b"$")
            && !value.starts_with(b"op://")
            && !among(value, "true false null 0 1")
    };
    let named = values_of(text, |name| is_secret(name) || name.ends_with(b"key-data")).into_iter();
    let unnamed = UNNAMED
        .captures_iter(text)
        .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()));
    named
        .chain(unnamed)
        .filter(|value| is_value(&text[value.clone()]))
        .chain(keys_in(text))
        .collect()
}

/// The same for a project's settings, in which many a value is a placeholder, and a key can have any name.
pub fn settings_secrets_in(text: &[u8]) -> Vec<Range<usize>> {
    let line_of = |value: &Range<usize>| {
        text[..value.start].rsplit_str("\n").next().unwrap_or_default().trim_start()
    };
    let is_public = |value: &Range<usize>| {
        let line = line_of(value);
        PUBLIC_NAMES.iter().any(|start| {
            line.strip_prefix(b"export ").unwrap_or(line).starts_with(start.as_bytes())
        })
    };
    let is_identifier = |name: &[u8]| {
        ["id", "hash", "sha", "version", "commit", "address"]
            .iter()
            .any(|end| name.to_ascii_lowercase().ends_with(end.as_bytes()))
    };
    let mut secrets = values_of(text, |name| !is_identifier(name));
    secrets.retain(|value| looks_random(&text[value.clone()]));
    secrets.extend(secrets_in(text));
    secrets.retain(|value| !is_placeholder(&text[value.clone()]) && !is_public(value));
    secrets
}

fn looks_random(value: &[u8]) -> bool {
    let longest =
        value.split(|byte| !byte.is_ascii_alphanumeric()).map(<[u8]>::len).max().unwrap_or(0);
    longest >= 20
        && value.iter().any(u8::is_ascii_digit)
        && value.iter().any(u8::is_ascii_alphabetic)
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(byte))
}

fn is_placeholder(value: &[u8]) -> bool {
    let lower = value.to_ascii_lowercase();
    let mut words = lower.split(|byte| !byte.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let is_common =
        |word: &[u8]| among(word, COMMON_WORDS) || word.iter().all(|letter| *letter == b'x');
    let is_path = ["/", "./", "~/"].iter().any(|start| value.starts_with(start.as_bytes()))
        && !looks_random(value);
    value.len() < 6
        || is_path
        || ["<", "your", "example"].iter().any(|sign| lower.starts_with(sign.as_bytes()))
        || words.all(is_common) && value.iter().filter(|byte| byte.is_ascii_digit()).count() <= 4
}

/// Whether a value is unlikely to stand in another text by chance.
pub(super) fn is_distinctive(value: &[u8]) -> bool {
    let is_word = value.iter().all(u8::is_ascii_lowercase) || value.iter().all(u8::is_ascii_digit);
    value.len() >= if is_word { 16 } else { 8 } && !is_placeholder(value)
}

/// Returns a line of a file without its secrets. In a file that `is_secret`, any value that could be one goes.
pub fn masked_line(line: &[u8], known: &KnownValues, is_secret: bool) -> BString {
    let is_key_body = || {
        line.trim().len() >= 16
            && line
                .trim()
                .iter()
                .all(|byte| byte.is_ascii_alphanumeric() || b"+/=\"".contains(byte))
    };
    let mut secrets = if is_secret {
        [secrets_in(line), settings_secrets_in(line)].concat()
    } else {
        keys_in(line)
    };
    if is_secret
        && secrets.is_empty()
        && is_key_body()
        && !line.trim().trim_end_with(|last| last == '=').contains(&b'=')
    {
        secrets.push(0..line.trim_end().len());
    }
    secrets.extend(known.find_in(line));
    secrets.sort_by_key(|secret| secret.start);
    let (mut masked, mut done) = (BString::default(), 0);
    for secret in secrets {
        if secret.start >= done {
            masked.extend([&line[done..secret.start], MARK.as_bytes()].concat());
        }
        done = done.max(secret.end);
    }
    masked.extend(&line[done..]);
    masked
}

/// Returns whether a file with these versions is one of settings, a login or a private key.
pub fn is_secret_file(path: &Path, versions: [&[u8]; 2]) -> bool {
    let is_in_store = |name: &String| {
        name.strip_prefix("~/").is_some_and(|inside| {
            file_name(path) == base_name(inside.as_bytes())
                && path
                    .parent()
                    .zip(Path::new(inside).parent())
                    .is_some_and(|(folder, usual)| folder.ends_with(usual))
        })
    };
    is_settings_file(file_name(path))
        || crate::tools::is_login(path)
        || DEFAULTS
            .store
            .iter()
            .flat_map(|store| store.paths.iter().chain(&store.mixed))
            .any(is_in_store)
        || versions.iter().any(|version| version.contains_str("PRIVATE KEY-----"))
}

/// Returns the text of a file of passwords or settings. None is longer than a megabyte.
pub(crate) fn read_settings(file: &Path) -> Option<Vec<u8>> {
    Some(as_utf8(&read_start(file, 1 << 20).ok()?))
}
