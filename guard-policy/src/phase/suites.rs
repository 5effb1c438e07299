//! Finds how a project runs its tests, without running anything.

use std::path::Path;

use bstr::ByteSlice;

use super::pattern::CommandPattern;
use crate::bytes::read_start;

const READ_AT_MOST: u64 = 1 << 20;

/// The commands that each run one whole test suite, the usual one first.
pub type Suite = Vec<CommandPattern>;

/// A file, a word that it must hold, and the commands.
const BY_FILE: [(&str, &str, &[&str]); 12] = [
    ("Cargo.toml", "", &["cargo test", "cargo nextest run"]),
    ("go.mod", "", &["go test ./..."]),
    ("deno.json", "", &["deno test"]),
    ("pom.xml", "", &["mvn test", "./mvnw test"]),
    ("build.gradle", "", &["./gradlew test", "gradle test"]),
    ("build.gradle.kts", "", &["./gradlew test", "gradle test"]),
    ("mix.exs", "", &["mix test"]),
    ("Package.swift", "", &["swift test"]),
    ("build.zig", "\"test\"", &["zig build test"]),
    (".rspec", "", &["bundle exec rspec", "rspec"]),
    ("phpunit.xml", "", &["vendor/bin/phpunit"]),
    ("manage.py", "django", &["python3 manage.py test"]),
];

pub fn find(project: &Path) -> Vec<Suite> {
    let mut suites = vec![
        task(project, "make", &["GNUmakefile", "makefile", "Makefile"]),
        task(project, "just", &["justfile", "Justfile"]),
        node(project),
        python(project),
    ];
    for (file, word, commands) in BY_FILE {
        if read(&project.join(file)).is_some_and(|content| content.contains_str(word)) {
            suites.push(commands.iter().map(|command| command.to_string()).collect());
        }
    }
    let parse = |suite: Vec<String>| suite.into_iter().flat_map(CommandPattern::try_from).collect();
    suites.into_iter().filter(|suite| !suite.is_empty()).map(parse).collect()
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let content = read_start(path, READ_AT_MOST).ok()?;
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(&content);
    Some(text.into_owned().into_bytes())
}

fn task(project: &Path, program: &str, files: &[&str]) -> Vec<String> {
    let content = files.iter().find_map(|file| read(&project.join(file))).unwrap_or_default();
    let defines = |target: &&str| {
        let rules =
            content.lines().filter(|line| !line.starts_with(b"\t") && !line.starts_with(b"#"));
        rules.filter_map(|line| line.split_once_str(":")).any(|(targets, rest)| {
            !rest.starts_with(b"=")
                && !targets.contains(&b'=')
                && targets.fields().any(|name| name == target.as_bytes())
        })
    };
    let target = ["test", "tests", "check"].into_iter().find(defines);
    target.map(|target| format!("{program} {target}")).into_iter().collect()
}

fn node(project: &Path) -> Vec<String> {
    let content = read(&project.join("package.json")).unwrap_or_default();
    let package: serde_json::Value = serde_json::from_slice(&content).unwrap_or_default();
    // `npm init` writes a script that only fails.
    if package["scripts"]["test"].as_str().is_none_or(|script| script.contains("no test specified"))
    {
        return Vec::new();
    }
    let locks = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun run")];
    let used = locks.into_iter().filter(|(lock, _)| project.join(lock).exists());
    let managers = used.map(|(_, manager)| manager).chain(["npm", "npm run"]);
    managers.map(|manager| format!("{manager} test")).collect()
}

fn python(project: &Path) -> Vec<String> {
    let is_test = |name: &[u8]| {
        name.starts_with(b"test") && name.ends_with(b".py") || name.ends_with(b"_test.py")
    };
    let tests_in = |folder: &'static str| {
        let entries = std::fs::read_dir(project.join(folder)).into_iter().flatten().flatten();
        let tests = entries.filter(|entry| is_test(entry.file_name().as_encoded_bytes()));
        tests.map(move |entry| (folder, entry.path()))
    };
    let tests: Vec<_> = [".", "tests", "test"].into_iter().flat_map(tests_in).collect();
    let mentions = |path: &Path, word| read(path).is_some_and(|content| content.contains_str(word));
    let configured =
        ["pytest.ini", "conftest.py", "tests/conftest.py"].map(|file| project.join(file));
    let uses_pytest = configured.iter().any(|file| file.exists())
        || ["pyproject.toml", "setup.cfg", "tox.ini"]
            .iter()
            .any(|file| mentions(&project.join(file), "pytest"));
    let Some((folder, first)) = tests.first() else {
        return uses_pytest.then(|| "pytest".to_owned()).into_iter().collect();
    };
    let in_one_folder = tests.iter().all(|(other, _)| other == folder);
    let mut commands = Vec::new();
    // Before Python 3.12, unittest exits 0 when it finds no test, so it counts only where it finds all.
    if in_one_folder && tests.iter().all(|(_, path)| mentions(path, "TestCase")) {
        if *folder == "." || project.join(folder).join("__init__.py").exists() {
            commands
                .extend(["python3 -m unittest", "python3 -m unittest discover"].map(String::from));
        }
        commands.push(format!("python3 -m unittest discover -s {folder}"));
        commands.push(format!("python3 -m unittest discover {folder}"));
        if let (1, Some(module)) = (tests.len(), first.file_stem().and_then(|stem| stem.to_str())) {
            let package = if *folder == "." { String::new() } else { format!("{folder}.") };
            commands.push(format!("python3 -m unittest {package}{module}"));
            commands.push(format!("python3 -m unittest {folder}/{module}.py"));
        }
    }
    let at = if uses_pytest { 0 } else { commands.len() };
    commands.insert(at, "pytest".to_owned());
    if in_one_folder {
        commands.push(format!("pytest {folder}"));
    }
    commands
}
