"""Allocates with the official Kubernetes client: once by path, and once through discovery."""

import sys

from kubernetes import client, config, dynamic

namespace = sys.argv[1]
config.load_kube_config()
body = {
    "apiVersion": "allocation.agones.dev/v1",
    "kind": "GameServerAllocation",
    "spec": {"selectors": [{"matchLabels": {"agones.dev/fleet": "arena"}}]},
}

by_path = client.CustomObjectsApi().create_namespaced_custom_object(
    "allocation.agones.dev", "v1", namespace, "gameserverallocations", body
)
resources = dynamic.DynamicClient(client.ApiClient(), cache_file="discovery.json").resources
resource = resources.get(api_version=body["apiVersion"], kind=body["kind"])
discovered = resource.create(body=body, namespace=namespace)
print(by_path["status"]["gameServerName"], discovered.status.gameServerName)
