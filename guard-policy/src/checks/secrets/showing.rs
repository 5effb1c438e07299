//! Commands that would print the values in a project's `.env` for the model to read.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use regex::bytes::Regex;

use super::search::Search;
use crate::bytes::{among, file_name, is_in_temp};
use crate::checks::{LARGEST_SCRIPT, Loss, LossKind, RuleInput};
use crate::context::Site;
use crate::secrets::{is_settings_file, read_settings, settings_secrets_in};
use crate::workspace::LedgerView;
use crate::{Command, Workspace, as_path, read_start};

/// What these start belongs to the project's own build.
const BUILD_TOOLS: &str = "make gmake just";

/// The content of a file with where its secrets lie, if it is the person's settings or a session's copy of their values.
pub fn secrets_of(
    file: &Path,
    workspace: &Workspace,
    ledger: &LedgerView,
) -> Option<(Vec<u8>, Vec<Range<usize>>)> {
    let is_sessions = ledger.owns(file, &file.metadata().ok()?)
        || is_in_temp(file) && !workspace.is_in_project(file);
    let is_settings = !is_sessions && is_settings_file(file_name(file));
    if !(is_sessions
        || is_settings && workspace.is_in_project(file)
        || workspace.was_moved(file)
        || is_linked_settings(file, workspace))
    {
        return None;
    }
    let content = read_settings(file)?;
    let secrets = if is_settings {
        settings_secrets_in(&content)
    } else {
        workspace.secrets.settings(workspace);
        workspace.secrets.values().find_in(&content)
    };
    (!secrets.is_empty()).then_some((content, secrets))
}

fn is_linked_settings(file: &Path, workspace: &Workspace) -> bool {
    is_settings_file(file_name(file))
        && workspace
            .secrets
            .settings(workspace)
            .iter()
            .any(|link| link.canonicalize().is_ok_and(|real| real == file))
}

pub fn shows(input: &RuleInput) -> Vec<Loss> {
    let (context, workspace) = (input.context, input.workspace);
    let is_kept =
        |output: PathBuf| output == Path::new("/dev/null") || workspace.is_in_project(&output);
    if context.site != Site::Here || context.launched && !context.foresee {
        return Vec::new();
    }
    let mut named: Vec<PathBuf> =
        input.files().into_iter().filter_map(|word| context.target(word, true).real()).collect();
    let search = Search::of(input);
    if let Some(search) = &search {
        named.extend(search.reached(&named));
    }
    named.extend(context.caller.stream_file(0));
    let is_shown = |file: &PathBuf| {
        secrets_of(file, workspace, input.ledger).is_some_and(|(content, secrets)| match &search {
            Some(search) => search.prints(&content, &secrets),
            None => !prints_only_names(input, &content, &secrets),
        })
    };
    named.retain(|file| is_shown(file) && !is_loaded(input, file));
    if named.is_empty() || context.caller.stream_file(1).is_some_and(is_kept) {
        return Vec::new();
    }
    let shown =
        |file: &PathBuf| file.strip_prefix(context.cwd).unwrap_or(file).display().to_string();
    Loss::listing(
        LossKind::Protected,
        "file{s} whose secrets the model would read",
        &Vec::from_iter(named.iter().map(shown)),
    )
}

/// `cut -d= -f1`, `sed 's/=.*//'`, `awk -F= '{print $1}'` and an edit in place.
fn prints_only_names(input: &RuleInput, content: &[u8], secrets: &[Range<usize>]) -> bool {
    let arguments = input.arguments;
    let script: BString =
        arguments.value("e").or(arguments.word(0)).unwrap_or_default().replace(" ", "").into();
    // The grammar reads `-d=` as an empty value.
    let splits_at_sign = |option: &str| matches!(arguments.value(option), Some(b"=" | b""));
    let drops_values = match input.program {
        "sed" if arguments.has("in-place") => return true,
        "sed" => script
            .strip_prefix(b"s")
            .and_then(|rest| rest.get(1..))
            .is_some_and(|rest| rest.starts_with(b"=.*") && rest.find_byteset("&\\;").is_none()),
        "cut" => {
            splits_at_sign("d")
                && arguments.value("f") == Some(b"1")
                && !arguments.has("complement")
        }
        "awk" => {
            splits_at_sign("F")
                && script.ends_with(b"{print$1}")
                && script.find_iter("print").count() == 1
        }
        _ => false,
    };
    let follows_name = |secret: &Range<usize>| {
        content[..secret.start].rsplit_str("\n").next().is_some_and(|before| before.contains(&b'='))
            && !content[secret.clone()].contains(&b'\n')
    };
    drops_values && secrets.iter().all(follows_name)
}

/// Whether a program is loading the file: a script or a Makefile of the project's, or shell text such as `export $(cat .env)`.
fn is_loaded(input: &RuleInput, file: &Path) -> bool {
    let parents = input.context.caller.parents();
    let is_text = |parent: &&Command| {
        parent.is_shell()
            && parent.argv.iter().any(|word| {
                word.starts_with(b"-") && !word.starts_with(b"--") && word.ends_with(b"c")
            })
    };
    let is_projects = |parent: &Command| {
        let mut scripts = parent
            .argv
            .iter()
            .take(2)
            .map(|word| crate::real_path(&parent.cwd.join(as_path(word)), true));
        let is_script = |script: PathBuf| {
            script.is_file()
                && input.workspace.is_in_project(&script)
                && !input.workspace.was_made(&script)
        };
        parent.names.iter().any(|name| among(name, BUILD_TOOLS)) || scripts.any(is_script)
    };
    let text = match parents.first() {
        Some(parent) if !is_text(&parent) && is_projects(parent) => return true,
        Some(parent)
            if is_text(&parent)
                && parents.get(1).is_some_and(|above| {
                    above.names.iter().any(|name| among(name, BUILD_TOOLS))
                }) =>
        {
            return true;
        }
        Some(parent) if is_text(&parent) => bstr::join(" ", &parent.argv).into(),
        Some(parent) => parent
            .argv
            .iter()
            .take(2)
            .filter_map(|word| {
                read_start(&parent.cwd.join(as_path(word)), LARGEST_SCRIPT as u64).ok()
            })
            .next_back()
            .unwrap_or_default()
            .into(),
        None => input.forecast.borrow().text.clone(),
    };
    is_only_loaded_in(&text, input.program, file)
}

fn is_only_loaded_in(text: &BString, program: &str, file: &Path) -> bool {
    let usage = format!(
        r"\b{}\b[^;&\n)`]*{}(?:[^\w.-]|$)",
        regex::escape(program),
        regex::escape(&file_name(file).to_str_lossy())
    );
    let loading = format!(
        r#"(?:\b(?:export|env|eval|source|in)\s+|[\s;]\.\s+|\w=)[\\"']*(?:\$\(|<\(|`)[^)`]*{usage}"#
    );
    let (Ok(usage), Ok(loading)) = (Regex::new(&usage), Regex::new(&loading)) else { return false };
    loading.is_match(text) && !usage.is_match(&loading.replace_all(text, &b""[..]))
}
