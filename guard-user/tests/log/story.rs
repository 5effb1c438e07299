//! A made-up afternoon of an agent, for the report's test and for the benchmark.

use guard_policy::Verdict;
use guard_protocol::event::FileOperation::{Create, Unlink, Write};
use guard_protocol::event::{Answer, CommandId, FileEvent, What};

use crate::script::{Script, ruling, words};

/// Edits, a build, three refusals and an approval. `round` makes its names its own.
fn work(script: &Script, agent: CommandId, round: u64, compilations: u64) {
    let shell = |line: &str, pause: i64| {
        script.wait(pause * 1000);
        script.run(Some(agent), &format!("bash -c '{line}'"))
    };
    let finish = |commands: &[CommandId], code: i32, milliseconds: i64| {
        script.wait(milliseconds);
        for command in commands.iter() {
            script.exit(*command, code);
        }
    };

    let tests = shell("make test", 20);
    let make = script.run(Some(tests), "make test");
    for unit in 0..compilations {
        let name = format!("part{}/unit{unit}_{round}", unit % 7);
        let cc =
            script.run(Some(make), &format!("cc -O2 -Iinclude -c src/{name}.c -o out/{name}.o"));
        if unit % 5 == 0 {
            script.file(cc, Write, format!("gen/{name}.h"));
        }
        finish(&[cc], 0, (unit * unit % 23 * 130) as i64);
    }
    script.tell(What::Churn { deletes: compilations });
    finish(&[make, tests], 2, 900);

    script.wait(45_000);
    script.file(agent, Write, format!("src/cart{round}.c"));
    script.file(agent, Create, format!("tests/cart{round}_test.c"));
    let tidy = shell("./scripts/tidy.sh", 30);
    let rm = script.run(Some(tidy), &format!("rm src/old_cart{round}.c"));
    script.file(rm, Unlink, format!("src/old_cart{round}.c"));
    finish(&[rm], 0, 2);
    let mut reset =
        ruling(Verdict::Ask, false, "git.reset-hard", "it would discard your edits to 2 files");
    reset.instead = Some("git stash, which keeps them".into());
    script.exec(Some(tidy), words("git reset --hard origin/main"), reset);
    finish(&[tidy], 126, 3);

    let python = script.run(Some(shell("python3 fix_paths.py", 70)), "python3 fix_paths.py");
    script.rename(python, "docs/api.md", "docs/reference.md");
    let refusal = Some(ruling(Verdict::Deny, false, "file.outside", "it is outside the project"));
    let write = script.file_event(python, Write, "/home/dev/.bashrc");
    script.tell(What::File(FileEvent { refusal, ..write }));
    finish(&[python], 1, 140);

    let push = shell("git push --force origin cart", 110);
    let git =
        script.ask(Some(push), "git push --force origin cart", "git.force-push", Answer::Once);
    finish(&[git, push], 0, 1800);
    script.deny(
        Some(shell("docker volume prune -af", 50)),
        "docker volume prune -af",
        "docker.volumes",
    );
}

/// Plays a whole session. `between` is called after each round, to let the writer keep up.
pub fn session(script: &Script, rounds: u64, compilations: u64, mut between: impl FnMut()) {
    let agent = script.run(None, "agent");
    for round in 1..=rounds {
        work(script, agent, round, compilations);
        between();
    }
    script.end();
}
