//! Digests of content, in the forms in which they are stored.

use sha2::digest::Output;
use sha2::{Digest, Sha256};

/// Each part is hashed with its length, so that no two lists share a digest.
fn hash(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Output<Sha256> {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize()
}

/// Returns a short digest of a list of byte strings.
pub fn fingerprint(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    format!("{:.32x}", hash(parts))
}

/// Returns the digest with which a person pins the contents of files.
pub fn digest<'a>(contents: impl Iterator<Item = &'a [u8]>) -> String {
    format!("sha256:{:x}", hash(contents))
}
