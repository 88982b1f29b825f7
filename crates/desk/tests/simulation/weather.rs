//! What kind of run a seed makes. Each fault is off in some runs, so that it cannot mask the rest.

use fastrand::Rng;
use muster_desk::Config;

/// Virtual time, in microseconds.
pub type Time = u64;

pub const MILLI: Time = 1000;
pub const SECOND: Time = 1000 * MILLI;

/// A fault that the desk cannot survive, to show that the audit sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    WritesLoseTheirCondition,
    LostRepliesPassForRefusals,
    ReceiptsAreNotStored,
    WatchesHideOthersGrants,
    ReclaimsLoseTheirCondition,
    WatchesInventAcknowledgements,
    EveryReplicaDecides,
    NewLeadersDoNotGather,
}

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Kill,
    WatchStalls,
    WatchRelists,
    ApiOutage,
    HandOver,
    /// One replica cannot reach the leader, and so two decide at once.
    Partition,
    Restore,
}

pub struct Weather {
    pub replicas: usize,
    pub servers: usize,
    pub config: Config,
    /// The mean time between two parties, and between two acts of a game or another allocator.
    pub party_gap: Time,
    pub outside_gap: Time,
    /// The share of calls that fail in some way.
    pub fault_rate: f64,
    pub mishaps: Vec<Mishap>,
    pub has_rules: bool,
    /// Whether those rules ask for acknowledgements.
    pub acknowledges: bool,
    /// Without one, every replica decides alone.
    pub has_leader: bool,
    /// Nothing goes wrong and others only add servers, so that priority and hold-back must be exact.
    pub is_orderly: bool,
    pub sabotage: Option<Sabotage>,
}

impl Weather {
    pub fn new(rng: &mut Rng, sabotage: Option<Sabotage>) -> Self {
        use Mishap::*;
        let config = Config {
            replica: 0,
            max_waiters: *rng.choice(&[3, 1000]).unwrap(),
            max_writes: *rng.choice(&[1, 4, 64]).unwrap(),
            share_writes: rng.u8(..4) > 0,
            rests: true,
            is_dry_run: false,
        };
        let all = [Kill, WatchStalls, WatchRelists, ApiOutage, HandOver, Partition, Restore];
        let (is_calm, has_rules) = (rng.u8(..4) == 0, rng.bool());
        let stormy = Self {
            has_leader: rng.bool(),
            is_orderly: false,
            replicas: rng.usize(1..=4),
            servers: *rng.choice(&[3, 12, 50]).unwrap(),
            config,
            party_gap: *rng.choice(&[4 * MILLI, 15 * MILLI, 60 * MILLI]).unwrap(),
            outside_gap: *rng.choice(&[8 * MILLI, 40 * MILLI, 200 * MILLI]).unwrap(),
            fault_rate: *rng.choice(&[0.0, 0.02, 0.2]).unwrap(),
            mishaps: all.into_iter().filter(|_| !is_calm && rng.bool()).collect(),
            has_rules,
            acknowledges: has_rules && rng.bool(),
            sabotage,
        };
        let needs_order = matches!(
            sabotage,
            Some(Sabotage::EveryReplicaDecides | Sabotage::NewLeadersDoNotGather)
        );
        if !needs_order && rng.u8(..6) > 0 {
            return stormy;
        }
        Self {
            has_leader: sabotage != Some(Sabotage::EveryReplicaDecides),
            is_orderly: true,
            replicas: 3,
            config: Config { max_waiters: 1000, max_writes: 64, ..config },
            party_gap: 15 * MILLI,
            outside_gap: 80 * MILLI,
            fault_rate: 0.0,
            mishaps: vec![HandOver],
            has_rules: true,
            acknowledges: false,
            ..stormy
        }
    }

    pub fn is_calm(&self) -> bool {
        self.fault_rate == 0.0 && self.mishaps.is_empty() && self.sabotage.is_none()
    }
}

/// A time around `mean`, with a long tail.
pub fn around(mean: Time, rng: &mut Rng) -> Time {
    let stretch = if rng.u8(..50) == 0 { 20.0 } else { 1.0 };
    1 + (-(1.0 - rng.f64()).ln() * mean as f64 * stretch) as Time
}
