use serde_json::json;

use crate::rig::{AGENTS, PROGRAM, Rig, decision};

const TASK: &str = include_str!("../../../tests/samples/task.md");
const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/samples");
const FILE: &str = ".agent/workflows/task.md";

fn with_lists(rig: &Rig, args: &[&str]) -> crate::rig::Ran {
    let (deny, allow) = (format!("{SAMPLES}/deny.txt"), format!("{SAMPLES}/allow.txt"));
    let lists = ["--deny-list", &deny, "--allow-list", &allow, "--default", "ask"];
    rig.start(PROGRAM, &[args, &lists].concat(), b"")
}

fn verdict(rig: &Rig, text: &str) -> &'static str {
    ["allow", "deny", "error", "ask"][with_lists(rig, &["check", "--shell", text]).status as usize]
}

fn trusted(markdown: &str) -> Rig {
    let rig = Rig::new();
    rig.write(FILE, markdown);
    rig.ok("trust --yes");
    rig
}

#[test]
fn the_sample_runs_unasked_and_deny_still_wins() {
    for saved in [TASK.to_owned(), format!("\u{feff}{}", TASK.replace('\n', "\r\n"))] {
        let rig = Rig::new();
        rig.write(FILE, saved);
        assert_eq!(verdict(&rig, "git add ."), "ask");
        let said = with_lists(&rig, &["trust", "--yes"]).said;
        assert!(
            ["git status", "make test", "git add .", "<message>"]
                .iter()
                .all(|part| said.contains(part)),
            "{said}"
        );
        let warnings: Vec<&str> = said.lines().filter(|line| line.contains("warning")).collect();
        assert!(matches!(warnings[..], [part] if part.contains("git reset --hard")), "{said}");
        assert!(!said.contains("AGENTS.md"), "{said}");
        let texts = [
            "git add .",
            "git commit -m 'a b'",
            "git reset --hard",
            "git add -A",
            "git commit -m a b",
            "make",
        ];
        assert_eq!(
            texts.map(|text| verdict(&rig, text)),
            ["allow", "allow", "deny", "ask", "ask", "ask"]
        );
    }
}

#[test]
fn a_new_edited_or_unmarked_workflow_gets_nothing() {
    assert_eq!(verdict(&trusted(&TASK.replace("// turbo-all", "")), "git add ."), "ask");
    let rig = trusted(TASK);
    rig.write(".agents/skills/ship/SKILL.md", "// turbo\n1. Run `make ship`\n");
    assert_eq!([verdict(&rig, "git add ."), verdict(&rig, "make ship")], ["allow", "ask"]);
    rig.write(FILE, format!("{TASK}6. Rest.\n"));
    assert_eq!(verdict(&rig, "git add ."), "ask");
    rig.ok("trust --yes");
    assert_eq!([verdict(&rig, "git add ."), verdict(&rig, "make ship")], ["allow", "allow"]);
    assert_eq!(verdict(&rig, "cd ../Documents && make ship"), "ask");
}

#[test]
fn only_a_question_that_the_reader_could_foresee_is_answered() {
    let steps = "git reset --hard\ngit push origin <branch>\nrm -r <folder>\nterraform destroy -var env=<name>\ntimeout 9 make a";
    let rig = trusted(&format!("// turbo\n```\n{steps}\n```\n"));
    rig.write("drafts/a", "a");
    let status = |text: &str| {
        rig.start(PROGRAM, &["check", "--default", "ask", "--shell", text], b"").status
    };
    let texts = [
        "git reset --hard",
        "git push origin a",
        "timeout 9 make a",
        "git push origin +a",
        "rm -r drafts",
    ];
    assert_eq!(texts.map(status), [0, 0, 0, 3, 3]);
    assert_eq!(["terraform destroy -var env=a", "rm -r ~/Documents"].map(status), [0, 1]);
}

#[test]
fn hooks_skip_the_agents_question_for_trusted_steps_alone() {
    let rig = trusted(TASK);
    let replies =
        AGENTS.map(|agent| rig.shell(agent, "cd . && git add . && git commit -m 'Say hello'"));
    assert_eq!(
        replies.each_ref().map(decision),
        ["allow", "none", "none", "allow", "allow", "none"]
    );
    let prompt = |text: &str| {
        let input = json!({"hook_event_name": "PermissionRequest", "tool_name": "Bash", "tool_input": {"command": text}});
        rig.hook("codex", &input)["hookSpecificOutput"]["decision"]["behavior"] == "allow"
    };
    assert!(prompt("make test"));
    for text in [
        "git add . && ls",
        "git commit -m \"$(id)\"",
        "make test >out",
        "PATH=. make test",
        "cd /tmp; make test",
        "cd .",
    ] {
        assert_eq!(decision(&rig.shell("claude", text)), "none", "{text}");
        assert!(!prompt(text), "{text}");
    }
}
