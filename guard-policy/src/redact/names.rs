//! Which names announce a secret, and which words are one.

use std::ops::Range;

use bstr::ByteSlice;

fn is_one_of(name: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| name.eq_ignore_ascii_case(word.as_bytes()))
}

fn strip_ending<'a>(name: &'a [u8], ending: &str) -> Option<&'a [u8]> {
    let (rest, tail) = name.split_at(name.len().checked_sub(ending.len())?);
    tail.eq_ignore_ascii_case(ending.as_bytes()).then_some(rest)
}

fn ends_with_one_of(name: &[u8], endings: &[&str]) -> bool {
    endings.iter().any(|ending| strip_ending(name, ending).is_some())
}

pub fn is_password(name: &[u8]) -> bool {
    ends_with_one_of(name, &["password", "passwd", "passphrase"])
}

/// Goes by the end of the name, so `--password-file` and `--max-tokens` are not secrets.
pub fn is_secret(name: &[u8]) -> bool {
    const KINDS_OF_KEY: &[&str] = &[
        "api",
        "access",
        "secret",
        "private",
        "auth",
        "account",
        "encryption",
        "signing",
        "master",
        "license",
        "subscription",
        "app",
        "session",
        "shared",
    ];
    // This runs on every word of every command, and most end in some other letter.
    if !name.last().is_some_and(|last| b"denstyhw".contains(&last.to_ascii_lowercase())) {
        return false;
    }
    let last_part = name.rsplit(|byte| b"_-.".contains(byte)).next().unwrap_or_default();
    let is_key = strip_ending(name, "key").is_some_and(|kind| {
        let in_capitals = kind.ends_with(b"_") && !name.iter().any(u8::is_ascii_lowercase);
        in_capitals
            || ends_with_one_of(kind.trim_end_with(|last| "_-.".contains(last)), KINDS_OF_KEY)
    });
    is_key
        || is_password(name)
        || ends_with_one_of(
            name,
            &["token", "secret", "sshpass", "storepass", "keypass", "key_base"],
        )
        || name != b"PWD" && is_one_of(last_part, &["pass", "pwd", "pw", "auth", "pat", "jwt"])
}

pub fn is_secret_header(name: &[u8]) -> bool {
    // `curl -HAuthorization:…` joins the flag to the name.
    ends_with_one_of(name, &["authorization", "cookie"])
}

/// Names that are secrets only in a URL's query.
pub fn is_secret_parameter(name: &[u8]) -> bool {
    is_one_of(name, &["key", "sig", "code"]) || ends_with_one_of(name, &["signature", "credential"])
}

/// Flags such as `--no-password`, which take no value.
pub fn is_switch(flag: &[u8]) -> bool {
    let first = flag.split(|byte| *byte == b'-').find(|part| !part.is_empty());
    is_one_of(first.unwrap_or_default(), &["no", "with", "without", "ask", "show", "skip", "use"])
}

/// For these a word after `--token` is a file, and hiding it would hide what the command does.
pub fn takes_no_secrets(program: &[u8]) -> bool {
    const PROGRAMS: &[&str] = &[
        "rm", "rmdir", "unlink", "shred", "truncate", "mv", "cp", "ln", "chmod", "chown", "grep",
        "rg", "ugrep",
    ];
    is_one_of(program, PROGRAMS)
}

/// A program that takes a secret after a flag whose name does not show it.
pub struct Tool {
    programs: &'static [&'static str],
    flags: &'static [&'static str],
    /// With a gap after it the flag asks for the password.
    pub joined_only: bool,
    /// The secret is the part of the value after this byte.
    pub after: Option<u8>,
}

const fn tool(programs: &'static [&'static str], flags: &'static [&'static str]) -> Tool {
    Tool { programs, flags, joined_only: false, after: None }
}

const MYSQL: &[&str] =
    &["mysql", "mysqldump", "mysqladmin", "mariadb", "mariadb-dump", "7z", "7za"];
const MONGO: &[&str] =
    &["mongo", "mongosh", "mongodump", "mongorestore", "mongoexport", "mongoimport"];
static LOGIN: Tool =
    tool(&["docker", "podman", "buildah", "skopeo", "registry", "az", "oc", "cf"], &["-p"]);
static TOOLS: &[Tool] = &[
    Tool { joined_only: true, ..tool(MYSQL, &["-p"]) },
    Tool { after: Some(b':'), ..tool(&["curl"], &["-u", "-U", "--user", "--proxy-user"]) },
    Tool { after: Some(b':'), ..tool(&["http", "https", "xh"], &["-a"]) },
    Tool { after: Some(b'%'), ..tool(&["smbclient"], &["-U", "--user"]) },
    tool(MONGO, &["-p"]),
    tool(&["sshpass", "twine", "cqlsh"], &["-p"]),
    tool(&["redis-cli", "valkey-cli"], &["-a"]),
    tool(&["sqlcmd", "zip", "unzip", "mosquitto_pub", "mosquitto_sub"], &["-P"]),
    tool(&["ldapsearch", "ldapadd", "ldapmodify", "ldapdelete"], &["-w"]),
    tool(&["openssl"], &["-k", "-K", "-passin", "-passout"]),
    tool(&["ssh-keygen"], &["-N", "-P"]),
];
static SET_SECRET: Tool = tool(&["secret"], &["-b", "--body", "--value"]);

impl Tool {
    pub fn named(previous: &[u8], name: &[u8]) -> Option<&'static Tool> {
        let lists = |tool: &&Tool, name: &[u8]| {
            tool.programs.iter().any(|program| program.as_bytes() == name)
        };
        match name {
            b"login" => Some(&LOGIN).filter(|tool| lists(tool, previous)),
            b"set" => Some(&SET_SECRET).filter(|tool| lists(tool, previous)),
            _ => TOOLS.iter().find(|tool| lists(tool, name)),
        }
    }

    /// How much of `word` is one of the flags; a short flag's value may be joined to it.
    pub fn flag_length(&self, word: &[u8]) -> Option<usize> {
        let short = |flag: &str| flag.len() == 2;
        let whole = self.flags.iter().find(|flag| word == flag.as_bytes());
        let joined =
            || self.flags.iter().find(|flag| short(flag) && word.starts_with(flag.as_bytes()));
        // `curl -fsSu name:secret`
        let ends_cluster = self.after.is_some()
            && !word.starts_with(b"--")
            && self.flags.iter().any(|flag| short(flag) && word.last() == flag.as_bytes().last());
        whole.or_else(joined).map(|flag| flag.len()).or(ends_cluster.then_some(word.len()))
    }
}

/// How keys of well-known services begin, and the least number of characters that follow.
pub const KEY_SHAPES: &[(&str, usize)] = &[
    ("ghp_", 20),
    ("gho_", 20),
    ("ghu_", 20),
    ("ghs_", 20),
    ("ghr_", 20),
    ("github_pat_", 20),
    ("glpat-", 16),
    ("glrt-", 16),
    ("gldt-", 16),
    ("glsa_", 20),
    ("sk-", 20),
    ("sk_live_", 10),
    ("sk_test_", 10),
    ("rk_live_", 10),
    ("whsec_", 20),
    ("xoxb-", 10),
    ("xoxp-", 10),
    ("xoxa-", 10),
    ("xoxs-", 10),
    ("xoxr-", 10),
    ("xapp-", 10),
    ("AKIA", 16),
    ("ASIA", 16),
    ("AIza", 30),
    ("ya29.", 20),
    ("GOCSPX-", 20),
    ("npm_", 30),
    ("pypi-", 40),
    ("hf_", 30),
    ("dckr_pat_", 20),
    ("dop_v1_", 40),
    ("hvs.", 20),
    ("SG.", 40),
    ("shpat_", 30),
    ("sbp_", 30),
    ("gsk_", 30),
    ("xai-", 40),
    ("tskey-", 20),
    ("lin_api_", 30),
    ("AGE-SECRET-KEY-", 40),
    ("eyJ", 30),
];
const SHORTEST_KEY: usize = 15;

/// The part of `name` that is a well-known key. It may follow a `-`, `_` or `.`, or a short flag.
pub fn key_shape(name: &[u8]) -> Option<Range<usize>> {
    let end = name.trim_end_with(|character| character == '.').len();
    // Bounds the work on a long word made of many parts.
    let starts = (0..end.checked_sub(SHORTEST_KEY - 1)?.min(128))
        .filter(|at| *at == 0 || b"-_.".contains(&name[at - 1]) || *at == 2 && name[0] == b'-');
    starts.into_iter().map(|start| start..end).find(|key| {
        let word = &name[key.clone()];
        KEY_SHAPES.iter().filter(|(prefix, _)| prefix.as_bytes()[0] == word[0]).any(
            |(prefix, least)| {
                let rest = word.strip_prefix(prefix.as_bytes());
                rest.is_some_and(|rest| rest.len() >= *least && !reads_as_words(rest))
            },
        )
    })
}

/// `sk-learn-model-evaluation` and `npm_config_…` are names.
pub fn reads_as_words(rest: &[u8]) -> bool {
    rest.split(|byte| b"-_.".contains(byte)).all(|part| {
        let letters =
            part.iter().all(u8::is_ascii_lowercase) || part.iter().all(u8::is_ascii_uppercase);
        part.len() <= 4 || part.len() < 16 && letters
    })
}
