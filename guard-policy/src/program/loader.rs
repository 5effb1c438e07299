//! The dynamic loader, which can also be run with a program as its argument.

use bstr::BString;

/// Returns whether a file of this name is the loader.
pub fn is_loader(name: &[u8]) -> bool {
    name == b"ld.so"
        || ["ld-linux", "ld-musl", "ld-2."].iter().any(|start| name.starts_with(start.as_bytes()))
}

/// For `ld.so [OPTIONS] PROGRAM ARGS…`, the program's path and its argv.
pub fn behind_loader(argv: &[BString]) -> Option<(BString, Vec<BString>)> {
    const WITH_VALUE: [&str; 7] = [
        "--library-path",
        "--inhibit-rpath",
        "--audit",
        "--preload",
        "--argv0",
        "--glibc-hwcaps-prepend",
        "--glibc-hwcaps-mask",
    ];
    let (mut words, mut argv0) = (argv.iter().skip(1), None);
    loop {
        let word = words.next()?;
        if word == "--list" || word == "--verify" {
            return None;
        } else if WITH_VALUE.iter().any(|option| word == option) {
            let value = words.next();
            argv0 = value.filter(|_| word == "--argv0").or(argv0);
        } else if !word.starts_with(b"--") {
            let argv = [argv0.unwrap_or(word)].into_iter().chain(words).cloned();
            return Some((word.clone(), argv.collect()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<BString> {
        line.split(' ').map(BString::from).collect()
    }

    #[test]
    fn the_loaders_options_are_not_the_program() {
        let found =
            behind_loader(&words("ld.so --preload x --inhibit-cache --argv0 rm /bin/busybox -r a"));
        assert_eq!(found, Some(("/bin/busybox".into(), words("rm -r a"))));
        assert_eq!(behind_loader(&words("ld.so --list /bin/rm")), None);
    }
}
