apiVersion: v2
name: muster
description: A game server allocator and fleet autoscaler that runs beside Agones
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
