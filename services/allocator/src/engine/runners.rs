//! The runners of the rules, which the watch feeds. There are some only on the replica that leads.

use std::collections::BTreeMap;

use muster_cluster::Change;
use muster_model::{Name, Now, Server, Text};
use muster_rules::RuleRunner;
use parking_lot::Mutex;

/// By the rule's Fleet, each with the other Fleets that the rule applies to.
#[derive(Default)]
pub(crate) struct Runners(Mutex<BTreeMap<Name, (RuleRunner, Vec<Text>)>>);

impl Runners {
    /// No change is told while `new` runs, so none falls between its servers and its first news.
    pub fn start(&self, fleet: Name, heirs: Vec<Text>, new: impl FnOnce() -> RuleRunner) {
        let mut runners = self.0.lock();
        runners.insert(fleet, (new(), heirs));
    }

    pub fn retain(&self, keep: impl Fn(&Name) -> bool) {
        self.0.lock().retain(|fleet, _| keep(fleet));
    }

    pub fn with<R>(&self, fleet: &Name, act: impl FnOnce(&mut RuleRunner) -> R) -> Option<R> {
        self.0.lock().get_mut(fleet).map(|(runner, _)| act(runner))
    }

    pub(super) fn tell(&self, change: &Change<Server>) {
        for (fleet, (runner, heirs)) in self.0.lock().iter_mut() {
            match change {
                Change::Seen(server)
                    if server
                        .fleet()
                        .is_some_and(|own| *own == fleet.name || heirs.contains(own))
                        && server.meta.namespace == fleet.namespace =>
                {
                    runner.see(server.clone(), Now::read());
                }
                Change::Seen(server) => runner.forget(&server.meta.uid),
                Change::Gone(uid) => runner.forget(uid),
            }
        }
    }
}
