# `kubectl apply -k dashboards` hands the dashboards to Grafana's sidecar.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: plumbline
generatorOptions:
  disableNameSuffixHash: true
  labels:
    grafana_dashboard: "1"
configMapGenerator:
  - name: plumbline-dashboards
    files:
      - plumbline-loops.json=loops.json
      - plumbline-overview.json=overview.json
      - plumbline-ownership.json=ownership.json
      - plumbline-storms.json=storms.json
      - plumbline-upgrade.json=upgrade.json
