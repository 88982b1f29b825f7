//! Metrics and logs.

use muster_tests::*;
use serde_json::{Value, json};

use super::{
    protocols::{grpc, message},
    relayed,
};

#[tokio::test]
async fn agones_metrics_have_their_exact_names_and_labels() {
    let (space, _relay, allocator) = relayed(1, json!({}), &[]).await;
    grpc(allocator.port).allocate(message(&space, whole())).await.unwrap();
    grpc(allocator.port).allocate(message(&space, whole())).await.unwrap_err();
    allocator.allocate(json!({"scheduling": "Tight"})).await.expect(400, "Packed, Distributed");
    let duration = |fleet, status| {
        format!(
            r#"agones_gameserver_allocations_duration_seconds_count{{cluster_name="none",fleet_name="{fleet}",is_multicluster="false",scheduling_strategy="Packed",status="{status}"}} 1"#
        )
    };
    let retries = |bound, count| {
        format!(
            r#"agones_gameserver_allocations_retry_total_bucket{{cluster_name="",fleet_name="",is_multicluster="",scheduling_strategy="",status="Success",le="{bound}"}} {count}"#
        )
    };
    let method = r#"grpc_server_method="allocation.AllocationService/Allocate""#;
    let metrics = allocator.metrics().await;
    for line in [
        duration("arena", "Allocated"),
        duration("none", "UnAllocated"),
        duration("none", "none"),
        retries(1, 0),
        retries(2, 1),
        format!(
            r#"agones_grpc_io_server_completed_rpcs{{{method},grpc_server_status="RESOURCE_EXHAUSTED"}} 1"#
        ),
        format!("agones_grpc_io_server_server_latency_count{{{method}}} 2"),
        format!(r#"agones_grpc_io_server_sent_bytes_per_rpc_bucket{{{method},le="4294967296"}} 2"#),
        format!(r#"agones_grpc_io_server_received_bytes_per_rpc_bucket{{{method},le="1024"}} 2"#),
        r#"agones_healthcheck_status{check="allocator-agones-client"} 0"#.to_owned(),
        "muster_allocator_callers_per_write_sum 1".to_owned(),
    ] {
        assert_has(&metrics, &format!("\n{line}\n"));
    }
    assert_eq!(metrics.contains("\nprocess_resident_memory_bytes "), cfg!(target_os = "linux"));
}

#[tokio::test]
async fn labels_come_from_the_cluster_and_go_with_their_fleet() {
    let space = Space::new().await;
    space.create(FLEETS, fleet("idle", 0)).await;
    space.add_servers(1, json!({})).await;
    let allocator = Service::allocator(&space, &[]).await;
    let from = |fleet| {
        allocator.allocate(json!({"selectors": [{"matchLabels": {"agones.dev/fleet": fleet}}]}))
    };
    let misses = async |fleet| {
        allocator
            .series("muster_allocator_misses_total", &format!("fleet=\"{fleet}\""))
            .await
            .unwrap_or(0.0)
    };
    // Readiness does not wait for the list of Fleets, and until then this one is unknown.
    until("a miss under an idle Fleet's name", async || {
        from("idle").await.status == 429 && misses("idle").await == 1.0
    })
    .await;
    let unknown = misses("unknown").await;
    for (fleet, status) in [("arena", 200), ("arena", 429), ("made-up", 429)] {
        assert_eq!(from(fleet).await.status, status);
    }
    assert_eq!((misses("arena").await, misses("unknown").await), (1.0, unknown + 1.0));
    assert!(!allocator.metrics().await.contains("made-up"));
    space.delete(SERVERS, "g000").await;
    space.delete(FLEETS, "idle").await;
    let named = |metrics: String| metrics.contains("\"arena\"") || metrics.contains("\"idle\"");
    until("the series to go", async || !named(allocator.metrics().await)).await;
}

#[tokio::test]
async fn the_allocation_log_has_one_json_line_per_request() {
    let (_space, _relay, allocator) =
        relayed(1, json!({}), &["--allocation-log", "--log-level=error"]).await;
    allocator.allocate_with(whole(), &[("x-request-id", "a\"b")]).await;
    allocator.allocate(json!({"selectors": [{"lists": {"l\n": {"containsValue": "x\ny"}}}]})).await;
    let lines: Vec<Value> =
        allocator.process.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [granted, missed] = &lines[..] else { panic!("{lines:?}") };
    let fields = ["request_id", "selectors", "server", "outcome"]
        .map(|field| granted[field].as_str().unwrap());
    assert_eq!(fields, ["a\"b", "Ready agones.dev/fleet=arena", "g000", "granted"]);
    assert!(granted["latency_ms"].as_f64().unwrap() > 0.0);
    assert_eq!(missed["outcome"], "no_server");
}
