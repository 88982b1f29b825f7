//! Taking in new rules. Servers change cohort a slice at a time, since a Fleet may be huge.

use std::{collections::BTreeSet, mem, sync::Arc};

use muster_model::{
    FLEET_LABEL, Name, Server, Text,
    rule::{FleetTerms, Rulebook},
};

use super::Index;
use crate::{
    Budget,
    position::{Position, Slot},
};

/// Moving a server costs about as much as this many looks at one.
const COST_OF_A_MOVE: usize = 8;

impl Index {
    pub fn set_rulebook(&mut self, rulebook: Arc<Rulebook>) {
        let old = self.cohorts.rulebook.clone();
        if !Arc::ptr_eq(&old.fleets, &rulebook.fleets) {
            let dropped = old.fleets.keys().filter(|fleet| !rulebook.fleets.contains_key(fleet));
            for fleet in rulebook.fleets.keys().chain(dropped) {
                let [before, after] = [&old, &rulebook].map(|book| {
                    book.fleets.get(fleet).map(|t| {
                        (t.draining_nodes, &t.draining_taints, &t.acknowledge, &t.silent_builds)
                    })
                });
                if before != after {
                    self.misplaced.extend(self.members_of(fleet));
                }
            }
        }
        if !Arc::ptr_eq(&old.nodes, &rulebook.nodes) {
            self.misplace_on(|node| rulebook.nodes.has_changed(node, &old.nodes));
        }
        self.cohorts.set_rulebook(rulebook);
    }

    pub fn set_silent_nodes(&mut self, nodes: BTreeSet<Text>) {
        let old = mem::replace(&mut self.cohorts.silent_nodes, nodes.clone());
        self.misplace_on(|node| old.contains(node) != nodes.contains(node));
    }

    fn misplace_on(&mut self, has_changed: impl Fn(&Text) -> bool) {
        let changed = self.node_ids.iter().filter(|(name, _)| has_changed(name));
        let changed: foldhash::HashSet<_> = changed.map(|(_, id)| id).collect();
        let entries = self.entries.iter().take_while(|_| !changed.is_empty());
        let on_them = entries.filter(|(_, entry)| changed.contains(&entry.node));
        self.misplaced.extend(on_them.map(|(slot, _)| slot));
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

    pub fn rulebook(&self) -> &Rulebook {
        &self.cohorts.rulebook
    }

    pub fn terms_for(&self, server: &Server) -> Option<&FleetTerms> {
        self.cohorts.rulebook.terms_for(server)
    }

    /// Whether closed servers may have opened since the last call.
    pub fn take_reopened(&mut self) -> bool {
        self.cohorts.take_reopened()
    }

    pub fn servers_of(&self, fleet: &Name) -> impl Iterator<Item = &Arc<Server>> {
        self.members_of(fleet).into_iter().map(|slot| &self.entries[slot].server)
    }

    fn members_of(&self, fleet: &Name) -> Vec<Slot> {
        let label = (&Text::new_static(FLEET_LABEL), &fleet.name);
        let group = self.groups.find(&fleet.namespace, Some(label));
        group.map(|group| self.groups[group].members()).unwrap_or_default()
    }

    pub(super) fn move_to_its_cohort(&mut self, slot: Slot) {
        let Some(entry) = self.entries.get_mut(slot) else { return };
        let cohort = self.cohorts.find_or_add(&entry.server);
        let old = mem::replace(&mut entry.cohort, cohort);
        if old == cohort {
            return;
        }
        self.cohorts.count(cohort, None, Some(&entry.server));
        self.cohorts.count(old, Some(&entry.server), None);
        let place = Position { slot, cohort, node: entry.node, load: self.nodes[entry.node].load };
        for &id in entry.groups.iter().flat_map(|group| &self.groups[*group].views) {
            let view = &mut self.views[id];
            if slot < view.filled_below && view.selector.matches(&entry.server) {
                view.remove(&entry.server, Position { cohort: old, ..place });
                view.insert(&entry.server, place);
            }
        }
    }
}
