//! Tells people what a scaler did: its status, its Events and its gauges.

mod describe;
mod patience;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use describe::{Outcome, Sized};
use jiff::{Timestamp, Unit};
use muster_cluster::{Error, Event, Kind};
use muster_model::{
    Meta, Uid,
    scaler::{Scaler, ScalerStatus},
};
use patience::Patience;
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{Autoscaler, metrics::Reading};

/// The least time between two writes of one scaler's status, or between two of its scaling Events.
const PACE: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(30);

pub(crate) struct Reporter {
    autoscaler: Arc<Autoscaler>,
    uid: Uid,
    /// What the writer is to store.
    wanted: watch::Sender<Option<(Meta, ScalerStatus)>>,
    /// Scalings that have no Event yet, as the size before the first and after the last.
    unannounced: Option<(i32, i32)>,
    announced: Option<Instant>,
    patience: Patience,
    _writer: AbortOnDropHandle<()>,
}

impl Reporter {
    pub fn new(autoscaler: Arc<Autoscaler>, uid: Uid) -> Self {
        let (wanted, receiver) = watch::channel(None);
        let writer = tokio::spawn(write(autoscaler.clone(), uid.clone(), receiver));
        Self {
            autoscaler,
            uid,
            wanted,
            unannounced: None,
            announced: None,
            patience: Patience::default(),
            _writer: AbortOnDropHandle::new(writer),
        }
    }

    /// Never waits for the API server. Returns when it must be called again, if it must.
    pub fn report(&mut self, scaler: &Scaler, outcome: Option<Outcome>) -> Option<Instant> {
        let held = self.patience.until(outcome.as_ref(), Instant::now());
        held.into_iter().chain(self.tell(scaler, outcome.filter(|_| held.is_none()))).min()
    }

    /// Returns when a scaling Event is due, if one had to wait.
    fn tell(&mut self, scaler: &Scaler, outcome: Option<Outcome>) -> Option<Instant> {
        let record = |warning, reason, message| {
            let subject = scaler.meta.clone();
            self.autoscaler.cluster.record(Event {
                kind: Kind::SCALER,
                subject,
                warning,
                reason,
                message,
            });
        };
        if let Some(outcome) = outcome {
            let before =
                self.wanted.borrow().as_ref().map_or(&scaler.status, |(_, status)| status).clone();
            let now = Timestamp::now().round(Unit::Second).unwrap_or_default();
            let status = describe::status(scaler, &before, &outcome, now);
            for (warning, reason, message) in describe::events(scaler, &before, &status, &outcome) {
                record(warning, reason, message);
            }
            if let Some((from, to)) = outcome.scaling(scaler) {
                self.unannounced = Some((self.unannounced.map_or(from, |(first, _)| first), to));
            }
            self.autoscaler.instruments.read(&self.uid, Reading::new(scaler, &status, outcome));
            self.wanted.send_replace(Some((scaler.meta.clone(), status)));
        }
        let (from, to) = self.unannounced?;
        let due = self.announced.map(|at| at + PACE).filter(|due| *due > Instant::now());
        if due.is_none() {
            record(
                false,
                "AutoScalingFleet",
                format!("Scaling fleet {} from {from} to {to}", scaler.spec.fleet_name),
            );
            (self.unannounced, self.announced) = (None, Some(Instant::now()));
        }
        due
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.autoscaler.instruments.forget(&self.uid);
    }
}

/// Writes the status whenever it differs from the stored one.
async fn write(
    autoscaler: Arc<Autoscaler>,
    uid: Uid,
    mut wanted: watch::Receiver<Option<(Meta, ScalerStatus)>>,
) {
    let (mut pause, mut written) = (PACE, None);
    while wanted.changed().await.is_ok() {
        let Some((meta, status)) = wanted.borrow_and_update().clone() else { continue };
        let Some(seen) = autoscaler.world.lock().find_scaler(&uid) else { return };
        written.take_if(|(version, _)| *version <= seen.meta.version);
        if status == *written.as_ref().map_or(&seen.status, |(_, status)| status) {
            continue;
        }
        match autoscaler.cluster.set_status(&meta, &status).await {
            Ok(version) => (pause, written) = (PACE, Some((version, status))),
            Err(Error::Gone) => {}
            Err(error) => {
                tracing::warn!(scaler = %meta.full_name(), %error, "cannot write the status");
                pause = (pause * 2).min(LAST_RETRY);
                wanted.mark_changed();
            }
        }
        sleep(pause).await;
    }
}
