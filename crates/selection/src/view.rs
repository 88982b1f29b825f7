//! One selector's matches, kept in order as servers change.
//!
//! Packed orders by node first, and each allocation changes a node's standing. So a view keeps a
//! sorted set per node and one more of each node's best server: moving a node is then one
//! removal and one insertion, however many servers it has.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    iter,
    ops::Bound,
};

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;
use muster_model::{Scheduling, Server, Text};

use crate::{Ranking, Selector};

/// A server's position in the index's storage.
pub(crate) type Slot = usize;
pub(crate) type NodeId = usize;
pub(crate) type ViewId = usize;

/// Where a server is, and how full its node is now.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub slot: Slot,
    pub node: NodeId,
    pub load: Load,
}

/// How full a node is. Packed takes the greatest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Load {
    pub allocated: u32,
    pub ready: u32,
}

/// A server's standing among those on equally loaded nodes. The least goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    priorities: Box<[i128]>,
    name: Text,
    pub slot: Slot,
}

impl Rank {
    pub fn new(ranking: &Ranking, server: &Server, slot: Slot) -> Self {
        let priorities = ranking.priorities.iter().map(|priority| priority.rank(server)).collect();
        Self { priorities, name: server.meta.name.clone(), slot }
    }
}

pub(crate) struct View {
    pub selector: Selector,
    pub ranking: Ranking,
    /// The index's count of picks when this view last served one.
    pub last_used: u64,
    /// The slots from this one on have yet to be looked at.
    pub filled_below: Slot,
    /// The matches when the ranking is random; otherwise they are in `shelves`.
    bag: IndexSet<Slot, RandomState>,
    /// Distributed ignores nodes, so it has the single shelf `None`.
    shelves: HashMap<Option<NodeId>, Shelf>,
    heads: BTreeSet<Head>,
}

#[derive(Default)]
struct Shelf {
    load: Load,
    ranks: BTreeSet<Rank>,
}

type Head = (Reverse<Load>, Rank, Option<NodeId>);

impl View {
    /// Every request waits for this, so each shelf is sorted once and not filled one by one.
    pub fn new<'a>(
        selector: &Selector,
        ranking: &Ranking,
        matches: impl Iterator<Item = (&'a Server, Place)>,
    ) -> Self {
        let (selector, ranking) = (selector.clone(), ranking.clone());
        let (bag, shelves, heads) = Default::default();
        let mut view =
            Self { selector, ranking, last_used: 0, filled_below: Slot::MAX, bag, shelves, heads };
        if view.ranking.is_random() {
            view.bag.extend(matches.map(|(_, place)| place.slot));
            return view;
        }
        let mut piles = HashMap::<_, Vec<Rank>>::default();
        for (server, place) in matches {
            let rank = Rank::new(&view.ranking, server, place.slot);
            piles.entry(view.shelf_for(place)).or_default().push(rank);
        }
        for ((node, load), pile) in piles {
            view.edit((node, load), |ranks| *ranks = BTreeSet::from_iter(pile));
        }
        view
    }

    pub fn is_whole(&self) -> bool {
        self.filled_below == Slot::MAX
    }

    pub fn insert(&mut self, server: &Server, place: Place) {
        if self.ranking.is_random() {
            self.bag.insert(place.slot);
            return;
        }
        let rank = Rank::new(&self.ranking, server, place.slot);
        self.edit(self.shelf_for(place), |ranks| _ = ranks.insert(rank));
    }

    pub fn remove(&mut self, server: &Server, place: Place) {
        if self.ranking.is_random() {
            self.bag.swap_remove(&place.slot);
            return;
        }
        let rank = Rank::new(&self.ranking, server, place.slot);
        self.edit(self.shelf_for(place), |ranks| _ = ranks.remove(&rank));
    }

    /// The nodes whose load bears on the order.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.shelves.keys().flatten().copied()
    }

    /// Moves a node to where its new load puts it. Returns whether the view has servers there.
    pub fn reload(&mut self, node: NodeId, load: Load) -> bool {
        let Some(shelf) = self.shelves.get(&Some(node)) else { return false };
        if shelf.load != load {
            self.edit((Some(node), load), |_| ());
        }
        true
    }

    fn shelf_for(&self, Place { node, load, .. }: Place) -> (Option<NodeId>, Load) {
        match self.ranking.scheduling {
            Scheduling::Packed => (Some(node), load),
            Scheduling::Distributed => (None, Load::default()),
        }
    }

    /// Changes a shelf and gives it its load, which moves its head at most once.
    fn edit(
        &mut self,
        (node, load): (Option<NodeId>, Load),
        change: impl FnOnce(&mut BTreeSet<Rank>),
    ) {
        let head = |shelf: &Shelf| Some((Reverse(shelf.load), shelf.ranks.first()?.clone(), node));
        let shelf = self.shelves.entry(node).or_default();
        let old = head(shelf);
        shelf.load = load;
        change(&mut shelf.ranks);
        let new = head(shelf);
        if new.is_none() {
            self.shelves.remove(&node);
        }
        if old != new {
            old.inspect(|old| drop(self.heads.take(old)));
            self.heads.extend(new);
        }
    }

    pub fn slots(&self, seed: u64) -> Box<dyn Iterator<Item = Slot> + '_> {
        if self.ranking.is_random() {
            Box::new(shuffled(self.bag.len(), seed).filter_map(|n| self.bag.get_index(n).copied()))
        } else {
            Box::new(self.merged())
        }
    }

    /// Merges the shelves lazily, so that the first match costs one look at `heads`.
    fn merged(&self) -> impl Iterator<Item = Slot> {
        let mut heads = self.heads.iter().map(|(load, rank, node)| (*load, rank, *node)).peekable();
        let mut opened = BinaryHeap::new();
        let mut last: Option<(Reverse<Load>, &Rank, Option<NodeId>)> = None;
        iter::from_fn(move || {
            if let Some((load, rank, node)) = last.take() {
                let later = (Bound::Excluded(rank), Bound::Unbounded);
                let next = self.shelves.get(&node)?.ranks.range::<Rank, _>(later).next();
                opened.extend(next.map(|rank| Reverse((load, rank, node))));
            }
            let head = heads.next_if(|head| opened.peek().is_none_or(|Reverse(best)| head < best));
            last = head.or_else(|| opened.pop().map(|Reverse(best)| best));
            last.map(|(_, rank, _)| rank.slot)
        })
    }
}

/// `0..count` in a uniformly random order, paying only for the items taken.
pub(crate) fn shuffled(count: usize, seed: u64) -> impl Iterator<Item = usize> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut moved = HashMap::default();
    (0..count).map(move |n| {
        let drawn = rng.usize(n..count);
        let displaced = moved.get(&n).copied().unwrap_or(n);
        moved.insert(drawn, displaced).unwrap_or(drawn)
    })
}
