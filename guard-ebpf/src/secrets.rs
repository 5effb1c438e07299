//! Keeps each store of secrets for its own tools, and other projects' `.env` files from everybody.

use guard_common::fence::rights::{READ, REPORT_READS};
use guard_common::record::refusal;
use guard_common::secret::{
    CLOSED, NameEnds, SETTINGS, SHOWS_SETTINGS, STORE, plain_key, reader_key, store_in,
};
use guard_common::session::Session;

use crate::fence::Ruling;
use crate::helpers::{copy_from_kernel, opaque};
use crate::kernel::{Dentry, S_IFREG, Task};
use crate::maps::MARKS;
use crate::process::current_process;

/// What a file is to the current process.
mod standing {
    pub const PLAIN: u8 = 0;
    /// It is a secret that the process may read.
    pub const OPEN: u8 = 1;
    pub const CLOSED: u8 = 2;
}

/// Rules on opening a file for reading. Returns whether that is the use of a secret.
#[inline(always)]
pub fn check_read(session: &Session, ruling: &mut Ruling, dentry: Dentry, writes: bool) -> bool {
    if !ruling.has(STORE | REPORT_READS) || writes && ruling.refuses() {
        return false;
    }
    let standing = standing(session, dentry, ruling.rights.into());
    match standing {
        standing::CLOSED => ruling.refusal = refusal::SECRET,
        // A tool also reads its store where the strict profile hides the home folder.
        standing::OPEN if ruling.has(CLOSED) => ruling.refusal = refusal::NONE,
        _ => {}
    }
    standing == standing::OPEN && !ruling.refuses()
}

/// Refuses a new name under which a secret would be open.
#[inline(always)]
pub fn check_new_name(
    session: &Session,
    ruling: &mut Ruling,
    from: (Dentry, u32),
    to: (Dentry, u32),
) {
    if !ruling.refuses()
        && from.1 & CLOSED != 0
        && (from.1 ^ to.1) & (STORE | CLOSED) | u32::from(is_public(session, to.0)) != 0
        && standing(session, from.0, (from.1 | ANY_KIND).into()) == standing::CLOSED
    {
        (ruling.refusal, ruling.rights) = (refusal::SECRET, from.1);
    }
}

/// Beside the rights, it says that a folder counts too, because it takes its files along.
const ANY_KIND: u32 = 1 << 31;

checked_once! {
    fn is_public(_session: &Session, dentry: Dentry) -> bool {
        name_ends(dentry).is_public_key()
    }
}

checked_once! {
    fn standing(session: &Session, dentry: Dentry, rights: u64) -> u8 {
        let (rights, name) = (rights as u32, name_ends(dentry));
        let store = store_in(rights);
        if store == 0 && !name.is_dotenv() {
            return standing::PLAIN;
        }
        let (inode, process) = (dentry.inode().unwrap_or_default(), current_process(session));
        let is_file = inode.kind() == S_IFREG || rights & ANY_KIND != 0;
        let has_mark = |key: u64| MARKS.get_ptr(key).is_some();
        let is_plain = !is_file || name.is_public_key() || has_mark(plain_key(session.seed, inode.id(), inode.stamp()));
        // Other projects' settings are open to all programs or to none.
        let tool = if store == 0 { 0 } else { process.tool };
        let is_tool = has_mark(reader_key(session.seed, store, tool)) && !Task::current().is_traced();
        let is_projects_own = store == SETTINGS && rights & REPORT_READS == 0 && name.is_dotenv();
        if is_projects_own && has_mark(reader_key(session.seed, SHOWS_SETTINGS, tool)) {
            standing::CLOSED
        } else if is_plain && !(is_tool && rights & READ == 0) {
            standing::PLAIN
        } else if is_tool || store != 0 && rights & CLOSED == 0 {
            standing::OPEN
        } else {
            standing::CLOSED
        }
    }
}

#[inline(always)]
fn name_ends(dentry: Dentry) -> NameEnds {
    let (name, length) = (dentry.name(), u64::from(dentry.name_length()));
    let (mut start, mut end, read) = (0u64, 0u64, opaque(length).min(8));
    copy_from_kernel((&raw mut start).cast(), read as u32, name);
    copy_from_kernel(
        (&raw mut end).cast(),
        read as u32,
        name.wrapping_add((length - read) as usize),
    );
    NameEnds { start: start.swap_bytes(), end: end.swap_bytes().wrapping_shr(64 - 8 * read as u32) }
}
