# The ServiceMonitor and the PrometheusRule. They need the Prometheus operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - resources.yaml
