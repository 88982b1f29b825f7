//! Follows each server from its creation until it has been up for a while, or has failed.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use muster_model::{Cause, Name, Pod, Server, State, Text, Uid};

use crate::{
    Diagnosis, Happened, ServerEvent, StartTime, StartTimes,
    diagnosis::{Crashes, describe},
};

/// A younger pod has little to say.
const READ_AFTER: Duration = Duration::from_secs(3);
/// For each Fleet, one pod that is starting and one that has failed may be read this often.
const READ_EVERY: Duration = Duration::from_secs(5);
/// A server that turns Unhealthy this soon after Ready, with no match, has failed to start.
const INFANCY: Duration = Duration::from_secs(10);
const FAILURES_KEPT_FOR: Duration = Duration::from_mins(5);
const MOST_FAILURES: usize = 256;
/// One failure may be its node's fault.
const CRASHING_FROM: usize = 2;

pub struct Starts {
    pub times: StartTimes,
    /// Only the Fleets that have something under way, or lately had.
    fleets: BTreeMap<Name, FleetStarts>,
}

#[derive(Default)]
struct FleetStarts {
    /// Oldest first.
    starting: BTreeMap<(Timestamp, Uid), Arc<Server>>,
    /// Those that came up within [`INFANCY`], and when.
    young: VecDeque<(Timestamp, Arc<Server>)>,
    failures: VecDeque<FailedStart>,
    /// The last two that were read, newest first.
    pods: Vec<(Arc<Server>, Pod)>,
    /// Pods that wait get nodes one by one, so this lasts while any waits.
    lacks_nodes: bool,
    start_read_at: Timestamp,
    failure_read_at: Timestamp,
}

struct FailedStart {
    server: Arc<Server>,
    time: Timestamp,
    /// A game that exits with 0 leaves its server Shutdown, as a scale-down does. Its pod tells.
    is_certain: bool,
    is_read: bool,
    is_present: bool,
    end: Option<(Cause, Text)>,
}

fn since(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).try_into().unwrap_or_default()
}

fn place(server: &Server) -> (Timestamp, Uid) {
    (server.meta.created, server.meta.uid.clone())
}

impl Starts {
    pub fn new(times: StartTimes) -> Self {
        Self { times, fleets: BTreeMap::new() }
    }

    pub fn see(&mut self, event: &ServerEvent, now: Timestamp) {
        let Some(server) = event.server() else { return };
        let (uid, state) = (&server.meta.uid, server.status.state);
        let is_start = matches!(event.happened, Happened::Starting | Happened::Started(_));
        if !is_start && event.after.is_some() && server.is_allocatable() {
            return;
        }
        let fleet = self.fleets.entry(server.group()).or_default();
        fleet.starting.remove(&place(server));
        // What its pod said holds only while its state does.
        let is_same = |read: &Server| event.after.is_some() && read.status.state == state;
        fleet.pods.retain(|(read, _)| read.meta.uid != *uid || is_same(read));
        let is_unused = server.last_allocated().is_none() && server.meta.deleted.is_none();
        let has_crashed = state == State::Unhealthy && is_unused;
        match event.happened {
            _ if event.after.is_none() => {
                let own = fleet.failures.iter_mut().filter(|one| one.server.meta.uid == *uid);
                own.for_each(|failure| failure.is_present = false);
            }
            // Agones keeps it for a while, and an Event says why its pod was refused.
            _ if server.is(State::Error) && server.status.reason.is_none() => {
                fleet.starting.insert(place(server), server.clone());
            }
            Happened::Starting if state.is_before_ready() => {
                fleet.starting.insert(place(server), server.clone());
            }
            Happened::Started(StartTime { queued, booting }) => {
                self.times.record(server.group(), queued + booting);
                fleet.young.push_back((now, server.clone()));
            }
            Happened::NeverStarted if has_crashed || state == State::Shutdown => {
                fleet.fail(server, now)
            }
            _ if has_crashed && fleet.young.iter().any(|(_, young)| young.meta.uid == *uid) => {
                fleet.fail(server, now)
            }
            _ => {}
        }
    }

    /// Counts a failure from before the watch began, of a server that was made like `sibling`.
    pub fn recall_failure(&mut self, sibling: &Arc<Server>, time: Timestamp) {
        let server = sibling.clone();
        let failure = FailedStart {
            server,
            time,
            is_certain: true,
            is_read: true,
            is_present: false,
            end: None,
        };
        let failures = &mut self.fleets.entry(sibling.group()).or_default().failures;
        failures.insert(failures.partition_point(|known| known.time < time), failure);
    }

    /// The server whose pod is most worth reading now. Tell [`Self::pod_read`] of what it says.
    /// This also lets go of what is old, so call it now and then.
    pub fn next_pod(&mut self, now: Timestamp) -> Option<Arc<Server>> {
        self.fleets.retain(|_, fleet| {
            fleet.age(now);
            !(fleet.starting.is_empty() && fleet.young.is_empty() && fleet.failures.is_empty())
        });
        // A failed server's pod is about to be deleted.
        if let Some(failed) = self.fleets.values_mut().find_map(|fleet| fleet.next_failure(now)) {
            return Some(failed);
        }
        let due =
            self.fleets.values_mut().filter_map(|fleet| Some((fleet.next_start(now)?, fleet)));
        let (server, fleet) = due.min_by_key(|(_, fleet)| fleet.start_read_at)?;
        fleet.start_read_at = now;
        Some(server)
    }

    pub fn pod_read(&mut self, server: &Arc<Server>, pod: Pod) {
        let Some(fleet) = self.fleets.get_mut(&server.group()) else { return };
        let is_its_own = |other: &Server| other.meta.uid == server.meta.uid;
        if fleet.starting.get(&place(server)).is_some_and(|s| s.status.state == server.status.state)
        {
            if server.status.state < State::Scheduled {
                fleet.lacks_nodes = matches!(pod, Pod::NoNode(_));
            }
            fleet.pods.retain(|(read, _)| !is_its_own(read));
            fleet.pods.truncate(1);
            fleet.pods.insert(0, (server.clone(), pod));
        } else if let Some(failure) = fleet.failures.iter_mut().rfind(|one| is_its_own(&one.server))
        {
            // The kubelet's time is cut to a whole second.
            let ended_first = |time| since(time, failure.time) >= Duration::from_secs(1);
            let cause = match &pod {
                Pod::Refused(_) => Cause::PodRefused,
                Pod::Exited(exit) if exit.time.is_none_or(ended_first) || failure.is_certain => {
                    Cause::Crashing
                }
                _ => return,
            };
            (failure.is_certain, failure.end) = (true, Some((cause, describe(&pod).into())));
        }
    }

    /// The longest of the Fleet's recent starts.
    pub fn start_up(&self, fleet: &Name) -> Option<Duration> {
        self.times.longest(fleet)
    }

    pub fn diagnose(&self, name: &Name, now: Timestamp) -> Diagnosis {
        let Some(fleet) = self.fleets.get(name) else { return Diagnosis::default() };
        let is_slow = |server: &&Arc<Server>| self.times.slow_after(name) <= server.age(now);
        let pods = fleet.pods.iter().map(|(server, pod)| (Server::clone(server), pod.clone()));
        Diagnosis {
            crashes: fleet.crashes(now),
            no_node_for: fleet.oldest_without_a_node().map(|server| server.age(now)),
            pods: pods.collect(),
            slow: fleet.starting.values().next().filter(is_slow).map(|server| server.status.state),
        }
    }

    /// Of every Fleet that has had a start lately.
    pub fn diagnoses(&self, now: Timestamp) -> BTreeMap<Name, Diagnosis> {
        self.fleets.keys().map(|name| (name.clone(), self.diagnose(name, now))).collect()
    }
}

impl FleetStarts {
    fn fail(&mut self, server: &Arc<Server>, time: Timestamp) {
        self.young.retain(|(_, young)| young.meta.uid != server.meta.uid);
        self.failures.drain(..self.failures.len().saturating_sub(MOST_FAILURES - 1));
        self.failures.push_back(FailedStart {
            server: server.clone(),
            time,
            is_certain: server.status.state == State::Unhealthy || server.status.reason.is_some(),
            is_read: false,
            is_present: true,
            end: server.status.reason.clone().map(|why| (Cause::Crashing, why)),
        });
    }

    fn oldest_without_a_node(&self) -> Option<&Arc<Server>> {
        let mut waiting = self.starting.values().take_while(|_| self.lacks_nodes);
        waiting.find(|server| server.status.state < State::Scheduled)
    }

    /// Each server that has stayed up clears the earlier failures of its build.
    fn age(&mut self, now: Timestamp) {
        self.lacks_nodes = self.oldest_without_a_node().is_some();
        while let Some((up, server)) = self.young.pop_front_if(|(up, _)| since(*up, now) >= INFANCY)
        {
            self.failures.retain(|one| one.server.build() != server.build() || one.time > up);
        }
        self.failures.retain(|one| since(one.time, now) < FAILURES_KEPT_FOR);
    }

    fn next_failure(&mut self, now: Timestamp) -> Option<Arc<Server>> {
        let is_due = since(self.failure_read_at, now) >= READ_EVERY;
        let is_fresh = |one: &&mut FailedStart| !one.is_read && since(one.time, now) < READ_EVERY;
        let failure = self.failures.back_mut().filter(|one| is_due && is_fresh(one))?;
        failure.is_read = true;
        self.failure_read_at = now;
        Some(failure.server.clone())
    }

    /// The oldest start and the newest take turns, since one stuck server must not hide a new build.
    fn next_start(&self, now: Timestamp) -> Option<Arc<Server>> {
        let born_by = now.checked_sub(READ_AFTER).ok()?;
        let mut old_enough = self.starting.range(..(born_by, Uid::default())).map(|(_, one)| one);
        let oldest = old_enough.next().filter(|_| since(self.start_read_at, now) >= READ_EVERY)?;
        let was_last = self.pods.first().is_some_and(|(read, _)| read.meta.uid == oldest.meta.uid);
        Some(old_enough.next_back().filter(|_| was_last).unwrap_or(oldest).clone())
    }

    /// The failures of the build that failed last, if it is still being tried.
    fn crashes(&self, now: Timestamp) -> Option<Crashes> {
        let certain = || self.failures.iter().filter(|failure| failure.is_certain);
        let last = certain().next_back()?;
        let build = last.server.build();
        let of_build = || certain().filter(|failure| failure.server.build() == build);
        let newest = self.starting.values().next_back();
        let is_tried = last.is_present
            || newest.is_some_and(|server| server.build() == build)
            || self.starting.values().take(MOST_FAILURES).any(|server| server.build() == build);
        let count = of_build().count();
        (is_tried && count >= CRASHING_FROM).then(|| Crashes {
            build: build.cloned(),
            count,
            // In whole minutes, so that a status which holds it is not rewritten every second.
            within: of_build().next().map_or(Duration::ZERO, |first| {
                Duration::from_mins(since(first.time, now).as_secs() / 60 + 1)
            }),
            end: of_build().rev().find_map(|failure| failure.end.clone()),
        })
    }
}
