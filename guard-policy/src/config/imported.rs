//! Other tools' rule files: YAML packs, and the permissions of Claude Code and Antigravity.

use regex::escape;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::lists::{Expression, TextPack, TextRule};
use crate::text::Text;
use crate::{Error, Verdict};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct YamlPack {
    schema_version: Option<u32>,
    id: String,
    name: Option<String>,
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    description: Option<String>,
    #[serde(default)]
    keywords: Vec<String>,
    #[serde(default)]
    destructive_patterns: Vec<Destructive>,
    #[serde(default)]
    safe_patterns: Vec<Safe>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Destructive {
    name: String,
    pattern: String,
    description: Option<String>,
    explanation: Option<String>,
    severity: Option<Severity>,
    #[serde(default)]
    suggestions: Vec<Suggestion>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Severity {
    Critical,
    High,
    Medium,
    Low,
}

#[derive(Deserialize)]
struct Suggestion {
    command: String,
    description: Option<String>,
}

#[derive(Deserialize)]
struct Safe {
    name: String,
    pattern: String,
}

/// Where a value stands in the file. These parsers keep no positions.
fn offset_of(text: &Text, values: &[&str]) -> usize {
    values.iter().find_map(|value| text.content.find(value)).unwrap_or(0)
}

pub fn yaml_pack(text: &Text) -> Result<TextPack, Error> {
    let file: YamlPack = serde_norway::from_str(&text.content).map_err(|error| {
        text.error_on_line(error.location().map_or(1, |location| location.line()), error)
    })?;
    if file.schema_version.is_some_and(|version| version != 1) {
        let at = offset_of(text, &["schema_version"]);
        return Err(text.error(at, "this program reads only schema_version 1"));
    }
    let compile = |name: &str, pattern: &str| -> Result<_, Error> {
        let at = offset_of(text, &[pattern, name]);
        Ok((Expression::new(pattern).map_err(|why| text.error(at, why))?, text.place(at)))
    };
    let safe = file.safe_patterns.iter().map(|safe| Ok(compile(&safe.name, &safe.pattern)?.0));
    let safe = safe.collect::<Result<_, Error>>()?;
    let mut rules = Vec::new();
    for entry in file.destructive_patterns {
        let (expression, source) = compile(&entry.name, &entry.pattern)?;
        let remark = matches!(entry.severity, Some(Severity::Medium | Severity::Low));
        let suggestions =
            entry.suggestions.iter().map(|suggestion| match &suggestion.description {
                Some(description) => format!("`{}` ({description})", suggestion.command),
                None => format!("`{}`", suggestion.command),
            });
        let instead = suggestions.collect::<Vec<_>>().join(", or ");
        let reason = entry.description.or(entry.explanation).unwrap_or(entry.name.clone());
        rules.push(TextRule {
            id: format!("{}.{}", file.id, entry.name),
            source,
            expression,
            verdict: if remark { Verdict::Allow } else { Verdict::Deny },
            reason: reason.trim().to_owned(),
            instead: (!instead.is_empty()).then_some(instead),
            remark,
        });
    }
    let description = file.description.or(file.name).unwrap_or_default();
    Ok(TextPack { id: file.id, description, keywords: file.keywords, safe, rules })
}

#[derive(Deserialize)]
struct AgentSettings {
    permissions: Permissions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    deny: Vec<String>,
    ask: Vec<String>,
    allow: Vec<String>,
}

/// Entries about other tools than the shell are the agent's own business, and are passed over.
pub fn permissions(text: &Text) -> Result<TextPack, Error> {
    let Permissions { deny, ask, allow } = text.json::<AgentSettings>()?.permissions;
    let mut rules = Vec::new();
    for (verdict, entries) in [(Verdict::Deny, deny), (Verdict::Ask, ask), (Verdict::Allow, allow)]
    {
        for entry in entries {
            let at = offset_of(text, &[&serde_json::Value::from(entry.as_str()).to_string()]);
            let fail = |why| text.error(at, why);
            if let Some(pattern) =
                permission_pattern(entry.replace('\u{a0}', " ").trim()).map_err(fail)?
            {
                let rule = TextRule::listed(verdict, &pattern, text.place(at)).map_err(fail)?;
                let reason =
                    format!("The command matches `{entry}` in permissions.{}.", verdict.name());
                rules.push(TextRule { reason, ..rule });
            }
        }
    }
    Ok(TextPack::of_lists(rules, text))
}

fn permission_pattern(entry: &str) -> Result<Option<String>, String> {
    let (tool, rest) = entry.split_once('(').unwrap_or((entry, "*)"));
    if !matches!(tool, "Bash" | "command") {
        return Ok(None);
    }
    let inner = rest.strip_suffix(')').map(str::trim).filter(|inner| !inner.is_empty());
    let inner =
        inner.ok_or_else(|| format!("`{entry}` can never match: expected {tool}(COMMAND)"))?;
    let words = |text: &str, each: fn(&str) -> String| {
        text.split_whitespace().map(each).collect::<Vec<_>>().join(" ")
    };
    // A command's text begins with its base name and has no quotes.
    let literal = |text: &str| {
        let mut parts = shlex::split(text).unwrap_or_else(|| vec![text.to_owned()]);
        if let Some(program) = parts.first_mut() {
            *program = program.rsplit('/').next().unwrap_or_default().to_owned();
        }
        escape(&parts.join(" "))
    };
    let glob = |text: &str| literal(text).replace(r"\*", ".*");
    Ok(Some(match (tool, inner.strip_prefix("regex:")) {
        _ if inner == "*" => "^".to_owned(),
        ("command", Some(each)) => format!("^{}( |$)", words(each, anchored_word)),
        ("command", None) => format!("^{}( |$)", literal(inner)),
        _ => match inner.strip_suffix(":*").or(inner.strip_suffix(" *")) {
            Some(prefix) => format!("^{}( |$)", glob(prefix)),
            None => format!("^{}$", glob(inner)),
        },
    }))
}

/// A pattern for one whole word: its own anchors go, and `.` stops at a space.
fn anchored_word(pattern: &str) -> String {
    let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
    let pattern = pattern.strip_suffix('$').filter(|stem| !stem.ends_with('\\')).unwrap_or(pattern);
    let (mut word, mut escaped, mut in_class) = (String::new(), false, false);
    for character in pattern.chars() {
        match character {
            '.' if !escaped && !in_class => word.push_str("[^ ]"),
            other => word.push(other),
        }
        in_class =
            if escaped { in_class } else { character == '[' || (in_class && character != ']') };
        escaped = !escaped && character == '\\';
    }
    format!("(?:{word})")
}
