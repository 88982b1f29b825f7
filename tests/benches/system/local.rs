//! How soon `muster local` grants its first server, and how fast it grants simulated ones.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Instant,
};

use axum::Router;
use muster_tests::*;
use muster_wire::allocation::{
    AllocationRequest, AllocationResponse,
    allocation_service_server::{AllocationService, AllocationServiceServer},
};
use serde_json::{Value, json};
use tonic::{Request, Response, Status};

use crate::percentiles;

const SERVERS: u32 = 100_000;
const ROUNDS: usize = 5;

pub async fn run() -> Value {
    let mut starts = Vec::new();
    for _ in 0..10 {
        let (started, demo) = (Instant::now(), Service::spawn(&mut program("muster"), "default"));
        while demo.allocate(json!({})).await.status != 200 {
            assert!(started.elapsed().as_secs() < 30);
            sleep_ms(2).await;
        }
        starts.push(started.elapsed());
    }
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(round().await);
    }
    json!({"start_to_first_grant": percentiles(starts), "simulated": rounds})
}

/// Takes every server of a new Fleet, and then as many from the floor.
async fn round() -> Value {
    let local = Local::start(&[fleet("arena", SERVERS)], &["--simulate", "--nodes=2000"]).await;
    local.until_log("muster is running").await;
    let all_but_one = format!("--requests={}", SERVERS - 1);
    let muster = load(&local.url(), &all_but_one).await;
    let last = local.allocate(whole()).await;
    let peak_mib = local.process.peak_mib();
    drop(local);

    let floor = Floor { reply: muster_wire::json::read(&last.body).unwrap(), count: 0.into() };
    let service = AllocationServiceServer::new(floor);
    let port = serve(Router::new().fallback_service(service), None);
    let floor = load(&format!("http://127.0.0.1:{port}"), &all_but_one).await;
    json!({
        "per_second": muster["per_second"],
        "floor_per_second": floor["per_second"],
        "max_ms": muster["max_ms"],
        "peak_mib": peak_mib,
    })
}

/// Fails if a request does, or if a server is granted twice.
pub async fn load(url: &str, more_flags: &str) -> Value {
    let flags = format!("--grpc --fleet=arena --callers=256 -ojson --url={url} {more_flags}");
    let report = muster_tests::run(program("muster-loadtest").args(flags.split(' '))).await.ok();
    serde_json::from_str(&report).unwrap()
}

/// A stock gRPC service that allocates nothing: it repeats one of muster's replies under new names.
struct Floor {
    reply: AllocationResponse,
    count: AtomicU32,
}

#[tonic::async_trait]
impl AllocationService for Floor {
    async fn allocate(
        &self,
        _: Request<AllocationRequest>,
    ) -> Result<Response<AllocationResponse>, Status> {
        let game_server_name = format!("arena-{}", self.count.fetch_add(1, Relaxed));
        Ok(Response::new(AllocationResponse { game_server_name, ..self.reply.clone() }))
    }
}
