//! What allocators tell the autoscaler: requests that wait, and those that miss.

use muster_tests::*;
use serde_json::{Value, json};

use super::replicas;
use crate::autoscaler::{size, until_reason, until_size, until_synced};

const WAIT: &[(&str, &str)] = &[("prefer", "wait=120")];

async fn idle_fleet(policy: Value) -> (Space, Redis, Service) {
    let (space, redis) = (Space::new().await, Redis::start().await);
    let autoscaler =
        Service::autoscaler(&space, &space.cluster.kubeconfig(), &[&redis.flag()]).await;
    space.create(FLEETS, fleet("arena", 3)).await;
    space.create(SCALERS, scaler("arena", policy, json!({}))).await;
    until_size(&space, "arena", 0).await;
    (space, redis, autoscaler)
}

#[tokio::test]
async fn one_waiter_wakes_a_fleet_gets_its_server_and_the_fleet_returns_to_zero() {
    let (space, redis, _autoscaler) = idle_fleet(buffer(0, 10)).await;
    let replicas = replicas::<3>(&space, Some(&redis)).await;
    let waiter = replicas[1].1.send(whole(), WAIT);
    until_size(&space, "arena", 1).await;
    space.create(SERVERS, game_server("woken", json!({"state": "Scheduled"}))).await;
    space.set_state("woken", "Ready").await;
    assert_eq!(waiter.await.unwrap().server(), "woken");
    until_synced(&space).await;
    assert_eq!(size(&space, "arena").await, 1);
    space.set_state("woken", "Shutdown").await;
    until_size(&space, "arena", 0).await;
}

#[tokio::test]
async fn seats_add_up_across_replicas_within_the_maximum_and_a_dead_replicas_expire() {
    let counter =
        json!({"type": "Counter", "counter": {"key": "seats", "bufferSize": 0, "maxCapacity": 30}});
    let (space, redis, _autoscaler) = idle_fleet(counter).await;
    let [(_a, one), (_b, mut other)] = replicas(&space, Some(&redis)).await;
    let party = merged(seat(), json!({"counters": {"seats": {"amount": 4}}}));
    let _waiters = [&one, &one, &other].map(|allocator| allocator.send(party.clone(), WAIT));
    until_size(&space, "arena", 2).await;
    let _crowd = [(); 8].map(|()| other.send(party.clone(), WAIT));
    until_size(&space, "arena", 3).await;
    other.process.kill();
    until_size(&space, "arena", 1).await;
}

#[tokio::test]
async fn parties_that_miss_beside_a_full_buffer_are_pointed_out_and_a_party_size_serves_them() {
    let (space, redis, _autoscaler) = idle_fleet(buffer(0, 10)).await;
    let six_taken =
        json!({"state": "Allocated", "counters": {"seats": {"count": 6, "capacity": 10}}});
    space.add_servers(7, six_taken).await;
    space.patch(FLEETS, "arena", json!({"spec": {"replicas": 7}})).await;
    let policy = json!({"type": "Counter", "counter": {"key": "seats", "bufferSize": 25, "maxCapacity": 500}});
    space.patch(SCALERS, "arena", json!({"spec": {"policy": policy}})).await;
    until_reason(&space, "arena", "28 of 70 seats free").await;
    let [(_relay, allocator)] = replicas(&space, Some(&redis)).await;
    let party = merged(seat(), json!({"counters": {"seats": {"amount": 6}}}));
    until("the status to point out the misses", async || {
        assert_eq!(
            allocator.allocate_with(party.clone(), &[("prefer", "handling=strict")]).await.status,
            429
        );
        space.get(SCALERS, "arena").await["status"]["reason"].to_string().contains("set partySize")
    })
    .await;
    space.patch(SCALERS, "arena", json!({"spec": {"policy": {"counter": {"partySize": 6}}}})).await;
    until_size(&space, "arena", 12).await;
}

#[tokio::test]
async fn a_miss_wakes_an_adaptive_fleet_at_zero_unless_no_new_server_could_satisfy_it() {
    let policy = merged(adaptive("1%", 50), json!({"adaptive": {"minBufferSize": 0}}));
    let (space, redis, _autoscaler) = idle_fleet(policy).await;
    let [(_relay, allocator)] = replicas(&space, Some(&redis)).await;
    let labels = json!({"agones.dev/fleet": "arena", "build": "none"});
    for _ in 0..30 {
        allocator.allocate(json!({"selectors": [{"matchLabels": labels}]})).await;
        sleep_ms(50).await;
    }
    assert_eq!(size(&space, "arena").await, 0);
    allocator.allocate(whole()).await;
    until("the Fleet to wake", async || size(&space, "arena").await > 0).await;
}

#[tokio::test]
async fn a_wait_that_no_autoscaler_can_hear_of_is_logged_once() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.create(FLEETS, fleet("arena", 0)).await;
    for (flags, cause) in [(vec![], "--redis-url"), (vec![redis.flag()], "no autoscaler listens")] {
        let allocator =
            Service::allocator(&space, &Vec::from_iter(flags.iter().map(String::as_str))).await;
        for _ in 0..2 {
            allocator.allocate_with(whole(), &[("prefer", "wait=1")]).await;
        }
        let log = allocator.process.log();
        assert_eq!(log.matches("no autoscaler can hear of it").count(), 1, "{log}");
        assert_has(log, cause);
    }
}
