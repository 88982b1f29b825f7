//! What the rules come to, given the cluster's nodes and builds.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use super::{
    Acknowledge, Builds, DRAINING_TAINTS, DrainingNodes, HoldBack, Occupancy, Requests, Rule,
    RuleSpec,
};
use crate::{
    BUILD_LABEL, Fleet, LabelSelector, Map, Name, NodeState, Nodes, Server, ServerSet, Text,
    scaler::Ceiling,
};

/// Each half is replaced by itself, so that a change to a node costs nothing for each rule.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rulebook {
    pub fleets: Arc<BTreeMap<Name, FleetTerms>>,
    pub nodes: Arc<Nodes>,
}

/// The default is for a Fleet with no rule.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FleetTerms {
    pub draining_nodes: DrainingNodes,
    pub draining_taints: Option<Vec<Text>>,
    pub builds: Builds,
    /// The GameServerSets that have the Fleet's template. With none known, no build counts as old.
    pub current_builds: Vec<Text>,
    /// Each label that the template of any of its builds has, with its value in the current one.
    pub build_labels: Map<Option<Text>>,
    pub weight: Option<u32>,
    pub occupancy: Option<Occupancy>,
    pub shared_writes: Option<bool>,
    pub acknowledge: Option<Acknowledge>,
    pub hold_back: Option<HoldBack>,
    pub requests: Option<Arc<Requests>>,
    pub stands_in_for: Option<Text>,
    /// The Fleets that stand in for this one, or for one that does.
    pub stand_ins: Vec<Text>,
    /// Its place in the overflow of the Fleet that it stands in for, from 1; otherwise 0.
    pub cost: u8,
    /// Its overflow Fleets that have no rule of their own, so that this one's applies to them.
    pub heirs: Vec<Text>,
    /// These three are from the rule's status, so that every replica and every program has the same.
    pub has_acknowledged: bool,
    pub waits_longer: bool,
    pub silent_builds: Vec<Text>,
}

impl Rulebook {
    /// What the rules in force and the scalers' overflow come to. A Fleet in two overflows is in the older's.
    pub fn terms(
        rules: &BTreeMap<Name, Arc<Rule>>,
        scalers: &[Arc<Ceiling>],
        fleets: &[Arc<Fleet>],
        sets: &[Arc<ServerSet>],
    ) -> BTreeMap<Name, FleetTerms> {
        let mut scalers = Vec::from_iter(scalers.iter().filter(|one| !one.overflow.is_empty()));
        scalers.sort_by_key(|one| (one.meta.created, &one.meta.name));
        let mut places = BTreeMap::<Name, (&Name, u8)>::new();
        for scaler in scalers {
            for (cost, one) in (1..=u8::MAX).zip(&scaler.overflow) {
                places
                    .entry(scaler.fleet.sibling(&one.fleet_name))
                    .or_insert((&scaler.fleet, cost));
            }
        }
        let fleets = BTreeMap::from_iter(fleets.iter().map(|f| (f.meta.full_name(), &**f)));
        let mut all = BTreeMap::from_iter(rules.iter().map(|(name, rule)| {
            let overflow = places.iter().filter(|(_, (first, _))| *first == name);
            let names = Vec::from_iter([name].into_iter().chain(overflow.map(|(other, _)| other)));
            let own = Vec::from_iter(names.iter().filter_map(|one| fleets.get(*one).copied()));
            let heirs = names.iter().filter(|one| !rules.contains_key(**one));
            let heirs = heirs.map(|one| one.name.clone()).collect();
            (name.clone(), FleetTerms { heirs, ..FleetTerms::new(rule, &own, sets) })
        }));
        for (name, (first, cost)) in places {
            let inherited = all.get(first).cloned().unwrap_or_default();
            let inherited = FleetTerms { hold_back: None, heirs: Vec::new(), ..inherited };
            let terms = all.entry(name).or_insert(inherited);
            (terms.stands_in_for, terms.cost) = (Some(first.name.clone()), cost);
        }
        Self::link(all)
    }

    /// Tells each Fleet of those that stand in for it.
    fn link(mut fleets: BTreeMap<Name, FleetTerms>) -> BTreeMap<Name, FleetTerms> {
        let next = |fleet: &Name| fleets.get(fleet)?.stands_in_for.clone();
        let pairs = fleets.keys().flat_map(|stand_in| {
            let others = stood_in_for(stand_in, next).into_iter();
            others
                .filter(move |other| other != stand_in)
                .map(|other| (other, stand_in.name.clone()))
        });
        for (fleet, stand_in) in Vec::from_iter(pairs) {
            fleets.entry(fleet).or_default().stand_ins.push(stand_in);
        }
        fleets
    }

    pub fn stand_ins(&self, fleet: &Name) -> &[Text] {
        self.fleets.get(fleet).map_or(&[], |terms| &terms.stand_ins)
    }

    /// The Fleet in whose overflow this one is.
    pub fn overflows_from(&self, fleet: &Name) -> Option<Name> {
        let terms = self.fleets.get(fleet).filter(|terms| terms.cost > 0)?;
        Some(fleet.sibling(terms.stands_in_for.as_ref()?))
    }

    /// The weight that the Fleet draws by, with the Fleet that has it. An overflow Fleet draws as its first.
    pub fn weight_of(&self, fleet: &Name) -> Option<(Name, u32)> {
        let (first, terms) = self.upward_from(fleet).find(|(_, terms)| terms.cost == 0)?;
        Some((first, terms.weight?))
    }

    /// Of the Fleets that could serve a request, the least grows for it first: the heaviest, and then the cheapest.
    pub fn turn_of(&self, fleet: &Name) -> impl Ord + use<> {
        let weight = self.weight_of(fleet).map_or(RuleSpec::DEFAULT_WEIGHT, |(_, weight)| weight);
        (Reverse(weight), self.fleets.get(fleet).map_or(0, |terms| terms.cost))
    }

    /// The Fleet itself, and then those that it stands in for.
    pub fn upward_from(&self, fleet: &Name) -> impl Iterator<Item = (Name, &FleetTerms)> {
        let others = stood_in_for(fleet, |fleet| self.fleets.get(fleet)?.stands_in_for.clone());
        let all = [fleet.clone()].into_iter().chain(others);
        all.filter_map(|fleet| self.fleets.get(&fleet).map(|terms| (fleet, terms)))
    }

    /// What holds a Fleet's last Ready servers back, and the Fleets whose servers count toward that.
    pub fn hold_back_of(&self, fleet: &Name) -> Option<(HoldBack, Vec<Name>)> {
        self.upward_from(fleet).find_map(|(first, terms)| {
            let others = terms.stand_ins.iter().map(|name| first.sibling(name));
            Some((terms.hold_back?, others.chain([first.clone()]).collect()))
        })
    }

    /// Whether any node is draining for any Fleet.
    pub fn has_drain(&self) -> bool {
        let no_rule = FleetTerms::default();
        let mut all =
            self.fleets.values().filter(|terms| terms.draining_taints.is_some()).chain([&no_rule]);
        all.any(|terms| {
            self.nodes
                .troubled()
                .any(|node| terms.state_of(node, &self.nodes) == NodeState::Draining)
        })
    }

    /// `None` if the server's Fleet has no rule.
    pub fn terms_for(&self, server: &Server) -> Option<&FleetTerms> {
        self.fleets.get(&server.fleet_name().filter(|_| !self.fleets.is_empty())?)
    }
}

/// The Fleets that one stands in for, nearest first. In a circle, the last is the Fleet itself.
pub fn stood_in_for(fleet: &Name, next: impl Fn(&Name) -> Option<Text>) -> Vec<Name> {
    let mut found = Vec::<Name>::new();
    while let Some(other) = next(found.last().unwrap_or(fleet)).map(|name| fleet.sibling(&name))
        && !found.contains(&other)
        && found.last() != Some(fleet)
    {
        found.push(other);
    }
    found
}

/// The one rule of each Fleet that counts: the oldest that is valid.
pub fn in_force(rules: &[Arc<Rule>]) -> BTreeMap<Name, Arc<Rule>> {
    let is_usable = |rule: &&Arc<Rule>| rule.meta.deleted.is_none() && rule.spec.check().is_ok();
    let mut usable = Vec::from_iter(rules.iter().filter(is_usable));
    usable.sort_by_key(|rule| (rule.meta.created, &rule.meta.name));
    usable.into_iter().rev().map(|rule| (rule.fleet(), rule.clone())).collect()
}

impl FleetTerms {
    pub fn new(
        Rule { spec, status, .. }: &Rule,
        fleets: &[&Fleet],
        sets: &[Arc<ServerSet>],
    ) -> Self {
        let ruled = fleets.iter().filter(|_| spec.needs_builds());
        let current = ruled.flat_map(|fleet| sets.iter().filter(|set| set.is_current(fleet)));
        let first = fleets.first().filter(|_| spec.needs_builds());
        let build_labels = first.iter().flat_map(|fleet| {
            let is_own = |set: &&Arc<ServerSet>| {
                set.meta.namespace == fleet.meta.namespace
                    && set.meta.labels.get(crate::FLEET_LABEL) == Some(&fleet.meta.name)
            };
            let keys = sets.iter().filter(is_own).flat_map(|set| set.labels.keys());
            keys.map(|key| (key.clone(), fleet.template.labels.get(key).cloned()))
        });
        let has_acknowledged =
            spec.acknowledge.as_ref().is_some_and(|asked| status.acknowledged_with == asked.name());
        Self {
            has_acknowledged,
            waits_longer: status.waits_longer,
            silent_builds: if has_acknowledged { status.silent_builds.clone() } else { Vec::new() },
            draining_nodes: spec.draining_nodes,
            draining_taints: spec.draining_taints.clone(),
            builds: spec.builds,
            current_builds: current.map(|set| set.meta.name.clone()).collect(),
            build_labels: build_labels.collect(),
            weight: spec.weight,
            occupancy: spec.reclaim.as_ref().and_then(|reclaim| reclaim.occupancy.clone()),
            shared_writes: spec.shared_writes,
            acknowledge: spec.acknowledge.clone(),
            hold_back: spec.hold_back,
            requests: spec.requests.clone().map(Arc::new),
            stands_in_for: spec.stands_in_for.clone(),
            ..Self::default()
        }
    }

    /// The node's state, whatever the rule does about it.
    pub fn state_of(&self, node: &Text, nodes: &Nodes) -> NodeState {
        let is_draining_taint = |key: &Text| match &self.draining_taints {
            Some(listed) => listed.contains(key),
            None => DRAINING_TAINTS.contains(&key.as_str()),
        };
        match nodes.get(node) {
            _ if nodes.is_dead(node) => NodeState::Dead,
            Some(node) if node.is_cordoned || node.taints.iter().any(is_draining_taint) => {
                NodeState::Draining
            }
            _ => NodeState::Fine,
        }
    }

    /// The same as it bears on the order of servers.
    pub fn rank_of(&self, node: &Text, nodes: &Nodes) -> NodeState {
        match self.draining_nodes {
            DrainingNodes::Use => NodeState::Fine,
            DrainingNodes::Avoid | DrainingNodes::Retire => self.state_of(node, nodes),
        }
    }

    pub fn avoids(&self, node: &Text, nodes: &Nodes) -> bool {
        self.rank_of(node, nodes) != NodeState::Fine
    }

    /// Whether no server of the current build could fit, going by the labels that builds give.
    pub fn rules_out_current(&self, labels: &LabelSelector) -> bool {
        let fails = |key: &str, value| {
            labels.match_labels.get(key).is_some_and(|wanted| Some(wanted) != value)
                || labels
                    .match_expressions
                    .iter()
                    .any(|term| term.key == key && !term.admits(value))
        };
        let is_other_build = |build| fails(BUILD_LABEL, Some(build));
        self.build_labels.iter().any(|(key, value)| fails(key, value.as_ref()))
            || (!self.current_builds.is_empty() && self.current_builds.iter().all(is_other_build))
    }

    pub fn is_old(&self, build: Option<&Text>) -> bool {
        !self.current_builds.is_empty() && build.is_some_and(|b| !self.current_builds.contains(b))
    }
}
