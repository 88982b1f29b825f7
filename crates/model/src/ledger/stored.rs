//! The ledger as an annotation: `v2`, a space, and [`Stored`] in postcard's format, in base64.
//!
//! Every write carries it whole, so it is kept small: a seat with a key takes about 40 characters.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use serde::{Deserialize, Serialize};

use super::{Added, Format, KeyReceipt, KeyedGrant, Ledger};
use crate::Mark;

/// The order and the types of these fields are the format.
#[derive(Serialize, Deserialize)]
struct Stored {
    grants: Vec<StoredGrant>,
    released: Vec<StoredKey>,
    annotations: Vec<StoredMark>,
    counts: Vec<i64>,
    unused: Option<StoredMark>,
}

#[derive(Serialize, Deserialize)]
struct StoredGrant {
    key: StoredKey,
    /// Milliseconds since the grant before it, or since 1970.
    later_by: i64,
    changes: Vec<i64>,
    marks: Vec<StoredMark>,
    format: Format,
    /// 1 if its count is in doubt, plus 2 if it may have ended, plus 4 if it needs an acknowledgement.
    doubts: u8,
}

/// The hash and then the fingerprint, with the most significant byte first.
type StoredKey = [u8; 16];
type StoredMark = [u8; Mark::BYTES];

fn store_key(key: &KeyReceipt) -> StoredKey {
    (key.hash << 32 | u128::from(key.fingerprint)).to_be_bytes()
}

fn read_key(bytes: StoredKey) -> KeyReceipt {
    let bits = u128::from_be_bytes(bytes);
    KeyReceipt { hash: bits >> 32, fingerprint: bits as u32 }
}

impl Ledger {
    /// `None` if it is damaged. A hand-edited annotation must not take a server out of use.
    pub fn parse(text: &str) -> Option<Self> {
        let bytes = BASE64_STANDARD_NO_PAD.decode(text.strip_prefix("v2 ")?).ok()?;
        let stored: Stored = postcard::from_bytes(&bytes).ok()?;
        let mut time = 0_i64;
        let grant = |StoredGrant { key, later_by, changes, marks, format, doubts }| {
            time = time.wrapping_add(later_by);
            let added = Added::new(changes, marks.into_iter().map(Mark::from_bytes));
            let (is_count_in_doubt, may_have_ended) = (doubts & 1 > 0, doubts & 2 > 0);
            let key = read_key(key);
            KeyedGrant {
                key,
                time,
                added,
                format,
                is_count_in_doubt,
                may_have_ended,
                needs_acknowledgement: doubts & 4 > 0,
            }
        };
        let mut grants = Vec::from_iter(stored.grants.into_iter().map(grant));
        grants.shrink_to_fit();
        Some(Self {
            grants,
            released: stored.released.into_iter().map(read_key).collect(),
            annotations: stored.annotations.into_iter().map(Mark::from_bytes).collect(),
            counts: stored.counts,
            unused: stored.unused.map(Mark::from_bytes),
        })
    }

    /// No less than the size of the annotation.
    pub fn size_bound(&self) -> usize {
        let grants: usize = self.grants.iter().map(|grant| grant.size_bound()).sum();
        let rest = 22 * self.released.len() + 8 * self.annotations.len() + 14 * self.counts.len();
        Self::ANNOTATION.len() + 48 + grants + rest
    }
}

impl KeyedGrant {
    pub(super) fn size_bound(&self) -> usize {
        let number = |n: i64| 2 + (n.unsigned_abs() | 1).ilog2() as usize / 5;
        let changes: usize = self.added.changes().map(number).sum();
        36 + changes + 8 * self.added.marks().len()
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut time = 0_i64;
        let grant = |grant: &KeyedGrant| StoredGrant {
            key: store_key(&grant.key),
            later_by: grant.time.wrapping_sub(std::mem::replace(&mut time, grant.time)),
            changes: grant.added.changes().collect(),
            marks: grant.added.marks().map(Mark::to_bytes).collect(),
            format: grant.format,
            doubts: u8::from(grant.is_count_in_doubt)
                | u8::from(grant.may_have_ended) << 1
                | u8::from(grant.needs_acknowledgement) << 2,
        };
        let stored = Stored {
            grants: self.grants.iter().map(grant).collect(),
            released: self.released.iter().map(store_key).collect(),
            annotations: self.annotations.iter().copied().map(Mark::to_bytes).collect(),
            counts: self.counts.clone(),
            unused: self.unused.map(Mark::to_bytes),
        };
        let bytes = postcard::to_allocvec(&stored).map_err(|_| fmt::Error)?;
        write!(f, "v2 {}", BASE64_STANDARD_NO_PAD.encode(bytes))
    }
}
