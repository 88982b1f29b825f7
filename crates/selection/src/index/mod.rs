//! Every known server, arranged so that a pick does not depend on how many there are.
//!
//! Servers are grouped by namespace and by each label. A selector that is new, or whose smallest
//! group is small, scans that group. One that comes back gets a [`View`], which hangs on the
//! group and is kept in order from then on. No search does more at once than its
//! [`crate::Budget`] allows.

mod building;
mod order;
mod page;
mod query;
mod ruling;
mod search;
mod values;

use std::{mem, sync::Arc};

use foldhash::{HashMap, HashSet};
use muster_model::{FLEET_LABEL, Map, Name, Server, State, Text, Uid};
pub use order::Candidate;
pub use page::{Bookmark, Page};
pub use query::{Later, Route};
pub use search::Search;
use slab::Slab;
use values::Values;

use crate::{
    Census,
    cohorts::{CohortId, Cohorts},
    groups::{GroupId, Groups},
    position::{Load, NodeId, Position, Slot, ViewId},
    view::View,
};

#[derive(Default)]
pub struct Index {
    slots: HashMap<Uid, Slot>,
    /// By namespace and name.
    names: HashMap<Name, Slot>,
    entries: Slab<Entry>,
    node_ids: HashMap<Text, NodeId>,
    nodes: Slab<Node>,
    groups: Groups,
    views: Slab<View>,
    scratch: Option<Scratch>,
    values: Values,
    cohorts: Cohorts,
    /// Servers that new rules may have put in another cohort.
    misplaced: Vec<Slot>,
    /// Hashes of the selectors that were scanned for lately.
    scanned: HashSet<u64>,
    picks: u64,
}

pub struct Sample {
    pub servers: Vec<Arc<Server>>,
    pub is_whole: bool,
}

#[derive(Clone, Copy)]
struct Scratch {
    group: GroupId,
    view: ViewId,
}

struct Entry {
    server: Arc<Server>,
    cohort: CohortId,
    node: NodeId,
    groups: Box<[GroupId]>,
}

#[derive(Default)]
struct Node {
    servers: usize,
    load: Load,
    /// Views that may have servers here. Stale ones are dropped when the load next changes.
    views: HashSet<ViewId>,
}

/// Whether two states of one server are in the same groups and on the same node.
fn stays_put(old: &Server, new: &Server) -> bool {
    old.meta.labels == new.meta.labels
        && old.meta.name == new.meta.name
        && old.meta.namespace == new.meta.namespace
        && old.status.node_name == new.status.node_name
}

/// Whether a server that stays put has changed in nothing that a selector or an order looks at, as
/// when a write that was pending is confirmed.
fn ranks_alike(old: &Server, new: &Server) -> bool {
    old.status == new.status && old.meta.deleted == new.meta.deleted
}

impl Index {
    pub fn get(&self, uid: &Uid) -> Option<&Arc<Server>> {
        Some(&self.entries[*self.slots.get(uid)?].server)
    }

    pub fn named(&self, name: &Name) -> Option<&Arc<Server>> {
        Some(&self.entries[*self.names.get(name)?].server)
    }

    /// The states of a fleet's servers, or of a whole namespace's. `None` when it has no servers.
    pub fn census(&self, namespace: &Text, fleet: Option<&Text>) -> Option<&Census> {
        let key = Text::new_static(FLEET_LABEL);
        let group = self.groups.find(namespace, fleet.map(|fleet| (&key, fleet)))?;
        Some(&self.groups[group].census)
    }

    /// The Ready and Allocated servers of a fleet, or of a namespace, among the first `most`.
    pub fn sample(&self, namespace: &Text, fleet: Option<&Text>, most: usize) -> Sample {
        let key = Text::new_static(FLEET_LABEL);
        let group = self.groups.find(namespace, fleet.map(|fleet| (&key, fleet)));
        let slots = group.into_iter().flat_map(|group| self.groups[group].slots()).take(most);
        let servers = slots.map(|slot| &self.entries[slot].server);
        Sample {
            servers: servers.filter(|server| server.is_allocatable()).cloned().collect(),
            is_whole: group.is_none_or(|group| self.groups[group].size() <= most),
        }
    }

    /// The names of the fleets that have servers, in any namespace.
    pub fn fleets(&self) -> impl Iterator<Item = &Text> {
        self.groups.fleets()
    }

    /// Adds a server, or replaces the one with its uid.
    pub fn insert(&mut self, server: Arc<Server>) {
        match self.slots.get(&server.meta.uid) {
            Some(&slot) if stays_put(&self.entries[slot].server, &server) => {
                let may_turn = [&self.entries[slot].server, &server]
                    .iter()
                    .any(|one| one.meta.annotations.contains_key(muster_model::SILENT));
                self.update(slot, server);
                if may_turn {
                    self.move_to_its_cohort(slot);
                }
            }
            _ => {
                self.remove(&server.meta.uid);
                self.add(server);
            }
        }
    }

    pub fn remove(&mut self, uid: &Uid) {
        let Some(slot) = self.slots.remove(uid) else { return };
        let old = self.entries[slot].server.clone();
        // A new server of the same name may have come first.
        if self.names.get(&old.meta.full_name()) == Some(&slot) {
            self.names.remove(&old.meta.full_name());
        }
        self.refile(slot, Some(&old), None);
        let Entry { node, groups, .. } = self.entries.remove(slot);
        for view in self.groups.leave(&old, slot, &groups) {
            self.views.remove(view);
            self.scratch.take_if(|scratch| scratch.view == view);
        }
        if self.nodes[node].servers == 0 {
            self.nodes.remove(node);
            self.node_ids.remove(&old.status.node_name);
        }
    }

    fn add(&mut self, server: Arc<Server>) {
        let known = self.node_ids.entry(server.status.node_name.clone());
        let node = *known.or_insert_with(|| self.nodes.insert(Node::default()));
        let groups = self.groups.join(&server, self.entries.vacant_key());
        let cohort = self.cohorts.find_or_add(&server);
        let slot = self.entries.insert(Entry { server: server.clone(), cohort, node, groups });
        self.slots.insert(server.meta.uid.clone(), slot);
        self.names.insert(server.meta.full_name(), slot);
        self.refile(slot, None, Some(&server));
    }

    fn update(&mut self, slot: Slot, server: Arc<Server>) {
        let old = mem::replace(&mut self.entries[slot].server, server);
        if !ranks_alike(&old, &self.entries[slot].server) {
            let new = self.entries[slot].server.clone();
            self.refile(slot, Some(&old), Some(&new));
        }
    }

    /// Swaps one state of an entry's server for another, in its node's load, its groups' censuses
    /// and views, and the values.
    fn refile(&mut self, slot: Slot, old: Option<&Server>, new: Option<&Server>) {
        let no_lists = Map::default();
        let [old_lists, new_lists] = [old, new].map(|s| s.map_or(&no_lists, |s| &s.status.lists));
        self.values.replace(slot, old_lists, new_lists);
        let entry = &self.entries[slot];
        let node = &mut self.nodes[entry.node];
        let load = node.load;
        if let Some(old) = old {
            node.count(old, -1);
        }
        if let Some(new) = new {
            node.count(new, 1);
        }
        self.cohorts.count(entry.cohort, old, new);
        let place = Position { slot, cohort: entry.cohort, node: entry.node, load: node.load };
        for &group in &entry.groups {
            let group = &mut self.groups[group];
            if let Some(old) = old {
                group.census.remove(old);
            }
            if let Some(new) = new {
                group.census.add(new);
            }
            for &id in &group.views {
                let view = &mut self.views[id];
                if slot >= view.filled_below {
                    continue;
                }
                if let Some(old) = old.filter(|old| view.selector.matches(old)) {
                    view.remove(old, place);
                }
                if let Some(new) = new.filter(|new| view.selector.matches(new)) {
                    view.insert(new, place);
                    node.views.insert(id);
                }
            }
        }
        if place.load != load {
            let reload = |view: &mut View| view.reload(place.node, place.load);
            node.views.retain(|&id| self.views.get_mut(id).is_some_and(reload));
        }
    }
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
