//! What a router adds to the round trips to three regions, at 20, 80 and 150 ms.

use std::time::{Duration, Instant};

use muster_tests::*;
use serde_json::{Value, json};

use crate::percentiles;

const REQUESTS: usize = 40;

pub async fn run() -> Value {
    let home = Cluster::start(&[]).await.space().await;
    let (regions, redis) = (Regions::start(home, [20, 80, 150], &[]).await, Redis::start().await);
    let (router, without_redis) = (regions.router(Some(&redis)).await, regions.router(None).await);
    let time = async |allocator: &Service,
                      body: &Value,
                      headers: &[(&str, &str)],
                      prefix: Option<&str>| {
        let mut times = Vec::new();
        for n in 0..=REQUESTS {
            let key = prefix.map(|prefix| format!("{prefix}-{n}"));
            let headers =
                [headers, key.as_deref().map(|key| ("idempotency-key", key)).as_slice()].concat();
            let started = Instant::now();
            allocator.allocate_with(body.clone(), &headers).await.server();
            // The first learns which clusters are full.
            times.extend((n > 0).then(|| started.elapsed()));
        }
        percentiles(times)
    };
    let arena = merged(anywhere(), whole());
    regions.ap.space.add_servers(REQUESTS + 1, json!({})).await;
    sleep_ms(1000).await;
    let passing = time(&router, &arena, &[PINGS], Some("far")).await;

    regions.eu.space.add_servers(4 * (REQUESTS + 1), json!({})).await;
    let mut alone = Service::allocator(&regions.eu.space, &[]).await;
    alone.port = delayed(alone.port, Duration::from_millis(10)).await;
    sleep_ms(1000).await;
    json!({
        "nearest_with_no_router": time(&alone, &whole(), &[], None).await,
        "nearest": time(&router, &arena, &[PINGS], None).await,
        "nearest_with_a_key": time(&router, &arena, &[PINGS], Some("a")).await,
        "keyed_with_no_redis": time(&without_redis, &arena, &[PINGS], Some("b")).await,
        "passing_two_full_regions": passing,
    })
}
