//! Tells people what a scaler did: its status, its Events and its gauges.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::{Timestamp, Unit};
use muster_cluster::{Error, Event, Kind};
use muster_fleet::Trouble;
use muster_model::{
    Backoff, Cause, Meta, Text, Uid, Version,
    scaler::{Condition, Scaler, ScalerStatus},
};
use muster_policy::{Evaluation, Notice, SizedFleet};
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{Autoscaler, metrics::Reading};

/// The least time between two writes of one scaler's status, or between two of its scaling Events.
const PACE: Duration = Duration::from_secs(1);
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(30));
const RECHECK_TROUBLE: Duration = Duration::from_secs(2);
/// The condition that a status has while its Fleet's servers do not start.
const FAILING: &str = "ServersFailing";

pub(crate) struct Reporter {
    autoscaler: Arc<Autoscaler>,
    uid: Uid,
    /// What the writer is to store.
    wanted: watch::Sender<Option<Wanted>>,
    /// All the scalings of each Fleet that have no Event yet, as one.
    unannounced: BTreeMap<Text, SizeChange>,
    announced: Option<Instant>,
    _writer: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Wanted {
    meta: Meta,
    status: ScalerStatus,
}

/// A status that was written, and that the watch has yet to show.
struct Unseen {
    version: Version,
    status: ScalerStatus,
}

#[derive(Clone, Copy)]
struct SizeChange {
    from: i32,
    to: i32,
}

impl Reporter {
    pub fn new(autoscaler: Arc<Autoscaler>, uid: Uid) -> Self {
        let (wanted, receiver) = watch::channel(None);
        let writer = tokio::spawn(write(autoscaler.clone(), uid.clone(), receiver));
        Self {
            autoscaler,
            uid,
            wanted,
            unannounced: BTreeMap::new(),
            announced: None,
            _writer: AbortOnDropHandle::new(writer),
        }
    }

    /// Never waits for the API server. Returns when it has more to tell, even if nothing changes.
    pub fn report(&mut self, scaler: &Scaler, outcome: Option<Evaluation>) -> Option<Instant> {
        let record = |Notice { warning, reason, message }| {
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
            let before = self
                .wanted
                .borrow()
                .as_ref()
                .map_or(&scaler.status, |wanted| &wanted.status)
                .clone();
            let now = Timestamp::now().round(Unit::Second).unwrap_or_default();
            let mut status = outcome.status(scaler, &before, now);
            status.lease = self.autoscaler.lease.clone();
            outcome.notices(scaler, &before, &status).into_iter().for_each(record);
            if let Some(trouble) = self.trouble(scaler, &outcome) {
                add_trouble(&mut status, &before, trouble, now).into_iter().for_each(record);
            }
            if let Some(&SizedFleet { ref name, from, to, .. }) = outcome.scaling(scaler) {
                self.unannounced.entry(name.clone()).or_insert(SizeChange { from, to }).to = to;
            }
            self.autoscaler.readings.insert(&self.uid, Reading::new(scaler, &status, outcome));
            self.wanted.send_replace(Some(Wanted { meta: scaler.meta.clone(), status }));
        }
        if self.unannounced.is_empty() {
            return self.recheck_at();
        }
        let due = self.announced.map(|at| at + PACE).filter(|due| *due > Instant::now());
        if due.is_none() {
            for (fleet, SizeChange { from, to }) in std::mem::take(&mut self.unannounced) {
                let message = format!("Scaling fleet {fleet} from {from} to {to}");
                record(Notice { warning: false, reason: "AutoScalingFleet", message });
            }
            self.announced = Some(Instant::now());
        }
        due.or_else(|| self.recheck_at())
    }

    /// To have no node is no trouble for a Fleet that has another behind it.
    fn trouble(&self, scaler: &Scaler, outcome: &Evaluation) -> Option<Trouble> {
        let others = outcome.sizing().into_iter().flat_map(|sizing| sizing.fleets.iter().skip(1));
        let names = Vec::from_iter(
            [&scaler.spec.fleet_name].into_iter().chain(others.map(|one| &one.name)),
        );
        names.iter().enumerate().find_map(|(position, name)| {
            let trouble = self.autoscaler.starts.diagnose(&scaler.fleet().sibling(name)).trouble();
            trouble.filter(|trouble| trouble.cause != Cause::NoNode || position + 1 == names.len())
        })
    }

    /// Trouble ends when a server has stayed up, which no change announces.
    fn recheck_at(&self) -> Option<Instant> {
        let wanted = self.wanted.borrow();
        let is_troubled = wanted.as_ref()?.status.conditions.iter().any(|c| c.kind == FAILING);
        is_troubled.then(|| Instant::now() + RECHECK_TROUBLE)
    }
}

/// Says in the status why the Fleet's servers do not start. Returns an Event if the cause is new.
fn add_trouble(
    status: &mut ScalerStatus,
    before: &ScalerStatus,
    Trouble { cause, words }: Trouble,
    now: Timestamp,
) -> Option<Notice> {
    let known = before.conditions.iter().find(|condition| condition.kind == FAILING);
    status.reason += &format!("; {cause}: {words}");
    // A condition's reason is in camel case, as the variant's own name is.
    let reason = format!("{cause:?}");
    let is_new = known.is_none_or(|known| known.reason != reason);
    status.conditions.push(Condition {
        kind: FAILING.into(),
        status: "True".into(),
        reason: reason.into(),
        message: words.clone(),
        last_transition_time: known.map_or(now, |known| known.last_transition_time),
        observed_generation: status.observed_generation,
    });
    is_new.then_some(Notice { warning: true, reason: FAILING, message: words })
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.autoscaler.readings.remove(&self.uid);
    }
}

/// Writes the status whenever it differs from the stored one.
async fn write(autoscaler: Arc<Autoscaler>, uid: Uid, mut wanted: watch::Receiver<Option<Wanted>>) {
    let mut backoff = BACKOFF;
    let mut written: Option<Unseen> = None;
    while wanted.changed().await.is_ok() {
        let Some(Wanted { meta, mut status }) = wanted.borrow_and_update().clone() else {
            continue;
        };
        let Some(seen) = autoscaler.world.lock().find_scaler(&uid) else { return };
        let memory =
            autoscaler.world.lock().state(&seen.fleet()).and_then(|state| state.memory_for(&seen));
        status.memory = memory.unwrap_or_else(|| seen.status.memory.clone());
        written.take_if(|written| written.version <= seen.meta.version);
        if status == *written.as_ref().map_or(&seen.status, |written| &written.status) {
            continue;
        }
        let mut pause = PACE;
        match autoscaler.cluster.set_status(&meta, &status).await {
            Ok(version) => {
                backoff.reset();
                written = Some(Unseen { version, status });
            }
            Err(Error::Gone) => {}
            Err(error) => {
                tracing::warn!(scaler = %meta.full_name(), %error, "cannot write the status");
                pause = backoff.fail();
                wanted.mark_changed();
            }
        }
        sleep(pause).await;
    }
}
