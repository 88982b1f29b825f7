//! Several routers over fake clusters and a fake Redis, on a virtual clock, through partitions, kills
//! and edited policies. A failure names its seed: `SIM_SEED=17 tests/run no_key_is_split`.
//!
//! Redis goes down, expires and evicts records, and restarts from a snapshot. No grant that was told
//! may ever be released. A key may be told of a second server only where nothing can know of the first:
//! its cluster is out of reach with no record of it, or two attempts race while Redis answers only one.

mod outside;
mod world;

use std::collections::BTreeMap;

use world::{Sabotage, World};

#[test]
fn no_key_is_split_no_told_grant_is_released_and_nothing_stays_stranded() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let seeds =
        setting("SIM_SEED").map_or(0..setting("SIM_SEEDS").unwrap_or(200), |seed| seed..seed + 1);
    let mut total = BTreeMap::<&str, u64>::new();
    for seed in seeds.clone() {
        let tally = World::new(seed, None)
            .run()
            .unwrap_or_else(|what| panic!("with SIM_SEED={seed}: {what}"));
        tally.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count);
    }
    println!("{total:#?}");
    for what in [
        "told",
        "told again",
        "waits left",
        "raced",
        "recovered",
        "kills",
        "edits",
        "records lost",
        "snapshots restored",
    ] {
        assert!(seeds.end - seeds.start == 1 || total.contains_key(what), "the runs had no {what}");
    }
}

#[test]
fn faults_that_are_put_in_on_purpose_are_caught() {
    for (sabotage, sign) in [
        (Sabotage::NoRecordMeansNew, "a second server"),
        (Sabotage::CallersKeysAreCleanedUp, "was released"),
        (Sabotage::NothingIsCleanedUp, "stranded"),
    ] {
        let caught = (0..200).find_map(|seed| World::new(seed, Some(sabotage)).run().err());
        assert!(
            caught.as_ref().is_some_and(|what| what.contains(sign)),
            "{sabotage:?}: {caught:?}"
        );
    }
}
