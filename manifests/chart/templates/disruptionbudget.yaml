{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "plumbline.metadata" (dict "root" .) | nindent 2 }}
spec:
  minAvailable: 1
  {{- /* A broken Plumbline must never be what stops a drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "plumbline.selector" . | nindent 6 }}
{{- end }}
