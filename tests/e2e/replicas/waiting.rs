//! `Prefer`.

use std::time::Duration;

use muster_tests::*;
use muster_wire::NO_SERVER;
use rustix::process::Signal;
use serde_json::json;

use crate::allocator::{
    protocols::{grpc, message},
    relayed,
};

const WAIT: &[(&str, &str)] = &[("prefer", "wait=120")];
const WAITING: &str = "muster_allocator_waiting_requests";

#[tokio::test]
async fn waiters_are_served_in_order_are_bounded_and_are_released_on_shutdown() {
    let (space, _relay, mut allocator) = relayed(0, json!({}), &["--max-waiting-requests=4"]).await;
    let mut waiters = Vec::new();
    for count in 1..=4 {
        waiters.push(allocator.send(whole(), WAIT));
        allocator.until_metric(WAITING, count.into()).await;
    }
    allocator.allocate_with(whole(), WAIT).await.expect(503, "already waiting");
    waiters.remove(0).abort();
    allocator.until_metric(WAITING, 3.0).await;
    for name in ["z", "a"] {
        space.create(SERVERS, game_server(name, json!({}))).await;
        assert_eq!(waiters.remove(0).await.unwrap().server(), name);
    }
    allocator.process.signal(Signal::TERM);
    waiters.remove(0).await.unwrap().expect(503, "shutting down");
    assert!(allocator.process.exit().await.success());
}

#[tokio::test]
async fn a_wait_ends_in_a_miss_at_its_time_or_before_the_grpc_deadline() {
    let (space, _relay, allocator) = relayed(0, json!({}), &[]).await;
    allocator.allocate_with(whole(), &[("prefer", "wait=1")]).await.expect(429, NO_SERVER);
    let mut request = tonic::Request::new(message(&space, whole()));
    request.metadata_mut().insert("prefer", "wait=600".parse().unwrap());
    request.set_timeout(Duration::from_secs(2));
    let _ = grpc(allocator.port).allocate(request).await.unwrap_err();
    let misses = async || {
        allocator.series("muster_allocator_requests_total", "no_server").await == Some(2.0)
    };
    until("the second miss", misses).await;
}

#[tokio::test]
async fn a_seat_that_a_game_frees_goes_to_a_waiter() {
    let (space, _relay, allocator) = relayed(
        1,
        json!({"state": "Allocated", "counters": {"seats": {"count": 2, "capacity": 2}}}),
        &[],
    )
    .await;
    let waiter = allocator.send(seat(), WAIT);
    allocator.until_metric(WAITING, 1.0).await;
    space.patch(SERVERS, "g000", json!({"status": {"counters": {"seats": {"count": 1}}}})).await;
    assert_eq!(waiter.await.unwrap().body["counters"]["seats"]["count"], "2");
}

#[tokio::test]
async fn a_party_is_split_only_by_lenient_handling_and_a_dry_run_says_where() {
    let nine: Vec<_> = (0..9).map(|n| n.to_string()).collect();
    let (space, _relay, allocator) =
        relayed(1, json!({"lists": {"players": {"capacity": 10, "values": nine}}}), &[]).await;
    let party = json!({"lists": {"players": {"addValues": ["ann", "bob"]}}});
    allocator.allocate(party.clone()).await.expect(429, NO_SERVER);
    allocator
        .allocate(json!({"lists": {"guests": {"addValues": ["ann"]}}}))
        .await
        .expect(429, NO_SERVER);
    let rehearsal = Service::allocator(&space, &["--dry-run"]).await.allocate(party.clone()).await;
    assert_eq!(
        (rehearsal.status, &rehearsal.headers["muster-lenient-server"]),
        (429, &"g000".parse().unwrap())
    );
    let like_agones = Service::allocator(&space, &["--dry-run", "--handling=lenient"]).await;
    assert_eq!(like_agones.allocate(party.clone()).await.server(), "g000");
    let mut reply = allocator.allocate_with(party, &[("prefer", "handling=lenient")]).await;
    let values = reply.body["lists"]["players"]["values"].take();
    assert_eq!(values.as_array().unwrap()[8..], ["8", "ann"]);
}

#[tokio::test]
async fn without_redis_a_miss_says_why_a_fleet_at_zero_does_not_wake() {
    let space = Space::new().await;
    space.install_crd_of("muster-autoscaler").await;
    space.create(FLEETS, fleet("arena", 0)).await;
    let allocator = Service::allocator(&space, &[]).await;
    let hint = async || allocator.allocate(whole()).await.body["details"].to_string();
    until("the hint", async || hint().await.contains("is at 0, and has no scaler")).await;
    space.create(SCALERS, scaler("arena", buffer(0, 9), json!({}))).await;
    until("the next", async || hint().await.contains("no autoscaler hears of requests: give both"))
        .await;
}
