//! A few bytes that stand for one label or annotation. State files hold them, so they never change.

use ring::digest::{Context, SHA256};

const KEY_BYTES: usize = 6;
const BYTES: usize = 10;

/// The key's length, 5 bytes of its hash, and 4 of the whole entry's: enough to tell a change, and too few
/// to hold a secret. An author who makes two collide misleads only about their own pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Digest([u8; BYTES]);

impl Digest {
    pub(super) fn of(key: &str, value: &str) -> Self {
        let (mut bytes, mut hash) = ([0; BYTES], Context::new(&SHA256));
        bytes[0] = key.len().try_into().unwrap_or(u8::MAX);
        hash.update(key.as_bytes());
        bytes[1..KEY_BYTES].copy_from_slice(&hash.clone().finish().as_ref()[..KEY_BYTES - 1]);
        hash.update(b"=");
        hash.update(value.as_bytes());
        bytes[KEY_BYTES..].copy_from_slice(&hash.finish().as_ref()[..BYTES - KEY_BYTES]);
        Self(bytes)
    }

    /// The part that does not depend on the value.
    pub(super) fn key(&self) -> &[u8] {
        &self.0[..KEY_BYTES]
    }

    /// A sum stands for a set of entries, in any order.
    pub(super) fn added_to(self, sum: u64) -> u64 {
        let [_, _, last @ ..] = self.0;
        sum.wrapping_add(u64::from_be_bytes(last))
    }
}

pub(super) mod as_base64 {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use super::Digest;

    pub(crate) fn serialize<S: Serializer>(digests: &[Digest], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(Vec::from_iter(digests.iter().flat_map(|digest| digest.0))))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Digest>, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(source)?).map_err(Error::custom)?;
        Ok(bytes.as_chunks().0.iter().copied().map(Digest).collect())
    }
}
