//! What a verdict costs: `cargo bench --bench judge`. Nothing that is judged is run.

use std::fmt::Write;
use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command as Process, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use guard_policy::{Command, Options, Person, Policy, Sources, Terminal, Verdict, Workspace};
use guard_protocol::event::SessionInfo;
use guard_sys::account::Account;
use guard_undo::{History, Limits};

const FILES: usize = 50_000;
const COMMITS: usize = 1000;
const SAMPLES: usize = 41;

const WITHOUT_FACTS: [(&str, Verdict); 7] = [
    ("cc -O2 -c main.c -o main.o", Verdict::Allow),
    ("git status --short", Verdict::Allow),
    ("terraform destroy", Verdict::Ask),
    ("kubectl --context prod get pods", Verdict::Allow),
    ("docker compose down -v", Verdict::Ask),
    ("npm install", Verdict::Allow),
    ("npx supabase db reset", Verdict::Ask),
];

const WITH_STATE: [(&str, Verdict); 8] = [
    ("git reset --hard", Verdict::Ask),
    ("git reset --hard HEAD~1", Verdict::Ask),
    ("git checkout -- package7", Verdict::Allow),
    ("git switch other", Verdict::Allow),
    ("git clean -fd", Verdict::Ask),
    ("git branch -D other", Verdict::Allow),
    ("rm package7/module350/7000.txt", Verdict::Allow),
    ("rm -rf package7", Verdict::Allow),
];

fn main() -> Result<()> {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (home, project) = (home.path(), &home.path().canonicalize()?.join("project"));
    fill(home, project)?;
    let person = Person::new(rustix::process::getuid().as_raw(), home.to_owned());
    let options = Options { projects: vec![project.clone()], ..Options::default() };
    let policy = Policy::new(&Sources::built_in(&options, &person))?;
    let workspace = Workspace::new(&policy);
    let judge = |(text, verdict): (&str, Verdict), repeats| {
        let command = Command::typed(text.split(' ').map(Into::into).collect(), project);
        let work = || policy.judge(black_box(&command), &Terminal, &workspace).verdict == verdict;
        measure(text, repeats, work)
    };

    println!(
        "median and fastest of {SAMPLES} samples\n\nA verdict that needs no facts (target: 5 µs)"
    );
    WITHOUT_FACTS.into_iter().try_for_each(|case| judge(case, 1000))?;
    println!("\nA verdict on a repository of {FILES} files without a session (target: 50 ms)");
    WITH_STATE.into_iter().try_for_each(|case| judge(case, 1))?;
    println!("\nThe same in a session, whose history knows the files (target: 30 ms)");
    let history = start_history(project, &workspace)?;
    workspace.set_lister(history.lister());
    WITH_STATE.into_iter().try_for_each(|case| judge(case, 1))?;
    history.finish();
    measure("for scale: git status", 1, || succeeds(git(home, project, "status -s")))?;

    println!("\nThe search for secrets in a push of {COMMITS} commits (target: 1 s)");
    add_commits(home, project)?;
    judge(("git push origin long", Verdict::Allow), 1)?;

    println!("\n`check` as a whole process (target: 5 ms)");
    for text in ["git status", "cd src && ls -l | wc -l >/tmp/count", "docker compose down"] {
        measure(text, 1, || {
            let mut check = Process::new(env!("CARGO_BIN_EXE_guard-ebpf"));
            check.args(["check", "--shell", text]).current_dir(project).env("HOME", home);
            succeeds(check)
        })?;
    }
    measure("for scale: /bin/true", 1, || succeeds(Process::new("/bin/true")))
}

fn start_history(project: &Path, workspace: &Workspace) -> Result<History> {
    let session = SessionInfo {
        id: "00000001".into(),
        started: jiff::Timestamp::now(),
        account: Account::invoking()?,
        projects: vec![project.to_owned()],
        cgroup: PathBuf::new(),
        command: Vec::new(),
        audit: false,
    };
    let (store, places) = (project.with_file_name("store"), workspace.places());
    let (is_disposable, tell) = (Arc::new(|_: &Path| false), Arc::new(|_| ()));
    Ok(History::start_in(store, session.into(), &places, Limits::default(), is_disposable, tell)?)
}

/// `work` says whether it gave the expected answer.
fn measure(name: &str, repeats: u32, work: impl Fn() -> bool) -> Result<()> {
    ensure!(work(), "`{name}` gave another answer");
    let sample = |_| {
        let start = Instant::now();
        for _ in 0..repeats {
            black_box(work());
        }
        start.elapsed() / repeats
    };
    let mut times: Vec<Duration> = (0..SAMPLES).map(sample).collect();
    times.sort();
    println!("  {name:<40} {:>9.1?} {:>9.1?}", times[SAMPLES / 2], times[0]);
    Ok(())
}

fn succeeds(mut process: Process) -> bool {
    process.stdout(Stdio::null()).status().is_ok_and(|status| status.success())
}

fn git(home: &Path, project: &Path, args: &str) -> Process {
    let mut git = Process::new("git");
    git.args(["-c", "user.name=Dev", "-c", "user.email=dev@example.com", "-c", "gc.auto=0"]);
    git.args(args.split(' ')).current_dir(project).env("HOME", home);
    git
}

/// Twenty files to a folder, two commits, one edit and one untracked file.
fn fill(home: &Path, project: &Path) -> Result<()> {
    let run = |commands: &[&str]| {
        let done = commands.iter().all(|args| succeeds(git(home, project, args)));
        done.then_some(()).ok_or_else(|| anyhow::anyhow!("git failed: {commands:?}"))
    };
    for number in 0..FILES {
        let folder = project.join(format!("package{}/module{}", number / 1000, number / 20));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{number}.txt")), format!("{}\n", number % 1000))?;
    }
    run(&["init -qb main", "add .", "commit -qm first", "branch other"])?;
    fs::write(project.join("README.md"), "committed\n")?;
    run(&["add README.md", "commit -qm second", "repack -qd"])?;
    fs::write(project.join("README.md"), "edited\n")?;
    fs::write(project.join(".env"), format!("DB_PASSWORD={}\n", "q7Zk".repeat(4)))?;
    Ok(fs::write(project.join("notes.md"), "untracked\n")?)
}

/// Each commit rewrites three files of 8 kB, on a branch that the remote lacks.
fn add_commits(home: &Path, project: &Path) -> Result<()> {
    let mut stream = "reset refs/remotes/origin/main\nfrom refs/heads/main\nreset refs/heads/long\nfrom refs/heads/main\n".to_owned();
    for commit in 0..COMMITS {
        stream += "commit refs/heads/long\ncommitter Dev <dev@example.com> 0 +0000\ndata 4\nwork\n";
        for number in [1, 2, 3].map(|step| commit * 47 * step % FILES) {
            let content =
                format!("let token_{commit} = compute({number}, \"some text\");\n").repeat(200);
            let path = format!("package{}/module{}/{number}.txt", number / 1000, number / 20);
            writeln!(stream, "M 644 inline {path}\ndata {}\n{content}", content.len())?;
        }
    }
    fs::write(home.join("commits"), stream)?;
    let mut import = git(home, project, "fast-import --quiet");
    import.stdin(fs::File::open(home.join("commits"))?);
    ensure!(succeeds(import), "git fast-import failed");
    Ok(())
}
