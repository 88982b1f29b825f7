use muster_model::State::*;
use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use super::*;

/// Gives the Fleet the size asked for, as Agones would.
fn resize(world: &mut World, size: i32) {
    world.fleet.replicas = size;
    let surplus = world.servers.len().saturating_sub(size as usize);
    let doomed = muster_policy::removal_order(&world.fleet, &world.servers, &|_| 0);
    let doomed: Vec<_> =
        doomed.iter().take(surplus).map(|server| server.meta.name.clone()).collect();
    world.servers.retain(|server| !doomed.contains(&server.meta.name));
    world.servers.resize(world.servers.len().max(size as usize), world.fleet.new_server());
    (0..)
        .zip(&mut world.servers)
        .for_each(|(n, server)| server.meta.name = format!("g{n:03}").into());
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// A controller that acts on every event would churn for ever on a policy that did not.
    #[test]
    fn one_step_reaches_a_size_that_stays_and_that_has_its_buffer_unless_limited(
        (allocated, taken, ready) in (0..8usize, 0..=10i64, 0..8usize),
        (size, above_size, above_min, floored) in (0..40i64, 0..40i64, 1..60i64, any::<bool>()),
    ) {
        let min = if floored { size + above_size } else { 0 };
        let spec = counter(size, min, size.max(min) + above_min);
        let mut world = World::of(&[(allocated, Allocated, taken), (ready, Ready, 0)]);
        let (first, _) = world.size(spec.clone());
        resize(&mut world, first);
        let (second, limited) = world.size(spec);
        prop_assert_eq!(second, first);
        let free: i64 = world.servers.iter().map(|server| server.status.counters[&"seats".into()].available()).sum();
        prop_assert!(limited || free >= size);
    }

    #[test]
    fn extreme_numbers_never_overflow(
        numbers in prop::array::uniform4(select(vec![0, 1, i64::from(i32::MAX), i64::MAX - 1, i64::MAX])),
        percent in select(&["1%", "99%"][..]),
    ) {
        let [count, capacity, size, seats] = numbers;
        let mut world = World::sized(0, capacity, &[(3, Allocated, count), (1, Ready, 0)]);
        world.demand = FleetDemand { requests: u32::MAX, counters: Map::from_iter([("seats", seats)]), lists: Map::default() };
        for spec in [counter(size, size, i64::MAX), counter(percent, size, i64::MAX), buffer(percent, 0, i32::MAX)] {
            match world.decide(&policy(spec)) {
                Decision::Size(verdict, _) => prop_assert!(verdict.replicas >= 0),
                other => prop_assert!(matches!(other, Decision::Failed(_)) && capacity == 0),
            }
        }
    }
}
