//! Finds all that a child has started, even what has left its process group, as `timeout` and
//! `setsid` do.
//!
//! Each child gets a number in a variable that is named after this run of muster, and its
//! descendants inherit it.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tokio::{sync::Mutex, task::spawn_blocking, time::sleep};

use super::signals::{self, Signal};

/// A process may fork between being found and being killed, so killing takes a few rounds.
const ROUNDS: usize = 10;
const TIME_TO_DIE: Duration = Duration::from_millis(50);

pub(super) type Mark = u64;

pub(super) struct Lineage {
    pub run: u64,
    next: AtomicU64,
    latest: Mutex<Search>,
}

struct Search {
    began: Instant,
    found: Vec<Descendant>,
}

struct Descendant {
    pid: u32,
    group: Option<u32>,
    mark: Option<Mark>,
}

impl Lineage {
    pub fn new() -> Self {
        let latest = Mutex::new(Search { began: Instant::now(), found: Vec::new() });
        Self { run: fastrand::u64(..), next: AtomicU64::new(0), latest }
    }

    /// A new child's mark, and the variable to put it in.
    pub fn mark(&self) -> (Mark, String) {
        (self.next.fetch_add(1, Relaxed), variable(self.run))
    }

    /// The living processes in this group or with this mark. Those who ask at one time share a search.
    pub async fn find(&self, group: u32, mark: Mark) -> Vec<u32> {
        let (asked, run) = (Instant::now(), self.run);
        let mut latest = self.latest.lock().await;
        if latest.began <= asked {
            let began = Instant::now();
            let found = spawn_blocking(move || search(run)).await.unwrap_or_default();
            *latest = Search { began, found };
        }
        let is_kin = |found: &&Descendant| found.group == Some(group) || found.mark == Some(mark);
        latest.found.iter().filter(is_kin).map(|found| found.pid).collect()
    }

    /// Returns when none can be found.
    pub async fn kill(&self, group: u32, mark: Mark) {
        for _ in 0..ROUNDS {
            if !kill(self.find(group, mark).await) {
                break;
            }
            sleep(TIME_TO_DIE).await;
        }
    }
}

/// Kills every process that is left of a run of muster.
pub fn sweep(run: u64) {
    for _ in 0..ROUNDS {
        if !kill(search(run).iter().filter_map(|found| found.mark.and(Some(found.pid))).collect()) {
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

/// Every process but the zombies, which in a container may never be reaped.
fn search(run: u64) -> Vec<Descendant> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let start = variable(run) + "=";
    let living = system.processes().values().filter(|p| p.status() != ProcessStatus::Zombie);
    Vec::from_iter(living.map(|process| {
        let (pid, mut entries) = (process.pid().as_u32(), process.environ().iter());
        let mark = entries.find_map(|entry| entry.to_str()?.strip_prefix(&start)?.parse().ok());
        Descendant { pid, group: signals::group_of(pid), mark }
    }))
}
