//! From the servers that fit a selector to one order: by tier, and within one as the request asks.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    iter,
    sync::Arc,
};

use muster_model::{Scheduling, Server, State, Uid};

use super::{Entry, Index, Search};
use crate::{
    Ranking, Request, Selector, Tier,
    cohorts::CohortId,
    position::{Load, Rank, Slot, Slots},
    view::shuffled,
};

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub server: &'a Arc<Server>,
    pub tier: Tier,
}

impl Index {
    /// The server, if it fits this selector and the request's actions.
    pub fn candidate(
        &self,
        uid: &Uid,
        search: &Search,
        selector: &Selector,
    ) -> Option<Candidate<'_>> {
        let Entry { server, cohort, .. } = &self.entries[*self.slots.get(uid)?];
        let fits = selector.matches(server) && search.request.fits(server);
        fits.then(|| Candidate { server, tier: self.tier(*cohort, search, selector) })
    }

    /// Whether a rule keeps this request from the server.
    pub fn is_closed_to(&self, uid: &Uid, request: &Request) -> bool {
        let Some(slot) = self.slots.get(uid) else { return false };
        let Entry { server, cohort, .. } = &self.entries[*slot];
        let is_closed = |selector| self.cohorts.tier(*cohort, request, selector, 0).is_closed;
        let mut fitting = request.selectors.iter().filter(|one| one.matches(server)).peekable();
        fitting.peek().is_some() && fitting.all(is_closed)
    }

    pub fn is_held_back_from(&self, uid: &Uid, request: &Request) -> bool {
        self.slots.get(uid).map(|slot| &self.entries[*slot]).is_some_and(|entry| {
            entry.server.is(State::Ready) && self.cohorts.holds_back(entry.cohort, request.priority)
        })
    }

    pub(super) fn tier(&self, cohort: CohortId, search: &Search, selector: &Selector) -> Tier {
        self.cohorts.tier(cohort, search.request, selector, search.draw)
    }

    /// Each part is best first already.
    pub(super) fn in_order<'a>(
        &'a self,
        mut parts: Vec<(Tier, Slots<'a>)>,
        ranking: &'a Ranking,
        seed: u64,
    ) -> impl Iterator<Item = Candidate<'a>> + use<'a> {
        parts.sort_by_key(|(tier, _)| Reverse(*tier));
        let tiers = iter::from_fn(move || {
            let (tier, first) = parts.pop()?;
            let mut rest = Vec::new();
            while let Some((_, slots)) = parts.pop_if(|(other, _)| *other == tier) {
                rest.push(slots);
            }
            if rest.is_empty() {
                return Some((tier, first));
            }
            rest.push(first);
            Some((
                tier,
                if ranking.is_random() { mix(rest, seed) } else { self.merge(rest, ranking) },
            ))
        });
        tiers.flat_map(move |(tier, slots)| {
            slots.map(move |slot| Candidate { server: &self.entries[slot].server, tier })
        })
    }

    /// Those of `slots` that fit, by cohort, and best first in each.
    pub(super) fn sorted<'a>(
        &self,
        slots: Vec<Slot>,
        selector: &Selector,
        ranking: &Ranking,
        seed: u64,
    ) -> impl Iterator<Item = (CohortId, Slots<'a>)> {
        let mut piles = BTreeMap::<CohortId, Vec<Slot>>::new();
        for (_, place) in self.matching(slots, selector) {
            piles.entry(place.cohort).or_default().push(place.slot);
        }
        let sort = move |slots: Vec<Slot>| -> Slots<'a> {
            if ranking.is_random() {
                return Box::new(shuffled(slots.len(), seed).map(move |n| slots[n]));
            }
            let mut heap = BinaryHeap::from_iter(slots.iter().map(|s| self.merit(*s, ranking)));
            Box::new(iter::from_fn(move || heap.pop().map(|(_, Reverse(rank))| rank.slot)))
        };
        piles.into_iter().map(move |(cohort, slots)| (cohort, sort(slots)))
    }

    fn merge<'a>(&'a self, mut parts: Vec<Slots<'a>>, ranking: &'a Ranking) -> Slots<'a> {
        let count = parts.len();
        let mut head = move |part: usize| Some((self.merit(parts[part].next()?, ranking), part));
        let mut heads = BinaryHeap::from_iter((0..count).filter_map(&mut head));
        let mut taken_from = None;
        Box::new(iter::from_fn(move || {
            heads.extend(taken_from.take().and_then(&mut head));
            let ((_, Reverse(rank)), part) = heads.pop()?;
            taken_from = Some(part);
            Some(rank.slot)
        }))
    }

    /// The greatest goes first.
    fn merit(&self, slot: Slot, ranking: &Ranking) -> (Option<Load>, Reverse<Rank>) {
        let Entry { server, node, .. } = &self.entries[slot];
        let load = (ranking.scheduling == Scheduling::Packed).then(|| self.nodes[*node].load);
        (load, Reverse(Rank::new(ranking, server, slot)))
    }
}

/// Random orders as one, in which each server is as likely to come first.
fn mix(mut parts: Vec<Slots>, seed: u64) -> Slots {
    let mut rng = fastrand::Rng::with_seed(!seed);
    Box::new(iter::from_fn(move || {
        let left = |part: &Slots| part.size_hint().0;
        let mut drawn = rng.choice(0..parts.iter().map(left).sum::<usize>())?;
        let is_drawn = |part: &&mut Slots| {
            let is_here = drawn < left(part);
            drawn = drawn.saturating_sub(left(part));
            is_here
        };
        parts.iter_mut().find(is_drawn)?.next()
    }))
}
