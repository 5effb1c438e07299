use super::*;
use crate::{Options, PROJECT_FILE, Person, Policy, Sources, Workspace};

/// The policy of a project with these files. Those in `home` move out to be the person's.
fn policy(rig: &Rig, flag: Option<&str>) -> Result<Policy, String> {
    let (projects, phases) = (vec![rig.root.clone()], flag.map(Into::into));
    let (home, settings) = (tempfile::tempdir().unwrap(), rig.root.join("home"));
    if settings.exists() {
        std::fs::rename(settings, &home).unwrap();
    }
    let person = Person::new(4242, home.path().to_owned());
    let sources = Sources::read(&Options { projects, phases, ..Options::default() }, &person);
    sources.and_then(|sources| Policy::new(&sources)).map_err(|error| error.to_string())
}

fn started(
    files: &[(&str, &str)],
    flag: Option<&str>,
) -> Result<Option<super::super::View>, String> {
    Ok(policy(&Rig::with("research", files), flag)?.start_phases().map(|run| run.view()))
}

#[test]
fn the_flag_wins_and_an_untrusted_project_replaces_nothing() {
    let project = (PROJECT_FILE, "phases = 'own.toml'\ntest_command = './check all'");
    let own = ("own.toml", &*single(""));
    let user = ("home/.config/guard-ebpf/policy.toml", "phases = 'tdd'\ntest_command = 'make it'");
    let shown = |files: &[_], flag| {
        started(files, flag)
            .unwrap()
            .map(|view| format!("{} {}", view.definition, view.test_commands[0]))
    };
    assert_eq!(shown(&[], None), None);
    assert_eq!(shown(&[project, own], None).unwrap(), "own ./check all");
    assert_eq!(shown(&[project, own], Some("bugfix")).unwrap(), "bugfix ./check all");
    assert_eq!(shown(&[project, own, user], None).unwrap(), "tdd make it");
}

#[test]
fn bad_phases_are_a_bad_policy() {
    fails_with(started(&[(PROJECT_FILE, "\nphases = 'bugfx'")], None), ".guard-ebpf.toml:2:");
    fails_with(started(&[], Some("bugfx")), "the templates are bugfix");
    fails_with(
        started(&[(PROJECT_FILE, "phases = 'a'"), ("a", "start = 'b'\n[phases.c]")], None),
        "`b`",
    );
}

/// The rule that refuses a shell tool's call.
fn shell_rule(rig: &Rig, text: &str) -> Option<String> {
    let (policy, mut tool) = (policy(rig, None).unwrap(), crate::phase::ToolUse::new("Bash"));
    tool.foresee(&policy.forecast(text, &rig.root, &Workspace::new(&policy)).unwrap());
    rig.run.clone().use_tool(&tool)?.rule
}

#[test]
fn a_shell_may_always_call_the_guard() {
    let rig = Rig::new(SAMPLE);
    assert_eq!(shell_rule(&rig, "cd . && guard-ebpf phase send READY"), None);
    for text in ["guard-ebpf phase; ls", "guard-ebpf phase >notes", "A=1"] {
        assert_eq!(shell_rule(&rig, text).unwrap(), "phase.tool", "{text}");
    }
}

#[test]
fn what_an_allowed_script_starts_is_not_refused_beforehand() {
    let rig = Rig::with(&single("commands.allow = ['check.sh']"), &[("check.sh", "cc a.c")]);
    assert_eq!(shell_rule(&rig, "sh check.sh"), None);
    assert_eq!(shell_rule(&rig, "cc a.c").unwrap(), "phase.command");
}

#[test]
fn shell_text_is_foreseen() {
    let rig = Rig::new("bugfix").at("test");
    let rule = |text| shell_rule(&rig, text);
    assert_eq!(rule("guard-ebpf phase send FAIL && make install >log"), None);
    assert_eq!(
        rule("set -e; cd .; export A=1; timeout 9 make test 2>&1 </dev/null | tail; wait; exit $?"),
        None
    );
    assert_eq!(rule("$(cat runner) x; bash -c 'ls >/dev/null'"), None);
    assert_eq!(rule("ls && sh -c 'make install'").unwrap(), "phase.command");
    assert_eq!(rule("make test >results").unwrap(), "phase.write");
}

#[test]
fn what_one_phase_allowed_gives_no_right_in_the_next() {
    let mut rig = Rig::new("bugfix").at("test");
    let tests = rig.judge("make test", Role::default()).unwrap();
    assert!(rig.judge("cc a.c", tests).is_ok());
    assert!(rig.at("test").judge("cc a.c", tests).is_err());
}

#[test]
fn phases_that_are_off_refuse_nothing_until_a_jump() {
    let mut rig = Rig::new("bugfix");
    rig.run.enter(&rig.run.switch_off());
    assert!(rig.allows("make test") && !rig.run.locks_file(&rig.root.join("a")));
    fails_with(rig.send("READY"), "switched phases off");
    assert!(!rig.at("implement").allows("make test"));
}
