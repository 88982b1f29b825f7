//! One of muster's services, running, and the calls that tests make to it.

use std::{path::Path, process::Command};

use http::HeaderMap;
use serde_json::{Value, json};

use crate::{Certificate, Process, Space, free_port, http, merged, program, until};

pub struct Service {
    pub process: Process,
    pub port: u16,
    pub admin_port: u16,
    /// What requests name, unless they name another.
    pub namespace: String,
    pub http: reqwest::Client,
    pub scheme: &'static str,
}

#[derive(Debug)]
pub struct Reply {
    /// 0 when there was no answer.
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Reply {
    /// The name of the server that was granted.
    #[track_caller]
    pub fn server(&self) -> &str {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body["gameServerName"].as_str().unwrap()
    }

    /// One field of each server that a search found.
    #[track_caller]
    pub fn found(&self, field: &str) -> Vec<String> {
        assert_eq!(self.status, 200, "{}", self.body);
        let servers = self.body["servers"].as_array().unwrap().iter();
        servers.map(|server| server[field].as_str().unwrap().to_owned()).collect()
    }

    /// Fails unless this is an error with this status, whose message contains `part`.
    #[track_caller]
    pub fn expect(&self, status: u16, part: &str) {
        assert_eq!(self.status, status, "{}", self.body);
        crate::assert_has(self.body["message"].as_str().or(self.body.as_str()).unwrap(), part);
    }

    pub async fn of(request: reqwest::RequestBuilder) -> Self {
        let answer = async {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let text = response.text().await?;
            reqwest::Result::Ok(Self {
                status,
                headers,
                body: serde_json::from_str(&text).unwrap_or(text.into()),
            })
        };
        answer.await.unwrap_or_else(|error| Self {
            status: 0,
            headers: HeaderMap::new(),
            body: format!("{error:?}").into(),
        })
    }
}

/// Serves `routes` on loopback until the test ends, and returns the port.
pub fn serve(
    routes: axum::Router,
    tls: Option<std::sync::Arc<muster_serve::tls::Acceptor>>,
) -> u16 {
    let listener =
        muster_serve::listener::Listener::bind(Some([127, 0, 0, 1].into()), free_port(), "")
            .unwrap();
    let port = listener.address().port();
    tokio::spawn(listener.tls(tls).serve(routes, Default::default()));
    port
}

impl Service {
    /// Starts `command` on free loopback ports, without waiting for it.
    pub fn spawn(command: &mut Command, namespace: &str) -> Self {
        let (port, admin_port) = (free_port(), free_port());
        command.env("BIND", "127.0.0.1").env("ADMIN_PORT", admin_port.to_string());
        command.env("HTTP_PORT", port.to_string()).env("GRPC_PORT", port.to_string());
        let (process, namespace) = (Process::start(command), namespace.to_owned());
        Self { process, port, admin_port, namespace, http: http(None), scheme: "http" }
    }

    pub async fn start(command: &mut Command, namespace: &str) -> Self {
        let mut service = Self::spawn(command, namespace);
        until("a service to be ready", async || {
            assert!(!service.process.has_exited(), "the service exited");
            service.is_ready().await
        })
        .await;
        service
    }

    /// The command for one of the services, limited to `space`.
    pub fn command(name: &str, space: &Space, kubeconfig: &Path) -> Command {
        let mut command = program(name);
        command
            .env("KUBECONFIG", kubeconfig)
            .env("NAMESPACES", &space.name)
            .env("POD_NAMESPACE", &space.name);
        command
    }

    /// An allocator without TLS.
    pub async fn allocator(space: &Space, flags: &[&str]) -> Self {
        Self::allocator_via(space, &space.cluster.kubeconfig(), flags).await
    }

    pub async fn allocator_via(space: &Space, kubeconfig: &Path, flags: &[&str]) -> Self {
        let mut command = Self::command("muster-allocator", space, kubeconfig);
        Self::start(command.arg("--disable-tls").args(flags), &space.name).await
    }

    /// An allocator that serves as `server`, to the clients of `clients`. Calls to it are made as one.
    pub async fn secure_allocator(
        space: &Space,
        server: &Certificate,
        clients: &Certificate,
        flags: &[&str],
    ) -> Self {
        let folder = space.cluster.scratch();
        server.save(&folder.join("tls"));
        clients.save(&folder.join("clients"));
        let mut command = Self::command("muster-allocator", space, &space.cluster.kubeconfig());
        command.current_dir(folder).args(["--tls-dir=tls", "--client-ca-dir=clients"]).args(flags);
        let http = Certificate::client("test", clients).https(&server.root);
        Self { http, scheme: "https", ..Self::start(&mut command, &space.name).await }
    }

    /// An autoscaler with a short Lease.
    pub async fn autoscaler(space: &Space, kubeconfig: &Path, flags: &[&str]) -> Self {
        space.install_crd_of("muster-autoscaler").await;
        let mut command = Self::command("muster-autoscaler", space, kubeconfig);
        Self::start(command.env("LEASE_DURATION", "6s").args(flags), &space.name).await
    }

    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", self.scheme, self.port)
    }

    pub async fn admin(&self, path: &str) -> Reply {
        Reply::of(self.http.get(format!("http://127.0.0.1:{}{path}", self.admin_port))).await
    }

    pub async fn is_ready(&self) -> bool {
        self.admin("/ready").await.status == 200
    }

    pub async fn metrics(&self) -> String {
        self.admin("/metrics").await.body.as_str().unwrap().to_owned()
    }

    /// The sum of the series of `name` whose labels contain `labels`; `None` when there are none.
    pub async fn series(&self, name: &str, labels: &str) -> Option<f64> {
        let text = self.metrics().await;
        let rests = text.lines().filter_map(|line| line.strip_prefix(name));
        let series = rests.filter(|rest| rest.starts_with([' ', '{']) && rest.contains(labels));
        series
            .map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .reduce(|a, b| a + b)
    }

    pub async fn metric(&self, name: &str) -> f64 {
        self.series(name, "").await.unwrap_or(0.0)
    }

    pub async fn until_metric(&self, name: &str, value: f64) {
        until(&format!("{name} to be {value}"), async || {
            self.series(name, "").await == Some(value)
        })
        .await;
    }

    /// An allocation request that has not been sent.
    pub fn request(&self, body: Value, headers: &[(&str, &str)]) -> reqwest::RequestBuilder {
        self.request_to("", body, headers)
    }

    pub fn request_to(
        &self,
        path: &str,
        body: Value,
        headers: &[(&str, &str)],
    ) -> reqwest::RequestBuilder {
        let body = merged(json!({"namespace": self.namespace}), body);
        let request = self.http.post(self.url() + "/gameserverallocation" + path).json(&body);
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))
    }

    /// Sends a request now, for its reply to be awaited later.
    pub fn send(&self, body: Value, headers: &[(&str, &str)]) -> tokio::task::JoinHandle<Reply> {
        tokio::spawn(Reply::of(self.request(body, headers)))
    }

    pub async fn allocate(&self, body: Value) -> Reply {
        self.allocate_with(body, &[]).await
    }

    pub async fn allocate_with(&self, body: Value, headers: &[(&str, &str)]) -> Reply {
        Reply::of(self.request(body, headers)).await
    }

    pub fn look_up(&self, body: Value, headers: &[(&str, &str)]) -> tokio::task::JoinHandle<Reply> {
        tokio::spawn(Reply::of(self.request_to("/lookup", body, headers)))
    }

    pub async fn search(&self, query: &str, body: Value, headers: &[(&str, &str)]) -> Reply {
        Reply::of(self.request_to(&format!("/search?{query}"), body, headers)).await
    }

    pub async fn release(&self, body: Value, key: &str) -> Reply {
        Reply::of(self.request_to("/release", body, &[("idempotency-key", key)])).await
    }

    /// Waits until the allocator's counts of its namespace read `census`, as in "2 Ready".
    pub async fn until_it_sees(&self, census: &str) {
        let impossible = json!({"selectors": [{"matchLabels": {"no-such": "label"}}]});
        until(&format!("the allocator to see {census}"), async || {
            let reply = self.allocate(impossible.clone()).await;
            let summary = reply.body["details"][0]["metadata"]["summary"].as_str();
            summary.is_some_and(|summary| summary.ends_with(&format!("has {census}")))
        })
        .await;
    }
}
