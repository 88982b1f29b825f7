//! Allocation across clusters, by GameServerAllocationPolicy.
//!
//! This file decides which cluster is asked next. `remote` forwards to one cluster, and `link`
//! keeps the connection to one of its endpoints.

mod link;
mod metrics;
mod remote;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexMap;
use metrics::Instruments;
use muster_cluster::{Error, Mirror, Peers};
use muster_model::{ClusterPolicy, LabelSelector, Text, Uid};
use muster_selection::{Request, draw_clusters};
use muster_serve::metrics::Metrics;
use parking_lot::Mutex;
use remote::Remote;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{
    engine::Engine,
    front::Call,
    keys,
    outcome::{Explanation, Failure, Reply},
};

/// How many keys are remembered with the cluster that served them.
const REMEMBERED_KEYS: usize = 16_384;
/// The pause between rounds of a wait, when no cluster will hold the request itself.
const ASK_AGAIN: Duration = Duration::from_millis(500);

pub(crate) struct Clusters {
    peers: Arc<dyn Peers>,
    engine: Arc<Engine>,
    policies: Mirror<ClusterPolicy>,
    remotes: Mutex<HashMap<Uid, Arc<Remote>>>,
    /// A retry goes first to the cluster that may hold its key, even if an earlier one has room by now.
    served: Mutex<IndexMap<u64, Text, RandomState>>,
    instruments: Instruments,
}

impl Clusters {
    pub fn start(peers: Arc<dyn Peers>, engine: Arc<Engine>, metrics: &Metrics) -> Arc<Self> {
        let clusters = Arc::new(Self {
            policies: Mirror::start(|sink| peers.watch_policies(sink)),
            remotes: Mutex::default(),
            served: Mutex::default(),
            instruments: Instruments::new(metrics),
            peers,
            engine,
        });
        let scraped = clusters.clone();
        metrics.on_scrape(move || {
            let remotes = scraped.remotes.lock().clone();
            let is_up =
                |policy: &ClusterPolicy| remotes.get(&policy.meta.uid).is_none_or(|r| r.is_up());
            scraped.instruments.mirror(&scraped.policies.all(), is_up);
        });
        tokio::spawn(clusters.clone().follow_policies());
        clusters
    }

    /// Dials each cluster before the first request needs it, and hangs up on those that are gone.
    async fn follow_policies(self: Arc<Self>) {
        let mut changes = self.policies.changes();
        loop {
            let policies = self.policies.filter(|policy| !is_local(policy));
            self.remotes.lock().retain(|uid, _| policies.iter().any(|p| p.meta.uid == *uid));
            policies.iter().for_each(|policy| drop(self.remote(policy)));
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    fn remote(&self, policy: &ClusterPolicy) -> Arc<Remote> {
        let mut remotes = self.remotes.lock();
        let known = remotes.get(&policy.meta.uid).filter(|remote| remote.serves(policy)).cloned();
        known.unwrap_or_else(|| {
            let remote = Arc::new(Remote::start(self.peers.clone(), policy));
            remotes.insert(policy.meta.uid.clone(), remote.clone());
            remote
        })
    }

    pub async fn allocate(
        &self,
        call: &Call,
        closed: &CancellationToken,
    ) -> Result<Reply, Failure> {
        let policies = self.policies_for(call)?;
        let key = call.key.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string().into());
        let seed = keys::hash(format!("{}/{key}", call.request.namespace).as_bytes(), 8) as u64;
        let mut order = draw_clusters(policies.iter().map(|policy| &**policy), seed);
        if order.is_empty() {
            return Err(Failure::Misconfigured(
                "every matching GameServerAllocationPolicy has a weight of 0".into(),
            ));
        }
        if let Some(served) = self.served.lock().get(&seed) {
            order.sort_by_key(|policy| policy.cluster() != served);
        }

        let mut refusals = Vec::new();
        let mut wait_until = None;
        loop {
            for policy in order {
                let outcome = self.ask(policy, call, &key, wait_until, closed).await;
                if call.key.is_some() && matches!(outcome, Ok(_) | Err(Failure::InDoubt(_))) {
                    self.remember(seed, policy);
                }
                match outcome {
                    // Moving on from a reused key would take a second server with it.
                    Ok(_) | Err(Failure::Invalid(_)) => return outcome,
                    Err(failure) => refusals.push((policy, failure)),
                }
            }
            let empty = |(_, failure): &mut (_, Failure)| matches!(failure, Failure::NoServer(_));
            if call.wait_until.is_none_or(|until| until <= Instant::now())
                || !refusals.iter_mut().any(empty)
            {
                return Err(summarise(refusals));
            }
            if wait_until.is_some() {
                let left =
                    call.wait_until.map(|until| until.saturating_duration_since(Instant::now()));
                let pause = sleep(ASK_AGAIN.min(left.unwrap_or_default()));
                closed.run_until_cancelled(pause).await.ok_or_else(Failure::shutting_down)?;
            }
            wait_until = call.wait_until;
            order = refusals.extract_if(.., empty).map(|(policy, _)| policy).collect();
        }
    }

    fn policies_for(&self, call: &Call) -> Result<Vec<Arc<ClusterPolicy>>, Failure> {
        let namespace = &call.request.namespace;
        let given = call.message.multi_cluster_setting.iter().flat_map(|s| &s.policy_selector);
        let match_labels = given.flat_map(|selector| &selector.match_labels).collect();
        let selector = LabelSelector { match_labels, ..LabelSelector::default() };
        let policies = self
            .policies
            .filter(|p| p.meta.namespace == *namespace && selector.matches(&p.meta.labels));
        if !policies.is_empty() {
            return Ok(policies);
        }
        Err(match (self.policies.watch.failure(), self.policies.watch.check()) {
            (Some(error @ (Error::NoResource | Error::Refused(_))), _) => Failure::Misconfigured(
                format!("cannot read GameServerAllocationPolicy objects: {error}"),
            ),
            (_, Err(why)) => {
                Failure::Unavailable(format!("the allocation policies are not known: {why}"))
            }
            _ => Failure::Misconfigured(format!(
                "no GameServerAllocationPolicy in namespace {namespace} matches multiClusterSetting.policySelector"
            )),
        })
    }

    async fn ask(
        &self,
        policy: &ClusterPolicy,
        call: &Call,
        key: &str,
        wait_until: Option<Instant>,
        closed: &CancellationToken,
    ) -> Result<Reply, Failure> {
        let mut tally = self.instruments.tally(policy);
        let outcome = if is_local(policy) {
            let request = Request {
                namespace: policy.connection.namespace.clone(),
                ..Request::clone(&call.request)
            };
            self.engine.allocate(call, Arc::new(request), wait_until).await
        } else if self.engine.settings.dry_run {
            Err(Failure::Unavailable("a dry run is not forwarded".into()))
        } else {
            let remote = self.remote(policy);
            let forward =
                remote.forward(call, key, wait_until, &self.engine.settings, &mut tally.unanswered);
            match wait_until {
                Some(_) => closed
                    .run_until_cancelled(forward)
                    .await
                    .unwrap_or(Err(Failure::shutting_down())),
                None => forward.await,
            }
        };
        tally.outcome = outcome.as_ref().map_or_else(Failure::name, |_| "granted");
        outcome
    }

    fn remember(&self, seed: u64, policy: &ClusterPolicy) {
        let mut served = self.served.lock();
        if served.len() >= REMEMBERED_KEYS {
            served.drain(..REMEMBERED_KEYS / 8);
        }
        served.insert(seed, policy.cluster().clone());
    }
}

fn is_local(policy: &ClusterPolicy) -> bool {
    policy.connection.allocation_endpoints.is_empty()
}

/// "No server" only when every cluster said so.
fn summarise(refusals: Vec<(&ClusterPolicy, Failure)>) -> Failure {
    let any = |test: fn(&Failure) -> bool| refusals.iter().any(|(_, failure)| test(failure));
    if !any(|failure| !matches!(failure, Failure::NoServer(_))) {
        let explained = refusals.iter().flat_map(|(policy, failure)| {
            failure.explanations().iter().cloned().map(|mut why: Explanation| {
                why.facts.insert("cluster".into(), policy.cluster().to_string());
                why
            })
        });
        return Failure::NoServer(explained.take(crate::miss::MOST_EXPLANATIONS).collect());
    }
    // Agones' own words would make a caller, or a cluster that forwarded here, read this as a miss.
    let each = refusals.iter().map(|(policy, failure)| match failure {
        Failure::NoServer(_) => format!("cluster {}: no server", policy.cluster()),
        Failure::InDoubt(why) => format!("cluster {}: {why}", policy.cluster()),
        other => format!("cluster {}: {other}", policy.cluster()),
    });
    let text = each.collect::<Vec<_>>().join("; ");
    if any(|failure| matches!(failure, Failure::InDoubt(_))) {
        Failure::InDoubt(text)
    } else {
        Failure::Unavailable(text)
    }
}
