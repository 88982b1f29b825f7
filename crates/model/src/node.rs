//! A Node, with only what says whether it is about to go.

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

impl Node {
    /// Whether some rule could take it as draining.
    pub fn is_troubled(&self) -> bool {
        self.is_cordoned || self.is_down || !self.taints.is_empty()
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
