//! The count of files that a session has changed during one stay in a phase.

use bytemuck::{Pod, Zeroable};

/// All sessions together can have this many charges.
pub const MAX_CHARGES: u32 = 65_536;

/// Under the key `quota` itself, `value` is the signed number of files left. Under the key of a
/// changed file, it is a `Name`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Charge {
    /// The charge belongs to the count with this key.
    pub quota: u64,
    /// This is the number of files left, or a [`Name`].
    pub value: u64,
}

/// Says whether a changed file was there before the stay.
#[derive(Clone, Copy)]
pub enum Name {
    /// The file was there before.
    Old = 1,
    /// The stay made the file.
    New,
}
