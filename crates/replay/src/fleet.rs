//! The model of a Fleet. Times are in seconds from the trace's start.
//!
//! Its controller acts at once, and a server that has played a match is replaced. A match goes to the node
//! with the most matches. A scale-down takes the newest starting servers first, and then Ready ones from the
//! emptiest nodes.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, VecDeque},
    num::NonZeroU32,
    time::Duration,
};

use muster_fleet::StartTime;
use muster_nodes::{Node, Pool, Terms};

use crate::{
    Model,
    booting::{Boot, Booting, Micros},
    durations::Durations,
};

/// About how long the autoscaler takes to learn from a pod that it has no node.
const POD_READ_AFTER: f64 = 5.0;

pub(crate) struct ModelFleet {
    size: usize,
    pub ready: usize,
    /// Servers created so far.
    pub created: u64,
    /// When each server that has no node yet was created.
    queued: VecDeque<f64>,
    lacks_nodes: bool,
    booting: Booting,
    match_ends: BinaryHeap<Reverse<(Micros, Node)>>,
    pub nodes: Pool,
    loads: Vec<Load>,
    /// The nodes that have a Ready server, by their matches.
    offering: BTreeSet<(u32, Node)>,
}

#[derive(Clone, Copy, Default)]
struct Load {
    ready: u32,
    matches: u32,
}

impl ModelFleet {
    /// With `fixed` nodes it has no others.
    pub fn new(model: &Model, fixed: Option<NonZeroU32>, start_ups: Durations, now: f64) -> Self {
        let terms = model.nodes.unwrap_or(Terms::NO_LIMIT);
        let mut nodes = Pool::new(fixed.map_or(terms, |_| Terms {
            linger: Duration::MAX,
            most: fixed,
            ..terms
        }));
        (0..fixed.map_or(0, NonZeroU32::get)).for_each(|_| nodes.add_at_once(now));
        Self {
            size: 0,
            ready: 0,
            created: 0,
            queued: VecDeque::new(),
            booting: Booting::new(start_ups, model.starts_at_once, now),
            match_ends: BinaryHeap::new(),
            nodes,
            lacks_nodes: false,
            loads: Vec::new(),
            offering: BTreeSet::new(),
        }
    }

    /// How long a server has waited for a node, once a scaler could know that there is none.
    pub fn no_node_for(&mut self, now: f64) -> Option<Duration> {
        let waited = self.queued.front().map(|since| now - since);
        self.lacks_nodes =
            waited.is_some_and(|waited| self.lacks_nodes || waited >= POD_READ_AFTER);
        waited.filter(|_| self.lacks_nodes).map(Duration::from_secs_f64)
    }

    /// When that changes by itself.
    pub fn next_news(&self) -> Option<f64> {
        Some(self.queued.front().filter(|_| !self.lacks_nodes)? + POD_READ_AFTER)
    }

    pub fn booting(&self) -> usize {
        self.booting.count()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn allocated(&self) -> usize {
        self.match_ends.len()
    }

    pub fn starting(&self) -> usize {
        self.queued.len() + self.booting.count()
    }

    pub fn servers(&self) -> usize {
        self.allocated() + self.ready + self.starting()
    }

    pub fn next_match_end(&self) -> Option<f64> {
        self.match_ends.peek().map(|Reverse((at, _))| at.seconds())
    }

    pub fn next_start_end(&self) -> Option<f64> {
        self.booting.next_end()
    }

    /// Grows toward `size` with servers that are Ready already, on nodes that are there already.
    pub fn fill(&mut self, size: usize, now: f64) {
        while self.servers() < size {
            let on_a_new_node = |nodes: &mut Pool| {
                nodes.add_at_once(now);
                nodes.place()
            };
            let Some(node) = self.nodes.place().or_else(|| on_a_new_node(&mut self.nodes)) else {
                break;
            };
            self.change(node, |load| load.ready += 1);
        }
        self.size = self.servers();
    }

    /// Takes a Ready server, if there is one, for a match that ends at `until`.
    pub fn allocate(&mut self, until: f64) {
        let Some(&(_, node)) = self.offering.last() else { return };
        self.change(node, |load| *load = Load { ready: load.ready - 1, matches: load.matches + 1 });
        self.match_ends.push(Reverse((Micros::of(until), node)));
    }

    pub fn end_match(&mut self, now: f64) {
        let Some(Reverse((_, node))) = self.match_ends.pop() else { return };
        self.change(node, |load| load.matches -= 1);
        self.nodes.free(node, now);
        self.start_missing(now);
    }

    /// Returns how long the server took, unless it was removed meanwhile.
    pub fn end_start(&mut self, now: f64) -> Option<StartTime> {
        let Boot { node, created, placed } = self.booting.end_next(now)?;
        self.change(node, |load| load.ready += 1);
        let [queued, booting] =
            [placed - created, now - placed].map(|t| Duration::from_secs_f64(t.max(0.0)));
        Some(StartTime { queued, booting })
    }

    pub fn change_nodes(&mut self, now: f64) {
        self.nodes.advance(now);
        self.start_missing(now);
    }

    /// Returns how many Ready servers that removed.
    pub fn resize(&mut self, size: usize, now: f64) -> usize {
        self.size = size;
        while self.servers() > size && self.queued.pop_back().is_some() {}
        while self.servers() > size
            && let Some(Boot { node, .. }) = self.booting.cancel_newest(now)
        {
            self.nodes.free(node, now);
        }
        let ready_before = self.ready;
        if self.servers() > size {
            let mut nodes = Vec::from_iter(self.offering.iter().map(|(_, node)| *node));
            nodes.sort_by_key(|node| self.nodes.pods_on(*node));
            for node in nodes {
                while self.servers() > size
                    && self.loads.get(node).is_some_and(|load| load.ready > 0)
                {
                    self.change(node, |load| load.ready -= 1);
                    self.nodes.free(node, now);
                }
            }
        }
        self.start_missing(now);
        ready_before - self.ready
    }

    fn start_missing(&mut self, now: f64) {
        while self.servers() < self.size {
            self.queued.push_back(now);
            self.created += 1;
        }
        while let Some(&created) = self.queued.front()
            && let Some(node) = self.nodes.place()
        {
            self.queued.pop_front();
            self.booting.begin(Boot { node, created, placed: now });
        }
        self.nodes.order_for(self.queued.len(), now);
    }

    fn change(&mut self, node: Node, edit: impl FnOnce(&mut Load)) {
        self.loads.resize(self.loads.len().max(node + 1), Load::default());
        let Some(load) = self.loads.get_mut(node) else { return };
        let before = *load;
        edit(load);
        self.ready = self.ready + load.ready as usize - before.ready as usize;
        self.offering.remove(&(before.matches, node));
        if load.ready > 0 {
            self.offering.insert((load.matches, node));
        }
    }
}
