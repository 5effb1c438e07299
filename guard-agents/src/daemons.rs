//! Keeps an agent's commands in its session.
//!
//! Some agents hand their work to a daemon that all their windows share. One that is already running
//! lies outside the session, and a new one would take the person's later windows into it. The
//! `escapes` pack refuses such a start where it is too late to change it.

use std::ffi::OsString;

use guard_policy::base_name;

/// With these variables, agents start and use no daemon.
pub const VARIABLES: [(&str, &str); 1] = [("CLAUDE_CODE_DISABLE_AGENT_VIEW", "1")];
const NO_DAEMON: &str = "--no-daemon";
/// These programs start the one that their first operand names.
const RUNNERS: [&str; 4] = ["npx", "bunx", "pnpx", "node"];
const CODEX: [&str; 2] = ["codex", "codex.js"];

/// Returns the command line with which the agent works in its own process.
pub fn without_daemon(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_among = |word: &OsString, names: &[&str]| {
        let name = base_name(word.as_encoded_bytes());
        // A package's name can end in a version.
        let name = name.split(|byte| *byte == b'@').next().unwrap_or(name);
        names.iter().any(|known| known.as_bytes() == name)
    };
    let is_own =
        |word: &OsString| !is_among(word, &RUNNERS) && !word.as_encoded_bytes().starts_with(b"-");
    if let Some(at) = words.iter().position(is_own)
        && is_among(&words[at], &CODEX)
        && !words.iter().any(|word| word == NO_DAEMON)
    {
        words.insert(at + 1, NO_DAEMON.into());
    }
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_codex_gets_the_flag_and_only_once() {
        for (given, wanted) in [
            ("codex", "codex --no-daemon"),
            ("/usr/bin/codex resume --last", "/usr/bin/codex --no-daemon resume --last"),
            ("npx -y @openai/codex@1.2 go", "npx -y @openai/codex@1.2 --no-daemon go"),
            ("codex resume --no-daemon", "codex resume --no-daemon"),
            ("claude codex", "claude codex"),
        ] {
            let words = super::without_daemon(given.split(' ').map(Into::into).collect());
            assert_eq!(words.join(" ".as_ref()), *wanted);
        }
    }
}
