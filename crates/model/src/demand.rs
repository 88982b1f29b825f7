//! Requests that wait for a server or have missed one, as the allocator reports them to the autoscaler.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Map, Name, ReplicaId, TallyKind};

pub type Demand = BTreeMap<Name, FleetDemand>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FleetDemand {
    pub requests: u32,
    /// The seats that those requests need, for each counter in the Fleet's template.
    pub counters: Map<i64>,
    /// The same for each list.
    pub lists: Map<i64>,
}

/// One allocator's news, as JSON on a Redis channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DemandReport {
    pub replica: ReplicaId,
    /// All the requests that wait there now. This replaces the replica's last report.
    pub fleets: Vec<(Name, FleetDemand)>,
    /// The requests refused since its last report, which a new server would have satisfied. Any may be a retry.
    pub misses: Vec<(Name, FleetDemand)>,
    /// The same of those that are known to be none, by their keys or their players.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first_misses: Vec<(Name, FleetDemand)>,
}

impl DemandReport {
    /// How often a report that is not empty is sent again.
    pub const REPEAT: Duration = Duration::from_secs(1);
    /// How long one counts, so that a dead replica's demand ends.
    pub const LIFE: Duration = Duration::from_secs(3);
}

impl FleetDemand {
    pub fn seats(&self, kind: TallyKind, key: &str) -> i64 {
        let seats = match kind {
            TallyKind::Counter => &self.counters,
            TallyKind::List => &self.lists,
        };
        seats.get(key).copied().unwrap_or(0)
    }

    /// Multiplies every amount.
    pub fn scale(&mut self, factor: f64) {
        self.requests = (f64::from(self.requests) * factor).round() as u32;
        for (_, seats) in self.counters.iter_mut().chain(self.lists.iter_mut()) {
            *seats = (*seats as f64 * factor).round() as i64;
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.requests = self.requests.saturating_add(other.requests);
        for (mine, theirs) in
            [(&mut self.counters, &other.counters), (&mut self.lists, &other.lists)]
        {
            for (key, seats) in theirs.iter() {
                let sum = mine.entry(key.clone()).or_default();
                *sum = sum.saturating_add(*seats);
            }
        }
    }
}
