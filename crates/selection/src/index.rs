//! Every known server, arranged so that a pick does not depend on how many there are.
//!
//! Servers are grouped by namespace and by each label. A selector that is new, or whose smallest
//! group is small, scans that group. One that comes back gets a [`View`], which hangs on the
//! group and is kept in order from then on.

use std::{cmp::Reverse, collections::BinaryHeap, hash::BuildHasher, iter, sync::Arc};

use foldhash::{HashMap, HashSet, fast::FixedState};
use muster_model::{Scheduling, Server, State, Text, Uid};
use slab::Slab;

use crate::{
    Census, Ranking, Selector,
    view::{Load, NodeId, Rank, Slot, View, shuffled},
};

/// Scanning a group this small is as quick as keeping a view of it.
const SMALL_GROUP: usize = 32;
/// Every change to a server visits the views of its groups, so they are few.
const VIEWS_PER_GROUP: usize = 32;
/// A view makes way only after this many picks without use, so that many selectors cannot thrash.
const IDLE_PICKS: u64 = 4096;

#[derive(Default)]
pub struct Index {
    slots: HashMap<Uid, Slot>,
    entries: Slab<Entry>,
    node_ids: HashMap<Text, NodeId>,
    nodes: Slab<Node>,
    groups: HashMap<GroupKey, Group>,
    views: Slab<View>,
    /// By namespace and fleet; `None` counts the whole namespace.
    censuses: HashMap<(Text, Option<Text>), Census>,
    /// Hashes of the selectors that were scanned for lately.
    scanned: HashSet<u64>,
    picks: u64,
}

struct Entry {
    server: Arc<Server>,
    node: NodeId,
}

#[derive(Default)]
struct Node {
    servers: usize,
    load: Load,
    /// Views that may have servers here. Stale ones are dropped when the load next changes.
    views: HashSet<usize>,
}

/// A namespace and a label; no label is the whole namespace.
type GroupKey = (Text, Option<(Text, Text)>);

#[derive(Default)]
struct Group {
    members: HashSet<Slot>,
    views: Vec<usize>,
}

fn group_keys<'a>(
    namespace: &'a Text,
    labels: impl Iterator<Item = (&'a Text, &'a Text)>,
) -> impl Iterator<Item = GroupKey> {
    let labels = labels.map(|(key, value)| Some((key.clone(), value.clone())));
    labels.chain([None]).map(|label| (namespace.clone(), label))
}

fn groups_of(server: &Server) -> impl Iterator<Item = GroupKey> {
    group_keys(&server.meta.namespace, server.meta.labels.iter())
}

fn is_in(server: &Server, (namespace, label): &GroupKey) -> bool {
    let has = |(key, value): &(Text, Text)| server.meta.labels.get(key) == Some(value);
    server.meta.namespace == *namespace && label.as_ref().is_none_or(has)
}

/// Whether two states of one server differ in nothing that a selector or an order looks at, as when
/// a write that was pending is confirmed.
fn files_alike(old: &Server, new: &Server) -> bool {
    old.status == new.status
        && old.meta.labels == new.meta.labels
        && old.meta.deleted == new.meta.deleted
}

fn censuses_of(server: &Server) -> impl Iterator<Item = (Text, Option<Text>)> {
    let fleet = server.fleet().cloned().map(Some);
    fleet.into_iter().chain([None]).map(|fleet| (server.meta.namespace.clone(), fleet))
}

impl Index {
    pub fn get(&self, uid: &Uid) -> Option<&Arc<Server>> {
        Some(&self.entries[*self.slots.get(uid)?].server)
    }

    /// The states of a fleet's servers, or of a whole namespace's. `None` when it has no servers.
    pub fn census(&self, namespace: &Text, fleet: Option<&Text>) -> Option<&Census> {
        self.censuses.get(&(namespace.clone(), fleet.cloned()))
    }

    /// The names of the fleets that have servers, in any namespace.
    pub fn fleets(&self) -> impl Iterator<Item = &Text> {
        self.censuses.keys().filter_map(|(_, fleet)| fleet.as_ref())
    }

    /// Adds a server, or replaces the one with its uid.
    pub fn insert(&mut self, server: Arc<Server>) {
        let known = self.slots.get(&server.meta.uid).copied();
        if let Some(entry) =
            known.map(|slot| &mut self.entries[slot]).filter(|e| files_alike(&e.server, &server))
        {
            entry.server = server;
            return;
        }
        let node = self.node_id(&server.status.node_name);
        let entry = Entry { server: server.clone(), node };
        let (slot, old) = match known {
            Some(slot) => (slot, Some(std::mem::replace(&mut self.entries[slot], entry))),
            None => (self.entries.insert(entry), None),
        };
        let load = self.nodes[node].load;
        self.nodes[node].count(&server, 1);
        match &old {
            Some(old) => self.withdraw(old, slot, Some(&server)),
            None => drop(self.slots.insert(server.meta.uid.clone(), slot)),
        }
        self.file(&server, slot, node, old.as_ref().map(|old| &*old.server));
        if self.nodes[node].load != load {
            self.reload(node);
        }
        if let Some(old) = old.filter(|old| old.node != node) {
            self.leave_node(&old);
        }
    }

    pub fn remove(&mut self, uid: &Uid) {
        if let Some(slot) = self.slots.remove(uid) {
            let old = self.entries.remove(slot);
            self.withdraw(&old, slot, None);
            self.leave_node(&old);
        }
    }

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
            Plan::Scan(group) => self.scan(&group, selector, ranking, seed),
            Plan::View(view) => {
                self.views[view].last_used = self.picks;
                self.views[view].slots(seed)
            }
        };
        slots.map(|slot| &self.entries[slot].server)
    }

    fn plan(&mut self, namespace: &Text, selector: &Selector, ranking: &Ranking) -> Plan {
        let mut smallest: Option<(usize, GroupKey)> = None;
        for key in group_keys(namespace, selector.labels.required_labels()) {
            let Some(group) = self.groups.get(&key) else { return Plan::Nothing };
            let serves = |view: &View| view.selector == *selector && view.ranking == *ranking;
            if let Some(&view) = group.views.iter().find(|&&view| serves(&self.views[view])) {
                return Plan::View(view);
            }
            if smallest.as_ref().is_none_or(|(size, _)| group.members.len() < *size) {
                smallest = Some((group.members.len(), key));
            }
        }
        let Some((size, key)) = smallest else { return Plan::Nothing };
        if size > SMALL_GROUP
            && self.seen_before(FixedState::default().hash_one((namespace, selector, ranking)))
            && let Some(view) = self.add_view(&key, selector, ranking)
        {
            return Plan::View(view);
        }
        Plan::Scan(key)
    }

    fn seen_before(&mut self, hash: u64) -> bool {
        if self.scanned.len() as u64 > IDLE_PICKS {
            self.scanned.clear();
        }
        !self.scanned.insert(hash)
    }

    fn add_view(
        &mut self,
        key: &GroupKey,
        selector: &Selector,
        ranking: &Ranking,
    ) -> Option<usize> {
        let group = self.groups.get_mut(key)?;
        let idle = |view: &mut usize| self.views[*view].last_used + IDLE_PICKS < self.picks;
        if group.views.len() >= VIEWS_PER_GROUP {
            let evicted = group.views.extract_if(.., idle).next()?;
            self.views.remove(evicted);
        }
        let id = self.views.insert(View::new(selector.clone(), ranking.clone()));
        group.views.push(id);
        for &slot in &group.members {
            let Entry { server, node } = &self.entries[slot];
            if selector.matches(server) {
                self.views[id].insert(server, slot, *node, self.nodes[*node].load);
                self.nodes[*node].views.insert(id);
            }
        }
        Some(id)
    }

    fn scan(
        &self,
        group: &GroupKey,
        selector: &Selector,
        ranking: &Ranking,
        seed: u64,
    ) -> Box<dyn Iterator<Item = Slot>> {
        let members = self.groups.get(group).into_iter().flat_map(|group| &group.members);
        let matches = members.copied().filter(|&slot| selector.matches(&self.entries[slot].server));
        if ranking.is_random() {
            let slots: Vec<_> = matches.collect();
            return Box::new(shuffled(slots.len(), seed).map(move |n| slots[n]));
        }
        let packed = ranking.scheduling == Scheduling::Packed;
        let standing = |slot: Slot| {
            let Entry { server, node } = &self.entries[slot];
            (packed.then(|| self.nodes[*node].load), Reverse(Rank::new(ranking, server, slot)))
        };
        let mut heap: BinaryHeap<_> = matches.map(standing).collect();
        Box::new(iter::from_fn(move || heap.pop().map(|(_, Reverse(rank))| rank.slot)))
    }

    /// Enters a server in its groups, their views and its censuses.
    fn file(&mut self, server: &Server, slot: Slot, node: NodeId, predecessor: Option<&Server>) {
        for key in groups_of(server) {
            let joins = predecessor.is_none_or(|old| !is_in(old, &key));
            let group = self.groups.entry(key).or_default();
            if joins {
                group.members.insert(slot);
            }
            for &view in &group.views {
                if self.views[view].selector.matches(server) {
                    self.views[view].insert(server, slot, node, self.nodes[node].load);
                    self.nodes[node].views.insert(view);
                }
            }
        }
        for key in censuses_of(server) {
            self.censuses.entry(key).or_default().add(server);
        }
    }

    /// Undoes [`Self::file`], but leaves the server in the groups that its `successor` is in too.
    fn withdraw(&mut self, old: &Entry, slot: Slot, successor: Option<&Server>) {
        let server = &*old.server;
        self.nodes[old.node].count(server, -1);
        for key in groups_of(server) {
            let Some(group) = self.groups.get_mut(&key) else { continue };
            for &view in &group.views {
                if self.views[view].selector.matches(server) {
                    self.views[view].remove(server, slot, old.node);
                }
            }
            let stays = successor.is_some_and(|next| is_in(next, &key));
            if !stays && group.members.remove(&slot) && group.members.is_empty() {
                group.views.iter().for_each(|&view| drop(self.views.remove(view)));
                self.groups.remove(&key);
            }
        }
        for key in censuses_of(server) {
            let Some(census) = self.censuses.get_mut(&key) else { continue };
            census.remove(server);
            if census.is_empty() {
                self.censuses.remove(&key);
            }
        }
    }

    fn node_id(&mut self, name: &Text) -> NodeId {
        *self.node_ids.entry(name.clone()).or_insert_with(|| self.nodes.insert(Node::default()))
    }

    fn reload(&mut self, id: NodeId) {
        let Node { load, views, .. } = &mut self.nodes[id];
        views.retain(|&view| self.views.get_mut(view).is_some_and(|view| view.reload(id, *load)));
    }

    fn leave_node(&mut self, old: &Entry) {
        self.reload(old.node);
        if self.nodes[old.node].servers == 0 {
            self.nodes.remove(old.node);
            self.node_ids.remove(&old.server.status.node_name);
        }
    }
}

enum Plan {
    Nothing,
    View(usize),
    Scan(GroupKey),
}

impl Node {
    /// Like Agones, this goes by state alone: a server being deleted still occupies its node.
    fn count(&mut self, server: &Server, by: i32) {
        self.servers = self.servers.saturating_add_signed(by as isize);
        match server.status.state {
            State::Allocated => self.load.allocated = self.load.allocated.saturating_add_signed(by),
            State::Ready => self.load.ready = self.load.ready.saturating_add_signed(by),
            _ => {}
        }
    }
}
