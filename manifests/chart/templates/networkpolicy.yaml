{{/* An API server calls through a tunnel whose agent is in kube-system, from a node, or from outside
the cluster. Its own address will not do: an overlay network replaces it, and a managed one changes. */}}
{{- define "plumbline.apiServerPeers" -}}
- namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: kube-system
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
- namespaceSelector:
    matchLabels:
      policy-group.network.openshift.io/host-network: ""
{{- else }}
- ipBlock: {cidr: 0.0.0.0/0}
- ipBlock: {cidr: "::/0"}
{{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $readers := .Values.networkPolicy.from }}
{{- with get (dict "platform" "openshift-monitoring" "user-workload" "openshift-user-workload-monitoring") .Values.openshift.monitoring }}
{{- $readers = append $readers (dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .))) }}
{{- end }}
{{- if include "plumbline.leadsToPage" (list . "route") }}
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
    {{- with .Values.service.extraPorts }}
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
      from:
        {{- with .Values.networkPolicy.intakeFrom }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- include "plumbline.apiServerPeers" . | nindent 8 }}
        {{- end }}
        {{- if and .Values.intake.audit.enabled .Values.networkPolicy.auditFrom }}
        {{- toYaml .Values.networkPolicy.auditFrom | nindent 8 }}
        {{- end }}
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if and (include "plumbline.hasIntake" .) (not .Values.networkPolicy.intakeFrom) (.Capabilities.APIVersions.Has "cilium.io/v2/CiliumNetworkPolicy") }}
---
# Under Cilium an ipBlock matches neither pods nor nodes.
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata:
  {{- include "plumbline.metadata" (dict "root" . "suffix" "-intake") | nindent 2 }}
spec:
  endpointSelector:
    matchLabels:
      {{- include "plumbline.selector" . | nindent 6 }}
  ingress:
    - fromEntities: [kube-apiserver, host, remote-node]
      toPorts:
        - ports:
            - port: {{ include "plumbline.intakePort" . | quote }}
              protocol: TCP
{{- end }}
{{- end }}
