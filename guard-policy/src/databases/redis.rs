//! Finds what the commands of one connection to Redis do.

use std::collections::HashSet;
use std::sync::LazyLock;

use bstr::ByteSlice;

use super::{Act, DEFAULTS, Object, Step};
use crate::bytes::among;

/// Remembers what the earlier commands of a connection mean for the later ones.
#[derive(Default)]
pub struct Reader {
    database: u64,
    /// It has asked for every key, so that a delete may be of all of them.
    has_listed_all: bool,
}

/// Returns whether more than the first word of this command matters.
pub fn has_telling_arguments(command: &[u8]) -> bool {
    const TELLING: &str =
        "select swapdb keys scan eval evalsha fcall script function debug replicaof slaveof client";
    among(&command.to_ascii_lowercase(), TELLING)
}

impl Reader {
    /// Returns the number of the keyspace that the connection works in.
    pub fn database(&self) -> String {
        self.database.to_string()
    }

    /// Takes the server's word for it, since a `SELECT` can fail.
    pub fn set_database(&mut self, number: u64) {
        self.database = number;
    }

    /// Returns the steps of a command. `arguments` may be left out unless it [`has_telling_arguments`].
    pub fn steps(&mut self, command: &[u8], arguments: &[Vec<u8>]) -> Vec<Step> {
        static READS: LazyLock<HashSet<&[u8]>> =
            LazyLock::new(|| DEFAULTS.redis_reads.split_whitespace().map(str::as_bytes).collect());
        let command = command.to_ascii_lowercase();
        let first = arguments.first().map(|word| word.to_ascii_lowercase()).unwrap_or_default();
        let number = |index: usize| arguments.get(index)?.to_str().ok()?.parse::<u64>().ok();
        let own = Object::Database(self.database());
        let act = match (&command[..], &first[..]) {
            (b"flushdb", _) => Act::Destroys(own),
            (b"flushall" | b"shutdown", _) | (b"debug", b"flushall") => {
                Act::Destroys(Object::Server)
            }
            (b"replicaof" | b"slaveof", host) if host != b"no" => Act::Destroys(Object::Server),
            // A loaded script can be run in any keyspace.
            (b"script" | b"function", b"load")
                if reach_of_script(arguments.last(), &[], own.clone()).is_some() =>
            {
                Act::Destroys(Object::Server)
            }
            (b"eval" | b"evalsha" | b"fcall", _)
                if let Some(object) =
                    reach_of_script(arguments.first(), arguments, own.clone()) =>
            {
                Act::Destroys(object)
            }
            (b"swapdb", _) if let Some((one, other)) = number(0).zip(number(1)) => {
                let [one, other] = [one, other].map(|number| Object::Database(number.to_string()));
                let acts = [Act::Renames(one.clone(), other.clone()), Act::Renames(other, one)];
                return acts.map(|act| Step::new(act, "")).into();
            }
            (b"select" | b"reset", _) => {
                self.database =
                    if command == b"reset" { 0 } else { number(0).unwrap_or(self.database) };
                return Vec::new();
            }
            (b"keys" | b"scan", _) => {
                let has_pattern = command == b"keys"
                    || arguments.iter().any(|word| word.eq_ignore_ascii_case(b"match"));
                self.has_listed_all = !has_pattern || arguments.iter().any(|word| word == b"*");
                return Vec::new();
            }
            (name, _) if READS.contains(name) => return Vec::new(),
            _ => Act::Fills(own),
        };
        vec![Step::new(act, &command.to_ascii_uppercase().to_str_lossy())]
    }

    /// Returns whether this command may delete the keys that the connection has just listed.
    pub fn may_delete_all(&self, command: &[u8]) -> bool {
        self.has_listed_all && among(&command.to_ascii_lowercase(), "del unlink")
    }
}

/// Returns what a script empties, by the strings in its code and by its arguments.
fn reach_of_script(code: Option<&Vec<u8>>, arguments: &[Vec<u8>], own: Object) -> Option<Object> {
    let strings = code.into_iter().flat_map(|code| code.split(|byte| b"'\"[]".contains(byte)));
    let words = strings
        .chain(arguments.iter().map(Vec::as_slice))
        .filter(|word| word.len() <= "flushall".len());
    let words: Vec<Vec<u8>> = words.map(<[u8]>::to_ascii_lowercase).collect();
    let has = |names: &str| words.iter().any(|word| among(word, names));
    let empties = has("flushdb") || has("del unlink") && has("keys scan") && has("*");
    if has("flushall") || empties && has("select") {
        Some(Object::Server)
    } else {
        empties.then_some(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_reaches_its_keyspace_or_all() {
        let mut reader = Reader::default();
        let mut acts = |words: &[&str]| {
            let arguments: Vec<Vec<u8>> =
                words[1..].iter().map(|word| word.as_bytes().to_vec()).collect();
            reader
                .steps(words[0].as_bytes(), &arguments)
                .into_iter()
                .map(|step| step.act)
                .collect::<Vec<_>>()
        };
        let third = Object::Database("3".into());
        assert_eq!(acts(&["SELECT", "3"]), []);
        assert_eq!(acts(&["get", "flushall"]), []);
        assert_eq!(acts(&["FlushDB"]), [Act::Destroys(third.clone())]);
        assert_eq!(
            acts(&["eval", "return redis.call(ARGV[1])", "0", "FLUSHALL"]),
            [Act::Destroys(Object::Server)]
        );
        let lists = "return redis.call('del', unpack(redis.call('keys', ARGV[1])))";
        assert_eq!(acts(&["eval", lists, "0", "*"]), [Act::Destroys(third.clone())]);
        assert_eq!(acts(&["eval", lists, "0", "cache:*"]), [Act::Fills(third.clone())]);
        assert_eq!(acts(&["eval", "-- do not flushdb here\nreturn 1", "0"]), [Act::Fills(third)]);
    }
}
