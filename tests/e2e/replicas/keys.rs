//! `Idempotency-Key`.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use muster_tests::*;
use serde_json::json;

use super::{apart, replicas};

const KEY: &[(&str, &str)] = &[("idempotency-key", "match-1")];

#[tokio::test]
async fn a_key_acts_once_and_survives_a_kill_and_an_emptied_redis() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.add_servers(2, seats(5)).await;
    let [(_relay, mut allocator)] = replicas(&space, Some(&redis)).await;
    let first = allocator.allocate_with(seat(), KEY).await;
    assert_eq!(allocator.allocate_with(seat(), KEY).await.body, first.body);
    allocator.allocate_with(whole(), KEY).await.expect(400, "already used for a different request");
    assert!(!first.body.to_string().contains("muster.dev/receipts"));

    allocator.process.kill();
    redis.call(&["FLUSHALL"]).await;
    let [(relay, next)] = replicas(&space, Some(&redis)).await;
    assert_eq!(next.allocate_with(seat(), KEY).await.body, first.body);
    assert_eq!((relay.count("PATCH", ""), seats_taken(&space.get(SERVERS, "g000").await)), (0, 1));
}

async fn until_allocated(space: &Space, wanted: &[&str]) {
    until("the duplicates to go", async || space.servers_in("Allocated").await == wanted).await;
}

#[tokio::test]
async fn concurrent_calls_with_one_key_get_one_answer_from_replicas_that_each_decide() {
    let space = Space::new().await;
    space.add_servers(30, json!({})).await;
    let replicas = apart::<3>(&space).await;
    let mut told = BTreeSet::new();
    for round in 1..=8 {
        let key = format!("key-{round}");
        let (key, body) =
            ([("idempotency-key", key.as_str())], json!({"scheduling": "Distributed"}));
        let calls =
            replicas.iter().cycle().take(9).map(|(_, one)| one.allocate_with(body.clone(), &key));
        told.extend(join_all(calls).await.iter().map(|reply| reply.server().to_owned()));
        assert_eq!(told.len(), round);
    }
    until_allocated(&space, &Vec::from_iter(told.iter().map(String::as_str))).await;
}

#[tokio::test]
async fn a_replica_with_a_stalled_watch_answers_504_and_another_takes_its_duplicate_back() {
    let space = Space::new().await;
    let [(_relay, first), (stale, second)] = apart(&space).await;
    space.create(SERVERS, game_server("b", json!({}))).await;
    second.until_it_sees("1 Ready").await;
    stale.freeze_watches(true);
    space.create(SERVERS, game_server("a", json!({}))).await;
    first.until_it_sees("2 Ready").await;
    assert_eq!(first.allocate_with(whole(), KEY).await.server(), "a");
    second.allocate_with(whole(), KEY).await.expect(504, "too far behind");
    first.until_metric("muster_allocator_duplicate_grants_total", 1.0).await;
    assert_eq!(space.servers_in("Shutdown").await, ["b"]);
    stale.expire_watches();
    assert_eq!(second.allocate_with(whole(), KEY).await.server(), "a");
}

#[tokio::test]
async fn the_late_write_of_a_dead_replica_is_taken_back() {
    let space = Space::new().await;
    space.create(SERVERS, game_server("b", json!({}))).await;
    let [(slow, mut doomed), (_relay, survivor)] = apart(&space).await;
    let gate = slow.hold_next_write();
    let _lost = doomed.send(whole(), KEY);
    until("the write", async || slow.count("PATCH", "") == 1).await;
    doomed.process.kill();
    space.create(SERVERS, game_server("a", json!({}))).await;
    survivor.until_it_sees("2 Ready").await;
    assert_eq!(survivor.allocate_with(whole(), KEY).await.server(), "a");
    drop(gate);
    until("the duplicate to go", async || space.servers_in("Shutdown").await == ["b"]).await;
    until_allocated(&space, &["a"]).await;
}

#[tokio::test]
async fn a_retry_after_504_finds_the_write() {
    let space = Space::new().await;
    space.add_servers(20, json!({})).await;
    let [(relay, allocator)] = replicas(&space, None).await;
    relay.freeze_watches(true);
    relay.on_write(|_| Fault::CommitThenAnswer(504));
    let anywhere = json!({"scheduling": "Distributed"});
    assert_eq!(allocator.allocate_with(anywhere.clone(), KEY).await.status, 504);
    relay.next_writes([]);
    relay.freeze_watches(false);
    let reply = allocator.allocate_with(anywhere, KEY).await;
    until_allocated(&space, &[reply.server()]).await;
}

#[tokio::test]
async fn a_key_ends_with_its_match_and_a_new_match_drops_the_old_keys() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.add_servers(2, json!({})).await;
    let [(_relay, allocator)] = replicas(&space, Some(&redis)).await;
    assert_eq!(allocator.allocate_with(whole(), KEY).await.server(), "g000");
    space.set_state("g000", "Ready").await;
    allocator.until_it_sees("2 Ready").await;
    assert_eq!(allocator.allocate(whole()).await.server(), "g000");
    assert_eq!(allocator.allocate_with(whole(), KEY).await.server(), "g001");
}

#[tokio::test]
async fn a_hub_keeps_its_first_key_after_many_more() {
    let space = Space::new().await;
    space.add_servers(1, seats(700)).await;
    let allocator = Service::allocator(&space, &["--share-writes"]).await;
    let call = async |n: u32| {
        allocator.allocate_with(seat(), &[("idempotency-key", &n.to_string())]).await.status
    };
    for keys in [0..1, 1..200, 200..400, 400..600, 0..1] {
        assert!(join_all(keys.map(call)).await.iter().all(|status| *status == 200));
    }
    assert_eq!(allocator.release(seat(), "0").await.status, 200);
    let hub = space.get(SERVERS, "g000").await;
    assert_eq!(seats_taken(&hub), 599);
    assert!(hub["metadata"]["annotations"].to_string().len() < 600 * 32);
}

#[tokio::test]
async fn a_key_that_the_first_release_stored_is_replayed_and_survives_the_next_write() {
    let space = Space::new().await;
    let stored = json!({"muster.dev/receipts": "v1 w1.2 k4dce88a4c7ed0637a77e2785.6a126d77"});
    let metadata = json!({"metadata": {"labels": {"a": "1"}, "annotations": stored}});
    let default = Space::within(&space.cluster, "default");
    default
        .create(SERVERS, merged(game_server("old", json!({"state": "Allocated"})), metadata))
        .await;
    for _ in 0..2 {
        let allocator = Service::allocator(&default, &[]).await;
        let request = json!({"selectors": [{"matchLabels": {"a": "1"}}]});
        assert_eq!(allocator.allocate_with(request, KEY).await.server(), "old");
        let rejoin =
            json!({"selectors": [{"matchLabels": {"a": "1"}, "gameServerState": "Allocated"}]});
        assert_eq!(allocator.allocate(rejoin).await.server(), "old");
    }
    default.delete(SERVERS, "old").await;
}
