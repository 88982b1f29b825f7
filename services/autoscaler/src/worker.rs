//! One FleetScaler's loop: look at the world, decide, write the Fleet, report.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use muster_model::{Fleet, Problem, Uid, Version, scaler::Scaler};
use muster_policy::{Damped, Damper, Decision, Plan, Situation};
use tokio::time::{sleep, timeout_at};

use crate::{
    Autoscaler,
    status::{Outcome, Reporter, Sized},
    webhooks::Webhooks,
    world::{Bell, Snapshot},
};

/// The events of one burst arrive within about this long, and are judged together.
const FOLD: Duration = Duration::from_millis(20);
/// A request stops waiting just before its server turns Allocated. The two reports take different
/// ways here, and judging between them would count the request twice.
const FOLD_WITH_DEMAND: Duration = Duration::from_millis(80);
/// After a write, so that a stream of events costs few more.
const REST: Duration = Duration::from_millis(120);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// A schedule's edge is waited for in steps, since the wall clock can be set meanwhile.
const LONGEST_STEP: Duration = Duration::from_secs(60);

pub(crate) async fn run(autoscaler: Arc<Autoscaler>, uid: Uid, bell: Arc<Bell>) {
    let mut reporter = Reporter::new(autoscaler.clone(), uid.clone());
    let mut worker = Worker::new(autoscaler.clone(), bell.clone());
    loop {
        let Some(scaler) = autoscaler.world.lock().find_scaler(&uid) else { return };
        let outcome = worker.step(&scaler).await;
        let report_at = reporter.report(&scaler, outcome);
        sleep(worker.rest).await;
        match worker.wake_at.into_iter().chain(report_at).min() {
            Some(at) => drop(timeout_at(at.into(), bell.rung()).await),
            None => bell.rung().await,
        }
        sleep(worker.fold).await;
    }
}

struct Worker {
    autoscaler: Arc<Autoscaler>,
    bell: Arc<Bell>,
    generation: Option<i64>,
    plan: Result<Plan, Problem>,
    webhooks: Webhooks,
    damper: Damper,
    /// The Fleet that the damper's memory is of.
    fleet: Uid,
    /// The last size written, which the watch may not have shown yet.
    written: Option<(Version, i32)>,
    /// The version of the Fleet whose size was last judged.
    size_version: Version,
    /// A failed write: why, when to try again, and the pause after that.
    failed: Option<(String, Instant, Duration)>,
    wake_at: Option<Instant>,
    rest: Duration,
    fold: Duration,
}

impl Worker {
    fn new(autoscaler: Arc<Autoscaler>, bell: Arc<Bell>) -> Self {
        Self {
            webhooks: Webhooks::new(autoscaler.clone(), bell.clone()),
            autoscaler,
            bell,
            generation: None,
            plan: Err(Problem::new("spec", "has not been read")),
            damper: Damper::default(),
            fleet: Uid::default(),
            written: None,
            size_version: Version::default(),
            failed: None,
            wake_at: None,
            rest: Duration::ZERO,
            fold: FOLD,
        }
    }

    fn wake(&mut self, at: Instant) {
        self.wake_at = Some(self.wake_at.map_or(at, |earlier| earlier.min(at)));
    }

    /// `None` when there is nothing new to say.
    async fn step(&mut self, scaler: &Scaler) -> Option<Outcome> {
        let (started, news) = (Instant::now(), self.bell.take());
        if self.generation.replace(scaler.meta.generation) != Some(scaler.meta.generation) {
            self.plan = Plan::new(&scaler.spec);
            self.webhooks.clear();
            self.damper.plan_changed();
            self.failed = None;
        }
        self.wake_at = None;
        let outcome = self.evaluate(scaler);
        // A huge Fleet is judged less often, so that it takes no more than a tenth of a core.
        self.rest = started.elapsed() * 10;
        if let Some(at) = self.webhooks.sweep() {
            self.wake(at);
        }
        match outcome {
            Some(Outcome::Sized(sized)) => Some(self.apply(scaler, sized, news).await),
            other => {
                self.damper.interrupt();
                other
            }
        }
    }

    fn evaluate(&mut self, scaler: &Scaler) -> Option<Outcome> {
        let autoscaler = self.autoscaler.clone();
        if let Some(rival) = autoscaler.world.lock().rival(scaler) {
            return Some(Outcome::StoodDown(rival));
        }
        let plan = match &self.plan {
            Ok(plan) => plan,
            Err(problem) => return Some(Outcome::Invalid(problem.to_string())),
        };
        let Snapshot { fleet, servers, demand } = autoscaler.world.lock().snapshot(&scaler.fleet());
        let Some(fleet) = fleet else { return Some(Outcome::NoFleet) };
        if fleet.meta.deleted.is_some() {
            return None;
        }
        if self.fleet != fleet.meta.uid {
            (self.fleet, self.damper, self.written) =
                (fleet.meta.uid.clone(), Damper::default(), None);
        }
        self.written.take_if(|(version, _)| *version <= fleet.meta.version);
        let (version, replicas) = self.written.unwrap_or((fleet.meta.version, fleet.replicas));
        self.size_version = version;
        let fleet = Fleet { replicas, ..Fleet::clone(&fleet) };
        let servers: Vec<_> = servers.iter().map(|server| &**server).collect();
        let status = fleet.count(servers.iter().copied());
        if scaler.spec.paused {
            return Some(Outcome::Paused { current: status.replicas, size: fleet.replicas });
        }
        self.fold = if demand.requests > 0 { FOLD_WITH_DEMAND } else { FOLD };

        let node_load = |node: &_| autoscaler.world.lock().node_load(node);
        let situation = Situation {
            fleet: &fleet,
            status: &status,
            servers: &servers,
            node_load: &node_load,
            demand: &demand,
        };
        let now = Timestamp::now();
        let ask =
            |position, webhook: &_| self.webhooks.ask(position, webhook, plan.sync, &situation);
        let (current, size) = (status.replicas, fleet.replicas);
        let outcome = match plan.policy.decide(&situation, now, ask) {
            Decision::Size(verdict, entry) => Outcome::Sized(Box::new(Sized {
                current,
                from: size,
                to: size,
                waiting: demand.requests,
                entry: entry.clone(),
                verdict,
                held: None,
                error: None,
            })),
            Decision::Idle => Outcome::Idle { current, size },
            Decision::Failed(why) => Outcome::Failed(why),
            Decision::Pending => Outcome::Pending { current, size },
        };
        if let Some(edge) = plan.policy.next_edge(now) {
            self.wake(Instant::now() + edge.duration_since(now).unsigned_abs().min(LONGEST_STEP));
        }
        Some(outcome)
    }

    /// Moves the Fleet as far toward the verdict as may be done now.
    async fn apply(
        &mut self,
        scaler: &Scaler,
        mut sized: Box<Sized>,
        news: Option<Instant>,
    ) -> Outcome {
        let (now, Ok(plan)) = (Instant::now(), self.plan.clone()) else {
            return Outcome::Sized(sized);
        };
        let (target, fresh) = (sized.verdict.replicas, self.autoscaler.is_fresh());
        // A webhook answers once a sync, and only an answer that has just come may remove servers.
        if sized.entry.is_webhook() {
            self.damper.allow_from(if self.webhooks.was_new { now } else { now + plan.sync });
        }
        let Damped { replicas, held } = if target < sized.from && !fresh {
            self.damper.interrupt();
            Damped {
                replicas: sized.from,
                held: Some(("a stale cache", now + Duration::from_secs(1))),
            }
        } else {
            self.damper.damp(&plan, sized.from, target, now)
        };
        sized.held = held.map(|(why, until)| {
            self.wake(until);
            why
        });
        if replicas == sized.from || scaler.spec.dry_run {
            (sized.to, self.failed) = (replicas, None);
            return Outcome::Sized(sized);
        }
        if self.failed.as_ref().is_none_or(|(_, retry_at, _)| *retry_at <= now) {
            // What looks like growth from a stale cache may be a shrink, so it must name what it saw.
            let seen = (!fresh).then_some(self.size_version);
            match self.autoscaler.cluster.scale(&scaler.fleet(), replicas, seen).await {
                Ok(version) => {
                    (sized.to, self.written, self.failed) =
                        (replicas, Some((version, replicas)), None);
                    self.rest += REST;
                    self.autoscaler.instruments.scaled(&sized, news);
                    tracing::info!(fleet = %scaler.fleet(), from = sized.from, to = replicas, reason = sized.verdict.reason, "scaled");
                    if replicas < sized.from {
                        self.damper.shrunk(&plan, Instant::now());
                    }
                }
                Err(error) => {
                    let pause = self.failed.as_ref().map_or(FIRST_RETRY, |(.., pause)| *pause);
                    let why = format!("cannot scale from {} to {replicas}: {error}", sized.from);
                    self.failed = Some((why, Instant::now() + pause, (pause * 2).min(LAST_RETRY)));
                }
            }
        }
        if let Some((why, retry_at, _)) = self.failed.clone() {
            sized.error = Some(why);
            self.wake(retry_at);
        }
        Outcome::Sized(sized)
    }
}
