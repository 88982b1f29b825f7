//! The manual's own commands move the APIService to muster and back, while requests go on. A small
//! chart and a second allocator stand in for Agones.

use std::{env, os::unix::fs::symlink, path::Path};

use super::*;

/// As the manual's install step has it.
const NAME: &str = "agones-allocator-muster";
const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1.allocation.agones.dev";

fn write_agones_chart(folder: &Path, agones: &Aggregated) {
    let service = json!({"name": "agones-controller-service", "namespace": "agones-system", "port": agones.api_port});
    let api_service = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.allocation.agones.dev"},
        "spec": {
            "group": "allocation.agones.dev", "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 15,
            "service": service, "caBundle": agones.ca_bundle(),
        },
    });
    let webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "agones-validation-webhook"},
        "webhooks": [{
            "name": "validations.agones.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"service": service, "caBundle": agones.ca_bundle()},
        }],
    });
    fs::create_dir_all(folder.join("templates")).unwrap();
    for (file, text) in [
        ("Chart.yaml", "{apiVersion: v2, name: agones, version: 1.0.0}".into()),
        ("values.yaml", "agones: {registerApiService: true}".into()),
        ("templates/webhook.yaml", webhook.to_string()),
        (
            "templates/api.yaml",
            format!("{{{{ if .Values.agones.registerApiService }}}}\n{api_service}\n{{{{ end }}}}"),
        ),
    ] {
        fs::write(folder.join(file), text).unwrap();
    }
}

/// There is no network of Services here, so the name is made to lead to loopback.
async fn lead_to_loopback(home: &Space) {
    let spec = json!({"type": "ExternalName", "externalName": "localhost"});
    home.patch("/api/v1/namespaces/*/services", &format!("{NAME}-api"), json!({"spec": spec}))
        .await;
}

#[tokio::test]
async fn the_apiservice_moves_to_muster_and_back_with_no_request_unanswered() {
    let cluster = Cluster::start(&[]).await;
    let (games, home) = (cluster.space().await, Space::within(&cluster, "agones-system"));
    home.create("/api/v1/namespaces", json!({"metadata": {"name": home.name}})).await;
    games.add_servers(1, json!({})).await;
    let agones = Aggregated::start(&home, "agones-controller-service", &[]).await;
    let folder = cluster.scratch();
    write_agones_chart(&folder.join("agones/agones"), &agones);
    symlink(root().join("charts"), folder.join("charts")).unwrap();
    let path = format!("{}:{}", env::var("PATH").unwrap(), root().join(".tools/bin").display());
    let shell = async |script: &str| {
        let port = format!("\"port\": {}", agones.api_port);
        let script = script.replace(" --wait", "").replace("\"port\": 443", &port);
        let mut shell = program("sh");
        shell.current_dir(&folder).env("PATH", &path).env("KUBECONFIG", cluster.kubeconfig());
        run(shell
            .env("KUBECACHEDIR", "cache")
            .env("AGONES_VERSION", "1.0.0")
            .args(["-ec", &script]))
        .await
        .ok();
    };
    let manual = fs::read_to_string(root().join("docs/objects.md")).unwrap();
    let steps = manual.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let [open, take, let_go, point_back, close, give_back] = Vec::from_iter(steps)[..] else {
        panic!("the manual's steps have changed")
    };
    let port = free_port();
    let values = format!(
        "allocator.name={NAME},allocator.apiService.port={port},allocator.apiService.servicePort={port},\
         allocator.clients[0].name=ops,allocator.clients[0].user=admin,namespaces={{{}}}",
        games.name
    );
    shell("helm install agones agones/agones -n agones-system").await;
    install(&home, &format!("{values},tls.source=none")).await;
    games.until_objects_are_served().await;

    let ask = async || {
        let (path, object) =
            (format!("{ALLOCATIONS}?dryRun=All"), allocation(json!({}), json!({})));
        games.call(Method::POST, &path, Some(object)).await
    };
    let load = async {
        loop {
            let (status, reply) = ask().await;
            assert_eq!((status, &reply["status"]["state"]), (201, &json!("Allocated")), "{reply}");
            sleep_ms(20).await;
        }
    };
    let until_served_by = async |allocator: &Service| {
        let before = allocator.metric("muster_allocator_requests_total").await;
        until("requests", async || {
            allocator.metric("muster_allocator_requests_total").await > before + 20.0
        })
        .await;
    };
    let owner = async || {
        let stored = home.must(Method::GET, API_SERVICE, None).await;
        stored["metadata"]["annotations"]["meta.helm.sh/release-name"].clone()
    };
    let there_and_back = async {
        shell(open).await;
        lead_to_loopback(&home).await;
        let muster = run_pod(&home, NAME, 0).await;
        for step in [take, let_go] {
            shell(step).await;
            until_served_by(&muster).await;
        }
        assert_eq!(owner().await, "muster");
        assert!(muster.series("muster_allocator_client_requests_total", "ops").await > Some(0.0));
        shell(point_back).await;
        until_served_by(&agones.allocator).await;
        drop(muster);
        for step in [close, "helm uninstall muster -n agones-system", give_back] {
            shell(step).await;
            until_served_by(&agones.allocator).await;
        }
        assert_eq!(owner().await, "agones");
    };
    tokio::select! { () = there_and_back => {}, () = load => {} }

    // With the chart's own certificate, and then an uninstall without the way back.
    shell(
        "helm upgrade agones agones/agones -n agones-system --set agones.registerApiService=false",
    )
    .await;
    install(&home, &format!("{values},allocator.apiService.enabled=true")).await;
    lead_to_loopback(&home).await;
    let _muster = run_pod(&home, NAME, 0).await;
    until("muster to answer", async || ask().await.0 == 201).await;
    shell("helm uninstall muster -n agones-system").await;
    assert_eq!(home.call(Method::GET, API_SERVICE, None).await.0, 404);
    shell(give_back).await;
    until("Agones to answer", async || ask().await.0 == 201).await;
}
