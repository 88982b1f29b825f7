//! One FleetScaler's loop: observe, take the step, write the Fleet, report.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use muster_cluster::{Error, Urgency};
use muster_model::{Now, Uid, scaler::Scaler};
use muster_policy::{Asker, Observation, Resize, Scaling, Step, Written};
use muster_serve::metrics::histogram;
use tokio::time::{sleep, timeout_at};

use crate::{Autoscaler, reporter::Reporter, wakeup::Wakeup, webhooks::Webhooks};

pub(crate) async fn run(autoscaler: Arc<Autoscaler>, uid: Uid, wakeup: Arc<Wakeup>) {
    let mut reporter = Reporter::new(autoscaler.clone(), uid.clone());
    let mut webhooks = Webhooks::new(wakeup.clone());
    let mut scaling = Scaling::default();
    loop {
        let Some(scaler) = autoscaler.world.lock().find_scaler(&uid) else { return };
        let (started, news) = (Instant::now(), wakeup.take());
        let mut step = decide(&autoscaler, &scaler, &mut scaling, &mut webhooks);
        let (rest, gather) = (step.rest(started.elapsed()), step.gather());
        if let Some(resize) = step.resize {
            let written = write(&autoscaler, &scaler, resize, &step, news).await;
            scaling.written(&mut step, written, Instant::now());
        }
        let wake_times =
            [step.wake_at, webhooks.next_call(), reporter.report(&scaler, step.outcome)];
        sleep(rest).await;
        match wake_times.into_iter().flatten().min() {
            Some(at) => drop(timeout_at(at.into(), wakeup.woken()).await),
            None => wakeup.woken().await,
        }
        sleep(gather).await;
    }
}

fn decide(
    autoscaler: &Autoscaler,
    scaler: &Scaler,
    scaling: &mut Scaling,
    webhooks: &mut Webhooks,
) -> Step {
    let (cache, now) = (autoscaler.cache(), Now::read());
    let other_scaler = autoscaler.world.lock().claim_fleet(scaler).err();
    let snapshot = autoscaler.snapshot(&scaler.fleet(), Some(scaler), Duration::ZERO, now);
    let answers = &webhooks.take_answers(scaler.meta.generation);
    let asker = Asker::Scaler { scaler, other_scaler: other_scaler.as_deref(), answers, cache };
    autoscaler.with_situation(snapshot.as_ref(), |situation| {
        let step = scaling.step(Observation { asker, situation }, now);
        webhooks.call(&step, situation.as_ref());
        step
    })
}

/// `news` is when the change that led to this step was seen.
async fn write(
    autoscaler: &Autoscaler,
    scaler: &Scaler,
    Resize { from, to, only_if }: Resize,
    step: &Step,
    news: Option<Instant>,
) -> Written {
    let urgency = if to > from { Urgency::Growth } else { Urgency::Removal };
    let fleet = scaler.fleet().sibling(step.resized().unwrap_or(&scaler.spec.fleet_name));
    match autoscaler.cluster.scale(&fleet, to, only_if, urgency).await {
        Ok(version) => {
            if let Some(news) = news.filter(|_| to > from) {
                histogram!("muster_autoscaler_reaction_seconds").record(news.elapsed());
            }
            let sizing = step.outcome.as_ref().and_then(|outcome| outcome.sizing());
            let reason = sizing.map(|sizing| sizing.verdict.reason.as_str());
            tracing::info!(%fleet, from, to, reason, "scaled");
            Written::Stored(version)
        }
        Err(Error::Crowded) => Written::Deferred,
        Err(error @ Error::Unknown(_)) => Written::Unknown(error.to_string()),
        Err(error) => Written::Refused(error.to_string()),
    }
}
