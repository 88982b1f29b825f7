//! Whether the API server answers. While it does not, games cannot show their players, and a watch
//! can take many seconds to tell that from quiet.

use std::time::{Duration, Instant};

use muster_cluster::{Rules, Servers};
use muster_model::{Name, rule::Rule};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

const PROBE_EVERY: Duration = Duration::from_secs(1);
/// A longer time between two answers is a gap.
const LONGEST_SILENCE: Duration = Duration::from_millis(2500);

#[derive(Default)]
pub(super) struct ApiGaps(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    /// `None` while no rule goes by what games show.
    at: Option<Instant>,
    gaps: u64,
}

impl ApiGaps {
    /// Reads a server that need not exist, for as long as it is polled.
    pub async fn probe(&self, servers: &dyn Servers, rules: &Rules) {
        let needs_probe =
            |rule: &Rule| rule.spec.reclaim.as_ref().is_some_and(|r| r.occupancy.is_some());
        loop {
            if let Some(rule) = rules.objects.filter(needs_probe).first() {
                self.0.lock().at.get_or_insert_with(Instant::now);
                let name = Name::new(rule.meta.namespace.clone(), "muster-probe");
                let is_answered =
                    matches!(timeout(LONGEST_SILENCE, servers.read(&name)).await, Ok(Ok(_)));
                let is_gap = !is_answered || self.trouble().is_some();
                let mut heard = self.0.lock();
                heard.gaps += u64::from(is_gap);
                heard.at = if is_answered { Some(Instant::now()) } else { heard.at };
            } else {
                self.0.lock().at = None;
            }
            sleep(PROBE_EVERY).await;
        }
    }

    pub fn gaps(&self) -> u64 {
        self.0.lock().gaps
    }

    pub fn trouble(&self) -> Option<String> {
        let is_silent = self.0.lock().at?.elapsed() > LONGEST_SILENCE;
        is_silent.then(|| "the API server does not answer".into())
    }
}
