//! Sends the requests, from a fixed number of callers or at a fixed rate.

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use clap::Args;
use hdrhistogram::Histogram;
use indicatif::ProgressBar;
use muster_client::{Client, Target};
use muster_model::duration;
use muster_wire::allocation::AllocationRequest;
use parking_lot::Mutex;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::{audit::Taken, workload::Workload};

#[derive(Args, Clone)]
pub struct Pace {
    /// Stop after this many requests
    #[arg(long, default_value_t = 1000)]
    requests: u64,

    /// Or after this long
    #[arg(long, default_value = "5m", value_parser = duration::parse)]
    duration: Duration,

    /// The requests in flight [default: 64, or up to 1024 with --rate]
    #[arg(long)]
    callers: Option<NonZeroU32>,

    /// Requests a second. Latency then counts from when each was due, so a backlog shows
    #[arg(long)]
    rate: Option<NonZeroU32>,

    /// The gRPC connections that the callers share
    #[arg(long, default_value = "2")]
    connections: NonZeroU32,

    /// The time for one request
    #[arg(long, default_value = "30s", value_parser = duration::parse)]
    timeout: Duration,
}

pub struct Run {
    pub elapsed: Duration,
    /// In microseconds, of all requests.
    pub latencies: Histogram<u64>,
    pub granted: Taken,
    /// By message.
    pub failures: BTreeMap<String, u64>,
}

struct Shared {
    request: AllocationRequest,
    keys: bool,
    pace: Pace,
    started: Instant,
    next: AtomicU64,
    progress: ProgressBar,
    run: Mutex<Run>,
}

pub async fn run(
    target: &Target,
    workload: &Workload,
    request: AllocationRequest,
    pace: &Pace,
) -> anyhow::Result<Run> {
    let clients =
        (0..pace.connections.get()).map(|_| target.client()).collect::<Result<Vec<_>, _>>()?;
    let latencies = Histogram::new(3)?;
    let shared = Arc::new(Shared {
        request,
        keys: workload.keys,
        pace: pace.clone(),
        started: Instant::now(),
        next: AtomicU64::new(0),
        progress: ProgressBar::new(pace.requests),
        run: Mutex::new(Run {
            elapsed: Duration::ZERO,
            latencies,
            granted: Taken::new(),
            failures: BTreeMap::new(),
        }),
    });
    let callers = pace.callers.map_or(if pace.rate.is_some() { 1024 } else { 64 }, NonZeroU32::get);
    let clients = clients.into_iter().cycle().take(callers as usize);
    JoinSet::from_iter(clients.map(|client| call(shared.clone(), client))).join_all().await;
    shared.progress.finish_and_clear();
    let shared =
        Arc::into_inner(shared).ok_or_else(|| anyhow::anyhow!("a caller is still running"))?;
    Ok(shared.run.into_inner())
}

async fn call(shared: Arc<Shared>, client: Client) {
    let Shared { pace, started, .. } = &*shared;
    loop {
        let number = shared.next.fetch_add(1, Relaxed);
        let paced = |rate: NonZeroU32| *started + Duration::from_secs(number) / rate.get();
        let due = pace.rate.map_or_else(Instant::now, paced);
        if number >= pace.requests || due.max(Instant::now()) - *started >= pace.duration {
            return;
        }
        if pace.rate.is_some() {
            sleep_until(due).await;
        }
        let key = shared.keys.then(|| uuid::Uuid::new_v4().to_string().parse().ok()).flatten();
        let headers = key.into_iter().map(|key| (muster_client::IDEMPOTENCY_KEY, key)).collect();
        let outcome = client.allocate(&shared.request, headers, pace.timeout).await;

        let mut run = shared.run.lock();
        let _ = run.latencies.record(due.elapsed().as_micros() as u64);
        run.elapsed = started.elapsed();
        match outcome {
            Ok(reply) => *run.granted.entry(reply.game_server_name).or_default() += 1,
            Err(refusal) => *run.failures.entry(refusal.message).or_default() += 1,
        }
        shared.progress.inc(1);
    }
}
