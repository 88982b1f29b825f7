//! Several desks over a fake API server, on a virtual clock, with everything going wrong.
//!
//! One seed decides a whole run, so a failure replays: `SIM_SEED=17 tests/run no_invariant`.
//! `SIM_GRANTS` sets how many grants the seeds must add up to.

#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout)]

mod audit;
mod callers;
mod sidecar;
mod store;
mod tally;
mod weather;
mod world;

use audit::Violation;
use tally::Tally;
use weather::Sabotage;
use world::World;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

/// What the runs must have had, or they prove too little.
const EXPECTED: [&str; 29] = [
    "waiters served",
    "replays",
    "shared writes",
    "duplicates taken back",
    "hand-overs",
    "partitions",
    "waits moved",
    "writes checked for order",
    "conflicts",
    "lost replies",
    "answers in doubt",
    "callers who left",
    "kills",
    "restores",
    "servers reserved",
    "releases",
    "unused servers shut down",
    "servers retired",
    "empty servers reclaimed",
    "old servers reclaimed",
    "servers with seats freed",
    "acknowledged",
    "silent",
    "never_acknowledged",
    "lookups of running matches",
    "Shutdown",
    "Ready",
    "Released",
    "Deleted",
];

#[test]
fn no_invariant_is_broken() {
    let (wanted, only) = (setting("SIM_GRANTS").unwrap_or(20_000), setting("SIM_SEED"));
    let mut total = Tally::default();
    for seed in only.unwrap_or(0).. {
        match World::new(seed, None).run() {
            Ok(tally) => total.add(&tally),
            Err(Violation(what)) => panic!("with SIM_SEED={seed}: {what}"),
        }
        total.count("seeds");
        let is_enough =
            total.of("grants") >= wanted && EXPECTED.iter().all(|what| total.of(what) > 0);
        if only.is_some() || is_enough || total.of("grants") >= wanted + 100_000 {
            break;
        }
    }
    println!("{total}");
    for what in EXPECTED.into_iter().filter(|_| only.is_none()) {
        assert!(total.of(what) > 0, "the runs had no {what}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let [first, second] = [3, 3].map(|seed| World::new(seed, None).run().unwrap().to_string());
    assert_eq!(first, second);
}

#[test]
fn faults_that_are_put_in_on_purpose_are_caught() {
    for (sabotage, signs) in [
        (Sabotage::WritesLoseTheirCondition, &["overwritten", "was written while", "twice"][..]),
        (Sabotage::LostRepliesPassForRefusals, &["twice", "was told no"]),
        (Sabotage::ReceiptsAreNotStored, &["twice", "was told no"]),
        (Sabotage::WatchesInventAcknowledgements, &["which is silent"]),
        (Sabotage::EveryReplicaDecides, &["overtook", "held back"]),
        (Sabotage::NewLeadersDoNotGather, &["overtook"]),
        (Sabotage::WatchesHideOthersGrants, &["a second server"]),
        (
            Sabotage::ReclaimsLoseTheirCondition,
            &["shows a player", "shows as a player", "was written while"],
        ),
    ] {
        let mut found = (0..60).filter_map(|seed| World::new(seed, Some(sabotage)).run().err());
        let is_caught = found.any(|Violation(what)| signs.iter().any(|sign| what.contains(sign)));
        assert!(is_caught, "{sabotage:?} went unnoticed");
    }
}
