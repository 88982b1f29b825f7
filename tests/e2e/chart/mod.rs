//! The chart, with real helm on the real API server. No pod runs there, so the tests run each
//! Deployment's program as its pod would: with its arguments, its Secrets and its service account.

mod gitops;
mod handover;
mod pods;
mod rotation;
mod values;

use std::{fs, process::Command};

use http::Method;
use muster_tests::*;
use pods::{run_pod, secret};
use serde_json::{Value, json};

use crate::autoscaler::until_size;

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/*/deployments";
const SECRETS: &str = "/api/v1/namespaces/*/secrets";
const AGONES_ROLE: &str = "multicluster.agones.dev/role";
const EXTRAS: &str = "serviceMonitor.enabled=true,prometheusRule.enabled=true,networkPolicy.enabled=true,dashboards.enabled=true";
const OPTIONS: &str = "commonLabels.team=online,allocator.autoscaling.enabled=true,allocator.maxListCapacity=2000,extraEnv[0].name=TZ,extraEnv[0].value=UTC";

fn helm(words: &[&str], values: &str) -> Command {
    let mut command = program("helm");
    command.current_dir(root()).args(words).args(["charts/muster", "--set", values]);
    command
}

pub async fn rendered(values: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&run(&mut helm(&["template", "muster"], values)).await.ok())
        .unwrap()
}

async fn install(space: &Space, values: &str) {
    let mut command = helm(&["upgrade", "--install", "--namespace", &space.name, "muster"], values);
    run(command.env("KUBECONFIG", space.cluster.kubeconfig())).await.ok();
}

#[tokio::test]
async fn it_installs_upgrades_and_runs_with_exactly_the_rights_that_it_grants() {
    let cluster = Cluster::start(&[]).await;
    let home = cluster.space().await;
    let operators = [
        ("monitoring.coreos.com", "ServiceMonitor", "servicemonitors"),
        ("monitoring.coreos.com", "PrometheusRule", "prometheusrules"),
        ("cert-manager.io", "Certificate", "certificates"),
        ("cert-manager.io", "Issuer", "issuers"),
    ];
    for (group, kind, plural) in operators {
        home.install(&open_crd(group, kind, plural, json!({}))).await;
    }
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    home.patch("/api/v1/namespaces", &home.name, restricted).await;
    let mut generated = None;
    for limited in [false, true] {
        let games = cluster.space().await;
        let scope = if limited {
            format!("namespaces={{{}}},{EXTRAS},{OPTIONS}", games.name)
        } else {
            "logLevel=debug".into()
        };
        install(&home, &format!("redis.mode=bundled,allocator.peerSecrets={{peer}},allocator.allocationEvents=true,{scope}")).await;
        let secrets =
            home.list(SECRETS).await.into_iter().filter(|(name, _)| name.starts_with("muster"));
        let secrets: Vec<_> = secrets.map(|(_, mut secret)| secret["data"].take()).collect();
        assert_eq!(
            (generated.get_or_insert(secrets.clone()), secrets.len()),
            (&mut secrets.clone(), 3)
        );
        for deployment in home.list(DEPLOYMENTS).await.into_values() {
            let pod = json!({"metadata": {"name": "trial"}, "spec": deployment["spec"]["template"]["spec"]});
            home.must(Method::POST, "/api/v1/namespaces/*/pods?dryRun=All", Some(pod)).await;
        }

        let redis = Redis::start_on(
            free_port(),
            &["--requirepass", &secret(&home, &json!("muster-redis"), "password").await],
        )
        .await;
        let mut allocator = run_pod(&home, "muster-allocator", redis.port).await;
        let autoscaler = run_pod(&home, "muster-autoscaler", redis.port).await;
        let client = json!("muster-allocator-client");
        let [chain, key, ca] = [
            secret(&home, &client, "tls.crt").await,
            secret(&home, &client, "tls.key").await,
            secret(&home, &client, "ca.crt").await,
        ];
        allocator.http = https(&chain, &key, &ca);
        allocator.scheme = "https";
        allocator.namespace = games.name.clone();

        games.create(FLEETS, fleet("arena", 0)).await;
        games.create(SCALERS, scaler("arena", buffer(0, 5), json!({}))).await;
        let waiter = allocator.send(whole(), &[("prefer", "wait=60")]);
        until_size(&games, "arena", 1).await;
        games.add_servers(1, json!({})).await;
        assert_eq!(waiter.await.unwrap().server(), "g000");
        let peers = Certificate::ca("peers");
        games.create(SECRETS, peer_secret(&peers, &peers.root)).await;
        games
            .create(POLICIES, cluster_policy("far", 1, "far", Some(Peer::start(&peers).await.port)))
            .await;
        until("a forwarded request", async || allocator.allocate(anywhere()).await.status == 200)
            .await;
        until("both services' Events", async || games.events().await.len() >= 2).await;
        assert_eq!(games.get(SCALERS, "arena").await["status"]["ableToScale"], true);
        for service in [&allocator, &autoscaler] {
            assert!(!service.process.log().contains("HTTP 403"), "{}", service.process.log());
        }

        games.create(RULES, rule("arena", json!({"drainingNodes": "Avoid"}))).await;
        let summary = "nothing to do";
        until(summary, async || {
            games.get(RULES, "arena").await["status"]["summary"].to_string().contains(summary)
        })
        .await;
        games.delete(RULES, "arena").await;
        for lease in ["muster-allocator", "muster-autoscaler"] {
            home.delete("/apis/coordination.k8s.io/v1/namespaces/*/leases", lease).await;
        }

        let may = async |account: &str, namespace: &str, verb: &str, resource: &str| {
            let group = if resource == "secrets" { "" } else { "agones.dev" };
            let user = format!("system:serviceaccount:{}:muster-{account}", home.name);
            let review = json!({"spec": {"user": user, "resourceAttributes": {"namespace": namespace, "verb": verb, "group": group, "resource": resource}}});
            home.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review).await["status"]
                ["allowed"]
                == true
        };
        assert!(may("allocator", &games.name, "get", "gameservers").await);
        assert_eq!(may("allocator", "default", "patch", "gameservers").await, !limited);
        assert!(!may("allocator", &games.name, "get", "secrets").await);
        assert!(!may("autoscaler", &games.name, "patch", "gameservers").await);
    }
    install(&home, "tls.source=certManager,allocator.apiService.enabled=true").await;
    let mut uninstall = program("helm");
    run(uninstall.env("KUBECONFIG", cluster.kubeconfig()).args([
        "uninstall",
        "--namespace",
        &home.name,
        "muster",
    ]))
    .await
    .ok();
    let crd = home
        .get(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            "fleetscalers.autoscaling.muster.dev",
        )
        .await;
    assert!(crd["metadata"]["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn it_lints_has_the_programs_crd_and_renders_the_same_bytes_twice() {
    run(&mut helm(&["lint", "--strict"], EXTRAS)).await.ok();
    for (service, file) in
        [("muster-autoscaler", "crd.yaml"), ("muster-allocator", "fleetrule-crd.yaml")]
    {
        let printed = run(program(service).arg("crd")).await.ok();
        let kept = fs::read_to_string(root().join("charts/muster/files").join(file)).unwrap();
        assert!(printed == kept, "write `{service} crd` to files/{file}");
    }
    let sources = ["existing", "certManager", "none"].into_iter();
    for (source, redis) in sources.flat_map(|one| [(one, ""), (one, "redis.passwordSecret=mine,")])
    {
        let values = format!("tls.source={source},{redis}{EXTRAS}");
        let template = async || run(&mut helm(&["template", "muster"], &values)).await.ok();
        assert!(template().await == template().await);
    }
}

#[tokio::test]
async fn installing_takes_no_traffic_and_only_the_allocators_port_is_public() {
    let find = |objects: &[Value], kind: &str| {
        objects
            .iter()
            .find(|o| o["kind"] == kind && o["metadata"]["name"] == "muster-allocator")
            .unwrap()
            .clone()
    };
    let plain = rendered("allocator.service.type=LoadBalancer").await;
    assert!(!json!(plain).to_string().contains(AGONES_ROLE));
    let public: Vec<_> =
        plain.iter().filter(|object| object["spec"]["type"] == "LoadBalancer").collect();
    assert_eq!(public, [&find(&plain, "Service")]);
    assert_eq!(
        public[0]["spec"]["ports"],
        json!([{"name": "https", "port": 443, "targetPort": "https"}])
    );

    let joined = find(
        &rendered("allocator.joinAgonesService=true,tls.source=existing,allocator.grpcPort=9443")
            .await,
        "Deployment",
    );
    let pod = &joined["spec"]["template"];
    assert_eq!(pod["metadata"]["labels"][AGONES_ROLE], "allocator");
    assert_eq!(joined["spec"]["selector"], find(&plain, "Deployment")["spec"]["selector"]);
    assert_has(&pod["spec"]["containers"][0]["args"], r#""--http-port=8443","--grpc-port=9443""#);
    assert_has(&pod["spec"]["volumes"], "allocator-client-ca");
}

#[tokio::test]
async fn values_that_would_hurt_are_refused() {
    for (values, cause) in [
        ("allocator.replica=3", "replica"),
        ("redis.mode=yes", "mode"),
        ("redis.mode=external", "redis.url"),
        ("allocator.joinAgonesService=true", "certificates that its clients trust"),
        (
            "allocator.joinAgonesService=true,tls.source=existing,allocator.dryRun=true",
            "without allocating them",
        ),
        ("tls.source=existing,redis.mode=bundled", "redis.passwordSecret"),
        ("tls.source=none,redis.mode=bundled", "redis.passwordSecret"),
        ("allocator.service.nodePort=30443", "NodePort or LoadBalancer"),
        ("allocator.apiService.enabled=true,tls.source=existing", "-allocator-api.default.svc"),
        ("allocator.apiService.enabled=true,allocator.apiService.tlsSecret=mine", "needs its CA"),
        ("allocator.apiService.enabled=true,allocator.dryRun=true", "without allocating them"),
        ("allocator.clients[0].name=qa", "certificate"),
        ("allocator.autoscaling.enabled=true,allocator.autoscaling.minReplicas=7", "maxReplicas"),
        ("image.digest=latest", "digest"),
        ("runAsUser=0", "runAsUser"),
        ("tls.rotation=switch", "tls.rotation=begin"),
        ("tls.rotation=begin,tls.source=existing", "only for tls.source=generated"),
        ("allocator.autoscaling.enabled=true,allocator.resources=null", "requests.cpu"),
    ] {
        assert_has(run(&mut helm(&["template"], values)).await.stderr, cause);
    }
}
