//! How long a search takes, and what a busy browser costs a matchmaker.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use muster_tests::*;
use serde_json::{Value, json};

use crate::percentiles;

const PLAYERS: usize = 2000;

pub async fn run() -> Value {
    json!({"10000": in_a_fleet_of(10_000).await, "100000": in_a_fleet_of(100_000).await, "beside_grants": beside_grants().await})
}

fn having(player: usize) -> Value {
    json!({"selectors": [{"gameServerState": "Allocated", "lists": {"players": {"containsValue": format!("p{player}")}}}]})
}

/// Until the last byte, which is not parsed.
async fn timed(request: reqwest::RequestBuilder) -> Duration {
    let sent = Instant::now();
    request.send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
    sent.elapsed()
}

async fn each(count: usize, request: impl Fn(usize) -> reqwest::RequestBuilder) -> Value {
    percentiles(stream::iter(0..count).then(|n| timed(request(n))).collect().await)
}

async fn in_a_fleet_of(size: u32) -> Value {
    let lists = json!({"spec": {"template": {"spec": {"lists": {"players": {"capacity": 16}}}}}});
    let nodes = format!("--nodes={}", size / 50);
    let local = Local::start(&[merged(fleet("arena", size), lists)], &["--simulate", &nodes]).await;
    local.until_log("muster is running").await;
    each(PLAYERS, |n| {
        local.request(json!({"lists": {"players": {"addValues": [format!("p{n}")]}}}), &[])
    })
    .await;
    let (began, mut token, mut servers) = (Instant::now(), String::new(), 0);
    while servers == 0 || !token.is_empty() {
        let page = local.search(&format!("limit=1000&pageToken={token}"), whole(), &[]).await;
        servers += page.found("state").len();
        token = page.body["nextPageToken"].as_str().unwrap().into();
    }
    assert_eq!(servers + PLAYERS, size as usize);
    json!({
        "all_pages_ms": crate::millis(began.elapsed()),
        "page_of_100": each(2000, |_| local.request_to("/search", whole(), &[])).await,
        "a_player": each(PLAYERS, |n| local.request_to("/search", having(n), &[])).await,
    })
}

/// On a real API server: one caller's grants, in turns without and with 1,000 searches a second.
async fn beside_grants() -> Value {
    let space = Space::new().await;
    space.add_servers(3000, json!({})).await;
    let allocator = Service::allocator(&space, &[]).await;
    let mut times = [Vec::new(), Vec::new(), Vec::new()];
    for (kind, limit) in [0, 1, 100].into_iter().enumerate().cycle().take(15) {
        let search = allocator.request_to(&format!("/search?limit={limit}"), whole(), &[]);
        let browser = tokio::spawn(async move {
            let mut beat = tokio::time::interval(Duration::from_millis(1));
            for _ in (0..5000).filter(|_| limit > 0) {
                beat.tick().await;
                tokio::spawn(timed(search.try_clone().unwrap()));
            }
        });
        for _ in 0..150 {
            times[kind].push(timed(allocator.request(whole(), &[])).await);
        }
        browser.abort();
        sleep_ms(200).await;
    }
    let [alone, small, large] = times.map(percentiles);
    json!({"alone": alone, "with_pages_of_1": small, "with_pages_of_100": large})
}
