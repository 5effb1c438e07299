//! Our lines in a text file that is otherwise the person's. Adding and removing them restores every byte.

use std::ops::Range;

use bstr::ByteSlice;

use super::error::{InitError, Result};

const BEGIN: &str = "<!-- guard-ebpf:begin -->";
const END: &str = "<!-- guard-ebpf:end -->";
const SERVER_HEADER: &str = "[mcp_servers.guard-ebpf]";

pub fn set_guidance(text: &[u8], guidance: &str) -> Result<Vec<u8>> {
    Ok(put(text, marked(text)?, &format!("{BEGIN}\n{guidance}{END}")))
}

pub fn remove_guidance(text: &[u8]) -> Result<Vec<u8>> {
    Ok(cut(text, marked(text)?))
}

/// Codex's `config.toml`. Codex adds tables of its own, so ours is found by its header, not by markers.
pub fn add_server_table(text: &str, program: &str) -> Result<Vec<u8>> {
    let settings: toml::Table = text.parse()?;
    if settings.get("mcp_servers").is_some_and(|servers| servers.get("guard-ebpf").is_some()) {
        return Ok(text.into());
    }
    let table =
        format!("{SERVER_HEADER}\ncommand = {}\nargs = [\"mcp\"]", toml::Value::from(program));
    let new = put(text.as_bytes(), None, &table);
    new.to_str_lossy().parse::<toml::Table>().map_err(InitError::ServersNotExtensible)?;
    Ok(new)
}

pub fn remove_server_table(text: &[u8]) -> Vec<u8> {
    let is_ours = |line: &[u8]| {
        line == SERVER_HEADER.as_bytes() || line.starts_with(b"[mcp_servers.guard-ebpf.")
    };
    let mut table = lines(text).skip_while(|(line, _)| !is_ours(line));
    let Some((_, header)) = table.next() else { return text.to_vec() };
    let keys = table.take_while(|(line, _)| !line.starts_with(b"["));
    let last = keys.filter(|(line, _)| !line.is_empty() && !line.starts_with(b"#")).last();
    let end = last.map_or(header.end, |(_, range)| range.end);
    remove_server_table(&cut(text, Some(header.start..end)))
}

/// Each line without the space around it, and where it lies without its ending.
fn lines(text: &[u8]) -> impl Iterator<Item = (&[u8], Range<usize>)> {
    text.lines_with_terminator().scan(0, |start, line| {
        let range = *start..*start + line.trim_end_with(|last| last == '\r' || last == '\n').len();
        *start += line.len();
        Some((line.trim(), range))
    })
}

fn marked(text: &[u8]) -> Result<Option<Range<usize>>> {
    let is_marker = |line: &[u8]| line == BEGIN.as_bytes() || line == END.as_bytes();
    let markers: Vec<_> =
        lines(text).enumerate().filter(|(_, (line, _))| is_marker(line)).collect();
    match &markers[..] {
        [] => Ok(None),
        [(_, (first, begin)), (_, (second, end))]
            if *first == BEGIN.as_bytes() && first != second =>
        {
            Ok(Some(begin.start..end.end))
        }
        [.., (index, _)] => {
            Err(InitError::UnpairedMarkers { line: index + 1, begin: BEGIN, end: END })
        }
    }
}

fn line_ending(text: &[u8]) -> &'static str {
    if text.contains_str("\r\n") { "\r\n" } else { "\n" }
}

/// Replaces `range`, or appends after a blank line. A file that lacks a last newline still does.
fn put(text: &[u8], range: Option<Range<usize>>, ours: &str) -> Vec<u8> {
    let ours = ours.replace('\n', line_ending(text));
    let (ours, ending) = (ours.as_bytes(), line_ending(text).as_bytes());
    match range {
        Some(range) => [&text[..range.start], ours, &text[range.end..]].concat(),
        None if text.is_empty() => [ours, ending].concat(),
        None if text.ends_with(b"\n") => [text, ending, ours, ending].concat(),
        None => [text, ending, ending, ours].concat(),
    }
}

fn cut(text: &[u8], range: Option<Range<usize>>) -> Vec<u8> {
    let Some(range) = range else { return text.to_vec() };
    let ending = line_ending(text).as_bytes();
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let without_blank =
        before.strip_suffix(ending).filter(|rest| rest.ends_with(b"\n")).unwrap_or(before);
    match after.strip_prefix(ending).or(after.strip_prefix(b"\n")) {
        Some(after) if after.is_empty() || after.starts_with(ending) => {
            [without_blank, after].concat()
        }
        Some(after) => [before, after].concat(),
        None => without_blank.strip_suffix(ending).unwrap_or(without_blank).to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn tables_that_codex_added_later_stay() {
        let ours = add_server_table("model = 'x'\n", "guard-ebpf").unwrap();
        let later = b"\n[mcp_servers.guard-ebpf.env]\nA = '1'\n\n# mine\n[projects.a]\nb = 1\n";
        let left = remove_server_table(&[&ours[..], later].concat());
        assert_eq!(left.as_bstr(), "model = 'x'\n\n# mine\n[projects.a]\nb = 1\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_block_can_be_replaced_and_leaves_no_trace(text in "(a|é| |#|\n|\r\n){0,12}") {
            let first = set_guidance(text.as_bytes(), "one\n").unwrap();
            prop_assert!(first.starts_with(text.as_bytes()));
            let second = set_guidance(&first, "two\n").unwrap();
            prop_assert_eq!(&second, &set_guidance(text.as_bytes(), "two\n").unwrap());
            prop_assert_eq!(remove_guidance(&second).unwrap(), text.as_bytes());
        }
    }
}
