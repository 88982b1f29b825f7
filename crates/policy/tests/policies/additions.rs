//! What muster adds to Agones' policies.

use muster_model::State::*;

use super::*;

fn waiting(mut world: World, requests: u32, seats: i64) -> World {
    world.demand = FleetDemand {
        requests,
        counters: Map::from_iter([("seats", seats)]),
        lists: Map::default(),
    };
    world
}

#[test]
fn a_percentage_can_have_a_floor_and_a_ceiling() {
    let floored = with(buffer("20%", 1, 1000), "minBufferSize", 6);
    let size =
        |allocated, spec: &Value| World::of(&[(allocated, Allocated, 0)]).size(spec.clone()).0;
    assert_eq!((size(5, &floored), size(100, &floored)), (11, 125));
    assert_eq!(size(100, &with(floored, "maxBufferSize", 10)), 110);
    assert_eq!(size(0, &with(counter("20%", 1, 1000), "minBufferSize", 25)), 3);
}

#[test]
fn reserved_servers_can_count_as_in_use() {
    let world = World::of(&[(1, Reserved, 0)]);
    assert_eq!(world.size(buffer(1, 0, 4)).0, 1);
    assert_eq!(
        world.reason(with(buffer(1, 0, 4), "reservedInBuffer", false)),
        "0 Allocated + 1 Reserved + buffer 1 = 2"
    );
}

#[test]
fn a_fleet_can_idle_at_zero_and_is_woken_by_a_waiter() {
    for spec in [buffer(0, 0, 5), counter(0, 0, 50), counter("20%", 0, 50)] {
        assert_eq!(World::of(&[(2, Ready, 0)]).size(spec.clone()).0, 0, "{spec}");
        assert_eq!(World::of(&[]).size(spec.clone()).0, 0, "{spec}");
        assert_eq!(waiting(World::of(&[]), 1, 4).size(spec.clone()).0, 1, "{spec}");
        assert_eq!(waiting(World::of(&[(1, Starting, 0)]), 1, 4).size(spec.clone()).0, 1, "{spec}");
        assert_eq!(waiting(World::of(&[]), 9, 90).size(spec.clone()), (5, true), "{spec}");
    }
}

#[test]
fn a_waiter_gets_a_server_when_the_free_room_is_of_no_use_to_it() {
    let scattered = waiting(World::of(&[(5, Allocated, 9)]), 1, 2);
    assert_eq!(scattered.size(counter(3, 0, 100)), (6, false));
    assert_eq!(waiting(World::of(&[(3, Reserved, 0)]), 1, 1).size(buffer(1, 0, 10)), (4, false));
}

#[test]
fn a_selector_counts_only_usable_seats_on_matching_servers() {
    let mut world =
        World::of(&[(3, Allocated, 1), (1, Scheduled, 0), (1, Reserved, 0), (1, Unhealthy, 0)]);
    world.fleet.template.labels = Map::from_iter([("build", "new")]);
    for server in &mut world.servers[3..] {
        server.meta.labels.merge(&world.fleet.template.labels);
    }
    let selecting =
        |build| with(counter(30, 0, 200), "selector", json!({"matchLabels": {"build": build}}));
    assert_eq!(world.size(counter(30, 0, 200)).0, 4);
    assert_eq!(world.reason(selecting("new")), "10 of 50 seats free for buffer 30: size 7");
    world.servers.iter_mut().for_each(|server| server.status.state = Error);
    assert_eq!(world.size(selecting("new")), (3, false), "a bad build must not run it up");
    assert!(world.reason(selecting("typo")).contains("does not match the selector"));
}

#[test]
fn with_a_party_size_only_room_for_whole_parties_counts() {
    let scattered = World::of(&[(7, Allocated, 6)]);
    assert_eq!(scattered.reason(counter(25, 0, 500)), "28 of 70 seats free for buffer 25: size 7");
    let parties = |size| with(counter(25, 0, 500), "partySize", size);
    assert_eq!(
        scattered.reason(parties(6)),
        "0 of 70 seats free in parties of 6 for buffer 25: size 12"
    );
    assert_eq!(World::of(&[(7, Allocated, 6), (9, Ready, 0)]).size(parties(6)), (12, false));
    assert!(scattered.reason(parties(11)).contains("no room for a party of 11"));
}

#[test]
fn a_percentage_keeps_one_server_unless_a_minimum_of_0_is_written_out() {
    let (servers, seats) = (buffer("10%", 0, 50), counter("10%", 0, 50));
    for (spec, minimum) in [(servers, "minReplicas"), (seats, "minCapacity")] {
        let (idle, unsaid) =
            (World::of(&[(2, Ready, 0)]), with(spec.clone(), minimum, Value::Null));
        let sizes =
            [unsaid.clone(), spec, with(unsaid, "minBufferSize", 0)].map(|spec| idle.size(spec).0);
        assert_eq!(sizes, [1, 0, 0], "{minimum}");
    }
}

#[test]
fn servers_on_dead_nodes_are_no_buffer() {
    let mut world = World::of(&[(1, Allocated, 0), (2, Ready, 0)]);
    world.servers[..2].iter_mut().for_each(|server| server.status.node_name = "deleted".into());
    let sizes =
        |world: &World| [buffer(2, 0, 50), counter(30, 0, 500)].map(|spec| world.size(spec).0);
    assert_eq!(sizes(&world), [3, 3]);
    world.nodes = Nodes::new([Default::default()], true);
    assert_eq!(sizes(&world), [4, 5]);
}

#[test]
fn a_drain_is_replaced_once_even_if_new_servers_land_on_draining_nodes() {
    for (spec, settled) in [(buffer(2, 0, 50), 5), (counter(20, 0, 500), 5)] {
        for (ready, size) in [(2, 5), (4, settled), (9, settled)] {
            let mut world = World::of(&[(1, Allocated, 3), (ready, Ready, 0)]);
            let cordoned = muster_model::Node { is_cordoned: true, ..Default::default() };
            world.nodes = Nodes::new([cordoned.into()], true);
            assert_eq!(world.size(spec.clone()).0, size, "{ready} Ready under {spec}");
        }
    }
}

#[test]
fn a_fleet_does_not_shrink_while_its_new_build_has_no_server_that_works() {
    for (state, sizes) in [(Scheduled, [7, 7, 5]), (Unhealthy, [7, 7, 5]), (Ready, [3, 3, 3])] {
        let mut world = World::of(&[(1, Allocated, 10), (4, Ready, 0), (2, state, 0)]);
        for (n, server) in world.servers.iter_mut().enumerate() {
            let build = if n < 5 { "old" } else { "new" };
            server.meta.labels.insert(muster_model::BUILD_LABEL.into(), build.into());
        }
        let specs = [
            buffer(2, 0, 50),
            counter(20, 0, 500),
            buffer(if state == Ready { 2 } else { 5 }, 0, 5),
        ];
        assert_eq!(specs.map(|spec| world.size(spec).0), sizes, "{state}");
    }
}

#[test]
fn sums_hold_at_the_largest_capacity() {
    let world = World::sized(0, i64::MAX, &[(2, Allocated, i64::MAX - 3)]);
    let reason = world.reason(counter(5, 0, i64::MAX));
    assert!(reason.starts_with("6 of 18446744073709551614 seats free"), "{reason}");
    assert_eq!(json!(world.fleet.count(&world.servers))["counters"]["seats"]["count"], i64::MAX);
}
