//! What a policy is asked, and what it says.

use muster_model::{Fleet, FleetDemand, FleetStatus, Server, Text};

pub struct Situation<'a> {
    pub fleet: &'a Fleet,
    /// The counts to go by, which may be fresher than the Fleet's own.
    pub status: &'a FleetStatus,
    pub servers: &'a [&'a Server],
    /// The Ready and Allocated servers on a node, of every fleet.
    pub node_load: &'a dyn Fn(&Text) -> u32,
    pub demand: &'a FleetDemand,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub replicas: i32,
    /// The bound that decided the size, if one did.
    pub limit: Option<Bound>,
    /// The arithmetic, in a line.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    Min,
    Max,
}

impl Verdict {
    /// Policies reckon in 128 bits, which no sum or product of their 64-bit inputs overflows.
    pub(crate) fn new(replicas: i128, limit: Option<Bound>, reason: String) -> Self {
        Self { replicas: replicas.clamp(0, i32::MAX.into()) as i32, limit, reason }
    }
}

impl Situation<'_> {
    /// The servers that no scale-down removes.
    pub(crate) fn protected(&self) -> i128 {
        i128::from(self.status.allocated_replicas) + i128::from(self.status.reserved_replicas)
    }
}

/// `over` is positive.
pub(crate) fn ceil_div(value: i128, over: i128) -> i128 {
    (value + over - 1).div_euclid(over)
}
