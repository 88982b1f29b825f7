//! Taking in new rules. Servers change cohort a slice at a time, since a Fleet may be huge.

use std::{mem, sync::Arc};

use muster_model::{
    FLEET_LABEL, Name, Server, Text,
    rule::{FleetTerms, Rulebook},
};

use super::Index;
use crate::{
    Budget,
    view::{Place, Slot},
};

/// Moving a server costs about as much as this many looks at one.
const COST_OF_A_MOVE: usize = 8;

impl Index {
    pub fn set_rulebook(&mut self, rulebook: Arc<Rulebook>) {
        let old = self.cohorts.rulebook.clone();
        for fleet in rulebook.keys().chain(old.keys().filter(|f| !rulebook.contains_key(f))) {
            let nodes = [&old, &rulebook].map(|book| book.get(fleet).map(|t| &t.draining_nodes));
            if nodes[0] == nodes[1] {
                continue;
            }
            let mut members = self.members_of(fleet);
            if let [Some(before), Some(after)] = nodes {
                let changed = before.symmetric_difference(after);
                let changed: foldhash::HashSet<_> =
                    changed.filter_map(|n| self.node_ids.get(n)).collect();
                members.retain(|slot| changed.contains(&self.entries[*slot].node));
            }
            self.misplaced.extend(members);
        }
        self.cohorts.set_rulebook(rulebook);
    }

    /// Whether servers are waiting for [`Self::regroup`].
    pub fn is_regrouping(&self) -> bool {
        !self.misplaced.is_empty()
    }

    pub fn regroup(&mut self, budget: &mut Budget) {
        while let Some(slot) = self.misplaced.pop_if(|_| budget.spend(COST_OF_A_MOVE)) {
            self.move_to_its_cohort(slot);
        }
    }

    pub fn terms_for(&self, server: &Server) -> Option<&FleetTerms> {
        self.cohorts.rulebook.get(&server.fleet_name()?)
    }

    /// Whether a closed build may have opened since the last call.
    pub fn take_reopened(&mut self) -> bool {
        mem::take(&mut self.cohorts.has_reopened)
    }

    pub fn servers_of(&self, fleet: &Name) -> impl Iterator<Item = &Arc<Server>> {
        self.members_of(fleet).into_iter().map(|slot| &self.entries[slot].server)
    }

    fn members_of(&self, fleet: &Name) -> Vec<Slot> {
        let label = (&Text::new_static(FLEET_LABEL), &fleet.name);
        let group = self.groups.find(&fleet.namespace, Some(label));
        group.map(|group| self.groups[group].members()).unwrap_or_default()
    }

    fn move_to_its_cohort(&mut self, slot: Slot) {
        let Some(entry) = self.entries.get_mut(slot) else { return };
        let cohort = self.cohorts.find_or_add(&entry.server);
        let old = mem::replace(&mut entry.cohort, cohort);
        if old == cohort {
            return;
        }
        self.cohorts.count(cohort, None, Some(&entry.server));
        self.cohorts.count(old, Some(&entry.server), None);
        let place = Place { slot, cohort, node: entry.node, load: self.nodes[entry.node].load };
        for &id in entry.groups.iter().flat_map(|group| &self.groups[*group].views) {
            let view = &mut self.views[id];
            if slot < view.filled_below && view.selector.matches(&entry.server) {
                view.remove(&entry.server, Place { cohort: old, ..place });
                view.insert(&entry.server, place);
            }
        }
    }
}
