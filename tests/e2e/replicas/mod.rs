//! Several allocators, Redis and the autoscaler together.

mod chaos;
mod demand;
mod keys;
mod leader;
mod leftovers;
mod matches;
mod one_answer;
mod overflow;
mod redis;
mod regions;
mod release;
mod search;
mod stock;
mod waiting;

use futures_util::future::join_all;
use muster_tests::*;
use serde_json::Value;

const LEADER: &str = "muster_allocator_leader";
const ALONE: &str = "muster_allocator_alone";

/// An allocator that reaches the API server through a relay of its own.
async fn relayed(space: &Space, flags: &[&str]) -> (Relay, Service) {
    let relay = Relay::start(&space.cluster).await;
    let allocator = Service::allocator_via(space, &relay.kubeconfig, flags).await;
    (relay, allocator)
}

/// The first one leads.
async fn replicas<const N: usize>(space: &Space, redis: Option<&Redis>) -> [(Relay, Service); N] {
    let flag = redis.map(Redis::flag);
    let mut replicas = Vec::new();
    for _ in 0..N {
        let (relay, allocator) = relayed(space, flag.as_deref().as_slice()).await;
        allocator.until_metric(ALONE, 0.0).await;
        replicas.push((relay, allocator));
    }
    replicas.try_into().ok().unwrap()
}

/// Each one decides, as replicas do that cannot reach each other.
async fn apart<const N: usize>(space: &Space) -> [(Relay, Service); N] {
    let start = async |n| relayed(space, &[&format!("--lease-name=lease-{n}")]).await;
    join_all((0..N).map(start)).await.try_into().ok().unwrap()
}

/// The servers granted to `callers` callers a replica, who each ask `times` times.
async fn crowd(
    replicas: &[(Relay, Service)],
    body: &Value,
    callers: usize,
    times: usize,
) -> Vec<String> {
    let caller = async |allocator: &Service| {
        let mut granted = Vec::new();
        for _ in 0..times {
            granted.push(allocator.allocate(body.clone()).await.server().to_owned());
        }
        granted
    };
    join_all(
        replicas
            .iter()
            .cycle()
            .take(callers * replicas.len())
            .map(|(_, allocator)| caller(allocator)),
    )
    .await
    .concat()
}
