//! The manual's own commands move the APIService to muster and back, while requests go on. A small
//! chart and a second allocator stand in for Agones. The tests on nodes do this with the real one.

use std::{
    env,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::*;

/// As the manual's install step has it.
const NAME: &str = "agones-allocator-muster";
const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1.allocation.agones.dev";

const INJECT: &str = "cert-manager.io/inject-ca-from";

/// Like Agones' own, it has another `caBundle` at each upgrade.
fn write_agones_chart(folder: &Path, agones: &Aggregated) {
    let service = json!({"name": "agones-controller-service", "namespace": "agones-system", "port": agones.api_port});
    let api_service = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1.allocation.agones.dev", "annotations": {INJECT: "agones-system/agones-cert"}},
        "spec": {
            "group": "allocation.agones.dev", "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 15,
            "service": service, "caBundle": "BUNDLE",
        },
    });
    let bundle =
        format!("{{{{ print ({:?} | b64dec) .Release.Revision | b64enc }}}}", agones.ca_bundle());
    let api_service = serde_saphyr::to_string(&api_service).unwrap().replace("BUNDLE", &bundle);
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
async fn with_helm_4_the_apiservice_moves_there_and_back_with_no_request_unanswered() {
    move_there_and_back(program("helm").get_program().into(), "v4.").await;
}

#[tokio::test]
async fn with_helm_3_the_apiservice_moves_there_and_back_with_no_request_unanswered() {
    move_there_and_back(program("helm3").get_program().into(), "v3.").await;
}

async fn move_there_and_back(helm: PathBuf, version: &str) {
    let cluster = Cluster::start(&[]).await;
    let (games, home) = (cluster.space().await, Space::within(&cluster, "agones-system"));
    home.create("/api/v1/namespaces", json!({"metadata": {"name": home.name}})).await;
    games.add_servers(1, json!({})).await;
    let agones = Aggregated::start(&home, "agones-controller-service", &[]).await;
    let folder = cluster.scratch();
    write_agones_chart(&folder.join("agones/agones"), &agones);
    ["charts", "examples"]
        .iter()
        .for_each(|one| symlink(root().join(one), folder.join(one)).unwrap());
    fs::create_dir(folder.join("bin")).unwrap();
    symlink(helm, folder.join("bin/helm")).unwrap();
    let [own, tools] = [folder.join("bin"), root().join(".tools/bin")];
    let path = format!("{}:{}:{}", own.display(), env::var("PATH").unwrap(), tools.display());
    let attempt = async |script: &str| {
        let port = format!("\"port\": {}", agones.api_port);
        let script = script.replace(" --wait", "").replace("\"port\": 443", &port);
        let script = script.replace("-n default", &format!("-n {}", games.name));
        let mut shell = program("sh");
        shell.current_dir(&folder).env("PATH", &path).env("KUBECONFIG", cluster.kubeconfig());
        shell.env("KUBECACHEDIR", "cache").env("AGONES_VERSION", "1.0.0");
        run(shell.args(["-ec", &script])).await
    };
    let shell = async |script: &str| attempt(script).await.ok();
    let install = async |values: String| {
        shell(&format!("helm install muster charts/muster -n agones-system --set '{values}'")).await
    };
    assert!(shell("helm version --short").await.starts_with(version), "this needs Helm {version}");
    let manual = fs::read_to_string(root().join("docs/objects.md")).unwrap();
    let steps = manual.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let [open, take, check, let_go, point_back, check_back, close, give_back] =
        Vec::from_iter(steps)[..]
    else {
        panic!("the manual's steps have changed")
    };
    let port = free_port();
    let values = format!(
        "allocator.name={NAME},allocator.apiService.port={port},allocator.apiService.servicePort={port},\
         allocator.clients[0].name=ops,allocator.clients[0].user=admin,redis.mode=none,namespaces={{{}}}",
        games.name
    );
    // The API server refuses Agones' CRDs under server-side apply, which is Helm 4's default.
    let client_side = if version == "v3." { "" } else { "--server-side=false" };
    shell(&format!("helm install agones agones/agones -n agones-system {client_side}")).await;
    install(format!("{values},tls.source=none")).await;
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
    let stored = async || home.must(Method::GET, API_SERVICE, None).await;
    let assert_is_as_rendered_by = async |release: &str| {
        let manifest = shell(&format!("helm get manifest {release} -n agones-system")).await;
        let objects: Vec<Value> = serde_saphyr::from_multiple(&manifest).unwrap();
        let rendered = objects.iter().find(|object| object["kind"] == "APIService").unwrap();
        let stored = stored().await;
        let annotations = &stored["metadata"]["annotations"];
        assert_eq!(stored["spec"], rendered["spec"]);
        assert_eq!(annotations[INJECT], rendered["metadata"]["annotations"][INJECT]);
        assert_eq!(annotations["meta.helm.sh/release-name"], release);
        assert!(annotations["helm.sh/resource-policy"].is_null());
    };
    let there_and_back = async {
        shell(open).await;
        lead_to_loopback(&home).await;
        let muster = run_pod(&home, NAME, 0).await;
        for step in [take, check, let_go] {
            shell(step).await;
            until_served_by(&muster).await;
        }
        assert_is_as_rendered_by("muster").await;
        assert_ne!(attempt(check_back).await.code, Some(0));
        assert!(muster.series("muster_allocator_client_requests_total", "ops").await > Some(0.0));
        shell(point_back).await;
        until_served_by(&agones.allocator).await;
        shell(check_back).await;
        drop(muster);
        for step in [close, "helm uninstall muster -n agones-system", give_back] {
            shell(step).await;
            until_served_by(&agones.allocator).await;
        }
        assert_is_as_rendered_by("agones").await;
    };
    tokio::select! { () = there_and_back => {}, () = load => {} }

    // With the chart's own certificate, and then an uninstall without the way back.
    shell(
        "helm upgrade agones agones/agones -n agones-system --set agones.registerApiService=false",
    )
    .await;
    install(format!("{values},allocator.apiService.enabled=true")).await;
    lead_to_loopback(&home).await;
    let _muster = run_pod(&home, NAME, 0).await;
    until("muster to answer", async || ask().await.0 == 201).await;
    shell("helm uninstall muster -n agones-system").await;
    assert_eq!(home.call(Method::GET, API_SERVICE, None).await.0, 404);
    shell(give_back).await;
    until("Agones to answer", async || ask().await.0 == 201).await;
}
