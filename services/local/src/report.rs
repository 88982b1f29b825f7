//! What `muster status` shows, of this machine or of a cluster.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use muster_model::{Fleet, Name, Server, State, Text, scaler::Scaler};
use muster_selection::Census;
use serde::{Deserialize, Serialize};

/// A server that is not Ready by this age is stuck.
const SLOW: SignedDuration = SignedDuration::from_secs(60);
const MOST_STUCK: usize = 20;

pub type States = BTreeMap<State, u32>;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub fleets: Vec<FleetRow>,
    pub scalers: Vec<ScalerRow>,
    pub nodes: BTreeMap<Text, States>,
    /// The newest of them.
    pub stuck: Vec<StuckRow>,
    pub stuck_in_all: usize,
}

#[derive(Serialize, Deserialize)]
pub struct FleetRow {
    /// The name is empty for the servers that are in no Fleet.
    #[serde(flatten)]
    pub name: Name,
    pub desired: Option<i32>,
    pub servers: States,
}

#[derive(Serialize, Deserialize)]
pub struct ScalerRow {
    #[serde(flatten)]
    pub name: Name,
    pub fleet: Text,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct StuckRow {
    #[serde(flatten)]
    pub name: Name,
    pub state: State,
    pub why: String,
}

impl Report {
    pub fn new(
        fleets: &[Arc<Fleet>],
        servers: &[Arc<Server>],
        scalers: &[Arc<Scaler>],
        now: Timestamp,
    ) -> Self {
        let mut report = Self::default();
        let mut rows: BTreeMap<Name, (Option<i32>, States)> = fleets
            .iter()
            .map(|f| (f.meta.full_name(), (Some(f.replicas), States::new())))
            .collect();
        for server in servers.iter().filter(|server| server.meta.deleted.is_none()) {
            let fleet = Name::new(
                server.meta.namespace.clone(),
                server.fleet().cloned().unwrap_or_default(),
            );
            *rows.entry(fleet).or_default().1.entry(server.status.state).or_default() += 1;
            *report
                .nodes
                .entry(server.status.node_name.clone())
                .or_default()
                .entry(server.status.state)
                .or_default() += 1;
        }
        report.fleets = rows
            .into_iter()
            .map(|(name, (desired, servers))| FleetRow { name, desired, servers })
            .collect();

        let row = |s: &Arc<Scaler>| ScalerRow {
            name: s.meta.full_name(),
            fleet: s.spec.fleet_name.clone(),
            reason: s.status.reason.clone(),
        };
        report.scalers = scalers.iter().map(row).collect();
        report.scalers.sort_by(|a, b| a.name.cmp(&b.name));

        let mut stuck: Vec<_> =
            servers.iter().filter_map(|server| Some((server, why_stuck(server, now)?))).collect();
        stuck
            .sort_by_key(|(server, _)| std::cmp::Reverse((server.meta.created, &server.meta.name)));
        report.stuck_in_all = stuck.len();
        let row = |(server, why): (&Arc<Server>, &str)| StuckRow {
            name: server.meta.full_name(),
            state: server.status.state,
            why: why.into(),
        };
        report.stuck = stuck.into_iter().take(MOST_STUCK).map(row).collect();
        report
    }
}

fn why_stuck(Server { meta, status, .. }: &Server, now: Timestamp) -> Option<&str> {
    let starting = status.state.is_before_ready()
        && (now.duration_since(meta.created) < SLOW || meta.deleted.is_some());
    status.reason.as_deref().or(Census::hint(status.state).filter(|_| !starting))
}
