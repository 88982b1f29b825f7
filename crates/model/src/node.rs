//! A Node, with only what says whether it is about to go.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;

use crate::{Map, Meta, Object, Text, or_default};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct Node {
    /// Without labels or annotations.
    pub meta: Meta,
    pub is_cordoned: bool,
    /// Whether it has a Ready condition that is not true.
    pub is_down: bool,
    /// Their keys.
    pub taints: Vec<Text>,
}

/// What a rule makes of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeState {
    #[default]
    Fine,
    Draining,
    /// Not Ready, or deleted.
    Dead,
}

/// A cluster's nodes. With none, nothing is known against any.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Nodes {
    by_name: BTreeMap<Text, Arc<Node>>,
    /// Whether a node that has no object has been deleted.
    is_complete: bool,
}

impl Node {
    /// Whether some rule could take it as draining.
    pub fn is_troubled(&self) -> bool {
        self.is_cordoned || self.is_down || !self.taints.is_empty()
    }

    /// Whether no rule could tell the two apart.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.is_cordoned, self.is_down, &self.taints)
            == (other.is_cordoned, other.is_down, &other.taints)
    }
}

impl Nodes {
    pub fn new(nodes: impl IntoIterator<Item = Arc<Node>>, is_complete: bool) -> Self {
        let by_name = BTreeMap::from_iter(nodes.into_iter().map(|n| (n.meta.name.clone(), n)));
        Self { is_complete: is_complete && !by_name.is_empty(), by_name }
    }

    pub fn get(&self, name: &Text) -> Option<&Node> {
        self.by_name.get(name).map(|node| &**node)
    }

    pub fn troubled(&self) -> impl Iterator<Item = &Text> {
        self.by_name.iter().filter(|(_, node)| node.is_troubled()).map(|(name, _)| name)
    }

    pub fn is_dead(&self, name: &Text) -> bool {
        self.get(name).map_or(self.is_complete && !name.is_empty(), |node| node.is_down)
    }

    /// Whether any rule could make something else of this node than it did with `earlier`.
    pub fn has_changed(&self, name: &Text, earlier: &Self) -> bool {
        match [self, earlier].map(|nodes| nodes.get(name).filter(|node| node.is_troubled())) {
            [Some(now), Some(then)] => !now.is_like(then),
            [None, None] => self.is_dead(name) != earlier.is_dead(name),
            _ => true,
        }
    }
}

impl Object for Node {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Deserialize)]
struct Stored {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    #[serde(deserialize_with = "or_default")]
    taints: Vec<Taint>,
}

#[derive(Deserialize)]
struct Taint {
    key: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    #[serde(rename = "type")]
    kind: Text,
    status: Text,
}

impl From<Stored> for Node {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        Self {
            meta: Meta { labels: Map::default(), annotations: Map::default(), ..metadata },
            is_cordoned: spec.unschedulable,
            is_down: status.conditions.iter().any(|c| c.kind == "Ready" && c.status != "True"),
            taints: spec.taints.into_iter().map(|taint| taint.key).collect(),
        }
    }
}
