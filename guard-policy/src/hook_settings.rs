//! What agents' settings files say about the guard's hooks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::hook_files::HookFiles;
use crate::{Command, Person, as_path, read_start, real_path};

/// Agents keep their hooks in these files, in a project or a home folder.
pub const HOOK_FILES: [&str; 8] = [
    ".claude/settings.json",
    ".codex/hooks.json",
    ".gemini/settings.json",
    ".cursor/hooks.json",
    ".agents/hooks.json",
    ".gemini/config/hooks.json",
    ".opencode/plugins/guard-ebpf.js",
    ".config/opencode/plugins/guard-ebpf.js",
];
/// The files beside those that `init` writes, in which a setting can end all hooks.
const OVERRIDING_FILES: [&str; 2] = [".claude/settings.local.json", ".codex/config.toml"];
/// Settings that end hooks unless they have this value.
const SWITCHES: [(&str, bool); 8] = [
    ("/disableAllHooks", false),
    ("/allowManagedHooksOnly", false),
    ("/hooksConfig/enabled", true),
    ("/hooks/enabled", true),
    ("/tools/enableHooks", true),
    ("/features/hooks", true),
    ("/features/codex_hooks", true),
    ("/guard-ebpf/enabled", true),
];
/// Lists of single hooks that are switched off.
const DISABLED_LISTS: [&str; 2] = ["/hooksConfig/disabled", "/hooks/disabled"];
/// Through a settings file's `env`, these skip the hook or change what it runs or reads.
const VARIABLES: &str = "PATH HOME SHELL BASH_ENV ENV LD_PRELOAD CLAUDE_PROJECT_DIR CLAUDE_CONFIG_DIR \
    CLAUDE_CODE_SIMPLE CLAUDE_CODE_SHELL CLAUDE_CODE_SHELL_PREFIX";
const LARGEST_FILE: u64 = 4 << 20;
/// Git moves whole trees with these, and must find each file as it left it to move them back.
const TREE_VERBS: &str =
    "switch checkout stash merge rebase pull reset bisect cherry-pick revert clean";

/// A writer is whoever in a session has changed a settings file. That decides whether it is put
/// back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    /// It is `git clean`, through which `git stash -u` takes untracked files away.
    GitClean,
    /// It is git, while it works on the whole tree, and not on settings that the command picks.
    Git,
    /// It is any other command.
    Other,
}

impl Writer {
    /// Returns what this command counts as.
    pub fn of(command: &Command) -> Self {
        if !command.names.iter().any(|name| name == "git") {
            return Self::Other;
        }
        let args = command.argv.get(1..).unwrap_or_default();
        let verb = args.iter().find(|word| TREE_VERBS.split(' ').any(|verb| *word == verb));
        let picks_settings = || args.iter().any(|word| is_in_agents_folder(as_path(word)));
        match verb {
            Some(verb) if verb == "clean" => Self::GitClean,
            Some(_) if !picks_settings() => Self::Git,
            _ => Self::Other,
        }
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    HOOK_FILES.into_iter().chain(OVERRIDING_FILES)
}

/// Whether a relative path starts with the folder of one of the files, such as `.claude`.
fn is_in_agents_folder(path: &Path) -> bool {
    let top = path.iter().find(|part| *part != ".");
    top.is_some_and(|top| names().any(|name| Path::new(name).starts_with(top)))
}

/// Returns where the files would be in these projects and in this person's own folders.
pub fn locations(projects: &[PathBuf], person: &Person) -> BTreeSet<PathBuf> {
    let tops = projects.iter().chain([&person.home]);
    let usual = tops.flat_map(|top| names().map(|name| top.join(name)));
    usual.chain(names().map(|name| person.locate(name))).collect()
}

/// Returns the files by their names, and wherever links or an environment have moved them. That
/// of this process counts too, because an agent may have been started with other variables than
/// its session.
pub fn hook_files(projects: &[PathBuf], person: &Person) -> HookFiles {
    let mut moved = locations(projects, person);
    moved.extend(locations(&[], &person.clone().with_environment(std::env::vars_os())));
    let real = moved.iter().map(|path| real_path(path, true));
    HookFiles { paths: names().map(PathBuf::from).chain(real).collect() }
}

/// Returns a settings file's content, or `None` if it is missing, unreadable or too large to judge.
pub fn read(path: &Path) -> Option<Vec<u8>> {
    read_start(path, LARGEST_FILE + 1).ok().filter(|content| content.len() as u64 <= LARGEST_FILE)
}

/// This says what one file's content means for the guard's hooks.
#[derive(Default)]
pub struct HookSettings {
    /// Each entry that calls the guard, whole and with its event.
    entries: BTreeSet<String>,
    /// The settings that keep hooks from running.
    switches: BTreeSet<String>,
    is_strict_json: bool,
    /// This is false for text that is malformed, or only half written.
    pub is_well_formed: bool,
}

impl HookSettings {
    /// Reads a file's content in the way that its extension says.
    pub fn of(path: &Path, content: &[u8]) -> Self {
        // Agents read only UTF-8, so a file that was saved as UTF-16 must count as malformed.
        let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(content);
        let text = &*text;
        let strict = serde_json::from_str::<Value>(text).ok();
        let is_strict_json = strict.is_some();
        let document = match path.extension().and_then(|extension| extension.to_str()) {
            Some("js") => {
                let entries = text.contains("guard-ebpf").then(|| text.replace('\r', ""));
                return Self { entries: entries.into_iter().collect(), ..Self::default() };
            }
            Some("toml") => toml::from_str::<Value>(text).ok(),
            _ => strict.or_else(|| with_comments(text)),
        };
        let Some(document) = document else {
            // An agent may be more lenient than these parsers.
            let switches = text.contains("disableAllHooks").then(|| "disableAllHooks".to_owned());
            return Self { switches: switches.into_iter().collect(), ..Self::default() };
        };
        let (entries, switches) = (entries(&document), switches(&document));
        Self { entries, switches, is_strict_json, is_well_formed: !text.trim().is_empty() }
    }

    /// Returns whether the file sets the guard's hook up.
    pub fn calls_guard(&self) -> bool {
        !self.entries.is_empty()
    }

    /// Returns whether a hook that ran with these settings might not run with `later`.
    pub fn is_weakened_by(&self, later: &Self) -> bool {
        // Most agents skip a whole file that has a comment in it.
        let is_skipped = self.calls_guard() && self.is_strict_json && !later.is_strict_json;
        is_skipped
            || !self.entries.is_subset(&later.entries)
            || !later.switches.is_subset(&self.switches)
    }
}

fn with_comments(text: &str) -> Option<Value> {
    /// The parser recurses, and an agent chooses the text.
    const MOST_BRACKETS: usize = 500;
    let brackets = text.matches(['[', '{']).count();
    let parse = || jsonc_parser::cst::CstRootNode::parse(text, &Default::default()).ok();
    (brackets <= MOST_BRACKETS).then(parse)??.to_serde_value()
}

fn entries(document: &Value) -> BTreeSet<String> {
    let tables = ["hooks", "guard-ebpf"].into_iter().filter_map(|key| document[key].as_object());
    let mut entries = BTreeSet::new();
    for (event, groups) in tables.flatten().filter(|(event, _)| *event != "disabled") {
        for group in groups.as_array().into_iter().flatten() {
            let handlers =
                group["hooks"].as_array().map_or(std::slice::from_ref(group), Vec::as_slice);
            for handler in handlers.iter().filter(|handler| names_guard(&handler["command"])) {
                let mut conditions = group.clone();
                if let Some(conditions) = conditions.as_object_mut() {
                    conditions.remove("hooks");
                }
                let mut entry = serde_json::json!([event, conditions, handler]);
                entry.sort_all_objects();
                entries.insert(entry.to_string());
            }
        }
    }
    entries
}

fn names_guard(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.contains("guard-ebpf"))
}

fn switches(document: &Value) -> BTreeSet<String> {
    let mut switches = BTreeSet::new();
    for (key, harmless) in SWITCHES {
        if document.pointer(key).is_some_and(|value| *value != harmless) {
            switches.insert(key.to_owned());
        }
    }
    let lists = DISABLED_LISTS.iter().filter_map(|key| document.pointer(key)?.as_array());
    switches.extend(lists.flatten().filter(|name| names_guard(name)).map(Value::to_string));
    // Codex keeps one table for each hook, under a key that does not say whose it is.
    for (hook, state) in document["hooks"]["state"].as_object().into_iter().flatten() {
        if state["enabled"] == false {
            switches.insert(hook.clone());
        }
    }
    for name in VARIABLES.split(' ') {
        if let Some(value) = document["env"].get(name) {
            switches.insert(format!("{name}={value}"));
        }
    }
    switches
}
