//! The certificates with which another cluster is called.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use muster_cluster::Peers;
use muster_model::{ClusterPolicy, Map, Name};
use muster_serve::tls::{self, Identity, Pem};
use tokio::{sync::watch, time::sleep};

use super::link::Credentials;

/// Reading the one named Secret now and then needs no right to list or watch Secrets.
const SECRET_EVERY: Duration = Duration::from_secs(3);

pub(super) async fn follow_secret(
    peers: Arc<dyn Peers>,
    policy: ClusterPolicy,
    credentials: watch::Sender<Option<Credentials>>,
) {
    let name = Name::new(policy.meta.namespace.clone(), policy.connection.secret_name.clone());
    if name.name.is_empty() {
        credentials.send_replace(Some(Err(format!("policy {} names no Secret", policy.meta.name))));
        return;
    }
    let mut seen = None;
    loop {
        match peers.secret(&name).await {
            Ok(data) if seen.as_ref() == Some(&data) => {}
            Ok(data) => {
                let config = data.as_ref().ok_or_else(|| format!("Secret {name} does not exist"));
                credentials.send_replace(Some(
                    config.and_then(|data| client_config(&policy, &name, data)),
                ));
                seen = Some(data);
            }
            // What was read before stays good while this cluster's API server is away.
            Err(_) if seen.is_some() => {}
            Err(error) => drop(
                credentials.send_replace(Some(Err(format!("cannot read Secret {name}: {error}")))),
            ),
        }
        sleep(SECRET_EVERY).await;
    }
}

fn client_config(policy: &ClusterPolicy, secret: &Name, data: &Map<Vec<u8>>) -> Credentials {
    let pem = |key: &str| {
        let bytes = data.get(key).filter(|bytes| !bytes.is_empty()).cloned();
        let bytes = bytes.ok_or_else(|| format!("Secret {secret} has no {key}"))?;
        Ok::<_, String>(Pem { name: format!("{key} of Secret {secret}"), bytes })
    };
    let identity = Identity { certificate: pem("tls.crt")?, key: pem("tls.key")? };
    // As in Agones, a ca.crt that is not PEM is passed over.
    let mut roots = Vec::from_iter(pem("ca.crt").ok().filter(|ca| ca.certificates().is_ok()));
    if !policy.connection.server_ca.is_empty() {
        let name = format!("serverCa of policy {}", policy.meta.name);
        let bytes = BASE64_STANDARD.decode(policy.connection.server_ca.as_bytes());
        roots.push(Pem { bytes: bytes.map_err(|error| format!("{name}: {error}"))?, name });
    }
    tls::client_config(&roots, Some(&identity)).map_err(|error| error.to_string())
}
