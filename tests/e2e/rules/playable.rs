//! Silent hubs and builds, slow games, and draining and dead nodes, with both services and `status`.

use std::{collections::BTreeSet, time::Duration};

use futures_util::{StreamExt, future::join_all};
use muster_tests::*;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::autoscaler::{size, until_reason, until_size};

const NODES: &str = "/api/v1/nodes";
const KEY: (&str, &str) = ("idempotency-key", "ann-1");
const BUILD: &str = "agones.dev/gameserverset";

/// A Fleet of hubs, with a buffer of 8 seats and a rule. `Space` has a cluster to itself if it is to have Nodes.
async fn hubs(space: &Space, spec: Value) -> (Service, Service) {
    space.install_crd_of("muster-allocator").await;
    let lists = json!({"spec": {"template": {"spec": {"lists": {"players": {"capacity": 16}}}}}});
    space.create(FLEETS, merged(fleet("arena", 1), lists)).await;
    space.create(RULES, rule("arena", spec)).await;
    space.create(SERVERS, hub("hub", "Allocated", "one", &["bob", "cy"])).await;
    let autoscaler = Service::autoscaler(space, &space.cluster.kubeconfig(), &[]).await;
    let policy =
        json!({"type": "List", "list": {"key": "players", "bufferSize": 8, "maxCapacity": 999}});
    space.create(SCALERS, scaler("arena", policy, json!({}))).await;
    until_reason(space, "arena", "14 of 16 players free").await;
    (Service::allocator(space, &[]).await, autoscaler)
}

fn hub(name: &str, state: &str, node: &str, players: &[&str]) -> Value {
    let lists = json!({"players": {"capacity": 16, "values": players}});
    game_server(name, json!({"state": state, "nodeName": node, "lists": lists}))
}

fn join(player: &str) -> Value {
    let of =
        |state| json!({"gameServerState": state, "matchLabels": {"agones.dev/fleet": "arena"}});
    json!({"selectors": [of("Allocated"), of("Ready")], "lists": {"players": {"addValues": [player]}}})
}

fn acknowledging() -> Value {
    json!({"acknowledge": {"annotation": "loaded", "within": "1s"}})
}

/// Plays every game whose label `takes` has the milliseconds in which it acknowledges.
async fn games(space: &Space) -> AbortOnDropHandle<()> {
    let (space, changes) = (space.clone(), space.watch(SERVERS, &json!("0")).await);
    let mut seen = BTreeSet::new();
    let grants = changes.filter_map(move |server| {
        let (meta, text) = (&server["metadata"], |value: &Value| value.as_str().map(str::to_owned));
        let takes = text(&meta["labels"]["takes"]).and_then(|takes| takes.parse().ok());
        let grant = takes
            .zip(text(&meta["name"]))
            .zip(text(&meta["annotations"]["agones.dev/last-allocated"]));
        std::future::ready(grant.filter(|grant| seen.insert(grant.clone())))
    });
    AbortOnDropHandle::new(tokio::spawn(grants.for_each_concurrent(
        None,
        move |((takes, name), stamp)| {
            let space = space.clone();
            async move {
                tokio::time::sleep(Duration::from_millis(takes)).await;
                let answer = json!({"metadata": {"annotations": {"agones.dev/sdk-loaded": stamp}}});
                space.patch(SERVERS, &name, answer).await;
            }
        },
    )))
}

fn taking(millis: Option<u64>) -> Value {
    json!({"metadata": {"labels": {"takes": millis.map(|millis| millis.to_string())}}})
}

async fn until_rule_has(space: &Space, field: &str, wanted: Value) {
    until(field, async || space.get(RULES, "arena").await["status"][field] == wanted).await;
}

async fn status(space: &Space) -> String {
    let mut command = program("muster");
    command.env("KUBECONFIG", space.cluster.kubeconfig()).args(["status", "-n", &space.name]);
    run(&mut command).await.stdout
}

fn cause(miss: &Reply) -> (u16, &str) {
    (miss.status, miss.body["details"][0]["metadata"]["cause"].as_str().unwrap_or_default())
}

#[tokio::test]
async fn a_silent_hub_is_tried_once_and_another_starts_for_those_who_wait() {
    let space = Space::new().await;
    let ((allocator, _autoscaler), _games) =
        (hubs(&space, acknowledging()).await, games(&space).await);
    space.patch(SERVERS, "hub", taking(Some(0))).await;
    assert_eq!(allocator.allocate(join("dee")).await.server(), "hub");
    until_rule_has(&space, "acknowledgedWith", json!("loaded")).await;
    drop(allocator);
    space.patch(SERVERS, "hub", taking(None)).await;

    let allocator = Service::allocator(&space, &[]).await;
    let waiter = allocator.send(join("eve"), &[("prefer", "wait=60")]);
    until_size(&space, "arena", 2).await;
    assert_has(
        allocator.allocate(join("fay")).await.body,
        "hub fits, but has stopped acknowledging",
    );
    assert_has(status(&space).await, "hub: its game has stopped acknowledging");
    space.create(SERVERS, merged(hub("next", "Ready", "two", &[]), taking(Some(0)))).await;
    assert_eq!(waiter.await.unwrap().server(), "next");
    let left = space.get(SERVERS, "hub").await["status"].take();
    assert_eq!(
        (&left["state"], &left["lists"]["players"]["values"]),
        (&json!("Allocated"), &json!(["bob", "cy", "dee"]))
    );
    assert_eq!(
        allocator.series("muster_allocator_acknowledgements_total", "silent").await,
        Some(1.0)
    );

    space.patch(SERVERS, "hub", taking(Some(1))).await;
    until_reason(&space, "arena", "28 of 32 players free").await;
}

#[tokio::test]
async fn a_build_that_hangs_is_told_to_nobody_comes_last_and_is_named() {
    let space = Space::new().await;
    space.install_crd_of("muster-allocator").await;
    space.create(FLEETS, fleet("arena", 9)).await;
    space.create(RULES, rule("arena", acknowledging())).await;
    let of = |name: &str, build, takes| {
        merged(
            merged(game_server(name, json!({})), taking(takes)),
            json!({"metadata": {"labels": {BUILD: build}}}),
        )
    };
    space.create(SERVERS, of("old-1", "old", Some(0))).await;
    let (allocator, _games) = (Service::allocator(&space, &[]).await, games(&space).await);
    allocator.allocate(whole()).await.server();
    until_rule_has(&space, "acknowledgedWith", json!("loaded")).await;
    space.create_all(SERVERS, (0..6).map(|n| of(&format!("new-{n}"), "new", None))).await;
    allocator.until_it_sees("6 Ready, 1 Allocated").await;
    assert_ne!(allocator.allocate(whole()).await.status, 200);
    until_rule_has(&space, "silentBuilds", json!(["new"])).await;
    assert_eq!(cause(&allocator.allocate(whole()).await), (429, "silent_build"));
    assert_has(status(&space).await, "servers of build new turn Ready, and do not acknowledge");
    assert_eq!(
        allocator.series("muster_allocator_silent_build", r#"build="new""#).await,
        Some(1.0)
    );

    space.create(SERVERS, of("old-2", "old", Some(0))).await;
    drop(allocator);
    assert_eq!(Service::allocator(&space, &[]).await.allocate(whole()).await.server(), "old-2");
    assert_eq!(space.servers_in("Ready").await.len(), 2);
}

#[tokio::test]
async fn games_that_need_longer_than_within_are_served_for_a_few_servers() {
    let space = Space::new().await;
    space.install_crd_of("muster-allocator").await;
    space.create(FLEETS, fleet("arena", 30)).await;
    space.create(RULES, rule("arena", acknowledging())).await;
    let proof =
        json!({"metadata": {"annotations": {"agones.dev/sdk-loaded": "2020-01-01T00:00:00Z"}}});
    let slow = |n| {
        merged(merged(game_server(&format!("g{n}"), json!({})), taking(Some(3000))), proof.clone())
    };
    space.create_all(SERVERS, (0..30).map(slow)).await;
    let (allocator, _games) = (Service::allocator(&space, &[]).await, games(&space).await);
    until_rule_has(&space, "acknowledgedWith", json!("loaded")).await;
    for reply in join_all([(); 3].map(|()| allocator.allocate(whole()))).await {
        reply.server();
    }
    let left = space.servers_in("Ready").await.len();
    allocator.allocate(whole()).await.server();
    assert!(left >= 20 && space.servers_in("Ready").await.len() == left - 1, "{left}");
    assert_has(status(&space).await, "acknowledge.within is too short");
}

#[tokio::test]
async fn a_draining_hub_is_told_and_replaced_and_a_dead_one_is_called_dead() {
    let space = Cluster::start(&[]).await.space().await;
    space.create_all(NODES, ["one", "two"].map(|name| json!({"metadata": {"name": name}}))).await;
    let (allocator, _autoscaler) = hubs(&space, json!({})).await;
    assert_eq!(allocator.allocate_with(join("ann"), &[KEY]).await.server(), "hub");
    let reserved = space
        .create(SERVERS, game_server("kept", json!({"state": "Reserved", "nodeName": "one"})))
        .await;
    let is_told = async || {
        space.get(SERVERS, "hub").await["metadata"]["annotations"]["muster.dev/draining"]
            .is_string()
    };
    let cordon =
        async |on: bool| space.patch(NODES, "one", json!({"spec": {"unschedulable": on}})).await;
    cordon(true).await;
    until("the notice", is_told).await;
    until_reason(&space, "arena", "0 of 16 players free").await;
    assert_eq!(size(&space, "arena").await, 3);
    space.create(SERVERS, hub("next", "Ready", "two", &[])).await;
    allocator.until_it_sees("1 Ready, 1 Reserved, 1 Allocated").await;
    assert_eq!(allocator.allocate(join("dee")).await.server(), "next");
    cordon(false).await;
    until("the notice to go", async || !is_told().await).await;
    assert_eq!(space.get(SERVERS, "kept").await, reserved);

    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    space.patch(NODES, "one/status", down).await;
    let look_up = async || allocator.look_up(join("ann"), &[KEY]).await.unwrap().body;
    until("the lookup to say so", async || look_up().await["unreachable"] == true).await;
    let rejoin = json!({"selectors": [{"gameServerState": "Allocated", "lists": {"players": {"containsValue": "ann"}}}]});
    assert_eq!(cause(&allocator.allocate(rejoin).await), (429, "dead_node"));
    let status = status(&space).await;
    assert!(
        status.contains("hub: its node one is dead") && !status.contains("DRAINING"),
        "{status}"
    );
}

#[tokio::test]
async fn a_key_ends_when_its_player_leaves_or_its_game_reserves_itself() {
    let space = Space::new().await;
    space.create(SERVERS, hub("hub", "Allocated", "one", &["bob"])).await;
    let allocator = Service::allocator(&space, &[]).await;
    let request = merged(join("ann"), json!({"metadata": {"annotations": {"last": "ann"}}}));
    let reason = async || {
        let wait = [KEY, ("prefer", "wait=60, seen=Allocated")];
        allocator.look_up(request.clone(), &wait).await.unwrap().body["reason"].take()
    };
    allocator.allocate_with(request.clone(), &[KEY]).await.server();
    space
        .patch(SERVERS, "hub", json!({"status": {"lists": {"players": {"values": ["bob"]}}}}))
        .await;
    assert_eq!(reason().await, "Left");
    let again = allocator.allocate_with(request.clone(), &[KEY]).await;
    assert_eq!(again.body["lists"]["players"]["values"], json!(["bob", "ann"]));
    assert!(!again.headers.contains_key("muster-replayed"));
    space.set_state("hub", "Reserved").await;
    assert_eq!(reason().await, "Reserved");
}

#[tokio::test]
async fn a_refused_pod_is_explained_in_the_words_of_agones_event() {
    let space = Space::new().await;
    space.create(FLEETS, fleet("arena", 1)).await;
    space.create(SERVERS, game_server("g", json!({"state": "Error"}))).await;
    let words = "pods \"g\" is forbidden: exceeded quota: games";
    let about = json!({"kind": "GameServer", "name": "g", "namespace": space.name});
    let event = json!({"metadata": {"name": "g.1"}, "involvedObject": about, "reason": "Error", "message": words});
    space.create("/api/v1/namespaces/*/events", event).await;
    let _autoscaler = Service::autoscaler(&space, &space.cluster.kubeconfig(), &[]).await;
    space.create(SCALERS, scaler("arena", buffer(1, 9), json!({}))).await;
    let allocator = Service::allocator(&space, &[]).await;
    until("the cause", async || cause(&allocator.allocate(whole()).await) == (429, "pod_refused"))
        .await;
    assert_has(until_reason(&space, "arena", words).await, "ServersFailing");
    assert_has(status(&space).await, words);
}
