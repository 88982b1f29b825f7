//! How soon `muster local` grants its first server, and how fast it grants simulated ones.

use std::time::Instant;

use muster_tests::*;
use serde_json::{Value, json};

use crate::percentiles;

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

    let local = Local::start(&[fleet("arena", 100_000)], &["--simulate", "--nodes=2000"]).await;
    let flags = "--grpc --fleet=arena --requests=100000 --callers=256 --output=json --url";
    let load =
        muster_tests::run(program("muster-loadtest").args(flags.split(' ')).arg(local.url()))
            .await
            .ok();
    let load: Value = serde_json::from_str(&load).unwrap();
    json!({"start_to_first_grant": percentiles(starts), "simulated": load, "peak_mib": local.process.peak_mib()})
}
