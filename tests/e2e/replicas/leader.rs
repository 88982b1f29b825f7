//! The replica that decides stops, dies, or is cut off, and who may be one.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use futures_util::future::join_all;
use muster_tests::*;
use rustix::process::Signal;
use serde_json::json;
use tokio::{io::AsyncReadExt, net::TcpStream};

use super::{ALONE, LEADER, relayed, replicas};
use crate::allocator::assert_granted_once;

const KEY: (&str, &str) = ("idempotency-key", "match-1");
const WAIT: (&str, &str) = ("prefer", "wait=120");
const WAITING: &str = "muster_allocator_waiting_requests";

async fn until_one_leads<'a>(replicas: &[&'a Service]) -> &'a Service {
    eventually("one leader", async || {
        let roles =
            replicas.iter().map(async |one| (one.metric(LEADER).await, one.metric(ALONE).await));
        let roles = join_all(roles).await;
        let is_settled =
            roles.iter().filter(|role| **role == (0.0, 0.0)).count() == replicas.len() - 1;
        roles.iter().position(|role| role.0 == 1.0).filter(|_| is_settled).map(|n| replicas[n])
    })
    .await
}

#[tokio::test]
async fn a_rollout_under_load_breaks_no_call() {
    let space = Space::new().await;
    space.add_servers(8, seats(10_000)).await;
    let mut old = Vec::new();
    for _ in 0..3 {
        // As in the chart, a replica goes on serving until its callers have left.
        let (relay, one) = relayed(&space, &["--readiness-shutdown-duration=1s"]).await;
        one.until_metric(ALONE, 0.0).await;
        relay.on_write(|_| Fault::Delay(Duration::from_millis(50)));
        old.push((relay, one));
    }
    let ports = RefCell::new(Vec::from_iter(old.iter().map(|(_, one)| one.port)));
    let (granted, is_over, client) = (Cell::new(0), Cell::new(false), http(None));
    let caller = async |n: usize| {
        while !is_over.get() {
            let url = format!("http://127.0.0.1:{}/gameserverallocation", ports.borrow()[n % 3]);
            let body = merged(seat(), json!({"namespace": space.name}));
            Reply::of(client.post(url).json(&body)).await.server();
            granted.set(granted.get() + 1);
        }
    };
    let rollout = async {
        let mut new = Vec::new();
        for (n, (_, one)) in old.iter_mut().enumerate() {
            new.push(Service::allocator(&space, &[]).await);
            ports.borrow_mut()[n] = new[n].port;
            one.process.signal(Signal::TERM);
            assert!(one.process.exit().await.success());
        }
        until_one_leads(&Vec::from_iter(&new)).await;
        is_over.set(true);
        new
    };
    let (_, new) = tokio::join!(join_all((0..6).map(caller)), rollout);
    assert_eq!(space.list(SERVERS).await.values().map(seats_taken).sum::<u64>(), granted.get());
    assert!(new.iter().all(|one| !one.process.log().contains("decides alone")));
}

#[tokio::test]
async fn waits_keep_their_order_and_ended_matches_are_known_when_the_leader_goes() {
    for signal in [Signal::TERM, Signal::KILL] {
        let space = Space::new().await;
        space.create(SERVERS, game_server("played", json!({}))).await;
        let [(_a, mut leader), (_b, one), (_c, other)] = replicas(&space, None).await;
        one.allocate_with(whole(), &[KEY]).await.server();
        space.set_state("played", "Unhealthy").await;
        space.delete(SERVERS, "played").await;
        let mut waiters = Vec::new();
        for (count, at) in (1..).zip([&one, &other, &other, &one]) {
            waiters.push(at.send(whole(), &[WAIT]));
            leader.until_metric(WAITING, count.into()).await;
        }
        leader.process.signal(signal);
        leader.process.exit().await;
        let new = Service::allocator(&space, &[]).await;
        until_one_leads(&[&one, &other, &new]).await.until_metric(WAITING, 4.0).await;
        for (waiter, name) in waiters.into_iter().zip(["d", "c", "b", "a"]) {
            space.create(SERVERS, game_server(name, json!({}))).await;
            assert_eq!(waiter.await.unwrap().server(), name);
        }
        drop((one, other));
        until_one_leads(&[&new]).await;
        let end = new.look_up(whole(), &[KEY]).await.unwrap().body;
        assert_eq!([&end["state"], &end["reason"]], ["Ended", "Unhealthy"], "{end}");
    }
}

#[tokio::test]
async fn a_frozen_leader_leaves_in_doubt_only_what_has_no_key_and_follows_when_it_returns() {
    let space = Space::new().await;
    space.add_servers(6, json!({})).await;
    let [(_a, leader), (_b, one), (_c, other)] = replicas(&space, None).await;
    leader.process.signal(Signal::STOP);
    let (keyed, keyless) = (one.send(whole(), &[KEY]), other.send(whole(), &[]));
    let keyed = keyed.await.unwrap();
    keyless.await.unwrap().expect(504, "was lost");
    let next = until_one_leads(&[&one, &other]).await;
    let after = other.allocate(whole()).await;
    leader.process.signal(Signal::CONT);
    assert_eq!(until_one_leads(&[&leader, &one, &other]).await.port, next.port);
    assert_eq!(leader.allocate_with(whole(), &[KEY]).await.server(), keyed.server());
    assert_ne!(after.server(), keyed.server());
}

#[tokio::test]
async fn a_leader_that_is_cut_off_from_the_api_server_gives_way_and_passes_requests_on() {
    let space = Space::new().await;
    space.add_servers(3, json!({})).await;
    let [(relay, cut), (_b, one), (_c, other)] = replicas(&space, None).await;
    relay.cut_off();
    until("the leader to give way", async || cut.metric(LEADER).await == 0.0).await;
    assert_ne!(until_one_leads(&[&cut, &one, &other]).await.port, cut.port);
    let replies = join_all([&cut, &one, &other].map(|at| at.allocate(whole()))).await;
    assert_granted_once(replies.iter().map(Reply::server), &space.servers_in("Allocated").await);
}

#[tokio::test]
async fn a_dry_run_neither_leads_nor_passes_requests_on() {
    let space = Space::new().await;
    space.add_servers(1, json!({})).await;
    let flags = ["--dry-run", "--lease-name=one"];
    let rehearsal = Service::allocator(&space, &flags).await;
    let real = Service::allocator(&space, &flags[1..]).await;
    assert_eq!(real.metric(LEADER).await, 1.0);
    assert_eq!(rehearsal.allocate(whole()).await.server(), "g000");
    assert_eq!(real.allocate(whole()).await.server(), "g000");
}

#[tokio::test]
async fn without_the_lease_a_replica_decides_alone_and_says_so() {
    let space = Space::new().await;
    space.add_servers(1, json!({})).await;
    let allocator = Service::allocator(&space, &["--pod-namespace=no-such-namespace"]).await;
    assert_eq!(allocator.allocate(whole()).await.server(), "g000");
    assert_eq!(allocator.metric(ALONE).await, 1.0);
    assert_has(allocator.process.log(), "it cannot use the Lease");
}

#[tokio::test]
async fn the_replicas_port_admits_no_key_that_the_lease_does_not_list() {
    let (space, port) = (Space::new().await, free_port());
    let flags = [&format!("--replica-port={port}"), "--lease-name=one"];
    let _leader = Service::allocator(&space, &flags).await;
    let lease = space.get("/apis/coordination.k8s.io/v1/namespaces/*/leases", "one").await;
    let listed = lease["metadata"]["annotations"]["muster.dev/replicas-v1"].as_str().unwrap();
    let listed: serde_json::Value = serde_json::from_str(listed).unwrap();
    let (address, key) = (([127, 0, 0, 1], port).into(), listed[0]["key"].as_str().unwrap());
    let mut heard = Vec::new();
    let mut stranger = muster_serve::tls::OwnKey::new().unwrap().dial(address, key).await.unwrap();
    let _ = stranger.read_to_end(&mut heard).await;
    let _ = TcpStream::connect(address).await.unwrap().read_to_end(&mut heard).await;
    assert_eq!(heard, b"");
}
