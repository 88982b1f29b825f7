//! Callers that each send their next request as soon as the last is answered.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use muster_tests::{Reply, merged};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::percentiles;

/// A slow contender gets through fewer requests.
const LONGEST_RUN: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Run {
    /// A server's name for each request that got one.
    pub granted: Vec<String>,
    pub processor_seconds: f64,
    latencies: Vec<Duration>,
    elapsed: Duration,
}

pub async fn drive(callers: usize, most: usize, request: impl Fn(usize) -> RequestBuilder) -> Run {
    let started = Instant::now();
    send(callers, (0..most).take_while(|_| started.elapsed() < LONGEST_RUN).map(request)).await
}

pub async fn drive_all(
    callers: usize,
    count: usize,
    request: impl Fn(usize) -> RequestBuilder,
) -> Run {
    send(callers, (0..count).map(request)).await
}

async fn send(callers: usize, requests: impl Iterator<Item = RequestBuilder>) -> Run {
    let timed = async |request| {
        let sent = Instant::now();
        (Reply::of(request).await.body, sent.elapsed())
    };
    let (started, mut run) = (Instant::now(), Run::default());
    let mut replies = stream::iter(requests).map(timed).buffer_unordered(callers);
    while let Some((body, latency)) = replies.next().await {
        let name = match body["kind"].as_str() {
            Some("GameServer") => &body["metadata"]["name"],
            Some(_) => &body["status"]["gameServerName"],
            None => &body["gameServerName"],
        };
        run.granted.extend(name.as_str().filter(|name| !name.is_empty()).map(str::to_owned));
        run.latencies.push(latency);
    }
    Run { elapsed: started.elapsed(), ..run }
}

impl Run {
    pub fn figures(&self) -> Value {
        let (seconds, requests) = (self.elapsed.as_secs_f64(), self.latencies.len() as f64);
        json!({
            "p50_ms": percentiles(self.latencies.clone())["p50_ms"],
            "requests_per_second": (requests / seconds).round(),
            "granted_per_second": (self.granted.len() as f64 / seconds).round(),
            "not_granted": self.latencies.len() - self.granted.len(),
            "processor_us_each": (self.processor_seconds / requests * 1e6).round(),
        })
    }

    pub fn beside(&self, floor: &Self) -> Value {
        let floor = floor.figures();
        let more = json!({"floor_p50_ms": floor["p50_ms"], "floor_per_second": floor["granted_per_second"]});
        merged(self.figures(), more)
    }
}
