//! A FleetRule, which says how one Fleet is allocated.

mod acknowledge;
mod book;
mod occupancy;
mod requests;
mod status;

use std::time::Duration;

pub use acknowledge::Acknowledge;
pub use book::{FleetTerms, Rulebook, in_force, stood_in_for};
pub use occupancy::Occupancy;
pub use requests::Requests;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
pub use status::{NextReclaim, Reclaims, RuleStatus};

use crate::{
    Meta, Name, Object, Problem, RequestPriority, Text, check_name, duration, or_default,
    schema::{NAME, cel},
};

/// What is put on a node that is about to go.
pub const DRAINING_TAINTS: [&str; 9] = [
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    // Karpenter before 1.0.
    "karpenter.sh/disruption",
    "aws-node-termination-handler/spot-itn",
    "aws-node-termination-handler/scheduled-maintenance",
    "aws-node-termination-handler/asg-lifecycle-termination",
    "aws-node-termination-handler/rebalance-recommendation",
    "cloud.google.com/impending-node-termination",
    "remediator.kubernetes.azure.com/unschedulable",
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Rule {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: RuleSpec,
    #[serde(default, deserialize_with = "or_default")]
    pub status: RuleStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel("!has(self.drainingTaints) || self.drainingNodes != 'Use'", "drainingTaints needs drainingNodes to be Avoid or Retire"))]
#[schemars(transform = cel("!has(self.standsInFor) || self.standsInFor != self.fleetName", "a Fleet cannot stand in for itself"))]
pub struct RuleSpec {
    /// The Fleet that the rule is for, in this namespace.
    #[schemars(length(max = 63), pattern(NAME))]
    pub fleet_name: Text,
    /// Avoid allocates from draining nodes last. Retire also shuts their Ready servers down.
    #[serde(default)]
    pub draining_nodes: DrainingNodes,
    /// The keys of the taints that mean draining, in place of the usual ones.
    #[schemars(length(max = 64), inner(length(min = 1, max = 317)))]
    pub draining_taints: Option<Vec<Text>>,
    /// PreferCurrent allocates from the current template first. CurrentOnly uses no other while it has a Ready server.
    #[serde(default)]
    pub builds: Builds,
    /// The Fleet's share of new matches, beside other Fleets that fit. 0 is a last resort.
    #[schemars(range(max = RuleSpec::MAX_WEIGHT))]
    pub weight: Option<u32>,
    pub reclaim: Option<Reclaim>,
    /// Whether requests for seats on one server may share a write, and so one change of agones.dev/last-allocated.
    pub shared_writes: Option<bool>,
    /// Tell a caller of a grant only once the game has acknowledged it.
    pub acknowledge: Option<Acknowledge>,
    /// Keep the last Ready servers for requests of a priority.
    pub hold_back: Option<HoldBack>,
    /// What applies to requests that do not say so themselves.
    pub requests: Option<Requests>,
    /// The Fleet's servers also fit selectors that name this other Fleet.
    #[schemars(length(max = 63), pattern(NAME))]
    pub stands_in_for: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HoldBack {
    pub servers: u16,
    /// The least priority that may take them.
    pub for_priority: RequestPriority,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DrainingNodes {
    Use,
    #[default]
    Avoid,
    Retire,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Builds {
    #[default]
    Any,
    PreferCurrent,
    CurrentOnly,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = cel("has(self.occupancy) || has(self.maxAge)", "needs occupancy, which says who is present, or maxAge"))]
#[schemars(transform = cel("!has(self.emptyFor) || has(self.occupancy)", "emptyFor needs occupancy, which says who is present"))]
#[schemars(transform = cel("!has(self.seats) || has(self.occupancy) && has(self.occupancy.list) && self.occupancy.list != self.seats.list", "seats needs occupancy.list, which is the game's own list and not the matchmaker's"))]
pub struct Reclaim {
    /// Where the game says who is present.
    pub occupancy: Option<Occupancy>,
    /// Shut down an Allocated server that has been empty this long.
    pub empty_for: Option<Period>,
    /// Shut down a server that has been Allocated this long, whoever is on it.
    pub max_age: Option<Period>,
    /// Delete a value from this list once it has been missing from the game's for this long.
    pub seats: Option<Seats>,
    /// Report what would be reclaimed, and leave it.
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Seats {
    /// The matchmaker's list.
    #[schemars(length(min = 1, max = 317))]
    pub list: Text,
    pub after: Period,
}

/// A duration of at least a second.
#[derive(Clone, Copy, Debug, PartialEq, JsonSchema)]
#[schemars(with = "String", extend("maxLength" = 64))]
#[schemars(transform = cel("self.matches('^([0-9.]+(ns|us|ms|s|m|h))+$') && duration(self) >= duration('1s')", "must be a duration of at least 1s, such as 90s or 1h30m"))]
pub struct Period(pub Duration);

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let period =
            duration::parse(&Text::deserialize(deserializer)?).map_err(D::Error::custom)?;
        if period < Duration::from_secs(1) {
            return Err(D::Error::custom("must be at least 1s"));
        }
        Ok(Self(period))
    }
}

impl Rule {
    pub fn fleet(&self) -> Name {
        Name::new(self.meta.namespace.clone(), self.spec.fleet_name.clone())
    }
}

impl Object for Rule {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl RuleSpec {
    /// Fleets with no weight have this one between them.
    pub const DEFAULT_WEIGHT: u32 = 100;
    pub const MAX_WEIGHT: u32 = 1_000_000;

    pub fn needs_nodes(&self) -> bool {
        self.draining_nodes != DrainingNodes::Use
    }

    pub fn needs_builds(&self) -> bool {
        self.builds != Builds::Any
    }

    /// The CRD has the same rules.
    pub fn check(&self) -> Result<(), Problem> {
        check_name(&self.fleet_name, 63).map_err(|why| Problem::new("fleetName", why))?;
        let is_in_range = self.weight.is_none_or(|weight| weight <= Self::MAX_WEIGHT);
        Problem::unless(is_in_range, "weight", "must be from 0 to 1000000")?;
        Problem::unless(
            self.draining_taints.is_none() || self.needs_nodes(),
            "drainingTaints",
            "needs drainingNodes to be Avoid or Retire",
        )?;
        if let Some(other) = &self.stands_in_for {
            check_name(other, 63).map_err(|why| Problem::new("standsInFor", why))?;
            let why = "a Fleet cannot stand in for itself";
            Problem::unless(*other != self.fleet_name, "standsInFor", why)?;
        }
        self.requests.iter().try_for_each(Requests::check).map_err(|p| p.under("requests"))?;
        self.acknowledge
            .iter()
            .try_for_each(Acknowledge::check)
            .map_err(|p| p.under("acknowledge"))?;
        self.reclaim.iter().try_for_each(Reclaim::check).map_err(|p| p.under("reclaim"))
    }
}

impl Reclaim {
    fn check(&self) -> Result<(), Problem> {
        let Self { occupancy, empty_for, max_age, seats, .. } = self;
        Problem::unless(
            occupancy.is_some() || max_age.is_some(),
            "",
            "needs occupancy, which says who is present, or maxAge",
        )?;
        Problem::unless(
            empty_for.is_none() || occupancy.is_some(),
            "emptyFor",
            "needs occupancy, which says who is present",
        )?;
        let Some(seats) = seats else { return Ok(()) };
        Problem::unless(!seats.list.is_empty(), "seats.list", "must name a list")?;
        Problem::unless(
            matches!(occupancy, Some(Occupancy::List(present)) if *present != seats.list),
            "seats",
            "needs occupancy.list, which is the game's own list and not the matchmaker's",
        )
    }
}
