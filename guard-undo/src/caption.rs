//! How the history names a command: briefly, and without its secrets.

use std::io::Write;

use bstr::BString;
use guard_policy::redact;
use guard_sys::text;

const LONGEST_LINE: usize = 300;
const BYTES_KEPT: usize = 4 * LONGEST_LINE;

/// The beginning of a command's arguments, joined by NUL. It is taken for every exec, so the
/// costly part waits in `line` for the few commands that touch a file.
#[derive(Clone)]
pub struct Caption {
    beginning: Vec<u8>,
    is_cut: bool,
}

impl Caption {
    /// Keeps the beginning of these arguments.
    pub fn of(argv: &[BString]) -> Self {
        let whole: usize = argv.iter().map(|word| word.len() + 1).sum();
        let mut beginning = vec![0; whole.min(BYTES_KEPT + 1)];
        let mut room = beginning.as_mut_slice();
        for word in argv {
            let is_full = room.write_all(word).and_then(|()| room.write_all(b"\0")).is_err();
            if is_full {
                break;
            }
        }
        let is_cut = beginning.len() > BYTES_KEPT;
        // Half of a secret would not be recognised, so a cut falls between words.
        let end = beginning.iter().rposition(|byte| *byte == 0 || byte.is_ascii_whitespace());
        beginning.truncate(end.unwrap_or(0));
        Self { beginning, is_cut }
    }

    /// Returns the command as one line, with its secrets redacted.
    pub fn line(&self) -> String {
        let words = self.beginning.split(|byte| *byte == 0).filter(|_| !self.beginning.is_empty());
        let words: Vec<BString> = words.map(BString::from).collect();
        let mark = if self.is_cut { " …" } else { "" };
        text::shorten(&(text::command_line(&redact::argv(&words)) + mark), LONGEST_LINE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(argv: &[&str]) -> String {
        Caption::of(&argv.iter().map(|word| BString::from(*word)).collect::<Vec<_>>()).line()
    }

    #[test]
    fn a_short_command_is_whole() {
        assert_eq!(line(&[]), "");
        assert_eq!(line(&["rm", "a b", ""]), "rm 'a b' ''");
    }

    #[test]
    fn no_cut_lays_a_secret_bare() {
        for length in BYTES_KEPT - 60..BYTES_KEPT {
            let shown = line(&["x", "--token", &"t".repeat(length), "https://me:hunter2@host/"]);
            assert!(!shown.contains("hunt") && !shown.contains("ttt"), "{shown}");
        }
    }
}
