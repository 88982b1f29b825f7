//! How a selector finds its matches: by name, among the servers that have a value, by a scan, or in a view.

use std::{collections::BTreeSet, hash::BuildHasher};

use foldhash::fast::FixedState;
use muster_model::{LabelExpression, NAME_LABEL, Name, Operator, Server, Text};

use super::{Candidate, Entry, Index, Search, building::IDLE_PICKS, values::MOST_HOLDERS};
use crate::{
    Budget, Ranking, Request, Selector,
    budget::SLICE,
    groups::GroupId,
    position::{Position, Slot, ViewId},
    view::View,
};

/// Scanning a group this small is as quick as keeping a view of it.
const SMALL_GROUP: usize = 32;
/// Such a scan needs no budget, unless its selector makes it dearer than this.
const SMALL_COST: usize = 8 * SMALL_GROUP;

/// The search needs more than its budget. Ask again once [`Index::build`] has nothing left to do.
#[derive(Debug, PartialEq)]
pub struct Later;

enum Way {
    View(ViewId),
    Scan(Vec<Slot>),
}

/// Where a selector's matches are to be found. It holds only until the index next changes.
pub struct Route {
    plan: Way,
    /// The selector as it is searched for, if that differs: with the room that is needed, and less `unwanted`.
    narrowed: Option<Selector>,
    /// The servers that it leaves out by name. Each caller has others, and all share one view.
    unwanted: Vec<Text>,
}

impl Index {
    /// The servers that fit one of a request's selectors and can take its actions, best first.
    /// `seed` decides a random order.
    pub fn matches<'a>(
        &'a mut self,
        search: &Search<'a>,
        selector: &Selector,
        seed: u64,
        budget: &mut Budget,
    ) -> Result<impl Iterator<Item = Candidate<'a>> + use<'a>, Later> {
        let plan = self.prepare(search, selector, budget)?;
        Ok(self.follow(plan, search, selector, seed))
    }

    /// The half of [`Self::matches`] that may change the index.
    pub fn prepare(
        &mut self,
        search: &Search,
        selector: &Selector,
        budget: &mut Budget,
    ) -> Result<Route, Later> {
        self.picks += 1;
        if self.picks.is_multiple_of(IDLE_PICKS) {
            self.drop_idle_heavy_views();
        }
        let Request { namespace, ranking, .. } = search.request;
        let mut narrowed = search.room.clone().map(|room| Selector { room, ..selector.clone() });
        let is_refusal =
            |term: &LabelExpression| term.operator == Operator::NotIn && term.key == NAME_LABEL;
        let mut unwanted = Vec::new();
        if selector.labels.match_expressions.iter().any(is_refusal) {
            let terms =
                &mut narrowed.get_or_insert_with(|| selector.clone()).labels.match_expressions;
            unwanted
                .extend(terms.extract_if(.., |term| is_refusal(term)).flat_map(|term| term.values));
        }
        let plan = self.plan(namespace, narrowed.as_ref().unwrap_or(selector), ranking, budget)?;
        Ok(Route { plan, narrowed, unwanted })
    }

    /// The other half.
    pub fn follow<'a>(
        &'a self,
        Route { plan, narrowed, unwanted }: Route,
        search: &Search<'a>,
        selector: &Selector,
        seed: u64,
    ) -> impl Iterator<Item = Candidate<'a>> + use<'a> {
        let (ranking, searched) = (&search.request.ranking, narrowed.as_ref().unwrap_or(selector));
        let tiered = |(cohort, slots)| (self.tier(cohort, search, selector), slots);
        let mut parts: Vec<_> = match plan {
            Way::Scan(slots) => self.sorted(slots, searched, ranking, seed).map(tiered).collect(),
            Way::View(view) => self.views[view].cohorts(seed).map(tiered).collect(),
        };
        if !search.holders.is_empty() {
            parts.extend(self.sorted(search.holders.clone(), selector, ranking, seed).map(tiered));
        }
        self.in_order(parts, ranking, seed)
            .filter(move |one| !unwanted.contains(&one.server.meta.name))
    }

    fn plan(
        &mut self,
        namespace: &Text,
        selector: &Selector,
        ranking: &Ranking,
        budget: &mut Budget,
    ) -> Result<Way, Later> {
        if selector.names().next().is_some() {
            let named = selector.names().map(|name| Name::new(namespace.clone(), name.clone()));
            let slots =
                BTreeSet::from_iter(named.filter_map(|name| self.names.get(&name).copied()));
            return Ok(Way::Scan(Vec::from_iter(slots)));
        }
        let mut wanted = selector.wanted_values();
        let holders = |(list, value)| self.values.holders(list, value, MOST_HOLDERS);
        if let Some(mut slots) = wanted.find_map(holders) {
            slots.retain(|slot| self.entries[*slot].server.meta.namespace == *namespace);
            return Ok(Way::Scan(slots));
        }
        let hash = || FixedState::default().hash_one((namespace, selector, ranking));
        let mut smallest: Option<(usize, GroupId)> = None;
        for label in selector.labels.required_labels().map(Some).chain([None]) {
            let Some(id) = self.groups.find(namespace, label) else {
                return Ok(Way::Scan(Vec::new()));
            };
            let group = &self.groups[id];
            let serves = |view: &View| view.selector == *selector && view.ranking == *ranking;
            if let Some(&view) = group.views.iter().find(|&&view| serves(&self.views[view])) {
                return self.use_view(view, hash);
            }
            if smallest.is_none_or(|(size, _)| group.size() < size) {
                smallest = Some((group.size(), id));
            }
        }
        let Some((size, group)) = smallest else { return Ok(Way::Scan(Vec::new())) };
        let cost = size * selector.weight();
        if size > SMALL_GROUP || cost > SMALL_COST {
            if cost > SLICE && budget.may_build() && !self.is_building() {
                self.begin_scratch(group, selector, ranking);
            }
            if cost > SLICE || !budget.spend(cost) {
                return Err(Later);
            }
            if self.note_scan(hash())
                && let Some(view) = self.add_view(group, selector, ranking)
            {
                budget.spend(cost);
                return self.use_view(view, hash);
            }
        }
        Ok(Way::Scan(self.groups[group].members()))
    }

    fn use_view(&mut self, view: ViewId, hash: impl Fn() -> u64) -> Result<Way, Later> {
        if !self.views[view].is_whole() {
            return Err(Later);
        }
        self.views[view].last_used = self.picks;
        if let Some(scratch) = self.scratch.filter(|scratch| scratch.view == view) {
            let is_repeat = self.note_scan(hash());
            self.adopt_scratch(scratch, is_repeat);
        }
        Ok(Way::View(view))
    }

    /// Returns whether the same was scanned for lately.
    fn note_scan(&mut self, hash: u64) -> bool {
        if self.scanned.len() as u64 > IDLE_PICKS {
            self.scanned.clear();
        }
        !self.scanned.insert(hash)
    }

    pub(super) fn matching(
        &self,
        slots: Vec<Slot>,
        selector: &Selector,
    ) -> impl Iterator<Item = (&Server, Position)> {
        slots.into_iter().filter_map(|slot| {
            let Entry { ref server, node, cohort, .. } = self.entries[slot];
            let place = Position { slot, cohort, node, load: self.nodes[node].load };
            selector.matches(server).then_some((&**server, place))
        })
    }
}
