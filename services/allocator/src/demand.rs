//! Tells the autoscaler of the requests that are waiting, and of those that missed.

use std::{sync::Arc, time::Duration};

use muster_desk::Desk;
use muster_model::{Demand, DemandReport, Fleet, ReplicaId};
use muster_selection::Request;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use crate::{
    engine::{Engine, Missed},
    redis::Redis,
};

/// The least time between two counts, so that a crowd of waiters costs few.
const PACE: Duration = Duration::from_millis(10);
/// The same after a report of misses, which can come in storms.
const PACE_OF_MISSES: Duration = Duration::from_millis(50);

const NO_REDIS: &str = "give both services the same --redis-url";

/// Where reports go.
pub(crate) enum Audience {
    /// An autoscaler in this process.
    Autoscaler(mpsc::Sender<DemandReport>),
    Redis(Arc<Redis>),
    Nobody,
}

fn count_misses(engine: &Engine, fleets: &[Arc<Fleet>], misses: &Missed) -> Demand {
    let mut demand = count(engine, fleets, &misses.sample);
    for missed in demand.values_mut() {
        missed.scale(f64::from(misses.count) / misses.sample.len() as f64);
    }
    demand
}

fn count(engine: &Engine, fleets: &[Arc<Fleet>], requests: &[Arc<Request>]) -> Demand {
    if requests.is_empty() {
        return Demand::new();
    }
    let book = engine.book();
    // One scaler hears for a Fleet and its overflow, so a request that passes from one to the next counts once.
    let supply = |first: &Fleet| {
        let name = first.meta.full_name();
        let overflow = fleets
            .iter()
            .filter(|other| book.overflows_from(&other.meta.full_name()).as_ref() == Some(&name));
        let all = overflow.map(|other| &**other).chain([first]);
        all.map(|fleet| engine.supply_of(fleet))
            .try_fold(0, |sum: u32, more| Some(sum.saturating_add(more?)))
    };
    muster_selection::demand(fleets.iter().map(|f| &**f), requests.iter().map(|r| &**r), supply)
}

/// Of the Fleets that a request could use, the first that can grow does so for it.
fn in_turn(engine: &Engine) -> Vec<Arc<Fleet>> {
    let (mut fleets, book) = (engine.fleets.all(), engine.book());
    fleets.sort_by_cached_key(|fleet| book.turn_of(&fleet.meta.full_name()));
    fleets
}

pub(crate) async fn report(engine: Arc<Engine>, replica: ReplicaId, audience: Audience) {
    *engine.unheard.lock() = matches!(audience, Audience::Nobody).then_some(NO_REDIS);
    let mut fleets_changed = engine.fleets.changes();
    let (mut reported, mut repeat_at, mut has_warned) = (Demand::new(), Instant::now(), false);
    loop {
        let (waiters, misses) = (engine.peek(Desk::waiting_requests), engine.take_misses());
        fleets_changed.mark_unchanged();
        let has_misses = misses.iter().any(|missed| missed.count > 0);
        let is_idle = waiters.is_empty() && !has_misses;
        let fleets = if is_idle { Vec::new() } else { in_turn(&engine) };
        let waiting = count(&engine, &fleets, &waiters);
        let [first_misses, misses] =
            misses.map(|missed| Vec::from_iter(count_misses(&engine, &fleets, &missed)));
        let is_repeat_due = !waiters.is_empty() && repeat_at <= Instant::now();
        if waiting != reported || !(first_misses.is_empty() && misses.is_empty()) || is_repeat_due {
            let report = DemandReport {
                replica,
                fleets: Vec::from_iter(waiting.clone()),
                misses,
                first_misses,
            };
            let heard = send(&audience, report).await;
            *engine.unheard.lock() = heard.err();
            if let Some(why) = heard.err().filter(|_| !waiters.is_empty() && !has_warned) {
                tracing::warn!(why, "a request is waiting, and no autoscaler can hear of it");
                has_warned = true;
            }
            reported = waiting;
            repeat_at = Instant::now() + DemandReport::REPEAT;
        }
        sleep(if has_misses { PACE_OF_MISSES } else { PACE }).await;
        tokio::select! {
            () = engine.demand_changed().notified() => {}
            Ok(()) = fleets_changed.changed(), if !waiters.is_empty() => {}
            () = tokio::time::sleep_until(repeat_at), if !waiters.is_empty() => {}
        }
    }
}

async fn send(audience: &Audience, report: DemandReport) -> Result<(), &'static str> {
    match audience {
        Audience::Autoscaler(inbox) => {
            inbox.send(report).await.map_err(|_| "the autoscaler has stopped")
        }
        Audience::Redis(redis) => match redis.report(&report).await {
            Some(1..) => Ok(()),
            Some(0) => Err("no autoscaler listens on this Redis and database"),
            None => Err("Redis is not working"),
        },
        Audience::Nobody => Err(NO_REDIS),
    }
}
