//! A Redis that answers, and cannot do the work.

use muster_tests::*;
use serde_json::json;

const UP: &str = "muster_allocator_redis_up";

/// Several probes come and go meanwhile.
async fn stays_down(allocator: &Service) {
    allocator.until_metric(UP, 0.0).await;
    for _ in 0..30 {
        assert_eq!(allocator.metric(UP).await, 0.0);
        sleep_ms(50).await;
    }
    assert_eq!(allocator.allocate(whole()).await.status, 200);
}

#[tokio::test]
async fn a_redis_that_is_read_only_or_full_is_down_until_it_is_mended() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.add_servers(2, json!({})).await;
    let allocator = Service::allocator(&space, &[&redis.flag()]).await;
    let nobody = free_port().to_string();
    for (spoil, mend, why) in [
        (&["replicaof", "127.0.0.1", &nobody][..], &["replicaof", "no", "one"][..], "read only"),
        (&["config", "set", "maxmemory", "1"], &["config", "set", "maxmemory", "0"], "maxmemory"),
    ] {
        allocator.until_metric(UP, 1.0).await;
        redis.call(spoil).await;
        stays_down(&allocator).await;
        assert_has(allocator.process.log(), why);
        redis.call(mend).await;
    }
    allocator.until_metric(UP, 1.0).await;
}

#[tokio::test]
async fn a_redis_in_cluster_mode_is_down() {
    let space = Space::new().await;
    space.add_servers(1, json!({})).await;
    let (folder, bus) = (space.cluster.scratch(), free_port().to_string());
    let settings =
        ["--cluster-enabled", "yes", "--cluster-port", &bus, "--dir", folder.to_str().unwrap()];
    let redis = Redis::start_on(free_port(), &settings).await;
    redis.call(&["cluster", "addslotsrange", "0", "16383"]).await;
    until("the cluster", async || redis.call(&["cluster", "info"]).await.contains("state:ok"))
        .await;
    stays_down(&Service::allocator(&space, &[&redis.flag()]).await).await;
}

#[tokio::test]
async fn without_channel_rights_redis_is_down_for_both_services_and_claims_go_on() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.add_servers(1, json!({})).await;
    redis.call(&["acl", "setuser", "default", "resetchannels"]).await;
    let allocator = Service::allocator(&space, &[&redis.flag()]).await;
    let autoscaler =
        Service::autoscaler(&space, &space.cluster.kubeconfig(), &[&redis.flag()]).await;
    stays_down(&allocator).await;
    let uid = space.get(SERVERS, "g000").await["metadata"]["uid"].as_str().unwrap().to_owned();
    assert_has(redis.call(&["keys", "muster:v1:claim:*"]).await, &uid);
    assert_eq!(autoscaler.series("muster_autoscaler_redis_up", "").await, Some(0.0));

    redis.call(&["acl", "setuser", "default", "allchannels"]).await;
    allocator.until_metric(UP, 1.0).await;
    autoscaler.until_metric("muster_autoscaler_redis_up", 1.0).await;
}
