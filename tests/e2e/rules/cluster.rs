//! On a real API server, where the tests play Agones' controller and the games.

use http::Method;
use muster_tests::*;
use serde_json::{Value, json};

use crate::autoscaler::until_size;

const NODES: &str = "/api/v1/nodes";

async fn space_with_fleet(replicas: u32) -> Space {
    with_fleet(Space::new().await, replicas).await
}

async fn with_fleet(space: Space, replicas: u32) -> Space {
    space.install_crd_of("muster-allocator").await;
    space.create(FLEETS, fleet("arena", replicas)).await;
    space
}

async fn until_status(space: &Space, field: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    eventually(&format!("{field} to be {value}"), async || {
        Some(space.get(RULES, "arena").await["status"].take()).filter(|s| s[field] == value)
    })
    .await
}

fn of_build(name: &str, build: &str, status: Value) -> Value {
    let labels = json!({"metadata": {"labels": {"agones.dev/gameserverset": build}}});
    merged(game_server(name, status), labels)
}

/// Gives the Fleet this image, and makes the GameServerSet of that name unless it exists.
async fn roll_out(space: &Space, image: &str) {
    let pod = json!({"spec": {"containers": [{"name": "game", "image": image}]}});
    let fleet = space
        .patch(FLEETS, "arena", json!({"spec": {"template": {"spec": {"template": pod}}}}))
        .await;
    let set = json!({
        "apiVersion": "agones.dev/v1",
        "kind": "GameServerSet",
        "metadata": {"name": image, "labels": {"agones.dev/fleet": "arena"}},
        "spec": {"replicas": 0, "template": fleet["spec"]["template"]},
    });
    space.call(Method::POST, SETS, Some(set)).await;
    until_status(space, "currentBuild", image).await;
}

#[tokio::test]
async fn the_api_server_and_muster_check_refuse_the_same_rules() {
    let space = space_with_fleet(0).await;
    let seats = json!({"list": "players", "after": "1m"});
    let reclaim = |reclaim: Value| json!({"reclaim": reclaim});
    for (spec, cause) in [
        (json!({"builds": "Newest"}), "PreferCurrent"),
        (json!({"weight": -1}), "weight"),
        (json!({"weight": 1_000_001}), "1000000"),
        (json!({"drainingNodes": "Use", "drainingTaints": ["a"]}), "needs drainingNodes"),
        (reclaim(json!({})), "needs occupancy"),
        (reclaim(json!({"maxAge": "4h", "emptyFor": "1m"})), "needs occupancy"),
        (reclaim(json!({"maxAge": "0s"})), "at least 1s"),
        (reclaim(json!({"maxAge": "1d"})), "duration"),
        (reclaim(json!({"occupancy": {"list": "a", "counter": "b"}})), "exactly one"),
        (reclaim(json!({"occupancy": {"counter": "a"}, "seats": seats})), "the game's own list"),
        (reclaim(json!({"occupancy": {"list": "players"}, "seats": seats})), "the game's own list"),
    ] {
        let (status, reply) =
            space.call(Method::POST, RULES, Some(rule("arena", spec.clone()))).await;
        assert_eq!(status, 422, "{spec}");
        assert_has(&reply["message"], cause);
        let file = space.cluster.scratch().join("rule.json");
        std::fs::write(&file, rule("arena", spec).to_string()).unwrap();
        assert_has(run(program("muster").arg("check").arg(file)).await.stderr, cause);
    }
}

#[tokio::test]
async fn a_draining_node_is_avoided_and_then_emptied_as_replacements_come() {
    // Once a cluster has a Node, a server on any other counts as on a deleted one.
    let space = with_fleet(Cluster::start(&[]).await.space().await, 5).await;
    let [going, staying] = ["going", "staying"];
    space.create_all(NODES, [going, staying].map(|name| json!({"metadata": {"name": name}}))).await;
    space.add_servers(4, json!({"nodeName": going})).await;
    space.create(SERVERS, game_server("safe", json!({"nodeName": staying}))).await;
    let relay = Relay::start(&space.cluster).await;
    let allocator = Service::allocator_via(&space, &relay.kubeconfig, &[]).await;
    assert_eq!(allocator.allocate(whole()).await.server(), "g000");
    assert_eq!(relay.count("GET", "gameserversets"), 0);

    space.create(RULES, rule("arena", json!({"drainingNodes": "Avoid"}))).await;
    until_status(&space, "summary", "nothing to do").await;
    let taint = json!({"key": "karpenter.sh/disrupted", "effect": "NoSchedule"});
    space.patch(NODES, going, json!({"spec": {"taints": [taint]}})).await;
    until_status(&space, "drainingServers", 4).await;
    assert_eq!(allocator.allocate(whole()).await.server(), "safe");

    space.patch(RULES, "arena", json!({"spec": {"drainingNodes": "Retire"}})).await;
    for retired in 1..=3 {
        until_status(&space, "retiredServers", retired).await;
        assert_eq!(space.servers_in("Shutdown").await.len(), retired);
        space
            .create(SERVERS, game_server(&format!("new{retired}"), json!({"nodeName": staying})))
            .await;
    }
    assert_eq!(space.servers_in("Allocated").await, ["g000", "safe"]);
    assert_has(
        space.events().await.join("\n"),
        "Normal Retired: shut down, since its node is draining",
    );

    // With no rule, a deleted node's servers come last and are no buffer.
    space.delete(RULES, "arena").await;
    space.delete(NODES, going).await;
    space.create(SERVERS, game_server("a-lost", json!({"nodeName": going}))).await;
    let _autoscaler = Service::autoscaler(&space, &space.cluster.kubeconfig(), &[]).await;
    space.create(SCALERS, scaler("arena", buffer(3, 99), json!({}))).await;
    until_size(&space, "arena", 6).await;
    assert_has(allocator.allocate(whole()).await.server(), "new");
}

#[tokio::test]
async fn rules_whose_status_cannot_be_written_hold_up_no_other() {
    let space = space_with_fleet(1).await;
    space.create_all(RULES, (0..10).map(|n| rule(&format!("a{n}"), json!({})))).await;
    space.create(RULES, rule("arena", json!({"reclaim": {"maxAge": "1s"}}))).await;
    space.add_servers(1, json!({"state": "Allocated"})).await;
    let relay = Relay::start(&space.cluster).await;
    let hang = Fault::Delay(std::time::Duration::from_secs(600));
    relay.on_write(
        move |patch| if patch.to_string().contains("FleetNotFound") { hang } else { Fault::None },
    );
    let _allocator = Service::allocator_via(&space, &relay.kubeconfig, &[]).await;
    until_status(&space, "reclaimedServers", 1).await;
}

#[tokio::test]
async fn a_rollout_and_its_rollback_steer_players_and_the_autoscalers_buffer() {
    let space = space_with_fleet(1).await;
    let allocator = Service::allocator(&space, &[]).await;
    let _autoscaler = Service::autoscaler(&space, &space.cluster.kubeconfig(), &[]).await;
    space.create(RULES, rule("arena", json!({"builds": "CurrentOnly"}))).await;
    roll_out(&space, "v1").await;
    space.create(SERVERS, of_build("old", "v1", seats(10))).await;
    allocator.allocate_with(seat(), &[("prefer", "wait=30")]).await.server();
    let policy = json!({"type": "Counter", "counter": {"key": "seats", "bufferSize": 5, "maxCapacity": 100}});
    space.create(SCALERS, scaler("arena", policy, json!({}))).await;
    until("the scaler", async || {
        space.get(SCALERS, "arena").await["status"]["desiredReplicas"] == 1
    })
    .await;

    roll_out(&space, "v2").await;
    until_size(&space, "arena", 2).await;
    assert_eq!(allocator.allocate(seat()).await.server(), "old");
    space.create(SERVERS, of_build("new", "v2", seats(10))).await;
    allocator.until_it_sees("1 Ready, 1 Allocated").await;
    let backfill =
        allocator.allocate(json!({"selectors": [{"gameServerState": "Allocated"}]})).await;
    assert_has(&backfill.body["details"], "only servers of an old build fit");
    assert_eq!(allocator.allocate(seat()).await.server(), "new");
    roll_out(&space, "v1").await;
    assert_eq!(allocator.allocate(seat()).await.server(), "old");
}

#[tokio::test]
async fn one_of_two_replicas_reclaims_at_its_pace_and_a_last_moment_join_wins() {
    let space = space_with_fleet(4).await;
    let game = |present: &[&str]| {
        let lists = json!({"players": {"capacity": 4, "values": ["ann"]}, "here": {"capacity": 4, "values": present}});
        json!({"state": "Allocated", "lists": lists})
    };
    space.create(SERVERS, game_server("joined", game(&[]))).await;
    let reclaim = json!({"occupancy": {"list": "here"}, "emptyFor": "1s", "dryRun": true});
    space.create(RULES, rule("arena", json!({"reclaim": reclaim}))).await;
    let relay = Relay::start(&space.cluster).await;
    let start = async || Service::allocator_via(&space, &relay.kubeconfig, &[]).await;
    let _replicas = [start().await, start().await];
    assert_has(until_status(&space, "dueServers", 1).await, "BuildNeverReported");

    space.create(SERVERS, game_server("live", game(&["ann"]))).await;
    until_status(&space, "summary", "1 empty, 1 would be reclaimed").await;
    relay.freeze(["gameservers"]);
    space.patch(SERVERS, "joined", json!({"status": game(&["ann"])})).await;
    assert_eq!(relay.count("PATCH", "gameservers"), 0);
    space.patch(RULES, "arena", json!({"spec": {"reclaim": {"dryRun": false}}})).await;
    until("the attempt", async || relay.count("PATCH", "gameservers") > 0).await;
    relay.freeze_watches(false);

    space.add_servers(2, game(&[])).await;
    until_status(&space, "reclaimedServers", 1).await;
    assert_has(until_status(&space, "dueServers", 1).await, "RateLimited");
    assert_eq!(space.servers_in("Allocated").await[1..], ["joined", "live"]);
    let events = space.events().await.join("\n");
    for event in
        ["Normal WouldReclaim: dry run: joined would be shut down", "Warning ReclaimHeldBack"]
    {
        assert_has(&events, event);
    }

    space
        .create(RULES, merged(rule("second", json!({})), json!({"spec": {"fleetName": "arena"}})))
        .await;
    until("the second rule", async || {
        space.get(RULES, "second").await.to_string().contains("Superseded")
    })
    .await;
}

#[tokio::test]
async fn a_deleted_rule_reclaims_nothing_while_the_watch_still_shows_it() {
    let space = space_with_fleet(1).await;
    space.create(RULES, rule("arena", json!({"reclaim": {"maxAge": "1s"}}))).await;
    let relay = Relay::start(&space.cluster).await;
    let _allocator = Service::allocator_via(&space, &relay.kubeconfig, &[]).await;
    until_status(&space, "summary", "nothing to do").await;

    relay.freeze(["fleetrules"]);
    space.delete(RULES, "arena").await;
    let before = relay.count("PATCH", "fleetrules");
    space.add_servers(1, json!({"state": "Allocated"})).await;
    until("several attempts", async || relay.count("PATCH", "fleetrules") > before + 5).await;
    assert_eq!(relay.count("PATCH", "gameservers"), 0);
    assert_eq!(space.servers_in("Allocated").await, ["g000"]);
}
