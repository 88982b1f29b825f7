//! Which cluster each recent key went to, so that its retry goes there first even if an earlier
//! cluster has room by then.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use muster_model::Text;
use parking_lot::Mutex;

const MOST: usize = 16_384;

#[derive(Default)]
pub(super) struct Trails(Mutex<IndexMap<u64, Trail, RandomState>>);

#[derive(Clone)]
pub(super) struct Trail {
    pub cluster: Text,
    /// False when the cluster was asked and its answer is not known.
    pub granted: bool,
}

impl Trails {
    pub fn get(&self, key: u64) -> Option<Trail> {
        self.0.lock().get(&key).cloned()
    }

    pub fn set(&self, key: u64, trail: Option<Trail>) {
        let mut trails = self.0.lock();
        if trails.len() >= MOST {
            trails.drain(..MOST / 8);
        }
        match trail {
            Some(trail) => trails.insert(key, trail),
            None => trails.shift_remove(&key),
        };
    }
}
