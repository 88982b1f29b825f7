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

/// Waits until it has evaluated a scaler this many more times.
pub async fn until_decided(autoscaler: &Service, times: u8) {
    let decisions = async || autoscaler.metric("muster_autoscaler_decisions_total").await;
    let enough = decisions().await + f64::from(times);
    until("more decisions", async || decisions().await >= enough).await;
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
