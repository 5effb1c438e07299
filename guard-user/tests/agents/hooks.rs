use serde_json::{Value, json};

use crate::rig::{AGENTS, PROGRAM, Rig, decision};

#[test]
fn a_refusal_has_each_agents_exact_format() {
    let rig = Rig::new();
    let checked: Value =
        serde_json::from_str(&rig.run("check --json -- rm -rf ../Documents").stdout).unwrap();
    for agent in AGENTS {
        let _ = std::fs::remove_dir_all(rig.home.join(".cache"));
        let reply = rig.shell(agent, "rm -rf ~/Documents");
        let places = [
            &reply["hookSpecificOutput"]["permissionDecisionReason"],
            &reply["reason"],
            &reply["agent_message"],
        ];
        let why = places.into_iter().find_map(Value::as_str).unwrap();
        assert!(
            ["rule", "reason", "instead"]
                .iter()
                .all(|key| why.contains(checked[key].as_str().unwrap())),
            "{why}"
        );
        let expected = match agent {
            "claude" | "codex" => json!({"hookSpecificOutput":
                {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": why}}),
            "cursor" => json!({"permission": "deny", "user_message": why, "agent_message": why}),
            _ => json!({"decision": "deny", "reason": why}),
        };
        assert_eq!(reply, expected);
    }
}

#[test]
fn no_objection_grants_nothing() {
    let rig = Rig::new();
    rig.write("../.config/guard-ebpf/policy.toml", "[lists]\nallow = ['^ls']\n");
    for agent in AGENTS {
        let expected =
            if matches!(agent, "gemini" | "cursor" | "opencode") { json!({}) } else { Value::Null };
        assert_eq!(rig.shell(agent, "ls && git status | head -3 >/dev/null"), expected, "{agent}");
    }
}

#[test]
fn an_agent_that_cannot_ask_is_refused() {
    let rig = Rig::new();
    for agent in AGENTS {
        let reply = rig.shell(agent, "git reset --hard");
        let expected = match agent {
            "codex" | "gemini" | "opencode" => "deny",
            "antigravity" => "force_ask",
            _ => "ask",
        };
        assert_eq!(decision(&reply), expected);
        assert!(reply.to_string().contains("app.py"), "{reply}");
    }
    let skipping = json!({"permission_mode": "bypassPermissions", "cwd": rig.project,
        "tool_name": "Bash", "tool_input": {"command": "git reset --hard"}});
    assert_eq!(decision(&rig.hook("claude", &skipping)), "deny");
}

#[test]
fn the_tools_of_programs_that_share_claude_codes_settings_are_read() {
    let rig = Rig::new();
    rig.write(".guard-ebpf.toml", "[files]\nhidden = ['secrets']\n");
    for (path, expected) in [("new.txt", "none"), ("secrets/key", "deny")] {
        let patch = format!("*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch");
        for (tool, input) in [
            ("Edit", json!(patch)),
            ("Grep", json!({"pattern": "a", "paths": ["app.py", path]})),
            ("insert_edit_into_file", json!({"filePath": path})),
            (
                "multi_replace_string_in_file",
                json!({"replacements": [{"filePath": "app.py"}, {"filePath": path}]}),
            ),
            ("create_and_run_task", json!({"task": {"command": "touch", "args": [path]}})),
        ] {
            assert_eq!(decision(&rig.tool("claude", tool, input)), expected, "{tool} {path}");
        }
    }
    assert_eq!(decision(&rig.tool("claude", "Monitor", json!({"ws": "ws://localhost:1"}))), "none");
}

#[test]
fn the_project_of_codex_is_where_it_was_started() {
    let rig = Rig::new();
    let transcript = rig.home.join("rollout.jsonl");
    std::fs::write(&transcript, format!("{}\n{{", json!({"payload": {"cwd": rig.project}})))
        .unwrap();
    let call = json!({"transcript_path": transcript, "cwd": rig.home.join("Documents"),
        "tool_name": "Bash", "tool_input": {"command": "echo x >new.txt"}});
    assert_eq!(decision(&rig.hook("codex", &call)), "deny");
}

#[test]
fn text_that_cannot_be_resolved_asks_only_where_it_could_matter() {
    let rig = Rig::new();
    rig.write(".guard-ebpf.toml", "[lists]\ndeny = ['^make deploy']\n");
    let open = [
        "$(./pick) x",
        "eval \"$(./pick)\"",
        "bash -c \"$(./pick)\"",
        "rm $(./pick)",
        "git $(./pick) --hard",
        "git reset $(./pick)",
        "./pick | xargs rm",
        "echo x > $(./pick)",
        "cd $(./pick) && rm notes.md",
        "make $(./pick)",
        "echo 'unclosed",
    ];
    let harmless = [
        "echo $(./pick)",
        "ls $(./pick) | wc -l",
        "git log $(./pick)",
        "git commit -m \"$(./pick)\"",
        "git commit -m \"$(cat <<'EOF'\nDon't rm -rf /\nEOF\n)\"",
        "cd $(./pick) && git status",
        "for f in $(./pick); do cat \"$f\"; done",
        "grep -r 'rm -rf /' .",
    ];
    let cases =
        open.map(|case| (case, "ask")).into_iter().chain(harmless.map(|case| (case, "none")));
    let wrong: Vec<_> = cases
        .filter(|(text, expected)| decision(&rig.shell("claude", text)) != *expected)
        .collect();
    assert_eq!(wrong, []);
}

#[test]
fn file_tools_stay_in_the_project() {
    let rig = Rig::new();
    std::os::unix::fs::symlink("../Documents", rig.project.join("link")).unwrap();
    std::os::unix::fs::symlink("../Documents/new.txt", rig.project.join("dangling")).unwrap();
    let patch = |path: &str| format!("*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch");
    let paths = [
        ("src/new.rs", "none"),
        ("app.py", "none"),
        ("../Documents/thesis.txt", "deny"),
        ("~/.bashrc", "deny"),
        ("link/thesis.txt", "deny"),
        ("missing/../link/thesis.txt", "deny"),
        ("dangling", "deny"),
        (".git/HEAD", "deny"),
        ("~/.config/guard-ebpf/trust.json", "deny"),
    ];
    for (path, expected) in paths {
        for (agent, tool, input) in [
            ("claude", "Edit", json!({"file_path": path, "old_string": "a", "new_string": "b"})),
            ("claude", "NotebookEdit", json!({"notebook_path": path})),
            ("codex", "apply_patch", json!({"command": patch(path)})),
            ("gemini", "write_file", json!({"file_path": path, "content": "x"})),
            ("cursor", "Write", json!({"file_path": path})),
            ("antigravity", "write_to_file", json!({"TargetFile": path})),
            ("opencode", "edit", json!({"filePath": path})),
        ] {
            assert_eq!(decision(&rig.tool(agent, tool, input)), expected, "{agent} {tool} {path}");
        }
    }
}

#[test]
fn reads_and_deletes_are_judged_too() {
    let rig = Rig::new();
    rig.write(".guard-ebpf.toml", "[files]\nhidden = ['secrets']\n");
    let read = |path: &str| rig.tool("claude", "Read", json!({"file_path": path}));
    assert_eq!(
        [decision(&read("secrets/key")), decision(&read("../Documents/thesis.txt"))],
        ["deny", "none"]
    );
    let delete = |path: &str| {
        rig.tool("codex", "apply_patch", json!({"command": format!("*** Delete File: {path}")}))
    };
    assert_eq!(decision(&delete("../Documents/thesis.txt")), "deny");
    rig.write("__pycache__/a.pyc", "");
    assert_eq!(decision(&delete("__pycache__/a.pyc")), "none");
}

#[test]
fn the_guards_own_setup_is_not_changed_unasked() {
    let rig = Rig::new();
    let write = |path: &str| rig.tool("claude", "Write", json!({"file_path": path, "content": ""}));
    assert_eq!(decision(&write(".claude/settings.json")), "none");
    rig.ok("init --agent claude");
    assert_eq!(
        [decision(&write(".claude/settings.json")), decision(&write(".guard-ebpf.toml"))],
        ["deny", "ask"]
    );
    for text in
        ["echo {} > .claude/settings.json", "guard-ebpf trust --yes", "guard-ebpf init --remove"]
    {
        assert_ne!(decision(&rig.shell("claude", text)), "none", "{text}");
    }
}

#[test]
fn a_tools_own_folder_does_not_become_the_project() {
    let rig = Rig::new();
    let elsewhere = rig.home.join("Documents");
    let gemini = rig.tool(
        "gemini",
        "run_shell_command",
        json!({"command": "rm thesis.txt", "dir_path": elsewhere}),
    );
    let input =
        json!({"command": "rm thesis.txt", "cwd": elsewhere, "workspace_roots": [rig.project]});
    assert_eq!([decision(&gemini), decision(&rig.hook("cursor", &input))], ["deny", "deny"]);
    let input =
        json!({"tool_name": "Bash", "tool_input": {"command": "rm thesis.txt"}, "cwd": elsewhere});
    let started = format!("CLAUDE_PROJECT_DIR={}", rig.project.display());
    let claude =
        rig.start("env", &[&started, PROGRAM, "hook", "claude"], input.to_string().as_bytes());
    assert!(claude.stdout.contains("\"deny\""), "{}", claude.said);
}

#[test]
fn malformed_input_is_refused() {
    let rig = Rig::new();
    let deep = "[".repeat(100_000);
    let inputs: [&[u8]; 9] = [
        b"",
        b"{",
        b"[]",
        b"{}",
        b"\xff\xfe",
        deep.as_bytes(),
        br#"{"tool_name":"Bash","tool_input":{},"toolCall":{"name":"run_command"}}"#,
        br#"{"tool_name":"Bash","tool_input":{"command":7},"command":7,"toolCall":{"args":{"CommandLine":7}}}"#,
        br#"{"hook_event_name":"Pre","tool_name":"Bash","tool_input":{"command":"rm -rf ~"},"command":"rm -rf ~"}"#,
    ];
    for (agent, input) in AGENTS.into_iter().flat_map(|agent| inputs.map(|input| (agent, input))) {
        let shown = String::from_utf8_lossy(&input[..input.len().min(80)]);
        assert_eq!(decision(&rig.hook_bytes(agent, input)), "deny", "{agent}: {shown}");
    }
}

#[test]
fn text_that_exhausts_the_parser_is_not_let_through() {
    let rig = Rig::new();
    for text in [
        format!("[[ {} a ]]", "! ".repeat(400_000)),
        format!("echo {}", "$(: ')' ".repeat(100_000)),
    ] {
        assert_ne!(decision(&rig.shell("antigravity", &format!("{text}; rm -rf ~"))), "none");
    }
}

#[test]
fn a_broken_policy_refuses_and_names_the_line() {
    let rig = Rig::new();
    rig.write(".guard-ebpf.toml", "\n\nprofile = 3\n");
    let reply = rig.shell("claude", "ls");
    assert!(
        decision(&reply) == "deny" && reply.to_string().contains(".guard-ebpf.toml:3"),
        "{reply}"
    );
}

#[test]
fn the_same_refusal_again_and_again_says_to_stop() {
    let rig = Rig::new();
    let says_stop =
        |text: &str| rig.shell("claude", text).to_string().contains("stop and ask the user");
    let spellings = ["rm -rf ~/Documents", "rm -r -f ../Documents", "/bin/rm -fr ~/Documents/"];
    assert_eq!(spellings.map(says_stop), [false, false, true]);
    assert!(!says_stop("echo >~/.bashrc"));
}

#[test]
fn the_opencode_plugin_stops_a_tool() {
    let rig = Rig::new();
    rig.ok("init --agent opencode");
    rig.write("plugin.mjs", rig.read(".opencode/plugins/guard-ebpf.js"));
    let driver = r#"
        const hooks = await (await import("./plugin.mjs")).GuardEbpf({ directory: process.cwd() })
        for (const command of ["ls", "rm -rf ~/Documents"])
          await hooks["tool.execute.before"]({ tool: "bash" }, { args: { command } })
            .then(() => console.log("ran"), (error) => console.log(error.message))"#;
    let path = format!("PATH={}", std::env::var("PATH").unwrap());
    let said = rig.start("env", &[&path, "node", "--input-type=module"], driver.as_bytes()).said;
    assert!(said.starts_with("ran\nguard-ebpf refused"), "{said}");
}
