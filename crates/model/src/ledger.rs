//! What each keyed grant added to a server, so that a release can take back exactly that.
//!
//! It is an annotation apart from the receipts, because a replica that knows only those rewrites
//! them and would drop any other word. It is `v1`, and then words in hexadecimal:
//!
//! - `g<key>:<changes>:<marks>`: one grant, oldest first. Both lists are separated by commas.
//! - `o<key>.<mark>`: this grant took the server when it was Ready, and left the
//!   `agones.dev/last-allocated` that has this mark.
//! - `r<key>.<request>`: a key that was released.

use std::{fmt, sync::Arc};

use crate::{KeyHash, KeyReceipt, Receipts};

/// Stands for a list's value, a label or an annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark(u64);

impl Mark {
    /// 48 bits of FNV-1a, with the byte 255 after each part. It is stored, so it may not change.
    pub fn of(parts: &[&str]) -> Self {
        let bytes = parts.iter().flat_map(|part| part.bytes().chain([255]));
        let hash = bytes.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        Self(hash >> 16)
    }

    pub fn of_value(list: &str, value: &str) -> Self {
        Self::of(&["list", list, value])
    }

    pub fn bits(self) -> u64 {
        self.0
    }
}

/// What one grant added.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Added {
    /// What it really did to each of its counters, in the order of their names.
    pub changes: Vec<i64>,
    /// What is there because of this grant.
    pub marks: Vec<Mark>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    pub grants: Vec<(KeyHash, Arc<Added>)>,
    pub opened: Option<(KeyHash, Mark)>,
    pub released: Vec<KeyReceipt>,
}

impl Ledger {
    pub const ANNOTATION: &str = "muster.dev/grants";
    /// Changes and marks in all. Past it the oldest grants are forgotten.
    const MAX_NUMBERS: usize = 4096;

    /// Reads the words that it knows, as [`Receipts::parse`] does.
    pub fn parse(text: &str) -> Self {
        let words = |tag| text.split(' ').filter_map(move |word: &str| word.strip_prefix(tag));
        let released = words('r').filter_map(hex_pair).filter_map(|(hash, fingerprint)| {
            Some(KeyReceipt { hash, fingerprint: fingerprint.try_into().ok()? })
        });
        Self {
            grants: words('g').filter_map(grant).collect(),
            opened: words('o').find_map(hex_pair).map(|(key, mark)| (key, Mark(mark))),
            released: released.collect(),
        }
    }

    pub fn added_by(&self, key: KeyHash) -> Option<&Arc<Added>> {
        self.grants.iter().find(|(known, _)| *known == key).map(|(_, added)| added)
    }

    pub fn add_grant(&mut self, key: KeyHash, added: Added) {
        self.grants.retain(|(known, _)| *known != key);
        self.grants.push((key, Arc::new(added)));
        while self.grants.len() > Receipts::MAX_KEYS || self.numbers() > Self::MAX_NUMBERS {
            self.grants.remove(0);
        }
    }

    pub fn add_release(&mut self, key: KeyReceipt) {
        self.grants.retain(|(known, _)| *known != key.hash);
        self.opened.take_if(|(opener, _)| *opener == key.hash);
        self.released.drain(..self.released.len().saturating_sub(Receipts::MAX_KEYS - 1));
        self.released.push(key);
    }

    /// No less than the size of the annotation.
    pub(crate) fn size_bound(&self) -> usize {
        let words = self.grants.len() + self.released.len() + 2;
        Self::ANNOTATION.len() + 39 * words + 17 * self.numbers()
    }

    fn numbers(&self) -> usize {
        self.grants.iter().map(|(_, added)| added.changes.len() + added.marks.len()).sum()
    }
}

pub(crate) fn hex_pair(word: &str) -> Option<(u128, u64)> {
    let (left, right) = word.split_once('.')?;
    Some((u128::from_str_radix(left, 16).ok()?, u64::from_str_radix(right, 16).ok()?))
}

fn grant(word: &str) -> Option<(KeyHash, Arc<Added>)> {
    fn numbers<T>(text: &str, read: fn(u64) -> T) -> Option<Vec<T>> {
        text.split_terminator(',').map(|n| u64::from_str_radix(n, 16).ok().map(read)).collect()
    }
    let (key, rest) = word.split_once(':')?;
    let (changes, marks) = rest.split_once(':')?;
    let added =
        Added { changes: numbers(changes, u64::cast_signed)?, marks: numbers(marks, Mark)? };
    Some((u128::from_str_radix(key, 16).ok()?, Arc::new(added)))
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list(f: &mut fmt::Formatter<'_>, numbers: impl Iterator<Item = u64>) -> fmt::Result {
            f.write_str(":")?;
            let comma = |position| if position == 0 { "" } else { "," };
            numbers.enumerate().try_for_each(|(n, number)| write!(f, "{}{number:x}", comma(n)))
        }
        f.write_str("v1")?;
        for (key, added) in &self.grants {
            write!(f, " g{key:x}")?;
            list(f, added.changes.iter().map(|change| change.cast_unsigned()))?;
            list(f, added.marks.iter().map(|mark| mark.0))?;
        }
        if let Some((key, mark)) = self.opened {
            write!(f, " o{key:x}.{:x}", mark.0)?;
        }
        self.released.iter().try_for_each(|key| write!(f, " r{:x}.{:x}", key.hash, key.fingerprint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_stable_and_damaged_words_are_dropped() {
        let stored = "v1 gab:2,ffffffffffffffff:8dff02e8635b gcd:: oab.7 ref.5";
        let ledger = Ledger::parse(&format!("{stored} g1:z: é r."));
        let marks = vec![Mark::of(&["list", "players", "ann"])];
        assert_eq!(**ledger.added_by(0xab).unwrap(), Added { changes: vec![2, -1], marks });
        assert_eq!(ledger.to_string(), stored);
    }

    #[test]
    fn it_stays_small_by_forgetting_the_oldest_grants() {
        let mut ledger = Ledger::default();
        for n in 0..300 {
            let key = (1 << 95) + n;
            ledger.add_grant(key, Added { changes: vec![-1; 100], marks: Vec::new() });
            ledger.add_release(KeyReceipt { hash: key + 1000, fingerprint: u32::MAX });
        }
        assert_eq!((ledger.grants.len(), ledger.released.len()), (40, 256));
        assert!(ledger.added_by((1 << 95) + 299).is_some());
        assert!(Ledger::ANNOTATION.len() + ledger.to_string().len() <= ledger.size_bound());
    }
}
