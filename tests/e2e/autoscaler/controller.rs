use jiff::{Timestamp, ToSpan};

use super::*;

#[tokio::test]
async fn it_grows_at_once_holds_a_shrink_for_the_next_sync_and_says_why() {
    let (space, autoscaler) = scaling().await;
    space.create(SCALERS, scaler("arena", buffer(5, 15), every(3600))).await;
    until_size(&space, "arena", 5).await;
    space.add_servers(12, json!({"state": "Allocated"})).await;
    let status = until_reason(&space, "arena", "12 Allocated + buffer 5 = 17, capped at 15").await;
    let wanted = json!({"currentReplicas": 12, "desiredReplicas": 15, "ableToScale": true, "scalingLimited": true, "lastAppliedPolicy": "Buffer"});
    assert_eq!(merged(status.clone(), wanted), status);
    assert!(status["lastScaleTime"].is_string());
    assert_eq!(status["conditions"][2]["reason"], "AtMaximum");
    until_event(&space, "Normal AutoScalingFleet: Scaling fleet arena from 0 to 5").await;
    until_event(
        &space,
        "Warning ScalingLimited: Scaling fleet arena was limited to maximum size of 15",
    )
    .await;
    for (gauge, labels, value) in [
        ("current_replicas_count", "name=\"arena\"", 12),
        ("desired_replicas_count", "fleet_name=\"arena\"", 15),
        ("able_to_scale", "", 1),
        ("limited", "", 1),
        ("buffer_limits", "type=\"max\"", 15),
        ("buffer_size", "type=\"count\"", 5),
    ] {
        assert_eq!(
            autoscaler.series(&format!("agones_fleet_autoscalers_{gauge}"), labels).await,
            Some(value.into())
        );
    }

    for n in 0..8 {
        space.set_state(&format!("g{n:03}"), "Shutdown").await;
    }
    until_reason(&space, "arena", "= 9; held at 15 by the sync interval").await;
    assert_eq!(size(&space, "arena").await, 15);
    space.patch(SCALERS, "arena", json!({"spec": every(1)})).await;
    until_size(&space, "arena", 9).await;
    space.delete(SCALERS, "arena").await;
    until("the gauges to go", async || !autoscaler.metrics().await.contains("arena")).await;
}

#[tokio::test]
async fn a_game_that_reserves_itself_while_it_registers_changes_nothing() {
    let (space, _autoscaler) = scaling().await;
    space.create(SCALERS, scaler("arena", buffer(1, 4), json!({}))).await;
    until_size(&space, "arena", 1).await;
    space.create(SERVERS, game_server("g", json!({"state": "Scheduled"}))).await;
    for state in ["Reserved", "RequestReady", "Ready", "Reserved"] {
        sleep_ms(600).await;
        space.set_state("g", state).await;
    }
    until_synced(&space).await;
    assert_eq!(resizes(&space, "arena").await, 1);
    space
        .patch(
            SCALERS,
            "arena",
            json!({"spec": {"policy": {"buffer": {"reservedInBuffer": false}}}}),
        )
        .await;
    until_size(&space, "arena", 2).await;
}

#[tokio::test]
async fn a_rolling_update_under_load_is_allocated_plus_buffer_in_few_writes() {
    let (space, _autoscaler) =
        scaling_after(async |space| space.add_servers(10, json!({"state": "Allocated"})).await)
            .await;
    space.create(SCALERS, scaler("arena", buffer(5, 100), every(3600))).await;
    until_size(&space, "arena", 15).await;
    let set = |name: String, set| {
        merged(
            game_server(&name, json!({})),
            json!({"metadata": {"labels": {"agones.dev/gameserverset": set}}}),
        )
    };
    space.create_all(SERVERS, (0..5).map(|n| set(format!("old-{n}"), "old"))).await;
    for n in 0..5 {
        space
            .create_all(SERVERS, ["new", "surge"].map(|kind| set(format!("{kind}-{n}"), "new")))
            .await;
        space.set_state(&format!("old-{n}"), "Shutdown").await;
        space.set_state(&format!("g{n:03}"), "Shutdown").await;
        space.set_state(&format!("new-{n}"), "Allocated").await;
        sleep_ms(100).await;
    }
    space.set_state("surge-0", "Allocated").await;
    until_size(&space, "arena", 16).await;
    assert_eq!(resizes(&space, "arena").await, 2);
}

#[tokio::test]
async fn an_idle_cluster_gets_no_write_but_the_leases_and_a_stale_cache_no_shrink() {
    let space = Space::new().await;
    let relay = Relay::start(&space.cluster).await;
    let autoscaler =
        Service::autoscaler(&space, &relay.kubeconfig, &["--max-watch-silence=3s"]).await;
    space.create(FLEETS, fleet("arena", 0)).await;
    space.create(SCALERS, scaler("arena", buffer(5, 20), json!({}))).await;
    until_reason(&space, "arena", "= 5").await;
    until_event(&space, "AutoScalingFleet").await;
    let writes = || {
        relay
            .calls()
            .iter()
            .filter(|call| !call.starts_with("GET") && !call.contains("/leases"))
            .count()
    };
    let before = writes();
    let renewals = relay.count("PUT", "/leases");
    until("three renewals", async || relay.count("PUT", "/leases") >= renewals + 3).await;
    assert_eq!(writes(), before);

    relay.freeze_watches(true);
    until("a stale cache", async || !autoscaler.is_ready().await).await;
    let resize = async |size: u32| {
        space.patch(SCALERS, "arena", json!({"spec": {"policy": buffer(size, 20)}})).await
    };
    resize(8).await;
    until_size(&space, "arena", 8).await;
    resize(2).await;
    until_reason(&space, "arena", "held at 8 by a stale cache").await;
    relay.freeze_watches(false);
    until_size(&space, "arena", 2).await;

    relay
        .on_write(|patch| if patch["spec"].is_object() { Fault::Answer(403) } else { Fault::None });
    resize(3).await;
    assert_eq!(
        until_reason(&space, "arena", "cannot scale from 2 to 3").await["ableToScale"],
        false
    );
    until_event(&space, "Warning AutoScalingFleetError").await;
    relay.next_writes([]);
    until_size(&space, "arena", 3).await;
}

#[tokio::test]
async fn a_schedule_wakes_at_its_own_edges_and_the_gauges_follow_the_chain() {
    let (space, autoscaler) = scaling().await;
    let between =
        json!({"start": Timestamp::now() + 4.seconds(), "end": Timestamp::now() + 8.seconds()});
    let event = json!({"id": "event", "type": "Schedule", "schedule": {"between": between, "policy": buffer(9, 20)}});
    let floor = merged(buffer("50%", 20), json!({"buffer": {"minReplicas": 2}}));
    space
        .create(
            SCALERS,
            scaler("arena", json!({"type": "Chain", "chain": [event, floor]}), every(3600)),
        )
        .await;
    until_size(&space, "arena", 9).await;
    until_event(
        &space,
        "Normal ChainPolicy: the chain's entry now applied is ID: event, Type: Schedule",
    )
    .await;
    assert_eq!(
        until_reason(&space, "arena", "raised to 2").await["lastAppliedPolicy"],
        "Chain:1:Buffer"
    );
    autoscaler.until_metric("agones_fleet_autoscalers_buffer_size", 50.0).await;

    space.patch(SCALERS, "arena", json!({"spec": {"policy": {"chain": [event]}}})).await;
    assert_eq!(
        until_reason(&space, "arena", "no schedule is active: holding 9").await["ableToScale"],
        true
    );
}

#[tokio::test]
async fn seats_are_counted_from_the_servers_and_a_broken_scaler_says_what_is_wrong() {
    let (space, _autoscaler) = scaling().await;
    let counter = |key| json!({"type": "Counter", "counter": {"key": key, "bufferSize": 15, "maxCapacity": 100}});
    space.create(SCALERS, scaler("absent", buffer(1, 1), json!({}))).await;
    space.create(SCALERS, scaler("arena", counter("seats"), json!({}))).await;
    until_size(&space, "arena", 2).await;
    space
        .add_servers(
            2,
            json!({"state": "Allocated", "counters": {"seats": {"count": 9, "capacity": 10}}}),
        )
        .await;
    until_reason(&space, "arena", "2 of 20 seats free for buffer 15: size 4").await;

    space.patch(SCALERS, "arena", json!({"spec": {"policy": counter("rooms")}})).await;
    let status = until_reason(&space, "arena", "template has no counter \"rooms\"").await;
    assert_eq!((&status["ableToScale"], &status["desiredReplicas"]), (&json!(false), &json!(4)));
    until_event(&space, "Warning FailedGetFleet: Fleet absent does not exist").await;
    space.create(FLEETS, fleet("absent", 0)).await;
    until_size(&space, "absent", 1).await;
}

#[tokio::test]
async fn one_scaler_is_in_charge_and_a_dry_run_or_a_pause_writes_nothing() {
    let (space, autoscaler) = scaling().await;
    let of_arena = |name, size: u32, more| {
        scaler(name, buffer(size, 20), merged(json!({"fleetName": "arena"}), more))
    };
    space.create(SCALERS, of_arena("a-shadow", 7, json!({"dryRun": true}))).await;
    assert_eq!(
        until_reason(&space, "a-shadow", "dry run: 0 Allocated + buffer 7").await["desiredReplicas"],
        7
    );
    assert_eq!(autoscaler.series("muster_autoscaler_target_replicas", "dry_run").await, Some(7.0));
    space.create(SCALERS, of_arena("z-first", 3, json!({}))).await;
    until_size(&space, "arena", 3).await;
    space.create(SCALERS, of_arena("b-second", 5, json!({}))).await;
    until_reason(
        &space,
        "b-second",
        "standing down: FleetScaler z-first already scales Fleet arena",
    )
    .await;
    autoscaler.until_metric("agones_fleet_autoscalers_desired_replicas_count", 3.0).await;

    let agones = "/apis/autoscaling.agones.dev/v1/namespaces/*/fleetautoscalers";
    let kind = json!({"apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler"});
    space.create(agones, merged(of_arena("theirs", 1, json!({})), kind)).await;
    until_reason(&space, "z-first", "Agones' FleetAutoscaler theirs").await;
    assert_eq!(autoscaler.series("agones_fleet_autoscalers_able_to_scale", "").await, None);
    until_reason(&space, "a-shadow", "dry run: 0 Allocated").await;
    space
        .patch(SCALERS, "z-first", json!({"spec": {"paused": true, "policy": buffer(9, 20)}}))
        .await;
    space.patch(SCALERS, "a-shadow", json!({"spec": {"dryRun": false}})).await;
    space.delete(agones, "theirs").await;
    until_reason(&space, "z-first", "paused: holding 3").await;
    until_reason(&space, "a-shadow", "standing down: FleetScaler z-first").await;
    assert_eq!(resizes(&space, "arena").await, 1);
    space.delete(SCALERS, "a-shadow").await;
    space.delete(SCALERS, "z-first").await;
    until_size(&space, "arena", 5).await;
}

#[tokio::test]
async fn a_shrink_whose_reply_is_lost_is_still_one_step() {
    let space = Space::new().await;
    let relay = Relay::start(&space.cluster).await;
    let _autoscaler = Service::autoscaler(&space, &relay.kubeconfig, &[]).await;
    relay.on_write(
        |patch| if patch["spec"].is_object() { Fault::CommitThenDrop } else { Fault::None },
    );
    space.create(FLEETS, fleet("arena", 20)).await;
    let stepwise = merged(every(3600), json!({"scaleDown": {"maxStep": 4}}));
    space.create(SCALERS, scaler("arena", buffer(2, 20), stepwise)).await;
    until_reason(&space, "arena", "held at 16 by the sync interval").await;
    assert_eq!((size(&space, "arena").await, resizes(&space, "arena").await), (16, 1));
}

#[tokio::test]
async fn a_tool_that_keeps_resetting_the_size_is_named_in_a_warning() {
    let (space, _autoscaler) = scaling().await;
    space.create(SCALERS, scaler("arena", buffer(5, 20), json!({}))).await;
    for _ in 0..2 {
        until_size(&space, "arena", 5).await;
        let synced = "arena?fieldManager=argocd-controller";
        space.patch(FLEETS, synced, json!({"spec": {"replicas": 2}})).await;
    }
    let warning = "Warning SizeOverwritten: the field manager \"argocd-controller\" keeps changing";
    until_event(&space, warning).await;
    until_size(&space, "arena", 5).await;
}
