//! What grants did to a server during its match: which keys it holds, and what each one added, so
//! that a retry finds it and a release takes back exactly that.

mod added;
mod stored;
#[cfg(test)]
mod tests;
mod v1;

use std::collections::BTreeSet;

pub use added::Added;
pub(crate) use v1::read_v1;

use crate::{Mark, Meta, Server, Status};

/// 96 bits of the hash of a namespace and an idempotency key.
pub type KeyHash = u128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[repr(Rust, packed(4))]
pub struct KeyReceipt {
    pub hash: KeyHash,
    /// Tells a retry from another request that reuses the key.
    pub fingerprint: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// Oldest first.
    pub grants: Vec<KeyedGrant>,
    pub released: Vec<KeyReceipt>,
    /// The annotations that grants set, each with its value. The next match does not get them.
    pub annotations: Vec<Mark>,
    /// The server's counts as muster left them, in the order of their names.
    counts: Vec<i64>,
    /// The mark of its counters and lists, while only these grants have used it since it was Ready.
    unused: Option<Mark>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeyedGrant {
    pub key: KeyReceipt,
    /// In milliseconds since 1970. It also tells two grants of one key on one server apart.
    pub time: i64,
    pub added: Added,
    pub format: Format,
    /// Whether a counter that it raised has been lowered since, perhaps on its behalf.
    pub is_count_in_doubt: bool,
    /// Whether someone else has allocated the server since, perhaps for another match.
    pub may_have_ended: bool,
    /// Whether no replica may tell of it before the game has acknowledged it.
    pub needs_acknowledgement: bool,
}

impl KeyedGrant {
    pub fn is_of(&self, key: KeyHash) -> bool {
        key == { self.key.hash }
    }

    fn is_old(&self, now: i64) -> bool {
        now.saturating_sub(self.time) >= Ledger::KEY_LIFE_MILLIS
    }

    pub fn age(&self, now: jiff::Timestamp) -> std::time::Duration {
        let millis = now.as_millisecond().saturating_sub(self.time);
        std::time::Duration::from_millis(millis.try_into().unwrap_or(0))
    }
}

impl Server {
    /// Says of a grant whether it added list values, and all of them are gone.
    pub fn has_left(&self) -> impl Fn(&KeyedGrant) -> bool + use<> {
        let Meta { labels, annotations, .. } = &self.meta;
        let others = [("label", labels), ("annotation", annotations)].into_iter();
        let others =
            others.flat_map(|(kind, all)| all.keys().map(move |key| Mark::of(&[kind, key])));
        let (others, values) =
            (BTreeSet::from_iter(others), BTreeSet::from_iter(value_marks(&self.status)));
        let has_lists = !self.status.lists.is_empty();
        move |grant| {
            let mut added = grant.added.marks().filter(|mark| !others.contains(mark)).peekable();
            has_lists && added.peek().is_some() && !added.any(|mark| values.contains(&mark))
        }
    }
}

/// How a grant was first stored.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Format {
    Current,
    /// Its changes are to the counters of its request. Its caller may have been told of it even if
    /// the key has another grant.
    V1,
    /// Nothing says what it added.
    KeyOnly,
}

impl Ledger {
    pub const ANNOTATION: &str = "muster.dev/keys";
    /// Older servers have this in its place.
    pub const V1_ANNOTATION: &str = "muster.dev/grants";

    /// Two minutes, and a margin for the replicas' clocks.
    const KEY_LIFE_MILLIS: i64 = 130_000;
    /// So many of the newest keys are kept whatever their age, and so many releases.
    const KEPT: usize = 256;
    /// Half of what Kubernetes allows all of a server's annotations.
    const MAX_BYTES: usize = Meta::MAX_ANNOTATION_BYTES / 2;

    /// Agones' sidecar drops its WebSocket, which is the Unreal SDK's only watch, for a larger server.
    const MOST_FOR_SIDECAR: usize = 64 << 10;
    /// For the rest of the server, and for what its game adds.
    const SIDECAR_MARGIN: usize = 4 << 10;

    /// For a server that is about to be taken from Ready.
    pub fn unused(status: &Status) -> Self {
        Self { unused: Some(tallies_mark(status)), ..Self::default() }
    }

    pub fn grant_of(&self, key: KeyHash) -> Option<&KeyedGrant> {
        self.grants.iter().rfind(|grant| grant.is_of(key))
    }

    /// Whether all who were granted the server since it was Ready have been taken back, and nobody
    /// else has changed its counters or lists.
    pub fn is_unused(&self) -> bool {
        self.unused.is_some() && self.grants.is_empty()
    }

    /// Someone who is not in the ledger has been granted the server.
    pub fn note_use(&mut self) {
        self.unused = None;
    }

    /// Takes in what games and other allocators have done since muster's last write.
    pub(crate) fn note_others(&mut self, status: &Status, has_allocated: bool) {
        if has_allocated {
            self.grants.iter_mut().for_each(|grant| grant.may_have_ended = true);
        }
        self.unused.take_if(|mark| has_allocated || *mark != tallies_mark(status));
        self.note_counts(status);
    }

    /// A count that has fallen may have done so for any grant that raised it.
    pub fn note_counts(&mut self, status: &Status) {
        let counts = counts(status);
        let has_fallen = |n: usize| counts.len() != self.counts.len() || counts[n] < self.counts[n];
        if (0..counts.len()).any(has_fallen) {
            for grant in self.grants.iter_mut().filter(|grant| !grant.is_count_in_doubt) {
                let raised = grant.added.changes().enumerate().filter(|(_, by)| *by > 0);
                grant.is_count_in_doubt = { raised }
                    .any(|(n, _)| grant.format == Format::V1 || n >= counts.len() || has_fallen(n));
            }
        }
        self.counts = counts;
    }

    /// Records the counters and lists as muster is about to leave them.
    pub fn note_own(&mut self, status: &Status) {
        self.counts = counts(status);
        self.unused = self.unused.map(|_| tallies_mark(status));
    }

    pub fn add_release(&mut self, key: KeyReceipt) {
        self.released.drain(..self.released.len().saturating_sub(Self::KEPT - 1));
        self.released.push(key);
    }

    pub fn add_grant(&mut self, grant: KeyedGrant) {
        self.grants.retain(|known| !known.is_of(grant.key.hash));
        self.grants.push(grant);
    }

    /// Drops old keys at `now`, for a server that has `other_bytes` besides. Returns how many.
    ///
    /// One whose player has left goes when there are many. One whose player is still listed goes only
    /// if the server would be too large with it.
    pub fn make_way(&mut self, status: &Status, other_bytes: usize, now: i64) -> usize {
        let room = match Self::MOST_FOR_SIDECAR.checked_sub(other_bytes) {
            Some(room) => room.saturating_sub(Self::SIDECAR_MARGIN),
            None => Self::MAX_BYTES,
        };
        let (before, mut size) = (self.grants.len(), self.size_bound());
        let mut excess = before.saturating_sub(Self::KEPT);
        if (excess == 0 && size <= room) || !self.grants.iter().any(|grant| grant.is_old(now)) {
            return 0;
        }
        let listed = BTreeSet::from_iter(value_marks(status));
        for spares_players in [true, false] {
            self.grants.retain(|grant| {
                let goes = (size > room || (spares_players && excess > 0))
                    && grant.is_old(now)
                    && !(spares_players && grant.added.marks().any(|mark| listed.contains(&mark)));
                if goes {
                    (size, excess) = (size - grant.size_bound(), excess.saturating_sub(1));
                }
                !goes
            });
        }
        self.unused.take_if(|_| self.grants.len() < before);
        before - self.grants.len()
    }

    /// Whether one more key can be stored beside `other_bytes` of annotations, at `now`.
    pub(crate) fn has_room(&self, other_bytes: usize, now: i64) -> bool {
        let limit = Self::MAX_BYTES.min(Meta::MAX_ANNOTATION_BYTES.saturating_sub(other_bytes));
        let size = self.size_bound();
        if size <= Self::MAX_BYTES {
            return size <= limit;
        }
        let spare = self.grants.iter().filter(|grant| grant.is_old(now));
        size - spare.map(KeyedGrant::size_bound).sum::<usize>() <= limit
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.grants.is_empty() && self.released.is_empty() && self.annotations.is_empty()
    }
}

fn value_marks(status: &Status) -> impl Iterator<Item = Mark> {
    let lists = status.lists.iter();
    lists.flat_map(|(key, list)| list.values.iter().map(move |value| Mark::of_value(key, value)))
}

fn counts(status: &Status) -> Vec<i64> {
    status.counters.values().map(|counter| counter.count).collect()
}

/// It is stored, so it may not change.
fn tallies_mark(status: &Status) -> Mark {
    let lists = status.lists.values().map(crate::List::counter);
    let tallies = status.counters.values().copied().chain(lists);
    let sizes = String::from_iter(tallies.map(|one| format!("{}/{} ", one.count, one.capacity)));
    let values = value_marks(status).fold(0, |sum: u64, mark| sum.wrapping_add(mark.0));
    Mark::of(&[&sizes, &values.to_string()])
}
