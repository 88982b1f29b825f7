//! A matchmaker that sends no header and knows of one Fleet, behind replicas with slow writes.

use std::time::Duration;

use futures_util::future::join_all;
use muster_tests::*;
use muster_wire::allocation::allocation_service_client::AllocationServiceClient;
use serde_json::{Value, json};

use super::replicas;

const WAITING: &str = "muster_allocator_waiting_requests";

fn for_match(id: &str, queue: &str) -> Value {
    merged(whole(), json!({"metadata": {"annotations": {"match": id}, "labels": {"queue": queue}}}))
}

fn of_fleet(fleet: &str, name: &str, state: &str) -> Value {
    let labels = json!({"agones.dev/fleet": fleet, "game": "duel"});
    merged(game_server(name, json!({"state": state})), json!({"metadata": {"labels": labels}}))
}

async fn ruled_space(rules: &[Value]) -> Space {
    let space = Space::new().await;
    space.install_crd_of("muster-allocator").await;
    space.create_all(RULES, rules.to_vec()).await;
    space
}

fn requests() -> Value {
    let ranked = json!([{"matchLabels": {"queue": "ranked"}, "priority": 5}]);
    json!({"requests": {"wait": "2m", "keyFrom": {"annotation": "match"}, "priorities": ranked}})
}

#[tokio::test]
async fn a_rule_supplies_the_wait_the_key_and_the_priority_and_a_header_wins() {
    let space = ruled_space(&[rule("arena", requests())]).await;
    let [(relay, leader), (_b, one), (_c, other)] = replicas(&space, None).await;
    relay.on_write(|_| Fault::Delay(Duration::from_millis(50)));
    let hurried = one.allocate_with(for_match("m0", "ranked"), &[("prefer", "wait=0, priority=1")]);
    let hurried = hurried.await;
    assert_eq!(hurried.status, 429);
    assert_eq!(hurried.headers["preference-applied"], r#"key-from="match""#);

    let quitter = one.send(for_match("m1", "ranked"), &[]);
    leader.until_metric(WAITING, 1.0).await;
    quitter.abort();
    leader.until_metric(WAITING, 0.0).await;
    let casual = one.send(for_match("m2", "casual"), &[]);
    leader.until_metric(WAITING, 1.0).await;
    let ranked = [&one, &other].map(|at| at.send(for_match("m3", "ranked"), &[]));
    leader.until_metric(WAITING, 2.0).await;
    space.create(SERVERS, game_server("first", json!({}))).await;
    for reply in join_all(ranked).await.into_iter().map(Result::unwrap) {
        assert_eq!(reply.server(), "first");
        assert_eq!(
            reply.headers["preference-applied"],
            r#"wait=120, priority=5, key-from="match""#
        );
    }
    space.create(SERVERS, game_server("second", json!({}))).await;
    assert_eq!(casual.await.unwrap().server(), "second");

    let backfill = json!({"gameServerSelectors": [{
        "gameServerState": "ALLOCATED", "matchLabels": {"agones.dev/fleet": "arena", "queue": "ranked"},
    }]});
    let backfilled = other.allocate(merged(for_match("m3", "ranked"), backfill)).await;
    assert_eq!(backfilled.server(), "first");
    assert!(!backfilled.headers.contains_key("muster-replayed"));

    drop(leader);
    let restarted = Service::allocator(&space, &["--allocation-log"]).await;
    assert_eq!(restarted.allocate(for_match("m2", "casual")).await.server(), "second");
    assert_has(restarted.process.log(), r#""applied":"wait=120, key-from=\"match\"""#);
    let found = other.look_up(for_match("m2", "casual"), &[]).await.unwrap().body;
    assert_eq!([&found["state"], &found["gameServerName"]], ["Allocated", "second"]);
    let body = merged(for_match("m2", "casual"), json!({"namespace": space.name}));
    let released = one.http.post(one.url() + "/gameserverallocation/release").json(&body);
    assert_eq!(Reply::of(released).await.body["shutDown"], true);
}

#[tokio::test]
async fn a_supplied_wait_ends_before_a_grpc_deadline() {
    let space = ruled_space(&[rule("arena", requests())]).await;
    let allocator = Service::allocator(&space, &[]).await;
    let channel = muster_serve::grpc::channel(&format!("127.0.0.1:{}", allocator.port), None);
    let body = merged(whole(), json!({"namespace": space.name}));
    let mut request = tonic::Request::new(muster_wire::request_from_json(body).unwrap());
    request.set_timeout(Duration::from_secs(3));
    let status =
        AllocationServiceClient::new(channel.unwrap()).allocate(request).await.unwrap_err();
    assert_eq!(status.code(), tonic::Code::ResourceExhausted);
    assert_eq!(status.metadata().get("preference-applied").unwrap(), "wait=120");
}

#[tokio::test]
async fn the_rule_where_the_caller_asks_counts_across_clusters_and_a_peers_own_holds_up_no_spill() {
    let regions =
        Regions::start(ruled_space(&[rule("arena", requests())]).await, [0; 3], &[]).await;
    regions.ap.space.create(RULES, rule("arena", requests())).await;
    until("the rule", async || {
        regions.ap.space.get(RULES, "arena").await["status"]["summary"].is_string()
    })
    .await;
    regions.eu.space.add_servers(2, json!({})).await;
    let [one, other] = [regions.router(None).await, regions.router(None).await];
    let body = merged(for_match("m1", "casual"), anywhere());
    let first = one.allocate(body.clone()).await;
    assert_eq!(first.headers["muster-cluster"], "eu");
    assert_eq!(other.allocate(body).await.server(), first.server());
    assert_eq!(regions.eu.space.servers_in("Allocated").await.len(), 1);
}

#[tokio::test]
async fn a_stand_in_gets_its_share_serves_waiters_and_counts_toward_what_is_held_back() {
    let held = json!({"weight": 75, "holdBack": {"servers": 2, "forPriority": 5}});
    let canary = rule("canary", json!({"standsInFor": "arena", "weight": 25}));
    let space = ruled_space(&[rule("arena", held), canary]).await;
    let servers = ["arena", "canary"]
        .into_iter()
        .flat_map(|fleet| (0..60).map(move |n| of_fleet(fleet, &format!("{fleet}-{n}"), "Ready")));
    space.create_all(SERVERS, servers).await;
    let [(_a, leader), (_b, one)] = replicas(&space, None).await;
    let mut granted = Vec::new();
    for n in 0..118 {
        let key = format!("m{n}");
        granted.push(one.allocate_with(whole(), &[("idempotency-key", &key)]).await);
    }
    let to_canary = granted[..60].iter().filter(|one| one.server().starts_with("canary")).count();
    assert!((3..30).contains(&to_canary), "{to_canary} of 60");
    assert_has(&one.allocate(whole()).await.body["details"], "held_back");

    let waiter = one.send(whole(), &[("prefer", "wait=60")]);
    leader.until_metric(WAITING, 1.0).await;
    space.create(SERVERS, of_fleet("canary", "canary-new", "Ready")).await;
    assert!(waiter.await.unwrap().server().starts_with("canary"));
    one.allocate_with(whole(), &[("prefer", "priority=5")]).await.server();
}

#[tokio::test]
async fn a_request_by_a_common_label_counts_toward_the_fleet_that_would_grow() {
    let space = Space::new().await;
    space.install_crd_of("muster-autoscaler").await;
    let labelled = json!({"spec": {"template": {"metadata": {"labels": {"game": "duel"}}}}});
    for (name, most) in [("full", 1), ("roomy", 9)] {
        space.create(FLEETS, merged(fleet(name, 1), labelled.clone())).await;
        space.create(SCALERS, scaler(name, buffer(1, most), json!({}))).await;
    }
    space.create(SERVERS, of_fleet("full", "playing", "Allocated")).await;
    space.create(SERVERS, of_fleet("roomy", "free", "Ready")).await;
    space.create(SERVERS, of_fleet("roomy", "coming", "Scheduled")).await;
    let allocator = Service::allocator(&space, &[]).await;
    let by_label = json!({"selectors": [{"matchLabels": {"game": "duel"}}]});
    assert_eq!(allocator.allocate(by_label.clone()).await.server(), "free");
    let why = &allocator.allocate(by_label).await.body["details"][0]["metadata"];
    assert_eq!([&why["fleet"], &why["cause"]], ["roomy", "starting"], "{why}");
    let of_roomy = async |name| allocator.series(name, r#"fleet="roomy""#).await;
    assert_eq!(of_roomy("muster_allocator_misses_total").await, Some(1.0));
    assert_eq!(allocator.metric("muster_allocator_fleet_requests_total").await, 2.0);
    assert_eq!(
        allocator.series("muster_allocator_misses_total", r#"fleet="none""#).await.unwrap_or(0.0),
        0.0
    );
}
