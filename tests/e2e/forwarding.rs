//! Allocation across clusters.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use muster_tests::*;
use muster_wire::NO_SERVER;
use serde_json::{Value, json};
use tonic::{Code, Status};

use crate::allocator::protocols::{grpc, message};

const SECRETS: &str = "/api/v1/namespaces/*/secrets";

/// An allocator with peers like Agones, at these priorities.
async fn with_peers<const N: usize>(priorities: [u32; N]) -> (Space, Service, [Arc<Peer>; N]) {
    let (space, ca, mut peers) = (Space::new().await, Certificate::ca("peers"), Vec::new());
    space.create(SECRETS, peer_secret(&Certificate::client("here", &ca), &ca.root)).await;
    for (n, priority) in priorities.into_iter().enumerate() {
        peers.push(Peer::start(&ca).await);
        space
            .create(
                POLICIES,
                cluster_policy(&format!("peer{n}"), priority, "far", Some(peers[n].port)),
            )
            .await;
    }
    let allocator = Service::allocator(&space, &[]).await;
    until_up(&allocator, N).await;
    (space, allocator, peers.try_into().ok().unwrap())
}

async fn until_up(allocator: &Service, clusters: usize) {
    allocator.until_metric("muster_allocator_cluster_up", clusters as f64).await;
}

/// As muster says it.
fn too_busy() -> Status {
    let mut status = Status::unavailable("too busy");
    status.metadata_mut().insert(muster_wire::headers::REFUSED_HERE, "true".parse().unwrap());
    status
}

fn source(reply: &Reply) -> String {
    reply.server();
    reply.body["source"].as_str().unwrap().replace("127.0.0.1:", "")
}

#[tokio::test]
async fn two_real_clusters_spill_over_with_mtls_and_keys() {
    let (home, far) = (Space::new().await, Cluster::start(&[]).await.space().await);
    home.add_servers(1, json!({})).await;
    far.add_servers(2, json!({})).await;
    let (server, clients) =
        (Certificate::ca("as Agones' guide makes it"), Certificate::ca("clients"));
    let remote =
        Service::secure_allocator(&far, &server, &clients, &["--http-unallocated-status-code=404"])
            .await;
    home.create(SECRETS, peer_secret(&Certificate::client("home", &clients), "")).await;
    home.create(POLICIES, cluster_policy("home", 1, &home.name, None)).await;
    let trust =
        json!({"spec": {"connectionInfo": {"serverCa": BASE64_STANDARD.encode(&server.root)}}});
    home.create(POLICIES, merged(cluster_policy("far", 2, &far.name, Some(remote.port)), trust))
        .await;
    let relay = Relay::start(&home.cluster).await;
    let allocator = Service::allocator_via(&home, &relay.kubeconfig, &["--allocation-log"]).await;
    until_up(&allocator, 2).await;

    assert_eq!(source(&allocator.allocate(anywhere()).await), "local");
    let key = [("idempotency-key", "match-1")];
    let first = allocator.allocate_with(anywhere(), &key).await;
    assert_eq!((first.server(), source(&first)), ("g000", remote.port.to_string()));
    home.create(SERVERS, game_server("late", json!({}))).await;
    allocator.until_it_sees("1 Ready, 1 Allocated").await;
    let retry = allocator.allocate_with(anywhere(), &key).await;
    assert_eq!(retry.body, first.body);
    assert_eq!([&first, &retry].map(|r| r.headers.contains_key("muster-replayed")), [false, true]);
    until("the replay to be logged, once", async || {
        allocator.process.log().matches(r#""replayed":true"#).count() == 1
    })
    .await;
    allocator
        .allocate_with(merged(anywhere(), whole()), &key)
        .await
        .expect(400, "different request");
    assert_eq!(far.servers_in("Allocated").await, ["g000"]);

    let only_far = merged(
        anywhere(),
        json!({"multiClusterSetting": {"policySelector": {"matchLabels": {"cluster": "far"}}}}),
    );
    assert_eq!(allocator.allocate(only_far.clone()).await.server(), "g001");
    assert_eq!(
        allocator.allocate_with(anywhere(), &[("prefer", "wait=60")]).await.server(),
        "late"
    );
    let miss = allocator.allocate(anywhere()).await;
    miss.expect(429, NO_SERVER);
    assert_eq!(
        [0, 1].map(|n| miss.body["details"][n]["metadata"]["cluster"].clone()),
        ["home", "far"]
    );

    let waiter = allocator.send(only_far, &[("prefer", "wait=60")]);
    remote.until_metric("muster_allocator_waiting_requests", 1.0).await;
    far.create(SERVERS, game_server("awaited", json!({}))).await;
    assert_eq!(waiter.await.unwrap().server(), "awaited");

    let secret_calls: BTreeSet<_> =
        relay.calls().into_iter().filter(|call| call.contains("secrets")).collect();
    assert_eq!(secret_calls, [format!("GET /api/v1/namespaces/{}/secrets/peer", home.name)].into());
    let granted = format!(r#"cluster="far",namespace="{}",outcome="granted""#, home.name);
    assert!(
        allocator.series("muster_allocator_cluster_requests_total", &granted).await >= Some(3.0)
    );
}

#[tokio::test]
async fn a_slow_peer_is_not_a_silent_one_and_keeps_its_one_connection() {
    let (_space, allocator, [peer, spare]) = with_peers([1, 2]).await;
    allocator
        .allocate_with(
            anywhere(),
            &[("idempotency-key", "mine"), ("prefer", "handling=strict, wait=9")],
        )
        .await
        .server();
    allocator.allocate(anywhere()).await.server();
    *peer.delay.lock() = Duration::from_secs(3);
    assert_eq!(allocator.allocate(anywhere()).await.server(), "peer-3");
    assert_eq!((peer.connections.load(Relaxed), spare.calls.lock().len()), (1, 0));

    let calls = peer.calls.lock();
    let header = |n: usize, name| calls[n].metadata().get(name).unwrap().to_str().unwrap();
    assert_eq!(
        (header(0, "idempotency-key"), header(0, "prefer")),
        ("mine", "handling=strict, demand=none")
    );
    assert_ne!(header(1, "idempotency-key"), header(2, "idempotency-key"));
    assert_eq!(
        (calls[0].get_ref().namespace.as_str(), &calls[0].get_ref().multi_cluster_setting),
        ("far", &None)
    );
}

#[tokio::test]
async fn a_silent_cluster_costs_one_wait_and_is_skipped_until_it_answers_again() {
    let (space, allocator, [first, second]) = with_peers([1, 2]).await;
    first.silence(true);
    for _ in 0..10 {
        let mut request = tonic::Request::new(message(&space, anywhere()));
        request.set_timeout(Duration::from_secs(5));
        let reply = grpc(allocator.port).allocate(request).await.unwrap();
        assert_eq!(reply.get_ref().source, format!("127.0.0.1:{}", second.port));
    }
    let of_first =
        |outcome| format!(r#"cluster="peer0",namespace="{}",outcome="{outcome}""#, space.name);
    assert_eq!(
        allocator.series("muster_allocator_cluster_requests_total", &of_first("unavailable")).await,
        Some(9.0)
    );
    assert_eq!(allocator.metric("muster_allocator_cluster_possibly_stranded_total").await, 1.0);

    first.silence(false);
    until_up(&allocator, 2).await;
    assert_eq!(source(&allocator.allocate(anywhere()).await), first.port.to_string());
}

#[tokio::test]
async fn a_probe_that_is_stuck_behind_many_calls_abandons_none_of_them() {
    let (_space, allocator, [busy, spare]) = with_peers([1, 2]).await;
    *busy.delay.lock() = Duration::from_secs(5);
    let calls = Vec::from_iter((0..120).map(|_| allocator.send(anywhere(), &[])));
    until("every call to arrive", async || busy.calls.lock().len() == 120).await;
    busy.clog();
    until("a second connection", async || busy.connections.load(Relaxed) > 1).await;
    busy.silence(false);
    for call in calls {
        assert_eq!(source(&call.await.unwrap()), busy.port.to_string());
    }
    assert!(spare.calls.lock().is_empty());
}

#[tokio::test]
async fn a_key_stays_with_the_cluster_that_granted_it_even_while_that_is_failing() {
    let (_space, allocator, [first, second]) = with_peers([1, 2]).await;
    let key = [("idempotency-key", "k")];
    allocator.allocate_with(anywhere(), &key).await.server();
    *first.refusal.lock() = Some(too_busy());
    allocator.allocate_with(anywhere(), &key).await.expect(503, "too busy");
    assert!(second.calls.lock().is_empty());
    assert_eq!(source(&allocator.allocate(anywhere()).await), second.port.to_string());
}

#[tokio::test]
async fn a_peers_replay_of_a_lost_reply_is_the_callers_first_grant() {
    let (_space, allocator, [peer]) = with_peers([1]).await;
    peer.replays.store(true, Relaxed);
    *peer.delay.lock() = Duration::from_secs(2);
    *peer.refusal.lock() = Some(Status::internal("the stream was reset"));
    let key = [("idempotency-key", "k")];
    let first = allocator.send(anywhere(), &key);
    until("the call to be sent again", async || peer.calls.lock().len() == 2).await;
    *peer.refusal.lock() = None;
    let first = first.await.unwrap();
    assert_eq!(first.server(), "peer-2");
    assert!(!first.headers.contains_key("muster-replayed"));

    *peer.delay.lock() = Duration::ZERO;
    assert_eq!(allocator.allocate_with(anywhere(), &key).await.headers["muster-replayed"], "true");
}

#[tokio::test]
async fn a_wait_starts_no_call_that_its_deadline_would_cut_off() {
    let (_space, allocator, [peer]) = with_peers([1]).await;
    *peer.refusal.lock() = Some(Status::resource_exhausted(NO_SERVER));
    let headers = [("prefer", "wait=60"), ("grpc-timeout", "3S")];
    allocator.allocate_with(anywhere(), &headers).await.expect(429, NO_SERVER);
    assert_eq!(allocator.metric("muster_allocator_cluster_possibly_stranded_total").await, 0.0);
}

#[tokio::test]
async fn the_callers_deadline_is_passed_on_and_ends_the_attempt() {
    let (_space, allocator, [first, second]) = with_peers([1, 2]).await;
    *first.delay.lock() = Duration::from_secs(8);
    allocator
        .allocate_with(anywhere(), &[("grpc-timeout", "900m")])
        .await
        .expect(504, "may or may not");
    let passed_on =
        first.calls.lock()[0].metadata().get("grpc-timeout").unwrap().to_str().unwrap().to_owned();
    assert!(passed_on.strip_suffix('u').unwrap().parse::<u32>().unwrap() <= 900_000);
    assert!(second.calls.lock().is_empty());
}

#[tokio::test]
async fn no_server_moves_on_whatever_its_code_and_a_wait_outlasts_peers_that_ignore_it() {
    let (_space, allocator, peers) = with_peers([1, 2, 3]).await;
    for (peer, code) in
        peers.iter().zip([Code::Unavailable, Code::InvalidArgument, Code::ResourceExhausted])
    {
        *peer.delay.lock() = Duration::ZERO;
        *peer.refusal.lock() = Some(Status::new(code, NO_SERVER));
    }
    allocator.allocate(anywhere()).await.expect(429, NO_SERVER);
    assert!(peers.iter().all(|peer| peer.calls.lock().len() == 1));

    let waiter = allocator.send(anywhere(), &[("prefer", "wait=60")]);
    until("a third round", async || peers[2].calls.lock().len() > 3).await;
    *peers[1].refusal.lock() = None;
    assert_eq!(source(&waiter.await.unwrap()), peers[1].port.to_string());

    *peers[1].refusal.lock() = Some(too_busy());
    allocator
        .allocate(anywhere())
        .await
        .expect(503, "cluster peer0: no server; cluster peer1: 127.0.0.1");
}

#[tokio::test]
async fn a_key_draws_the_same_cluster_on_every_replica() {
    let (space, allocator, peers) = with_peers([1, 1]).await;
    let replica = Service::allocator(&space, &[]).await;
    until_up(&replica, 2).await;
    peers.iter().for_each(|peer| *peer.delay.lock() = Duration::ZERO);
    let mut sources = BTreeSet::new();
    for key in (0..30).map(|n| format!("key-{n}")) {
        let key = [("idempotency-key", key.as_str())];
        let first = source(&allocator.allocate_with(anywhere(), &key).await);
        assert_eq!(source(&replica.allocate_with(anywhere(), &key).await), first);
        sources.insert(first);
    }
    assert_eq!(sources.len(), 2);
}

#[tokio::test]
async fn each_missing_piece_is_named_and_a_change_of_secret_or_policy_is_followed() {
    let (space, ca) = (Space::new().await, Certificate::ca("peers"));
    let (peer, next) = (Peer::start(&ca).await, Peer::start(&ca).await);
    let allocator = Service::allocator(&space, &[]).await;
    let until_reply = async |part: &str| {
        until(part, async || allocator.allocate(anywhere()).await.body.to_string().contains(part))
            .await;
    };
    let set_secret = async |secret: Value| space.patch(SECRETS, "peer", secret).await;

    until_reply(&format!("no GameServerAllocationPolicy in namespace {}", space.name)).await;
    space.create(POLICIES, cluster_policy("eu", 1, "far", Some(peer.port))).await;
    until_reply(&format!("Secret {}/peer does not exist", space.name)).await;
    space
        .create(
            SECRETS,
            json!({"metadata": {"name": "peer"}, "stringData": {"tls.crt": "x", "tls.key": "x"}}),
        )
        .await;
    until_reply("/peer: holds no PEM certificate").await;
    set_secret(peer_secret(&Certificate::client("here", &ca), &Certificate::ca("other").root))
        .await;
    until_reply("invalid peer certificate: UnknownIssuer").await;
    set_secret(peer_secret(&Certificate::client("here", &ca), &ca.root)).await;
    until_reply(&format!("\"source\":\"127.0.0.1:{}\"", peer.port)).await;

    let endpoints = [free_port(), next.port].map(|port| format!("127.0.0.1:{port}"));
    space
        .patch(
            POLICIES,
            "eu",
            json!({"spec": {"connectionInfo": {"allocationEndpoints": endpoints}}}),
        )
        .await;
    until_reply(&format!("\"source\":\"{}\"", endpoints[1])).await;
    space.patch(POLICIES, "eu", json!({"spec": {"weight": 0}})).await;
    until_reply("a weight of 0").await;
    space.delete(POLICIES, "eu").await;
    until("the series to go", async || !allocator.metrics().await.contains("cluster=\"eu\"")).await;
}

#[tokio::test]
async fn a_proxys_unavailable_may_hide_a_grant() {
    let (_space, allocator, [peer]) = with_peers([1]).await;
    *peer.refusal.lock() = Some(Status::unavailable("upstream connect error"));
    allocator.allocate(anywhere()).await.expect(504, "upstream connect error");
    assert_eq!(allocator.metric("muster_allocator_cluster_possibly_stranded_total").await, 1.0);
}

#[tokio::test]
async fn a_grant_of_agones_that_does_not_fit_is_told_to_nobody() {
    let (_space, allocator, [peer]) = with_peers([1]).await;
    let party = merged(anywhere(), json!({"lists": {"players": {"addValues": ["ann", "bob"]}}}));
    allocator.allocate(party).await.expect(504, "did not take");
    assert_eq!(
        peer.calls.lock()[0].get_ref().game_server_selectors[0].lists["players"].min_available,
        2
    );

    let term = json!({"key": "mode", "operator": "Exists"});
    let duel = merged(anywhere(), json!({"selectors": [{"matchExpressions": [term]}]}));
    allocator.allocate(duel.clone()).await.expect(504, "its labels fit no selector");
    allocator.allocate(duel).await.expect(503, "it ignores matchExpressions");
    assert_eq!(allocator.allocate(anywhere()).await.server(), "peer-3");
    assert_eq!(allocator.metric("muster_allocator_cluster_possibly_stranded_total").await, 2.0);
}
