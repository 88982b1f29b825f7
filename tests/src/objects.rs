//! An allocator that answers GameServerAllocation objects through a cluster's API server.

use std::process::Command;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use serde_json::{Value, json};

use crate::{Certificate, Service, Space, free_port, merged, program, until};

pub const ALLOCATIONS: &str = "/apis/allocation.agones.dev/v1/namespaces/*/gameserverallocations";

pub struct Aggregated {
    pub allocator: Service,
    pub api_port: u16,
    /// It signed the certificate of the API port.
    pub ca: Certificate,
}

/// A GameServerAllocation with this spec.
pub fn allocation(spec: Value, annotations: Value) -> Value {
    let kind = json!({"apiVersion": "allocation.agones.dev/v1", "kind": "GameServerAllocation"});
    merged(kind, json!({"metadata": {"annotations": annotations}, "spec": spec}))
}

pub fn kubectl(space: &Space) -> Command {
    let mut command = program("kubectl");
    command.env("KUBECONFIG", space.cluster.kubeconfig());
    command.env("KUBECACHEDIR", space.cluster.scratch()).args(["--namespace", &space.name]);
    command
}

impl Aggregated {
    /// It serves all namespaces, and nothing is sent to it yet. `service` is its Service's name.
    pub async fn start(space: &Space, service: &str, flags: &[&str]) -> Self {
        let (ca, folder, api_port) = (Certificate::ca("api"), space.cluster.scratch(), free_port());
        let host = format!("{service}.{}.svc", space.name);
        let named = |params: &mut rcgen::CertificateParams| {
            params.subject_alt_names.push(rcgen::SanType::DnsName(host.try_into().unwrap()));
        };
        Certificate::new("api", Some(&ca), named).save(&folder);
        let mut command = Service::command("muster-allocator", space, &space.cluster.kubeconfig());
        command.env_remove("NAMESPACES").env("API_TLS_DIR", folder).arg("--disable-tls");
        command.env("API_PORT", api_port.to_string()).args(flags);
        let loopback = json!({"type": "ExternalName", "externalName": "localhost"});
        let service = json!({"metadata": {"name": service}, "spec": loopback});
        space.create("/api/v1/namespaces/*/services", service).await;
        Self { allocator: Service::start(&mut command, &space.name).await, api_port, ca }
    }

    /// The same with the APIService, so the cluster must be the test's own.
    pub async fn registered(space: &Space, flags: &[&str]) -> Self {
        let aggregated = Self::start(space, "allocation", flags).await;
        let spec = json!({
            "group": "allocation.agones.dev",
            "version": "v1",
            "groupPriorityMinimum": 1000,
            "versionPriority": 15,
            "caBundle": aggregated.ca_bundle(),
            "service": {"name": "allocation", "namespace": space.name, "port": aggregated.api_port},
        });
        let object = json!({"metadata": {"name": "v1.allocation.agones.dev"}, "spec": spec});
        space.create("/apis/apiregistration.k8s.io/v1/apiservices", object).await;
        space.until_objects_are_served().await;
        aggregated
    }

    pub fn ca_bundle(&self) -> String {
        BASE64_STANDARD.encode(&self.ca.root)
    }
}

impl Space {
    pub async fn until_objects_are_served(&self) {
        let path = "/apis/allocation.agones.dev/v1";
        until("the aggregated API", async || self.call(Method::GET, path, None).await.0 == 200)
            .await;
    }
}
