//! What comes back beside content and mode.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use guard_protocol::event::FileOperation;
use rustix::fs::{XattrFlags, getxattr, removexattr, setxattr};

use super::world::{World, way_back};

const ACL: &str = "system.posix_acl_access";
const DEFAULT_ACL: &str = "system.posix_acl_default";

/// `u::rwx,u:77:r,g::r,m::r,o::-`, as the kernel stores it.
fn acl() -> Vec<u8> {
    let mut bytes = 2u32.to_le_bytes().to_vec();
    for (tag, rights, id) in [(1, 7, !0), (2, 4, 77u32), (4, 4, !0), (16, 4, !0), (32, 0, !0)] {
        bytes.extend([tag, 0, rights, 0]);
        bytes.extend(id.to_le_bytes());
    }
    bytes
}

fn attribute(path: &Path, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 100];
    getxattr(path, name, &mut value[..]).ok().map(|length| value[..length].to_vec())
}

#[test]
fn groups_acls_and_extended_attributes_come_back() {
    let mut world = World::with(&["folder/deleted", "stripped"]);
    if rustix::process::geteuid().is_root() {
        world.owner.groups.push(4343);
    }
    let group = world.owner.groups.last().copied().unwrap_or(world.owner.gid);
    let paths = ["folder", "folder/deleted", "stripped"].map(|name| world.path(name));
    for path in &paths {
        std::os::unix::fs::chown(path, None, Some(group)).unwrap();
        setxattr(path, "user.origin", b"camera", XattrFlags::empty()).unwrap();
        setxattr(path, ACL, &acl(), XattrFlags::empty()).unwrap();
    }
    setxattr(&paths[0], DEFAULT_ACL, &acl(), XattrFlags::empty()).unwrap();
    let state = || {
        paths.each_ref().map(|path| {
            let values =
                ["user.origin", "user.new", ACL, DEFAULT_ACL].map(|name| attribute(path, name));
            (path.metadata().ok().map(|about| (about.gid(), about.mode())), values)
        })
    };
    let start = state();
    let agent = world.start();
    agent.remove("folder");
    agent.exec("setfattr").act(FileOperation::Attributes, "stripped", |path| {
        removexattr(path, "user.origin")?;
        Ok(setxattr(path, "user.new", b"x", XattrFlags::empty())?)
    });
    agent.finish();
    let spoilt = state();
    assert_eq!(world.listed("stripped"), ["changed stripped (group or attributes) setfattr"]);
    let printed = world.undo("");
    assert_eq!(state(), start);
    assert!(world.undo("").contains("Nothing to undo"));
    world.undo(way_back(&printed));
    assert_eq!(state(), spoilt);
}

#[test]
fn a_sparse_file_stays_sparse() {
    let world = World::with(&["disk.img"]);
    let file = File::options().write(true).open(world.path("disk.img")).unwrap();
    file.write_all_at(b"middle", 3_000_000).unwrap();
    file.set_len(8 << 20).unwrap();
    let start = world.picture();
    let agent = world.start();
    agent.remove("disk.img");
    agent.finish();
    world.undo("");
    assert!(world.picture() == start);
    assert!(world.path("disk.img").metadata().unwrap().blocks() * 512 < 1 << 20);
}

#[test]
fn a_write_through_an_old_hard_link_is_taken_back_under_every_name() {
    let world = World::with(&["a"]);
    for name in ["../elsewhere", "b", "0-deleted"] {
        world.as_owner(|| fs::hard_link(world.path("a"), world.path(name))).unwrap();
    }
    let agent = world.start();
    agent.write("a", "spoilt");
    agent.chmod("a", 0o400);
    agent.remove("0-deleted");
    agent.finish();
    let printed = world.undo("");
    for name in ["a", "b", "0-deleted", "../elsewhere"] {
        assert_eq!(world.read(name), "a\n", "{name}");
    }
    assert_eq!(world.path("a").metadata().unwrap().nlink(), 4);
    world.undo(way_back(&printed));
    assert_eq!(world.read("../elsewhere"), "spoilt");
}

#[test]
fn a_program_that_has_a_restored_file_open_is_named() {
    let world = World::with(&["data.db"]);
    let agent = world.start();
    agent.write("data.db", "");
    agent.finish();
    let mut cat = Command::new("cat");
    cat.stdin(Stdio::piped()).stdout(File::open(world.path("data.db")).unwrap());
    let mut cat = cat.uid(world.owner.uid).gid(world.owner.gid).spawn().unwrap();
    let printed = world.undo("");
    cat.wait().unwrap();
    assert!(printed.contains(&format!("cat (pid {}) had data.db open", cat.id())), "{printed}");
}
