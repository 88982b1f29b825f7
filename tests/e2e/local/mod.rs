//! `muster local`. These need no cluster.

mod lifecycle;
mod matches;
mod node;
mod processes;
mod sdk;

use std::time::Duration;

use muster_tests::*;
use serde_json::{Value, json};
use tokio::net::UdpSocket;

/// What the game at a granted server says to `text`.
async fn play(grant: &Value, text: &str) -> String {
    let (socket, mut buffer) = (UdpSocket::bind("127.0.0.1:0").await.unwrap(), [0; 100]);
    let address =
        (grant["address"].as_str().unwrap(), grant["ports"][0]["port"].as_u64().unwrap() as u16);
    socket.send_to(text.as_bytes(), address).await.unwrap();
    let size = tokio::time::timeout(Duration::from_secs(30), socket.recv(&mut buffer))
        .await
        .unwrap()
        .unwrap();
    String::from_utf8_lossy(&buffer[..size]).into_owned()
}

fn containers(containers: Value) -> Value {
    json!({"template": {"spec": {"containers": containers}}})
}

#[tokio::test]
async fn the_demo_grants_a_live_game_and_refills() {
    let local = Local::start(&[], &[]).await;
    local.until_log("the built-in UDP echo game runs").await;
    local.until_status("demo 3 3 Ready\n").await;
    let grant = local.allocate(json!({})).await.body;
    assert_eq!(play(&grant, "hello").await, "hello");
    local.until_status("demo 4 3 Ready, 1 Allocated\n").await;
    local.until_status("demo demo 1 Allocated + buffer 3 = 4\n").await;
    assert_eq!(local.series("agones_fleets_replicas_count", "type=\"allocated\"").await, Some(1.0));
    play(&grant, "EXIT\n").await;
    local.until_log(&format!("{} is Shutdown", grant["gameServerName"].as_str().unwrap())).await;
}

#[tokio::test]
async fn a_fleet_at_zero_wakes_for_one_waiter_and_returns_to_zero() {
    let echo = local_fleet("arena", 0, containers(json!([{"name": "game", "image": "game:1"}])));
    let agones = json!({"apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler"});
    let local =
        Local::start(&[echo, merged(scaler("arena", buffer(0, 5), json!({})), agones)], &[]).await;
    let grant = local.allocate_with(whole(), &[("prefer", "wait=60")]).await.body;
    local.until_status("1 Allocated + buffer 0 = 1\n").await;
    play(&grant, "EXIT").await;
    local.until_status("arena 0\n").await;
    assert!(!local.process.log().contains("to=2"));
}

#[tokio::test]
async fn a_process_gets_its_arguments_variables_and_ports() {
    let show =
        r#"echo "$0 $1 $2 $GREETING $WHO $MUSTER_PORT_QUERY_1"; echo warning >&2; exec sleep 600"#;
    let env = json!([
        {"name": "GREETING", "value": "port $(MUSTER_PORT); `id`"},
        {"name": "WHO", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
    ]);
    let game = json!({"name": "game", "image": "game:1", "workingDir": "/in/the/image", "args": ["$(MUSTER_PORT_GAME)", "$(UNSET)"], "env": env});
    let database = json!({"name": "db", "restartPolicy": "Always", "command": ["sh", "-c", "touch up; exec sleep 600"]});
    let prepare = script("prepare", "until [ -e up ]; do sleep 0.05; done; echo prepared");
    let pod = json!({"initContainers": [database, prepare], "containers": [game, {"name": "logger", "image": "x"}]});
    let ports = json!([{"name": "game", "containerPort": 1}, {"name": "query-1", "portPolicy": "Passthrough"}]);
    let command = format!(
        "--command=arena=sh -c '{}' zero",
        script("", show)["command"][2].as_str().unwrap()
    );
    let local = Local::start(
        &[local_fleet("arena", 1, json!({"ports": ports, "template": {"spec": pod}}))],
        &[&command],
    )
    .await;
    let [_, game] = local.games("arena").await;
    let ports = game.server().await["status"]["ports"].take();
    let (first, second, name) = (&ports[0]["port"], &ports[1]["port"], &game.name);
    local
        .until_log(&format!("{name} | zero {first} $(UNSET) port {first}; `id` default {second}\n"))
        .await;
    local.until_log(&format!("{name} | warning")).await;
    local.until_log(&format!("{name}/prepare | prepared")).await;
    local.until_log("skipping the container logger").await;
    assert!(!local.process.log().contains("WARN"));
}

#[tokio::test]
async fn a_broken_edit_changes_nothing_and_the_next_good_one_is_applied() {
    let local = Local::start(
        &[local_fleet("arena", 2, json!({}))],
        &["--simulate", "--nodes=2", "--max-servers=1000"],
    )
    .await;
    std::fs::write(local.file(), "kind: [").unwrap();
    local.until_log("keeping what was running").await;
    assert_has(local.status().await, "arena 2 2 Ready\n");
    local.edit(&[local_fleet("arena", 5000, json!({}))]);
    local.until_status("node-0 500 Ready\nnode-1 500 Ready").await;
    local.until_log("raise --max-servers").await;
    assert!(local.started("arena").is_empty());
    local.allocate(whole()).await.server();
    local.edit(&[local_fleet("lobby", 1, json!({}))]);
    local.until_status("arena - 1 Allocated\nlobby 1 1 Ready\n").await;
}

#[tokio::test]
async fn lone_servers_live_once_and_a_development_server_is_only_listed() {
    let lone = |metadata, spec| {
        let spec = local_fleet("", 0, spec)["spec"]["template"]["spec"].take();
        json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": metadata, "spec": spec})
    };
    let fixed = json!({"ports": [{"portPolicy": "Static", "hostPort": 17654, "containerPort": 1}]});
    let local = Local::start(
        &[
            lone(
                json!({"name": "dev", "annotations": {"agones.dev/dev-address": "192.0.2.7"}}),
                fixed,
            ),
            lone(json!({"generateName": "brief-"}), containers(json!([script("game", "exit 0")]))),
            lone(json!({"name": "crashing"}), containers(json!([script("game", "exit 3")]))),
            local_fleet("replaced", 1, containers(json!([script("game", "exit 3")]))),
        ],
        &[],
    )
    .await;
    let grant = local.allocate(json!({})).await.body;
    assert_eq!(
        (&grant["address"], &grant["ports"][0]["port"]),
        (&json!("192.0.2.7"), &json!(17654))
    );
    local.until_status("crashing Unhealthy the game ended with exit status: 3").await;
    local.games::<1>("brief-").await;
    until("a Fleet's server to be replaced twice", async || local.started("replaced").len() > 2)
        .await;
    assert_eq!(["brief-", "crashing", "dev"].map(|name| local.started(name).len()), [1, 1, 0]);
}

#[tokio::test]
async fn a_rollout_runs_no_more_servers_than_its_surge_allows() {
    let build = |version: &str| {
        let fleet = local_fleet(version, 5, containers(json!([script(version, "exec sleep 600")])));
        let strategy = json!({"rollingUpdate": {"maxSurge": 1}});
        merged(fleet, json!({"metadata": {"name": "arena"}, "spec": {"strategy": strategy}}))
    };
    let local = Local::start(&[build("one")], &[]).await;
    for game in local.games::<5>("arena").await {
        game.ready().await;
    }
    local.edit(&[build("two")]);
    for count in 6..=10 {
        until("the next game", async || local.started("arena").len() >= count).await;
        let games = local.started("arena");
        until("an old game to have stopped", async || {
            let running = futures_util::future::join_all(games.iter().map(|g| is_running(g.pid)));
            running.await.into_iter().filter(|runs| *runs).count() == 6
        })
        .await;
        assert_eq!(local.started("arena").len(), count);
        games[count - 1].ready().await;
    }
    local.until_status("arena 5 5 Ready\n").await;
}

#[tokio::test]
async fn a_scaler_on_a_misspelt_list_fails_the_check_and_needs_attention_when_it_runs() {
    let list = json!({"key": "player", "bufferSize": 4, "maxCapacity": 40});
    let objects = [
        local_fleet("arena", 1, json!({"lists": {"players": {"capacity": 4}}})),
        scaler("arena", json!({"type": "List", "list": list}), json!({})),
    ];
    let local = Local::start(&objects, &["--simulate"]).await;
    assert_eq!(local.muster(&format!("check {}", local.file().display())).await.code, Some(1));
    local.until_status("Scaler arena cannot size the Fleet").await;
}

#[tokio::test]
async fn an_old_server_that_is_allocated_during_a_stuck_rollout_is_marked_as_overflow() {
    let build = |version: &str| {
        let fleet = local_fleet("arena", 1, containers(json!([script("game", version)])));
        merged(fleet, json!({"spec": {"allocationOverflow": {"labels": {"retiring": "yes"}}}}))
    };
    let local = Local::start(&[build("exec sleep 600")], &[]).await;
    let [old] = local.games("arena").await;
    old.ready().await;
    local.edit(&[build("exec sleep 601")]);
    local.until_status("1 Scheduled, 1 Ready").await;
    local.allocate(whole()).await.server();
    until("the label", async || old.server().await["object_meta"]["labels"]["retiring"] == "yes")
        .await;
}

#[tokio::test]
async fn a_sidecar_whose_program_is_missing_for_a_while_does_not_end_the_match() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sh");
    let install = || std::os::unix::fs::symlink("/bin/sh", &path).unwrap();
    install();
    let script_that_removes_it = format!("echo up; rm {}", path.display());
    let command = json!([path, "-c", script_that_removes_it]);
    let sidecar = json!({"name": "helper", "restartPolicy": "Always", "command": command});
    let pod = json!({"template": {"spec": {"initContainers": [sidecar]}}});
    let local = Local::start(&[local_fleet("arena", 1, pod)], &[]).await;
    let [game] = local.games("arena").await;
    game.post("/allocate", json!({})).await;
    local.until_log("helper cannot be restarted yet").await;
    install();
    until("its restart", async || local.process.log().matches("helper | up").count() == 2).await;
    assert_eq!(game.state().await, "Allocated");
}
