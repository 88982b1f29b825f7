//! What a silent first cluster adds to requests that a second one serves.

use std::time::{Duration, Instant};

use muster_tests::*;
use serde_json::{Value, json};

use crate::{millis, percentiles};

pub async fn run() -> Value {
    let (space, ca) = (Cluster::start(&[]).await.space().await, Certificate::ca("peers"));
    let (first, second) = (Peer::start(&ca).await, Peer::start(&ca).await);
    space.create("/api/v1/namespaces/*/secrets", peer_secret(&ca, &ca.root)).await;
    space.create(POLICIES, cluster_policy("first", 1, "far", Some(first.port))).await;
    space.create(POLICIES, cluster_policy("second", 2, "far", Some(second.port))).await;
    let allocator = Service::allocator(&space, &[]).await;
    allocator.until_metric("muster_allocator_cluster_up", 2.0).await;

    // All that a request takes beyond the peer's own 500 ms.
    let ten = async || {
        let mut added: Vec<Duration> = Vec::new();
        for _ in 0..10 {
            let started = Instant::now();
            allocator.allocate_with(anywhere(), &[("grpc-timeout", "5S")]).await.server();
            added.push(started.elapsed() - *second.delay.lock());
        }
        added
    };
    let healthy = ten().await;
    first.silence(true);
    let mut silent = ten().await;
    json!({"added_when_healthy": percentiles(healthy), "added_to_first_ms": millis(silent.remove(0)), "added_to_the_rest": percentiles(silent)})
}
