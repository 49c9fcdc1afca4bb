apiVersion: v1
kind: Service
metadata:
  {{- include "plumbline.metadata" (dict "root" . "labels" (dict "app.kubernetes.io/component" "metrics") "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  selector:
    {{- include "plumbline.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ include "plumbline.port" . }}
      targetPort: http
    {{- range .Values.service.extraPorts }}
    - name: {{ quote .name }}
      port: {{ .port }}
    {{- end }}
