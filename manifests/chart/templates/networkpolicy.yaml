{{- if .Values.networkPolicy.enabled }}
{{- $readers := .Values.networkPolicy.from }}
{{- with get (dict "platform" "openshift-monitoring" "user-workload" "openshift-user-workload-monitoring") .Values.openshift.monitoring }}
{{- $readers = append $readers (dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .))) }}
{{- end }}
{{- if and (.Values.route).enabled (eq (include "plumbline.exposedPort" (list . "route")) "http") }}
{{- $readers = append $readers (dict "namespaceSelector" (dict "matchLabels" (dict "policy-group.network.openshift.io/ingress" ""))) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "plumbline.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "plumbline.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    {{- /* A rule with no peers would admit everyone. */}}
    {{- with $readers }}
    - ports:
        - port: {{ include "plumbline.port" $ }}
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with (.Values.service).extraPorts }}
    - ports:
        {{- range . }}
        - port: {{ .port }}
        {{- end }}
      {{- with $.Values.networkPolicy.extraPortsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    {{- if include "plumbline.hasIntake" . }}
    - ports:
        - port: {{ include "plumbline.intakePort" . }}
      {{- with .Values.networkPolicy.intakeFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
