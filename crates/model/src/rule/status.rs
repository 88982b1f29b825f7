use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Text, or_default, scaler::Condition};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RuleStatus {
    pub observed_generation: i64,
    /// One line on what the rule is doing.
    pub summary: String,
    #[serde(deserialize_with = "or_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The GameServerSet that has the Fleet's template.
    pub current_build: Text,
    pub old_build_servers: u32,
    /// The draining nodes that still have servers of the Fleet, and those servers.
    pub draining_nodes: u32,
    pub draining_servers: u32,
    pub empty_servers: u32,
    /// Those of them that lost their players together with many others, and are spared.
    pub emptied_together: u32,
    /// Those of them that have stayed empty for longer than the rule allows.
    pub unreported_servers: u32,
    /// Servers and seats whose time is up, and that a dry run or a safeguard is sparing.
    pub due_servers: u32,
    pub due_seats: u32,
    /// The empty servers that are next to be shut down, by the rule's own clock.
    #[serde(deserialize_with = "or_default")]
    pub next_reclaims: Vec<NextReclaim>,
    pub retired_servers: u64,
    pub reclaimed_servers: u64,
    pub freed_seats: u64,
    /// The annotation with which a game of the Fleet has acknowledged a grant. From then on, no silent server is granted.
    pub acknowledged_with: Text,
    /// The builds whose last three servers did not acknowledge. They are granted last.
    #[serde(deserialize_with = "or_default")]
    pub silent_builds: Vec<Text>,
    /// Whether games are being given longer than `within`.
    pub waits_longer: bool,
    /// The longest that a game has lately taken to acknowledge, if that was over `within`.
    pub slowest_acknowledgement_seconds: u32,
    /// The builds that have been seen to report a player, and where they did.
    #[serde(deserialize_with = "or_default")]
    pub reporting_builds: Vec<Text>,
    pub occupancy: String,
    /// Those of the last minute. Each is stored before it is made, so a new leader keeps the pace.
    #[serde(deserialize_with = "or_default")]
    pub recent_reclaims: Vec<Reclaims>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reclaims {
    pub time: Timestamp,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct NextReclaim {
    pub time: Timestamp,
    pub server: Text,
}

impl RuleStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}
