apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plumbline.metadata" (dict "root" .) | nindent 2 }}
