//! A release or a lookup, when its request was for several clusters. They reach a cluster whatever
//! its weight or its ping.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use muster_desk::{KeyStatus, Release};
use muster_model::KeyPhase;
use muster_placement::Cluster;
use tokio::time::sleep;

use super::{Clusters, destination::Destination, memory, refusal};
use crate::{
    call::{Call, LookedUp},
    outcome::Failure,
    spans::Span,
};

/// The least time between two rounds of a lookup that waits.
const PACE: Duration = Duration::from_millis(250);

/// Of the clusters' answers, the caller is given the first in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Live,
    Waiting,
    /// The grant may be in this cluster, so the caller must ask again.
    Unanswered,
    Past,
    Refused,
    Unknown,
}

fn rank_of(failure: &Failure) -> Rank {
    match failure {
        Failure::Unavailable(_)
        | Failure::InDoubt(_)
        | Failure::Contention(_)
        | Failure::Elsewhere => Rank::Unanswered,
        Failure::UnknownKey => Rank::Unknown,
        _ => Rank::Refused,
    }
}

impl Clusters {
    /// Every cluster is asked, since one may have a grant that the caller was never told of.
    pub async fn release(&self, call: &Call) -> Result<Release, Failure> {
        let destinations = Vec::from_iter(
            self.clusters_for(call)?.iter().map(|cluster| self.destination(cluster)),
        );
        let answers = join_all(
            destinations.iter().map(|destination| destination.release(call.copy(Span::default()))),
        )
        .await;
        let best = answers.into_iter().min_by_key(|answer| match answer {
            Ok(Release::Done { .. }) => Rank::Live,
            Ok(_) => Rank::Past,
            Err(failure) => rank_of(failure),
        });
        best.unwrap_or(Err(Failure::UnknownKey))
    }

    pub async fn look_up(&self, call: &Call) -> Result<LookedUp, Failure> {
        let mut from = call.seen.map(Some);
        loop {
            let (began, clusters) = (Instant::now(), self.clusters_for(call)?);
            let all = Vec::from_iter(clusters.iter().map(|cluster| self.destination(cluster)));
            let told_of = self.told_of(call, &clusters).await;
            let (mut found, mut phases) =
                look_in(told_of.map_or(&all, |only| &all[only..=only]), call).await;
            if told_of.is_some() && found.as_ref().is_ok_and(|found| found.status.phase().is_none())
            {
                (found, phases) = look_in(&all, call).await;
            }
            let found = found?;
            let phase = found.status.phase();
            let is_news = *from.get_or_insert(phase) != phase || phase == Some(KeyPhase::Ended);
            if is_news || call.wait_until.is_none_or(|until| until < Instant::now() + 2 * PACE) {
                return Ok(found);
            }
            let changes = phases.into_iter().map(|(destination, seen)| {
                destination.look_up(Call { seen, ..call.copy(Span::default()) })
            });
            FuturesUnordered::from_iter(changes).next().await;
            sleep(PACE.saturating_sub(began.elapsed())).await;
        }
    }

    /// The position of the cluster that the key is known to have been told of.
    async fn told_of(&self, call: &Call, clusters: &[Cluster]) -> Option<usize> {
        let key = memory::hash_of(call);
        let recorded = async { self.redis.as_ref()?.cluster_of(key).await };
        let name = recorded.await.or_else(|| self.memory.get(key))?;
        clusters.iter().position(|cluster| cluster.is_named(&name))
    }
}

/// The best answer, and the clusters in which a change is to be waited for, each with its own state.
async fn look_in<'a>(
    destinations: &'a [Destination],
    call: &Call,
) -> (Result<LookedUp, Failure>, Vec<(&'a Destination, Option<KeyPhase>)>) {
    let mut asking = FuturesUnordered::new();
    for destination in destinations {
        let now = Call { wait_until: None, seen: None, ..call.copy(Span::default()) };
        asking.push(async move { (destination, destination.look_up(now).await) });
    }
    let (mut answers, mut phases, mut holders) = (Vec::new(), Vec::new(), Vec::new());
    while let Some((destination, answer)) = asking.next().await {
        let Some(answer) = answer.transpose() else { continue };
        match answer.as_ref().map(|found| found.status.phase()) {
            Ok(Some(KeyPhase::Allocated)) => holders.push(destination),
            Ok(phase @ (None | Some(KeyPhase::Waiting))) => phases.push((destination, phase)),
            _ => {}
        }
        answers.push(answer);
    }
    match holders[..] {
        [one, other, ..] => {
            return (Err(refusal::disputed(one.policy.cluster(), other.policy.cluster())), phases);
        }
        [holder] => phases = vec![(holder, Some(KeyPhase::Allocated))],
        [] => {}
    }
    let best =
        answers.into_iter().min_by_key(|answer| match answer.as_ref().map(|found| &found.status) {
            Ok(KeyStatus::Unknown) => Rank::Unknown,
            Ok(KeyStatus::Ended { .. }) => Rank::Past,
            Ok(KeyStatus::Waiting) => Rank::Waiting,
            Ok(KeyStatus::Allocated(_)) => Rank::Live,
            Err(failure) => rank_of(failure),
        });
    let why = "this key's cluster has no lookup: it runs Agones' allocator";
    (best.unwrap_or(Err(Failure::Misconfigured(why.into()))), phases)
}
