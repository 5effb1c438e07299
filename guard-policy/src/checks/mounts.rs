//! Sees a new container's command through its bind mounts.

use std::path::PathBuf;

use bstr::{BString, ByteSlice};

use crate::bytes::{UNKNOWN, among, as_path, normalize};
use crate::checks::RuleInput;
use crate::context::{ExecContext, Mount};

pub fn mounts(input: &RuleInput) -> Vec<Mount> {
    let volumes = input.arguments.values("volume").filter_map(|text| volume(input.context, text));
    volumes
        .chain(input.arguments.values("mount").filter_map(|text| mount(input.context, text)))
        .collect()
}

fn bind(context: &ExecContext, host: &[u8], inside: &[u8], writable: bool) -> Option<Mount> {
    let is_path = host.starts_with(b"/") || host.starts_with(b".");
    let host =
        if is_path { context.target(host, true).real()? } else { as_path(&[UNKNOWN]).into() };
    Some(Mount { inside: normalize(as_path(inside)), host, writable })
}

/// `HOST:INSIDE:ro`
pub fn volume(context: &ExecContext, text: &[u8]) -> Option<Mount> {
    let mut parts = text.split_str(":");
    let (host, inside) = (parts.next()?, parts.next()?);
    bind(
        context,
        host,
        inside,
        !parts.flat_map(|part| part.split_str(",")).any(|option| among(option, "ro O")),
    )
}

/// `src=HOST,dst=INSIDE,ro`
fn mount(context: &ExecContext, text: &[u8]) -> Option<Mount> {
    let field = |names: &str| {
        let mut pairs =
            text.split_str(",").map(|pair| pair.split_once_str("=").unwrap_or((pair, b"true")));
        pairs.find_map(|(name, value)| among(name, names).then_some(value))
    };
    let read_only = field("ro readonly").is_some_and(|value| among(value, "true 1"));
    bind(context, field("source src")?, field("target destination dst")?, !read_only)
}

pub fn working_folder(input: &RuleInput) -> PathBuf {
    PathBuf::from("/").join(as_path(input.arguments.value("workdir").unwrap_or(b"/.image")))
}

pub fn environment(input: &RuleInput) -> Vec<(BString, Option<BString>)> {
    let pairs = input.arguments.values("env").filter_map(|pair| pair.split_once_str("="));
    pairs.map(|(name, value)| (name.into(), Some(value.into()))).collect()
}
