//! A real control plane: etcd and kube-apiserver. There is no kubelet and no Agones controller.

use std::{
    fs,
    path::PathBuf,
    process::Child,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use http::Method;
use muster_serve::tls::{self, Pem};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::{Certificate, Process, Space, agones_data, free_port, http, program, run, until};

pub struct Cluster {
    pub(crate) port: u16,
    pub(crate) token: String,
    /// It signs the certificate that the API server shows to aggregated APIs.
    pub front_proxy_ca: Certificate,
    folder: TempDir,
    etcd_url: String,
    api_server: Mutex<Option<Process>>,
    etcd: Mutex<Option<Process>>,
    undertakers: Mutex<Vec<Child>>,
    names: AtomicU32,
}

impl Cluster {
    /// The cluster that most tests share, each in its own namespace.
    pub async fn shared() -> Arc<Self> {
        static SHARED: OnceCell<Arc<Cluster>> = OnceCell::const_new();
        let start = async || {
            let cluster = Self::start(&[]).await;
            let (api_server, etcd) = (cluster.api_server.lock(), cluster.etcd.lock());
            let processes = api_server.iter().chain(etcd.iter());
            cluster
                .undertakers
                .lock()
                .extend(processes.map(|p| p.undertaker(cluster.folder.path())));
            cluster.clone()
        };
        SHARED.get_or_init(start).await.clone()
    }

    /// A cluster with Agones' CRDs, except those whose plurals are in `without`.
    pub async fn start(without: &[&str]) -> Arc<Self> {
        let folder = TempDir::new().unwrap();
        let token = format!("{:x}", fastrand::u128(..));
        fs::write(folder.path().join("tokens.csv"), format!("{token},admin,1,system:masters\n"))
            .unwrap();
        Certificate::server(&Certificate::ca("api")).save(folder.path());
        let front_proxy_ca = Certificate::ca("front-proxy-ca");
        Certificate::client("front-proxy", &front_proxy_ca).save(&folder.path().join("proxy"));
        let etcd_url = format!("http://127.0.0.1:{}", free_port());
        let (api_server, etcd, undertakers, names) = Default::default();
        let cluster = Arc::new(Self {
            port: free_port(),
            token,
            front_proxy_ca,
            folder,
            etcd_url,
            api_server,
            etcd,
            undertakers,
            names,
        });
        cluster.start_etcd();
        cluster.start_api_server().await;
        let admin = Space::within(&cluster, "default");
        for crd in crds() {
            if !without.contains(&crd["spec"]["names"]["plural"].as_str().unwrap()) {
                admin.install(&crd).await;
            }
        }
        cluster
    }

    fn start_etcd(&self) {
        let (url, peer) = (&self.etcd_url, format!("http://127.0.0.1:{}", free_port()));
        *self.etcd.lock() = Some(Process::start(program("etcd").current_dir(&self.folder).args([
            "--data-dir=etcd".to_owned(),
            format!("--listen-client-urls={url}"),
            format!("--advertise-client-urls={url}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ])));
    }

    /// Copies etcd's data, as a snapshot of its disk would.
    pub async fn back_up(&self) {
        let signal = |signal| self.etcd.lock().iter().for_each(|etcd| etcd.signal(signal));
        signal(Signal::STOP);
        self.copy("etcd", "backup").await;
        signal(Signal::CONT);
    }

    async fn copy(&self, from: &str, to: &str) {
        run(program("cp").current_dir(&self.folder).args(["-R", from, to])).await.ok();
    }

    /// Goes back to the backup, and with it to lower resource versions.
    pub async fn restore(self: &Arc<Self>) {
        self.stop_api_server();
        self.etcd.lock().take();
        fs::remove_dir_all(self.folder.path().join("etcd")).unwrap();
        self.copy("backup", "etcd").await;
        self.start_etcd();
        self.start_api_server().await;
    }

    pub fn stop_api_server(&self) {
        self.api_server.lock().take();
    }

    pub async fn start_api_server(self: &Arc<Self>) {
        let mut command = program("kube-apiserver");
        command.current_dir(&self.folder).args([
            &format!("--etcd-servers={}", self.etcd_url),
            &format!("--secure-port={}", self.port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=192.0.2.0/24",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--disable-admission-plugins=ServiceAccount",
            "--proxy-client-cert-file=proxy/tls.crt",
            "--proxy-client-key-file=proxy/tls.key",
            "--requestheader-client-ca-file=proxy/ca.crt",
            "--requestheader-allowed-names=front-proxy",
            "--requestheader-username-headers=X-Remote-User",
        ]);
        *self.api_server.lock() = Some(Process::start(&mut command));
        let admin = Space::within(self, "default");
        until("the API server", async || admin.call(Method::GET, "/readyz", None).await.0 == 200)
            .await;
    }

    /// A new namespace.
    pub async fn space(self: &Arc<Self>) -> Space {
        let space = Space::within(self, &format!("test-{}", self.names.fetch_add(1, Relaxed)));
        space
            .must(
                Method::POST,
                "/api/v1/namespaces",
                Some(json!({"metadata": {"name": space.name}})),
            )
            .await;
        space
    }

    pub(crate) fn http(&self) -> reqwest::Client {
        let ca = Pem::read(&self.folder.path().join("ca.crt")).unwrap();
        http(Some(tls::client_config(&[ca], None).unwrap()))
    }

    /// A new folder that lasts as long as the cluster.
    pub fn scratch(&self) -> PathBuf {
        TempDir::new_in(&self.folder).unwrap().keep()
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_for(&self.url(), &self.token)
    }

    pub fn kubeconfig_for(&self, url: &str, token: &str) -> PathBuf {
        let path =
            self.folder.path().join(format!("kubeconfig-{}", self.names.fetch_add(1, Relaxed)));
        let ca = self.folder.path().join("ca.crt");
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": ca}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        fs::write(&path, config.to_string()).unwrap();
        path
    }
}

/// Agones' own CRDs if they are at hand, or else ones with the same names and subresources.
fn crds() -> Vec<Value> {
    if let Some(folder) = agones_data() {
        let list: Value =
            serde_json::from_slice(&fs::read(folder.join("crds.json")).unwrap()).unwrap();
        return list["items"].as_array().unwrap().clone();
    }
    let scale =
        json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    vec![
        open_crd("agones.dev", "GameServer", "gameservers", json!({})),
        open_crd("agones.dev", "GameServerSet", "gameserversets", json!({})),
        open_crd("agones.dev", "Fleet", "fleets", json!({"status": {}, "scale": scale})),
        open_crd(
            "autoscaling.agones.dev",
            "FleetAutoscaler",
            "fleetautoscalers",
            json!({"status": {}}),
        ),
        open_crd(
            "multicluster.agones.dev",
            "GameServerAllocationPolicy",
            "gameserverallocationpolicies",
            json!({}),
        ),
    ]
}

/// A CRD that stores whatever it is given.
pub fn open_crd(group: &str, kind: &str, plural: &str, subresources: Value) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": subresources}],
        },
    })
}
