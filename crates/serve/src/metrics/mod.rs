//! A process's metrics. Code anywhere records them with the `metrics` crate's macros.
//!
//! That crate's recorders cannot remove a series, so there are three kinds here. One lasts as long
//! as the process. One belongs to each [`Subject`], such as a Fleet, and goes when that does. One is
//! made for each scrape, for the gauges that mirror state.

mod process;
mod text;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

pub use metrics::{counter, gauge, histogram};
use metrics_exporter_prometheus::{
    Matcher, PrometheusBuilder, PrometheusHandle, PrometheusRecorder,
};
use muster_model::Text;
use parking_lot::{Mutex, RwLock};

/// Buckets for muster's own latencies, in seconds.
pub const SECONDS: &[f64] =
    &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

/// Agones counts a value in a bucket only when it is below the bound; Prometheus also when it is
/// equal. Histograms with this prefix keep Agones' rule, through bounds lowered by the least step.
const EXCLUSIVE: &str = "agones_";

/// A histogram keeps each sample until it is sorted into a bucket, which is done this often.
const UPKEEP_EVERY: Duration = Duration::from_secs(1);

/// What a scrape says of a metric, beside its values.
#[derive(Clone, Copy)]
pub struct Family {
    name: &'static str,
    help: &'static str,
    buckets: &'static [f64],
}

impl Family {
    pub const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, buckets: &[] }
    }

    pub const fn buckets(self, buckets: &'static [f64]) -> Self {
        Self { buckets, ..self }
    }
}

/// Something that can be deleted, and whose series should go with it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    /// Says whose job it is to [`retain`] it.
    pub kind: &'static str,
    pub namespace: Text,
    pub name: Text,
}

struct Registry {
    families: Vec<Family>,
    lasting: PrometheusHandle,
    subjects: RwLock<BTreeMap<Subject, Arc<PrometheusRecorder>>>,
    mirrors: Mutex<Vec<Box<dyn Fn() + Send>>>,
}

static REGISTRY: OnceLock<Registry> = OnceLock::new();

/// Until this is called, what is recorded goes nowhere. Only the first call counts.
pub fn install(families: &[&[Family]]) {
    REGISTRY.get_or_init(|| {
        let families = [&families.concat(), process::FAMILIES, crate::tls::FAMILIES].concat();
        let lasting = recorder(&families);
        let handle = lasting.handle();
        let _ = metrics::set_global_recorder(lasting);
        thread::spawn(|| {
            loop {
                thread::sleep(UPKEEP_EVERY);
                REGISTRY.wait().handles().iter().for_each(PrometheusHandle::run_upkeep);
            }
        });
        let mirrors = Mutex::new(vec![Box::new(process::mirror) as Box<_>]);
        Registry { families, lasting: handle, subjects: RwLock::default(), mirrors }
    });
}

/// What `record` records lasts as long as the subject is retained.
pub fn about(subject: Subject, record: impl FnOnce()) {
    let Some(Registry { subjects, families, .. }) = REGISTRY.get() else { return };
    let known = subjects.read().get(&subject).cloned();
    let recorder = known.unwrap_or_else(|| {
        subjects.write().entry(subject).or_insert_with(|| Arc::new(recorder(families))).clone()
    });
    metrics::with_local_recorder(&*recorder, record);
}

/// Drops the series of the subjects of one kind that no longer exist.
pub fn retain(kind: &str, exists: impl Fn(&Subject) -> bool) {
    let Some(Registry { subjects, .. }) = REGISTRY.get() else { return };
    // `exists` may take other locks, so it is not asked under this one.
    let all = Vec::from_iter(subjects.read().keys().filter(|one| one.kind == kind).cloned());
    for gone in all.iter().filter(|subject| !exists(subject)) {
        subjects.write().remove(gone);
    }
}

/// Runs `mirror` at each scrape. What it records is for that scrape alone.
pub fn on_scrape(mirror: impl Fn() + Send + 'static) {
    if let Some(registry) = REGISTRY.get() {
        registry.mirrors.lock().push(Box::new(mirror));
    }
}

pub(crate) fn render() -> String {
    let Some(registry) = REGISTRY.get() else { return String::new() };
    let fresh = recorder(&registry.families);
    metrics::with_local_recorder(&fresh, || registry.mirrors.lock().iter().for_each(|draw| draw()));
    let handles = registry.handles().into_iter().chain([fresh.handle()]);
    text::merge(&Vec::from_iter(handles.map(|handle| handle.render())), &registry.families)
}

impl Registry {
    fn handles(&self) -> Vec<PrometheusHandle> {
        let subjects = self.subjects.read();
        subjects.values().map(|recorder| recorder.handle()).chain([self.lasting.clone()]).collect()
    }
}

#[expect(clippy::expect_used, reason = "only an empty list of buckets is refused")]
fn recorder(families: &[Family]) -> PrometheusRecorder {
    let mut builder = PrometheusBuilder::new();
    for Family { name, buckets, .. } in families.iter().filter(|family| !family.buckets.is_empty())
    {
        let bound =
            |&bound: &f64| if name.starts_with(EXCLUSIVE) { bound.next_down() } else { bound };
        let bounds = Vec::from_iter(buckets.iter().map(bound));
        let matcher = Matcher::Full((*name).to_owned());
        builder = builder.set_buckets_for_metric(matcher, &bounds).expect("some buckets");
    }
    builder.build_recorder()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn install_for_tests() {
        let tries = |name| Family::new(name, "Tries").buckets(&[1.0, 2.0]);
        install(&[&[
            tries("agones_tries"),
            tries("muster_tries"),
            Family::new("misses", "Misses"),
        ]]);
    }

    fn lines_of(name: &str) -> Vec<String> {
        render().lines().filter(|line| line.contains(name)).map(str::to_owned).collect()
    }

    #[test]
    fn agones_buckets_exclude_their_bound_and_ours_include_it() {
        install_for_tests();
        histogram!("agones_tries").record(1.0);
        histogram!("muster_tries").record(1.0);
        let lines = lines_of("_tries");
        for line in [
            "agones_tries_bucket{le=\"1\"} 0",
            "agones_tries_bucket{le=\"2\"} 1",
            "agones_tries_bucket{le=\"+Inf\"} 1",
            "agones_tries_sum 1",
            "muster_tries_bucket{le=\"1\"} 1",
        ] {
            assert!(lines.iter().any(|found| found == line), "{line} in {lines:?}");
        }
    }

    #[test]
    fn subjects_share_one_heading_and_each_takes_its_series_with_it() {
        install_for_tests();
        for name in ["a", "b", "a"] {
            let subject = Subject { kind: "fleet", namespace: "".into(), name: name.into() };
            about(subject, || counter!("misses", "fleet" => name).increment(1));
        }
        let all = [
            "# HELP misses Misses",
            "# TYPE misses counter",
            "misses{fleet=\"a\"} 2",
            "misses{fleet=\"b\"} 1",
        ];
        assert_eq!(lines_of("misses"), all);
        retain("fleet", |fleet| fleet.name == "a");
        assert_eq!(lines_of("misses"), all[..3]);
    }
}
