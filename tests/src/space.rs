//! One namespace, as an administrator sees it.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, Method, header::CONTENT_TYPE};
use serde_json::{Value, json};

use crate::{Cluster, until};

/// A resource is its path, with `*` for the namespace.
pub const SERVERS: &str = "/apis/agones.dev/v1/namespaces/*/gameservers";
pub const FLEETS: &str = "/apis/agones.dev/v1/namespaces/*/fleets";
pub const SCALERS: &str = "/apis/autoscaling.muster.dev/v1/namespaces/*/fleetscalers";
pub const RULES: &str = "/apis/allocation.muster.dev/v1/namespaces/*/fleetrules";
pub const SETS: &str = "/apis/agones.dev/v1/namespaces/*/gameserversets";
pub const POLICIES: &str =
    "/apis/multicluster.agones.dev/v1/namespaces/*/gameserverallocationpolicies";

#[derive(Clone)]
pub struct Space {
    pub name: String,
    pub cluster: Arc<Cluster>,
    http: reqwest::Client,
}

/// `base` with `patch` merged into it.
pub fn merged(mut base: Value, patch: Value) -> Value {
    match patch {
        Value::Object(entries) if base.is_object() => {
            for (key, value) in entries {
                base[&key] = merged(base[&key].take(), value);
            }
            base
        }
        other => other,
    }
}

/// A Ready server of the fleet `arena`, with `status` merged into its own.
pub fn game_server(name: &str, status: Value) -> Value {
    let ready = json!({"state": "Ready", "nodeName": "node", "address": "192.0.2.1", "ports": [{"name": "default", "port": 7000}]});
    json!({
        "apiVersion": "agones.dev/v1",
        "kind": "GameServer",
        "metadata": {"name": name, "labels": {"agones.dev/fleet": "arena"}},
        "spec": {"template": {"spec": {"containers": [{"name": "game", "image": "game:1"}]}}},
        "status": merged(ready, status),
    })
}

impl Space {
    pub fn within(cluster: &Arc<Cluster>, name: &str) -> Self {
        Self { name: name.to_owned(), cluster: cluster.clone(), http: cluster.http() }
    }

    /// A new namespace of the shared cluster.
    pub async fn new() -> Self {
        Cluster::shared().await.space().await
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.request_via(&self.cluster.url(), method, path)
    }

    pub fn request_via(&self, server: &str, method: Method, path: &str) -> reqwest::RequestBuilder {
        let content = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let url = server.to_owned() + &path.replace('*', &self.name);
        self.http
            .request(method, url)
            .bearer_auth(&self.cluster.token)
            .headers(HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content))]))
    }

    /// The status is 0 when there was no answer.
    pub async fn call(&self, method: Method, path: &str, body: Option<Value>) -> (u16, Value) {
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let Ok(response) = self.request(method, path).body(body).send().await else {
            return (0, Value::Null);
        };
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    pub async fn must(&self, method: Method, path: &str, body: Option<Value>) -> Value {
        let (status, reply) = self.call(method.clone(), path, body).await;
        assert!((200..300).contains(&status), "{method} {path}: {status} {reply}");
        reply
    }

    pub async fn create(&self, resource: &str, object: Value) -> Value {
        self.must(Method::POST, resource, Some(object)).await
    }

    pub async fn get(&self, resource: &str, name: &str) -> Value {
        self.must(Method::GET, &format!("{resource}/{name}"), None).await
    }

    pub async fn patch(&self, resource: &str, name: &str, patch: Value) -> Value {
        self.must(Method::PATCH, &format!("{resource}/{name}"), Some(patch)).await
    }

    pub async fn delete(&self, resource: &str, name: &str) {
        self.must(Method::DELETE, &format!("{resource}/{name}"), None).await;
    }

    pub async fn list(&self, resource: &str) -> BTreeMap<String, Value> {
        let Value::Array(items) = self.must(Method::GET, resource, None).await["items"].take()
        else {
            panic!("not a list")
        };
        items
            .into_iter()
            .map(|item| (item["metadata"]["name"].as_str().unwrap().to_owned(), item))
            .collect()
    }

    pub async fn create_all(&self, resource: &str, objects: impl IntoIterator<Item = Value>) {
        let creations = stream::iter(objects).map(|object| self.create(resource, object));
        creations.buffer_unordered(8).count().await;
    }

    /// Adds `g000`, `g001` and so on.
    pub async fn add_servers(&self, count: usize, status: Value) {
        self.create_all(
            SERVERS,
            (0..count).map(|n| game_server(&format!("g{n:03}"), status.clone())),
        )
        .await;
    }

    pub async fn set_state(&self, server: &str, state: &str) -> Value {
        self.patch(SERVERS, server, json!({"status": {"state": state}})).await
    }

    /// The names of the servers in `state`.
    pub async fn servers_in(&self, state: &str) -> Vec<String> {
        let servers = self.list(SERVERS).await.into_iter();
        servers
            .filter(|(_, server)| server["status"]["state"] == state)
            .map(|(name, _)| name)
            .collect()
    }

    /// Each Event as `type reason: message`.
    pub async fn events(&self) -> Vec<String> {
        let text = |event: &Value, field: &str| event[field].as_str().unwrap().to_owned();
        let events = self.list("/api/v1/namespaces/*/events").await;
        events
            .values()
            .map(|e| format!("{} {}: {}", text(e, "type"), text(e, "reason"), text(e, "message")))
            .collect()
    }

    /// Every state that the resource's objects take after `version`.
    pub async fn watch(
        &self,
        resource: &str,
        version: &Value,
    ) -> impl futures_util::Stream<Item = Value> + use<> {
        let path = format!("{resource}?watch=true&resourceVersion={}", version.as_str().unwrap());
        let response = self.request(Method::GET, &path).send().await.unwrap();
        stream::unfold((response, Vec::new()), async |(mut response, mut buffer)| {
            loop {
                if let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                    let mut event: Value =
                        serde_json::from_slice(buffer.drain(..=end).as_slice()).unwrap();
                    return Some((event["object"].take(), (response, buffer)));
                }
                buffer.extend(response.chunk().await.ok()??);
            }
        })
    }

    /// Adds a CRD unless it is there, and waits until it is served.
    pub async fn install(&self, crd: &Value) {
        let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        let (status, reply) = self.call(Method::POST, crds, Some(crd.clone())).await;
        assert!(matches!(status, 201 | 409), "{reply}");
        let (plural, group) = crd["metadata"]["name"].as_str().unwrap().split_once('.').unwrap();
        let path = format!("/apis/{group}/v1/{plural}");
        until("a CRD to be served", async || self.call(Method::GET, &path, None).await.0 == 200)
            .await;
    }

    /// Installs the CRD that one of the services prints.
    pub async fn install_crd_of(&self, service: &str) {
        let printed = crate::run(crate::program(service).arg("crd")).await.ok();
        self.install(&serde_saphyr::from_str(&printed).unwrap()).await;
    }

    /// A kubeconfig with no more rights than this namespace's service account.
    pub async fn kubeconfig_of(&self, account: &str) -> std::path::PathBuf {
        let path = format!("/api/v1/namespaces/*/serviceaccounts/{account}/token");
        let issued = self.create(&path, json!({"spec": {}})).await;
        self.cluster
            .kubeconfig_for(&self.cluster.url(), issued["status"]["token"].as_str().unwrap())
    }
}
