//! What a program's file is, whatever it is called.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::hash::BuildHasher;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use bstr::BString;
use guard_policy::base_name;
use rustc_hash::FxBuildHasher;

use super::git::Version;

const SYSTEM_PROGRAMS: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
const LOADER_FOLDERS: [&str; 2] = ["/lib64", "/lib"];
/// It holds an ELF file's headers and build id, and a script's first line.
const HEAD_BYTES: usize = 1024;
/// A larger program may be a bundle of tools that acts on `argv[0]`.
const LARGEST_EXEMPT: i64 = 16 << 20;

pub enum Format {
    /// With a digest that copies share, also stripped or padded ones.
    Elf(u64),
    /// With the interpreter and its argument.
    Script(Vec<BString>),
    Other,
}

pub struct Program {
    pub path: PathBuf,
    pub format: Format,
    /// Only root can change it, and it has no other name.
    pub is_fixed: bool,
    pub version: Version,
    size: i64,
}

impl Program {
    pub fn named(path: PathBuf) -> Self {
        Self { path, format: Format::Other, is_fixed: false, version: Version::default(), size: 0 }
    }

    pub fn open(path: &Path) -> Option<Self> {
        Self::read(open_file(path)?)
    }

    /// The file at `path`, if that is this very program.
    pub fn reopen(&self, path: &Path) -> Option<File> {
        open_file(path).filter(|file| {
            rustix::fs::fstat(file).is_ok_and(|now| Version::of(&now) == self.version)
        })
    }

    pub fn read(file: impl AsFd) -> Option<Self> {
        let path = crate::process::descriptor_path(&file).read_link().ok()?;
        let mut head = [0; HEAD_BYTES];
        let (Ok(status), Ok(length)) =
            (rustix::fs::fstat(&file), rustix::io::pread(&file, &mut head, 0))
        else {
            return Some(Self::named(path));
        };
        let is_fixed = status.st_uid == 0 && status.st_mode & 0o022 == 0 && status.st_nlink == 1;
        let (format, version) = (format_of(&head[..length]), Version::of(&status));
        Some(Self { path, format, is_fixed, version, size: status.st_size })
    }

    pub fn name(&self) -> &[u8] {
        let name = base_name(self.path.as_os_str().as_bytes());
        let name = name.strip_suffix(b" (deleted)").unwrap_or(name);
        name.strip_prefix(b"memfd:").unwrap_or(name)
    }

    pub fn may_be_exempt(&self) -> bool {
        self.is_fixed && matches!(self.format, Format::Elf(_)) && self.size <= LARGEST_EXEMPT
    }
}

fn open_file(path: &Path) -> Option<File> {
    path.is_file().then_some(())?;
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}

fn format_of(head: &[u8]) -> Format {
    if let Some(line) = head.strip_prefix(b"#!") {
        let line =
            line.split(|byte| matches!(byte, b'\n' | 0)).next().unwrap_or_default().trim_ascii();
        let words = line.splitn(2, |byte| matches!(byte, b' ' | b'\t'));
        return Format::Script(words.map(|word| word.trim_ascii().into()).collect());
    }
    // The rest of the ELF header says where the sections are, which `strip` changes.
    let Some(body) = head.get(64..).filter(|_| head.starts_with(b"\x7fELF")) else {
        return Format::Other;
    };
    Format::Elf(FxBuildHasher.hash_one(body))
}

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

/// The installed programs that a policy watches, by content.
pub struct Installed(HashMap<u64, Option<BString>>);

impl Installed {
    pub fn find(folders: &[PathBuf], watches: impl Fn(&[u8]) -> bool) -> Self {
        let system = SYSTEM_PROGRAMS.iter().chain(&LOADER_FOLDERS).map(Path::new);
        let mut folders: Vec<PathBuf> = system
            .chain(folders.iter().map(PathBuf::as_path))
            .flat_map(Path::canonicalize)
            .collect();
        folders.sort();
        folders.dedup();
        let mut known = HashMap::new();
        for entry in folders.iter().flat_map(|folder| folder.read_dir()).flatten().flatten() {
            let is_wanted = |name: &OsStr| {
                is_loader(name.as_bytes())
                    || watches(name.as_bytes()) && !name.as_bytes().starts_with(b"git-")
            };
            let program =
                is_wanted(&entry.file_name()).then(|| Program::open(&entry.path())).flatten();
            if let Some(program @ Program { format: Format::Elf(digest), .. }) = program {
                // One content under several real names is a launcher that goes by its name.
                let name =
                    known.entry(digest).or_insert_with(|| Some(BString::from(program.name())));
                name.take_if(|name| name != program.name());
            }
        }
        Self(known)
    }

    pub fn holds(&self, program: &Program) -> bool {
        matches!(program.format, Format::Elf(digest) if self.0.contains_key(&digest))
    }

    /// The real name of the installed program of which this is a copy.
    pub fn original_of(&self, program: &Program) -> Option<&BString> {
        let Format::Elf(digest) = program.format else { return None };
        self.0.get(&digest)?.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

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

    #[test]
    fn a_padded_copy_is_known_by_its_content() {
        let scratch = tempfile::tempdir().unwrap();
        let copy = scratch.path().join("tidy");
        std::fs::write(&copy, [std::fs::read("/bin/rm").unwrap(), vec![0; 9]].concat()).unwrap();
        let installed = Installed::find(&[], |name| name == b"rm");
        assert_eq!(installed.original_of(&Program::open(&copy).unwrap()).unwrap(), "rm");
        assert!(!installed.holds(&Program::open(Path::new("/bin/ls")).unwrap()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_first_line_gives_an_interpreter_and_one_argument(path in "/[a-z/]{1,20}", argument in "[a-z-][a-z -]{0,20}[a-z]", rest: Vec<u8>) {
            let head = [format!("#! {path}\t{argument} \n").as_bytes(), &rest].concat();
            prop_assert!(matches!(format_of(&head), Format::Script(words) if words == [path.as_str(), &argument]));
        }
    }
}
