//! From a spike to the Fleet's write, with 500 Fleets and 10,000 servers.

use std::{pin::pin, time::Instant};

use futures_util::{StreamExt, future::join_all};
use http::Method;
use muster_tests::*;
use serde_json::{Value, json};

use crate::percentiles;

const FLEET_COUNT: usize = 500;
const SERVERS_EACH: usize = 20;

pub async fn run() -> Value {
    let space = Cluster::start(&[]).await.space().await;
    space.install_crd_of("muster-autoscaler").await;
    let names: Vec<_> = (0..FLEET_COUNT).map(|n| format!("f{n}")).collect();
    let server = |fleet, n| {
        merged(
            game_server(&format!("{fleet}-{n}"), seats(10)),
            json!({"metadata": {"labels": {"agones.dev/fleet": fleet}}}),
        )
    };
    space.create_all(FLEETS, names.iter().map(|name| fleet(name, SERVERS_EACH as u32))).await;
    space
        .create_all(
            SERVERS,
            names.iter().flat_map(|fleet| (0..SERVERS_EACH).map(move |n| server(fleet, n))),
        )
        .await;
    space
        .create_all(
            SCALERS,
            names.iter().map(|name| scaler(name, buffer(SERVERS_EACH, 100), json!({}))),
        )
        .await;
    let autoscaler = Service::start(
        &mut Service::command("muster-autoscaler", &space, &space.cluster.kubeconfig()),
        &space.name,
    )
    .await;
    until("every status", async || {
        sleep_ms(2000).await;
        space.list(SCALERS).await.values().all(|scaler| scaler["status"]["ableToScale"] == true)
    })
    .await;

    let version = space.must(Method::GET, &format!("{FLEETS}?limit=1"), None).await["metadata"]["resourceVersion"].take();
    let mut fleets = pin!(space.watch(FLEETS, &version).await);
    let mut spike = async |fleet: &str, servers: usize| {
        let (started, mut writes) = (Instant::now(), 1);
        join_all(
            (0..servers).map(async |n| space.set_state(&format!("{fleet}-{n}"), "Allocated").await),
        )
        .await;
        let floor = started.elapsed();
        while fleets.next().await.unwrap()["spec"]["replicas"] != SERVERS_EACH + servers {
            writes += 1;
        }
        let reaction = started.elapsed();
        sleep_ms(100).await;
        (floor, reaction, writes)
    };
    let (mut floors, mut reactions, mut burst_writes) = (Vec::new(), Vec::new(), Vec::new());
    for fleet in &names[..200] {
        let (floor, reaction, _) = spike(fleet, 1).await;
        floors.push(floor);
        reactions.push(reaction);
    }
    for fleet in &names[200..210] {
        burst_writes.push(spike(fleet, SERVERS_EACH).await.2);
    }
    json!({
        "one_write": percentiles(floors),
        "spike_to_fleet_write": percentiles(reactions),
        "fleet_writes_for_20_allocations": burst_writes,
        "peak_mib": autoscaler.process.peak_mib(),
    })
}
