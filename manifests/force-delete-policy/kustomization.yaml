# Warns automation that force-deletes a pod. Needs Kubernetes 1.30.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - resources.yaml
