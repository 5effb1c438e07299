//! Where the running kernel keeps the fields that the programs read. rustc emits no CO-RE
//! relocations, so the controller looks each up in BTF.

macro_rules! fields {
    ($($name:ident = $source:literal,)*) => {
        /// Names a field of a kernel struct, and is its index in [`Offsets`].
        #[derive(Clone, Copy)]
        pub enum Field { $(#[doc = concat!("The kernel calls it `", $source, "`.")] $name),* }

        /// For each field, `struct.member.member`; `|` separates the spellings of different kernels.
        pub const SOURCES: &[&str] = &[$($source),*];
    };
}

fields! {
    TaskFlags = "task_struct.flags",
    TaskTid = "task_struct.pid",
    TaskTgid = "task_struct.tgid",
    TaskPid = "task_struct.thread_pid",
    TaskLeader = "task_struct.group_leader",
    TaskParent = "task_struct.real_parent",
    TaskCred = "task_struct.cred",
    TaskRealCred = "task_struct.real_cred",
    TaskFs = "task_struct.fs",
    TaskFiles = "task_struct.files",
    TaskMemory = "task_struct.mm",
    TaskSignal = "task_struct.signal",
    TaskCgroups = "task_struct.cgroups",
    TaskExitCode = "task_struct.exit_code",
    SignalLive = "signal_struct.live",
    PidLevel = "pid.level",
    PidNumbers = "pid.numbers",
    SetCgroup = "css_set.dfl_cgrp",
    CgroupLevel = "cgroup.level",
    CgroupParent = "cgroup.self.parent",
    CgroupNode = "cgroup.kn",
    NodeId = "kernfs_node.id",
    MemoryArgStart = "mm_struct.arg_start",
    MemoryArgEnd = "mm_struct.arg_end",
    MemoryProgram = "mm_struct.exe_file",
    FsCwd = "fs_struct.pwd.dentry",
    FilesTable = "files_struct.fdt",
    TableFiles = "fdtable.fd",
    ProgramFile = "linux_binprm.file",
    FileMode = "file.f_mode",
    FileFlags = "file.f_flags",
    FileInode = "file.f_inode",
    FileDentry = "file.f_path.dentry",
    FileMount = "file.f_path.mnt",
    PathDentry = "path.dentry",
    MountPublic = "mount.mnt",
    MountNamespace = "mount.mnt_ns",
    DentryParent = "dentry.d_parent",
    DentryNameLength = "dentry.d_name.len",
    DentryName = "dentry.d_name.name",
    DentryInode = "dentry.d_inode",
    DentrySuper = "dentry.d_sb",
    InodeMode = "inode.i_mode",
    InodeNumber = "inode.i_ino",
    InodeLinks = "inode.i_nlink",
    InodeSize = "inode.i_size",
    InodeSuper = "inode.i_sb",
    InodeSeconds = "inode.i_mtime_sec|inode.__i_mtime.tv_sec|inode.i_mtime.tv_sec",
    InodeNanoseconds = "inode.i_mtime_nsec|inode.__i_mtime.tv_nsec|inode.i_mtime.tv_nsec",
    SuperDevice = "super_block.s_dev",
    SuperMagic = "super_block.s_magic",
    SuperFlags = "super_block.s_flags",
    SuperRoot = "super_block.s_root",
    RegisterBx = "pt_regs.bx",
    RegisterCx = "pt_regs.cx",
    RegisterDx = "pt_regs.dx",
    RegisterSi = "pt_regs.si",
    RegisterDi = "pt_regs.di",
    RegisterR10 = "pt_regs.r10",
}

/// The byte offset of each field.
pub type Offsets = [u32; SOURCES.len()];
