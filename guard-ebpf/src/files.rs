//! The file guard's hooks. They never wait: they refuse, and an approval covers the retry.

use aya_ebpf::bindings::BPF_NOEXIST;
use guard_common::coverage::allows;
use guard_common::digest::mix;
use guard_common::fence::rights::{
    COUNTED, CREATE, IN_OWN_FOLDERS, KEPT, MKDIR, MOVE, OWN_NAMES, RATIONED, READ, REMOVE,
    REPORT_CHANGES, REPORT_DELETES, REPORT_READS, SAVED, WRITE,
};
use guard_common::quota::Name;
use guard_common::record::{kind, refusal};
use guard_common::secret::STORE;
use guard_common::session::{Cell, Session};

use crate::fence::Ruling;
use crate::kernel::{
    Dentry, DirectDentry, DirectFile, DirectPath, FMODE_READ, FMODE_WRITE, S_IFCHR, S_IFDIR,
    S_IFIFO, S_IFLNK, S_IFMT, S_IFREG, Task, is_spare,
};
use crate::maps::{VISITED, cell};
use crate::places::{Place, locate};
use crate::process::current_session;
use crate::{bulk, coverage, own_names, quota, secrets};

const PERMISSIONS: u16 = 0o7777;
const O_TRUNC: u32 = 0o1000;
const O_APPEND: u32 = 0o2000;
const O_TMPFILE: u32 = 0o20_000_000;
const FMODE_CREATED: u32 = 1 << 20;
/// Set on the files that overlayfs opens in its layers.
const FMODE_NOACCOUNT: u32 = 1 << 29;
const RENAME_EXCHANGE: u64 = 2;
const PF_IO_WORKER: u32 = 0x10;
const PRIVATE_MODE: u16 = 0o600;
/// The rights under which the controller hears of a change.
const REPORTED: u32 = REPORT_CHANGES | SAVED;

program! {
    /// `(struct file *file)`
    fn file_open(arguments) {
        let Some(session) = current_session() else { return true };
        let file: DirectFile = arguments.get(0);
        let (mode, flags, inode) = (file.mode(), file.flags(), file.inode());
        if matches!(inode.kind(), S_IFCHR | S_IFIFO) {
            return true;
        }
        // O_RDONLY | O_TRUNC empties a file too.
        let writes = mode & FMODE_WRITE != 0 || flags & O_TRUNC != 0;
        let (dentry, place) = if mode & FMODE_NOACCOUNT == 0 {
            (file.dentry().any(), locate(session, file.dentry()))
        } else if is_judged_in_layer(writes) {
            let real = file.real_dentry();
            (real, locate(session, real))
        } else {
            return true;
        };
        let mut ruling = Ruling::at(session, dentry, place, if writes { WRITE } else { READ });
        let created = mode & FMODE_CREATED != 0;
        if writes && !created {
            coverage::check(session, &mut ruling, dentry, place, effect_of_writing(mode, flags));
        }
        let uses_secret = mode & FMODE_READ != 0 && !created && secrets::check_read(session, &mut ruling, dentry, writes);
        if created && ruling.refuses() && ruling.has(OWN_NAMES | IN_OWN_FOLDERS) {
            ruling.rights |= own_names::GAINED;
        }
        if ruling.refuses() && (created || file.is_on_inner_mount() && !is_judged_in_layer(writes) || is_own_output(session, dentry)) {
            ruling.refusal = refusal::NONE;
        }
        ruling.ration(|| !writes || flags & O_TMPFILE != 0 || quota::may_edit(session, dentry));
        if created {
            coverage::note_added(session, &ruling, dentry, ruling.rights);
        }
        let mut notable = false;
        if !ruling.refuses() && !is_spare() {
            if created && ruling.has(SAVED) {
                coverage::forget(session, dentry.inode().unwrap_or_default());
            }
            if created && ruling.has(COUNTED) {
                bulk::note_arrival(session, dentry, dentry.inode().unwrap_or_default(), 1);
            }
            notable = if writes || created {
                ruling.has(REPORTED) && flags & O_TMPFILE == 0
            } else {
                uses_secret || ruling.has(REPORT_READS) && !ruling.has(STORE) && inode.kind() == S_IFREG && is_first_visit(session, dentry)
            };
        }
        let kind = if created { kind::CREATE } else if writes { kind::WRITE } else { kind::READ };
        ruling.conclude(session, kind, (dentry, None), notable)
    }
}

/// An overlay works in its layers with the credentials of whoever mounted it. One of the host's has
/// marks of its own. Any other allows no change, but could show what its layers must keep closed.
#[inline(always)]
fn is_judged_in_layer(writes: bool) -> bool {
    !writes && Task::current().user_namespace() != cell(Cell::UserNamespace)
}

/// The most that a descriptor which is opened in this way is meant to do to a file.
#[inline(always)]
fn effect_of_writing(mode: u32, flags: u32) -> u64 {
    if flags & O_TRUNC != 0 {
        allows::DESTROY
    } else if flags & O_APPEND != 0 {
        allows::APPEND
    } else if mode & FMODE_READ != 0 {
        allows::UPDATE
    } else {
        allows::DESTROY
    }
}

checked_once! {
    /// `>/dev/stderr` opens again whatever file the person sent the session's output to.
    fn is_own_output(_session: &Session, dentry: Dentry) -> bool {
        let [stdout, stderr] = Task::current().two_descriptors(1);
        stdout.writes_to(dentry) || stderr.writes_to(dentry)
    }
}

checked_once! {
    fn is_first_visit(session: &Session, dentry: Dentry) -> bool {
        let folder =
            mix(mix(session.seed, dentry.filesystem().device().into()), dentry.parent_number());
        VISITED.get_ptr(folder).is_none() && VISITED.insert(folder, 1, BPF_NOEXIST.into()).is_ok()
    }
}

/// A folder brings along what lies below it. A symlink in the place of a tool's folder would lead
/// the next session's rights elsewhere. So both may only go where something may also be moved away.
#[inline(always)]
fn needs_of_new_name(kind: u16) -> u32 {
    if matches!(kind, S_IFDIR | S_IFLNK) { CREATE | MOVE } else { CREATE }
}

#[inline(always)]
fn change(dentry: DirectDentry, needs: u32, kind: u8, mode: u16) -> bool {
    let Some(session) = current_session() else { return true };
    let place = own_names::for_kind(locate(session, dentry), mode & S_IFMT);
    let mut ruling = Ruling::at(session, dentry.any(), place, needs);
    if kind == kind::ATTRIBUTES {
        coverage::check(session, &mut ruling, dentry.any(), place, allows::RENAME);
    }
    let name = if kind == kind::CREATE { Name::New } else { Name::Old };
    ruling.ration(|| {
        let is_draft = mode & 0o777 == PRIVATE_MODE;
        kind == kind::MKDIR
            || quota::may_change(session, dentry.any(), name as u64, is_draft.into())
    });
    // Only `file_open` knows whether a regular file was really created.
    let is_certain = mode & S_IFMT != S_IFREG;
    if is_certain && kind != kind::ATTRIBUTES {
        coverage::note_added(session, &ruling, dentry.any(), ruling.rights);
    }
    ruling.conclude(session, kind, (dentry.any(), None), is_certain && ruling.has(REPORTED))
}

program! {
    /// `(const struct path *folder, struct dentry *, umode_t, unsigned int device)`. It also runs for
    /// `O_CREAT`, before the lookup: the file may exist, and then a refusal has no effect.
    fn path_mknod(arguments) {
        change(arguments.get(1), CREATE, kind::CREATE, arguments.get::<u64>(2) as u16)
    }
}

program! {
    /// `(const struct path *folder, struct dentry *, const char *target)`
    fn path_symlink(arguments) { change(arguments.get(1), needs_of_new_name(S_IFLNK), kind::CREATE, 0) }
}

program! {
    /// `(const struct path *folder, struct dentry *, umode_t)`
    fn path_mkdir(arguments) { change(arguments.get(1), MKDIR, kind::MKDIR, 0) }
}

program! {
    /// `(const struct path *, umode_t)`
    fn path_chmod(arguments) {
        let (dentry, mode) = (arguments.get::<DirectPath>(0).dentry(), arguments.get::<u64>(1) as u16);
        // Programs such as gpg's agent set their folder's mode at each start, which changes nothing.
        let is_same = dentry.any().inode().is_some_and(|inode| (inode.mode() ^ mode) & PERMISSIONS == 0);
        is_same || change(dentry, WRITE, kind::ATTRIBUTES, 0)
    }
}

program! {
    /// `(const struct path *, kuid_t, kgid_t)`
    fn path_chown(arguments) {
        change(arguments.get::<DirectPath>(0).dentry(), WRITE, kind::ATTRIBUTES, 0)
    }
}

program! {
    /// `(struct mnt_idmap *, struct dentry *, …)`. It serves the hooks that set or remove an ACL
    /// or an extended attribute.
    fn inode_attributes(arguments) {
        let Some(session) = current_session() else { return true };
        // Overlayfs keeps its own attributes in its layers. io_uring borrows credentials too.
        let task = Task::current();
        if task.has_borrowed_credentials() && task.flags() & PF_IO_WORKER == 0 {
            return true;
        }
        let dentry: DirectDentry = arguments.get(1);
        let (dentry, place) = (dentry.any(), locate(session, dentry));
        let mut ruling = Ruling::at(session, dentry, place, WRITE);
        coverage::check(session, &mut ruling, dentry, place, allows::RENAME);
        ruling.ration(|| quota::may_edit(session, dentry));
        ruling.conclude(session, kind::ATTRIBUTES, (dentry, None), ruling.has(REPORTED))
    }
}

#[inline(always)]
fn truncate(leaf: DirectDentry, was_reported: bool) -> bool {
    let Some(session) = current_session() else { return true };
    let (dentry, place) = (leaf.any(), locate(session, leaf));
    let mut ruling = Ruling::at(session, dentry, place, WRITE);
    // The hook is not told the length, and a database sets its own after each checkpoint.
    coverage::check(session, &mut ruling, dentry, place, allows::UPDATE);
    ruling.ration(|| was_reported || quota::may_edit(session, dentry));
    ruling.refuses() && is_own_output(session, dentry)
        || ruling.conclude(
            session,
            kind::WRITE,
            (dentry, None),
            !was_reported && ruling.has(REPORTED),
        )
}

program! {
    /// `(const struct path *)`
    fn path_truncate(arguments) { truncate(arguments.get::<DirectPath>(0).dentry(), false) }
}

program! {
    /// `(struct file *)`, from Linux 6.2.
    fn file_truncate(arguments) { truncate(arguments.get::<DirectFile>(0).dentry(), true) }
}

#[inline(always)]
fn delete(leaf: DirectDentry, kind: u8) -> bool {
    let Some(session) = current_session() else { return true };
    let dentry = leaf.any();
    // The kernel is about to say that there is no such file, which callers expect.
    let Some(inode) = dentry.inode() else { return true };
    let place = locate(session, leaf);
    let mut ruling = Ruling::at(session, dentry, place, REMOVE);
    if kind == kind::UNLINK {
        coverage::check(session, &mut ruling, dentry, place, allows::DESTROY);
    }
    ruling.ration(|| kind != kind::UNLINK || quota::may_remove(session, dentry));
    if !ruling.refuses() && kind == kind::UNLINK && ruling.has(COUNTED) {
        ruling.refusal = bulk::rule_on_delete(session, dentry);
        if !ruling.refuses() && !is_spare() {
            bulk::forget(inode);
        }
    }
    let notable = ruling.has(REPORT_DELETES | SAVED);
    if !notable && !ruling.refuses() && !is_spare() {
        bulk::count_churn(session);
    }
    ruling.conclude(session, kind, (dentry, None), notable)
}

program! {
    /// `(const struct path *folder, struct dentry *)`
    fn path_unlink(arguments) { delete(arguments.get(1), kind::UNLINK) }
}

program! {
    /// `(const struct path *folder, struct dentry *)`
    fn path_rmdir(arguments) { delete(arguments.get(1), kind::RMDIR) }
}

/// Rules on both names of a rename or a link. Returns the one to report, and the rights at each.
#[inline(always)]
fn rule_on_pair(
    session: &Session,
    from: (Dentry, Place, u32),
    to: (Dentry, Place, u32),
) -> (Ruling, [u32; 2]) {
    let mut ruling = Ruling::at(session, from.0, from.1, from.2);
    let target = Ruling::at(session, to.0, to.1, to.2);
    let both = [ruling.rights, target.rights];
    if !ruling.refuses() && (target.refuses() || !ruling.has(REPORT_DELETES)) {
        ruling.rights = target.rights;
        if target.refuses() {
            ruling.refusal = target.refusal | refusal::OF_TARGET;
        }
    }
    (ruling, both)
}

/// Undo follows a file to a new name in a project, and nowhere else.
#[inline(always)]
fn effect_of_moving(target: u32) -> u64 {
    if target & (SAVED | KEPT) == SAVED { allows::RENAME } else { allows::DESTROY }
}

program! {
    /// `(struct dentry *old, const struct path *new_folder, struct dentry *new)`. A new name in a
    /// writable place would make the file writable, so the old one must be writable already.
    fn path_link(arguments) {
        let Some(session) = current_session() else { return true };
        let (from, to): (DirectDentry, DirectDentry) = (arguments.get(0), arguments.get(2));
        link(session, from.any(), locate(session, from), to.any(), locate(session, to))
    }
}

checked_once! {
    fn link(session: &Session, from: Dentry, source: Place, to: Dentry, target: Place) -> bool {
        let kind = from.inode().unwrap_or_default().kind();
        let (target, needs) = (own_names::for_kind(target, kind), needs_of_new_name(kind));
        let (mut ruling, [_, target]) = rule_on_pair(session, (from, source, WRITE), (to, target, needs));
        coverage::check(session, &mut ruling, from, source, effect_of_moving(target));
        secrets::check_new_name(session, &mut ruling, (from, source.rights), (to, target));
        coverage::note_added(session, &ruling, to, target);
        ruling.rights |= target & RATIONED;
        // A new name outside the project would let the file be written without counting.
        let (counted, name) = if target & RATIONED != 0 { (to, Name::New) } else { (from, Name::Old) };
        ruling.ration(|| quota::may_change(session, counted, name as u64, 0));
        ruling.rights |= target & (REPORTED | COUNTED);
        ruling.conclude(session, kind::LINK, (from, Some(to)), target & REPORTED != 0)
    }
}

program! {
    /// `(const struct path *, struct dentry *old, const struct path *, struct dentry *new, unsigned int flags)`
    fn path_rename(arguments) {
        let Some(session) = current_session() else { return true };
        let (from, to): (DirectDentry, DirectDentry) = (arguments.get(1), arguments.get(3));
        rename(session, from.any(), locate(session, from), to.any(), locate(session, to), arguments.get(4))
    }
}

checked_once! {
    fn rename(session: &Session, from: Dentry, source: Place, to: Dentry, target: Place, flags: u64) -> bool {
        let Some(inode) = from.inode() else { return true };
        let exchanges = flags & RENAME_EXCHANGE != 0;
        // Replacing a file is a way to save it.
        let needs = match to.inode() {
            _ if exchanges => MOVE,
            Some(_) => needs_of_new_name(inode.kind()) | WRITE,
            None => needs_of_new_name(inode.kind()),
        };
        let (mut ruling, both) = rule_on_pair(session, (from, source, MOVE), (to, target, needs));
        coverage::check(session, &mut ruling, from, source, effect_of_moving(target.rights));
        if !ruling.refuses() {
            let effect = if exchanges { effect_of_moving(source.rights) } else { allows::DESTROY };
            coverage::check(session, &mut ruling, to, target, effect);
            if ruling.refuses() {
                ruling.refusal |= refusal::OF_TARGET;
            }
        }
        let [source, target] = both;
        secrets::check_new_name(session, &mut ruling, (from, source), (to, target));
        if exchanges {
            secrets::check_new_name(session, &mut ruling, (to, target), (from, source));
        }
        ruling.rights |= target & RATIONED;
        ruling.ration(|| match (source & RATIONED, target & RATIONED) {
            (0, _) => quota::may_edit(session, to),
            (_, 0) => quota::may_remove(session, from),
            _ => quota::may_rename(session, from, to),
        });
        if !ruling.refuses() && !exchanges {
            ruling.refusal = note_rename(session, from, to, source.into(), target.into());
        }
        coverage::note_added(session, &ruling, to, target);
        if !ruling.refuses() && target & (SAVED | KEPT) == SAVED {
            coverage::follow_move(session, inode, to);
        }
        ruling.rights |= (source | target) & (REPORTED | COUNTED);
        ruling.conclude(session, kind::RENAME, (from, Some(to)), ruling.has(REPORTED))
    }
}

checked_once! {
    /// Keeps the count of deletes true across a rename. Returns the refusal, if any.
    fn note_rename(session: &Session, from: Dentry, to: Dentry, source: u64, target: u64) -> u8 {
        let (source, target) = (source as u32, target as u32);
        let Some(inode) = from.inode() else { return refusal::NONE };
        if target & COUNTED == 0 && source & COUNTED != 0 {
            return bulk::rule_on_delete(session, from);
        }
        if target & COUNTED == 0 || is_spare() || inode.kind() != S_IFREG {
            return refusal::NONE;
        }
        if source & COUNTED != 0 {
            bulk::note_moved_aside(session, from, inode);
        }
        match to.inode() {
            Some(replaced) => bulk::note_replacement(inode, replaced),
            None => _ = bulk::note_arrival(session, to, inode, (source & COUNTED == 0).into()),
        }
        refusal::NONE
    }
}
