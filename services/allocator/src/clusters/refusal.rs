//! From clusters' failures to what a trip is told of them, and to what the caller is.

use muster_model::{Cause, Text, cut};
use muster_placement::{Cluster, Growth, Latencies, Miss, Said};

use crate::outcome::{Explanation, Failure};

pub(super) fn said(failure: &Failure) -> Said {
    match failure {
        Failure::NoServer(_) => Said::Miss(miss(failure)),
        Failure::Released => Said::Released,
        Failure::Invalid(_) => Said::Invalid,
        Failure::InDoubt(_) => Said::InDoubt,
        _ => Said::Failed,
    }
}

/// Only muster explains a miss, and only muster lets a request wait.
pub(super) fn miss(failure: &Failure) -> Miss {
    let all = failure.explanations();
    let growing = || all.iter().filter(|why| why.can_grow());
    let growth = match growing().next() {
        _ if all.is_empty() => Growth::NoWaiting,
        _ if failure.is_hopeless() => Growth::Hopeless,
        Some(_) => Growth::Grows,
        None => Growth::Capped,
    };
    Miss { growth, start_up: growing().map(Explanation::start_up).min().flatten() }
}

pub(super) fn disputed(one: &Text, other: &Text) -> Failure {
    Failure::InDoubt(format!(
        "clusters {one} and {other} both have a server for this Idempotency-Key, and nothing says which \
         was told. A release frees both"
    ))
}

/// "No server" only when every cluster that was asked said so.
pub(super) fn summarise(
    failures: &[(&Text, &Failure)],
    clusters: &[Cluster],
    latencies: Option<&Latencies>,
) -> Failure {
    let is_miss = |failure: &Failure| matches!(failure, Failure::NoServer(_));
    if failures.is_empty() && clusters.iter().all(|cluster| cluster.policy().weight == 0) {
        return Failure::Misconfigured(
            "every matching GameServerAllocationPolicy has a weight of 0".into(),
        );
    }
    if failures.iter().all(|(_, failure)| is_miss(failure)) {
        let of_latencies =
            latencies.and_then(|given| explain(given, clusters, failures.is_empty()));
        let explained = failures.iter().flat_map(|(cluster, failure)| {
            failure.explanations().iter().cloned().map(|mut why| {
                why.facts.insert("cluster".into(), cluster.to_string());
                why
            })
        });
        let room = Explanation::MOST - usize::from(of_latencies.is_some());
        let mut all = Vec::from_iter(explained.take(room).chain(of_latencies));
        let emptied = clusters.iter().filter(|cluster| cluster.policy().weight == 0);
        let emptied = Vec::from_iter(emptied.map(|cluster| cluster.name().as_str())).join(", ");
        if let Some(first) = all.first_mut().filter(|_| !emptied.is_empty()) {
            let hints = first
                .facts
                .remove("hint")
                .into_iter()
                .chain([format!("no new match goes to {emptied}, whose weight is 0")]);
            first.facts.insert("hint".into(), cut(Vec::from_iter(hints).join("; ")));
        }
        return Failure::NoServer(all.into());
    }
    if failures.iter().all(|(_, failure)| is_miss(failure) || **failure == Failure::Released) {
        return Failure::Released;
    }
    // Agones' own words would make a caller, or a cluster that forwarded here, read this as a miss.
    let each = failures.iter().map(|(cluster, failure)| match failure {
        Failure::NoServer(_) => format!("cluster {cluster}: no server"),
        Failure::InDoubt(why) => format!("cluster {cluster}: {why}"),
        other => format!("cluster {cluster}: {other}"),
    });
    let text = Vec::from_iter(each).join("; ");
    let in_doubt = failures.iter().any(|(_, failure)| matches!(failure, Failure::InDoubt(_)));
    if in_doubt { Failure::InDoubt(text) } else { Failure::Unavailable(text) }
}

fn explain(
    latencies: &Latencies,
    clusters: &[Cluster],
    is_none_usable: bool,
) -> Option<Explanation> {
    let join =
        |names: &mut dyn Iterator<Item = &Text>| Vec::from_iter(names.map(Text::as_str)).join(", ");
    let (unknown, known) =
        (join(&mut latencies.unknown(clusters)), join(&mut clusters.iter().map(Cluster::name)));
    let summary = match (is_none_usable, latencies.max) {
        (false, _) if unknown.is_empty() => return None,
        (false, _) => "Muster-Latencies has a name that fits no cluster".into(),
        (true, Some(max)) => {
            format!("Muster-Latencies has no cluster within {max} ms that takes new matches")
        }
        (true, None) => "Muster-Latencies has no cluster that takes new matches".into(),
    };
    let hint = match unknown.as_str() {
        "" => format!("the clusters are {known}"),
        _ => format!("no cluster or region is named {unknown}; the clusters are {known}"),
    };
    let facts =
        [("summary", summary), ("hint", cut(hint)), ("cause", Cause::NoCluster.to_string())];
    Some(Explanation {
        reason: "NO_CLUSTER".into(),
        cause: Some(Cause::NoCluster),
        facts: facts.into_iter().map(|(name, fact)| (name.into(), fact)).collect(),
    })
}
