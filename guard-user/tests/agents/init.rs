use serde_json::{Value, json};

use crate::rig::{AGENTS, PROGRAM, Rig};

const SETTINGS: &str = "{\n\t// mine\n\t\"z\": 1,\n\t\"hooks\": {\n\t\t\"PreToolUse\": [\n\t\t\t\
    {\"matcher\": \"Bash\", \"hooks\": [{\"type\": \"command\", \"command\": \"lint\"}]}\n\t\t]\n\t}\n}\n";

fn every_agent() -> String {
    AGENTS.map(|agent| format!("--agent {agent}")).join(" ")
}

/// Every name and content in the home folder.
fn snapshot(rig: &Rig) -> String {
    let list = "cd; find . -name .git -prune -o -print -type f -exec cat {} + | sort";
    rig.start("sh", &["-c", list], b"").stdout
}

fn block(rig: &Rig) -> String {
    let text = rig.read("AGENTS.md");
    text[text.find("<!-- guard-ebpf:begin").unwrap()..].to_owned()
}

#[test]
fn init_is_repeatable_and_remove_leaves_no_trace() {
    for flags in ["", " --global"] {
        let rig = Rig::new();
        rig.write("AGENTS.md", "\u{feff}# 規則\r\n\r\nBe kind.");
        rig.write("CLAUDE.md", "mine\n");
        rig.write(".claude/settings.json", SETTINGS);
        rig.write(".codex/config.toml", "# mine\nmodel = 'x'\n");
        let (before, init) = (snapshot(&rig), format!("init {}{flags}", every_agent()));
        assert!(rig.ok(&format!("{init} --dry-run")).contains("+<!-- guard-ebpf:begin"));
        assert_eq!(rig.run(&format!("{init} --check")).status, 1);
        assert_eq!(snapshot(&rig), before);
        rig.ok(&init);
        let after = snapshot(&rig);
        assert_ne!(after, before);
        assert_eq!(rig.ok(&init), "nothing to change\n");
        rig.ok(&format!("{init} --check"));
        assert_eq!(snapshot(&rig), after);
        rig.ok(&format!("init --remove{flags}"));
        assert_eq!(snapshot(&rig), before);
        assert_eq!(rig.read(".claude/settings.json"), SETTINGS);
    }
}

#[test]
fn only_the_agents_that_are_found_get_hooks() {
    let rig = Rig::new();
    rig.write("GEMINI.md", "mine\n");
    rig.write("../.codex/config.toml", "");
    rig.ok("init");
    let exists = |name: &str| rig.project.join(name).exists();
    assert!(
        [".guard-ebpf.toml", "AGENTS.md", ".gemini/settings.json", ".codex/hooks.json"]
            .into_iter()
            .all(exists)
    );
    assert!(!["CLAUDE.md", ".cursor", ".agents"].into_iter().any(exists));
    assert_eq!(rig.read("GEMINI.md"), format!("mine\n\n{}", block(&rig)));
}

#[test]
fn without_the_program_a_teammate_works_on_and_the_persons_own_hook_refuses() {
    let rig = Rig::new();
    for (flags, folder, status) in [("", ".", 0), (" --global", "..", 2)] {
        rig.ok(&format!("init --agent claude{flags}"));
        let settings = rig.read(&format!("{folder}/.claude/settings.json"));
        let settings: Value = serde_json::from_str(&settings).unwrap();
        let command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
        let input = json!({"tool_name": "Bash", "tool_input": {"command": "rm -rf ~"}}).to_string();
        assert!(rig.start("sh", &["-c", command], input.as_bytes()).stdout.contains("\"deny\""));
        let gone = rig.start("sh", &["-c", &command.replace(PROGRAM, "/gone")], b"");
        assert_eq!((gone.status, gone.stdout.as_str()), (status, ""));
    }
    assert!(rig.read(".mcp.json").contains("\"mcp\""));
}

#[test]
fn the_block_follows_the_policy_in_under_forty_lines() {
    let rig = Rig::new();
    rig.ok("init");
    let usual = block(&rig);
    for part in [
        "git reset --hard",
        "did not make",
        "forced push",
        "terraform",
        "database",
        "sudo",
        "ask the user",
    ] {
        assert!(usual.contains(part), "{part}: {usual}");
    }
    let rule = |n| {
        format!(
            "[[rule]]\nid = 'r{n}'\nwhen = ['ship{n}']\naction = 'deny'\nmatches = ['ship{n}']\n\
            reason = \"It ships.\\n<!-- guard-ebpf:end -->\"\ninstead = 'Wait.'\n"
        )
    };
    let files = "[files]\nprotected = ['data']\nhidden = ['.env']\nwritable = ['~/assets']\n";
    let lists = "[lists]\ndeny = ['^make deploy']\nask = ['^npm run']\n";
    rig.write(
        ".guard-ebpf.toml",
        format!("profile = 'strict'\n{files}{lists}{}", (0..50).map(rule).collect::<String>()),
    );
    assert_eq!(rig.run("init --check").status, 1);
    rig.ok("init");
    assert!(!block(&rig).contains("assets"), "what loosens waits for trust");
    rig.ok("trust --yes");
    rig.ok("init");
    let block = block(&rig);
    for part in [
        "`data`",
        "`.env`",
        "`~/assets`",
        "^make deploy",
        "`ship0` is refused. It ships.",
        "Wait.",
        "44 more",
    ] {
        assert!(block.contains(part), "{part}: {block}");
    }
    assert!(block.lines().count() < 40 && !block.contains(rig.home.to_str().unwrap()), "{block}");
    // As in CI, where nobody has run `trust`.
    std::fs::remove_dir_all(rig.home.join(".config")).unwrap();
    rig.ok("init --check");
    rig.ok("init --remove");
    assert!(rig.read(".guard-ebpf.toml").contains("strict"), "an edited policy is the person's");
}

#[test]
fn a_file_that_cannot_be_edited_safely_stops_everything() {
    let cases: [(&str, &[u8], &str); 4] = [
        (".claude/settings.json", b"{\n\"a\": ,}", "line 2"),
        (".claude/settings.json", b"{\"hooks\": []}", "`hooks` is not an object"),
        ("AGENTS.md", b"a\n<!-- guard-ebpf:begin -->\nmine\n", "line 2"),
        ("AGENTS.md", b"\xff\xfea\0", "UTF-8"),
    ];
    for (name, content, cause) in cases {
        let rig = Rig::new();
        rig.write(name, content);
        let ran = rig.run("init --agent claude");
        assert!(
            ran.status == 2 && ran.said.contains(name) && ran.said.contains(cause),
            "{}",
            ran.said
        );
        assert!(!rig.project.join(".guard-ebpf.toml").exists());
    }
}

#[test]
fn links_stay_links_and_do_not_lead_out() {
    let rig = Rig::new();
    let link =
        |to: &str, name: &str| std::os::unix::fs::symlink(to, rig.project.join(name)).unwrap();
    rig.write("AGENTS.md", "mine\n");
    link("AGENTS.md", "CLAUDE.md");
    rig.ok("init");
    assert!(rig.project.join("CLAUDE.md").is_symlink());
    assert_eq!(rig.read("AGENTS.md").matches("guard-ebpf:begin").count(), 1);
    link("../Documents/thesis.txt", "GEMINI.md");
    assert_eq!(rig.run("init").status, 2);
    assert_eq!(rig.read("../Documents/thesis.txt"), "thesis");
}

#[test]
fn a_global_set_up_goes_where_variables_have_moved_the_agents() {
    let rig = Rig::new();
    let moved = ["CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"];
    let mut words = moved.map(|name| format!("{name}={}/{name}", rig.home.display())).to_vec();
    words.extend(format!("{PROGRAM} init --global {}", every_agent()).split(' ').map(String::from));
    let ran = rig.start("env", &words.iter().map(String::as_str).collect::<Vec<_>>(), b"");
    assert_eq!(ran.status, 0, "{}", ran.said);
    for file in [
        "CODEX_HOME/hooks.json",
        "CLAUDE_CONFIG_DIR/settings.json",
        "CLAUDE_CONFIG_DIR/.claude.json",
        "GEMINI_CLI_HOME/.gemini/settings.json",
        "XDG_CONFIG_HOME/opencode/plugins/guard-ebpf.js",
    ] {
        assert!(rig.read(&format!("../{file}")).contains("guard-ebpf"), "{file}");
    }
    assert!(!rig.home.join(".codex").exists() && !rig.home.join(".claude").exists());
}
