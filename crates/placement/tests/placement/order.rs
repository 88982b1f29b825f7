use std::sync::Arc;

use muster_model::ClusterPolicy;
use muster_placement::{Cluster, Latencies, Ping, Takes, route};

use crate::policy;

fn order(policies: &[Arc<ClusterPolicy>], latencies: Option<&Latencies>, seed: u64) -> String {
    let stops = route(&Cluster::all_of(policies.iter().cloned()), latencies, false, seed);
    let used = stops.iter().filter(|stop| stop.takes == Takes::Matches);
    Vec::from_iter(used.map(|stop| stop.cluster.name().as_str())).join(" ")
}

pub fn latencies(pings: &[(&str, &[f64])]) -> Latencies {
    let pings = pings.iter().map(|(name, players)| ((*name).into(), Ping::of(players).unwrap()));
    Latencies { pings: pings.collect(), max: None, good: None }
}

#[test]
fn weights_hold_within_a_priority_and_zero_is_never_drawn() {
    let policies = [
        policy("aa", 1, 600),
        policy("bb", 1, 300),
        policy("cc", 1, 100),
        policy("zz", 1, 0),
        policy("dd", 2, u64::MAX),
    ];
    let mut seeds = fastrand::Rng::with_seed(7);
    let orders: Vec<_> = (0..10_000).map(|_| order(&policies, None, seeds.u64(..))).collect();
    assert!(orders.iter().all(|order| order.len() == 11 && order.ends_with("dd")));
    for (cluster, share) in [("aa", 6000), ("bb", 3000), ("cc", 1000)] {
        let first = orders.iter().filter(|order| order.starts_with(cluster)).count();
        assert!(first.abs_diff(share) < 150, "{cluster} went first {first} times");
    }
}

#[test]
fn a_cluster_that_two_policies_lead_to_is_tried_once_and_their_listing_does_not_matter() {
    let mut policies =
        [policy("eu", 1, 1), policy("us", 2, 1), policy("europe", 3, 1), policy("ap", 2, 1)];
    for seed in 0..50 {
        let before = order(&policies, None, seed);
        policies.rotate_left(1);
        assert_eq!(order(&policies, None, seed), before);
        assert!(["eu us ap", "eu ap us"].contains(&before.as_str()), "{before}");
    }
}

#[test]
fn the_worst_ping_decides_then_the_mean_and_among_equals_the_policies() {
    let policies = [policy("eu", 3, 1), policy("us", 2, 1), policy("ap", 1, 1)];
    let by = |pings: &[(&str, &[f64])], max| {
        order(&policies, Some(&Latencies { max, ..latencies(pings) }), 0)
    };
    assert_eq!(by(&[("eu", &[20.0]), ("us", &[80.0]), ("ap", &[150.0])], None), "eu us ap");
    assert_eq!(by(&[("eu", &[10.0, 10.0, 120.0]), ("us", &[80.0; 3])], None), "us eu");
    assert_eq!(by(&[("eu", &[10.0, 10.0, 85.0]), ("us", &[80.0; 3])], None), "eu us");
    assert_eq!(by(&[("eu", &[20.0]), ("us", &[30.0]), ("ap", &[31.0])], None), "us eu ap");
    assert_eq!(by(&[("eu", &[20.0]), ("us", &[80.0]), ("ap", &[81.0])], Some(80)), "eu us");
}

#[test]
fn clusters_share_their_regions_entry_unless_they_have_their_own() {
    let in_region = |name, priority| {
        let mut policy = Arc::unwrap_or_clone(policy(name, priority, 1));
        policy.meta.labels.insert("topology.kubernetes.io/region".into(), "Europe".into());
        Arc::new(policy)
    };
    let policies = [in_region("fr", 2), in_region("de", 1), in_region("uk", 0), policy("us", 0, 1)];
    let given =
        latencies(&[("europe", &[20.0]), ("uk", &[90.0]), ("us", &[60.0]), ("mars", &[1.0])]);
    assert_eq!(order(&policies, Some(&given), 0), "de fr us uk");
    assert_eq!(Vec::from_iter(given.unknown(&Cluster::all_of(policies))), ["mars"]);
}

#[test]
fn a_cluster_that_lacks_a_players_ping_comes_after_those_that_have_all() {
    let mut given = latencies(&[("hk", &[20.0]), ("sg", &[40.0, 45.0])]);
    given.pings[0].1.is_partial = true;
    assert_eq!(order(&[policy("hk", 1, 1), policy("sg", 2, 1)], Some(&given), 0), "sg hk");
}
