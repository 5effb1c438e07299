//! Finds and corrects one wrong byte in a frame.
//!
//! A payload ends with two sums over the bytes before them. The first tells by how much a byte is
//! off, and the second where it is. The frame's checksum then confirms the correction.

/// The length of the sums.
pub const SUMS: usize = 16;

/// The sum of the bytes, and their sum weighted by position.
pub fn sums(bytes: &[u8]) -> [u8; SUMS] {
    let (mut plain, mut weighted) = (0u64, 0u64);
    for (position, byte) in (0u64..).zip(bytes) {
        plain += u64::from(*byte);
        weighted = weighted.wrapping_add(position * u64::from(*byte));
    }
    (u128::from(weighted) << 64 | u128::from(plain)).to_le_bytes()
}

/// The payload as it was written, if at most one byte of it or of its checksum is wrong.
pub fn corrected(payload: &[u8], is_confirmed: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let (body, stored) = payload.split_last_chunk::<SUMS>()?;
    let actual = sums(body);
    let mut candidate = [body, &actual].concat();
    // Zeros agree with their own sums, and are what a power cut leaves.
    if (actual == *stored && actual != [0; SUMS]) || is_confirmed(&candidate) {
        return Some(candidate);
    }
    let (actual, written) = (u128::from_le_bytes(actual), u128::from_le_bytes(*stored));
    let error = (actual as i64).wrapping_sub(written as i64);
    let weighted_error = ((actual >> 64) as i64).wrapping_sub((written >> 64) as i64);
    let position = usize::try_from(weighted_error.checked_div(error)?).ok()?;
    candidate.copy_from_slice(payload);
    let byte = candidate.get_mut(position)?;
    *byte = byte.wrapping_sub(error as u8);
    is_confirmed(&candidate).then_some(candidate)
}

/// Every value that differs from `bytes` in at most one byte.
pub fn neighbours(bytes: [u8; 4]) -> impl Iterator<Item = [u8; 4]> {
    (0..4).flat_map(move |position| {
        (0..=u8::MAX).map(move |byte| {
            let mut neighbour = bytes;
            neighbour[position] = byte;
            neighbour
        })
    })
}

/// In how many places two byte strings differ.
pub fn distance(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).filter(|(one, other)| one != other).count()
}
