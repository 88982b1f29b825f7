//! Which cluster each recent key went to, so that its retry goes there first even if an earlier
//! cluster has room by then.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use muster_model::Text;
use parking_lot::Mutex;

const MOST: usize = 16_384;

#[derive(Default)]
pub(super) struct KeyRoutes(Mutex<IndexMap<u64, KeyRoute, RandomState>>);

#[derive(Clone, PartialEq)]
pub(super) enum KeyRoute {
    /// The cluster's answer is not known.
    Asked(Text),
    Granted(Text),
}

impl KeyRoute {
    pub fn cluster(&self) -> &Text {
        let (Self::Asked(cluster) | Self::Granted(cluster)) = self;
        cluster
    }
}

impl KeyRoutes {
    pub fn get(&self, key: u64) -> Option<KeyRoute> {
        self.0.lock().get(&key).cloned()
    }

    pub fn set(&self, key: u64, route: Option<KeyRoute>) {
        let mut key_routes = self.0.lock();
        if key_routes.len() >= MOST {
            key_routes.drain(..MOST / 8);
        }
        match route {
            Some(route) => key_routes.insert(key, route),
            None => key_routes.shift_remove(&key),
        };
    }
}
