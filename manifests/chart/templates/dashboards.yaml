{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
{{- $json := regexReplaceAll `\bnamespace\b` ($.Files.Get $path) (include "plumbline.namespaceLabel" $) }}
{{- $json = regexReplaceAll `\bteam\b` $json (include "plumbline.teamLabel" $) }}
{{- $json = replace (include "plumbline.localURL" $) (include "plumbline.pageURL" $ | replace "{cluster}" "${1}") $json }}
{{- $suffix := print "-" (base $path | trimSuffix ".json") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plumbline.metadata" (dict "root" $ "suffix" $suffix "namespace" $.Values.dashboards.namespace "labels" $.Values.dashboards.labels "annotations" $.Values.dashboards.annotations) | nindent 2 }}
data:
  plumbline-{{ base $path }}: |
    {{- trim $json | nindent 4 }}
{{- end }}
{{- end }}
