//! What the rules come to, given the cluster's nodes and builds.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Builds, Occupancy, Rule, RuleSpec};
use crate::{Fleet, Name, Node, Server, ServerSet, Text};

/// By Fleet.
pub type Rulebook = BTreeMap<Name, FleetTerms>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FleetTerms {
    /// Empty unless the rule asks to avoid them.
    pub draining_nodes: BTreeSet<Text>,
    pub builds: Builds,
    /// The GameServerSets that have the Fleet's template. With none known, no build counts as old.
    pub current_builds: Vec<Text>,
    pub weight: Option<u32>,
    pub occupancy: Option<Occupancy>,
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
        spec: &RuleSpec,
        fleet: Option<&Fleet>,
        sets: &[Arc<ServerSet>],
        nodes: &[Arc<Node>],
    ) -> Self {
        let draining = nodes.iter().filter(|node| spec.needs_nodes() && spec.is_draining(node));
        let current = sets
            .iter()
            .filter(|set| spec.needs_builds() && fleet.is_some_and(|fleet| set.is_current(fleet)));
        Self {
            draining_nodes: draining.map(|node| node.meta.name.clone()).collect(),
            builds: spec.builds,
            current_builds: current.map(|set| set.meta.name.clone()).collect(),
            weight: spec.weight,
            occupancy: spec.reclaim.as_ref().and_then(|reclaim| reclaim.occupancy.clone()),
        }
    }

    pub fn is_draining(&self, server: &Server) -> bool {
        self.draining_nodes.contains(&server.status.node_name)
    }

    pub fn is_old(&self, build: Option<&Text>) -> bool {
        !self.current_builds.is_empty() && build.is_some_and(|b| !self.current_builds.contains(b))
    }
}
