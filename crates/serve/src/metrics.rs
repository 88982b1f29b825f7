//! A process's Prometheus registry.

use std::collections::HashMap;

use parking_lot::Mutex;
pub use prometheus::{Gauge, GaugeVec, Histogram, HistogramVec, IntCounter, IntCounterVec};
use prometheus::{
    HistogramOpts, Opts, Registry, TextEncoder,
    core::{Collector, MetricVec, MetricVecBuilder},
    proto::MetricFamily,
};

/// Buckets for muster's own latencies, in seconds.
pub const SECONDS: &[f64] =
    &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

/// Agones counts a value in a bucket only when it is below the bound; Prometheus also when it is
/// equal. Histograms with this prefix keep Agones' rule, through bounds lowered by the least step.
const EXCLUSIVE: &str = "agones_";

pub struct Metrics {
    registry: Registry,
    refreshers: Mutex<Vec<Box<dyn Fn() + Send>>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let metrics = Self { registry: Registry::new(), refreshers: Mutex::default() };
        #[cfg(target_os = "linux")]
        let _ = metrics
            .registry
            .register(Box::new(prometheus::process_collector::ProcessCollector::for_self()));
        metrics
    }
}

impl Metrics {
    pub fn counter(&self, name: &str, help: &str) -> IntCounter {
        self.register(IntCounter::new(name, help))
    }

    pub fn counters(&self, name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.register(IntCounterVec::new(Opts::new(name, help), labels))
    }

    pub fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        self.register(GaugeVec::new(Opts::new(name, help), labels))
    }

    pub fn gauge(&self, name: &str, help: &str) -> Gauge {
        self.register(Gauge::new(name, help))
    }

    pub fn histogram(&self, name: &str, help: &str, bounds: &[f64]) -> Histogram {
        self.histograms(name, help, &[], bounds).with_label_values::<&str>(&[])
    }

    pub fn histograms(
        &self,
        name: &str,
        help: &str,
        labels: &[&str],
        bounds: &[f64],
    ) -> HistogramVec {
        let bound =
            |&bound: &f64| if name.starts_with(EXCLUSIVE) { bound.next_down() } else { bound };
        let options = HistogramOpts::new(name, help).buckets(bounds.iter().map(bound).collect());
        self.register(HistogramVec::new(options, labels))
    }

    /// Runs `refresh` before each scrape, for gauges that mirror state and series that expire.
    pub fn on_scrape(&self, refresh: impl Fn() + Send + 'static) {
        self.refreshers.lock().push(Box::new(refresh));
    }

    pub fn render(&self) -> String {
        // Held to the end, so that one scrape never sees another's half-refreshed gauges.
        let refreshers = self.refreshers.lock();
        refreshers.iter().for_each(|refresh| refresh());
        let mut families = self.registry.gather();
        families.iter_mut().filter(|f| f.name().starts_with(EXCLUSIVE)).for_each(restore_bounds);
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }

    #[expect(clippy::expect_used, reason = "names are constants, and every test registers them")]
    fn register<C: Collector + Clone + 'static>(&self, made: prometheus::Result<C>) -> C {
        let collector = made.expect("a valid metric");
        self.registry.register(Box::new(collector.clone())).expect("a new metric name");
        collector
    }
}

fn restore_bounds(family: &mut MetricFamily) {
    for metric in family.mut_metric() {
        let mut histogram = metric.get_histogram().clone();
        let mut buckets = histogram.get_bucket().to_vec();
        buckets
            .iter_mut()
            .for_each(|bucket| bucket.set_upper_bound(bucket.upper_bound().next_up()));
        histogram.set_bucket(buckets);
        metric.set_histogram(histogram);
    }
}

/// The labels of one series.
#[derive(Clone, Copy)]
pub struct Labels<'a>(&'a HashMap<&'a str, &'a str>);

impl<'a> Labels<'a> {
    pub fn get(self, name: &str) -> &'a str {
        self.0.get(name).unwrap_or(&"")
    }
}

/// Drops the series for whose labels `keep` is false.
pub fn retain<B: MetricVecBuilder>(series: &MetricVec<B>, keep: impl Fn(Labels) -> bool) {
    for metric in series.collect().iter().flat_map(MetricFamily::get_metric) {
        let labels = metric.get_label().iter().map(|pair| (pair.name(), pair.value())).collect();
        if !keep(Labels(&labels)) {
            let _ = series.remove(&labels);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agones_buckets_exclude_their_bound_and_ours_include_it() {
        let metrics = Metrics::default();
        metrics.histogram("agones_tries", "-", &[1.0, 2.0]).observe(1.0);
        metrics.histogram("muster_tries", "-", &[1.0, 2.0]).observe(1.0);
        let text = metrics.render();
        for line in [
            "agones_tries_bucket{le=\"1\"} 0",
            "agones_tries_bucket{le=\"2\"} 1",
            "agones_tries_sum 1",
            "muster_tries_bucket{le=\"1\"} 1",
        ] {
            assert!(text.lines().any(|found| found == line), "{line} in {text}");
        }
    }
}
