//! What Argo CD and Flux need of the chart and of the statuses.

use super::*;

/// The path of something in `source` that `stored` lacks.
fn lost(source: &Value, stored: &Value) -> Option<String> {
    match source {
        Value::Object(fields) => fields
            .iter()
            .find_map(|(name, field)| Some(format!(".{name}{}", lost(field, &stored[name])?))),
        Value::Array(items) if !items.is_empty() => (items.iter().enumerate())
            .find_map(|(n, item)| Some(format!("[{n}]{}", lost(item, &stored[n])?))),
        _ => (source != stored).then(|| format!(": {source}, not {stored}")),
    }
}

#[tokio::test]
async fn the_api_server_keeps_all_that_the_chart_renders() {
    let space = Cluster::start(&[]).await.space().await;
    let service = "type=LoadBalancer loadBalancerIP=192.0.2.7 nodePort=30443 grpcNodePort=30444 externalTrafficPolicy=Local appProtocol=https grpcAppProtocol=grpc";
    let service = Vec::from_iter(service.split(' ').map(|one| format!("allocator.service.{one}")));
    let all = format!(
        "networkPolicy.enabled=true,dashboards.enabled=true,allocator.apiService.enabled=true,{OPTIONS}"
    );
    for values in [
        format!("{all},allocator.grpcPort=9443,{}", service.join(",")),
        "tls.source=none,allocator.service.clusterIP=None".into(),
    ] {
        let (objects, file) = (rendered(&values).await, space.cluster.scratch().join("all.json"));
        fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
            .unwrap();
        let mut create = program("kubectl");
        create
            .env("KUBECONFIG", space.cluster.kubeconfig())
            .env("KUBECACHEDIR", space.cluster.scratch());
        create.args(["apply", "--server-side", "--dry-run=server", "-o", "json", "-f"]).arg(file);
        let stored: Value = serde_json::from_str(&run(&mut create).await.ok()).unwrap();
        for (n, source) in objects.iter().enumerate() {
            assert_eq!(lost(source, &stored["items"][n]), None, "{}", source["kind"]);
        }
    }
}

#[tokio::test]
async fn it_is_a_subchart_with_a_tag_of_digits_and_a_port_that_a_mesh_looks_into() {
    let parent = tempfile::TempDir::new().unwrap();
    let dependency = json!({"name": "muster", "version": "*", "condition": "muster.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "studio", "version": "1.0.0", "dependencies": [dependency]});
    let values = "muster: {enabled: true, image: {tag: 4815162}, tls: {source: none}}";
    fs::write(parent.path().join("Chart.yaml"), chart.to_string()).unwrap();
    fs::write(parent.path().join("values.yaml"), values).unwrap();
    std::os::unix::fs::symlink(root().join("charts"), parent.path().join("charts")).unwrap();
    let render = async |values: &str| {
        run(program("helm").args(["template", "--set", values]).arg(parent.path())).await.ok()
    };
    let text = render("").await;
    assert_has(&text, r#"image: "muster:4815162""#);
    assert_has(&text, "- name: allocation\n      port: 443");
    assert_has(render("muster.image.tag=2342").await, r#"image: "muster:2342""#);
    assert_eq!(render("muster.enabled=false").await.trim(), "");
}

/// Helm 4 waits with the library that Flux judges health by. Argo CD's check is Lua, which Redis can run.
#[tokio::test]
async fn scalers_and_rules_are_healthy_only_once_muster_has_put_them_to_work() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.install_crd_of("muster-allocator").await;
    space.install_crd_of("muster-autoscaler").await;
    let chart = space.cluster.scratch();
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: game, version: 1.0.0}").unwrap();
    let objects = [scaler("arena", buffer(0, 5), json!({})), rule("arena", json!({}))];
    fs::write(chart.join("templates/all.yaml"), format!("{}\n---\n{}", objects[0], objects[1]))
        .unwrap();
    let wait = async |limit: &str| {
        let mut helm = program("helm");
        helm.env("KUBECONFIG", space.cluster.kubeconfig());
        helm.args(["upgrade", "--install", "--wait", limit, "-n", &space.name, "game"]);
        run(helm.arg(&chart)).await
    };
    let patch = fs::read_to_string(root().join("examples/argocd/health.yaml")).unwrap();
    let patch: Value = serde_saphyr::from_str(&patch).unwrap();
    let until_argo_says = async |health: &str| {
        for (resource, kind) in [
            (SCALERS, "autoscaling.muster.dev_FleetScaler"),
            (RULES, "allocation.muster.dev_FleetRule"),
        ] {
            let check = patch["data"][format!("resource.customizations.health.{kind}")].as_str();
            let script = format!(
                "local obj = cjson.decode(ARGV[1]); return (function() {} end)().status",
                check.unwrap()
            );
            until(health, async || {
                let object = space.get(resource, "arena").await.to_string();
                redis.call(&["eval", &script, "0", &object]).await.trim() == health
            })
            .await;
        }
    };
    let early = wait("--timeout=2s").await.stderr;
    ["FleetScaler", "FleetRule"].iter().for_each(|kind| assert_has(&early, kind));
    until_argo_says("Progressing").await;
    let _allocator = Service::allocator(&space, &[]).await;
    let _autoscaler = Service::autoscaler(&space, &space.cluster.kubeconfig(), &[]).await;
    until_argo_says("Degraded").await;
    assert_ne!(wait("--timeout=2s").await.code, Some(0));
    space.create(FLEETS, fleet("arena", 0)).await;
    wait("--timeout=60s").await.ok();
    until_argo_says("Healthy").await;
}
