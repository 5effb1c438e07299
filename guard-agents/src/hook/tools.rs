//! What each agent's tools do, in one vocabulary.

use std::path::PathBuf;

use guard_policy::tool_call::Action;
use serde_json::Value;

use super::edits::{LIST_KEYS, OLD_TEXT_KEYS};
use super::error::{HookError, Result};
use super::patch;

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    /// Claude Code's name for it, which phase definitions use.
    pub name: String,
    pub actions: Vec<Action>,
    /// Where it runs, if the call says so.
    pub folder: Option<PathBuf>,
    /// As the agent sent it.
    pub input: Value,
}

const NAMES: [(&str, &str); 14] = [
    (
        "Bash",
        "bash Shell shell exec_command run_shell_command run_command run_in_terminal create_and_run_task Monitor PowerShell",
    ),
    ("Read", "read read_file read_many_files view_file view_file_outline view_image view"),
    ("Write", "write write_file write_to_file create_file create"),
    (
        "Edit",
        "edit replace StrReplace edit_file replace_file_content replace_string_in_file insert_edit_into_file",
    ),
    ("MultiEdit", "multiedit multi_replace_file_content multi_replace_string_in_file"),
    ("NotebookEdit", "EditNotebook edit_notebook_file"),
    ("Patch", "apply_patch ApplyPatch patch"),
    ("Delete", "delete_file"),
    ("Grep", "grep grep_search search_file_content codebase_search"),
    ("Glob", "glob find_by_name"),
    ("LS", "list list_dir list_directory"),
    ("WebFetch", "webfetch web_fetch read_url_content"),
    ("WebSearch", "websearch web_search google_web_search search_web"),
    ("TodoWrite", "todowrite write_todos update_plan"),
];
const COMMAND_KEYS: &str = "command CommandLine cmd";
const FOLDER_KEYS: &str = "Cwd cwd workdir working_directory dir_path directory";
const PATH_KEYS: &str = "file_path filePath notebook_path target_notebook TargetFile AbsolutePath \
    absolute_path path dir_path SearchPath SearchDirectory DirectoryPath";
/// These hold a path, or a list of paths.
const PATH_LIST_KEYS: [&str; 2] = ["paths", "include"];
const PATCH_KEYS: &str = "command patchText patch input";
const NEW_TEXT_KEYS: &str = "content contents CodeContent new_string newString new_source ReplacementContent file_text new_str";

impl Tool {
    pub fn read(own_name: &str, input: &Value) -> Result<Self> {
        let known =
            NAMES.iter().find(|(_, others)| others.split(' ').any(|other| other == own_name));
        let name = known.map_or(own_name, |(name, _)| name);
        let required = |keys: &'static str| {
            first(input, keys)?.ok_or_else(|| HookError::MissingArgument {
                tool: own_name.to_owned(),
                key: keys.split(' ').next().unwrap_or_default(),
            })
        };
        let mut folder = None;
        let actions = match name {
            // Its text is not a POSIX shell's, or it only listens. What it starts meets the gate.
            "Bash"
                if own_name == "PowerShell"
                    || own_name == "Monitor" && input["command"].is_null() =>
            {
                Vec::new()
            }
            "Bash" if let Some(task) = input.get("task") => {
                let command = text(task, "command")?.unwrap_or_default();
                let arguments = joined(task["args"].as_array().map_or(&[], Vec::as_slice))?;
                vec![Action::Shell(format!("{command} {arguments}"))]
            }
            "Bash" => {
                folder = first(input, FOLDER_KEYS)?
                    .filter(|folder| !folder.is_empty())
                    .map(PathBuf::from);
                vec![Action::Shell(match &input["command"] {
                    Value::Array(words) => joined(words)?,
                    _ => required(COMMAND_KEYS)?.to_owned(),
                })]
            }
            // Copilot CLI calls a patch an edit.
            "Write" | "Edit" if let Some(patch) = input.as_str() => patch::actions(patch)?,
            "MultiEdit" if let Some(edits) = input["replacements"].as_array() => {
                let read = |edit| Self::read("Edit", edit).map(|tool| tool.actions);
                edits.iter().map(read).collect::<Result<Vec<_>>>()?.concat()
            }
            "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => {
                vec![Action::Write {
                    path: required(PATH_KEYS)?.into(),
                    lines: edited_lines(input),
                }]
            }
            "Patch" => patch::actions(input.as_str().map_or_else(|| required(PATCH_KEYS), Ok)?)?,
            "Delete" => vec![Action::Delete(required(PATH_KEYS)?.into())],
            "Read" | "Grep" | "Glob" | "LS" => {
                let lists = PATH_LIST_KEYS.iter().map(|key| &input[key]);
                let listed = lists.flat_map(|list| {
                    list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice)
                });
                let paths =
                    first(input, PATH_KEYS)?.into_iter().chain(listed.filter_map(Value::as_str));
                paths.map(|path| Action::Read(path.into())).collect()
            }
            _ => Vec::new(),
        };
        let name = if matches!(name, "Patch" | "Delete") { "Edit" } else { name };
        Ok(Self { name: name.to_owned(), actions, folder, input: input.clone() })
    }
}

/// An optional string. A value of another type is an error, so that it cannot pass as absent.
pub fn text<'a>(object: &'a Value, key: &str) -> Result<Option<&'a str>> {
    match &object[key] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        _ => Err(HookError::NotAString(key.to_owned())),
    }
}

fn first<'a>(input: &'a Value, keys: &str) -> Result<Option<&'a str>> {
    let found = keys.split_whitespace().find_map(|key| text(input, key).transpose()).transpose()?;
    if found.is_some_and(|text| text.contains('\0')) {
        return Err(HookError::NulByte);
    }
    Ok(found)
}

/// An argument vector as shell text.
fn joined(words: &[Value]) -> Result<String> {
    let words: Option<Vec<&str>> = words.iter().map(Value::as_str).collect();
    Ok(shlex::try_join(words.ok_or(HookError::WordNotAString)?)?)
}

/// The longer side of each replacement, summed over a tool's list of edits.
fn edited_lines(input: &Value) -> usize {
    let lines = |keys: &str| {
        keys.split(' ').find_map(|key| input[key].as_str()).map_or(0, |text| text.lines().count())
    };
    let lists = LIST_KEYS.iter().filter_map(|key| input[key].as_array());
    lines(NEW_TEXT_KEYS).max(lines(OLD_TEXT_KEYS))
        + lists.flatten().map(edited_lines).sum::<usize>()
}
