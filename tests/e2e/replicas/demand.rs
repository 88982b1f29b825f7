//! Fleets that wake from zero.

use muster_tests::*;
use serde_json::{Value, json};

use super::replicas;
use crate::autoscaler::{size, until_size};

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
    sleep_ms(2500).await;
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
