//! A crowd of muster's own writes, before an API server that serves 50 a second.

use muster_tests::*;
use serde_json::json;

const CROWD: usize = 600;

async fn queued() -> (Space, Relay) {
    let space = Cluster::start(&[]).await.space().await;
    let relay = Relay::start(&space.cluster).await;
    relay.queue_writes(50);
    (space, relay)
}

#[tokio::test]
async fn grants_go_ahead_of_the_statuses_of_rules() {
    let (space, relay) = queued().await;
    space.install_crd_of("muster-allocator").await;
    space.add_servers(10, json!({})).await;
    space.create_all(RULES, (0..CROWD).map(|n| rule(&format!("f{n}"), json!({})))).await;
    let allocator = Service::allocator_via(&space, &relay.kubeconfig, &[]).await;
    until("the first statuses", async || relay.count("PATCH", "/status") > 10).await;
    for _ in 0..10 {
        allocator.allocate(whole()).await.server();
    }
    assert!(relay.count("PATCH", "/status") < CROWD);
}

#[tokio::test]
async fn growth_and_the_lease_go_ahead_of_statuses_and_of_smaller_sizes() {
    let (space, relay) = queued().await;
    space.install_crd_of("muster-autoscaler").await;
    let names = || (0..CROWD).map(|n| format!("f{n}"));
    space.create_all(FLEETS, names().map(|name| fleet(&name, 2))).await;
    space.create_all(SCALERS, names().map(|name| scaler(&name, buffer(1, 9), json!({})))).await;
    let autoscaler = Service::autoscaler(&space, &relay.kubeconfig, &[]).await;
    until("the first sizes", async || relay.count("PATCH", "/scale") > 10).await;
    space.patch(SCALERS, "f7", json!({"spec": {"policy": buffer(5, 9)}})).await;
    until("growth", async || space.get(FLEETS, "f7").await["spec"]["replicas"] == 5).await;
    assert!(relay.count("PATCH", "/scale") < CROWD && relay.count("PATCH", "/status") < CROWD);
    assert!(!autoscaler.process.log().contains("lost the Lease"));
}
