//! Tells the autoscaler of the requests that are waiting.

use std::{sync::Arc, time::Duration};

use muster_model::{Demand, DemandReport};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{claims::Claims, desk::Desk, engine::Engine};

/// The least time between two counts, so that a crowd of waiters costs few.
const PACE: Duration = Duration::from_millis(10);

pub(crate) fn start(engine: Arc<Engine>) -> watch::Receiver<Arc<Demand>> {
    let (sender, receiver) = watch::channel(Arc::default());
    if let Some(claims) = engine.claims.clone() {
        tokio::spawn(publish(claims, engine.replica, receiver.clone()));
    }
    tokio::spawn(count(engine, sender));
    receiver
}

async fn count(engine: Arc<Engine>, sender: watch::Sender<Arc<Demand>>) {
    let mut fleets_changed = engine.fleets.changes();
    loop {
        let waiting = engine.peek(Desk::waiting_requests);
        fleets_changed.mark_unchanged();
        let fleets = if waiting.is_empty() { Vec::new() } else { engine.fleets.all() };
        let demand =
            muster_selection::demand(fleets.iter().map(|f| &**f), waiting.iter().map(|r| &**r));
        if **sender.borrow() != demand {
            sender.send_replace(Arc::new(demand));
        }
        sleep(PACE).await;
        tokio::select! {
            () = engine.waiters_changed.notified() => {}
            Ok(()) = fleets_changed.changed(), if !waiting.is_empty() => {}
        }
    }
}

async fn publish(claims: Arc<Claims>, replica: u64, mut demand: watch::Receiver<Arc<Demand>>) {
    let mut idle = true;
    loop {
        let patience = if idle { Duration::MAX } else { DemandReport::REPEAT };
        if let Ok(Err(_)) = timeout(patience, demand.changed()).await {
            return;
        }
        let fleets: Vec<_> = Demand::clone(&demand.borrow_and_update()).into_iter().collect();
        idle = fleets.is_empty();
        if let Ok(message) = serde_json::to_string(&DemandReport { replica, fleets }) {
            claims.publish_demand(&message).await;
        }
    }
}
