{{- if include "plumbline.hasServiceMonitor" . }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "plumbline.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "plumbline.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      {{- /* `namespace` on a series is the object's, not Plumbline's own. */}}
      honorLabels: {{ ne (toString .Values.namespaceLabel) "exported_namespace" }}
      {{- $relabelings := .Values.serviceMonitor.relabelings }}
      {{- /* It comes last, since the rules select it. */}}
      {{- with .Values.clusterName }}
      {{- $relabelings = append $relabelings (dict "action" "replace" "targetLabel" "cluster" "replacement" .) }}
      {{- end }}
      {{- with $relabelings }}
      relabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.serviceMonitor.metricRelabelings }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- if eq .Values.openshift.monitoring "platform" }}
{{- $metadata := include "plumbline.metadata" (dict "root" . "suffix" "-prometheus") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [endpoints, pods, services]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "plumbline.name" . }}-prometheus
subjects:
  - kind: ServiceAccount
    name: prometheus-k8s
    namespace: openshift-monitoring
{{- end }}
