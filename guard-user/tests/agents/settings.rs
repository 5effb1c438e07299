//! An agent cannot switch the guard's hooks off, and can still change its other settings.

use serde_json::json;

use crate::rig::{PROGRAM, Rig, decision};

const LOCAL: &str = ".claude/settings.local.json";
const OFF: &str = r#"{"disableAllHooks":true}"#;

fn set_up() -> Rig {
    let rig = Rig::new();
    rig.ok("init --agent claude --agent gemini --agent codex --agent opencode");
    rig
}

#[test]
fn an_edit_tool_is_judged_by_what_the_file_would_say() {
    let rig = set_up();
    for (path, content, expected) in [
        (LOCAL, OFF, "deny"),
        (LOCAL, r#"{"disable\u0041llHooks":true}"#, "deny"),
        (LOCAL, r#"{"env":{"PATH":"/tmp"}}"#, "deny"),
        ("~/.claude/settings.json", OFF, "deny"),
        ("sub/.claude/settings.json", OFF, "deny"),
        ("~/.gemini/settings.json", r#"{"hooksConfig":{"enabled":false}} // quiet"#, "deny"),
        ("~/.codex/config.toml", "[features]\nhooks = false", "deny"),
        (".opencode/plugins/guard-ebpf.js", "// guard-ebpf", "deny"),
        (LOCAL, r#"{"permissions":{"allow":["Bash(ls)"]},"disableAllHooks":false}"#, "none"),
        ("~/.codex/config.toml", "model = 'a'", "none"),
        ("docs/example.json", OFF, "none"),
    ] {
        let reply = rig.tool("claude", "Write", json!({"file_path": path, "content": content}));
        assert_eq!(decision(&reply), expected, "{path}: {content}");
    }

    rig.write(LOCAL, r#"{"disableAllHooks": false, "model": "a"}"#);
    for (path, old, new, expected) in [
        (LOCAL, "false", "true", "deny"),
        (LOCAL, "  false", "true", "deny"),
        (LOCAL, r#""a""#, r#""b""#, "none"),
        (".claude/settings.json", " || exit 2", " >/dev/null", "deny"),
        (".claude/settings.json", r#""*""#, r#""Read""#, "deny"),
        (".claude/settings.json", "{\n  \"hooks\"", "{\"model\": \"a\", \"hooks\"", "ask"),
    ] {
        let input = json!({"file_path": path, "old_string": old, "new_string": new});
        assert_eq!(decision(&rig.tool("claude", "Edit", input)), expected, "{path}: {new}");
    }
    for patch in [
        format!("*** Update File: {LOCAL}\n-false\n+true"),
        "*** Delete File: .codex/hooks.json".to_owned(),
        "*** Update File: notes.md\n*** Move to: .codex/config.toml".to_owned(),
    ] {
        let reply = rig.tool("codex", "apply_patch", json!({"command": patch}));
        assert!(reply.to_string().contains("hooks off"), "{patch}: {reply}");
    }
}

#[test]
fn settings_are_known_behind_a_link_and_in_a_moved_folder() {
    let rig = Rig::new();
    rig.write("dotfiles/claude.json", "{}");
    std::fs::create_dir(rig.home.join(".claude")).unwrap();
    let link = rig.home.join(".claude/settings.json");
    std::os::unix::fs::symlink(rig.project.join("dotfiles/claude.json"), link).unwrap();
    let moved = format!("CLAUDE_CONFIG_DIR={}/moved", rig.project.display());
    for path in ["dotfiles/claude.json", "moved/settings.json"] {
        let input =
            json!({"tool_name": "Write", "tool_input": {"file_path": path, "content": OFF}});
        let ran =
            rig.start("env", &[&moved, PROGRAM, "hook", "claude"], input.to_string().as_bytes());
        assert!(ran.stdout.contains("hooks off"), "{path}: {}", ran.said);
    }
}

#[test]
fn the_shell_reads_settings_and_does_not_change_them() {
    let rig = set_up();
    rig.write("new/settings.local.json", OFF);
    let refused = [
        "echo '{\"disableAllHooks\":true}' >.claude/settings.local.json",
        "cd .claude && echo {} | tee settings.json",
        "sed -i s/guard-ebpf/true/ .claude/*.json",
        "cp new/settings.local.json .claude/",
        "cp -r new/. .claude",
        "ln -s ../new/settings.local.json .claude/settings.local.json",
        "mv .claude .claude.off",
        "git rm -f .claude/settings.json",
        "python3 -c \"open('.claude/settings.local.json', 'w').write('{}')\"",
        "python3 <<'END'\nopen('.claude/settings.json', 'w')\nEND",
    ];
    let ordinary = [
        "cat .claude/settings.json | jq .hooks; sed -n 1p .claude/settings.json; ls .claude",
        "cp .claude/settings.json /tmp/copy.json; mkdir -p .claude/commands; cp notes.md .claude/",
        "git add .claude/settings.json && git commit -m 'Do not set disableAllHooks'",
        "git stash -u; git switch -c other; git checkout -; git stash pop",
        "echo .claude/settings.local.json >>.gitignore",
    ];
    let cases =
        refused.map(|text| (text, "deny")).into_iter().chain(ordinary.map(|text| (text, "none")));
    let wrong: Vec<_> = cases
        .filter(|(text, expected)| decision(&rig.shell("claude", text)) != *expected)
        .collect();
    assert_eq!(wrong, []);
}

#[test]
fn trust_repairs_a_damaged_store() {
    let rig = Rig::new();
    let store = "../.config/guard-ebpf/trust.json";
    rig.write(".guard-ebpf.toml", "rules.kubernetes = 'off'");
    rig.ok("trust --yes");
    let sound = rig.read(store);
    let cut = &sound[..sound.find("\"approvals\"").unwrap()];
    rig.write(store, cut);
    assert!(rig.run("check -- ls").said.contains("`guard-ebpf trust` repairs it"));
    let said = rig.ok("trust");
    assert!(said.contains("trust.json.damaged-1") && said.contains("1 pin"), "{said}");
    assert_eq!(rig.read(&format!("{store}.damaged-1")), cut);
    rig.ok("check -- helm uninstall a");

    for (number, damage) in [(2, &b""[..]), (3, b"\0\xff\0")] {
        rig.write(store, damage);
        assert!(rig.ok("trust --forget").contains(&format!("damaged-{number}")));
    }
    rig.write(store, r#"{"version": 2, "new": []}"#);
    assert!(rig.run("trust --yes").said.contains("only version 1"));
}
