//! The autoscaler on a real API server, under a role that cannot write GameServers.

mod adaptive;
mod admission;
mod controller;
mod leading;
mod review;
mod webhooks;

use muster_tests::*;
use serde_json::{Value, json};

/// A namespace with the Fleet `arena` at size 0, and an autoscaler for it.
async fn scaling() -> (Space, Service) {
    scaling_after(async |_| {}).await
}

/// Each kind has a watch of its own, so only what `prepare` makes is sure to have been seen before
/// a later object of another kind.
async fn scaling_after(prepare: impl AsyncFnOnce(&Space)) -> (Space, Service) {
    let space = Space::new().await;
    space.create(FLEETS, fleet("arena", 0)).await;
    prepare(&space).await;
    let rule = |groups: &[&str], resources: &[&str], verbs: &[&str]| json!({"apiGroups": groups, "resources": resources, "verbs": verbs});
    let groups = &["agones.dev", "autoscaling.agones.dev", "autoscaling.muster.dev"];
    let rules = [
        rule(
            groups,
            &["gameservers", "fleets", "fleetautoscalers", "fleetscalers"],
            &["list", "watch"],
        ),
        rule(groups, &["fleets/scale", "fleetscalers/status"], &["patch"]),
        rule(&["coordination.k8s.io"], &["leases"], &["get", "create", "update"]),
        rule(&[""], &["events"], &["create"]),
    ];
    let (named, rbac) = (
        json!({"metadata": {"name": "scaler"}}),
        "/apis/rbac.authorization.k8s.io/v1/namespaces/*",
    );
    let subject = json!({"kind": "ServiceAccount", "name": "scaler", "namespace": space.name});
    let binding = json!({"roleRef": {"kind": "Role", "name": "scaler"}, "subjects": [subject]});
    space.create("/api/v1/namespaces/*/serviceaccounts", named.clone()).await;
    space.create(&format!("{rbac}/roles"), merged(named.clone(), json!({"rules": rules}))).await;
    space.create(&format!("{rbac}/rolebindings"), merged(named, binding)).await;
    let autoscaler = Service::autoscaler(&space, &space.kubeconfig_of("scaler").await, &[]).await;
    (space, autoscaler)
}

pub async fn size(space: &Space, fleet: &str) -> u64 {
    space.get(FLEETS, fleet).await["spec"]["replicas"].as_u64().unwrap()
}

pub async fn until_size(space: &Space, fleet: &str, wanted: u64) {
    until(&format!("{fleet} to have size {wanted}"), async || size(space, fleet).await == wanted)
        .await;
}

/// Waits until the autoscaler has seen every change to a server so far, and a whole sync of a second
/// has passed since. Another Fleet shows that, since it shrinks only at a sync.
pub async fn until_synced(space: &Space) {
    space.create(FLEETS, fleet("clock", 0)).await;
    space.create(SCALERS, scaler("clock", buffer(1, 9), json!({}))).await;
    let labels = json!({"metadata": {"labels": {"agones.dev/fleet": "clock"}}});
    let server = merged(game_server("tick", json!({"state": "Allocated"})), labels);
    for _ in 0..3 {
        space.create(SERVERS, server.clone()).await;
        until_size(space, "clock", 2).await;
        space.delete(SERVERS, "tick").await;
        until_size(space, "clock", 1).await;
    }
}

/// How often a Fleet's size has been written.
async fn resizes(space: &Space, fleet: &str) -> u64 {
    space.get(FLEETS, fleet).await["metadata"]["generation"].as_u64().unwrap() - 1
}

/// A scaler's status, once its reason contains `part`.
pub async fn until_reason(space: &Space, scaler: &str, part: &str) -> Value {
    eventually(&format!("{scaler} to say {part:?}"), async || {
        let status = space.get(SCALERS, scaler).await["status"].take();
        status["reason"].as_str()?.contains(part).then_some(status)
    })
    .await
}

async fn until_event(space: &Space, part: &str) {
    until(part, async || space.events().await.iter().any(|event| event.contains(part))).await;
}

fn every(seconds: u32) -> Value {
    json!({"sync": {"fixedInterval": {"seconds": seconds}}})
}
