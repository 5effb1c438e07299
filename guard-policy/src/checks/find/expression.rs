//! The expression of `find`. A test that cannot be worked out may go either way.

use std::fs::Metadata;
use std::path::Path;
use std::time::SystemTime;

use bstr::{BString, ByteSlice};

use crate::bytes::{UNKNOWN, among, base_name, wildcard};

/// Deeper parentheses make the whole expression unknown.
const DEEPEST: usize = 32;
const WITH_VALUE: &str = "-name -iname -path -ipath -wholename -iwholename -type -xtype -regex -iregex \
    -regextype -lname -ilname -mtime -mmin -atime -amin -ctime -cmin -used -size -perm -user -group -uid \
    -gid -links -inum -samefile -anewer -cnewer -fstype -context -printf -fprint -fprint0 -fls \
    -maxdepth -mindepth -files0-from";

#[derive(Debug)]
pub enum Node<'a> {
    All(Vec<Node<'a>>),
    Any(Vec<Node<'a>>),
    Not(Box<Node<'a>>),
    Test(&'a [u8], &'a [u8]),
    Exec(&'a [BString]),
}

#[derive(Debug)]
pub struct Expression<'a> {
    pub starts: Vec<&'a [u8]>,
    /// `None` if it is nested too deeply.
    root: Option<Node<'a>>,
    args: &'a [BString],
}

pub struct File<'a> {
    /// As find prints it.
    pub shown: &'a [u8],
    pub path: &'a Path,
    pub metadata: &'a Metadata,
}

/// What the expression does with one file.
#[derive(Default)]
pub struct FileActions<'a> {
    /// `None` if that is unknown.
    pub selected: Option<bool>,
    pub deleted: bool,
    pub printed: bool,
    pub pruned: bool,
    pub commands: Vec<&'a [BString]>,
}

struct Parser<'a> {
    rest: &'a [BString],
}

impl<'a> Parser<'a> {
    fn take(&mut self) -> &'a [u8] {
        self.rest.split_off_first().map_or(b"", |word| word)
    }

    fn sees(&self, words: &str) -> bool {
        self.rest.first().is_some_and(|word| among(word, words))
    }

    fn any(&mut self, depth: usize) -> Option<Node<'a>> {
        let mut choices = vec![self.all(depth)?];
        while self.sees("-o -or") {
            self.take();
            choices.push(self.all(depth)?);
        }
        Some(Node::Any(choices))
    }

    fn all(&mut self, depth: usize) -> Option<Node<'a>> {
        let mut parts = Vec::new();
        while !self.rest.is_empty() && !self.sees("-o -or )") {
            parts.push(self.one(depth)?);
        }
        Some(Node::All(parts))
    }

    fn one(&mut self, depth: usize) -> Option<Node<'a>> {
        let depth = (depth < DEEPEST).then_some(depth + 1)?;
        Some(match self.take() {
            b"," => return None,
            b"!" | b"-not" => Node::Not(Box::new(self.one(depth)?)),
            b"(" => {
                let group = self.any(depth)?;
                // This is the closing parenthesis.
                self.take();
                group
            }
            b"-exec" | b"-execdir" | b"-ok" | b"-okdir" => {
                let command = command_at(self.rest);
                self.rest = self.rest.get(command.len() + 1..).unwrap_or_default();
                Node::Exec(command)
            }
            name if among(name, WITH_VALUE) || name.starts_with(b"-newer") => {
                Node::Test(name, self.take())
            }
            name => Node::Test(name, b""),
        })
    }
}

fn command_at(words: &[BString]) -> &[BString] {
    let ends = |at: &usize| {
        words[*at] == ";" || words[*at] == "+" && words[..*at].ends_with(&["{}".into()])
    };
    &words[..(0..words.len()).find(ends).unwrap_or(words.len())]
}

impl<'a> Expression<'a> {
    pub fn parse(args: &'a [BString]) -> Self {
        let (mut parser, mut starts) = (Parser { rest: args }, Vec::new());
        // bfs takes paths anywhere, and Claude Code puts options of its own first.
        while let Some(word) = parser.rest.first() {
            if among(word, "-D -S -regextype") {
                parser.take();
            } else if !among(word, "-H -L -P -E -X -s -x --") && !word.starts_with(b"-O") {
                if word.starts_with(b"-") || among(word, "( !") {
                    break;
                }
                starts.push(word.as_slice());
            }
            parser.take();
        }
        let root = parser.any(0).filter(|_| parser.rest.is_empty());
        if let Some(root) = &root {
            stray_paths(root, &mut starts);
        }
        if starts.is_empty() {
            starts.push(b".");
        }
        Self { starts, root, args }
    }

    pub fn has(&self, words: &str) -> bool {
        self.args.iter().any(|arg| among(arg, words))
    }

    pub fn commands(&self) -> impl Iterator<Item = &'a [BString]> {
        let args = self.args;
        let starts =
            (0..args.len()).filter(move |at| among(&args[*at], "-exec -execdir -ok -okdir"));
        starts.map(move |at| command_at(&args[at + 1..]))
    }

    pub fn number(&self, option: &str) -> Option<usize> {
        let pair = self.args.windows(2).rfind(|pair| pair[0] == option)?;
        pair[1].to_str().ok()?.parse().ok()
    }

    pub fn apply(&self, file: &File) -> FileActions<'a> {
        let mut actions = FileActions::default();
        match &self.root {
            Some(root) => actions.selected = evaluate(root, file, true, &mut actions),
            None => {
                actions.deleted = self.has("-delete");
                actions.commands = self.commands().collect();
            }
        }
        actions
    }
}

fn stray_paths<'a>(node: &Node<'a>, paths: &mut Vec<&'a [u8]>) {
    match node {
        Node::All(parts) | Node::Any(parts) => {
            for part in parts {
                stray_paths(part, paths);
            }
        }
        Node::Test(word, _) if !word.starts_with(b"-") && !word.is_empty() => paths.push(word),
        _ => {}
    }
}

/// `surely` is false where an unknown test decides whether the node is reached at all.
fn evaluate<'a>(
    node: &Node<'a>,
    file: &File,
    mut surely: bool,
    actions: &mut FileActions<'a>,
) -> Option<bool> {
    match node {
        Node::All(parts) | Node::Any(parts) => {
            let decisive = matches!(node, Node::Any(_));
            let mut result = Some(!decisive);
            for part in parts {
                match evaluate(part, file, surely, actions) {
                    Some(value) if value == decisive => return Some(decisive),
                    Some(_) => {}
                    None => (result, surely) = (None, false),
                }
            }
            result
        }
        Node::Not(inner) => evaluate(inner, file, surely, actions).map(|value| !value),
        Node::Exec(command) => {
            actions.commands.push(command);
            None
        }
        Node::Test(name, value) => {
            actions.deleted |= among(name, "-delete -rm");
            actions.printed |= among(name, "-print -print0");
            actions.pruned |= *name == b"-prune" && surely;
            (!value.contains(&UNKNOWN)).then(|| test(name, value, file))?
        }
    }
}

fn test(name: &[u8], value: &[u8], file: &File) -> Option<bool> {
    let metadata = file.metadata;
    let folded = |text: &[u8]| wildcard(&value.to_ascii_lowercase(), &text.to_ascii_lowercase());
    let age = || Some(SystemTime::now().duration_since(metadata.modified().ok()?).ok()?.as_secs());
    let is_kind = |kind: &u8| match kind {
        b'f' => metadata.is_file(),
        b'd' => metadata.is_dir(),
        b'l' => metadata.is_symlink(),
        b',' => false,
        _ => !(metadata.is_file() || metadata.is_dir() || metadata.is_symlink()),
    };
    match name {
        b"-name" => Some(wildcard(value, base_name(file.shown))),
        b"-iname" => Some(folded(base_name(file.shown))),
        b"-path" | b"-wholename" => Some(wildcard(value, file.shown)),
        b"-ipath" | b"-iwholename" => Some(folded(file.shown)),
        b"-type" => Some(value.iter().any(is_kind)),
        b"-xtype" if value == b"l" => Some(metadata.is_symlink() && !file.path.exists()),
        b"-regex" | b"-iregex" => matches_regex(value, name == b"-iregex", file.shown),
        b"-empty" if metadata.is_dir() => Some(file.path.read_dir().ok()?.next().is_none()),
        b"-empty" => Some(metadata.len() == 0),
        b"-mtime" => compare(value, age()? / 86_400),
        b"-mmin" => compare(value, age()?.div_ceil(60)),
        b"-size" => {
            let units = [(b'c', 1), (b'k', 1 << 10), (b'M', 1 << 20), (b'G', 1 << 30)];
            let sized = |(unit, bytes)| Some((value.strip_suffix(&[unit])?, bytes));
            let (number, unit) = units.into_iter().find_map(sized).unwrap_or((value, 512));
            compare(number, metadata.len().div_ceil(unit))
        }
        b"-false" => Some(false),
        _ if among(name, "-a -and -true -print -print0 -prune -delete -depth -xdev -mount") => {
            Some(true)
        }
        _ if among(name, "-maxdepth -mindepth -regextype") || !name.starts_with(b"-") => Some(true),
        _ => None,
    }
}

/// Reads groups and alternatives both with and without a backslash, as find's dialects differ.
fn matches_regex(pattern: &[u8], any_case: bool, text: &[u8]) -> Option<bool> {
    thread_local!(static LAST: std::cell::RefCell<Option<regex::bytes::Regex>> = const { std::cell::RefCell::new(None) });
    let plain = pattern.to_str().ok()?.replace(r"\(", "(").replace(r"\)", ")").replace(r"\|", "|");
    let whole = format!("(?s{})^(?:{plain})$", if any_case { "i" } else { "" });
    LAST.with_borrow_mut(|last| {
        if last.as_ref().is_none_or(|regex| regex.as_str() != whole) {
            *last = regex::bytes::Regex::new(&whole).ok();
        }
        last.as_ref().filter(|_| !plain.contains(r"\{")).map(|regex| regex.is_match(text))
    })
}

fn compare(wanted: &[u8], actual: u64) -> Option<bool> {
    let number = |digits: &[u8]| digits.to_str().ok()?.parse::<u64>().ok();
    match wanted {
        [b'+', digits @ ..] => Some(actual > number(digits)?),
        [b'-', digits @ ..] => Some(actual < number(digits)?),
        digits => Some(actual == number(digits)?),
    }
}
