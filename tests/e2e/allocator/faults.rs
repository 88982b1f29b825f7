//! What the allocator does when the API server, or the way to it, misbehaves.

use std::time::Duration;

use futures_util::future::join_all;
use muster_tests::*;
use rustix::process::Signal;
use serde_json::json;

use super::{assert_granted_once, relayed};

#[tokio::test]
async fn a_stale_watch_never_gets_a_reserved_or_doomed_server_written() {
    let (space, relay, allocator) = relayed(4, json!({}), &[]).await;
    relay.freeze_watches(true);
    let untouched =
        [space.set_state("g000", "Reserved").await, space.set_state("g001", "Shutdown").await];
    space.delete(SERVERS, "g002").await;
    assert_eq!(allocator.allocate(whole()).await.server(), "g003");
    assert_eq!(allocator.allocate(whole()).await.status, 429);
    assert_eq!([space.get(SERVERS, "g000").await, space.get(SERVERS, "g001").await], untouched);
    assert_eq!(allocator.metric("muster_allocator_conflicts_total").await, 2.0);
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_counts_once() {
    let (space, relay, allocator) = relayed(2, seats(20), &[]).await;
    let late = Fault::DropThenCommit(Duration::from_millis(100));
    let faults = [
        vec![Fault::CommitThenDrop],
        vec![Fault::CommitThenAnswer(504)],
        vec![Fault::CommitThenAnswer(500), Fault::Answer(429), Fault::CommitThenDrop],
        vec![Fault::Answer(504)],
        vec![late],
        vec![late, Fault::Delay(Duration::from_millis(400))],
        vec![Fault::CommitThenHang],
    ];
    for (faults, taken) in faults.into_iter().zip(1..) {
        relay.next_writes(faults);
        let reply = allocator.allocate(seat()).await;
        assert_eq!(
            (reply.server(), &reply.body["counters"]["seats"]["count"]),
            ("g000", &json!(taken.to_string()))
        );
        until("late writes to land", async || !relay.is_writing()).await;
        assert_eq!(seats_taken(&space.get(SERVERS, "g000").await), taken);
    }
    assert_eq!(space.servers_in("Allocated").await, ["g000"]);
}

#[tokio::test]
async fn a_write_that_was_lost_and_overtaken_picks_again() {
    let (space, relay, allocator) = relayed(2, json!({}), &[]).await;
    relay.freeze_watches(true);
    space.set_state("g000", "Allocated").await;
    relay.next_writes([Fault::Answer(504)]);
    assert_eq!(allocator.allocate(whole()).await.server(), "g001");
}

#[tokio::test]
async fn a_write_that_cannot_be_settled_is_504_and_never_picks_again() {
    let (space, relay, allocator) = relayed(3, json!({}), &[]).await;
    relay.next_writes([Fault::CommitThenDrop, Fault::Delay(Duration::from_secs(2))]);
    let pending = allocator.send(whole(), &[]);
    until("the resend", async || relay.count("PATCH", "") == 2).await;
    space.delete(SERVERS, "g000").await;
    pending.await.unwrap().expect(504, "deleted before the write was confirmed");

    relay.on_write(|_| Fault::CommitThenAnswer(503));
    allocator.allocate(whole()).await.expect(504, "may or may not");
    assert_eq!(space.servers_in("Ready").await, ["g002"]);
}

#[tokio::test]
async fn endless_conflicts_end_in_409() {
    let (space, relay, allocator) = relayed(1, json!({}), &[]).await;
    relay.on_write(|_| Fault::Answer(409));
    let reply = allocator.allocate(whole()).await;
    reply.expect(409, "nothing was allocated");
    assert_eq!(reply.body["code"], 10);
    assert_eq!(space.servers_in("Ready").await, ["g000"]);
}

#[tokio::test]
async fn throttling_by_the_api_server_is_backed_off_from_and_then_503() {
    let (_space, relay, allocator) = relayed(2, json!({}), &[]).await;
    relay.next_writes([Fault::Answer(429); 2]);
    assert_eq!(allocator.allocate(whole()).await.server(), "g000");
    relay.on_write(|_| Fault::Answer(429));
    let throttled = allocator.send(whole(), &[]);
    until("a second try", async || relay.count("PATCH", "g001") >= 2).await;
    allocator.allocate(whole()).await.expect(503, "held up");
    let reply = throttled.await.unwrap();
    reply.expect(503, "HTTP 429");
    assert_eq!(reply.headers["retry-after"], "1");
    assert!(relay.count("PATCH", "g001") < 12);

    relay.on_write(|_| Fault::Answer(403));
    allocator.allocate(whole()).await.expect(500, "HTTP 403");
}

#[tokio::test]
async fn an_expired_watch_is_made_good_by_a_new_list() {
    let (space, relay, allocator) = relayed(2, json!({}), &[]).await;
    relay.freeze_watches(true);
    space.delete(SERVERS, "g000").await;
    space.set_state("g001", "Reserved").await;
    space.create(SERVERS, game_server("new", json!({}))).await;
    relay.expire_watches();
    allocator.until_it_sees("1 Ready, 1 Reserved").await;
    assert_eq!(allocator.allocate(whole()).await.server(), "new");
    assert_eq!(relay.count("GET", "gameservers?limit=250"), 2);
}

#[tokio::test]
async fn a_silent_watch_fails_readiness_and_turns_a_miss_into_503() {
    let (_space, relay, allocator) = relayed(1, json!({}), &["--max-watch-silence=3s"]).await;
    // The Lease is renewed once a second.
    while relay.count("PUT", "/leases") < 5 {
        assert!(allocator.is_ready().await, "an idle cluster is not a silent one");
        sleep_ms(50).await;
    }
    relay.freeze_watches(true);
    until("readiness to fail", async || !allocator.is_ready().await).await;
    assert_eq!(allocator.allocate(whole()).await.server(), "g000");
    allocator.allocate(whole()).await.expect(503, "silent");
    assert_eq!(allocator.admin("/live").await.status, 200);
    relay.freeze_watches(false);
    until("readiness to return", async || allocator.is_ready().await).await;
    assert_eq!(allocator.allocate(whole()).await.status, 429);
}

#[tokio::test]
async fn an_undecodable_server_is_skipped_and_counted() {
    let (space, _relay, allocator) = relayed(2, json!({}), &[]).await;
    space.patch(SERVERS, "g000", json!({"status": {"ports": [{"port": 1u64 << 40}]}})).await;
    allocator.until_metric("muster_allocator_undecodable_objects_total", 1.0).await;
    assert_eq!(allocator.allocate(whole()).await.server(), "g001");
}

#[tokio::test]
async fn the_allocator_outlives_an_api_server_restart() {
    let cluster = Cluster::start(&["fleets", "gameserverallocationpolicies"]).await;
    let space = cluster.space().await;
    space.add_servers(1, json!({})).await;
    let allocator = Service::allocator(&space, &[]).await;
    until("the policies' first list", async || allocator.allocate(anywhere()).await.status != 503)
        .await;
    allocator
        .allocate(anywhere())
        .await
        .expect(400, "GameServerAllocationPolicy objects: the resource is not installed");

    cluster.stop_api_server();
    until("the break", async || allocator.process.log().contains("/gameservers\",\"error")).await;
    allocator.allocate(whole()).await.expect(503, "not taking requests");
    cluster.start_api_server().await;
    space.create(SERVERS, game_server("later", json!({}))).await;
    allocator.until_it_sees("2 Ready").await;
    assert_eq!(allocator.allocate(whole()).await.server(), "g000");
    assert_eq!(allocator.allocate(whole()).await.server(), "later");
}

#[tokio::test]
async fn after_a_restore_of_etcd_the_cache_goes_back_with_it() {
    let cluster = Cluster::start(&[]).await;
    let space = cluster.space().await;
    space.add_servers(1, json!({})).await;
    cluster.back_up().await;
    let allocator = Service::allocator(&space, &["--max-watch-silence=6s"]).await;
    assert_eq!(allocator.allocate(whole()).await.server(), "g000");
    // More versions than a starting API server uses up.
    for n in 0..100 {
        space.create(SERVERS, game_server(&format!("undone-{n}"), json!({}))).await;
    }
    allocator.until_it_sees("100 Ready, 1 Allocated").await;

    cluster.restore().await;
    allocator.until_it_sees("1 Ready").await;
    assert_eq!(allocator.allocate(whole()).await.server(), "g000");
    assert_eq!(space.servers_in("Allocated").await, ["g000"]);

    // Now the cluster's version has passed the allocator's when they meet again, as it has after a
    // restore with `--bump-revision`. Only the server's own version shows what happened.
    allocator.process.signal(Signal::STOP);
    cluster.restore().await;
    for n in 0..100 {
        space.create(FLEETS, fleet(&format!("later-{n}"), 0)).await;
    }
    cluster.stop_api_server();
    cluster.start_api_server().await;
    allocator.process.signal(Signal::CONT);
    allocator.until_it_sees("1 Ready").await;
}

#[tokio::test]
async fn after_sigterm_under_load_every_committed_write_has_been_answered() {
    let (space, relay, mut allocator) =
        relayed(200, json!({}), &["--readiness-shutdown-duration=300ms"]).await;
    relay.on_write(|_| Fault::Delay(Duration::from_millis(400)));
    let caller = async || {
        let mut granted = Vec::new();
        while let Reply { status: 200, body, .. } = allocator.allocate(whole()).await {
            granted.push(body["gameServerName"].as_str().unwrap().to_owned());
        }
        granted
    };
    let terminate = async {
        until("load", async || relay.count("PATCH", "") > 20).await;
        allocator.process.signal(Signal::TERM);
        until("readiness to fail", async || !allocator.is_ready().await).await;
    };
    let (granted, ()) = tokio::join!(join_all((0..16).map(|_| caller())), terminate);
    assert!(allocator.process.exit().await.success());
    let stored = space.servers_in("Allocated").await;
    assert!((21..200).contains(&stored.len()));
    assert_granted_once(granted.iter().flatten().map(String::as_str), &stored);
}
