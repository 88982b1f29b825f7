//! Keeps the servers in line with the manifests, as Agones' controllers do on a cluster.

mod apply;
mod plan;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use jiff::Timestamp;
use muster_cluster::Change;
use muster_model::{Fleet, Server, State, Text, Uid};
use tokio::{
    sync::{Notify, mpsc},
    time::sleep,
};

use crate::{
    life::{Host, Revision},
    manifest::{Manifests, Workload},
    store::Store,
};

pub(crate) struct Reconciler {
    store: Arc<Store>,
    host: Arc<Host>,
    /// By the workload's key.
    groups: HashMap<Text, Group>,
    /// The stored scalers, by kind and name.
    scalers: HashMap<String, Uid>,
    wake: Arc<Notify>,
    max_servers: usize,
    full: bool,
}

/// The servers of one Fleet or lone GameServer.
struct Group {
    workload: Workload,
    /// Whether the manifests still have it. If not, it lasts as long as its servers do.
    wanted: bool,
    fleet: Option<Uid>,
    revision: Arc<Revision>,
    members: Vec<(Uid, Arc<Revision>)>,
}

impl Reconciler {
    pub fn new(store: Arc<Store>, host: Arc<Host>, max_servers: usize) -> Self {
        let wake = Arc::new(Notify::new());
        let (on_fleet, on_server) = (wake.clone(), wake.clone());
        store.fleets.observe(move |_, _| on_fleet.notify_one());
        // An allocation changes no plan: the server takes the place that it had as an idle one.
        store.servers.observe(move |_, change| {
            if !matches!(change, Change::Seen(server) if server.is(State::Allocated)) {
                on_server.notify_one();
            }
        });
        Self {
            store,
            host,
            groups: HashMap::default(),
            scalers: HashMap::default(),
            wake,
            max_servers,
            full: false,
        }
    }

    pub async fn run(mut self, mut edits: mpsc::Receiver<Manifests>) {
        loop {
            let started = Instant::now();
            self.reconcile();
            // A huge Fleet is gone over less often, but never much later than a second.
            sleep((started.elapsed() * 10).min(Duration::from_secs(1))).await;
            tokio::select! {
                () = self.wake.notified() => {}
                Some(manifests) = edits.recv() => self.apply(manifests),
            }
        }
    }

    pub fn reconcile(&mut self) {
        let servers: HashMap<Uid, Arc<Server>> =
            self.store.servers.all().into_iter().map(|s| (s.meta.uid.clone(), s)).collect();
        let mut loads = HashMap::<&Text, u32>::default();
        for node in servers.values().filter_map(|server| server.loaded_node()) {
            *loads.entry(node).or_default() += 1;
        }
        let mut room = self
            .max_servers
            .saturating_sub(servers.values().filter(|s| s.meta.deleted.is_none()).count());
        let mut full = false;
        for group in self.groups.values_mut() {
            let (mut current, mut old) = (Vec::new(), Vec::new());
            group.members.retain(|(uid, revision)| {
                let list =
                    if Arc::ptr_eq(revision, &group.revision) { &mut current } else { &mut old };
                servers.get(uid).map(|server| list.push(&**server)).is_some()
            });
            let fleet =
                group.fleet.as_ref().and_then(|uid| self.store.fleets.get(uid)).unwrap_or_else(
                    || {
                        let replicas = (group.wanted && !group.revision.is_spent()).into();
                        Arc::new(Fleet { replicas, ..Fleet::default() })
                    },
                );
            let load = |node: &Text| loads.get(node).copied().unwrap_or(0);
            let mut plan = plan::plan(&fleet, group.workload.rollout, (&current, &old), &load);
            // A lone server that has ended stays to be looked at, until its manifest changes.
            plan.stop.retain(|server| {
                !(group.wanted
                    && group.revision.is_spent()
                    && current.iter().any(|s| s.meta.uid == server.meta.uid))
            });
            // A server with no process has no supervisor to see that it was shut down.
            let is_over =
                |server: &&Server| server.is(State::Shutdown) && !self.host.runs(&server.meta.uid);
            plan.stop
                .extend(current.iter().copied().filter(|_| group.fleet.is_some()).filter(is_over));
            plan.stop.into_iter().for_each(|server| stop(&self.store, &self.host, server));
            if let Some(marks) = &group.workload.overflow {
                for server in plan.overflow {
                    self.store.servers.edit(&server.meta.uid, |server| {
                        server.meta.labels.merge(&marks.labels);
                        server.meta.annotations.merge(&marks.annotations);
                    });
                }
            }
            full |= plan.start > room;
            for _ in 0..plan.start.min(room) {
                group.members.push((
                    self.host.start(&group.workload, &group.revision),
                    group.revision.clone(),
                ));
                room -= 1;
            }
        }
        self.groups.retain(|_, group| group.wanted || !group.members.is_empty());
        if full && !self.full {
            tracing::warn!(
                "not starting more than {} servers; raise --max-servers",
                self.max_servers
            );
        }
        self.full = full;
    }
}

/// Conditional, like an allocation: of the two, whichever comes first wins.
fn stop(store: &Store, host: &Host, server: &Server) {
    let mut stopped = server.clone();
    stopped.meta.deleted = Some(Timestamp::now());
    if !stopped.status.state.is_final() {
        (stopped.status.state, stopped.status.reason) = (State::Shutdown, None);
    }
    if store.servers.swap(server, stopped).is_ok() && !host.runs(&server.meta.uid) {
        store.servers.delete(&server.meta.uid);
    }
}
