//! When each request is due: as soon as a caller is free, at a fixed rate, or as a trace has it.

use std::{
    num::NonZeroU32,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{anyhow, ensure};
use clap::Args;
use muster_model::duration;
use muster_trace::TraceFlags;

const REQUESTS: u64 = 1000;
const DURATION: Duration = Duration::from_mins(5);
const MOST_TRACED_REQUESTS: usize = 50_000_000;

#[derive(Args, Clone)]
pub struct Pace {
    /// Stop after this many requests [default: 1000, or all of a trace's]
    #[arg(long)]
    requests: Option<u64>,

    /// Or after this long [default: 5m, or a trace's length]
    #[arg(long, value_parser = duration::parse)]
    duration: Option<Duration>,

    /// The requests in flight [default: 64, or up to 1024 with a rate, a trace or a surge]
    #[arg(long)]
    callers: Option<NonZeroU32>,

    /// Requests a second. Latency then counts from when each was due, so a backlog shows
    #[arg(long, conflicts_with_all = ["trace", "surge"])]
    rate: Option<NonZeroU32>,

    #[command(flatten)]
    trace: TraceFlags,

    /// Draws the requests of a trace or a surge, as `muster replay --seed` does
    #[arg(long, default_value_t = 1)]
    trace_seed: u64,

    /// How long each request may wait for a server, as Prefer: wait
    #[arg(long, default_value = "0s", value_parser = duration::parse)]
    pub wait: Duration,

    /// The gRPC connections that the callers share
    #[arg(long, default_value = "2")]
    pub connections: NonZeroU32,

    /// The time for one request, beyond its wait
    #[arg(long, default_value = "30s", value_parser = duration::parse)]
    pub timeout: Duration,
}

pub struct Timetable {
    pub requests: u64,
    duration: Duration,
    times: Times,
    next: AtomicU64,
}

enum Times {
    AtOnce,
    Rate(NonZeroU32),
    /// In seconds from the start.
    Listed(Vec<f64>),
}

impl Pace {
    pub fn callers(&self) -> usize {
        let usual = if self.rate.is_some() || self.trace.is_given() { 1024 } else { 64 };
        self.callers.map_or(usual, NonZeroU32::get) as usize
    }

    pub fn timetable(&self) -> anyhow::Result<Timetable> {
        let next = AtomicU64::new(0);
        if !self.trace.is_given() {
            let times = self.rate.map_or(Times::AtOnce, Times::Rate);
            let requests = self.requests.unwrap_or(REQUESTS);
            return Ok(Timetable {
                requests,
                duration: self.duration.unwrap_or(DURATION),
                times,
                next,
            });
        }
        let trace = self.trace.load(jiff::Timestamp::now()).map_err(|why| anyhow!(why))?;
        let duration = self.duration.unwrap_or(Duration::MAX);
        let most = self.requests.unwrap_or(u64::MAX).min(MOST_TRACED_REQUESTS as u64 + 1);
        let arrivals = trace.arrivals(self.trace.game(), self.trace_seed).take(most as usize);
        let times = Vec::from_iter(arrivals.take_while(|time| *time < duration.as_secs_f64()));
        ensure!(
            times.len() <= MOST_TRACED_REQUESTS,
            "the trace has over {MOST_TRACED_REQUESTS} requests: take a part with --duration"
        );
        Ok(Timetable { requests: times.len() as u64, duration, times: Times::Listed(times), next })
    }
}

impl Timetable {
    pub fn is_timed(&self) -> bool {
        !matches!(self.times, Times::AtOnce)
    }

    /// When the next request is due, from the start; `None` when the run is over.
    pub fn take_next(&self, elapsed: Duration) -> Option<Duration> {
        let number = self.next.fetch_add(1, Relaxed);
        let due = match &self.times {
            Times::AtOnce => elapsed,
            Times::Rate(rate) => Duration::from_secs(number) / rate.get(),
            Times::Listed(times) => Duration::from_secs_f64(*times.get(number as usize)?),
        };
        (number < self.requests && due.max(elapsed) < self.duration).then_some(due)
    }
}
