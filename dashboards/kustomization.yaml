# `kubectl apply -k dashboards` hands the dashboards to Grafana's sidecar. By default that looks only
# in Grafana's own namespace: name it here, or in an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: plumbline
generatorOptions:
  disableNameSuffixHash: true
  labels:
    grafana_dashboard: "1"
# One for each dashboard, since `kubectl apply` copies an object into an annotation of at most 256 KiB.
configMapGenerator:
  # This name replaces the ConfigMap of an older install, which has all five in it.
  - name: plumbline-dashboards
    files: [plumbline-overview.json=overview.json]
  - name: plumbline-dashboards-loops
    files: [plumbline-loops.json=loops.json]
  - name: plumbline-dashboards-ownership
    files: [plumbline-ownership.json=ownership.json]
  - name: plumbline-dashboards-storms
    files: [plumbline-storms.json=storms.json]
  - name: plumbline-dashboards-upgrade
    files: [plumbline-upgrade.json=upgrade.json]
