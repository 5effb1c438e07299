//! Interrupts, forks, invoked definitions, `safe_next` and `blocked_env`, in both formats.

use super::*;

const INTERRUPTED: [&str; 2] = [
    r#"start = "work"
    interrupts.schema = { changed = ["db/**/*.sql"], to = "check" }
    interrupts.secrets = { changed = [".env*"], to = "check" }
    [phases.work]
    limits.files = 3
    safe_next = "done"
    blocked_env = ["PROD_*"]
    [phases.check]
    write = ["db/"]
    on = { OK = "$return", ABORT = "done" }
    [phases.done]
    final = true"#,
    r#"{"initial": "work", "interrupts": {
      "schema": {"trigger": {"file_pattern": "db/**/*.sql"}, "target": "check"},
      "secrets": {"trigger": {"file_pattern": ".env*"}, "target": "check"}}, "states": {
      "work": {"max_files_per_state": 3, "safe_next": "done", "blocked_env": ["PROD_*"]},
      "check": {"on": {"OK": "$return", "ABORT": "done"}},
      "done": {"type": "final"}}}"#,
];

impl Rig {
    /// Edits a file, and returns the phase that is then in force.
    fn phase_after(&mut self, path: &str) -> &str {
        self.edit(path);
        if let Some(step) = self.run.interruption() {
            self.run.enter(&step);
        }
        self.run.phase_name()
    }

    /// Sends each event to a run that has been saved and restored, and returns the phases.
    fn way(&mut self, events: &str) -> String {
        let mut send = |event| {
            self.run = Run::restore(&self.run.save(), std::slice::from_ref(&self.root)).unwrap();
            self.send(event).unwrap()
        };
        events.split(' ').map(&mut send).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn an_edit_interrupts_and_the_stay_goes_on_with_its_counts() {
    for text in INTERRUPTED {
        let mut rig = Rig::new(text);
        assert_eq!(rig.run.warnings(), [""; 0]);
        assert_eq!(rig.phase_after("db/notes.md"), "work");
        assert_eq!(rig.phase_after("db/a/b/1.sql"), "check");
        assert_eq!(rig.phase_after("db/2.sql"), "check");
        assert_eq!(
            rig.run.view().events.iter().find(|exit| exit.event == "OK").unwrap().to,
            "work"
        );
        assert_eq!(rig.way("OK"), "work");
        assert!(rig.run.interruption().is_none());
        assert_eq!(rig.run.view().limits[0].used, 2);

        rig.edit("db/3.sql");
        assert_eq!(rig.phase_after("api/.env.local"), "check");
        assert_eq!(rig.way("OK"), "work");
        assert_eq!(rig.phase_after("app.py"), "check");
        assert_eq!(rig.way("ABORT"), "done");
        fails_with(rig.at("check").send("OK"), "no interrupt has led here");
    }
}

#[test]
fn an_unknown_event_takes_safe_next_and_variables_are_blocked_by_name() {
    for text in INTERRUPTED {
        let mut rig = Rig::new(text);
        assert!(rig.run.blocks_variable(b"PROD_URL") && !rig.run.blocks_variable(b"PATH"));
        fails_with(rig.send("FAIL"), "has no such event");
        assert_eq!(rig.way("FINISHED"), "done");
        assert!(!rig.run.blocks_variable(b"PROD_URL"));
    }
}

#[test]
fn a_handler_that_is_left_by_a_transition_is_over() {
    let mut rig = Rig::new(
        r#"start = "work"
        interrupts.schema = { changed = ["db/"], to = "check" }
        phases.work = { final = true, on.VERIFY = "check" }
        phases.check.on = { OK = "$return", REDO = "work" }"#,
    );
    assert_eq!(rig.phase_after("db/1.sql"), "check");
    assert_eq!(rig.way("REDO"), "work");
    assert_eq!(rig.phase_after("db/2.sql"), "check");
}

#[test]
fn a_run_that_was_saved_before_detours_were_enforced_goes_on_without_them() {
    let text = r#"{"initial": "a", "interrupts": {"x": {"target": "gone"}}, "states": {"b": {"type": "final"},
        "a": {"safe_next": "gone", "on": {"GO": "b", "SUB": [{"invoke": "gone", "on_complete": "b"}]}}}}"#;
    let mut rig = Rig::new(r#"{"initial": "a", "states": {"a": {"type": "final"}}}"#);
    let mut saved: serde_json::Value = serde_json::from_str(&rig.run.save()).unwrap();
    saved["text"] = text.into();
    saved.as_object_mut().unwrap().remove("invoked");
    rig.run = Run::restore(&saved.to_string(), &[]).unwrap();
    fails_with(rig.send("SUB"), "has no such event");
    assert_eq!(rig.way("GO"), "b");
}

fn forks(join: &str) -> [String; 2] {
    [
        format!(
            r#"start = "work"
            [phases]
            work.on.GO = {{ to = "ship", join = "{join}", on_fail = "fix", fork = {{ a = {{ start = "lint", end = "linted" }}, b = {{ start = "test", end = "tested" }} }} }}
            lint.on = {{ OK = "linted", FAIL = "failed", BACK = "work" }}
            test.on = {{ OK = "tested", FAIL = "fix" }}
            fix.on.AGAIN = "work"
            linted = {{}}
            tested.final = true
            failed.final = true
            ship.final = true"#
        ),
        format!(
            r#"{{"initial": "work", "states": {{
              "work": {{"on": {{"GO": {{"fork": {{"join": "{join}", "on_complete": "ship", "on_fail": "fix", "branches": {{
                "a": {{"initial": "lint", "terminal": "linted"}}, "b": {{"initial": "test", "terminal": "tested"}}}}}}}}}}}},
              "lint": {{"on": {{"OK": "linted", "FAIL": "failed", "BACK": "work"}}}},
              "test": {{"on": {{"OK": "tested", "FAIL": "fix"}}}}, "fix": {{"on": {{"AGAIN": "work"}}}},
              "linted": {{}}, "tested": {{"type": "final"}}, "failed": {{"type": "final"}}, "ship": {{"type": "final"}}}}}}"#
        ),
    ]
}

#[test]
fn branches_are_worked_through_in_turn() {
    for (join, events, phases) in [
        ("all", "GO OK OK", "lint test ship"),
        ("all", "GO FAIL AGAIN GO OK FAIL", "lint fix work lint test fix"),
        ("all", "GO BACK GO OK OK", "lint work lint test ship"),
        ("any", "GO OK", "lint ship"),
        ("any", "GO FAIL OK", "lint test ship"),
        ("any", "GO FAIL FAIL", "lint test fix"),
    ] {
        for text in forks(join) {
            let mut rig = Rig::new(&text);
            assert_eq!(rig.way(events), phases, "{join}: {events}");
            assert!(rig.run.progress.frames.is_empty());
        }
    }
}

#[test]
fn a_person_who_sets_a_phase_comes_to_it_within_its_own_branch() {
    for (join, before, set, entered, events, phases) in [
        ("any", "GO", "fix", "fix", "AGAIN GO", "work lint"),
        ("all", "GO", "test", "test", "OK", "ship"),
        ("all", "GO OK", "lint", "lint", "OK OK", "test ship"),
        ("all", "GO BACK", "lint", "lint", "OK OK", "test ship"),
        ("all", "GO", "linted", "test", "OK", "ship"),
    ] {
        let mut rig = Rig::new(&forks(join)[0]);
        rig.way(before);
        let mut rig = rig.at(set);
        assert_eq!(rig.run.phase_name(), entered);
        assert_eq!(rig.way(events), phases, "{set}");
    }
}

/// The run of `main`, which lies in a folder with the other files.
fn invoking(main: &str, others: &[(&str, &str)]) -> Result<Rig, String> {
    let mut rig = Rig::with("research", &[others, &[("main", main)]].concat());
    let definition = Definition::load(&rig.root.join("main")).map_err(|error| error.to_string())?;
    rig.run = Run::start(definition, std::slice::from_ref(&rig.root), None);
    for (name, _) in others {
        std::fs::remove_file(rig.root.join(name)).unwrap();
    }
    Ok(rig)
}

#[test]
fn an_invoked_definition_runs_first_and_is_kept_with_the_run() {
    let review = r#"{"initial": "read", "guards": {"deep": {"field": "depth", "op": "gt", "value": 1}}, "states": {
        "read": {"allowed_tools": ["Read"], "on": {"OK": {"target": "end", "guard": "deep"}, "NO": "failed"}},
        "end": {"type": "final"}, "failed": {"type": "final"}}}"#;
    for main in [
        r#"start = "a"
        phases.a.on.GO = { invoke = "review", to = "b", on_fail = "a", input = { depth = 2 } }
        phases.b.final = true"#,
        r#"{"initial": "a", "states": {"b": {"type": "final"},
        "a": {"on": {"GO": {"invoke": "review", "on_complete": "b", "on_fail": "a", "input": {"depth": 2}}}}}}"#,
    ] {
        let mut rig = invoking(main, &[("review.json", review)]).unwrap();
        assert_eq!(rig.way("GO NO GO"), "review/read a review/read");
        assert!(rig.run.locks_file(&rig.root.join("app.py")));
        assert_eq!(rig.way("OK"), "b");
        assert_eq!(rig.run.definition().graph().finals, ["review/failed", "b"]);
    }
}

#[test]
fn an_invoked_definitions_settings_stay_its_own() {
    let main = r#"start = "a"
        phases.a = { final = true, commands.deny = ["git"], on.GO = { invoke = "review", to = "a" } }"#;
    let review = r#"start = "read"
        helpers = ["git"]
        context.approved = false
        conditions.approved = { field = "approved", op = "eq", value = true }
        phases.read = { commands.allow = [], on.OK = { to = "end", when = "approved" } }
        phases.end.final = true"#;
    let mut rig = invoking(main, &[("review.toml", review)]).unwrap();
    assert!(!rig.allows("git push"));
    assert_eq!(rig.way("GO"), "review/read");
    assert!(rig.allows("git push"));
    rig.run.progress.context["approved"] = true.into();
    assert_eq!(rig.way("OK GO"), "a review/read");
    fails_with(rig.send("OK"), "approved");
}

#[test]
fn a_template_can_be_invoked_and_faults_are_named() {
    let main = |name: &str| {
        format!(
            "start = 'a'\n[phases.a]\non.GO = {{ invoke = '{name}', to = 'b' }}\n[phases.b]\nfinal = true"
        )
    };
    assert_eq!(
        invoking(&main("bugfix"), &[("bugfix.toml", "planted")]).unwrap().way("GO READY"),
        "bugfix/plan bugfix/implement"
    );
    fails_with(
        invoking(&main("nothing"), &[]),
        "main:3: phase `a`: `nothing` is neither a template nor",
    );
    fails_with(invoking(&main("one"), &[("one.toml", ""), ("one.json", "")]), "is both");
    let circle = [("one.toml", &*main("two")), ("two.toml", &*main("one"))];
    fails_with(invoking(&main("one"), &circle), "`one` invokes itself");
    fails_with(invoking(&main("one"), &[("one.toml", "\nstart = ")]), "one.toml:2");
    fails_with(parse(&single("on.GO = '$return'")), "there is none");
    fails_with(parse(&single("on.GO = { to = 'only', fork = {} }")), "has no branch");
    fails_with(parse(&single("safe_next = 'gone'")), "the unknown phase `gone`");
}

#[test]
fn a_pattern_that_ends_in_a_colon_and_a_star_is_read_both_ways() {
    let mut rig = Rig::new(&single("commands.allow = ['curl http://localhost:*', 'git push:*']"));
    for allowed in
        ["curl http://localhost:3000", "curl -s http://localhost:3000/a", "git push origin"]
    {
        assert!(rig.allows(allowed), "{allowed}");
    }
    assert!(!rig.allows("curl http://localhost.example.com") && !rig.allows("git pushy"));
}
