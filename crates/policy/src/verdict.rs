//! What a policy is asked, and what it says.

use std::{collections::BTreeSet, fmt::Write, ops::RangeInclusive, time::Duration};

use crate::Member;
use muster_fleet::Playability;
use muster_forecast::{Forecast, Knowledge, Margin};
use muster_model::{
    Fleet, FleetDemand, FleetStatus, Nodes, Server, State, Text,
    rule::{Builds, FleetTerms},
};

/// One Fleet at one moment.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub fleet: &'a Fleet,
    /// The counts to go by, which may be fresher than the Fleet's own.
    pub status: &'a FleetStatus,
    pub servers: &'a [&'a Server],
    /// Whether `servers` are only stand-ins for the idle ones, so that `status` is all that is known
    /// of those in use.
    pub servers_are_guessed: bool,
    /// What the Fleet's rule comes to, if it has one.
    pub terms: Option<&'a FleetTerms>,
    pub nodes: &'a Nodes,
    /// The Ready and Allocated servers on a node, of every fleet.
    pub node_load: &'a dyn Fn(&Text) -> u32,
    pub demand: &'a FleetDemand,
    pub knowledge: &'a Knowledge,
    /// Empty unless the scaler has overflow. The rest is then of all these Fleets together, with the first one's template.
    pub members: &'a [Member<'a>],
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub replicas: i32,
    /// The bound that decided the size, if one did.
    pub limit: Option<Bound>,
    /// The arithmetic, in a line.
    pub reason: String,
    /// Only from an Adaptive policy.
    pub need: Option<Need>,
    /// Whether a buffer of single seats is full, although they may be scattered.
    pub(crate) has_loose_seats: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    Min,
    Max,
}

/// What a scaler's earlier steps add to an Adaptive policy.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub(crate) margin: Margin,
    /// The size that the Fleet was found with, which is kept while too little is known.
    pub(crate) first_size: i32,
    pub(crate) least_idle: i128,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { margin: Margin::default(), first_size: i32::MAX, least_idle: 0 }
    }
}

/// The buffer that an Adaptive policy chose, and what for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Need {
    pub(crate) forecast: Forecast,
    /// In the forecast's units.
    pub(crate) buffer: i128,
    /// The servers beyond those in use.
    pub(crate) idle: i128,
    /// How many more may be needed by the time that a node can come.
    pub(crate) soon: i128,
    pub(crate) unit_size: i64,
    pub(crate) miss_rate: f64,
    /// Whether the formula alone decided the size, so that misses say how good it is.
    pub(crate) is_from_formula: bool,
}

/// Amounts are in servers, or in seats.
impl Need {
    pub fn buffer(&self) -> f64 {
        self.buffer as f64 * self.unit_size as f64
    }

    pub fn per_second(&self) -> f64 {
        self.forecast.rate * self.unit_size as f64
    }

    pub fn burstiness(&self) -> f64 {
        let peak = self.forecast.units_for_peaks(self.miss_rate);
        let units = if peak == self.buffer { peak as f64 } else { self.forecast.burstiness };
        units * self.unit_size as f64
    }

    pub fn start_up(&self) -> Option<Duration> {
        self.forecast.start_up.map(Duration::from_secs_f64)
    }

    /// Whether so many servers more are far too many.
    pub(crate) fn is_exceeded_by(&self, surplus: i32) -> bool {
        i128::from(surplus) > (self.idle / 2).max(4)
    }

    pub fn miss_rate(&self) -> f64 {
        self.miss_rate
    }
}

impl Verdict {
    /// Policies reckon in 128 bits, which no sum or product of their 64-bit inputs overflows.
    pub(crate) fn new(replicas: i128, limit: Option<Bound>, reason: String) -> Self {
        let replicas = replicas.clamp(0, i32::MAX.into()) as i32;
        Self { replicas, limit, reason, need: None, has_loose_seats: false }
    }

    /// `wanted`, or the nearer bound if it is outside them. The reason then says so.
    pub(crate) fn within(bounds: &RangeInclusive<i128>, wanted: i128, mut reason: String) -> Self {
        let (min, max) = (*bounds.start(), *bounds.end());
        if wanted < min {
            let _ = write!(reason, ", raised to {min}");
            Self::new(min, Some(Bound::Min), reason)
        } else if wanted > max {
            let _ = write!(reason, ", capped at {max}");
            Self::new(max, Some(Bound::Max), reason)
        } else {
            Self::new(wanted, None, reason)
        }
    }
}

impl Situation<'_> {
    /// What the overflow Fleets add to the policy's maximum.
    pub(crate) fn overflow_room(&self) -> i128 {
        self.members.iter().filter_map(|member| member.most).map(i128::from).sum()
    }

    /// The servers that no scale-down removes.
    pub(crate) fn protected(&self) -> i128 {
        i128::from(self.status.allocated_replicas) + i128::from(self.status.reserved_replicas)
    }

    /// Whether the server cannot play or is being drained, or its match is to end without new players. Its
    /// free seats are no buffer even while they can still be given, or nothing would take its place.
    pub(crate) fn is_closing(&self, server: &Server) -> bool {
        let is_old = |terms: &FleetTerms| {
            terms.builds == Builds::CurrentOnly && terms.is_old(server.build())
        };
        (server.is(State::Allocated) && self.terms.is_some_and(is_old))
            || (server.is_allocatable()
                && !Playability::of(server, self.terms, self.nodes).is_buffer())
    }

    /// A pod that tolerates a draining taint can start on such a node. So only as many of these are
    /// replaced as the buffer has servers, or the Fleet would grow without end.
    pub(crate) fn is_ready_and_draining(&self, server: &Server) -> bool {
        server.is(State::Ready)
            && Playability::of(server, self.terms, self.nodes) == Playability::Draining
    }

    /// The Ready servers that are no buffer, since they are on dead or draining nodes, or held back. The
    /// reason is told of any. `buffer` is in servers.
    pub(crate) fn set_aside(&self, buffer: i128, reason: &mut String) -> i128 {
        let closing = self.servers.iter().filter(|s| s.is(State::Ready) && self.is_closing(s));
        let (draining, dead): (Vec<&Server>, _) =
            closing.partition(|s| self.is_ready_and_draining(s));
        let parts = [
            (dead.len() as i128, "on dead nodes"),
            (buffer.min(draining.len() as i128), "on draining nodes"),
            (self.held_back(), "held back"),
        ];
        for (count, what) in parts.iter().filter(|(count, _)| *count > 0) {
            let _ = write!(reason, " + {count} {what}");
        }
        parts.iter().map(|(count, _)| count).sum()
    }

    /// While a build has no server that works and another has, the Fleet does not shrink. Agones would
    /// take that out of the old build, which it never lets grow again.
    pub(crate) fn keep_working_servers(&self, verdict: &mut Verdict) {
        let size = self.fleet.replicas;
        if verdict.replicas >= size || verdict.limit == Some(Bound::Max) {
            return;
        }
        let works = |server: &Server| server.is_allocatable() || server.is_protected();
        let working = self.servers.iter().filter(|s| works(s));
        let working = BTreeSet::from_iter(working.map(|s| (s.fleet(), s.build())));
        let is_failing = |s: &&&Server| {
            !working.contains(&(s.fleet(), s.build()))
                && working.iter().any(|one| one.0 == s.fleet())
        };
        let untried = self.servers.iter().filter(|s| s.is_live() && s.last_allocated().is_none());
        if let Some(build) = untried.filter(is_failing).find_map(|s| s.build()) {
            let _ =
                write!(verdict.reason, "; keeping {size} until a server of build {build} is Ready");
            (verdict.replicas, verdict.limit) = (size, None);
        }
    }

    pub(crate) fn held_back(&self) -> i128 {
        self.terms.and_then(|terms| terms.hold_back).map_or(0, |held| held.servers.into())
    }

    /// Whether no server is starting or has failed, so that all the room counted is real.
    pub(crate) fn are_all_running(&self) -> bool {
        self.protected() + i128::from(self.status.ready_replicas) >= self.status.replicas.into()
    }
}

/// `over` is positive.
pub(crate) fn ceil_div(value: i128, over: i128) -> i128 {
    (value + over - 1).div_euclid(over)
}
