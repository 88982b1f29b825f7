//! Installing, restarting, upgrading and uninstalling.

use serde_json::json;

use crate::{
    caller::{Caller, Credentials, seat},
    cluster::{Cluster, FLEET, MUSTERS_CRDS, REACHABLE, RELEASE},
    images::{PROGRAMS, image},
    load::{kept_alive, without_a_broken_call},
    shell::until,
};

/// Runs one of the image's programs in a pod that mounts the client's Secret, and returns its output.
fn run_in_pod(cluster: &Cluster, command: &str) -> String {
    let pod = json!({"spec": {
        "securityContext": {"runAsNonRoot": true},
        "volumes": [{"name": "tls", "secret": {"secretName": "muster-allocator-client"}}],
        "containers": [{
            "name": "caller", "image": image(), "command": Vec::from_iter(command.split_whitespace()),
            "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
        }],
    }});
    // With the release's label, so that a failed test removes it too.
    cluster.run(&format!(
        "kubectl -n agones-system run caller --image {} --restart OnFailure --overrides '{pod}' \
           --labels app.kubernetes.io/instance=muster >&2
         kubectl -n agones-system wait pod/caller --for jsonpath={{.status.phase}}=Succeeded --timeout 2m >&2
         kubectl -n agones-system logs caller
         kubectl -n agones-system delete pod caller >&2",
        image()
    ))
}

#[test]
fn with_its_defaults_it_allocates_scales_and_leaves_only_its_crds() {
    let cluster = Cluster::take();
    cluster.add_fleet();
    cluster.install("");
    let granted = run_in_pod(
        &cluster,
        &format!(
            "muster allocate --fleet {FLEET} --seats seats=2 --url https://muster-allocator.agones-system.svc \
             --cacert /tls/ca.crt --cert /tls/tls.crt --key /tls/tls.key"
        ),
    );
    assert!(granted.contains(FLEET), "{granted}");
    assert_eq!(cluster.seats_taken(), 2);

    let pod = &cluster.allocator_pods()[0];
    for program in PROGRAMS {
        let version =
            cluster.run(&format!("kubectl -n agones-system exec {pod} -- {program} --version"));
        assert!(version.starts_with(program), "{version}");
    }

    let policy = json!({"type": "Buffer", "buffer": {"bufferSize": 2, "maxReplicas": 5}});
    cluster.create(&json!({
        "apiVersion": "autoscaling.muster.dev/v1", "kind": "FleetScaler", "metadata": {"name": FLEET},
        "spec": {"fleetName": FLEET, "policy": policy},
    }));
    until("two servers beside the one in use", || {
        cluster.get(&format!("fleet -n default {FLEET}"))["spec"]["replicas"] == 3
    });
    for pod in cluster.list(&format!("pods {RELEASE}")) {
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0, "{pod}");
    }

    cluster.run("helm uninstall muster -n agones-system --wait");
    let kinds = "all,secrets,configmaps,serviceaccounts,poddisruptionbudgets,roles,rolebindings,clusterroles,clusterrolebindings";
    until("the release's objects to go", || cluster.list(&format!("{kinds} {RELEASE}")).is_empty());
    assert_eq!(cluster.list(&format!("crd {MUSTERS_CRDS}")).len(), 2);
    assert_eq!((cluster.list("fleetscalers -n default").len(), cluster.seats_taken()), (1, 2));
}

#[test]
fn with_namespaces_it_keeps_to_them_and_a_restart_breaks_no_call() {
    let cluster = Cluster::take();
    cluster.add_fleet();
    cluster.install(&format!(
        "namespaces={{default}},rules.watchNodes=false,redis.mode=none,{REACHABLE}"
    ));
    let caller = cluster.caller();
    assert!(cluster.list(&format!("clusterroles,clusterrolebindings {RELEASE}")).is_empty());
    let refusal = caller.rest().ask(&seat("kube-public"), None).unwrap_err().to_string();
    assert!(refusal.starts_with("400") && refusal.contains("kube-public"), "{refusal}");

    cluster.run("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=client -keyout other.key -out other.crt");
    let [certificate, key] =
        ["crt", "key"].map(|kind| cluster.run(&format!("cat other.{kind}")).into());
    let stranger =
        Credentials { certificate, key, ..cluster.credentials("muster-allocator-client") };
    assert!(Caller::new(cluster.address(), &stranger).take_seat(None).is_err());

    without_a_broken_call(&cluster, kept_alive(&caller), || {
        cluster
            .replace_pods("kubectl -n agones-system rollout restart deployment muster-allocator");
    });
}

#[test]
fn with_redis_replicas_share_keys_and_an_upgrade_breaks_no_call() {
    let cluster = Cluster::take();
    cluster.add_fleet();
    cluster.install(&format!("redis.mode=bundled,{REACHABLE}"));
    let caller = cluster.caller();
    let by_replica = |metric: &str| {
        Vec::from_iter(cluster.allocator_pods().iter().map(|pod| {
            let path = format!("/api/v1/namespaces/agones-system/pods/{pod}:8080/proxy/metrics");
            let metrics = cluster.run(&format!("kubectl get --raw {path}"));
            metrics.lines().any(|line| line.starts_with(metric) && !line.ends_with(" 0"))
        }))
    };
    let on_every_replica = |metric: &str| !by_replica(metric).contains(&false);
    until("Redis", || on_every_replica("muster_allocator_redis_up"));
    caller.take_seat(Some("match-1")).unwrap();

    without_a_broken_call(&cluster, kept_alive(&caller), || {
        cluster.replace_pods(
            "helm upgrade muster charts/muster -n agones-system --reuse-values --wait --set allocator.allocationLog=true",
        );
    });

    // The certificates and Redis' password have outlived the pods, and so has the key.
    let taken = cluster.seats_taken();
    until("Redis", || on_every_replica("muster_allocator_redis_up"));
    for _ in 0..10 {
        caller.take_seat(Some("match-1")).unwrap();
    }
    assert!(by_replica("muster_allocator_key_replays_total").contains(&true));
    assert_eq!(cluster.seats_taken(), taken);
}
