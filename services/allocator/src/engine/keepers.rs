//! The keepers of the rules, which the watch feeds. There are some only on the replica that leads.

use std::collections::BTreeMap;

use muster_cluster::Change;
use muster_desk::upkeep::Keeper;
use muster_model::{Name, Now, Server};
use parking_lot::Mutex;

/// By Fleet.
#[derive(Default)]
pub(crate) struct Keepers(Mutex<BTreeMap<Name, Keeper>>);

impl Keepers {
    /// No change is told while `new` runs, so none falls between its servers and its first news.
    pub fn start(&self, fleet: Name, new: impl FnOnce() -> Keeper) {
        let mut keepers = self.0.lock();
        keepers.insert(fleet, new());
    }

    pub fn retain(&self, keep: impl Fn(&Name) -> bool) {
        self.0.lock().retain(|fleet, _| keep(fleet));
    }

    pub fn with<R>(&self, fleet: &Name, act: impl FnOnce(&mut Keeper) -> R) -> Option<R> {
        self.0.lock().get_mut(fleet).map(act)
    }

    pub(super) fn tell(&self, change: &Change<Server>) {
        for (fleet, keeper) in self.0.lock().iter_mut() {
            match change {
                Change::Seen(server)
                    if server.fleet() == Some(&fleet.name)
                        && server.meta.namespace == fleet.namespace =>
                {
                    keeper.see(server.clone(), Now::read());
                }
                Change::Seen(server) => keeper.forget(&server.meta.uid),
                Change::Gone(uid) => keeper.forget(uid),
            }
        }
    }
}
