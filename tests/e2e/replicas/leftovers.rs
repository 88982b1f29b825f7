//! What becomes of a grant in another cluster, when that cluster fell silent during the call.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use muster_tests::*;
use rustix::process::Signal;
use serde_json::json;

use super::replicas;

const KEY: [(&str, &str); 1] = [("idempotency-key", "lost")];

/// Requests go to `far` first, which runs muster and has two servers, and then to `home`.
struct Clusters {
    home: Space,
    far: Space,
    peer: Service,
    peer_relay: Relay,
}

impl Clusters {
    async fn start(servers_at_home: usize) -> Self {
        let (home, far) = (Space::new().await, Space::new().await);
        home.add_servers(servers_at_home, json!({})).await;
        far.add_servers(2, json!({})).await;
        let (ca, peer_relay) = (Certificate::ca("peers"), Relay::start(&far.cluster).await);
        let folder = far.cluster.scratch();
        ca.save(&folder);
        let mut command = Service::command("muster-allocator", &far, &peer_relay.kubeconfig);
        command.current_dir(folder).args(["--tls-dir=.", "--disable-mtls"]);
        let peer = Service::start(&mut command, &far.name).await;
        home.create("/api/v1/namespaces/*/secrets", peer_secret(&ca, "")).await;
        let server_ca = BASE64_STANDARD.encode(&ca.root);
        let trust = json!({"spec": {"connectionInfo": {"serverCa": server_ca}}});
        home.create(POLICIES, merged(cluster_policy("far", 1, &far.name, Some(peer.port)), trust))
            .await;
        home.create(POLICIES, cluster_policy("home", 2, &home.name, None)).await;
        Self { home, far, peer, peer_relay }
    }

    /// The answer to a request during whose write the peer stops. The write lands all the same.
    async fn stop_peer_during(&self, allocator: &Service, headers: &[(&str, &str)]) -> Reply {
        until_connected(allocator).await;
        let writes = self.peer_relay.count("PATCH", "gameservers");
        self.peer_relay.next_writes([Fault::Delay(Duration::from_secs(1))]);
        let caller = allocator.send(anywhere(), headers);
        let has_written = async || self.peer_relay.count("PATCH", "gameservers") > writes;
        until("the peer's write", has_written).await;
        self.peer.process.signal(Signal::STOP);
        let reply = caller.await.unwrap();
        until("the stranded grant", async || self.far.servers_in("Allocated").await.len() == 1)
            .await;
        reply
    }
}

async fn until_connected(allocator: &Service) {
    allocator.until_metric("muster_allocator_cluster_up", 2.0).await;
}

async fn until_recovered(allocator: &Service) {
    allocator.until_metric("muster_allocator_cluster_recovered_total", 1.0).await;
}

#[tokio::test]
async fn it_stays_under_a_callers_key_until_that_is_released() {
    let (clusters, redis) = (Clusters::start(1).await, Redis::start().await);
    let [(_first, allocator), (_second, other)] = replicas(&clusters.home, Some(&redis)).await;
    until_connected(&allocator).await;
    allocator.release(anywhere(), "other").await.expect(404, "never granted");
    assert_eq!(clusters.stop_peer_during(&allocator, &KEY).await.body["source"], "local");
    until("the log", async || allocator.process.log().contains(r#""key":"lost""#)).await;
    assert_eq!(allocator.metric("muster_allocator_cluster_possibly_stranded_total").await, 1.0);
    clusters.peer.process.signal(Signal::CONT);
    until_connected(&other).await;
    assert_eq!(other.allocate_with(anywhere(), &KEY).await.body["source"], "local");
    assert_eq!(other.look_up(anywhere(), &KEY).await.unwrap().headers["muster-cluster"], "home");

    redis.call(&["FLUSHALL"]).await;
    let [(_third, newcomer)] = replicas(&clusters.home, Some(&redis)).await;
    until_connected(&newcomer).await;
    newcomer.allocate_with(anywhere(), &KEY).await.expect(504, "both have a server");
    newcomer.look_up(anywhere(), &KEY).await.unwrap().expect(504, "both have a server");
    assert_eq!(clusters.far.servers_in("Allocated").await, ["g000"]);
    assert_eq!(
        clusters.peer.series("muster_allocator_releases_total", "unknown_key").await,
        Some(1.0)
    );
    assert_eq!(newcomer.release(anywhere(), "lost").await.status, 200);
    for space in [&clusters.home, &clusters.far] {
        assert_eq!(space.servers_in("Shutdown").await, ["g000"]);
    }
}

#[tokio::test]
async fn it_is_released_without_redis_if_the_caller_had_no_key() {
    let clusters = Clusters::start(1).await;
    let [(_relay, allocator)] = replicas(&clusters.home, None).await;
    assert_eq!(clusters.stop_peer_during(&allocator, &[]).await.body["source"], "local");
    clusters.peer.process.signal(Signal::CONT);
    until_recovered(&allocator).await;
    assert_eq!(clusters.far.servers_in("Shutdown").await, ["g000"]);
}

#[tokio::test]
async fn a_retry_collects_it_if_no_other_cluster_served_the_key() {
    let (clusters, redis) = (Clusters::start(0).await, Redis::start().await);
    let [(_first, allocator), (_second, other)] = replicas(&clusters.home, Some(&redis)).await;
    clusters.stop_peer_during(&allocator, &KEY).await.expect(504, "may or may not");
    clusters.peer.process.signal(Signal::CONT);
    until_connected(&other).await;
    assert_eq!(other.allocate_with(anywhere(), &KEY).await.server(), "g000");
}
