//! One request's way through the clusters.

use std::{
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{ClusterPolicy, Text};
use muster_selection::Request;
use tokio::time::{sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    Clusters, is_local, key_routes::KeyRoute, metrics::Tally, release::Leftovers, remote::Remote,
};
use crate::{
    call::{Call, Reply},
    engine::MOST_EXPLANATIONS,
    outcome::Failure,
    spans::Span,
};

/// The pause between rounds of a wait, when no cluster will hold the request itself.
const ASK_AGAIN: Duration = Duration::from_millis(500);
/// At shutdown, how long a forwarded wait is left in case it is really a call about to be answered.
const LAST_CALL: Duration = Duration::from_secs(1);

pub(super) struct Failover<'a> {
    pub clusters: &'a Clusters,
    pub call: &'a Call,
    /// The caller's, or one made for this request.
    pub key: Text,
    pub seed: u64,
    pub closed: &'a CancellationToken,
    pub leftovers: Leftovers<'a>,
}

struct Refusal<'a> {
    policy: &'a ClusterPolicy,
    failure: Failure,
    /// How long the cluster took to answer when it was not asked to wait.
    took: Duration,
}

impl Failover<'_> {
    pub async fn run(&self, order: Vec<&ClusterPolicy>) -> Result<Reply, Failure> {
        let mut refusals = Vec::new();
        for policy in order {
            let asked = Instant::now();
            match self.visit(policy, None).await {
                Break(outcome) => return outcome,
                Continue(failure) => {
                    refusals.push(Refusal { policy, failure, took: asked.elapsed() })
                }
            }
        }
        let is_worth_waiting = |r: &Refusal| r.is_miss() && !r.failure.is_hopeless();
        match self.call.wait_until.filter(|until| *until > Instant::now()) {
            Some(until) if refusals.iter().any(is_worth_waiting) => {
                self.wait(refusals, until).await
            }
            _ => Err(summarise(&refusals)),
        }
    }

    async fn wait(&self, mut refusals: Vec<Refusal<'_>>, until: Instant) -> Result<Reply, Failure> {
        let full =
            |_| Failure::Unavailable("overloaded: too many requests are already waiting".into());
        let _waiting = self.clusters.waiters.try_acquire().map_err(full)?;
        while Instant::now() < until {
            for refusal in &mut refusals {
                // A call that cannot end in time, or that follows an unanswered one, may strand a server.
                let unsafe_to_ask = Instant::now() + refusal.took >= until
                    || matches!(refusal.failure, Failure::InDoubt(_));
                if !unsafe_to_ask && !self.closed.is_cancelled() {
                    match self.visit(refusal.policy, Some(until)).await {
                        Break(outcome) => return outcome,
                        Continue(Failure::Released) if refusal.is_miss() => {
                            return Err(Failure::Released);
                        }
                        Continue(failure) => refusal.failure = failure,
                    }
                }
            }
            let pause = sleep_until(until.min(Instant::now() + ASK_AGAIN).into());
            if self.closed.run_until_cancelled(pause).await.is_none() {
                return Err(Some(summarise(&refusals))
                    .filter(|f| matches!(f, Failure::InDoubt(_)))
                    .unwrap_or_else(|| muster_desk::Refusal::shutting_down().into()));
            }
        }
        Err(summarise(&refusals))
    }

    /// Asks one cluster, and says whether the request may go on to another.
    async fn visit(
        &self,
        policy: &ClusterPolicy,
        wait_until: Option<Instant>,
    ) -> ControlFlow<Result<Reply, Failure>, Failure> {
        let (key_routes, cluster) = (&self.clusters.key_routes, policy.cluster());
        let mark = |route| {
            self.call.key.iter().for_each(|_| key_routes.set(self.seed, Option::clone(&route)))
        };
        let before = key_routes.get(self.seed);
        let holds_key =
            before.as_ref().is_some_and(|route| route.granted && route.cluster == *cluster);
        // Before asking, since the caller may leave before the answer.
        mark(Some(KeyRoute { cluster: cluster.clone(), granted: holds_key }));
        match self.ask(policy, wait_until).await {
            Ok(reply) => {
                mark(Some(KeyRoute { cluster: cluster.clone(), granted: true }));
                Break(Ok(reply))
            }
            Err(miss @ Failure::NoServer(_)) => {
                mark(before.filter(|route| route.cluster != *cluster));
                Continue(miss)
            }
            // Moving on with a key that is in use would take a second server with it.
            Err(failure @ Failure::Invalid(_)) => Break(Err(failure)),
            Err(failure) if holds_key => Break(Err(failure)),
            Err(failure @ Failure::InDoubt(_)) => Continue(failure),
            Err(failure) => {
                mark(before);
                Continue(failure)
            }
        }
    }

    async fn ask(
        &self,
        policy: &ClusterPolicy,
        wait_until: Option<Instant>,
    ) -> Result<Reply, Failure> {
        let mut tally = Tally::start(policy);
        let outcome = if is_local(policy) {
            let request = Request {
                namespace: policy.connection.namespace.clone(),
                ..Request::clone(&self.call.request)
            };
            let grant = self.clusters.engine.allocate(self.call, Arc::new(request), wait_until);
            grant.await.map(Reply::Local)
        } else {
            let remote = self.clusters.remote(policy);
            self.leftovers.asking(policy, &remote);
            let span = self.call.span.call("cluster");
            span.note("muster.cluster", policy.cluster());
            let outcome = self.forward(&remote, &span, wait_until, &mut tally.unanswered).await;
            span.note("muster.outcome", outcome.as_ref().map_or_else(Failure::name, |_| "granted"));
            if tally.unanswered == 0 {
                self.leftovers.answered(policy);
            }
            outcome
        };
        if outcome.is_ok() {
            self.leftovers.granted(policy);
        }
        tally.outcome = outcome.as_ref().map_or_else(Failure::name, |_| "granted");
        outcome
    }

    async fn forward(
        &self,
        remote: &Remote,
        span: &Span,
        wait_until: Option<Instant>,
        unanswered: &mut u32,
    ) -> Result<Reply, Failure> {
        let engine = &self.clusters.engine;
        if self.call.is_dry_run {
            return Err(Failure::Unavailable("a dry run is not forwarded".into()));
        }
        let mut metadata = span.headers();
        metadata.push(("idempotency-key", self.key.to_string()));
        let forward =
            remote.forward(self.call, &metadata, wait_until, &engine.settings, unanswered);
        if wait_until.is_none() {
            let _admitted = engine.admit()?;
            return forward.await;
        }
        let last_call = async {
            self.closed.cancelled().await;
            sleep(LAST_CALL).await;
        };
        tokio::select! {
            outcome = forward => outcome,
            () = last_call => Err(Failure::InDoubt("this allocator shut down while waiting there".into())),
        }
    }
}

impl Refusal<'_> {
    fn is_miss(&self) -> bool {
        matches!(self.failure, Failure::NoServer(_))
    }
}

/// "No server" only when every cluster said so.
fn summarise(refusals: &[Refusal]) -> Failure {
    if refusals.iter().all(Refusal::is_miss) {
        let explained = refusals.iter().flat_map(|Refusal { policy, failure, .. }| {
            failure.explanations().iter().cloned().map(|mut why| {
                why.facts.insert("cluster".into(), policy.cluster().to_string());
                why
            })
        });
        return Failure::NoServer(explained.take(MOST_EXPLANATIONS).collect());
    }
    let is_released = |refusal: &Refusal| refusal.failure == Failure::Released;
    if refusals.iter().all(|refusal| refusal.is_miss() || is_released(refusal)) {
        return Failure::Released;
    }
    // Agones' own words would make a caller, or a cluster that forwarded here, read this as a miss.
    let each = refusals.iter().map(|Refusal { policy, failure, .. }| match failure {
        Failure::NoServer(_) => format!("cluster {}: no server", policy.cluster()),
        Failure::InDoubt(why) => format!("cluster {}: {why}", policy.cluster()),
        other => format!("cluster {}: {other}", policy.cluster()),
    });
    let text = each.collect::<Vec<_>>().join("; ");
    let in_doubt = refusals.iter().any(|refusal| matches!(refusal.failure, Failure::InDoubt(_)));
    if in_doubt { Failure::InDoubt(text) } else { Failure::Unavailable(text) }
}
