apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plumbline.metadata" (dict "root" .) | nindent 2 }}
data:
  config.yaml: |
    {{- merge (dict "version" 1) .Values.config | toYaml | nindent 4 }}
