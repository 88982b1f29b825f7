//! Replicas that do not fight.

use std::time::Duration;

use muster_tests::*;
use rustix::process::Signal;
use serde_json::json;

use super::{crowd, replicas};
use crate::allocator::assert_granted_once;

#[tokio::test]
async fn with_redis_replicas_never_write_the_same_version_and_the_last_server_is_found() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.add_servers(60, json!({})).await;
    let replicas = replicas::<3>(&space, Some(&redis)).await;
    let granted = crowd(&replicas, &whole(), 4, 5).await;
    assert_granted_once(granted.iter().map(String::as_str), &space.servers_in("Allocated").await);
    let mut unclaimed = 0.0;
    for (_, allocator) in &replicas {
        unclaimed += allocator.metric("muster_allocator_redis_errors_total").await;
    }
    let writes: usize = replicas.iter().map(|(relay, _)| relay.count("PATCH", "")).sum();
    assert!(writes <= 63 || unclaimed > 0.0, "{writes} writes");
}

#[tokio::test]
async fn seats_pack_and_none_is_missed_with_or_without_redis() {
    for redis in [Some(Redis::start().await), None] {
        let space = Space::new().await;
        space.add_servers(12, seats(20)).await;
        let replicas = replicas::<3>(&space, redis.as_ref()).await;
        crowd(&replicas, &seat(), 8, 5).await;
        assert!(space.servers_in("Allocated").await.len() <= 9);
        crowd(&replicas, &seat(), 8, 5).await;
        assert!(space.list(SERVERS).await.values().all(|server| seats_taken(server) == 20));
    }
}

#[tokio::test]
async fn a_replica_waits_for_the_only_server_while_another_holds_it() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.add_servers(1, seats(2)).await;
    let [(slow, holder), (relay, other)] = replicas(&space, Some(&redis)).await;
    slow.next_writes([Fault::Delay(Duration::from_secs(1))]);
    let first = holder.send(seat(), &[]);
    until("the claim", async || slow.count("PATCH", "") == 1).await;
    assert_eq!(other.allocate(seat()).await.body["counters"]["seats"]["count"], "2");
    first.await.unwrap().server();
    assert_eq!(relay.count("PATCH", ""), 1);
}

#[tokio::test]
async fn allocation_goes_on_while_redis_is_flushed_slow_or_gone_and_returns_to_it() {
    let (space, mut redis) = (Space::new().await, Redis::start().await);
    space.add_servers(96, json!({})).await;
    let replicas = replicas::<3>(&space, Some(&redis)).await;
    redis.call(&["FLUSHALL"]).await;
    redis.call(&["SCRIPT", "FLUSH"]).await;
    let mut granted = crowd(&replicas, &whole(), 4, 2).await;
    redis.process.signal(Signal::STOP);
    granted.extend(crowd(&replicas, &whole(), 4, 2).await);
    replicas[0].1.until_metric("muster_allocator_redis_up", 0.0).await;
    redis.process.kill();
    granted.extend(crowd(&replicas, &whole(), 4, 2).await);

    let redis = Redis::start_on(redis.port, &[]).await;
    replicas[0].1.until_metric("muster_allocator_redis_up", 1.0).await;
    granted.extend(crowd(&replicas, &whole(), 4, 2).await);
    assert_has(redis.call(&["INFO", "commandstats"]).await, "cmdstat_evalsha");
    assert_granted_once(granted.iter().map(String::as_str), &space.servers_in("Allocated").await);
}

#[tokio::test]
async fn redis_is_reached_over_tls_and_its_password_is_never_logged() {
    let (space, port) = (Space::new().await, free_port().to_string());
    let folder = space.cluster.scratch();
    Certificate::server(&Certificate::ca("redis")).save(&folder);
    let tls = [
        "--tls-port",
        &port,
        "--tls-cert-file",
        "tls.crt",
        "--tls-key-file",
        "tls.key",
        "--tls-auth-clients",
        "no",
    ];
    let _redis =
        Redis::start_on(free_port(), &[&["--dir", folder.to_str().unwrap()], &tls[..]].concat())
            .await;
    let (url, ca) = (
        format!("--redis-url=rediss://localhost:{port}"),
        format!("--redis-ca-file={}/ca.crt", folder.display()),
    );
    let allocator = Service::allocator(&space, &[&url, &ca, "--redis-password=p@ss/word"]).await;
    allocator.until_metric("muster_allocator_redis_up", 1.0).await;

    let refused = Service::allocator(&space, &[&url.replace("//", "//:hunter2@"), &ca]).await;
    assert_has(refused.process.log(), "cannot reach Redis");
    assert!(!refused.process.log().contains("hunter2"));
}
