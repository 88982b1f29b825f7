//! Hears, through Redis, of the requests that wait or miss at each allocator replica.

use std::{collections::BTreeMap, sync::Arc};

use muster_model::{Demand, DemandReport, Now, ReplicaId};
use muster_serve::metrics::gauge;
use parking_lot::Mutex;
use redis::Client;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use crate::world::World;

pub(crate) fn subscribe(client: Client) -> mpsc::Receiver<DemandReport> {
    let up = gauge!("muster_autoscaler_redis_up");
    muster_serve::redis::subscribe(client, move |is_up| up.set(f64::from(is_up)))
}

/// Tells the world of each miss, and of the sum of all live replicas' waiting requests.
pub(crate) async fn take_in(mut reports: mpsc::Receiver<DemandReport>, world: Arc<Mutex<World>>) {
    let mut live: BTreeMap<ReplicaId, (DemandReport, Instant)> = BTreeMap::new();
    loop {
        let received = match live.values().map(|(_, ends)| *ends).min() {
            Some(first_end) => timeout_at(first_end, reports.recv()).await,
            None => Ok(reports.recv().await),
        };
        match received {
            Ok(Some(report)) => {
                for (misses, are_first) in [(&report.first_misses, true), (&report.misses, false)] {
                    for (fleet, missed) in misses {
                        world.lock().add_misses(fleet, missed, are_first, Now::read());
                    }
                }
                live.insert(report.replica, (report, Instant::now() + DemandReport::LIFE));
            }
            Ok(None) => return,
            Err(_) => {}
        }
        live.retain(|_, (_, ends)| *ends > Instant::now());
        let mut total = Demand::new();
        for (fleet, demand) in live.values().flat_map(|(report, _)| &report.fleets) {
            total.entry(fleet.clone()).or_default().add(demand);
        }
        world.lock().set_waiting(&total, muster_model::Now::read());
    }
}
