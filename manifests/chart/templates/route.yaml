{{- if .Values.route.enabled }}
{{- $route := .Values.route }}
{{- $port := include "plumbline.exposedPort" (list . "route") }}
{{- $termination := $route.termination }}
{{- if and (eq $port "http") (ne $termination "edge") }}
{{- fail (printf "route.termination: %s needs a route.port that serves TLS, and the page does not" $termination) }}
{{- end }}
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  {{- include "plumbline.metadata" (dict "root" . "annotations" $route.annotations) | nindent 2 }}
spec:
  {{- with $route.host }}
  host: {{ quote . }}
  {{- end }}
  to:
    kind: Service
    name: {{ include "plumbline.name" . }}
  port:
    targetPort: {{ quote $port }}
  tls:
    termination: {{ $termination }}
    insecureEdgeTerminationPolicy: Redirect
{{- end }}
