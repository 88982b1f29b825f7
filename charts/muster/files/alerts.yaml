# A Prometheus rule file. The chart's PrometheusRule has the groups of the services that are on.
#
# Agones' ServiceMonitors put the pod's namespace in `namespace`, and the Fleet's in
# `exported_namespace`. Google's managed Prometheus does the same to `cluster`. The label_replace
# calls move muster's own back.
groups:
  # These use the gauges of Agones' controller, or of `muster local`.
  - name: muster-fleets
    rules:
      - alert: MusterBufferEmpty
        # A Fleet that idles at zero has no buffer to keep: its size is its Allocated, and nobody misses it.
        expr: >-
          max by (namespace, name) (label_replace(agones_fleets_replicas_count{type="ready"}, "namespace", "$1", "exported_namespace", "(.+)")) == 0
          and (max by (namespace, name) (label_replace(agones_fleets_replicas_count{type="desired"}, "namespace", "$1", "exported_namespace", "(.+)"))
          > max by (namespace, name) (label_replace(agones_fleets_replicas_count{type="allocated"}, "namespace", "$1", "exported_namespace", "(.+)"))
          or sum by (namespace, name) (label_replace(label_replace(rate(muster_allocator_misses_total[2m]), "namespace", "$1", "exported_namespace", "(.+)"), "name", "$1", "fleet", "(.*)")) > 0)
          unless max by (namespace, name) (label_replace(label_replace(muster_autoscaler_overflow_ready_replicas{mode="active"}, "namespace", "$1", "exported_namespace", "(.+)"), "name", "$1", "fleet_name", "(.*)")) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Fleet {{ $labels.namespace }}/{{ $labels.name }} has no Ready server."
          action: Run `muster status`. If servers are starting, the buffer is too small for their start-up time, which the Adaptive policy would measure.
      - alert: MusterServersStuck
        expr: >-
          sum by (namespace, fleet_name) (label_replace(agones_gameservers_count{type=~"PortAllocation|Creating|Starting|Scheduled|RequestReady"}, "namespace", "$1", "exported_namespace", "(.+)")) > 0
          unless sum by (namespace, fleet_name) (label_replace(increase(agones_gameservers_total{type="Ready"}[10m]), "namespace", "$1", "exported_namespace", "(.+)")) > 0
          unless max by (namespace, fleet_name) (label_replace(muster_autoscaler_overflow_full{mode="active"}, "namespace", "$1", "exported_namespace", "(.+)")) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Servers of {{ $labels.namespace }}/{{ $labels.fleet_name }} are starting, and none turns Ready."
          action: Run `muster status`, which gives the scheduler's or the kubelet's words.
      - alert: MusterServersFailing
        expr: >-
          sum by (namespace, fleet_name) (label_replace(increase(agones_gameservers_total{type=~"Error|Unhealthy"}[10m]), "namespace", "$1", "exported_namespace", "(.+)")) > 3
          unless sum by (namespace, fleet_name) (label_replace(increase(agones_gameservers_total{type=~"Error|Unhealthy"}[10m]), "namespace", "$1", "exported_namespace", "(.+)"))
          < 0.1 * sum by (namespace, fleet_name) (label_replace(increase(agones_gameservers_total{type="Scheduled"}[10m]), "namespace", "$1", "exported_namespace", "(.+)"))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over a tenth of the new servers of {{ $labels.namespace }}/{{ $labels.fleet_name }} end in Error or Unhealthy."
          action: Suspect the latest build or template, and roll the Fleet back.

  - name: muster-allocator
    rules:
      - alert: MusterFleetMissing
        expr: >-
          (sum by (namespace, fleet) (label_replace(increase(muster_allocator_misses_total[5m]), "namespace", "$1", "exported_namespace", "(.+)")) >= 5)
          / sum by (namespace, fleet) (label_replace(increase(muster_allocator_fleet_requests_total[5m]), "namespace", "$1", "exported_namespace", "(.+)")) > 0.05
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.namespace }}/{{ $labels.fleet }} find no server."
          action: Run `muster status`, and read the `cause` of a miss.
      - alert: MusterGrantsUnacknowledged
        expr: sum by (namespace, fleet, outcome) (label_replace(increase(muster_allocator_acknowledgements_total{outcome=~"never_acknowledged|stale_watch"}[5m]), "namespace", "$1", "exported_namespace", "(.+)")) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Callers of {{ $labels.namespace }}/{{ $labels.fleet }} are told of servers that have not acknowledged: {{ $labels.outcome }}."
          action: Check that the Fleet's game sets the rule's annotation, and that the allocator's watch is well.
      - alert: MusterServersSilent
        # One dead node silences a few grants, once.
        expr: sum by (namespace, fleet) (label_replace(increase(muster_allocator_acknowledgements_total{outcome="silent"}[2m]), "namespace", "$1", "exported_namespace", "(.+)")) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Games of {{ $labels.namespace }}/{{ $labels.fleet }} keep failing to acknowledge their grants."
          action: The allocator's log names each server and its node. If they are all over the cluster, the games need longer than the rule's `within`.
      - alert: MusterBuildSilent
        expr: label_replace(muster_allocator_silent_build, "namespace", "$1", "exported_namespace", "(.+)") == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Servers of build {{ $labels.build }} of {{ $labels.namespace }}/{{ $labels.fleet }} turn Ready, and do not acknowledge their grants."
          action: Roll the Fleet back, and read the log of one of its games.
      - alert: MusterClusterDown
        expr: min by (namespace, cluster) (label_replace(label_replace(muster_allocator_cluster_up, "namespace", "$1", "exported_namespace", "(.+)"), "cluster", "$1", "exported_cluster", "(.+)")) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.cluster }} of namespace {{ $labels.namespace }} cannot be reached, so its requests go elsewhere or fail."
          action: The allocator's log says why. Check that cluster's allocator, the link to it, and the policy's Secret.
      - alert: MusterGrantsStranded
        # A cluster's series starts at zero, and a grant is released within 15 minutes or never.
        expr: >-
          sum by (namespace, cluster) (label_replace(label_replace(increase(muster_allocator_cluster_possibly_stranded_total[1h]), "namespace", "$1", "exported_namespace", "(.+)"), "cluster", "$1", "exported_cluster", "(.+)"))
          - sum by (namespace, cluster) (label_replace(label_replace(increase(muster_allocator_cluster_recovered_total[1h]), "namespace", "$1", "exported_namespace", "(.+)"), "cluster", "$1", "exported_cluster", "(.+)")) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.cluster }} may hold servers that nobody was told of."
          action: Run `muster status` in that cluster, and look for Allocated servers that are empty.
      - alert: MusterAllocationErrors
        expr: >-
          sum(rate(muster_allocator_requests_total{outcome=~"contention|unavailable|refused|in_doubt|misconfigured"}[5m]))
          > 0.02 * sum(rate(muster_allocator_requests_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 2% of allocation requests fail for a cause other than a miss or a bad request.
          action: Find the outcome on the allocation dashboard, and look it up in the runbook.
      - alert: MusterAllocatorWatchStale
        expr: muster_allocator_watch_stale == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Allocator {{ $labels.instance }} cannot watch GameServers."
          action: Its /ready says why. Check the API server and the allocator's role.
      - alert: MusterReplicaAlone
        expr: muster_allocator_alone == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Allocator {{ $labels.instance }} decides by itself, so priorities and hold-back are not exact."
          action: Its log says why. It needs the right to its Lease, and to reach the leader's --replica-port.
      - alert: MusterRedisDown
        expr: muster_allocator_redis_up == 0 or muster_autoscaler_redis_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is working without Redis, or without its channel."
          action: Its log says why. Until Redis is back, fleets at zero do not wake.
      - alert: MusterCertificateExpiring
        expr: muster_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.certificate }} certificate of {{ $labels.instance }} expires within 14 days."
          action: Replace it in its Secret; no restart is needed. For `caller`, give the matchmaker a renewed certificate.
      - alert: MusterClientListBroken
        expr: muster_allocator_clients_file_broken == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Allocator {{ $labels.instance }} cannot read its list of clients, and is using the last good one."
          action: Its log names the mistake. Fix it soon, because a pod that restarts will not start with this list.
      - alert: MusterApiPortClosed
        expr: muster_allocator_api_server_trusted == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Allocator {{ $labels.instance }} cannot verify the API server, and refuses GameServerAllocation objects."
          action: Its log says why. Check that it may read the ConfigMap extension-apiserver-authentication in kube-system.
      - alert: MusterReclaimHeldBack
        expr: label_replace(muster_allocator_rule_condition{condition="ReclaimHeldBack"}, "namespace", "$1", "exported_namespace", "(.+)") == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Abandoned servers of {{ $labels.namespace }}/{{ $labels.fleet }} are not being reclaimed."
          action: "`kubectl get fleetrules` gives the cause."
      - alert: MusterPlayersUnreported
        expr: label_replace(muster_allocator_rule_servers{kind="unreported"}, "namespace", "$1", "exported_namespace", "(.+)") > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} servers of {{ $labels.namespace }}/{{ $labels.fleet }} lost their players together, and are not being reclaimed."
          action: Check that the games still report their players. If the matches really ended, edit the rule's spec or shut the servers down.
      - alert: MusterRuleFailing
        expr: label_replace(muster_allocator_rule_condition{condition=~"Active|NodesKnown|BuildKnown"}, "namespace", "$1", "exported_namespace", "(.+)") == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The FleetRule of {{ $labels.namespace }}/{{ $labels.fleet }} is not in full effect: {{ $labels.condition }} is false."
          action: "`kubectl get fleetrules` gives the cause. For Nodes, set the chart's rules.watchNodes."
      - alert: MusterDrainStuck
        expr: label_replace(muster_allocator_rule_condition{condition="RetireHeldBack"}, "namespace", "$1", "exported_namespace", "(.+)") == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Ready servers of {{ $labels.namespace }}/{{ $labels.fleet }} stay on a draining node."
          action: No replacement is turning Ready, or the buffer is one server. Make room on other nodes, or raise the buffer to 2.
      - alert: MusterAllocatorAbsent
        expr: absent(muster_allocator_queue_depth)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus scrapes no muster allocator.
          action: Check its pods, and then that the ServiceMonitor's labels are ones that Prometheus selects.

  - name: muster-autoscaler
    rules:
      - alert: MusterFleetAtMaximum
        expr: label_replace(muster_autoscaler_at_maximum{mode="active"}, "namespace", "$1", "exported_namespace", "(.+)") == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Fleet {{ $labels.namespace }}/{{ $labels.fleet_name }} needs more than its maximum."
          action: "Raise the maximum of FleetScaler {{ $labels.name }}, or look for matches that never end."
      - alert: MusterScalerFailing
        expr: label_replace(agones_fleet_autoscalers_able_to_scale, "namespace", "$1", "exported_namespace", "(.+)") == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Scaler {{ $labels.namespace }}/{{ $labels.name }} cannot scale its Fleet."
          action: "`kubectl get fleetscalers` gives the reason."
      - alert: MusterAutoscalerWatchStale
        expr: muster_autoscaler_watch_stale == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Autoscaler {{ $labels.instance }} cannot watch the cluster."
          action: Its /ready says why. Check the API server and the autoscaler's role.
      - alert: MusterNoLeader
        expr: max(muster_autoscaler_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No autoscaler replica holds the Lease, so no Fleet is being scaled.
          action: Look in the log for "cannot take the Lease", and check that the replicas are ready.
      - alert: MusterAutoscalerAbsent
        expr: absent(muster_autoscaler_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus scrapes no muster autoscaler.
          action: Check its pods, and then that the ServiceMonitor's labels are ones that Prometheus selects.
