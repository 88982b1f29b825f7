//! What a matchmaker can ask for and follow, through the command line and the examples.

use muster_tests::*;
use serde_json::{Value, json};

async fn load(game: &Game) {
    until("the grant", async || game.state().await == "Allocated").await;
    let stamp =
        game.server().await["object_meta"]["annotations"]["agones.dev/last-allocated"].take();
    let set = game.call(
        http::Method::PUT,
        "/metadata/annotation",
        json!({"key": "loaded", "value": stamp}),
    );
    assert_eq!(set.await.status, 200);
}

#[tokio::test]
async fn a_build_is_waited_for_once_it_has_acknowledged_and_its_end_is_told_over_rest_and_grpc() {
    let asks = rule(
        "arena",
        json!({"acknowledge": {"annotation": "agones.dev/sdk-loaded", "within": "2s"}}),
    );
    let local = Local::start(&[local_fleet("arena", 2, json!({})), asks], &[]).await;
    let [first, second] = local.games("arena").await;
    first.ready().await;
    let told = local.muster("allocate --fleet arena --idempotency-key m1").await.ok();
    assert_has(told, "never_acknowledged");
    local.until_log("no game of this Fleet has acknowledged").await;
    load(&first).await;

    second.ready().await;
    let (told, ()) =
        tokio::join!(local.muster("allocate --fleet arena --grpc -o json"), load(&second));
    assert_has(told.ok(), "agones.dev/sdk-loaded");
    for grpc in ["", " --grpc"] {
        let line = format!("lookup --fleet arena --idempotency-key m1{grpc}");
        assert_has(local.muster(&line).await.ok(), "Allocated\n");
        assert_has(local.muster(&line.replace("m1", "m2")).await.stderr, "does not know");
    }
    let end = async {
        local.until_metric("muster_allocator_open_lookups", 1.0).await;
        first.post("/shutdown", json!({})).await;
    };
    let (ended, ()) =
        tokio::join!(local.muster("lookup --fleet arena --idempotency-key m1 --wait 60s"), end);
    assert_eq!(ended.ok().trim(), format!("Ended: Shutdown, on {}", first.name));
}

#[tokio::test]
async fn held_back_servers_are_no_buffer_and_only_their_priority_gets_them() {
    let holds = rule("arena", json!({"holdBack": {"servers": 2, "forPriority": 5}}));
    let local = Local::start(
        &[fleet("arena", 0), scaler("arena", buffer(1, 3), json!({})), holds],
        &["--simulate"],
    )
    .await;
    local.until_status("2 held back = 3").await;
    local.allocate_with(whole(), &[("prefer", "wait=60")]).await.server();
    let miss = local.allocate_with(whole(), &[("prefer", "priority=4")]).await;
    assert_eq!(miss.body["details"][0]["metadata"]["cause"], "held_back");
    assert_eq!(local.series("muster_allocator_priority_misses_total", "4").await, Some(1.0));
    assert_has(local.muster("allocate --fleet arena --priority 5").await.ok(), "arena-");
}

#[tokio::test]
async fn waiters_wake_a_second_fleet_when_the_first_is_at_its_maximum() {
    let objects = [
        fleet("arena", 0),
        scaler("arena", buffer(1, 1), json!({})),
        fleet("spare", 0),
        scaler("spare", buffer(0, 9), json!({})),
    ];
    let local = Local::start(&objects, &["--simulate"]).await;
    let of = |fleet| json!({"matchLabels": {"agones.dev/fleet": fleet}});
    let waiters = [(); 4].map(|()| {
        local.send(json!({"selectors": [of("arena"), of("spare")]}), &[("prefer", "wait=60")])
    });
    let mut spare = 0;
    for waiter in waiters {
        spare += usize::from(waiter.await.unwrap().server().starts_with("spare"));
    }
    assert_eq!(spare, 3);
}

#[tokio::test]
async fn the_regions_example_sends_each_match_to_its_nearest_region() {
    let mut command = program("muster");
    command.current_dir(root()).args([
        "local",
        "examples/regions.yaml",
        "--simulate",
        "--allocation-log",
    ]);
    let local = Service::start(&mut command, "default").await;
    let ask = async |pings: &str, prefer: &str| -> Value {
        let reply = local
            .allocate_with(
                merged(anywhere(), whole()),
                &[("muster-latencies", pings), ("prefer", prefer)],
            )
            .await;
        reply.headers.get("muster-cluster").map_or(reply.body, |name| name.to_str().unwrap().into())
    };
    let patient = "wait=60, good-latency=60";
    assert_eq!(ask("eu=140, us=(30 45)", patient).await, "us");
    for wanted in ["eu", "eu", "eu", "eu", "us"] {
        assert_eq!(ask("eu=20, us=80, ap=150", patient).await, wanted);
    }
    assert_has(ask("eu=20, us=80", "max-latency=50").await, "arena in namespace eu");
    assert_has(ask("europe=20", "").await, "no cluster or region is named europe");
    assert_eq!(ask("eu=fast", "").await["code"], 3);
    until("the log", async || local.process.log().contains("wanted_cluster")).await;
}

#[tokio::test]
async fn simulated_servers_wait_for_nodes_up_to_their_limit() {
    let flags = ["--simulate", "--servers-per-node=2", "--node-start-up=1s", "--max-nodes=2"];
    let local = Local::start(&[fleet("arena", 5)], &flags).await;
    local.until_status("node-1 2 Ready").await;
    local.until_status("No node has room").await;
}

#[tokio::test]
async fn an_edit_does_not_take_a_scaled_fleet_below_what_its_scaler_wants() {
    let scaler = scaler("arena", buffer(4, 9), json!({}));
    let local = Local::start(&[fleet("arena", 4), scaler.clone()], &["--simulate"]).await;
    local.until_status("4 Ready").await;
    local.edit(&[fleet("arena", 0), scaler, fleet("later", 1)]);
    local.until_status("later").await;
    let found = Reply::of(local.http.get(local.page() + "/api/search?text=arena-")).await.body;
    assert_eq!(found["inAll"], 4, "{found}");
}
