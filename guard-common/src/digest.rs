//! How names and arguments become map keys. Both sides must agree on it bit for bit.
//! It starts from a secret seed, so an agent cannot search for a collision.

/// Names that agree in their length and in this many bytes are one name to the file guard.
pub const BLOCK_BYTES: usize = 64;

/// Some bytes, padded with zeros.
pub type Block = [u64; BLOCK_BYTES / 8];

/// Returns the digest's state after one more word.
#[inline(always)]
pub const fn mix(state: u64, word: u64) -> u64 {
    let state = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let state = (state ^ (state >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    state ^ (state >> 29)
}

/// Returns the digest's state after one more block.
#[inline(always)]
pub fn absorb(state: u64, block: &Block) -> u64 {
    block.iter().fold(state, |state, word| mix(state, *word))
}

/// Returns the key of the mark for `name`, from that of its folder. Every open takes one for each
/// marked folder above the file, so the zeros after a short name are left out.
#[inline(always)]
pub fn mark_key(folder: u64, name: &Block, tagged_length: u64) -> u64 {
    let [first, second, rest @ ..] = name;
    let mut state = mix(mix(folder, *first), *second);
    if rest[0] != 0 {
        state = rest.iter().fold(state, |state, word| mix(state, *word));
    }
    mix(state, tagged_length)
}

/// What a key stands for. It is mixed in beside a length or a number.
pub mod tag {
    /// The key stands for a whole name in a folder.
    pub const NAME: u64 = 0;
    /// The key stands for the beginning of a name.
    pub const PREFIX: u64 = 1 << 32;
    /// The key stands for the root of one filesystem.
    pub const DEVICE: u64 = 2 << 32;
    /// The key stands for every filesystem of one type.
    pub const FILESYSTEM_TYPE: u64 = 3 << 32;
    /// The key stands for a name pattern.
    pub const PATTERN: u64 = 4 << 32;
    /// The key stands for a tool's right to read a store of secrets.
    pub const READER: u64 = 5 << 32;
    /// The key stands for a version of a file that holds no secret.
    pub const PLAIN: u64 = 6 << 32;
}
