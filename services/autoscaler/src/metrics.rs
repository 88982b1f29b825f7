//! The autoscaler's metrics. Those named `agones_` are Agones' own, to the letter.

use std::time::Duration;

use foldhash::HashMap;
use muster_model::{
    Text, Uid,
    scaler::{Scaler, ScalerStatus},
};
use muster_policy::{Amount, Bound, Evaluation};
use muster_serve::metrics::{Family, SECONDS, counter, gauge, histogram};
use parking_lot::Mutex;

pub const METRICS: &[Family] = &[
    Family::new("agones_fleet_autoscalers_able_to_scale", "Whether the scaler works"),
    Family::new(
        "agones_fleet_autoscalers_buffer_limits",
        "The bounds of the Buffer policy in force",
    ),
    Family::new("agones_fleet_autoscalers_buffer_size", "The size of the Buffer policy in force"),
    Family::new("agones_fleet_autoscalers_current_replicas_count", "The Fleet's live servers"),
    Family::new(
        "agones_fleet_autoscalers_desired_replicas_count",
        "The size that the Fleet is to have",
    ),
    Family::new("agones_fleet_autoscalers_limited", "Whether a bound decided the size"),
    Family::new(
        "muster_autoscaler_adaptive_buffer",
        "The servers or seats that an Adaptive policy keeps free",
    ),
    Family::new(
        "muster_autoscaler_adaptive_burstiness",
        "How many of them are typically taken at once",
    ),
    Family::new(
        "muster_autoscaler_adaptive_demand_per_second",
        "The servers or seats that it expects to be taken each second",
    ),
    Family::new("muster_autoscaler_adaptive_miss_ratio_target", "Its missRate, as a fraction"),
    Family::new(
        "muster_autoscaler_adaptive_start_up_seconds",
        "The time from a server's creation to Ready, as it has measured it",
    ),
    Family::new(
        "muster_autoscaler_at_maximum",
        "Whether the policy's maximum holds the Fleet back",
    ),
    Family::new("muster_autoscaler_decisions_total", "Evaluations, by what came of them"),
    Family::new("muster_autoscaler_leader", "Whether this replica holds the Lease"),
    Family::new(
        "muster_autoscaler_overflow_full",
        "Whether a Fleet can hold no more, and leaves the rest to the next",
    ),
    Family::new(
        "muster_autoscaler_overflow_ready_replicas",
        "The Ready servers of all the Fleets that share a scaler with this one",
    ),
    Family::new(
        "muster_autoscaler_overflow_share_replicas",
        "A Fleet's share of the size, under a scaler with overflow",
    ),
    Family::new(
        "muster_autoscaler_reaction_seconds",
        "Time from seeing a change to having grown the Fleet",
    )
    .buckets(SECONDS),
    Family::new("muster_autoscaler_redis_up", "Whether demand is being heard through Redis"),
    Family::new("muster_autoscaler_reviews_total", "Calls to POST /scale"),
    Family::new(
        "muster_autoscaler_target_replicas",
        "The size that the policy asks for, before any delay",
    ),
    Family::new("muster_autoscaler_waiting_requests", "Requests that wait for the Fleet"),
    Family::new("muster_autoscaler_watch_stale", "Whether a cache is too old to trust"),
    Family::new("muster_autoscaler_webhook_calls_total", "Calls to policies' webhooks"),
    Family::new(
        "muster_autoscaler_webhook_duration_seconds",
        "Time for a call to a policy's webhook",
    )
    .buckets(SECONDS),
];

/// What the gauges of each scaler are drawn from. Only the leader's workers add to these.
#[derive(Default)]
pub(crate) struct Readings(Mutex<HashMap<Uid, Reading>>);

/// One scaler's last evaluation.
pub(crate) struct Reading {
    /// Its namespace, its name and its Fleet's.
    labels: [Text; 3],
    dry_run: bool,
    status: ScalerStatus,
    outcome: Evaluation,
}

impl Reading {
    pub fn new(scaler: &Scaler, status: &ScalerStatus, outcome: Evaluation) -> Self {
        let labels =
            [&scaler.meta.namespace, &scaler.meta.name, &scaler.spec.fleet_name].map(Text::clone);
        Self { labels, dry_run: scaler.spec.dry_run, status: status.clone(), outcome }
    }

    fn set(&self, gauge: &'static str, more: Option<(&'static str, &str)>, value: impl Into<f64>) {
        self.set_for(&self.labels[2], gauge, more, value.into());
    }

    fn set_for(
        &self,
        fleet: &str,
        gauge: &'static str,
        more: Option<(&'static str, &str)>,
        value: f64,
    ) {
        let [namespace, name, _] = self.labels.each_ref().map(Text::as_str);
        let labels = [("fleet_name", fleet), ("name", name), ("namespace", namespace)];
        let labels = labels.into_iter().chain(more).map(|(label, text)| (label, text.to_owned()));
        let mut labels = Vec::from_iter(labels);
        labels.sort();
        gauge!(gauge, &labels).set(value);
    }

    /// Why the scaler writes nothing, if it does not.
    fn inaction(&self) -> Option<&'static str> {
        match self.outcome {
            Evaluation::StoodDown(_) => Some("stood_down"),
            _ if self.dry_run => Some("dry_run"),
            Evaluation::Paused { .. } => Some("paused"),
            _ => None,
        }
    }

    fn mode(&self) -> &'static str {
        self.inaction().unwrap_or("active")
    }

    fn decision(&self) -> &'static str {
        if let Some(why) = self.inaction() {
            return why;
        }
        match &self.outcome {
            _ if !self.status.able_to_scale => "failed",
            Evaluation::Sized(sized) if sized.to() > sized.from() => "grow",
            Evaluation::Sized(sized) if sized.to() < sized.from() => "shrink",
            _ => "hold",
        }
    }
}

impl Readings {
    pub fn insert(&self, scaler: &Uid, reading: Reading) {
        counter!("muster_autoscaler_decisions_total", "decision" => reading.decision())
            .increment(1);
        self.0.lock().insert(scaler.clone(), reading);
    }

    pub fn remove(&self, scaler: &Uid) {
        self.0.lock().remove(scaler);
    }

    pub fn draw(&self) {
        for reading in self.0.lock().values() {
            draw_own(reading);
            draw_agones(reading);
        }
    }
}

/// A series that is there from the start shows its first rise.
pub(crate) fn start_at_zero() {
    for (name, label, values) in [
        (
            "muster_autoscaler_decisions_total",
            "decision",
            &["grow", "shrink", "hold", "failed"][..],
        ),
        ("muster_autoscaler_webhook_calls_total", "outcome", &["ok", "failed"]),
        ("muster_autoscaler_reviews_total", "outcome", &["ok", "refused"]),
    ] {
        values.iter().for_each(|value| counter!(name, label => *value).increment(0));
    }
    let _ = histogram!("muster_autoscaler_reaction_seconds");
    let _ = histogram!("muster_autoscaler_webhook_duration_seconds");
    gauge!("muster_autoscaler_leader").set(0);
}

pub(crate) fn called_webhook(is_ok: bool, elapsed: Duration) {
    let outcome = if is_ok { "ok" } else { "failed" };
    counter!("muster_autoscaler_webhook_calls_total", "outcome" => outcome).increment(1);
    histogram!("muster_autoscaler_webhook_duration_seconds").record(elapsed);
}

fn draw_own(reading: &Reading) {
    let Some(sized) = reading.outcome.sizing() else { return };
    let set = |gauge, value: f64| reading.set(gauge, Some(("mode", reading.mode())), value);
    set("muster_autoscaler_target_replicas", sized.verdict.replicas.into());
    set("muster_autoscaler_at_maximum", (sized.verdict.limit == Some(Bound::Max)).into());
    set("muster_autoscaler_waiting_requests", sized.waiting.into());
    let ready = sized.fleets.iter().map(|one| f64::from(one.ready)).sum();
    for (position, one) in sized.fleets.iter().enumerate().filter(|_| sized.fleets.len() > 1) {
        let set =
            |gauge, value| reading.set_for(&one.name, gauge, Some(("mode", reading.mode())), value);
        let has_next = position + 1 < sized.fleets.len();
        set("muster_autoscaler_overflow_share_replicas", one.share.size.into());
        set("muster_autoscaler_overflow_full", (has_next && one.share.why.is_full()).into());
        set("muster_autoscaler_overflow_ready_replicas", ready);
    }
    let Some(need) = sized.verdict.need else { return };
    set("muster_autoscaler_adaptive_buffer", need.buffer());
    set("muster_autoscaler_adaptive_demand_per_second", need.per_second());
    set("muster_autoscaler_adaptive_burstiness", need.burstiness());
    set("muster_autoscaler_adaptive_miss_ratio_target", need.miss_rate());
    if let Some(time) = need.start_up() {
        set("muster_autoscaler_adaptive_start_up_seconds", time.as_secs_f64());
    }
}

fn draw_agones(reading: &Reading) {
    let status = &reading.status;
    // A second series for one Fleet would break the join in Agones' dashboard.
    if status.controlled_fleet.is_empty() {
        return;
    }
    reading.set("agones_fleet_autoscalers_current_replicas_count", None, status.current_replicas);
    reading.set("agones_fleet_autoscalers_desired_replicas_count", None, status.desired_replicas);
    reading.set("agones_fleet_autoscalers_able_to_scale", None, status.able_to_scale);
    reading.set("agones_fleet_autoscalers_limited", None, status.scaling_limited);
    let Some(buffer) = reading.outcome.sizing().and_then(|sized| sized.entry.buffer()) else {
        return;
    };
    let set = |gauge, kind, value: f64| reading.set(gauge, Some(("type", kind)), value);
    set("agones_fleet_autoscalers_buffer_limits", "min", buffer.bounds().0);
    set("agones_fleet_autoscalers_buffer_limits", "max", buffer.bounds().1);
    let (kind, size) = match buffer.size() {
        Amount::Count(count) => ("count", count as f64),
        Amount::Percent(percent) => ("percentage", percent.into()),
    };
    set("agones_fleet_autoscalers_buffer_size", kind, size);
}
