//! A GameServerAllocationPolicy: one cluster that a request may be sent to.

use serde::Deserialize;

use crate::{Meta, Object, Text, or_default};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct ClusterPolicy {
    pub meta: Meta,
    pub priority: i32,
    pub weight: u64,
    pub connection: Connection,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Connection {
    pub cluster_name: Text,
    /// None means this cluster.
    #[serde(deserialize_with = "or_default")]
    pub allocation_endpoints: Vec<Text>,
    pub secret_name: Text,
    pub namespace: Text,
    /// PEM, in base64.
    #[serde(deserialize_with = "or_default")]
    pub server_ca: Text,
}

impl ClusterPolicy {
    /// The cluster's name, or the policy's when it gives none.
    pub fn cluster(&self) -> &Text {
        let name = &self.connection.cluster_name;
        if name.is_empty() { &self.meta.name } else { name }
    }
}

impl Object for ClusterPolicy {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Deserialize)]
struct Stored {
    metadata: Meta,
    spec: StoredSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredSpec {
    priority: i32,
    weight: u64,
    #[serde(default)]
    connection_info: Connection,
}

impl From<Stored> for ClusterPolicy {
    fn from(Stored { metadata: meta, spec }: Stored) -> Self {
        Self {
            meta,
            priority: spec.priority,
            weight: spec.weight,
            connection: spec.connection_info,
        }
    }
}
