//! `Idempotency-Key`.

use std::{collections::BTreeSet, time::Duration};

use futures_util::future::join_all;
use muster_tests::*;
use serde_json::json;

use super::replicas;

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

#[tokio::test]
async fn concurrent_calls_with_one_key_get_one_answer_from_any_replica() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.add_servers(30, json!({})).await;
    let replicas = replicas::<3>(&space, Some(&redis)).await;
    for round in 1..=8 {
        let key = format!("key-{round}");
        let (key, body) =
            ([("idempotency-key", key.as_str())], json!({"scheduling": "Distributed"}));
        let calls = replicas
            .iter()
            .cycle()
            .take(9)
            .map(|(_, allocator)| allocator.allocate_with(body.clone(), &key));
        let replies = join_all(calls).await;
        assert_eq!(replies.iter().map(Reply::server).collect::<BTreeSet<_>>().len(), 1);
        assert_eq!(space.servers_in("Allocated").await.len(), round);
    }
}

#[tokio::test]
async fn a_replica_that_has_not_seen_the_receipt_needs_the_record_in_redis() {
    for (redis, servers_taken) in [(Some(Redis::start().await), 1), (None, 2)] {
        let space = Space::new().await;
        let [(_relay, first), (stale, second)] = replicas(&space, redis.as_ref()).await;
        space.create(SERVERS, game_server("b", json!({}))).await;
        second.until_it_sees("1 Ready").await;
        stale.freeze_watches(true);
        space.create(SERVERS, game_server("a", json!({}))).await;
        first.until_it_sees("2 Ready").await;
        assert_eq!(first.allocate_with(whole(), KEY).await.server(), "a");
        second.allocate_with(whole(), KEY).await.server();
        assert_eq!(space.servers_in("Allocated").await.len(), servers_taken);
    }
}

#[tokio::test]
async fn the_write_of_a_dead_replica_is_fenced_off_before_its_key_is_used_again() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.add_servers(2, json!({})).await;
    let [(slow, mut doomed), (_relay, survivor)] = replicas(&space, Some(&redis)).await;
    slow.next_writes([Fault::Delay(Duration::from_secs(4))]);
    let _lost = doomed.send(whole(), KEY);
    until("the write", async || slow.count("PATCH", "") == 1).await;
    doomed.process.kill();
    let reply = survivor.allocate_with(whole(), KEY).await;
    sleep_ms(4500).await;
    assert_eq!(space.servers_in("Allocated").await, [reply.server()]);
}

#[tokio::test]
async fn a_retry_after_504_settles_the_write_even_without_redis() {
    let space = Space::new().await;
    space.add_servers(20, json!({})).await;
    let [(relay, allocator)] = replicas(&space, None).await;
    relay.freeze_watches(true);
    relay.on_write(|_| Fault::CommitThenAnswer(504));
    let anywhere = json!({"scheduling": "Distributed"});
    assert_eq!(allocator.allocate_with(anywhere.clone(), KEY).await.status, 504);
    relay.next_writes([]);
    let reply = allocator.allocate_with(anywhere, KEY).await;
    assert_eq!(space.servers_in("Allocated").await, [reply.server()]);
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
async fn a_server_keeps_its_newest_256_keys_and_evictions_are_counted() {
    let space = Space::new().await;
    space.add_servers(1, seats(300)).await;
    let [(_relay, allocator)] = replicas(&space, None).await;
    let call = async |n: u32| {
        allocator.allocate_with(seat(), &[("idempotency-key", &n.to_string())]).await.status
    };
    for keys in [0..4, 4..260, 4..260] {
        assert!(join_all(keys.map(call)).await.iter().all(|status| *status == 200));
    }
    assert_eq!(seats_taken(&space.get(SERVERS, "g000").await), 260);
    assert_eq!(allocator.metric("muster_allocator_key_evictions_total").await, 4.0);
    assert_eq!(allocator.metric("muster_allocator_key_replays_total").await, 256.0);
}
