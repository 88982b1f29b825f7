//! The order in which a request tries clusters.

use std::collections::BTreeMap;

use muster_model::{ClusterPolicy, Text};

/// Lower priorities first and, within one, a random order by weight. One seed gives one order.
///
/// As in Agones, a cluster that several policies name is tried once, and within one priority it
/// has their mean weight. A weight of 0 is never drawn.
pub fn draw_clusters<'a>(
    policies: impl IntoIterator<Item = &'a ClusterPolicy>,
    seed: u64,
) -> Vec<&'a ClusterPolicy> {
    let mut clusters: BTreeMap<(i32, &Text), Vec<&ClusterPolicy>> = BTreeMap::new();
    for policy in policies {
        clusters.entry((policy.priority, policy.cluster())).or_default().push(policy);
    }
    // Each cluster draws an exponential waiting time at the rate of its weight. The chance of
    // being the earliest is then its share of the weight.
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut drawn = Vec::new();
    for named in clusters.into_values() {
        let weight = named.iter().map(|p| p.weight as f64).sum::<f64>() / named.len() as f64;
        let time = -(1.0 - rng.f64()).ln() / weight;
        let first = named.into_iter().filter(|p| p.weight > 0).min_by_key(|p| &p.meta.name);
        drawn.extend(first.map(|policy| (policy, time)));
    }
    drawn.sort_by(|(a, x), (b, y)| a.priority.cmp(&b.priority).then(x.total_cmp(y)));
    let mut order: Vec<&ClusterPolicy> = Vec::new();
    for (policy, _) in drawn {
        if order.iter().all(|earlier| earlier.cluster() != policy.cluster()) {
            order.push(policy);
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(cluster: &str, priority: i32, weight: u64) -> ClusterPolicy {
        let mut policy = ClusterPolicy { priority, weight, ..ClusterPolicy::default() };
        policy.connection.cluster_name = cluster.into();
        policy
    }

    fn order(policies: &[ClusterPolicy], seed: u64) -> String {
        draw_clusters(policies, seed).iter().map(|policy| policy.cluster().as_str()).collect()
    }

    #[test]
    fn weights_hold_within_a_priority_and_zero_is_never_drawn() {
        let policies = [
            policy("a", 1, 600),
            policy("b", 1, 300),
            policy("c", 1, 100),
            policy("z", 1, 0),
            policy("d", 2, u64::MAX),
        ];
        let mut seeds = fastrand::Rng::with_seed(7);
        let orders: Vec<_> = (0..10_000).map(|_| order(&policies, seeds.u64(..))).collect();
        assert!(orders.iter().all(|order| order.len() == 4 && order.ends_with('d')));
        for (cluster, share) in [('a', 6000), ('b', 3000), ('c', 1000)] {
            let first = orders.iter().filter(|order| order.starts_with(cluster)).count();
            assert!(first.abs_diff(share) < 150, "{cluster} went first {first} times");
        }
    }

    #[test]
    fn a_cluster_named_twice_is_tried_once() {
        assert_eq!(order(&[policy("a", 1, 1), policy("b", 2, 1), policy("a", 3, 1)], 0), "ab");
    }

    #[test]
    fn the_order_depends_on_the_seed_and_not_on_the_listing() {
        let (a, b) = (policy("a", 1, 1), policy("b", 1, 1));
        for seed in 0..50 {
            assert_eq!(order(&[a.clone(), b.clone()], seed), order(&[b.clone(), a.clone()], seed));
        }
    }
}
