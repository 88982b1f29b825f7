//! Tells the autoscaler of the requests that are waiting, and of those that missed.

use std::{sync::Arc, time::Duration};

use muster_model::{Demand, DemandReport, Fleet};
use muster_selection::Request;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use crate::{desk::Desk, engine::Engine};

/// The least time between two counts, so that a crowd of waiters costs few.
const PACE: Duration = Duration::from_millis(10);
/// The same after a report of misses, which can come in storms.
const PACE_OF_MISSES: Duration = Duration::from_millis(50);

/// The misses since the last report. Of many, a sample stands for all.
#[derive(Default)]
pub(crate) struct Misses {
    sample: Vec<Arc<Request>>,
    count: u32,
}

impl Misses {
    const SAMPLE: usize = 32;

    /// Returns whether it is the first since the last report.
    pub fn add(&mut self, request: &Arc<Request>) -> bool {
        self.count = self.count.saturating_add(1);
        if self.sample.len() < Self::SAMPLE {
            self.sample.push(request.clone());
        }
        self.count == 1
    }

    fn demand(&self, fleets: &[Arc<Fleet>]) -> Demand {
        let mut demand = count(fleets, &self.sample);
        for missed in demand.values_mut() {
            missed.scale(f64::from(self.count) / self.sample.len() as f64);
        }
        demand
    }
}

fn count(fleets: &[Arc<Fleet>], requests: &[Arc<Request>]) -> Demand {
    if requests.is_empty() {
        return Demand::new();
    }
    muster_selection::demand(fleets.iter().map(|f| &**f), requests.iter().map(|r| &**r))
}

/// `autoscaler` is one in this process. Any other is told through Redis.
pub(crate) async fn report(engine: Arc<Engine>, autoscaler: Option<mpsc::Sender<DemandReport>>) {
    let mut fleets_changed = engine.fleets.changes();
    let (mut reported, mut repeat_at, mut has_warned) = (Demand::new(), Instant::now(), false);
    loop {
        let (waiters, misses) = (engine.peek(Desk::waiting_requests), engine.take_misses());
        fleets_changed.mark_unchanged();
        let is_idle = waiters.is_empty() && misses.count == 0;
        let fleets = if is_idle { Vec::new() } else { engine.fleets.all() };
        let (waiting, missed) = (count(&fleets, &waiters), misses.demand(&fleets));
        let is_repeat_due = !waiters.is_empty() && repeat_at <= Instant::now();
        if waiting != reported || !missed.is_empty() || is_repeat_due {
            let report = DemandReport {
                replica: engine.replica,
                fleets: Vec::from_iter(waiting.clone()),
                misses: Vec::from_iter(missed),
            };
            let heard = send(&engine, autoscaler.as_ref(), report).await;
            if let Some(why) = heard.err().filter(|_| !waiters.is_empty() && !has_warned) {
                tracing::warn!(why, "a request is waiting, and no autoscaler can hear of it");
                has_warned = true;
            }
            reported = waiting;
            repeat_at = Instant::now() + DemandReport::REPEAT;
        }
        sleep(if misses.count > 0 { PACE_OF_MISSES } else { PACE }).await;
        tokio::select! {
            () = engine.demand_changed.notified() => {}
            Ok(()) = fleets_changed.changed(), if !waiters.is_empty() => {}
            () = tokio::time::sleep_until(repeat_at), if !waiters.is_empty() => {}
        }
    }
}

async fn send(
    engine: &Engine,
    autoscaler: Option<&mpsc::Sender<DemandReport>>,
    report: DemandReport,
) -> Result<(), &'static str> {
    if let Some(autoscaler) = autoscaler {
        return autoscaler.send(report).await.map_err(|_| "the autoscaler has stopped");
    }
    let claims = engine.claims.as_ref().ok_or("give both services the same --redis-url")?;
    let message = serde_json::to_string(&report).unwrap_or_default();
    match claims.publish_demand(&message).await {
        Some(1..) => Ok(()),
        Some(0) => Err("no autoscaler listens on this Redis and database"),
        None => Err("Redis is not working"),
    }
}
