apiVersion: v1
kind: Service
metadata:
  {{- include "plumbline.metadata" (dict "root" . "labels" (dict "app.kubernetes.io/component" "metrics")) | nindent 2 }}
spec:
  selector:
    {{- include "plumbline.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ include "plumbline.port" . }}
      targetPort: http
