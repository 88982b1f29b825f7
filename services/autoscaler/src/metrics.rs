//! The autoscaler's metrics. Those named `agones_` are Agones' own, to the letter.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use muster_model::{
    Text, Uid,
    scaler::{Scaler, ScalerStatus},
};
use muster_policy::{Amount, Bound, Outcome};
use muster_serve::metrics::{Gauge, GaugeVec, Histogram, IntCounterVec, Metrics, SECONDS};
use parking_lot::Mutex;

use crate::Autoscaler;

pub(crate) struct Instruments {
    pub leader: Gauge,
    pub reviews: IntCounterVec,
    decisions: IntCounterVec,
    pub reaction: Histogram,
    webhook_calls: IntCounterVec,
    webhook_duration: Histogram,
    /// Only the leader's workers add to these.
    readings: Mutex<HashMap<Uid, Reading>>,
}

/// One scaler's last evaluation.
pub(crate) struct Reading {
    /// Its namespace, its name and its Fleet's.
    labels: [Text; 3],
    dry_run: bool,
    status: ScalerStatus,
    outcome: Outcome,
}

impl Reading {
    pub fn new(scaler: &Scaler, status: &ScalerStatus, outcome: Outcome) -> Self {
        let labels =
            [&scaler.meta.namespace, &scaler.meta.name, &scaler.spec.fleet_name].map(Text::clone);
        Self { labels, dry_run: scaler.spec.dry_run, status: status.clone(), outcome }
    }

    fn set(&self, gauges: &GaugeVec, more_labels: &[&str], value: f64) {
        let labels = self.labels.iter().map(Text::as_str).chain(more_labels.iter().copied());
        gauges.with_label_values(&Vec::from_iter(labels)).set(value);
    }

    fn mode(&self) -> &'static str {
        match self.outcome {
            Outcome::StoodDown(_) => "stood_down",
            _ if self.dry_run => "dry_run",
            Outcome::Paused { .. } => "paused",
            _ => "active",
        }
    }

    fn decision(&self) -> &'static str {
        match &self.outcome {
            _ if self.mode() != "active" => self.mode(),
            _ if !self.status.able_to_scale => "failed",
            Outcome::Sized(sized) if sized.to > sized.from => "grow",
            Outcome::Sized(sized) if sized.to < sized.from => "shrink",
            _ => "hold",
        }
    }
}

impl Instruments {
    pub fn new(metrics: &Metrics) -> Self {
        let zeroed = |counters: IntCounterVec, values: &[&str]| {
            values.iter().for_each(|value| drop(counters.with_label_values(&[value])));
            counters
        };
        let decisions = metrics.counters(
            "muster_autoscaler_decisions_total",
            "Evaluations, by what came of them",
            &["decision"],
        );
        let calls = metrics.counters(
            "muster_autoscaler_webhook_calls_total",
            "Calls to policies' webhooks",
            &["outcome"],
        );
        let reviews = metrics.counters(
            "muster_autoscaler_reviews_total",
            "Calls to POST /scale",
            &["outcome"],
        );
        Self {
            leader: metrics
                .gauge("muster_autoscaler_leader", "Whether this replica holds the Lease"),
            decisions: zeroed(decisions, &["grow", "shrink", "hold", "failed"]),
            webhook_calls: zeroed(calls, &["ok", "failed"]),
            reviews: zeroed(reviews, &["ok", "refused"]),
            reaction: metrics.histogram(
                "muster_autoscaler_reaction_seconds",
                "Time from seeing a change to having grown the Fleet",
                SECONDS,
            ),
            webhook_duration: metrics.histogram(
                "muster_autoscaler_webhook_duration_seconds",
                "Time for a call to a policy's webhook",
                SECONDS,
            ),
            readings: Mutex::default(),
        }
    }

    pub fn read(&self, scaler: &Uid, reading: Reading) {
        self.decisions.with_label_values(&[reading.decision()]).inc();
        self.readings.lock().insert(scaler.clone(), reading);
    }

    pub fn forget(&self, scaler: &Uid) {
        self.readings.lock().remove(scaler);
    }

    pub fn called_webhook(&self, ok: bool, elapsed: Duration) {
        self.webhook_calls.with_label_values(&[if ok { "ok" } else { "failed" }]).inc();
        self.webhook_duration.observe(elapsed.as_secs_f64());
    }
}

/// At each scrape, makes the per-scaler gauges anew, so that none outlives its scaler or policy.
pub(crate) fn mirror(metrics: &Metrics, autoscaler: &Arc<Autoscaler>) {
    let gauges = |name: &str, help: &str, more: &[&str]| {
        metrics.gauges(name, help, &[&["namespace", "name", "fleet_name"], more].concat())
    };
    let all = [
        gauges("agones_fleet_autoscalers_current_replicas_count", "The Fleet's live servers", &[]),
        gauges(
            "agones_fleet_autoscalers_desired_replicas_count",
            "The size that the Fleet is to have",
            &[],
        ),
        gauges("agones_fleet_autoscalers_able_to_scale", "Whether the scaler works", &[]),
        gauges("agones_fleet_autoscalers_limited", "Whether a bound decided the size", &[]),
        gauges(
            "agones_fleet_autoscalers_buffer_limits",
            "The bounds of the Buffer policy in force",
            &["type"],
        ),
        gauges(
            "agones_fleet_autoscalers_buffer_size",
            "The size of the Buffer policy in force",
            &["type"],
        ),
        gauges(
            "muster_autoscaler_target_replicas",
            "The size that the policy asks for, before any delay",
            &["mode"],
        ),
        gauges(
            "muster_autoscaler_at_maximum",
            "Whether the policy's maximum holds the Fleet back",
            &["mode"],
        ),
        gauges("muster_autoscaler_waiting_requests", "Requests that wait for the Fleet", &["mode"]),
    ];
    let adaptive = [
        ("buffer", "The servers or seats that an Adaptive policy keeps free"),
        ("demand_per_second", "The servers or seats that it expects to be taken each second"),
        ("burstiness", "How many of them are typically taken at once"),
        ("start_up_seconds", "The time from a server's creation to Ready, as it has measured it"),
        ("miss_ratio_target", "Its missRate, as a fraction"),
    ]
    .map(|(name, help)| gauges(&format!("muster_autoscaler_adaptive_{name}"), help, &["mode"]));
    let stale =
        metrics.gauge("muster_autoscaler_watch_stale", "Whether a cache is too old to trust");
    let autoscaler = autoscaler.clone();
    metrics.on_scrape(move || {
        stale.set(autoscaler.ready().is_err().into());
        all.iter().chain(&adaptive).for_each(GaugeVec::reset);
        for reading in autoscaler.instruments.readings.lock().values() {
            show(reading, &all);
            show_adaptive(reading, &adaptive);
        }
    });
}

fn show(
    reading: &Reading,
    [current, desired, able, limited, limits, size, target, at_maximum, waiting]: &[GaugeVec; 9],
) {
    let set = |gauges, more: &[&str], value| reading.set(gauges, more, value);
    let (status, sized, mode) = (&reading.status, reading.outcome.sizing(), reading.mode());
    if let Some(sized) = sized {
        set(target, &[mode], sized.verdict.replicas.into());
        set(at_maximum, &[mode], (sized.verdict.limit == Some(Bound::Max)).into());
        set(waiting, &[mode], sized.waiting.into());
    }
    // A second series for one Fleet would break the join in Agones' dashboard.
    if status.controlled_fleet.is_empty() {
        return;
    }
    set(current, &[], status.current_replicas.into());
    set(desired, &[], status.desired_replicas.into());
    set(able, &[], status.able_to_scale.into());
    set(limited, &[], status.scaling_limited.into());
    if let Some(buffer) = sized.and_then(|sized| sized.entry.buffer()) {
        set(limits, &["min"], buffer.bounds().0);
        set(limits, &["max"], buffer.bounds().1);
        match buffer.size() {
            Amount::Count(count) => set(size, &["count"], count as f64),
            Amount::Percent(percent) => set(size, &["percentage"], percent.into()),
        }
    }
}

fn show_adaptive(
    reading: &Reading,
    [buffer, demand, burstiness, start_up, target]: &[GaugeVec; 5],
) {
    let Some(need) = reading.outcome.sizing().and_then(|sizing| sizing.verdict.need) else {
        return;
    };
    let set = |gauges, value| reading.set(gauges, &[reading.mode()], value);
    set(buffer, need.buffer());
    set(demand, need.per_second());
    set(burstiness, need.burstiness());
    set(target, need.miss_rate());
    if let Some(time) = need.start_up() {
        set(start_up, time.as_secs_f64());
    }
}
