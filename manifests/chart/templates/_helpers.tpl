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

{{/* Takes the root as `root`. Optional: a `suffix` for the name, more `labels`, `annotations`, and
another `namespace` or `clusterScoped`. */}}
{{- define "plumbline.metadata" -}}
name: {{ include "plumbline.name" .root }}{{ .suffix }}
{{- if not .clusterScoped }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
{{- end }}
labels:
  {{- merge (include "plumbline.labels" .root | fromYaml) (.labels | default dict) .root.Values.commonLabels | toYaml | nindent 2 }}
{{- with .annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "plumbline.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "plumbline.name" .) -}}
{{- end }}

{{- define "plumbline.port" }}9753{{ end }}
{{- define "plumbline.intakeServicePort" }}9754{{ end }}
{{- define "plumbline.intakePort" }}{{ .Values.intake.port }}{{ end }}

{{/* Takes the root and "ingress" or "route". Gives the name of the Service's port that it leads to. */}}
{{- define "plumbline.exposedPort" -}}
{{- $values := (first .).Values -}}
{{- $port := (get $values (last .)).port -}}
{{- $names := list "http" -}}
{{- range $values.service.extraPorts }}{{ $names = append $names .name }}{{ end -}}
{{- if not (has $port $names) -}}
{{- fail (printf "%s.port: %q is not one of the Service's ports (%s); add it to service.extraPorts" (last .) $port (join ", " $names)) -}}
{{- end -}}
{{- $port -}}
{{- end }}

{{- define "plumbline.localURL" }}http://localhost:{{ include "plumbline.port" . }}{{ end }}

{{/* Where people reach the page, with no slash at the end. It may hold {cluster}. */}}
{{- define "plumbline.pageURL" -}}
{{- $url := trimSuffix "/" .Values.externalURL -}}
{{- if ne $url (include "plumbline.localURL" .) -}}
{{ $url }}
{{- else if .Values.ingress.enabled -}}
{{ ternary "http" "https" (empty .Values.ingress.tls) }}://{{ .Values.ingress.host }}
{{- else if and .Values.route.enabled .Values.route.host -}}
https://{{ .Values.route.host }}
{{- else -}}
{{ $url }}
{{- end -}}
{{- end }}

{{/* The hosts under which a proxy in the pod may ask for the page, as JSON. */}}
{{- define "plumbline.allowedHosts" -}}
{{- $authority := regexFind "^[^/?#]*" (regexReplaceAll "^https?://([^/]*@)?" .Values.externalURL "") -}}
{{- $hosts := list (regexReplaceAll ":[0-9]*$" $authority "" | replace "{cluster}" "*") -}}
{{- if .Values.ingress.enabled }}{{ $hosts = append $hosts .Values.ingress.host }}{{ end -}}
{{- if .Values.route.enabled }}{{ $hosts = append $hosts (include "plumbline.routeHost" .) }}{{ end -}}
{{- without $hosts "" "localhost" | uniq | toJson -}}
{{- end }}

{{/* A host that OpenShift chooses is known only once the Route exists. */}}
{{- define "plumbline.routeHost" -}}
{{- if .Values.route.host -}}
{{ .Values.route.host }}
{{- else if .Capabilities.APIVersions.Has "route.openshift.io/v1" -}}
{{ lookup "route.openshift.io/v1" "Route" .Release.Namespace (include "plumbline.name" .) | dig "spec" "host" "" }}
{{- end -}}
{{- end }}

{{/* Takes defaults and the keys that replace them. Unlike a merge, it keeps a false or a zero. */}}
{{- define "plumbline.overridden" -}}
{{- $result := first . -}}
{{- range $key, $value := last . }}{{ $_ := set $result $key $value }}{{ end -}}
{{- toYaml $result -}}
{{- end }}

{{/* The conditions below are empty when false. */}}
{{- define "plumbline.hasIntake" -}}
{{- if or .Values.intake.audit.enabled .Values.intake.admission.enabled }}yes{{ end -}}
{{- end }}

{{/* Takes the root and "ingress" or "route". */}}
{{- define "plumbline.leadsToPage" -}}
{{- if (get (first .).Values (last .)).enabled }}{{ if eq (include "plumbline.exposedPort" .) "http" }}yes{{ end }}{{ end -}}
{{- end }}

{{- define "plumbline.isOpenShift" -}}
{{- if or (.Capabilities.APIVersions.Has "security.openshift.io/v1") (ne .Values.openshift.monitoring "none") .Values.route.enabled }}yes{{ end -}}
{{- end }}

{{- define "plumbline.hasServiceMonitor" -}}
{{- if or .Values.serviceMonitor.enabled (ne .Values.openshift.monitoring "none") }}yes{{ end -}}
{{- end }}

{{/* The name suffixes of the Deployments, as JSON. A Service hands each call to one pod, and
replicas that know different actors would disagree. So with an intake each replica is a
Deployment with an intake Service of its own. Nor can replicas share a claim. */}}
{{- define "plumbline.deployments" -}}
{{- $suffixes := list "" -}}
{{- if and (or (include "plumbline.hasIntake" .) (include "plumbline.isPersistent" .)) (gt (int .Values.replicas) 1) -}}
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
{{- .Values.namespaceLabel | default (ternary "exported_namespace" "namespace" (eq .Values.openshift.monitoring "user-workload")) -}}
{{- end }}

{{/* The team label that the dashboards show and filter by. */}}
{{- define "plumbline.teamLabel" -}}
{{- $names := .Values.config.teamLabels | default dict | keys | sortAlpha -}}
{{- with .Values.dashboards.teamLabel -}}
{{- if not (has . $names) }}{{ fail (printf "dashboards.teamLabel: %q is not one of config.teamLabels" .) }}{{ end -}}
{{ . }}
{{- else -}}
{{ ternary "team" (first $names) (or (empty $names) (has "team" $names)) }}
{{- end -}}
{{- end }}

{{/* The API server would refuse these only once the other objects are installed. */}}
{{- define "plumbline.checkExtras" -}}
{{- $volumes := concat (list "config" "state") (ternary (list "tls") list (ne (include "plumbline.hasIntake" .) "")) (ternary (list "audit") list .Values.intake.audit.enabled) -}}
{{- range .Values.extraVolumes -}}
{{- if has .name $volumes }}{{ fail (printf "extraVolumes: the pod already has a volume named %q" .name) }}{{ end -}}
{{- $volumes = append $volumes .name -}}
{{- end -}}
{{- $mounts := .Values.extraVolumeMounts -}}
{{- range .Values.extraContainers -}}
{{- if eq .name "plumbline" }}{{ fail "extraContainers: the pod already has a container named \"plumbline\"" }}{{ end -}}
{{- $mounts = concat $mounts (.volumeMounts | default list) -}}
{{- end -}}
{{- range $mounts -}}
{{- if not (has .name $volumes) }}{{ fail (printf "extraVolumes lacks %q, which is mounted at %s" .name .mountPath) }}{{ end -}}
{{- end -}}
{{- end }}

{{/* Takes the root and what needs which Kubernetes version. */}}
{{- define "plumbline.requireVersion" -}}
{{- $version := (first .).Capabilities.KubeVersion.Version -}}
{{- if semverCompare (printf "<%s-0" (last .)) $version -}}
{{- fail (printf "%s needs Kubernetes %s or later; this is %s" (index . 1) (last .) $version) -}}
{{- end -}}
{{- end }}
