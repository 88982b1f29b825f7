//! The live page with 10,000 servers: how soon it shows them, how smoothly it scrolls, and what
//! having it open costs the allocator.

use std::time::Instant;

use muster_tests::*;
use serde_json::{Value, json};

use crate::{local::load, millis};

const SERVER_COUNT: u32 = 10_000;
const ROUNDS: usize = 3;
const SEATS: &str = "--workload=seats --requests=90000";

/// Scrolls a little in each frame, and gives the milliseconds between frames.
const SCROLL: &str = "new Promise(done => {
    const times = [];
    const frame = now => {
        times.push(now);
        scrollBy(0, 20);
        if (times.length < 240) requestAnimationFrame(frame);
        else done(times.slice(1).map((time, n) => Math.round(time - times[n])).sort((a, b) => a - b));
    };
    requestAnimationFrame(frame);
})";

pub async fn run() -> Value {
    let browser = Browser::start().await;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        browser.open("about:blank").await;
        let closed = cost(&start().await).await;

        let (local, started) = (start().await, Instant::now());
        browser.open(&local.page()).await;
        browser.until("document.querySelector('#fleets a')").await;
        let overview = started.elapsed();
        browser.evaluate("document.querySelector('#fleets a').click()").await;
        browser.until("document.querySelector('#nodes .tile')").await;
        let servers = started.elapsed() - overview;
        let frames = browser.evaluate(SCROLL).await;
        rounds.push(json!({
            "overview_ms": millis(overview),
            "servers_ms": millis(servers),
            "frame_p50_ms": frames[119],
            "frame_p99_ms": frames[236],
            "closed": closed,
            "open": cost(&local).await,
        }));
    }
    json!(rounds)
}

async fn start() -> Local {
    let local = Local::start(&[fleet("arena", SERVER_COUNT)], &["--simulate", "--nodes=200"]).await;
    local.until_log("muster is running").await;
    local
}

async fn cost(local: &Local) -> Value {
    let before = local.process.processor_seconds();
    let report = load(&local.url(), SEATS).await;
    let seconds = local.process.processor_seconds() - before;
    let each = seconds / report["requests"].as_f64().unwrap();
    json!({"per_second": report["per_second"], "processor_us_each": (each * 1e7).round() / 10.0})
}
