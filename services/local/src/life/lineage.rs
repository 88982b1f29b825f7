//! Finds all that a child has started, even what has left its process group, as `timeout` and
//! `setsid` do.
//!
//! Each child gets a number in a variable that is named after this run of muster, and its
//! descendants inherit it.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tokio::{sync::Mutex, task::spawn_blocking};

use super::signals::{self, Signal};

/// A process may fork between being found and being killed, so killing takes a few rounds.
const ROUNDS: usize = 10;

pub(super) type Mark = u64;

pub(super) struct Lineage {
    pub run: u64,
    next: AtomicU64,
    /// When the latest search began, and the processes that it found.
    latest: Mutex<(Instant, Vec<(u32, Mark)>)>,
}

impl Lineage {
    pub fn new() -> Self {
        let latest = Mutex::new((Instant::now(), Vec::new()));
        Self { run: fastrand::u64(..), next: AtomicU64::new(0), latest }
    }

    /// A new child's mark, and the variable to put it in.
    pub fn mark(&self) -> (Mark, String) {
        (self.next.fetch_add(1, Relaxed), variable(self.run))
    }

    /// The living processes with this mark. Those who ask at one time share a search.
    pub async fn find(&self, mark: Mark) -> Vec<u32> {
        let (asked, run) = (Instant::now(), self.run);
        let mut latest = self.latest.lock().await;
        if latest.0 <= asked {
            *latest =
                (Instant::now(), spawn_blocking(move || search(run)).await.unwrap_or_default());
        }
        latest.1.iter().filter(|(_, found)| *found == mark).map(|(pid, _)| *pid).collect()
    }

    pub async fn kill(&self, mark: Mark) {
        for _ in 0..ROUNDS {
            if !kill(self.find(mark).await) {
                break;
            }
        }
    }
}

/// Kills every process that is left of a run of muster.
pub fn sweep(run: u64) {
    for _ in 0..ROUNDS {
        if !kill(search(run).into_iter().map(|(pid, _)| pid).collect()) {
            break;
        }
    }
}

/// Returns whether there were any.
fn kill(processes: Vec<u32>) -> bool {
    processes.iter().for_each(|&pid| signals::to_process(pid, Signal::Kill));
    !processes.is_empty()
}

fn variable(run: u64) -> String {
    format!("MUSTER_RUN_{run}")
}

fn search(run: u64) -> Vec<(u32, Mark)> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let start = variable(run) + "=";
    let marked = system.processes().iter().filter_map(|(pid, process)| {
        let mark =
            process.environ().iter().find_map(|entry| entry.to_str()?.strip_prefix(&start))?;
        Some((pid.as_u32(), mark.parse().ok()?))
    });
    marked.collect()
}
