//! The objects at one moment, and the same arranged by Fleet.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use foldhash::HashMap;
use jiff::Timestamp;
use muster_fleet::{Diagnosis, Playability, StartTimes, Trouble, why_stuck};
use muster_model::{
    Cause, ClusterPolicy, Fleet, Name, Node, NodeState, Nodes, Pod, Server, ServerSet, State, Text,
    Uid,
    rule::{FleetTerms, Reclaim, Rule, in_force},
    scaler::{AgonesScaler, Ceiling, Scaler},
};

use crate::Ended;

pub struct Snapshot {
    pub time: Timestamp,
    pub fleets: Vec<Arc<Fleet>>,
    pub servers: Vec<Arc<Server>>,
    pub scalers: Vec<Arc<Scaler>>,
    pub agones_scalers: Vec<Arc<AgonesScaler>>,
    pub ceilings: Vec<Arc<Ceiling>>,
    pub rules: Vec<Arc<Rule>>,
    pub sets: Vec<Arc<ServerSet>>,
    pub nodes: Vec<Arc<Node>>,
    pub policies: Vec<Arc<ClusterPolicy>>,
    /// Whether a node that is not among them has been deleted.
    pub has_every_node: bool,
    pub start_times: StartTimes,
    pub diagnoses: BTreeMap<Name, Diagnosis>,
    pub ended: HashMap<Uid, Ended>,
    /// The autoscalers' Leases that nobody holds, each with when it was last renewed, if that is known.
    pub vacant_leases: BTreeMap<Text, Option<Timestamp>>,
    /// Whether there may be scalers that could not be read.
    pub may_lack_scalers: bool,
    /// Why the last edit of local files was not applied.
    pub rejected_edit: Option<String>,
    /// What could not be read, and so is missing.
    pub notes: Vec<String>,
}

/// One Fleet, or the servers of a namespace that are in none.
pub(crate) struct Group<'a> {
    pub name: Name,
    pub fleet: Option<&'a Fleet>,
    pub rule: Option<Arc<Rule>>,
    pub servers: Vec<&'a Server>,
    pub current_build: Option<&'a Text>,
    pub draining_nodes: BTreeSet<&'a Text>,
    pub dead_nodes: BTreeSet<&'a Text>,
    /// Those that are Ready or Allocated, and take no new player.
    pub unplayable: BTreeMap<&'a Uid, Playability>,
    /// The age at which a start counts as slow.
    pub slow_after: Duration,
    pub diagnosis: Option<&'a Diagnosis>,
    pub time: Timestamp,
    /// The next Fleet of its scaler's overflow, and the first.
    pub overflows_to: Option<Text>,
    pub overflows_from: Option<Text>,
    /// Whether another of those Fleets has a Ready server.
    pub is_covered: bool,
    current_build_works: bool,
}

impl Snapshot {
    /// One with nothing in it.
    pub fn new(time: Timestamp, start_times: StartTimes) -> Self {
        Self {
            time,
            fleets: Vec::new(),
            servers: Vec::new(),
            scalers: Vec::new(),
            agones_scalers: Vec::new(),
            ceilings: Vec::new(),
            rules: Vec::new(),
            sets: Vec::new(),
            nodes: Vec::new(),
            policies: Vec::new(),
            has_every_node: false,
            start_times,
            diagnoses: BTreeMap::new(),
            ended: HashMap::default(),
            vacant_leases: BTreeMap::new(),
            may_lack_scalers: false,
            rejected_edit: None,
            notes: Vec::new(),
        }
    }

    /// Every server once, those that are gone too.
    pub(crate) fn with_ended(&self) -> impl Iterator<Item = &Server> {
        let running =
            self.servers.iter().filter(|server| !self.ended.contains_key(&server.meta.uid));
        running.chain(self.ended.values().map(|ended| &ended.server)).map(|server| &**server)
    }

    /// In the order of their names. They include the Fleets that are only named, by a scaler or a rule.
    pub(crate) fn groups(&self) -> Vec<Group<'_>> {
        let mut members = HashMap::<Name, Vec<&Server>>::default();
        members.extend(self.fleets.iter().map(|fleet| (fleet.meta.full_name(), Vec::new())));
        let scaled = self
            .scalers
            .iter()
            .flat_map(|s| s.fleets())
            .chain(self.agones_scalers.iter().map(|s| s.fleet()));
        members.extend(
            scaled.chain(self.rules.iter().map(|rule| rule.fleet())).map(|name| (name, Vec::new())),
        );
        for server in &self.servers {
            members.entry(server.group()).or_default().push(server);
        }
        let (rules, nodes) = (in_force(&self.rules), self.node_states());
        let members = BTreeMap::from_iter(members).into_iter();
        members.map(|(name, servers)| self.arrange(name, servers, &rules, &nodes)).collect()
    }

    pub(crate) fn group(&self, name: &Name) -> Group<'_> {
        let members = self.servers.iter().map(|server| &**server).filter(|s| s.group() == *name);
        self.arrange(name.clone(), members.collect(), &in_force(&self.rules), &self.node_states())
    }

    pub(crate) fn node_states(&self) -> Nodes {
        Nodes::new(self.nodes.iter().cloned(), self.has_every_node)
    }

    /// The Fleets that exist of a scaler which has this one in its overflow, or first. Otherwise none.
    fn family_of(&self, fleet: &Name) -> Vec<Name> {
        let mut scalers =
            self.scalers.iter().filter(|s| !s.spec.dry_run && !s.spec.overflow.is_empty());
        let scaler = scalers.find(|scaler| scaler.fleets().any(|one| one == *fleet));
        let exists = |name: &Name| self.fleets.iter().any(|one| one.meta.full_name() == *name);
        scaler.into_iter().flat_map(|scaler| scaler.fleets()).filter(exists).collect()
    }

    fn arrange<'a>(
        &'a self,
        name: Name,
        servers: Vec<&'a Server>,
        rules: &BTreeMap<Name, Arc<Rule>>,
        nodes: &Nodes,
    ) -> Group<'a> {
        let fleet = self.fleets.iter().map(|fleet| &**fleet).find(|f| f.meta.full_name() == name);
        let family = self.family_of(&name);
        let rule = rules.get(&name).or_else(|| rules.get(family.first()?)).cloned();
        let terms = rule.as_ref().map(|rule| FleetTerms::new(rule, &[], &[])).unwrap_or_default();
        let place = family.iter().position(|one| *one == name).unwrap_or(0);
        let can_serve = |server: &&Arc<Server>| {
            server.is(State::Ready) && server.is_live() && !nodes.is_dead(&server.status.node_name)
        };
        let in_family =
            |server: &Arc<Server>| server.group() != name && family.contains(&server.group());
        let used = servers.iter().map(|server| &server.status.node_name);
        let nodes_in =
            |state| used.clone().filter(|node| terms.state_of(node, nodes) == state).collect();
        let in_service = servers.iter().filter(|server| server.is_allocatable());
        let judged = in_service
            .map(|&server| (&server.meta.uid, Playability::of(server, Some(&terms), nodes)));
        let current_set =
            fleet.and_then(|fleet| self.sets.iter().find(|set| set.is_current(fleet)));
        let newest = || servers.iter().max_by_key(|server| server.meta.created)?.build();
        let current_build = current_set.map(|set| &set.meta.name).or_else(newest);
        let works = |server: &&Server| server.build() == current_build && server.is_allocatable();
        Group {
            draining_nodes: nodes_in(NodeState::Draining),
            dead_nodes: nodes_in(NodeState::Dead),
            unplayable: judged.filter(|(_, playability)| !playability.can_play()).collect(),
            overflows_to: family.get(place + 1).map(|next| next.name.clone()),
            overflows_from: family.first().filter(|_| place > 0).map(|first| first.name.clone()),
            is_covered: !family.is_empty() && self.servers.iter().filter(can_serve).any(in_family),
            current_build_works: servers.iter().any(works),
            slow_after: self.start_times.slow_after(&name),
            diagnosis: self.diagnoses.get(&name),
            time: self.time,
            name,
            fleet,
            rule,
            servers,
            current_build,
        }
    }
}

impl<'a> Group<'a> {
    /// Those that are not being deleted.
    pub fn present(&self) -> impl Iterator<Item = &'a Server> {
        self.servers.iter().copied().filter(|server| server.meta.deleted.is_none())
    }

    pub fn reclaim(&self) -> Option<&Reclaim> {
        self.rule.as_ref()?.spec.reclaim.as_ref()
    }

    /// Why a server that is in service needs attention.
    pub fn why_unplayable(&self, server: &Server) -> Option<String> {
        let node = &server.status.node_name;
        if self.dead_nodes.contains(node) && (server.is_allocatable() || server.is_protected()) {
            return Some(format!("its node {node} is dead"));
        }
        let why = "its game has stopped acknowledging, so it gets no new players until it does";
        self.unplayable.contains_key(&server.meta.uid).then(|| why.into())
    }

    pub fn is_old(&self, server: &Server) -> bool {
        server.build().is_some() && server.build() != self.current_build
    }

    pub fn current_build_works(&self) -> bool {
        self.current_build_works
    }

    /// Why a server is not in service, unless it is on its way or a later build has replaced it.
    pub fn why_stuck(&self, server: &Server) -> Option<String> {
        self.why_stuck_with(server, self.diagnosis.and_then(|known| known.pod_like(server)))
    }

    pub fn why_stuck_with(&self, server: &Server, pod: Option<&Pod>) -> Option<String> {
        if self.is_old(server) && self.current_build_works && !server.is_allocatable() {
            return None;
        }
        let Server { meta, status, .. } = server;
        if let Some(reason) = &status.reason {
            return Some(reason.to_string());
        }
        if status.state.is_before_ready() {
            let is_taken_over = self.overflows_to.is_some() && matches!(pod, Some(Pod::NoNode(_)));
            if server.last_allocated().is_some() || meta.deleted.is_some() || is_taken_over {
                return None;
            } else if let Some(trouble) = pod.and_then(|pod| Trouble::of(server, pod)) {
                return Some(trouble.words);
            } else if server.age(self.time) < self.slow_after {
                return None;
            }
        }
        why_stuck(status.state, pod)
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.diagnosis?
            .trouble()
            .filter(|one| one.cause != Cause::NoNode || self.overflows_to.is_none())
    }

    /// By the rule's occupancy or, with none, by all its counters and lists.
    pub fn is_empty(&self, server: &Server) -> bool {
        let occupancy = self.reclaim().and_then(|reclaim| reclaim.occupancy.as_ref());
        let shows_a_player = match occupancy {
            Some(occupancy) => occupancy.shows_a_player(server),
            None => tallies(server).map(|(_, tally)| tally.count > 0).reduce(|a, b| a || b),
        };
        server.is(State::Allocated) && shows_a_player == Some(false)
    }

    pub fn since_allocation(&self, server: &Server) -> Option<Duration> {
        let stamp: Timestamp = server.last_allocated()?.parse().ok()?;
        Some(
            self.time.duration_since(stamp.max(server.meta.created)).try_into().unwrap_or_default(),
        )
    }
}

/// A server's lists and then its counters, each as a count and a capacity.
pub(crate) fn tallies(server: &Server) -> impl Iterator<Item = (&Text, muster_model::Counter)> {
    let lists = server.status.lists.iter().map(|(key, list)| (key, list.counter()));
    lists.chain(server.status.counters.iter().map(|(key, counter)| (key, *counter)))
}
