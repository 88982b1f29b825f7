//! The order in which a request tries clusters.

use muster_model::Text;

use crate::{Cluster, Miss};

/// Clusters this close count as equal, so that their policies decide.
const EQUAL_WITHIN_MILLIS: f64 = 10.0;

/// In milliseconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Latencies {
    /// To each cluster or region, by its name in lower case.
    pub pings: Vec<(Text, Ping)>,
    pub max: Option<u32>,
    pub good: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ping {
    pub worst: f64,
    pub mean: f64,
    /// Whether it lacks a player whom another cluster's has. That player's may be any.
    pub is_partial: bool,
}

/// A cluster as one request sees it.
#[derive(Clone, Debug)]
pub struct Stop {
    pub cluster: Cluster,
    pub takes: Takes,
    pub ping: Option<Ping>,
    /// Whether it is beyond `good-latency`.
    pub is_far: bool,
    /// What it last said of a request like this one, if it has had no room since.
    pub known_full: Option<Miss>,
}

/// Whatever it takes, a cluster is still asked for a key that it may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Takes {
    /// It is being emptied, and the request may be for a player's running match.
    Rejoins,
    Matches,
    Nothing,
}

impl Ping {
    /// `None` if there are no players.
    pub fn of(players: &[f64]) -> Option<Self> {
        let worst = players.iter().copied().reduce(f64::max)?;
        Some(Self {
            worst,
            mean: players.iter().sum::<f64>() / players.len() as f64,
            is_partial: false,
        })
    }
}

impl Latencies {
    /// The names that fit no cluster.
    pub fn unknown<'a>(&'a self, clusters: &'a [Cluster]) -> impl Iterator<Item = &'a Text> {
        let is_known = |name: &Text| {
            clusters.iter().flat_map(keys_of).any(|key| key.eq_ignore_ascii_case(name))
        };
        self.pings.iter().map(|(name, _)| name).filter(move |name| !is_known(name))
    }

    fn to(&self, cluster: &Cluster) -> Option<Ping> {
        let entry = |key: &Text| self.pings.iter().find(|(name, _)| key.eq_ignore_ascii_case(name));
        keys_of(cluster).find_map(entry).map(|(_, ping)| *ping)
    }
}

fn keys_of(cluster: &Cluster) -> impl Iterator<Item = &Text> {
    cluster.names().chain(cluster.regions())
}

/// By ping; then lower priorities first; then in a random order by weight. One seed gives one order.
pub fn route(
    clusters: &[Cluster],
    latencies: Option<&Latencies>,
    may_rejoin: bool,
    seed: u64,
) -> Vec<Stop> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut stops = Vec::from_iter(clusters.iter().map(|cluster| {
        let ping = latencies.and_then(|latencies| latencies.to(cluster));
        let is_over = |limit: fn(&Latencies) -> Option<u32>| {
            latencies
                .and_then(limit)
                .zip(ping)
                .is_some_and(|(limit, ping)| ping.worst > limit.into())
        };
        let is_partial = ping.is_some_and(|ping| ping.is_partial);
        let takes = match cluster.policy().weight {
            _ if (latencies.is_some() && ping.is_none()) || is_over(|all| all.max) => {
                Takes::Nothing
            }
            0 if may_rejoin => Takes::Rejoins,
            0 => Takes::Nothing,
            _ => Takes::Matches,
        };
        // An exponential waiting time at the rate of its weight. The chance of being the earliest is
        // then its share of the weight.
        let drawn = -(1.0 - rng.f64()).ln() / cluster.weight();
        let is_far = takes == Takes::Matches
            && (is_over(|all| all.good)
                || (is_partial && latencies.is_some_and(|all| all.good.is_some())));
        (Stop { cluster: cluster.clone(), takes, ping, is_far, known_full: None }, drawn)
    }));
    let class = |(stop, _): &(Stop, f64)| {
        (stop.takes, stop.is_far, stop.ping.is_some_and(|ping| ping.is_partial))
    };
    stops.sort_by_key(class);
    for alike in stops.chunk_by_mut(|a, b| class(a) == class(b)) {
        for by_worst in bands(alike, |ping| ping.worst) {
            for equals in bands(by_worst, |ping| ping.mean) {
                let priority = |stop: &Stop| stop.cluster.policy().priority;
                equals.sort_by(|(a, x), (b, y)| priority(a).cmp(&priority(b)).then(x.total_cmp(y)));
            }
        }
    }
    stops.into_iter().map(|(stop, _)| stop).collect()
}

/// Sorts them, and cuts them into runs that are each close to their own first.
fn bands(mut stops: &mut [(Stop, f64)], measure: fn(Ping) -> f64) -> Vec<&mut [(Stop, f64)]> {
    let of = |(stop, _): &(Stop, f64)| stop.ping.map_or(0.0, measure);
    stops.sort_by(|a, b| of(a).total_cmp(&of(b)));
    let mut bands = Vec::new();
    while let Some(least) = stops.first().map(of) {
        let (band, rest) = stops
            .split_at_mut(stops.partition_point(|stop| of(stop) <= least + EQUAL_WITHIN_MILLIS));
        bands.push(band);
        stops = rest;
    }
    bands
}
