//! When alerts fire, over hours of made-up samples, by Prometheus' own rule tester.

use std::fs;

use muster_tests::*;
use serde_json::{Value, json};

/// The series have a sample each minute. `firing` is the labels of each alert, at that minute.
fn case(alert: &str, series: &[(&str, &str)], minute: u32, firing: &[&str]) -> Value {
    let series = series.iter().map(|(name, values)| {
        let is_whole = name.starts_with("agones_") || name.starts_with("muster_");
        json!({"series": format!("{}{name}", if is_whole { "" } else { "muster_allocator_" }), "values": values})
    });
    let query = format!(
        r#"count by (namespace, fleet, cluster) (ALERTS{{alertname="{alert}", alertstate="firing"}})"#
    );
    let samples = Vec::from_iter(firing.iter().map(|labels| json!({"labels": labels, "value": 1})));
    json!({
        "interval": "1m",
        "input_series": Vec::from_iter(series),
        "promql_expr_test": [{"expr": query, "eval_time": format!("{minute}m"), "exp_samples": samples}],
    })
}

#[tokio::test]
async fn misses_a_cluster_that_is_down_and_stranded_grants_each_fire_only_when_they_matter() {
    let misses = [
        (r#"misses_total{namespace="muster", exported_namespace="games", fleet="half"}"#, "0+49x9"),
        (
            r#"fleet_requests_total{namespace="muster", exported_namespace="games", fleet="half"}"#,
            "0+96x9",
        ),
        (r#"misses_total{namespace="games", fleet="busy"}"#, "0+10x9"),
        (r#"fleet_requests_total{namespace="games", fleet="busy"}"#, "0+1000x9"),
        (r#"misses_total{namespace="games", fleet="quiet"}"#, "0 1 1 1 1"),
        (r#"fleet_requests_total{namespace="games", fleet="quiet"}"#, "0 1 2 3 4"),
    ];
    let clusters = [
        (r#"cluster_up{namespace="games", cluster="eu", instance="a"}"#, "1 0 0 0 0"),
        (r#"cluster_up{namespace="games", cluster="eu", instance="b"}"#, "1 1 1 1 1"),
        (r#"cluster_up{namespace="games", cluster="us", instance="a"}"#, "1 1 0 1 0"),
    ];
    let stranded = [
        (r#"cluster_possibly_stranded_total{namespace="games", cluster="eu"}"#, "0 0 3+0x99"),
        (r#"cluster_recovered_total{namespace="games", cluster="eu"}"#, "0+0x9 2+0x99"),
        (r#"cluster_possibly_stranded_total{namespace="games", cluster="us"}"#, "0 0 3+0x99"),
        (r#"cluster_recovered_total{namespace="games", cluster="us"}"#, "0+0x9 3+0x99"),
    ];
    let acknowledgements = [
        (r#"acknowledgements_total{namespace="games", fleet="once", outcome="silent"}"#, "0 2+0x9"),
        (r#"acknowledgements_total{namespace="games", fleet="hung", outcome="silent"}"#, "0+5x9"),
    ];
    let alone =
        [(r#"alone{namespace="cut"}"#, "0 1x9"), (r#"alone{namespace="blip"}"#, "0 1 0x4 1 1")];
    let eu = r#"{namespace="games", cluster="eu"}"#;
    let at_google =
        [(r#"cluster_up{namespace="games", cluster="gke", exported_cluster="eu"}"#, "1 0x9")];
    let silent = [(r#"silent_build{namespace="games", fleet="hung", build="b"}"#, "1x9")];
    let spared = [
        (r#"rule_servers{namespace="games", fleet="hung", kind="unreported"}"#, "0 3x9"),
        (r#"rule_servers{namespace="games", fleet="lingering", kind="emptied_together"}"#, "0 3x9"),
    ];
    let hung = r#"{namespace="games", fleet="hung"}"#;
    let pools = [
        (r#"agones_fleets_replicas_count{namespace="alone", name="a", type="ready"}"#, "0x40"),
        (r#"agones_fleets_replicas_count{namespace="covered", name="a", type="ready"}"#, "0x40"),
        (r#"misses_total{namespace="alone", fleet="a"}"#, "0+1x40"),
        (r#"misses_total{namespace="covered", fleet="a"}"#, "0+1x40"),
        (r#"agones_gameservers_count{namespace="alone", fleet_name="a", type="Starting"}"#, "2x40"),
        (
            r#"agones_gameservers_count{namespace="covered", fleet_name="a", type="Starting"}"#,
            "2x40",
        ),
        (
            r#"muster_autoscaler_overflow_ready_replicas{namespace="covered", fleet_name="a", mode="active"}"#,
            "3x40",
        ),
        (
            r#"muster_autoscaler_overflow_full{namespace="covered", fleet_name="a", mode="active"}"#,
            "1x40",
        ),
    ];
    let cases = [
        case("MusterBufferEmpty", &pools, 30, &[r#"{namespace="alone"}"#]),
        case("MusterServersStuck", &pools, 30, &[r#"{namespace="alone"}"#]),
        case("MusterFleetMissing", &misses, 3, &[r#"{namespace="games", fleet="half"}"#]),
        case(
            "MusterServersSilent",
            &acknowledgements,
            8,
            &[r#"{namespace="games", fleet="hung"}"#],
        ),
        case("MusterReplicaAlone", &alone, 7, &[r#"{namespace="cut"}"#]),
        case("MusterClusterDown", &clusters, 4, &[eu]),
        case("MusterClusterDown", &at_google, 4, &[eu]),
        case("MusterBuildSilent", &silent, 4, &[hung]),
        case("MusterPlayersUnreported", &spared, 4, &[hung]),
        case("MusterGrantsStranded", &stranded, 20, &[eu]),
        case("MusterGrantsStranded", &stranded, 80, &[]),
    ];
    let folder = tempfile::TempDir::new().unwrap();
    let tests =
        json!({"rule_files": [root().join("charts/muster/files/alerts.yaml")], "tests": cases});
    fs::write(folder.path().join("tests.yaml"), tests.to_string()).unwrap();
    run(program("promtool").current_dir(&folder).args(["test", "rules", "tests.yaml"])).await.ok();
}
