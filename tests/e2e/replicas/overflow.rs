//! One scaler for a cheap Fleet and a costly one, behind replicas with slow writes. The test is Agones' controller.

use std::time::Duration;

use muster_tests::*;
use serde_json::{Value, json};

use super::replicas;
use crate::autoscaler::{size, until_reason, until_size};

const PODS: &str = "/api/v1/namespaces/*/pods";

fn with_cloud(policy: Value) -> Value {
    scaler("arena", policy, json!({"overflow": [{"fleetName": "cloud", "maxReplicas": 9}]}))
}

fn of(fleet: &str, name: &str, state: &str) -> Value {
    let labels = json!({"agones.dev/fleet": fleet, "agones.dev/gameserverset": fleet});
    merged(game_server(name, json!({"state": state})), json!({"metadata": {"labels": labels}}))
}

async fn two_fleets() -> Space {
    let space = Space::new().await;
    space.install_crd_of("muster-allocator").await;
    space.install_crd_of("muster-autoscaler").await;
    space.create_all(FLEETS, [fleet("arena", 0), fleet("cloud", 0)]).await;
    space
}

/// A server of `arena` that is not Ready, and whose pod has this status.
async fn add_stuck(space: &Space, name: &str, state: &str, status: Value) {
    let pod = json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "game", "image": "game:1"}]}});
    space.create(PODS, pod).await;
    space.patch(PODS, &format!("{name}/status"), json!({"status": status})).await;
    space.create(SERVERS, of("arena", name, state)).await;
}

async fn status(space: &Space) -> String {
    let mut command = Service::command("muster", space, &space.cluster.kubeconfig());
    run(command.args(["status", "--cluster"])).await.ok()
}

#[tokio::test]
async fn a_full_fleet_overflows_under_its_own_name_and_rule_and_the_costly_one_empties_first() {
    let (space, redis) = (two_fleets().await, Redis::start().await);
    let reclaim = json!({"maxAge": "1h"});
    space
        .create(RULES, rule("arena", json!({"requests": {"wait": "1m"}, "reclaim": reclaim})))
        .await;
    space.create(SCALERS, with_cloud(buffer(2, 3))).await;
    let kubeconfig = space.cluster.kubeconfig();
    let autoscaler = Service::autoscaler(&space, &kubeconfig, &[&redis.flag()]).await;
    let [(relay, _leader), (_b, one), _c] = replicas(&space, Some(&redis)).await;
    relay.on_write(|_| Fault::Delay(Duration::from_millis(50)));
    until_reason(&space, "arena", "cloud (0) is not needed").await;
    space.create_all(SERVERS, ["a1", "a2", "a3"].map(|name| of("arena", name, "Allocated"))).await;
    let shares = until_reason(&space, "arena", "arena (3) is at its maximum; cloud (2)").await;
    assert_eq!(
        (&shares["fleets"][0]["overflows"], &shares["scalingLimited"]),
        (&json!(true), &json!(false))
    );

    let waiter = one.send(whole(), &[]);
    until_size(&space, "cloud", 3).await;
    space.create_all(SERVERS, ["c1", "c2"].map(|name| of("cloud", name, "Ready"))).await;
    let granted = waiter.await.unwrap();
    assert!(granted.server().starts_with('c'));
    assert_eq!(autoscaler.series("muster_autoscaler_at_maximum", "").await, Some(0.0));
    until("nothing to need attention", async || !status(&space).await.contains("ATTENTION")).await;

    drop(autoscaler);
    let _next = Service::autoscaler(&space, &kubeconfig, &[&redis.flag()]).await;
    space.set_state("a1", "Ready").await;
    one.until_it_sees("2 Ready, 3 Allocated").await;
    assert_eq!(one.allocate(whole()).await.server(), "a1");
    for name in ["a1", "a2", "a3", "c1", "c2"] {
        space.delete(SERVERS, name).await;
    }
    until_size(&space, "cloud", 0).await;
    until_size(&space, "arena", 2).await;
}

#[tokio::test]
async fn no_node_wakes_the_next_fleet_and_a_failed_pull_does_not() {
    let space = two_fleets().await;
    let _autoscaler = Service::autoscaler(&space, &space.cluster.kubeconfig(), &[]).await;
    space.create(SCALERS, with_cloud(buffer(2, 50))).await;
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff", "message": "manifest unknown"}});
    let pull = json!({"name": "game", "image": "game:1", "imageID": "", "ready": false, "restartCount": 0, "state": waiting});
    add_stuck(&space, "pull", "Scheduled", json!({"containerStatuses": [pull]})).await;
    until_reason(&space, "arena", "cannot be pulled").await;
    assert_eq!(size(&space, "cloud").await, 0);
    space.delete(SERVERS, "pull").await;

    space.create(SERVERS, of("arena", "ready", "Ready")).await;
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Insufficient cpu"});
    add_stuck(&space, "pending", "Starting", json!({"conditions": [refusal]})).await;
    let seen = until_reason(&space, "arena", "arena (2) has no node for more; cloud (1)").await;
    assert!(!seen["conditions"].to_string().contains("ServersFailing"), "{seen}");
    assert!(!status(&space).await.contains("No node has room"));
    space.set_state("pending", "Ready").await;
    until_size(&space, "cloud", 0).await;
}

#[tokio::test]
async fn local_mode_overflows_seats_and_applies_the_first_fleets_rule() {
    let hubs = |name| {
        merged(
            fleet(name, 0),
            json!({"spec": {"template": {"spec": {"lists": {"players": {"capacity": 2}}}}}}),
        )
    };
    let policy =
        json!({"type": "List", "list": {"key": "players", "bufferSize": 1, "maxCapacity": 2}});
    let terms = json!({"requests": {"wait": "30s"}, "reclaim": {"maxAge": "5s", "dryRun": true}});
    let local = Local::start(
        &[hubs("arena"), hubs("cloud"), with_cloud(policy), rule("arena", terms)],
        &["--simulate"],
    )
    .await;
    let mut fleets = Vec::new();
    for player in ["ann", "bob", "cy", "dee"] {
        let of =
            |state| json!({"gameServerState": state, "matchLabels": {"agones.dev/fleet": "arena"}});
        let join = json!({"selectors": [of("Allocated"), of("Ready")], "lists": {"players": {"addValues": [player]}}});
        fleets.push(local.allocate(join).await.server()[..5].to_owned());
    }
    assert_eq!(fleets, ["arena", "arena", "cloud", "cloud"]);
    let is_rehearsal = |line: &str| line.contains("cloud-") && line.contains("would");
    until("the rule to reach the overflow", async || local.process.log().lines().any(is_rehearsal))
        .await;
}
