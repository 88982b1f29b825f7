//! Prometheus as Agones' chart sets it up: its ServiceMonitors do not honour labels, and the one
//! for its allocator selects muster's joined pods too.

use super::*;
use crate::chart::rendered;

/// What the Prometheus operator makes of a ServiceMonitor's endpoint, for one pod.
fn job(name: &str, endpoint: &Value, pod: &Service) -> Value {
    let target = format!("127.0.0.1:{}", pod.admin_port);
    json!({
        "job_name": name,
        "honor_labels": endpoint["honorLabels"] == true,
        "metrics_path": endpoint["path"].as_str().unwrap_or("/metrics"),
        "static_configs": [{"targets": [target], "labels": {"namespace": "agones-system"}}],
    })
}

fn filled(query: &str, namespace: &str) -> String {
    query.replace("$namespace", namespace).replace("$fleet", ".*").replace("$__rate_interval", "1m")
}

async fn cut_over(has_own_monitor: bool) {
    let joined = "allocator.joinAgonesService=true,tls.source=existing,prometheusRule.enabled=true";
    let chart = rendered(&format!("{joined},serviceMonitor.enabled={has_own_monitor}")).await;
    let find = |kind: &str| chart.iter().find(|object| object["kind"] == kind);
    let arguments = all(find("Deployment").unwrap(), "args").remove(0);
    let arguments = arguments.as_array().unwrap().iter().filter_map(Value::as_str);
    let flags = Vec::from_iter(arguments.filter(|flag| flag.contains("metrics")));

    let space = Space::new().await;
    space.create(FLEETS, fleet("arena", 0)).await;
    let allocator = Service::allocator(&space, &flags).await;
    // In place of Agones' controller: a Fleet at zero, which only its misses can put in trouble.
    let here = json!({"metadata": {"namespace": space.name}});
    let controller = Local::start(&[merged(local_fleet("arena", 0, json!({})), here)], &[]).await;
    let agones = json!({"path": "/metrics"});
    let mut jobs =
        vec![job("controller", &agones, &controller), job("agones", &agones, &allocator)];
    jobs.extend(
        find("ServiceMonitor").map(|m| job("muster", &m["spec"]["endpoints"][0], &allocator)),
    );
    let rules = &find("PrometheusRule").unwrap()["spec"];
    let prometheus = Prometheus::with_jobs(&space.cluster.scratch(), &jobs, rules);

    let (alert, mut misses) = (all(rules, "expr").remove(0), 0);
    while !prometheus.has_data(alert.as_str().unwrap()).await {
        assert_eq!(allocator.allocate(whole()).await.status, 429);
        misses += 1;
        assert!(misses < 200, "MusterBufferEmpty does not see the misses");
        sleep_ms(300).await;
    }
    let firing = prometheus.ask(alert.as_str().unwrap()).await;
    assert_eq!(all(&firing, "metric"), [json!({"namespace": space.name, "name": "arena"})]);
    let counted = format!("sum(muster_allocator_requests_total) == {misses}");
    until(&counted, async || prometheus.has_data(&counted).await).await;
    assert!(!prometheus.has_data("up == 0").await);

    let path = root().join("charts/muster/dashboards/muster-scaling.json");
    let dashboard: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    for (variable, wanted) in [(1, json!({"namespace": space.name})), (2, json!({"name": "arena"}))]
    {
        let query = dashboard["templating"]["list"][variable]["query"].as_str().unwrap();
        let query = filled(query.strip_prefix("query_result").unwrap(), &space.name);
        assert_eq!(all(&prometheus.ask(&query).await, "metric"), [wanted]);
    }
    let ready = queries(&path).remove(0);
    assert!(prometheus.has_data(&filled(&ready, &space.name)).await);
    assert!(!prometheus.has_data(&filled(&ready, "agones-system")).await);
}

#[tokio::test]
async fn agones_monitors_alone_give_alerts_and_panels_the_fleets_namespace() {
    cut_over(false).await;
}

#[tokio::test]
async fn with_both_monitors_each_request_counts_once() {
    cut_over(true).await;
}
