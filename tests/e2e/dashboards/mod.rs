//! Every panel's and alert's query, on a real Prometheus that scrapes the services under load.

mod alerts;
mod beside_agones;

use std::{fs, path::Path};

use muster_tests::*;
use serde_json::{Value, json};

/// Every value of `field`, at any depth.
fn all(value: &Value, field: &str) -> Vec<Value> {
    let inner: Vec<_> = match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(fields) => fields.values().collect(),
        _ => Vec::new(),
    };
    inner.into_iter().flat_map(|value| all(value, field)).chain(value.get(field).cloned()).collect()
}

fn queries(dashboard: &Path) -> Vec<String> {
    let dashboard: Value = serde_json::from_slice(&fs::read(dashboard).unwrap()).unwrap();
    all(&dashboard, "expr")
        .iter()
        .filter_map(|query| query.as_str())
        .filter(|query| !query.is_empty())
        .map(str::to_owned)
        .collect()
}

struct Prometheus {
    _process: Process,
    url: String,
}

impl Prometheus {
    /// The labels are those that Agones' scrape configuration takes from a pod.
    fn start(folder: &Path, services: &[&Service], rules: &Value) -> Self {
        let target = |(n, service): (usize, &&Service)| {
            let labels =
                json!({"app": "agones", "kubernetes_pod_name": format!("agones-allocator-{n}")});
            json!({"targets": [format!("127.0.0.1:{}", service.admin_port)], "labels": labels})
        };
        let job = json!({"job_name": "muster", "static_configs": Vec::from_iter(services.iter().enumerate().map(target))});
        Self::with_jobs(folder, &[job], rules)
    }

    fn with_jobs(folder: &Path, jobs: &[Value], rules: &Value) -> Self {
        let config = json!({"global": {"scrape_interval": "1s"}, "rule_files": ["rules.yaml"], "scrape_configs": jobs});
        fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
        fs::write(folder.join("rules.yaml"), rules.to_string()).unwrap();
        let address = format!("127.0.0.1:{}", free_port());
        let process = Process::start(
            program("prometheus")
                .current_dir(folder)
                .arg(format!("--web.listen-address={address}")),
        );
        Self { _process: process, url: format!("http://{address}/api/v1/query") }
    }

    /// A query that does not parse fails the test.
    async fn ask(&self, query: &str) -> Value {
        let url = reqwest::Url::parse_with_params(&self.url, [("query", query)]).unwrap();
        let reply = Reply::of(http(None).get(url)).await;
        assert!(matches!(reply.status, 0 | 200 | 503), "{query}: {}", reply.body);
        reply.body
    }

    async fn has_data(&self, query: &str) -> bool {
        all(&self.ask(query).await, "value").iter().any(|sample| sample[1] != "NaN")
    }
}

#[tokio::test]
async fn every_panel_has_data_and_each_alert_matches_only_its_trouble() {
    let (space, redis, ca) = (Space::new().await, Redis::start().await, Certificate::ca("all"));
    let expiring = Certificate::new("server", Some(&ca), |params| {
        params.not_after =
            (std::time::SystemTime::now() + std::time::Duration::from_secs(86_400)).into()
    });
    space.add_servers(2, seats(100_000)).await;
    space.create("/api/v1/namespaces/*/secrets", peer_secret(&ca, &ca.root)).await;
    space
        .create(POLICIES, cluster_policy("far", 1, "far", Some(Peer::start(&ca).await.port)))
        .await;
    let clients = space.cluster.scratch().join("clients.yaml");
    fs::write(&clients, "clients: [{name: all, certificate: ca.crt}]").unwrap();
    let flags = [redis.flag(), format!("--clients-file={}", clients.display())];
    let allocator =
        Service::secure_allocator(&space, &expiring, &ca, &[&flags[0], &flags[1]]).await;
    let autoscaler =
        Service::autoscaler(&space, &space.cluster.kubeconfig(), &[&redis.flag()]).await;
    let url = format!("{}/scale?bufferSize=2&maxReplicas=9", autoscaler.url());
    space.create(FLEETS, fleet("arena", 0)).await;
    space
        .create(
            SCALERS,
            scaler("arena", json!({"type": "Webhook", "webhook": {"url": url}}), json!({})),
        )
        .await;

    // In place of Agones' controller, which exports the fleet and server gauges on a cluster.
    let game = |container| json!({"template": {"spec": {"containers": [container]}}});
    let half = merged(buffer("50%", 9), json!({"buffer": {"minReplicas": 1}}));
    let local = Local::start(
        &[
            local_fleet("demo", 1, game(json!({"name": "game", "image": "game:1"}))),
            local_fleet("stuck", 1, json!({})),
            local_fleet("crashing", 4, game(script("game", "exit 1"))),
            scaler("demo", buffer(1, 12), json!({})),
            local_fleet("learning", 1, game(json!({"name": "game", "image": "game:1"}))),
            scaler("learning", adaptive("1%", 3), json!({})),
            scaler("stuck", half, json!({})),
            local_fleet("cheap", 1, game(json!({"name": "game", "image": "game:1"}))),
            local_fleet("costly", 0, game(json!({"name": "game", "image": "game:1"}))),
            scaler("cheap", buffer(1, 2), json!({"overflow": [{"fleetName": "costly", "maxReplicas": 2}]})),
            cluster_policy("near", 1, "empty", None),
            cluster_policy("far", 1, "default", None),
            rule("learning", json!({"acknowledge": {"annotation": "loaded", "within": "1s"}})),
            rule("demo", json!({"builds": "PreferCurrent", "reclaim": {"occupancy": {"counter": "seats"}, "emptyFor": "1s"}})),
        ],
        &[],
    )
    .await;
    let rules = crate::chart::rendered("prometheusRule.enabled=true")
        .await
        .into_iter()
        .find(|o| o["kind"] == "PrometheusRule")
        .unwrap()["spec"]
        .take();
    let prometheus =
        Prometheus::start(&space.cluster.scratch(), &[&allocator, &autoscaler, &local], &rules);

    let ours = root()
        .join("charts/muster/dashboards")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let theirs = agones_data().into_iter().flat_map(|folder| {
        ["allocations", "autoscalers", "allocator-usage"]
            .map(|name| folder.join(format!("dashboards/dashboard-agones-{name}.json")))
    });
    let panels: Vec<_> = ours
        .chain(theirs)
        .flat_map(|path| queries(&path))
        .filter(|query| !query.contains("go_"))
        .collect();
    assert!(panels.len() > 25);
    let check = async {
        for query in panels {
            let name = if query.contains("percentage") { "stuck" } else { "demo" };
            let variables = [
                ("$__rate_interval", "1m"),
                ("$interval", "1m"),
                ("=\"$namespace", "=\"default"),
                ("$namespace", ".*"),
                ("$fleet", ".*"),
                ("$cluster", ".*"),
                ("$name", name),
            ];
            let query = variables
                .iter()
                .fold(query, |query, (variable, value)| query.replace(variable, value));
            until(&query, async || prometheus.has_data(&query).await).await;
        }
        let troubled = [
            "MusterBufferEmpty",
            "MusterFleetMissing",
            "MusterFleetAtMaximum",
            "MusterServersStuck",
            "MusterServersFailing",
            "MusterCertificateExpiring",
            "MusterReclaimHeldBack",
            "MusterGrantsUnacknowledged",
        ];
        for rule in all(&rules, "rules").iter().flat_map(|rules| rules.as_array().unwrap()) {
            let (name, query) = (rule["alert"].as_str().unwrap(), rule["expr"].as_str().unwrap());
            assert!(rule["annotations"]["action"].is_string(), "{name} does not say what to do");
            until(name, async || prometheus.has_data(query).await == troubled.contains(&name))
                .await;
        }
    };
    let load = async {
        loop {
            for body in [
                seat(),
                anywhere(),
                json!({"selectors": [{"matchLabels": {"agones.dev/fleet": "none"}}]}),
            ] {
                allocator.allocate(body).await;
            }
            local.allocate(json!({})).await;
            let learning = json!({"matchLabels": {"agones.dev/fleet": "learning"}});
            let running = merged(learning.clone(), json!({"gameServerState": "Allocated"}));
            local.allocate(json!({"selectors": [running, learning]})).await;
            local
                .allocate_with(
                    anywhere(),
                    &[("muster-latencies", "near=20, far=80"), ("prefer", "wait=1")],
                )
                .await;
            local
                .allocate(json!({"selectors": [{"matchLabels": {"agones.dev/fleet": "stuck"}}]}))
                .await;
            sleep_ms(500).await;
        }
    };
    tokio::select! { () = check => {}, () = load => {} }

    drop((allocator, autoscaler, local));
    for rule in all(&rules, "rules")
        .iter()
        .flat_map(|rules| rules.as_array().unwrap())
        .filter(|rule| rule["alert"].as_str().unwrap().ends_with("Absent"))
    {
        until("an absent target", async || {
            prometheus.has_data(rule["expr"].as_str().unwrap()).await
        })
        .await;
    }
}
