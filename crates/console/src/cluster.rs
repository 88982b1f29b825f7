//! A cluster as one user may see it. Nothing here writes.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::join_all;
use jiff::Timestamp;
use muster_cluster::{
    Choice, Cluster, ConnectError, Error, Fleets, Kube, Mirror, PastEvent, Peers, ServerLives,
    Watch,
};
use muster_model::{
    ClusterPolicy, Fleet, Meta, Node, Pod, Server, ServerSet, State, Text,
    rule::Rule,
    scaler::{AgonesScaler, Ceiling, Scaler},
};
use muster_report::{Activity, Ended, EventRow, Snapshot};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{
    Source, past,
    probe::{self, Findings, Probe},
};

const MAX_SILENCE: Duration = Duration::from_secs(30);
/// How many pods are read before the first answer. More are read as time passes.
const FIRST_PODS: usize = 32;

pub struct ClusterSource {
    name: String,
    probe: Probe,
    kube: Arc<Kube>,
    starts: Arc<ServerLives>,
    server_watch: Watch,
    activity: Arc<Mutex<Activity>>,
    fleets: Mirror<Fleet>,
    scalers: Mirror<Scaler>,
    agones_scalers: Mirror<AgonesScaler>,
    ceilings: Mirror<Ceiling>,
    rules: Mirror<Rule>,
    sets: Mirror<ServerSet>,
    nodes: Mirror<Node>,
    policies: Mirror<ClusterPolicy>,
}

impl ClusterSource {
    /// Starts to watch, whether or not the cluster answers yet. No `context` is the current one.
    pub async fn open(
        context: Option<&str>,
        namespaces: &[Text],
    ) -> Result<Arc<Self>, ConnectError> {
        let choice = context.map_or(Choice::Usual, Choice::Context);
        let kube = Kube::connect(choice, "muster", namespaces, MAX_SILENCE, None).await;
        let kube = Arc::new(kube?);
        let name = context.map(str::to_owned).or_else(muster_cluster::current_context);
        let source = Arc::new(Self::watch(name.unwrap_or_else(|| kube.address().into()), kube));
        let (pinged, leased) = (source.clone(), source.clone());
        tokio::spawn(async move {
            loop {
                pinged.probe.ping(&pinged.kube).await;
                sleep(probe::EVERY).await;
            }
        });
        tokio::spawn(async move {
            loop {
                sleep(2 * probe::EVERY).await;
                leased.probe.read_leases(&leased.kube, &leased.scalers.all()).await;
            }
        });
        tokio::spawn(source.starts.clone().follow(source.kube.clone(), |_| ()));
        Ok(source)
    }

    /// Returns once all that the user may read has been listed.
    pub async fn settle(&self) -> Result<(), String> {
        for (kind, watch) in self.needed() {
            while !watch.is_listed() {
                if let Some(error) = watch.failure().or(self.probe.0.lock().silence.clone()) {
                    return Err(format!("cannot list {kind}: {error}"));
                }
                sleep(Duration::from_millis(10)).await;
            }
        }
        for watch in self
            .optional()
            .map(|(_, watch)| watch)
            .into_iter()
            .chain([&self.ceilings.watch, &self.policies.watch])
        {
            while !watch.is_settled()
                && watch
                    .failure()
                    .is_none_or(|e| matches!(e, Error::NoResource | Error::Refused(_)))
            {
                sleep(Duration::from_millis(10)).await;
            }
        }
        let (servers, scalers) = (self.starts.servers(), self.scalers.all());
        tokio::join!(
            past::recall(&self.kube, &self.starts, &servers),
            join_all((0..FIRST_PODS).map(|_| self.starts.read_next(&*self.kube))),
            self.probe.read_leases(&self.kube, &scalers),
        );
        Ok(())
    }

    fn watch(name: String, kube: Arc<Kube>) -> Self {
        let activity = Arc::<Mutex<Activity>>::default();
        let starts = ServerLives::new(kube.start_times());
        let (told, followed) = (activity.clone(), starts.clone());
        let server_watch =
            kube.watch_servers(Arc::new(move |change| told.lock().see(&followed.tell(&change))));
        Self {
            fleets: Mirror::start(|sink| kube.watch_fleets(sink)),
            scalers: Mirror::start(|sink| kube.watch_scalers(sink)),
            agones_scalers: Mirror::start(|sink| kube.watch_agones_scalers(sink)),
            ceilings: Mirror::start(|sink| kube.watch_ceilings(sink)),
            rules: Mirror::start(|sink| kube.watch_rules(sink)),
            sets: Mirror::start(|sink| kube.watch_sets(sink)),
            nodes: Mirror::start(|sink| kube.watch_nodes(sink)),
            policies: Mirror::start(|sink| kube.watch_policies(sink)),
            name,
            probe: Probe::default(),
            kube,
            starts,
            server_watch,
            activity,
        }
    }

    fn needed(&self) -> [(&str, &Watch); 2] {
        [("Fleets", &self.fleets.watch), ("GameServers", &self.server_watch)]
    }

    fn optional(&self) -> [(&str, &Watch); 5] {
        [
            ("FleetScalers", &self.scalers.watch),
            ("FleetAutoscalers", &self.agones_scalers.watch),
            ("FleetRules", &self.rules.watch),
            ("GameServerSets", &self.sets.watch),
            ("Nodes", &self.nodes.watch),
        ]
    }
}

#[async_trait]
impl Source for ClusterSource {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn snapshot(&self) -> Result<Snapshot, String> {
        let Findings { silence, vacant_leases, lease_refusal } = self.probe.0.lock().clone();
        if let Some(why) = silence {
            return Err(format!("its API server does not answer ({why})"));
        }
        for (kind, watch) in self.needed() {
            watch.check().map_err(|why| format!("cannot list {kind}: {why}"))?;
        }
        let failure = |watch: &Watch| {
            watch.failure().filter(|error| *error != Error::NoResource && watch.check().is_err())
        };
        let plainly = |error: Error, verb: &str| match error {
            Error::Refused(_) => format!("you may not {verb} them"),
            other => other.to_string(),
        };
        let unlisted = self.optional().map(|(kind, watch)| {
            Some(format!("{kind} are not shown: {}", plainly(failure(watch)?, "list")))
        });
        let pods =
            self.starts.refusal().map(|why| format!("Pods are not shown: {}", plainly(why, "get")));
        let leases = lease_refusal.map(|why| {
            format!("Leases would show an autoscaler that has stopped: {}", plainly(why, "get"))
        });
        let servers = self.starts.servers();
        let (start_times, diagnoses) = {
            let starts = self.starts.lock();
            (starts.times.clone(), starts.diagnoses(Timestamp::now()))
        };
        Ok(Snapshot {
            has_every_node: true,
            time: Timestamp::now(),
            fleets: self.fleets.all(),
            servers,
            scalers: self.scalers.all(),
            agones_scalers: self.agones_scalers.all(),
            ceilings: self.ceilings.all(),
            rules: self.rules.all(),
            sets: self.sets.all(),
            nodes: self.nodes.all(),
            policies: self.policies.all(),
            start_times,
            diagnoses,
            ended: self.activity.lock().endings.recent(Timestamp::now()),
            vacant_leases,
            may_lack_scalers: failure(&self.scalers.watch)
                .or(failure(&self.agones_scalers.watch))
                .is_some(),
            rejected_edit: None,
            notes: unlisted.into_iter().chain([pods, leases]).flatten().collect(),
        })
    }

    fn fleets(&self) -> Vec<Arc<Fleet>> {
        self.fleets.all()
    }

    fn activity(&self) -> &Mutex<Activity> {
        &self.activity
    }

    async fn pod(&self, server: &Server) -> Option<Pod> {
        let state = server.status.state;
        if !state.is_first_start() && state != State::Unhealthy {
            return None;
        }
        self.kube.pod(&server.meta.full_name()).await.ok()?
    }

    async fn recall(&self, name: &str) -> Option<Ended> {
        let (namespace, name) = name.split_once('/').map_or((None, name), |(a, b)| (Some(a), b));
        let mut events = self.kube.events_of_name(name).await.ok()?;
        events.retain(|event| namespace.is_none_or(|wanted| event.subject.namespace == wanted));
        past::ended(&events)
    }

    async fn events(&self, server: &Meta) -> Vec<EventRow> {
        let row = |PastEvent { time, warning, reason, message, .. }| EventRow {
            time,
            warning,
            reason,
            message,
        };
        match self.kube.events_of(server).await {
            Ok(events) => events.into_iter().map(row).collect(),
            Err(error) => vec![EventRow {
                time: Timestamp::now(),
                warning: true,
                reason: "NotShown".into(),
                message: format!("cannot list its Events: {error}").into(),
            }],
        }
    }
}
