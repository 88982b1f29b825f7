//! The seam's local side: objects in memory, with versions, conditional writes and watches.

mod chronicle;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use chronicle::Chronicle;
use foldhash::HashMap;
use muster_cluster::{
    Change, Cluster, Error, Event, Fleets, ListSink, Peers, ServerLives, Servers, Sink, Urgency,
    Watch,
};
use muster_fleet::StartTimes;
use muster_model::{
    ClusterPolicy, Fleet, Map, Meta, Name, Node, Pod, Server, ServerSet, State, Text, Uid, Version,
    rule::{Rule, RuleStatus},
    scaler::{AgonesScaler, Ceiling, Scaler, ScalerStatus},
};
use parking_lot::Mutex;
use table::Table;
use tokio::sync::mpsc;

pub struct Store {
    pub servers: Table<Server>,
    pub fleets: Table<Fleet>,
    pub scalers: Table<Scaler>,
    pub rules: Table<Rule>,
    pub sets: Table<ServerSet>,
    pub nodes: Table<Node>,
    pub policies: Table<ClusterPolicy>,
    pub(crate) chronicle: Arc<Chronicle>,
    pub(crate) starts: Arc<ServerLives>,
    /// The games that are watching each server.
    followers: Arc<Mutex<HashMap<Uid, Vec<Follower>>>>,
}

type Follower = mpsc::Sender<Arc<Server>>;

/// A watch that falls this far behind is ended, rather than left with a gap.
const MAX_BACKLOG: usize = 4096;

impl Default for Store {
    fn default() -> Self {
        let store = Self {
            servers: Table::default(),
            fleets: Table::default(),
            scalers: Table::default(),
            rules: Table::default(),
            sets: Table::default(),
            nodes: Table::default(),
            policies: Table::default(),
            chronicle: Arc::default(),
            starts: ServerLives::new(StartTimes::ON_THIS_MACHINE),
            followers: Arc::default(),
        };
        let (lives, chronicle) = (store.starts.clone(), store.chronicle.clone());
        store.servers.observe(move |_, change| chronicle.see(&lives.tell(change)));
        let followers = store.followers.clone();
        store.servers.observe(move |_, change| match change {
            Change::Seen(server) => {
                if let Some(all) = followers.lock().get_mut(&server.meta.uid) {
                    all.retain(|one| one.try_send(server.clone()).is_ok());
                }
            }
            Change::Gone(uid) => drop(followers.lock().remove(uid)),
        });
        store
    }
}

impl Store {
    /// A server as it is now, and then every state that it takes.
    pub(crate) fn follow(&self, uid: &Uid) -> mpsc::Receiver<Arc<Server>> {
        let (follower, states) = mpsc::channel(MAX_BACKLOG);
        self.servers.hold(uid, |server| {
            if follower.try_send(server.clone()).is_ok() {
                self.followers.lock().entry(uid.clone()).or_default().push(follower);
            }
        });
        states
    }

    /// Gives a server its one final state. Returns whether it had none before.
    pub(crate) fn end_server(&self, uid: &Uid, state: State, reason: Option<String>) -> bool {
        let ended = self.servers.update(uid, |server| {
            if server.status.state.is_final() {
                return Err(());
            }
            server.status.state = state;
            server.status.reason = reason.map(Into::into);
            Ok(())
        });
        matches!(ended, Some(Ok(_)))
    }
}

#[async_trait]
impl Cluster for Store {
    fn watch_servers(&self, sink: Sink<Server>) -> Watch {
        self.servers.watch(sink)
    }

    fn watch_fleets(&self, sink: Sink<Fleet>) -> Watch {
        self.fleets.watch(sink)
    }

    fn watch_rules(&self, sink: Sink<Rule>) -> Watch {
        self.rules.watch(sink)
    }

    fn watch_sets(&self, sink: Sink<ServerSet>) -> Watch {
        self.sets.watch(sink)
    }

    fn watch_nodes(&self, sink: Sink<Node>) -> Watch {
        self.nodes.watch(sink)
    }

    fn has_every_node(&self) -> bool {
        false
    }

    fn watch_ceilings(&self, sink: Sink<Ceiling>) -> Watch {
        self.scalers.watch(Arc::new(move |change| match change {
            Change::Seen(scaler) => sink(Change::Seen(Arc::new(Ceiling::from(&*scaler)))),
            Change::Gone(uid) => sink(Change::Gone(uid)),
        }))
    }

    /// A local server is Scheduled once its game runs. It has its own `reason` for anything else.
    async fn pod(&self, server: &Name) -> Result<Option<Pod>, Error> {
        Ok(self.servers.find(server).and_then(|server| match server.status.state {
            State::Starting if server.status.node_name.is_empty() => {
                Some(Pod::NoNode("every simulated node is full".into()))
            }
            state => (state == State::Scheduled).then_some(Pod::Running),
        }))
    }

    fn serves(&self, _: &Text) -> bool {
        true
    }

    fn start_times(&self) -> StartTimes {
        StartTimes::ON_THIS_MACHINE
    }

    /// The services log what goes well themselves.
    fn record(&self, event: Event) {
        self.chronicle.record(&event);
        let Event { kind, subject, warning, message, .. } = event;
        if warning {
            tracing::warn!("{} {}: {message}", kind.name, subject.name);
        }
    }
}

/// Its clusters are its own namespaces, which need no Secret.
#[async_trait]
impl Peers for Store {
    fn watch_policies(&self, sink: Sink<ClusterPolicy>) -> Watch {
        self.policies.watch(sink)
    }

    async fn secret(&self, _: &Name) -> Result<Option<Map<Vec<u8>>>, Error> {
        Ok(None)
    }
}

#[async_trait]
impl Servers for Store {
    /// It has no gaps, and starts before any key is granted.
    fn follow_servers(&self, sink: Sink<Server>, _: ListSink) -> Watch {
        self.servers.watch(sink)
    }

    async fn write(&self, before: &Server, after: &Server) -> Result<Version, Error> {
        let mut new = before.clone();
        new.meta.labels = after.meta.labels.clone();
        new.meta.annotations = after.meta.annotations.clone();
        new.status.state = after.status.state;
        new.status.counters = after.status.counters.clone();
        new.status.lists = after.status.lists.clone();
        new.receipts = after.receipts.clone();
        new.ledger = after.ledger.clone();
        new.check_size().map_err(|problem| Error::Refused(problem.message))?;
        self.servers.swap(before, new)
    }

    fn games_write_conditionally(&self) -> bool {
        false
    }

    async fn read(&self, name: &Name) -> Result<Option<Server>, Error> {
        Ok(self.servers.find(name).as_deref().cloned())
    }

    async fn set_rule_status(
        &self,
        rule: &Meta,
        status: &RuleStatus,
        _: Urgency,
    ) -> Result<Version, Error> {
        let stored = self.rules.update(&rule.uid, |stored| {
            if stored.meta.version != rule.version {
                return Err(Error::Conflict);
            }
            stored.status = status.clone();
            Ok(())
        });
        Ok(stored.ok_or(Error::Gone)??.meta.version)
    }
}

#[async_trait]
impl Fleets for Store {
    fn watch_scalers(&self, sink: Sink<Scaler>) -> Watch {
        self.scalers.watch(sink)
    }

    /// With no Agones here, FleetAutoscalers are stored and run as FleetScalers.
    fn watch_agones_scalers(&self, _: Sink<AgonesScaler>) -> Watch {
        Watch::default()
    }

    async fn scale(
        &self,
        fleet: &Name,
        replicas: i32,
        seen: Option<Version>,
        _: Urgency,
    ) -> Result<Version, Error> {
        let uid = self.fleets.find(fleet).ok_or(Error::Gone)?.meta.uid.clone();
        let scaled = self.fleets.update(&uid, |fleet| {
            if seen.is_some_and(|seen| seen != fleet.meta.version) {
                return Err(Error::Conflict);
            }
            fleet.replicas = replicas;
            Ok(())
        });
        Ok(scaled.ok_or(Error::Gone)??.meta.version)
    }

    async fn set_status(&self, scaler: &Meta, status: &ScalerStatus) -> Result<Version, Error> {
        let stored = self.scalers.edit(&scaler.uid, |scaler| scaler.status = status.clone());
        stored.map(|scaler| scaler.meta.version).ok_or(Error::Gone)
    }
}
