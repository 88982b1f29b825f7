//! A cluster and Redis, as far as a trip can tell. Redis does what the allocator's script does.

use std::collections::{BTreeMap, BTreeSet};

use muster_placement::{Growth, KeyThere, Miss, Record, Released, Said};

pub type Key = usize;

#[derive(Default)]
pub struct Region {
    pub ready: u32,
    pub can_grow: bool,
    pub grants: BTreeSet<Key>,
    pub released: BTreeSet<Key>,
}

impl Region {
    pub fn miss(&self) -> Miss {
        Miss { growth: if self.can_grow { Growth::Grows } else { Growth::Capped }, start_up: None }
    }

    pub fn allocate(&mut self, key: Key) -> Said {
        if self.released.contains(&key) {
            Said::Released
        } else if self.grants.contains(&key) || self.ready > 0 {
            self.ready -= u32::from(self.grants.insert(key));
            Said::Granted
        } else {
            Said::Miss(self.miss())
        }
    }

    pub fn find(&self, key: Key) -> KeyThere {
        match (self.grants.contains(&key), self.released.contains(&key)) {
            (true, _) => KeyThere::Allocated,
            (_, true) => KeyThere::Released,
            _ => KeyThere::Nothing,
        }
    }

    pub fn release(&mut self, key: Key) -> Released {
        self.released.extend(self.grants.take(&key));
        if self.released.contains(&key) { Released::Yes } else { Released::UnknownKey }
    }
}

#[derive(Default)]
pub struct Redis {
    /// Each with when it was set.
    pub records: BTreeMap<Key, (Record, u64)>,
    pub snapshot: BTreeMap<Key, (Record, u64)>,
    /// Counts its restarts, each of which ends every connection.
    pub life: u32,
    begun: u64,
}

impl Redis {
    /// `change` is the record to replace, and its replacement.
    pub fn swap(&mut self, key: Key, change: Option<(Record, Record)>, now: u64) -> Record {
        self.begun += 1;
        let held = self.records.entry(key).or_insert((Record::Begun(self.begun), now));
        if let Some((_, new)) = change.filter(|(old, _)| *old == held.0) {
            *held = (new, now);
        }
        held.0.clone()
    }

    pub fn restart(&mut self) {
        (self.records, self.life) = (self.snapshot.clone(), self.life + 1);
    }
}
