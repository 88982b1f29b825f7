//! What allocation writes leave on a server, so that they can be recognised later.
//!
//! The annotation is `v1` and then words in hexadecimal, oldest first:
//!
//! - `w<replica>.<sequence>`: the latest write by one allocator process. A process has one write
//!   in flight per server and only ever replaces its own word, so others cannot evict it by volume.
//! - `k<key hash>.<request fingerprint>`: an idempotency key that was granted this server.

use std::{fmt, sync::Arc};

use crate::{Ledger, ledger::hex_pair};

/// Random, and new each time an allocator starts.
pub type ReplicaId = u64;

/// 96 bits of the hash of a namespace and an idempotency key.
pub type KeyHash = u128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriteReceipt {
    pub replica: ReplicaId,
    pub sequence: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyReceipt {
    pub hash: KeyHash,
    /// Tells a retry from another request that reuses the key.
    pub fingerprint: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Receipts {
    writes: Vec<WriteReceipt>,
    keys: Arc<[KeyReceipt]>,
    /// It has an annotation of its own.
    pub ledger: Option<Arc<Ledger>>,
}

impl Receipts {
    pub const ANNOTATION: &str = "muster.dev/receipts";
    pub const MAX_WRITERS: usize = 64;
    pub const MAX_KEYS: usize = 256;

    /// Reads the words that it knows; a hand-edited annotation must not take a server out of use.
    pub fn parse(text: &str) -> Self {
        let words = |tag| text.split(' ').filter_map(move |word: &str| word.strip_prefix(tag));
        let pairs = |tag| words(tag).filter_map(hex_pair);
        let writes = pairs('w').filter_map(|(replica, sequence)| {
            Some(WriteReceipt { replica: replica.try_into().ok()?, sequence })
        });
        let keys = pairs('k').filter_map(|(hash, fingerprint)| {
            Some(KeyReceipt { hash, fingerprint: fingerprint.try_into().ok()? })
        });
        Self { writes: writes.collect(), keys: keys.collect(), ledger: None }
    }

    pub fn writes(&self) -> &[WriteReceipt] {
        &self.writes
    }

    pub fn keys(&self) -> &[KeyReceipt] {
        &self.keys
    }

    pub fn key(&self, hash: KeyHash) -> Option<KeyReceipt> {
        self.keys.iter().find(|key| key.hash == hash).copied()
    }

    pub fn add_write(&mut self, write: WriteReceipt) {
        self.writes.retain(|known| known.replica != write.replica);
        self.writes.drain(..self.writes.len().saturating_sub(Self::MAX_WRITERS - 1));
        self.writes.push(write);
    }

    /// Whether `write` was committed; `None` if so many processes wrote since that it cannot be told.
    pub fn landed(&self, write: WriteReceipt) -> Option<bool> {
        match self.writes.iter().find(|known| known.replica == write.replica) {
            Some(known) => Some(*known == write),
            None => (self.writes.len() < Self::MAX_WRITERS).then_some(false),
        }
    }

    /// Returns how many old keys made way.
    pub fn add_key(&mut self, key: KeyReceipt) -> usize {
        let evicted = self.keys.len().saturating_sub(Self::MAX_KEYS - 1);
        self.keys = self.keys.iter().skip(evicted).copied().chain([key]).collect();
        evicted
    }

    /// The ledger stays, since it also lists the keys that were released.
    pub fn end_keys(&mut self) {
        self.keys = Arc::default();
    }

    pub fn clear_keys(&mut self) {
        self.keys = Arc::default();
        self.ledger = None;
    }

    pub fn release_key(&mut self, key: KeyReceipt) {
        self.keys = self.keys.iter().copied().filter(|known| known.hash != key.hash).collect();
        self.ledger_mut().add_release(key);
    }

    pub fn released(&self) -> &[KeyReceipt] {
        self.ledger.as_ref().map_or(&[], |ledger| &ledger.released)
    }

    pub fn ledger_mut(&mut self) -> &mut Ledger {
        Arc::make_mut(self.ledger.get_or_insert_default())
    }

    /// No less than the size of both annotations once one more write is recorded.
    pub fn size_bound(&self) -> usize {
        let ledger = self.ledger.as_deref().map_or(0, Ledger::size_bound);
        Self::ANNOTATION.len() + 35 * (self.writes.len() + self.keys.len() + 2) + ledger
    }
}

impl fmt::Display for Receipts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("v1")?;
        for write in &self.writes {
            write!(f, " w{:x}.{:x}", write.replica, write.sequence)?;
        }
        self.keys.iter().try_for_each(|key| write!(f, " k{:x}.{:x}", key.hash, key.fingerprint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(replica: u64, sequence: u64) -> WriteReceipt {
        WriteReceipt { replica, sequence }
    }

    #[test]
    fn the_stored_form_is_stable() {
        let stored = "v1 wff.1 w10.2a kabc.5";
        let receipts = Receipts::parse(stored);
        assert_eq!(receipts.writes(), [write(255, 1), write(16, 42)]);
        assert_eq!(receipts.key(0xabc), Some(KeyReceipt { hash: 0xabc, fingerprint: 5 }));
        assert_eq!(receipts.to_string(), stored);
    }

    #[test]
    fn damaged_words_are_dropped_and_the_rest_kept() {
        assert_eq!(Receipts::parse("v1 wzz.1 é w1.2 k.").to_string(), "v1 w1.2");
    }

    #[test]
    fn a_busy_replica_cannot_evict_anothers_receipt() {
        let mut receipts = Receipts::default();
        receipts.add_write(write(1, 1));
        (0..10_000).for_each(|n| receipts.add_write(write(2, n)));
        assert_eq!(receipts.landed(write(1, 1)), Some(true));
        assert_eq!(receipts.landed(write(1, 2)), Some(false));
        assert_eq!(receipts.landed(write(3, 1)), Some(false));
    }

    #[test]
    fn an_evicted_receipt_is_unknown_and_not_absent() {
        let mut receipts = Receipts::default();
        (0..=64).for_each(|replica| receipts.add_write(write(replica, 1)));
        assert_eq!(receipts.landed(write(0, 1)), None);
    }

    #[test]
    fn the_newest_256_keys_are_kept_within_the_size_bound() {
        let mut receipts = Receipts::default();
        let key = |n: u128| KeyReceipt { hash: (1 << 95) + n, fingerprint: u32::MAX };
        let evicted: usize = (0..300).map(|n| receipts.add_key(key(n))).sum();
        assert_eq!((evicted, receipts.keys()[0]), (44, key(44)));
        let bound = receipts.size_bound();
        receipts.add_write(write(u64::MAX, u64::MAX));
        assert!(Receipts::ANNOTATION.len() + receipts.to_string().len() <= bound);
    }
}
