# Teaches Argo CD the health of FleetScalers and FleetRules:
#
#   kubectl -n argocd patch configmap argocd-cm --patch-file examples/argocd/health.yaml
data:
  resource.customizations.health.autoscaling.muster.dev_FleetScaler: &health |
    local status = obj.status or {}
    if status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "Ready" then
          return {status = condition.status == "True" and "Healthy" or "Degraded", message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "muster has not seen this version yet"}
  resource.customizations.health.allocation.muster.dev_FleetRule: *health
