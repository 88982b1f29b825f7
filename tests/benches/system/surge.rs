//! The matches that are refused when demand jumps tenfold, on a real API server.
//!
//! A stand-in for Agones' controller keeps the Fleet at its size. From ten Ready servers, matches
//! arrive at 0.5 a second for 10 s, and then at 5 a second for 45 s.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use http::Method;
use muster_tests::*;
use serde_json::{Value, json};

const START_UP: Duration = Duration::from_secs(5);
const MATCH: Duration = Duration::from_secs(30);
const CONTROLLER_PACE_MS: u64 = 200;
const SEED: u64 = 1;

pub async fn run() -> Value {
    let adaptive = merged(adaptive("1%", 500), json!({"adaptive": {"minBufferSize": 10}}));
    json!({
        "buffer_10": play(buffer(10, 500), false, 0).await,
        "adaptive": play(adaptive.clone(), false, 0).await,
        "adaptive_with_redis": play(adaptive.clone(), true, 0).await,
        "adaptive_waiting_15s": play(adaptive, false, 15).await,
    })
}

async fn play(policy: Value, with_redis: bool, wait_seconds: u32) -> Value {
    let (space, redis) = (Space::new().await, Redis::start().await);
    let redis_flag = redis.flag();
    let flags = Vec::from_iter(with_redis.then_some(redis_flag.as_str()));
    let allocator = Service::allocator(&space, &flags).await;
    let _autoscaler = Service::autoscaler(&space, &space.cluster.kubeconfig(), &flags).await;
    space.create(FLEETS, fleet("arena", 10)).await;
    space.create(SCALERS, scaler("arena", policy, json!({"sync": null}))).await;

    let mut controller = Controller::default();
    let prefer = format!("wait={wait_seconds}");
    let request = async |at: Duration| {
        tokio::time::sleep(at).await;
        allocator.allocate_with(whole(), &[("prefer", &prefer)]).await.status
    };
    let matches = async {
        until("ten Ready servers", async || space.servers_in("Ready").await.len() >= 10).await;
        join_all(arrivals().into_iter().map(request)).await
    };
    let statuses = tokio::select! {
        statuses = matches => statuses,
        () = controller.run(&space) => unreachable!(),
    };
    let refused = statuses.iter().filter(|status| **status != 200).count();
    json!({"matches": statuses.len(), "refused": refused, "most_spare": controller.most_spare})
}

fn arrivals() -> Vec<Duration> {
    let (mut rng, mut times) = (fastrand::Rng::with_seed(SEED), Vec::new());
    for (rate, seconds) in [(0.5, 0.0..10.0), (5.0, 10.0..55.0)] {
        let next = |at: &f64| Some(at - rng.f64().ln() / rate).filter(|at| seconds.contains(at));
        times.extend(std::iter::successors(Some(seconds.start), next).skip(1));
    }
    times.into_iter().map(Duration::from_secs_f64).collect()
}

#[derive(Default)]
struct Controller {
    /// When each server was first seen in each state.
    since: HashMap<(String, String), Instant>,
    created: u32,
    most_spare: usize,
}

impl Controller {
    async fn run(&mut self, space: &Space) {
        loop {
            let calls = self.plan(space).await;
            join_all(
                calls
                    .into_iter()
                    .map(async |(method, path, body)| space.call(method, &path, Some(body)).await),
            )
            .await;
            sleep_ms(CONTROLLER_PACE_MS).await;
        }
    }

    async fn plan(&mut self, space: &Space) -> Vec<(Method, String, Value)> {
        let size = space.get(FLEETS, "arena").await["spec"]["replicas"].as_u64().unwrap() as usize;
        let servers = space.list(SERVERS).await;
        let delete = |name: &str| {
            let version = &servers[name]["metadata"]["resourceVersion"];
            let condition = json!({"preconditions": {"resourceVersion": version}});
            (Method::DELETE, format!("{SERVERS}/{name}"), condition)
        };
        let (mut calls, mut spare, mut playing) = (Vec::new(), Vec::new(), 0);
        for (name, server) in &servers {
            let state = server["status"]["state"].as_str().unwrap();
            let since = self.since.entry((name.clone(), state.into())).or_insert_with(Instant::now);
            match state {
                "Allocated" if since.elapsed() >= MATCH => calls.push(delete(name)),
                "Allocated" => playing += 1,
                _ => spare.push(name),
            }
            // It was created a round before it was first seen.
            let age = since.elapsed() + Duration::from_millis(CONTROLLER_PACE_MS);
            if state == "Scheduled" && age >= START_UP {
                let ready = json!({"status": {"state": "Ready"}});
                calls.push((Method::PATCH, format!("{SERVERS}/{name}"), ready));
            }
        }
        self.most_spare = self.most_spare.max(spare.len());
        let live = playing + spare.len();
        calls.extend(spare.iter().rev().take(live.saturating_sub(size)).map(|name| delete(name)));
        for _ in live..size {
            self.created += 1;
            let server =
                game_server(&format!("g{:05}", self.created), json!({"state": "Scheduled"}));
            calls.push((Method::POST, SERVERS.into(), server));
        }
        calls
    }
}
