{{/* Short enough for the longest suffix, "-intake-0". */}}
{{- define "plumbline.name" -}}
{{- ternary .Release.Name (print .Release.Name "-plumbline") (contains "plumbline" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "plumbline.selector" -}}
app.kubernetes.io/name: plumbline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "plumbline.labels" -}}
{{ include "plumbline.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes the root as `root`. Optional: a `suffix` for the name, more `labels`, and another
`namespace` or `clusterScoped`. */}}
{{- define "plumbline.metadata" -}}
name: {{ include "plumbline.name" .root }}{{ .suffix }}
{{- if not .clusterScoped }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
{{- end }}
labels:
  {{- merge (include "plumbline.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}

{{- define "plumbline.port" }}9753{{ end }}
{{- define "plumbline.intakePort" }}9754{{ end }}

{{/* The conditions below are empty when false. */}}
{{- define "plumbline.hasIntake" -}}
{{- if or .Values.intake.audit.enabled .Values.intake.admission.enabled }}yes{{ end -}}
{{- end }}

{{- define "plumbline.hasServiceMonitor" -}}
{{- if or .Values.serviceMonitor.enabled (ne .Values.openshift.monitoring "none") }}yes{{ end -}}
{{- end }}

{{/* The name suffixes of the Deployments, as JSON. A Service hands each call to one pod, and
replicas that know different actors would disagree. So with an intake each replica is a
Deployment with an intake Service of its own. */}}
{{- define "plumbline.deployments" -}}
{{- $suffixes := list "" -}}
{{- if and (include "plumbline.hasIntake" .) (gt (int .Values.replicas) 1) -}}
  {{- $suffixes = list -}}
  {{- range until (int .Values.replicas) }}{{ $suffixes = append $suffixes (printf "-%d" .) }}{{ end -}}
{{- end -}}
{{- toJson $suffixes -}}
{{- end }}

{{/* Takes the root and a Deployment's suffix. */}}
{{- define "plumbline.deploymentSelector" -}}
{{ include "plumbline.selector" (first .) }}
{{- with last . }}
plumbline/replica: {{ trimPrefix "-" . | quote }}
{{- end }}
{{- end }}

{{/* The label that holds a finding's namespace. OpenShift's user-workload monitoring overwrites
`namespace` with the one that Plumbline runs in. */}}
{{- define "plumbline.namespaceLabel" -}}
{{- ternary "exported_namespace" "namespace" (eq .Values.openshift.monitoring "user-workload") -}}
{{- end }}

{{/* Takes the root and what needs which Kubernetes version. */}}
{{- define "plumbline.requireVersion" -}}
{{- $version := (first .).Capabilities.KubeVersion.Version -}}
{{- if semverCompare (printf "<%s-0" (last .)) $version -}}
{{- fail (printf "%s needs Kubernetes %s or later; this is %s" (index . 1) (last .) $version) -}}
{{- end -}}
{{- end }}
