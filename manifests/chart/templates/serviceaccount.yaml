{{- $account := .Values.serviceAccount }}
{{- if $account.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata := include "plumbline.metadata" (dict "root" . "annotations" $account.annotations) | fromYaml }}
  {{- set $metadata "name" (include "plumbline.serviceAccount" .) | toYaml | nindent 2 }}
{{- end }}
