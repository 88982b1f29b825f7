//! Reaching Redis, and a Redis that is gone or cannot do the work.

use muster_tests::*;
use rustix::process::Signal;
use serde_json::json;

use super::{crowd, replicas};
use crate::allocator::assert_granted_once;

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
async fn without_channel_rights_redis_is_down_for_both_services() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.add_servers(1, json!({})).await;
    redis.call(&["acl", "setuser", "default", "resetchannels"]).await;
    let allocator = Service::allocator(&space, &[&redis.flag()]).await;
    let autoscaler =
        Service::autoscaler(&space, &space.cluster.kubeconfig(), &[&redis.flag()]).await;
    stays_down(&allocator).await;

    assert_eq!(autoscaler.series("muster_autoscaler_redis_up", "").await, Some(0.0));

    redis.call(&["acl", "setuser", "default", "allchannels"]).await;
    allocator.until_metric(UP, 1.0).await;
    autoscaler.until_metric("muster_autoscaler_redis_up", 1.0).await;
}

#[tokio::test]
async fn allocation_goes_on_while_redis_is_slow_or_gone() {
    let (space, mut redis) = (Space::new().await, Redis::start().await);
    space.add_servers(48, json!({})).await;
    let replicas = replicas::<3>(&space, Some(&redis)).await;
    redis.process.signal(Signal::STOP);
    let mut granted = crowd(&replicas, &whole(), 4, 2).await;
    replicas[0].1.until_metric(UP, 0.0).await;
    redis.process.kill();
    granted.extend(crowd(&replicas, &whole(), 4, 2).await);
    assert_granted_once(granted.iter().map(String::as_str), &space.servers_in("Allocated").await);
    let _redis = Redis::start_on(redis.port, &[]).await;
    replicas[0].1.until_metric(UP, 1.0).await;
}

#[tokio::test]
async fn redis_is_reached_over_tls_and_its_password_is_never_logged() {
    let (space, port) = (Space::new().await, free_port().to_string());
    let folder = space.cluster.scratch();
    Certificate::server(&Certificate::ca("redis")).save(&folder);
    let tls = [
        "--tls-port",
        &port,
        "--tls-cert-file",
        "tls.crt",
        "--tls-key-file",
        "tls.key",
        "--tls-auth-clients",
        "no",
    ];
    let _redis =
        Redis::start_on(free_port(), &[&["--dir", folder.to_str().unwrap()], &tls[..]].concat())
            .await;
    let (url, ca) = (
        format!("--redis-url=rediss://localhost:{port}"),
        format!("--redis-ca-file={}/ca.crt", folder.display()),
    );
    let allocator = Service::allocator(&space, &[&url, &ca, "--redis-password=p@ss/word"]).await;
    allocator.until_metric("muster_allocator_redis_up", 1.0).await;

    let refused = Service::allocator(&space, &[&url.replace("//", "//:hunter2@"), &ca]).await;
    assert_has(refused.process.log(), "cannot reach Redis");
    assert!(!refused.process.log().contains("hunter2"));
}
