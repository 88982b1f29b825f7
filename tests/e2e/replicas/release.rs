//! Giving grants back, on any replica.

use std::time::Duration;

use muster_tests::*;
use serde_json::json;

use super::{apart, replicas};

#[tokio::test]
async fn any_replica_releases_a_grant_once_even_with_a_stalled_watch_or_a_lost_reply() {
    let space = Space::new().await;
    space.add_servers(1, seats(10)).await;
    let [(first_relay, first), (second_relay, second)] = apart(&space).await;
    let taken = async || seats_taken(&space.get(SERVERS, "g000").await);

    for key in ["a", "b", "c"] {
        first.allocate_with(seat(), &[("idempotency-key", key)]).await.server();
    }
    first_relay.freeze_watches(true);

    second_relay.next_writes([Fault::CommitThenDrop]);

    let released =
        json!({"gameServerName": "g000", "shutDown": false, "repeated": false, "countersLeft": []});
    assert_eq!((second.release(seat(), "b").await.body, taken().await), (released, 2));
    first.allocate_with(seat(), &[("idempotency-key", "b")]).await.expect(400, "was released");
    first_relay.freeze_watches(false);
    for replica in [&first, &second] {
        assert_eq!(replica.release(seat(), "b").await.body["repeated"], true);
        replica.release(seat(), "never").await.expect(404, "never granted");
        replica.release(whole(), "a").await.expect(400, "a different request");
    }
    assert_eq!(taken().await, 2);
}

#[tokio::test]
async fn the_command_line_releases_over_rest_and_grpc() {
    let space = Space::new().await;
    space.add_servers(2, json!({})).await;
    let allocator = Service::allocator(&space, &[]).await;
    for (server, protocol) in [("g000", "--grpc=false"), ("g001", "--grpc")] {
        let muster = async |verb: &str| {
            let mut command = program("muster");
            command.args([verb, "--fleet=arena", "--idempotency-key", server, protocol]);
            run(command.args(["-n", &space.name, "--url", &allocator.url()])).await.ok()
        };
        assert_has(muster("allocate").await, server);
        assert_has(muster("release").await, &format!("released {server}, and shut it down"));
        assert_eq!(space.get(SERVERS, server).await["status"]["state"], "Shutdown");
        space.delete(SERVERS, server).await;
        assert_has(muster("release").await, "already released");
    }
}

#[tokio::test]
async fn a_caller_with_no_key_who_leaves_during_its_write_strands_nothing() {
    let space = Space::new().await;
    space.add_servers(2, json!({})).await;
    let [(relay, leader), (_other, follower)] = replicas(&space, None).await;
    for (undone, asked) in (0..).zip([&leader, &follower]) {
        relay.next_writes([Fault::Delay(Duration::from_secs(2))]);
        let caller = asked.send(whole(), &[]);
        until("the write", async || relay.count("PATCH", "gameservers") == undone * 2 + 1).await;
        caller.abort();
        leader.until_metric("muster_allocator_undone_grants_total", undone as f64 + 1.0).await;
    }
    assert_eq!(space.servers_in("Shutdown").await, ["g000", "g001"]);
}

#[tokio::test]
async fn a_release_ends_a_wait_at_another_replica() {
    let space = Space::new().await;
    let [(_a, leader), (_b, one), (_c, other)] = replicas(&space, None).await;
    let waiter = one.send(whole(), &[("idempotency-key", "k"), ("prefer", "wait=60")]);
    leader.until_metric("muster_allocator_waiting_requests", 1.0).await;
    assert_eq!(other.release(whole(), "k").await.server(), "");
    waiter.await.unwrap().expect(400, "was released");
}
