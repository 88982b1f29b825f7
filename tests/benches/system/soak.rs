//! Keyed matches on three replicas, whose leader is killed again and again. `SOAK_MINUTES` shortens it.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use muster_tests::*;
use serde_json::{Value, json};
use tokio::time::{interval, sleep};

const PER_SECOND: u32 = 60;
const MATCH_LASTS: Duration = Duration::from_secs(5);
const MINUTES_A_LEADER: u32 = 5;

pub async fn run() -> Value {
    let minutes: u32 = std::env::var("SOAK_MINUTES").map_or(60, |text| text.parse().unwrap());
    let space = Cluster::start(&[]).await.space().await;
    space.add_servers(999, json!({})).await;
    let mut replicas = Vec::new();
    for _ in 0..3 {
        replicas.push(Service::allocator(&space, &[]).await);
    }
    let (ports, client) =
        (RefCell::new(Vec::from_iter(replicas.iter().map(|one| one.port))), http(None));
    let body = merged(whole(), json!({"namespace": space.name}));
    let ask = async |key: u32| loop {
        let port = ports.borrow()[fastrand::usize(..3)];
        let request = client.post(format!("http://127.0.0.1:{port}/gameserverallocation"));
        let reply = Reply::of(request.header("idempotency-key", key).json(&body)).await;
        if reply.status == 200 {
            return reply.server().to_owned();
        }
        sleep_ms(50).await;
    };
    let play = async |key: u32| {
        let asked = Instant::now();
        let server = ask(key).await;
        let took = asked.elapsed();
        sleep(MATCH_LASTS).await;
        let is_same = ask(key).await == server;
        space.set_state(&server, "Ready").await;
        (took, is_same)
    };
    let arrivals =
        stream::unfold(interval(Duration::from_secs(1) / PER_SECOND), async |mut ticks| {
            Some((ticks.tick().await, ticks))
        });
    let keys = arrivals.zip(stream::iter(0..minutes * 60 * PER_SECOND)).map(|(_, key)| key);
    let matches = keys.map(play).buffer_unordered(900).collect::<Vec<_>>();
    let killer = async {
        let mut peaks = Vec::new();
        for minute in 1..minutes {
            sleep(Duration::from_secs(60)).await;
            peaks.push(replicas.iter().map(|one| one.process.peak_mib()).max());
            for (n, replica) in
                replicas.iter_mut().enumerate().filter(|_| minute % MINUTES_A_LEADER == 0)
            {
                if replica.metric("muster_allocator_leader").await == 1.0 {
                    replica.process.kill();
                    *replica = Service::allocator(&space, &[]).await;
                    ports.borrow_mut()[n] = replica.port;
                    break;
                }
            }
        }
        peaks
    };
    let (matches, peaks) = tokio::join!(matches, killer);
    json!({
        "grants": crate::percentiles(Vec::from_iter(matches.iter().map(|(took, _)| *took))),
        "told_of_a_second_server": matches.iter().filter(|(_, is_same)| !is_same).count(),
        "left_allocated": space.servers_in("Allocated").await.len(),
        "duplicates_shut_down": space.servers_in("Shutdown").await.len(),
        "peak_mib_each_minute": peaks,
    })
}
