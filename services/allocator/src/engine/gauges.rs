//! The metrics that mirror the engine.

use std::collections::HashSet;

use muster_desk::Desk;
use muster_model::{RequestPriority, Text};
use muster_serve::metrics::{counter, gauge, retain};

use super::Engine;
use crate::metrics::{self, AGONES_DURATION, FLEET_REQUESTS, MISSES};

/// Also drops the series of deleted Fleets.
pub(super) fn draw(engine: &Engine) {
    let watch = &engine.watch;
    let failing = f64::from(watch.check().is_err());
    for check in ["allocator-agones-client", "allocationcache-workerqueue"] {
        gauge!("agones_healthcheck_status", "check" => check).set(failing);
    }
    gauge!("muster_allocator_watch_stale").set(failing);
    gauge!("muster_allocator_watch_silence_seconds").set(watch.silence());
    counter!("muster_allocator_undecodable_objects_total").absolute(watch.undecodable());
    gauge!("muster_allocator_queue_depth").set(engine.pending() as f64);
    let waiting = engine.peek(Desk::waiting_requests);
    gauge!("muster_allocator_waiting_requests").set(waiting.len() as f64);
    for priority in RequestPriority::all() {
        let count = waiting.iter().filter(|request| request.priority == priority).count();
        gauge!("muster_allocator_priority_waiters", "priority" => priority.to_string())
            .set(count as f64);
    }
    gauge!("muster_allocator_open_lookups").set(engine.peek(Desk::lookups) as f64);
    let book = engine.rules.book().unwrap_or_default();
    let asking = book.fleets.iter().filter(|(_, terms)| terms.acknowledge.is_some());
    metrics::list_acknowledging(Vec::from_iter(asking.map(|(fleet, _)| fleet)));

    let mut fleets: HashSet<Text> = engine.peek(|desk| desk.index().fleets().cloned().collect());
    fleets.extend(engine.fleets.all().iter().map(|fleet| fleet.meta.name.clone()));
    retain(&[AGONES_DURATION], ["fleet_name"], |[fleet]| fleet == "none" || fleets.contains(fleet));
    retain(&[FLEET_REQUESTS, MISSES], ["namespace", "fleet"], |[namespace, fleet]| {
        namespace.is_empty() || knows(engine, &namespace.into(), &fleet.into())
    });
}

fn knows(engine: &Engine, namespace: &Text, fleet: &Text) -> bool {
    let named = |f: &muster_model::Fleet| f.meta.name == *fleet && f.meta.namespace == *namespace;
    engine.peek(|desk| desk.index().census(namespace, Some(fleet)).is_some())
        || !engine.fleets.filter(named).is_empty()
}
