//! A run's figures, as text or JSON.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use crate::drive::Run;

#[derive(Serialize)]
pub struct Report {
    requests: u64,
    granted: u64,
    failed: u64,
    failures: BTreeMap<String, u64>,
    seconds: f64,
    per_second: f64,
    p50_ms: f64,
    p90_ms: f64,
    p99_ms: f64,
    max_ms: f64,
    servers_used: usize,
    granted_twice: u64,
    /// `None` without an audit.
    mismatched: Option<u64>,
}

impl Report {
    pub fn new(run: &Run, granted_twice: u64, mismatched: Option<u64>) -> Self {
        let (requests, failed) = (run.latencies.len(), run.failures.values().sum::<u64>());
        let granted = run.granted.values().sum::<i64>().unsigned_abs();
        let millis = |quantile| run.latencies.value_at_quantile(quantile) as f64 / 1e3;
        let seconds = run.elapsed.as_secs_f64();
        Self {
            requests,
            granted,
            failed,
            failures: run.failures.clone(),
            seconds,
            per_second: (granted as f64 / seconds.max(1e-6)).round(),
            p50_ms: millis(0.5),
            p90_ms: millis(0.9),
            p99_ms: millis(0.99),
            max_ms: millis(1.0),
            servers_used: run.granted.len(),
            granted_twice,
            mismatched,
        }
    }

    pub fn is_clean(&self) -> bool {
        self.failed == 0 && self.granted_twice == 0 && self.mismatched.unwrap_or(0) == 0
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requests, granted, seconds, per_second, p50_ms, p90_ms, p99_ms, max_ms, .. } =
            self;
        writeln!(f, "granted  {granted} of {requests} in {seconds:.2} s, {per_second} a second")?;
        writeln!(
            f,
            "latency  p50 {p50_ms:.1} ms, p90 {p90_ms:.1} ms, p99 {p99_ms:.1} ms, max {max_ms:.1} ms"
        )?;
        writeln!(f, "servers  {} used, {} granted twice", self.servers_used, self.granted_twice)?;
        for (message, count) in &self.failures {
            writeln!(f, "failed   {count}: {message}")?;
        }
        match self.mismatched {
            Some(0) => writeln!(f, "audit    the grants and the stored servers agree"),
            Some(count) => writeln!(f, "audit    {count} mismatched"),
            None => Ok(()),
        }
    }
}
