//! Shows bytes that an agent chose without letting them act on a terminal or a shell.

use std::io::Write as _;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Characters that move the cursor, hide text or reorder it.
pub fn acts_on_display(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of text, with control characters and invalid UTF-8 written as escapes.
pub fn inert(bytes: impl AsRef<[u8]>) -> String {
    let mut shown = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\n' | '\r' | '\t' => shown.extend(character.escape_default()),
                _ if acts_on_display(character) => {
                    escape(character.encode_utf8(&mut [0; 4]).as_bytes(), &mut shown);
                }
                _ => shown.push(character),
            }
        }
        escape(chunk.invalid(), &mut shown);
    }
    shown
}

fn escape(bytes: &[u8], shown: &mut String) {
    for byte in bytes {
        shown.push_str(&format!("\\x{byte:02x}"));
    }
}

/// As [`inert`], for a path.
pub fn inert_path(path: &Path) -> String {
    inert(path.as_os_str().as_bytes())
}

/// A command on one line, quoted so that the bounds of each argument show.
pub fn command_line(argv: &[impl AsRef<[u8]>]) -> String {
    let quote = |word: &[u8]| {
        let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+=/.,:@%^".contains(byte);
        let shown = inert(word);
        if !word.is_empty() && word.iter().all(plain) {
            shown
        } else {
            format!("'{}'", shown.replace('\'', r"'\''"))
        }
    };
    let words: Vec<String> = argv.iter().map(|word| quote(word.as_ref())).collect();
    words.join(" ")
}

/// At most `limit` characters of `text`, with a mark where it was cut.
pub fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A number with its noun, such as "1 file" or "2 files".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Prints a message on stderr. Unlike `eprintln!`, it survives a closed terminal.
pub fn say(message: &str) {
    let lines: Vec<String> = message.lines().map(inert).collect();
    let text = format!("guard-ebpf: {}\n", lines.join("\n"));
    // There is nowhere else to report a failure.
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// One line such as "deleted 7: a, b, c, d, e and 2 more". The names must be safe to show.
pub fn counted_list(heading: &str, names: &[String]) -> String {
    const MOST_NAMED: usize = 5;
    const LONGEST_NAME: usize = 120;
    /// No further name begins after this many characters.
    const WIDTH: usize = 100;
    let (mut line, mut named) = (format!("{heading} {}:", names.len()), 0);
    for name in names.iter().take(MOST_NAMED) {
        if line.chars().count() < WIDTH {
            line += if named == 0 { " " } else { ", " };
            line += &shorten(name, LONGEST_NAME);
            named += 1;
        }
    }
    if named < names.len() {
        line += &format!(" and {} more", names.len() - named);
    }
    line
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn escapes_and_invalid_bytes_are_shown_as_text() {
        assert_eq!(inert(b"a\x1b[2J\n\xff"), r"a\x1b[2J\n\xff");
        assert_eq!(inert("日本語\u{202e}"), r"日本語\xe2\x80\xae");
    }

    #[test]
    fn arguments_keep_their_bounds() {
        assert_eq!(command_line(&["rm", "a b", "", "it's"]), r"rm 'a b' '' 'it'\''s'");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn nothing_shown_acts_on_a_terminal(argv: Vec<Vec<u8>>) {
            prop_assert!(!command_line(&argv).chars().any(acts_on_display));
        }
    }
}
