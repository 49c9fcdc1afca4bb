{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
{{- $json := $.Files.Get $path | replace "http://localhost:9753" (trimSuffix "/" $.Values.externalURL) }}
{{- $suffix := print "-" (base $path | trimSuffix ".json") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plumbline.metadata" (dict "root" $ "suffix" $suffix "namespace" $.Values.dashboards.namespace "labels" $.Values.dashboards.labels) | nindent 2 }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  plumbline-{{ base $path }}: |
    {{- regexReplaceAll `\bnamespace\b` $json (include "plumbline.namespaceLabel" $) | trim | nindent 4 }}
{{- end }}
{{- end }}
