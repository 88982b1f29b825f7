//! What no watch tells in time: whether the API server answers, and whether the autoscalers run.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use muster_cluster::{Error, Kube};
use muster_model::{Name, Text, scaler::Scaler};
use parking_lot::Mutex;

/// Together, and with the page's own second, they show a loss within 5 s.
pub(crate) const EVERY: Duration = Duration::from_secs(1);
pub(crate) const ANSWER_WITHIN: Duration = Duration::from_millis(2500);
const MOST_LEASES: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct Findings {
    /// Why the API server last failed to answer, until it does again.
    pub silence: Option<Error>,
    pub vacant_leases: BTreeMap<Text, Option<Timestamp>>,
    pub lease_refusal: Option<Error>,
}

#[derive(Default)]
pub(crate) struct Probe(pub Mutex<Findings>);

impl Probe {
    pub async fn ping(&self, kube: &Kube) {
        let answer = kube.ping(ANSWER_WITHIN).await;
        self.0.lock().silence = answer.err();
    }

    pub async fn read_leases(&self, kube: &Kube, scalers: &[Arc<Scaler>]) {
        let leases = BTreeSet::from_iter(scalers.iter().map(|scaler| &scaler.status.lease));
        let (mut vacant, mut refusal) = (BTreeMap::new(), None);
        let known = self.0.lock().vacant_leases.clone();
        for lease in leases.into_iter().take(MOST_LEASES) {
            let Some((namespace, name)) = lease.split_once('/') else { continue };
            match kube.vacant_since(&Name::new(namespace, name)).await {
                Ok(since) => vacant.extend(since.map(|since| (lease.clone(), Some(since)))),
                // A running autoscaler would make it again.
                Err(Error::Gone) => {
                    _ = vacant.insert(lease.clone(), known.get(lease).copied().flatten())
                }
                Err(error) => {
                    vacant.extend(known.get(lease).map(|since| (lease.clone(), *since)));
                    refusal = Some(error);
                }
            }
        }
        let mut findings = self.0.lock();
        (findings.vacant_leases, findings.lease_refusal) = (vacant, refusal);
    }
}
