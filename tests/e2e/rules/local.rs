//! In local mode, with games that call the SDK.

use http::Method;
use muster_tests::*;
use serde_json::{Value, json};

#[tokio::test]
async fn a_seat_and_then_a_server_are_reclaimed_when_their_players_are_away() {
    let lists = json!({"lists": {"players": {"capacity": 4}, "here": {"capacity": 4}}});
    let seats = json!({"list": "players", "after": "3s"});
    let reclaim = json!({"occupancy": {"list": "here"}, "emptyFor": "3s", "seats": seats});
    let objects = [local_fleet("arena", 1, lists), rule("arena", json!({"reclaim": reclaim}))];
    let local = Local::start(&objects, &[]).await;
    let [game] = local.games("arena").await;
    game.ready().await;
    local.allocate(json!({"lists": {"players": {"addValues": ["ann", "bob"]}}})).await.server();
    let ann = async |verb: &str| {
        let path = format!("/v1beta1/lists/here:{verb}");
        assert_eq!(game.call(Method::POST, &path, json!({"value": "ann"})).await.status, 200);
    };
    ann("addValue").await;
    until("the seat", async || {
        game.server().await["status"]["lists"]["players"]["values"] == json!(["ann"])
    })
    .await;
    assert_eq!(game.state().await, "Allocated");
    ann("removeValue").await;
    game.until_stopped().await;
    local.until_log("shut down, since it was empty").await;
}

#[tokio::test]
async fn an_edit_drains_a_simulated_node_rolls_out_and_rolls_back() {
    let build = |name: &str| {
        let labels = json!({"spec": {"template": {"metadata": {"labels": {"build": name}}}}});
        merged(fleet("arena", 8), labels)
    };
    let arena_rule = rule("arena", json!({"drainingNodes": "Retire", "builds": "CurrentOnly"}));
    let local = Local::start(&[build("1"), arena_rule.clone()], &["--simulate", "--nodes=2"]).await;
    let until_servers = async |kind: &str, count: f64| {
        until(kind, async || {
            local.series("muster_allocator_rule_servers", kind).await == Some(count)
        })
        .await;
    };
    let label = |reply: Reply| -> Value { reply.body["metadata"]["labels"]["build"].clone() };
    let first = local.allocate(seat()).await;
    for (name, wanted) in [("2", "2"), ("1", "1")] {
        local.edit(&[build(name), arena_rule.clone()]);
        until(name, async || {
            label(local.allocate(merged(seat(), json!({"counters": null}))).await) == wanted
        })
        .await;
        until_servers("old_build", 1.0).await;
    }
    assert_eq!(local.allocate(seat()).await.server(), first.server());

    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-0"}, "spec": {"unschedulable": true}});
    local.edit(&[build("1"), arena_rule, node]);
    local.until_log("since its node is draining").await;
    until("the node to empty", async || {
        let report = local.admin("/status").await.body;
        report["nodes"]["node-0"]["Ready"].is_null() && report["nodes"]["node-1"]["Ready"] == 6
    })
    .await;
}
