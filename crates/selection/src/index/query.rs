//! How a selector finds its matches: by a scan at first, and then through a view.

use std::{cmp::Reverse, collections::BinaryHeap, hash::BuildHasher, iter, sync::Arc};

use foldhash::fast::FixedState;
use muster_model::{Scheduling, Server, Text};

use super::{Entry, Index};
use crate::{
    Ranking, Selector,
    groups::GroupId,
    view::{Place, Rank, Slot, View, ViewId, shuffled},
};

/// Scanning a group this small is as quick as keeping a view of it.
const SMALL_GROUP: usize = 32;
/// Every change to a server visits the views of its groups, so they are few.
const VIEWS_PER_GROUP: usize = 32;
/// A view makes way only after this many picks without use, so that many selectors cannot thrash.
const IDLE_PICKS: u64 = 4096;

enum Plan {
    Nothing,
    View(ViewId),
    Scan(GroupId),
}

impl Index {
    /// The servers that match, best first. `seed` decides a random order.
    pub fn matches(
        &mut self,
        namespace: &Text,
        selector: &Selector,
        ranking: &Ranking,
        seed: u64,
    ) -> impl Iterator<Item = &Arc<Server>> + use<'_> {
        self.picks += 1;
        let slots = match self.plan(namespace, selector, ranking) {
            Plan::Nothing => Box::new(iter::empty()),
            Plan::Scan(group) => self.scan(group, selector, ranking, seed),
            Plan::View(view) => {
                self.views[view].last_used = self.picks;
                self.views[view].slots(seed)
            }
        };
        slots.map(|slot| &self.entries[slot].server)
    }

    fn plan(&mut self, namespace: &Text, selector: &Selector, ranking: &Ranking) -> Plan {
        let mut smallest: Option<(usize, GroupId)> = None;
        for label in selector.labels.required_labels().map(Some).chain([None]) {
            let Some(id) = self.groups.find(namespace, label) else { return Plan::Nothing };
            let group = &self.groups[id];
            let serves = |view: &View| view.selector == *selector && view.ranking == *ranking;
            if let Some(&view) = group.views.iter().find(|&&view| serves(&self.views[view])) {
                return Plan::View(view);
            }
            if smallest.is_none_or(|(size, _)| group.size() < size) {
                smallest = Some((group.size(), id));
            }
        }
        let Some((size, group)) = smallest else { return Plan::Nothing };
        if size > SMALL_GROUP
            && self.seen_before(FixedState::default().hash_one((namespace, selector, ranking)))
            && let Some(view) = self.add_view(group, selector, ranking)
        {
            return Plan::View(view);
        }
        Plan::Scan(group)
    }

    fn seen_before(&mut self, hash: u64) -> bool {
        if self.scanned.len() as u64 > IDLE_PICKS {
            self.scanned.clear();
        }
        !self.scanned.insert(hash)
    }

    fn add_view(
        &mut self,
        group: GroupId,
        selector: &Selector,
        ranking: &Ranking,
    ) -> Option<ViewId> {
        let views = &mut self.groups[group].views;
        let idle = |view: &mut ViewId| self.views[*view].last_used + IDLE_PICKS < self.picks;
        if views.len() >= VIEWS_PER_GROUP {
            let evicted = views.extract_if(.., idle).next()?;
            self.views.remove(evicted);
        }
        let view = View::new(selector, ranking, self.members_matching(group, selector));
        let id = self.views.vacant_key();
        view.nodes().for_each(|node| _ = self.nodes[node].views.insert(id));
        self.groups[group].views.push(id);
        Some(self.views.insert(view))
    }

    fn scan(
        &self,
        group: GroupId,
        selector: &Selector,
        ranking: &Ranking,
        seed: u64,
    ) -> Box<dyn Iterator<Item = Slot>> {
        let matches = self.members_matching(group, selector);
        if ranking.is_random() {
            let slots = Vec::from_iter(matches.map(|(_, place)| place.slot));
            return Box::new(shuffled(slots.len(), seed).map(move |n| slots[n]));
        }
        let packed = ranking.scheduling == Scheduling::Packed;
        let mut heap = BinaryHeap::from_iter(matches.map(|(server, place)| {
            (packed.then_some(place.load), Reverse(Rank::new(ranking, server, place.slot)))
        }));
        Box::new(iter::from_fn(move || heap.pop().map(|(_, Reverse(rank))| rank.slot)))
    }

    fn members_matching(
        &self,
        group: GroupId,
        selector: &Selector,
    ) -> impl Iterator<Item = (&Server, Place)> {
        self.groups[group].members().into_iter().filter_map(|slot| {
            let Entry { ref server, node, .. } = self.entries[slot];
            let place = Place { slot, node, load: self.nodes[node].load };
            selector.matches(server).then_some((&**server, place))
        })
    }
}
