//! The GameServers behind the allocator: seeding them, and reading them back.

use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams},
};
use muster_model::{FLEET_LABEL, Server};
use serde_json::{Value, json};

use crate::{audit::Taken, workload::Workload};

const SERVERS_PER_NODE: u32 = 50;

pub struct Cluster<'a> {
    servers: Api<DynamicObject>,
    workload: &'a Workload,
}

impl<'a> Cluster<'a> {
    pub async fn connect(workload: &'a Workload) -> anyhow::Result<Self> {
        let client =
            kube::Client::try_default().await.context("--seed and --audit need KUBECONFIG")?;
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk("agones.dev", "v1", "GameServer"));
        Ok(Self { servers: Api::namespaced_with(client, &workload.namespace, &resource), workload })
    }

    pub async fn seed(&self, servers: u32, seats: u32) -> anyhow::Result<()> {
        let progress = ProgressBar::new(servers.into());
        let create = async |n| {
            let server = serde_json::from_value(self.server(n, seats))?;
            self.servers
                .create(&PostParams::default(), &server)
                .await
                .context("cannot seed a server")?;
            progress.inc(1);
            anyhow::Ok(())
        };
        stream::iter(0..servers).map(create).buffer_unordered(8).try_collect::<()>().await?;
        progress.finish_and_clear();
        Ok(())
    }

    /// The annotation marks a development server, for which Agones starts no pod.
    fn server(&self, n: u32, seats: u32) -> Value {
        let (Workload { fleet, counter, .. }, address) = (self.workload, "192.0.2.1");
        let port = 7000 + n % SERVERS_PER_NODE;
        json!({
            "apiVersion": "agones.dev/v1",
            "kind": "GameServer",
            "metadata": {
                "generateName": format!("{fleet}-{n}-"),
                "labels": {FLEET_LABEL: fleet},
                "annotations": {"agones.dev/dev-address": address},
            },
            "spec": {
                "ports": [{"name": "default", "portPolicy": "Static", "hostPort": port, "containerPort": port}],
                "template": {"spec": {"containers": [{"name": "game", "image": "none"}]}},
            },
            "status": {
                "state": "Ready",
                "address": address,
                "nodeName": format!("node-{}", n / SERVERS_PER_NODE),
                "ports": [{"name": "default", "port": port}],
                "counters": {counter: {"count": 0, "capacity": seats}},
            },
        })
    }

    pub async fn taken(&self) -> anyhow::Result<Taken> {
        let fleet = format!("{FLEET_LABEL}={}", self.workload.fleet);
        let (mut page, mut taken) = (ListParams::default().labels(&fleet).limit(500), Taken::new());
        loop {
            let listed = self.servers.list(&page).await.context("cannot list the servers")?;
            for object in listed.items {
                let server: Server = serde_json::from_value(serde_json::to_value(object)?)?;
                taken.insert(server.meta.name.to_string(), self.workload.taken(&server));
            }
            page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(taken);
            }
        }
    }
}
