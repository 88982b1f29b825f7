//! Runs a Deployment's program as its pod would.

use std::{fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use muster_tests::*;
use serde_json::Value;

use super::{DEPLOYMENTS, SECRETS};

pub async fn secret(space: &Space, name: &Value, key: &str) -> String {
    let data = space.get(SECRETS, name.as_str().unwrap()).await["data"][key].take();
    String::from_utf8(BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap()).unwrap()
}

fn each(list: &Value) -> Vec<Value> {
    list.as_array().cloned().unwrap_or_default()
}

async fn mount(space: &Space, volume: &Value, path: &Path) {
    fs::create_dir_all(path).unwrap();
    if let Some(name) = volume["configMap"]["name"].as_str() {
        let stored = space.get("/api/v1/namespaces/*/configmaps", name).await;
        for (key, text) in stored["data"].as_object().unwrap() {
            fs::write(path.join(key), text.as_str().unwrap()).unwrap();
        }
        return;
    }
    let (name, items) = (&volume["secret"]["secretName"], each(&volume["secret"]["items"]));
    let stored = space.get(SECRETS, name.as_str().unwrap()).await;
    for key in stored["data"].as_object().unwrap().keys() {
        if items.is_empty() || items.iter().any(|item| item["key"] == **key) {
            fs::write(path.join(key), secret(space, name, key).await).unwrap();
        }
    }
}

/// Only the addresses differ from the pod's, and the place of its volumes.
pub async fn run_pod(space: &Space, deployment: &str, redis_port: u16) -> Service {
    let pod = space.get(DEPLOYMENTS, deployment).await["spec"]["template"]["spec"].take();
    let (container, folder) = (&pod["containers"][0], space.cluster.scratch());
    for mounted in each(&container["volumeMounts"]) {
        let volume = each(&pod["volumes"]).into_iter().find(|v| v["name"] == mounted["name"]);
        let path = folder.join(&mounted["mountPath"].as_str().unwrap()[1..]);
        mount(space, &volume.unwrap(), &path).await;
    }
    let mut command = program(container["command"][0].as_str().unwrap());
    let arguments = each(&container["args"]);
    let arguments = arguments.iter().map(|argument| argument.as_str().unwrap().replace("=/", "="));
    let is_kept = |argument: &String| !argument.contains("-port=") || argument.starts_with("--api");
    command.current_dir(folder).args(arguments.filter(is_kept));
    for variable in each(&container["env"]) {
        let source = &variable["valueFrom"]["secretKeyRef"];
        let value = match (variable["value"].as_str(), source["key"].as_str()) {
            (Some(value), _) => {
                value.replace("muster-redis:6379", &format!("127.0.0.1:{redis_port}"))
            }
            (_, Some(key)) => secret(space, &source["name"], key).await,
            _ => space.name.clone(),
        };
        command.env(variable["name"].as_str().unwrap(), value);
    }
    let kubeconfig = space.kubeconfig_of(pod["serviceAccountName"].as_str().unwrap()).await;
    Service::start(command.env("KUBECONFIG", kubeconfig), &space.name).await
}
