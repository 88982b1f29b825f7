use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Text, or_default};

/// It has all the fields of a FleetAutoscaler's status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScalerStatus {
    pub current_replicas: i32,
    pub desired_replicas: i32,
    pub able_to_scale: bool,
    pub scaling_limited: bool,
    pub last_scale_time: Option<Timestamp>,
    pub last_applied_policy: Text,
    /// One line on why the size is what it is.
    pub reason: String,
    /// With overflow, each Fleet's share of the servers, in their order.
    #[serde(deserialize_with = "or_default")]
    pub fleets: Vec<FleetShare>,
    /// The Fleet that this scaler is in charge of, so that a new leader keeps the incumbent.
    pub controlled_fleet: Text,
    /// The Lease of the autoscaler that wrote this, as NAMESPACE/NAME. While nobody renews it, the status is old.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub lease: Text,
    pub observed_generation: i64,
    #[serde(deserialize_with = "or_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// What an Adaptive policy has learnt, kept for the next leader.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub memory: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetShare {
    pub fleet_name: Text,
    pub desired_replicas: i32,
    /// Why it is no more than that.
    pub reason: Text,
    /// Whether a later Fleet takes what this one cannot hold.
    pub overflows: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["type", "status"]))]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: Text,
    pub status: Text,
    pub reason: Text,
    pub message: String,
    pub last_transition_time: Timestamp,
    pub observed_generation: i64,
}
