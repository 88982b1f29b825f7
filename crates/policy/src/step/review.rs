//! The answer to a FleetAutoscaler's review.
//!
//! A watch can hang for many seconds before anyone can tell. So the policy is judged twice: by the
//! review's counts alone, and with what the watch adds. The larger size is the answer.

use muster_model::{Counter, Fleet, FleetDemand, FleetStatus, List, Map, Nodes, Tally, Text};

use super::{Evaluation, Sizing, calibration::Calibration};
use crate::{Decision, Knowledge, Now, Policy, Situation, WebhookAnswer};

/// Bounds the work that a review's counts can cause.
const MOST_STAND_INS: i32 = 100_000;

pub(super) fn answer(
    policy: &Policy,
    counts: &FleetStatus,
    watched: Option<Situation>,
    calibration: &mut Calibration,
    now: Now,
) -> Evaluation {
    let mut tuning = calibration.tuning(counts.replicas);
    // To a watch that has hung, demand seems to have stopped.
    if watched.is_some_and(|watched| watched.status.allocated_replicas < counts.allocated_replicas)
    {
        tuning.least_idle = calibration.last_idle;
    }
    let decide = |situation: &Situation| {
        policy.decide(situation, now.time, tuning, |_, _| WebhookAnswer::NotYet)
    };
    let fleet = match watched {
        Some(watched) => Fleet { replicas: counts.replicas, ..watched.fleet.clone() },
        None => stand_in_fleet(counts),
    };
    let idle_server = fleet.new_server();
    let in_use = counts.allocated_replicas.saturating_add(counts.reserved_replicas);
    let idle = counts.replicas.saturating_sub(in_use).clamp(0, MOST_STAND_INS);
    let (no_demand, no_knowledge) = (FleetDemand::default(), Knowledge::default());
    let reviewed = Situation {
        fleet: &fleet,
        status: counts,
        servers: &vec![&idle_server; idle as usize],
        servers_are_guessed: true,
        members: &[],
        terms: None,
        nodes: &Nodes::default(),
        node_load: &|_| 0,
        demand: watched.map_or(&no_demand, |watched| watched.demand),
        knowledge: watched.map_or(&no_knowledge, |watched| watched.knowledge),
    };
    // Single servers must not be mixed with sums that lag them.
    let with_watch = watched.map(|watched| {
        let needs_own_counts = policy.looks_at_servers()
            || watched.demand.requests > 0
            || watched.servers.iter().any(|server| watched.is_closing(server));
        decide(&if needs_own_counts { watched } else { Situation { status: counts, ..watched } })
    });
    let (verdict, entry) = match (decide(&reviewed), with_watch) {
        (Decision::Size(own, _), Some(Decision::Size(larger, entry)))
            if larger.replicas > own.replicas =>
        {
            (larger, entry)
        }
        (Decision::Size(verdict, entry), _) | (_, Some(Decision::Size(verdict, entry))) => {
            (verdict, entry)
        }
        (Decision::Failed(why), None) => {
            return Evaluation::Failed(format!(
                "{why}, as far as its status shows: it is not in a watched namespace"
            ));
        }
        (Decision::Failed(why), _) => return Evaluation::Failed(why),
        (Decision::Idle | Decision::Pending, _) => {
            let size = present_size(counts, watched.map(|watched| watched.fleet));
            return Evaluation::Idle { current: counts.replicas, size };
        }
    };
    calibration.observe(verdict.need.as_ref(), entry);
    Evaluation::Sized(Box::new(Sizing::new(verdict, entry, &reviewed)))
}

/// A review has no size, only a count of servers. The watched size may be below that count only
/// if the watch has come as far as the review.
fn present_size(counts: &FleetStatus, watched: Option<&Fleet>) -> i32 {
    match watched {
        Some(fleet) if fleet.status == *counts => fleet.replicas,
        Some(fleet) => fleet.replicas.max(counts.replicas),
        None => counts.replicas,
    }
}

/// A Fleet that is not watched is taken to have equal servers, which start empty.
fn stand_in_fleet(counts: &FleetStatus) -> Fleet {
    let capacities = |sums: &Map<Tally>| -> Vec<(Text, i64)> {
        let each =
            |sum: &Tally| i64::try_from(sum.capacity.checked_div(counts.replicas.into())?).ok();
        sums.iter().filter_map(|(key, sum)| Some((key.clone(), each(sum)?))).collect()
    };
    let mut fleet = Fleet { replicas: counts.replicas, ..Fleet::default() };
    for (key, capacity) in capacities(&counts.counters) {
        fleet.template.counters.insert(key, Counter { count: 0, capacity });
    }
    for (key, capacity) in capacities(&counts.lists) {
        fleet.template.lists.insert(key, List { capacity, values: Vec::new() });
    }
    fleet
}
