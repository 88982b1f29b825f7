//! One context among several, which stands as out of reach for as long as its credentials cannot be had.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use muster_cluster::ConnectError;
use muster_model::{Fleet, Meta, Pod, Server, Text};
use muster_report::{Activity, Ended, EventRow, Snapshot};
use parking_lot::Mutex;

use crate::{ClusterSource, Source};

const RETRY_EVERY: Duration = Duration::from_secs(10);

struct Unopened {
    name: String,
    why: String,
    opened: OnceLock<Arc<ClusterSource>>,
    no_activity: Mutex<Activity>,
}

/// Fails only if the kubeconfig has no such context.
pub async fn open_context(
    name: &str,
    namespaces: &[Text],
) -> Result<Arc<dyn Source>, ConnectError> {
    let why = match ClusterSource::open(Some(name), namespaces).await {
        Ok(cluster) => {
            // What it lacks is said when it is asked.
            let _ = cluster.settle().await;
            return Ok(cluster);
        }
        Err(error @ ConnectError::Config(_)) => return Err(error),
        Err(error) => error.to_string(),
    };
    let source = Arc::new(Unopened {
        name: name.into(),
        why,
        opened: OnceLock::new(),
        no_activity: Mutex::default(),
    });
    let (late, namespaces) = (source.clone(), namespaces.to_vec());
    tokio::spawn(async move {
        while late.opened.get().is_none() {
            tokio::time::sleep(RETRY_EVERY).await;
            if let Ok(cluster) = ClusterSource::open(Some(&late.name), &namespaces).await {
                let _ = late.opened.set(cluster);
            }
        }
    });
    Ok(source)
}

#[async_trait]
impl Source for Unopened {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn snapshot(&self) -> Result<Snapshot, String> {
        self.opened.get().ok_or_else(|| self.why.clone())?.snapshot()
    }

    fn fleets(&self) -> Vec<Arc<Fleet>> {
        self.opened.get().map(|cluster| cluster.fleets()).unwrap_or_default()
    }

    fn activity(&self) -> &Mutex<Activity> {
        self.opened.get().map_or(&self.no_activity, |cluster| cluster.activity())
    }

    async fn pod(&self, server: &Server) -> Option<Pod> {
        self.opened.get()?.pod(server).await
    }

    async fn events(&self, server: &Meta) -> Vec<EventRow> {
        let Some(cluster) = self.opened.get() else { return Vec::new() };
        cluster.events(server).await
    }

    async fn recall(&self, name: &str) -> Option<Ended> {
        self.opened.get()?.recall(name).await
    }
}
