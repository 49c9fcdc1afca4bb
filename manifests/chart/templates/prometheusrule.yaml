{{- if or .Values.prometheusRule.enabled (ne .Values.openshift.monitoring "none") }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "plumbline.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- include "plumbline.rules" . | nindent 2 }}
{{- end }}
