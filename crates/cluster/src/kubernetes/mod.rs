//! The seam's Kubernetes side.

mod api;
mod budget;
mod events;
mod feed;
mod lease;
mod patch;

use std::{sync::Arc, time::Duration};

use api::{Api, Header};
pub use api::{Choice, ConnectError, current_context};
use async_trait::async_trait;
use budget::Budget;
pub use budget::WriteRate;
pub use events::PastEvent;
use events::Recorder;
use feed::Feed;
use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
pub use lease::{Fitness, Held, Lease};
use muster_fleet::StartTimes;
use muster_model::{
    ClusterPolicy, Fleet, Map, Meta, Name, Node, Object, Pod, Server, ServerSet, State, Text,
    Version,
    rule::{Rule, RuleStatus},
    scaler::{AgonesScaler, Ceiling, Scaler, ScalerStatus},
};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Cluster, Error, Event, Fleets, Kind, ListSink, Peers, Servers, Sink, Urgency, Watch,
    watch::Stream,
};

pub struct Kube {
    api: Api,
    /// None is all.
    namespaces: Vec<Text>,
    max_silence: Duration,
    budget: Arc<Budget>,
    events: Recorder,
}

impl Kube {
    /// `component` signs writes and Events.
    pub async fn connect(
        choice: Choice<'_>,
        component: &'static str,
        namespaces: &[Text],
        max_silence: Duration,
        write_rate: Option<WriteRate>,
    ) -> Result<Self, ConnectError> {
        let api = Api::connect(choice, component).await?;
        let mut namespaces = namespaces.to_vec();
        namespaces.sort();
        namespaces.dedup();
        let budget = Arc::new(Budget::new(write_rate));
        let events = Recorder::start(api.clone(), budget.clone(), component);
        Ok(Self { api, namespaces, max_silence, budget, events })
    }

    /// No `namespace` is that of the pod or the kubeconfig.
    pub fn lease(&self, namespace: Option<Text>, name: Text, duration: Duration) -> Lease {
        let namespace = namespace.unwrap_or_else(|| self.api.default_namespace().into());
        let host = std::env::var("HOSTNAME").unwrap_or_default();
        let identity = format!("{host}_{}", uuid::Uuid::new_v4());
        Lease::new(self.api.clone(), Name { namespace, name }, identity, duration)
    }

    pub async fn config_map(&self, name: &Name) -> Result<Option<Map>, Error> {
        let found: Option<ConfigMap> = self.api.find(&api::object(Kind::CONFIG_MAP, name)).await?;
        Ok(found.map(|found| found.data.into_iter().flatten().collect()))
    }

    pub fn address(&self) -> &str {
        &self.api.address
    }

    /// Any answer will do, even a refusal.
    pub async fn ping(&self, limit: Duration) -> Result<(), Error> {
        // A list with no version must be up to date, so it fails with a frozen etcd too.
        let path = api::collection(Kind::FLEET, self.scopes().next().flatten()) + "?limit=1";
        match self.api.fetch(Method::GET, &path, None, limit).await {
            Ok(_) | Err(Error::Refused(_) | Error::NoResource) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// When a Lease was last renewed, if nobody holds it now.
    pub async fn vacant_since(&self, lease: &Name) -> Result<Option<Timestamp>, Error> {
        lease::vacant_since(&self.api, lease).await
    }

    /// The Events of any server that has had this name.
    pub async fn events_of_name(&self, name: &str) -> Result<Vec<PastEvent>, Error> {
        self.server_events(&format!("involvedObject.name={name}")).await
    }

    /// The Events of one object.
    pub async fn events_of(&self, subject: &Meta) -> Result<Vec<PastEvent>, Error> {
        let fields = format!("involvedObject.uid={}", subject.uid);
        events::list(&self.api, Some(&subject.namespace), &fields).await
    }

    /// Some of the Events by which Agones says that a server has entered `state`.
    pub async fn events_of_state(&self, state: State) -> Result<Vec<PastEvent>, Error> {
        self.server_events(&format!("reason={state}")).await
    }

    async fn server_events(&self, field: &str) -> Result<Vec<PastEvent>, Error> {
        let fields = format!("involvedObject.kind=GameServer,{field}");
        let each = self.scopes().map(|scope| events::list(&self.api, scope, &fields));
        Ok(futures_util::future::try_join_all(each).await?.concat())
    }

    async fn patch(
        &self,
        path: &str,
        patch: &serde_json::Value,
        urgency: Urgency,
    ) -> Result<Version, Error> {
        let _turn = self.budget.turn_to_write(urgency).await?;
        let stored: Header = self.api.call(Method::PATCH, path, Some(patch)).await?;
        Ok(stored.metadata.version)
    }

    fn scopes(&self) -> impl Iterator<Item = Option<&str>> {
        let all = self.namespaces.is_empty().then_some(None);
        self.namespaces.iter().map(|namespace| Some(namespace.as_str())).chain(all)
    }

    fn watch<T: Object + DeserializeOwned>(&self, kind: Kind, sink: Sink<T>) -> Watch {
        self.watch_all(&[kind], false, sink)
    }

    /// Of what `is_optional`, the lack of the CRD or of the right is no cause for a warning.
    fn watch_all<T: Object + DeserializeOwned>(
        &self,
        kinds: &[Kind],
        is_optional: bool,
        sink: Sink<T>,
    ) -> Watch {
        let paths =
            kinds.iter().flat_map(|kind| self.scopes().map(|scope| api::collection(*kind, scope)));
        Watch {
            streams: paths.map(|path| run(self.feed(path, sink.clone()), is_optional)).collect(),
        }
    }

    fn feed<T: Object + DeserializeOwned>(&self, path: String, sink: Sink<T>) -> Feed<T> {
        Feed::new(self.api.clone(), path, sink, self.max_silence)
    }
}

fn run<T: Object + DeserializeOwned>(feed: Feed<T>, is_optional: bool) -> Stream {
    let pulse = feed.pulse.clone();
    Stream { pulse, _task: AbortOnDropHandle::new(tokio::spawn(feed.run(is_optional))) }
}

#[async_trait]
impl Cluster for Kube {
    fn watch_servers(&self, sink: Sink<Server>) -> Watch {
        self.watch(Kind::SERVER, sink)
    }

    fn watch_fleets(&self, sink: Sink<Fleet>) -> Watch {
        self.watch(Kind::FLEET, sink)
    }

    fn watch_rules(&self, sink: Sink<Rule>) -> Watch {
        self.watch_all(&[Kind::RULE], true, sink)
    }

    fn watch_sets(&self, sink: Sink<ServerSet>) -> Watch {
        self.watch(Kind::SET, sink)
    }

    fn watch_nodes(&self, sink: Sink<Node>) -> Watch {
        Watch { streams: vec![run(self.feed(api::collection(Kind::NODE, None), sink), false)] }
    }

    fn has_every_node(&self) -> bool {
        true
    }

    fn watch_ceilings(&self, sink: Sink<Ceiling>) -> Watch {
        self.watch_all(&[Kind::SCALER, Kind::AGONES_SCALER], true, sink)
    }

    async fn pod(&self, server: &Name) -> Result<Option<Pod>, Error> {
        let _turn = self.budget.turn_to_read(Urgency::Report).await?;
        if let Some(pod) = self.api.find(&api::object(Kind::POD, server)).await? {
            return Ok(Some(pod));
        }
        // Only Agones' Event has the API server's reason for refusing a pod.
        let fields = format!(
            "involvedObject.kind=GameServer,involvedObject.name={},reason=Error",
            server.name
        );
        let events = events::list(&self.api, Some(&server.namespace), &fields).await;
        Ok(events.unwrap_or_default().pop().map(|event| Pod::Refused(event.message)))
    }

    fn serves(&self, namespace: &Text) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }

    fn start_times(&self) -> StartTimes {
        StartTimes::ON_A_CLUSTER
    }

    fn record(&self, event: Event) {
        self.events.record(event);
    }
}

#[async_trait]
impl Servers for Kube {
    fn follow_servers(&self, sink: Sink<Server>, lists: ListSink) -> Watch {
        let stream = |scope: Option<&str>| {
            let mut feed = self.feed(api::collection(Kind::SERVER, scope), sink.clone());
            let (lists, namespace) = (lists.clone(), Text::from(scope.unwrap_or_default()));
            feed.on_list = Box::new(move |listing| lists(&namespace, listing));
            run(feed, false)
        };
        Watch { streams: self.scopes().map(stream).collect() }
    }

    async fn write(&self, before: &Server, after: &Server) -> Result<Version, Error> {
        // muster makes the patch, so the API server is spared checking it for typos.
        let path = api::object(Kind::SERVER, &before.meta.full_name()) + "?fieldValidation=Ignore";
        self.patch(&path, &patch::between(before, after), Urgency::Grant).await
    }

    fn games_write_conditionally(&self) -> bool {
        true
    }

    async fn read(&self, name: &Name) -> Result<Option<Server>, Error> {
        self.api.find(&api::object(Kind::SERVER, name)).await
    }

    async fn set_rule_status(
        &self,
        rule: &Meta,
        status: &RuleStatus,
        urgency: Urgency,
    ) -> Result<Version, Error> {
        let path = api::object(Kind::RULE, &rule.full_name()) + "/status";
        let metadata = json!({"resourceVersion": rule.version.to_string()});
        self.patch(&path, &json!({"metadata": metadata, "status": status}), urgency).await
    }
}

#[async_trait]
impl Fleets for Kube {
    fn watch_scalers(&self, sink: Sink<Scaler>) -> Watch {
        self.watch(Kind::SCALER, sink)
    }

    fn watch_agones_scalers(&self, sink: Sink<AgonesScaler>) -> Watch {
        self.watch(Kind::AGONES_SCALER, sink)
    }

    async fn scale(
        &self,
        fleet: &Name,
        replicas: i32,
        seen: Option<Version>,
        urgency: Urgency,
    ) -> Result<Version, Error> {
        let path = api::object(Kind::FLEET, fleet) + "/scale";
        let mut patch = json!({"spec": {"replicas": replicas}});
        if let Some(version) = seen {
            patch["metadata"] = json!({"resourceVersion": version.to_string()});
        }
        self.patch(&path, &patch, urgency).await
    }

    async fn set_status(&self, scaler: &Meta, status: &ScalerStatus) -> Result<Version, Error> {
        let path = api::object(Kind::SCALER, &scaler.full_name()) + "/status";
        self.patch(&path, &json!({"status": status}), Urgency::Report).await
    }
}

#[async_trait]
impl Peers for Kube {
    fn watch_policies(&self, sink: Sink<ClusterPolicy>) -> Watch {
        self.watch(Kind::POLICY, sink)
    }

    async fn secret(&self, name: &Name) -> Result<Option<Map<Vec<u8>>>, Error> {
        let secret: Option<Secret> = self.api.find(&api::object(Kind::SECRET, name)).await?;
        Ok(secret.map(|secret| secret.data.into_iter().flatten().map(|(k, v)| (k, v.0)).collect()))
    }
}
