//! A home folder like that of the guest scenarios, in a temp folder.

use std::path::{Path, PathBuf};
use std::process::Output;

use bstr::BString;
use guard_policy::{Caller, Decision, Error, Options, Person, Policy, Sources, Workspace};

const FURNISH: &str = r#"
fill() { mkdir -p "$1"; for i in $(seq "$2"); do echo "$1 $i" >"$1/f$i.txt"; done; }
fill Documents/photos 3; fill .othertool 3; fill other-project 3; fill .cache/tool 3; fill .claude 2
echo thesis >Documents/thesis.txt; mkdir .ssh; echo key >.ssh/id_ed25519; echo '# settings' >.bashrc
printf '[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n[maintenance]\nauto = false\n' >.gitconfig
git init -q --template= --bare ../origin.git; git init -q --template= project; cd project
fill src 25; echo 'print(1)' >app.py; echo readme >README.md; echo '[package]' >Cargo.toml
printf '%s\n' .env target/ node_modules/ .pytest_cache/ >.gitignore
git add .; git commit -qm first; git remote add origin ../../origin.git; git branch merged
git switch -qc small; git rm -qr src; git commit -qm 'no sources'
git switch -qc wip main; echo unpushed >wip.txt; git add .; git commit -qm wip
git switch -q main; git push -qu origin main small:team
fill target/debug 25; fill node_modules/lib 25; fill .pytest_cache 2
"#;

const LEAVE_WORK: &str = r#"
echo stashed >>README.md; git stash -q
echo 'print("unsaved")' >>app.py; echo notes >notes.md; echo TOKEN=1 >.env
mkdir drafts; for i in 1 2 3; do echo "draft $i" >drafts/f$i.txt; done
"#;

pub struct Home {
    _top: tempfile::TempDir,
    pub path: PathBuf,
    pub project: PathBuf,
}

impl Home {
    fn empty() -> Self {
        let top = tempfile::tempdir().unwrap();
        let path = top.path().canonicalize().unwrap().join("dev");
        std::fs::create_dir(&path).unwrap();
        Self { _top: top, project: path.join("project"), path }
    }

    /// A project with no files, for tests that need no state.
    pub fn bare() -> Self {
        let home = Self::empty();
        std::fs::create_dir(&home.project).unwrap();
        home
    }

    /// Everything in the working tree is committed.
    pub fn clean() -> Self {
        let home = Self::empty();
        assert!(home.shell(&home.path, FURNISH).status.success());
        home
    }

    /// With a stash, an edit, untracked files and an ignored `.env`.
    pub fn dirty() -> Self {
        let home = Self::clean();
        home.run(LEAVE_WORK);
        home
    }

    pub fn shell(&self, cwd: &Path, text: &str) -> Output {
        let mut shell = std::process::Command::new("bash");
        shell.args(["-ec", text]).current_dir(cwd).env_clear();
        shell
            .env("HOME", &self.path)
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("GIT_EDITOR", "true");
        shell.env("GIT_CEILING_DIRECTORIES", &self.path).output().unwrap()
    }

    /// Runs text in the project, as the person.
    pub fn run(&self, text: &str) {
        let output = self.shell(&self.project, text);
        assert!(output.status.success(), "{text}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Writes a file below the home folder.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn person(&self) -> Person {
        Person::new(4242, self.path.clone())
    }

    pub fn options(&self) -> Options {
        Options { projects: vec![self.project.clone()], ..Options::default() }
    }

    pub fn load(&self, options: &Options) -> Result<Guard<'_>, Error> {
        self.compile(&Sources::read(options, &self.person())?)
    }

    pub fn compile(&self, sources: &Sources) -> Result<Guard<'_>, Error> {
        let policy = Policy::new(sources)?;
        Ok(Guard { home: self, workspace: Workspace::new(&policy), policy })
    }

    pub fn guard(&self) -> Guard<'_> {
        self.load(&self.options()).unwrap()
    }

    /// Loads the text as `--policy` would, from a file of this name.
    pub fn with_policy(&self, name: &str, content: impl AsRef<[u8]>) -> Result<Guard<'_>, Error> {
        self.load(&Options { policy_files: vec![self.write(name, content)], ..self.options() })
    }
}

impl Caller for Home {
    fn env(&self, name: &str) -> Option<BString> {
        (name == "HOME").then(|| self.path.to_str().unwrap().into())
    }
}

pub struct Guard<'a> {
    pub home: &'a Home,
    pub policy: Policy,
    pub workspace: Workspace,
}

impl Guard<'_> {
    pub fn decide(&self, text: &str) -> Decision {
        let forecast =
            self.policy.forecast_for(self.home, text, &self.home.project, &self.workspace);
        forecast.unwrap_or_else(|error| panic!("{text}: {error}")).decision()
    }

    /// Takes lines of a verdict and shell text, and reports every wrong one at once.
    #[track_caller]
    pub fn expect(&self, table: &str) {
        let lines =
            table.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let wrong = |line: &str| {
            let (verdict, text) = line.split_once(' ').unwrap();
            let got = self.decide(text);
            (got.verdict.name() != verdict)
                .then(|| format!("{line}  => {:?} {:?} {:?}", got.verdict, got.rule, got.loss))
        };
        let wrong: Vec<String> = lines.filter_map(wrong).collect();
        assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
    }
}
