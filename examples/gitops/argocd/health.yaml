# Teaches Argo CD the health of an IMCluster. This is a patch:
#   kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
data:
  resource.customizations.health.holdfast.im_IMCluster: |
    local health = {status = "Progressing", message = "Waiting for the Holdfast operator"}
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return health
    end
    for _, condition in ipairs(obj.status.conditions or {}) do
      if condition.type == "Ready" then
        health.message = condition.message
      end
      if condition.type == "Ready" and condition.status == "True" then
        health.status = "Healthy"
      elseif condition.type == "Stalled" and condition.status == "True" then
        health.status = "Degraded"
      elseif condition.reason == "Paused" then
        health.status = "Suspended"
      end
    end
    return health
