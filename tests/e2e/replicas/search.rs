//! Searches, and selectors that mean one server.

use std::time::Duration;

use muster_tests::*;
use serde_json::{Value, json};

use super::replicas;

const NAME: &str = "gameServerName";

fn hub(name: &str, state: &str, node: &str, players: &[&str]) -> Value {
    let lists = json!({"players": {"capacity": 2, "values": players}});
    game_server(name, json!({"state": state, "nodeName": node, "lists": lists}))
}

fn either(more: Value) -> Value {
    let selectors =
        ["Allocated", "Ready"].map(|state| merged(json!({"gameServerState": state}), more.clone()));
    json!({"selectors": selectors})
}

fn seating(player: &str, selectors: Value) -> Value {
    merged(selectors, json!({"lists": {"players": {"addValues": [player]}}}))
}

fn named(name: &str) -> Value {
    either(json!({"matchLabels": {"muster.dev/name": name}}))
}

fn next(page: &Reply) -> String {
    page.body["nextPageToken"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn pages_from_any_replica_show_each_server_once_while_the_order_moves_and_write_nothing() {
    let space = Space::new().await;
    space
        .create_all(
            SERVERS,
            (0..40).map(|n| hub(&format!("g{n:02}"), "Ready", &format!("n{}", n % 4), &[])),
        )
        .await;
    space.create(SERVERS, hub("kept", "Reserved", "n0", &[])).await;
    let all: [_; 3] = replicas(&space, None).await;
    all[0].0.on_write(|_| Fault::Delay(Duration::from_millis(50)));
    let first = all[1].1.search("", whole(), &[]).await.found(NAME).remove(0);
    let keyed = all[1].1.allocate_with(seating("ann", whole()), &[("idempotency-key", "k")]).await;
    assert_eq!(keyed.server(), first);
    let before = space.list(SERVERS).await;
    let ann = json!({"selectors": [{"gameServerState": "Allocated", "lists": {"players": {"containsValue": "ann"}}}]});
    let found = all[0].1.search("", ann, &[]).await;
    assert_eq!((found.found(NAME), found.found("state")), (vec![first], vec!["Allocated".into()]));
    assert!(!found.body.to_string().contains("muster.dev/"), "{}", found.body);
    assert_eq!(space.list(SERVERS).await, before);

    let (mut seen, mut token) = (Vec::new(), String::new());
    for (turn, (_, replica)) in all.iter().cycle().enumerate() {
        let page = replica.search(&format!("limit=7&pageToken={token}"), whole(), &[]).await;
        seen.extend(page.found(NAME));
        token = next(&page);
        if token.is_empty() {
            break;
        }
        // Another node becomes the fullest.
        let more = (0..turn + 2)
            .map(|n| hub(&format!("x{turn}-{n}"), "Allocated", &format!("n{}", 3 - turn % 4), &[]));
        space.create_all(SERVERS, more).await;
        replica
            .search(&format!("pageToken={token}"), named("g01"), &[])
            .await
            .expect(400, "not one that this search gave");
    }
    seen.retain(|name| name != keyed.server());
    seen.sort();
    assert_eq!(seen, space.servers_in("Ready").await);
    all[2].1.search("limit=1001", whole(), &[]).await.expect(400, "limit");
    all[2].1.search("limt=5", whole(), &[]).await.expect(400, "limt");
}

#[tokio::test]
async fn a_server_is_chosen_or_left_out_by_name_and_a_miss_says_what_became_of_it() {
    let space = Space::new().await;
    let servers = [
        hub("full", "Allocated", "n", &["a", "b"]),
        hub("half", "Allocated", "n", &["c"]),
        hub("kept", "Reserved", "n", &[]),
        hub("new", "Ready", "n", &[]),
    ];
    space.create_all(SERVERS, servers).await;
    let [leader, (_b, allocator)] = replicas(&space, None).await;
    for (name, cause) in
        [("full", "server_full"), ("gone", "server_gone"), ("kept", "server_unable")]
    {
        let miss = allocator.allocate(seating("dee", named(name))).await;
        assert_eq!(
            (miss.status, &miss.body["details"][0]["metadata"]["cause"]),
            (429, &json!(cause)),
            "{}",
            miss.body
        );
    }
    let not_half = either(
        json!({"matchExpressions": [{"key": "muster.dev/name", "operator": "NotIn", "values": ["half"]}]}),
    );
    assert_eq!(
        allocator.search("", seating("dee", either(json!({}))), &[]).await.found(NAME),
        ["half", "new"]
    );
    assert_eq!(allocator.allocate(seating("dee", not_half)).await.server(), "new");
    let waiter = allocator.send(seating("eve", named("late")), &[("prefer", "wait=60")]);
    leader.1.until_metric("muster_allocator_waiting_requests", 1.0).await;
    space.create(SERVERS, hub("late", "Ready", "n", &[])).await;
    assert_eq!(waiter.await.unwrap().server(), "late");
    let setting = json!({"metadata": {"labels": {"muster.dev/name": "x"}}});
    allocator.allocate(setting).await.expect(400, "own name");
}

#[tokio::test]
async fn friends_and_old_clients_get_their_old_hub_on_a_draining_node() {
    let build = |version: &str| {
        let template = json!({"metadata": {"labels": {"version": version}}, "spec": {"lists": {"players": {"capacity": 9}}}});
        merged(fleet("arena", 3), json!({"spec": {"template": template}}))
    };
    let terms = rule("arena", json!({"builds": "CurrentOnly"}));
    let local = Local::start(&[build("1"), terms.clone()], &["--simulate", "--nodes=2"]).await;
    let old = local.allocate(seating("ann", whole())).await;
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": old.body["nodeName"]}, "spec": {"unschedulable": true}});
    local.edit(&[build("2"), terms, node]);
    until("the rollout", async || {
        let open = local.search("", either(json!({})), &[]).await;
        open.found("state") == ["Ready", "Ready"]
            && !open.body.to_string().contains(r#""version":"1""#)
    })
    .await;
    let meant = [
        json!({"lists": {"players": {"containsValue": "ann"}}}),
        json!({"matchLabels": {"version": "1"}}),
        json!({"matchLabels": {"muster.dev/name": old.server()}}),
    ];
    for (n, selector) in meant.into_iter().enumerate() {
        let selectors =
            json!({"selectors": [merged(selector, json!({"gameServerState": "Allocated"})), {}]});
        assert_eq!(
            local.allocate(seating(&format!("p{n}"), selectors)).await.server(),
            old.server(),
            "{n}"
        );
    }
    assert_ne!(local.allocate(seating("stranger", either(json!({})))).await.server(), old.server());
    for flags in ["", " --grpc"] {
        let printed = local.muster(&format!("search --player players=p2{flags}")).await.ok();
        assert!(printed.contains(old.server()) && printed.contains("players 4/9"), "{printed}");
    }
}

#[tokio::test]
async fn regions_come_nearest_first_and_one_that_is_silent_is_named() {
    let regions = Regions::start(Space::new().await, [0; 3], &[]).await;
    let router = regions.router(None).await;
    for region in [&regions.eu, &regions.us, &regions.ap] {
        region.space.add_servers(3, json!({})).await;
    }
    until("the servers", async || router.search("", anywhere(), &[]).await.found(NAME).len() == 9)
        .await;
    let (mut pages, mut token) = (Vec::new(), String::new());
    while pages.is_empty() || !token.is_empty() {
        let page = router.search(&format!("limit=4&pageToken={token}"), anywhere(), &[PINGS]).await;
        pages.push(page.found("cluster").join(" "));
        token = next(&page);
    }
    assert_eq!(pages, ["eu eu eu us", "us us ap ap", "ap"]);
    drop(regions.us);
    let page = router.search("", anywhere(), &[PINGS]).await;
    assert_eq!(page.found("cluster").join(" "), "eu eu eu ap ap ap");
    assert_eq!(page.body["unansweredClusters"][0]["cluster"], "us");
}
