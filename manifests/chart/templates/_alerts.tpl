{{/*
The words and links of alerts. Text between backticks is a template for Prometheus, not for Helm.
Whatever can change while an alert fires is queried into an annotation: a new label would be a new alert.
*/}}

{{/* For a Prometheus template: the cluster's name, from the series or else the external labels. */}}
{{- define "plumbline.cluster" }}(or $labels.cluster $externalLabels.cluster){{ end }}

{{- define "plumbline.inCluster" -}}
{{ printf `{{ with %s }} in cluster {{ . }}{{ end }}` (include "plumbline.cluster" .) }}
{{- end }}

{{- define "plumbline.alertPageURL" -}}
{{ include "plumbline.pageURL" . | replace "{cluster}" (printf `{{ %s }}` (include "plumbline.cluster" .)) }}
{{- end }}

{{/* Takes the root, the alert's name and its dashboard. */}}
{{- define "plumbline.alertLinks" -}}
{{- $values := (first .).Values -}}
{{- $runbook := $values.alerts.runbookURL | default (print (include "plumbline.alertPageURL" (first .)) "/runbooks/{alert}") -}}
runbook_url: {{ replace "{alert}" (index . 1) $runbook | quote }}
{{- with $values.alerts.grafanaURL }}
{{- /* From an hour before the alert began. At its first evaluation Prometheus has not stored that yet. */}}
{{- $start := printf "((min(ALERTS_FOR_STATE{alertname='%s', id=%%q, cluster=%%q}) or vector(time())) - 3600) * 1000" (index $ 1) }}
{{- $time := printf `{{ with printf %q $labels.id $labels.cluster | query }}from={{ first . | value | printf "%%.0f" }}&{{ end }}to=now` $start }}
{{- /* No series of this Prometheus has an external label, so the dashboard could not select that. */}}
{{- $cluster := `{{ with $labels.cluster }}&var-cluster={{ urlquery . }}{{ end }}` }}
{{- $namespace := `{{ with $labels.NAMESPACE }}&var-NAMESPACE={{ urlquery . }}{{ end }}` }}
dashboard_url: {{ printf "%s/d/plumbline-%s?%s%s%s" (trimSuffix "/" .) (last $) $time $cluster $namespace | quote }}
{{- end }}
{{- end }}

{{/* Takes the root and an entry of checks.yaml. An alert with no `name` stands for the findings
that the cap on series left out. The ranges keep the text while Plumbline restarts. */}}
{{- define "plumbline.findingAnnotations" -}}
{{- $check := last . -}}
{{- $finding := `{{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}` -}}
{{- $inNamespace := `{{ with $labels.NAMESPACE }} in {{ . }}{{ end }}` -}}
{{- $summary := $check.summary | replace "{object}" `{{ $labels.full_name }}` | replace "{name}" `{{ $labels.name }}` | replace "{ in namespace}" $inNamespace -}}
summary: >-
  {{ printf `{{ with %s }}[{{ . }}] {{ end -}}` (include "plumbline.cluster" .) }}
  {{ `{{ if $labels.name }}` }}{{ $summary }}{{ `: {{ $labels.cause }}.` }}
  {{ `{{- else }}` }}More {{ $check.check }} findings
  {{ `{{- if eq $labels.NAMESPACE "(other)" }} in other namespaces{{ else }}` }}{{ $inNamespace }}{{ `{{ end }} than the metrics can name.{{ end }}` }}
description: >-
  {{ $finding }}
  {{ `{{ if $labels.name -}}` }}
  {{ `{{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}` }}
  {{ `{{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}` }}
  {{ `{{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}` }}
  {{ `{{ with first . | label "actors" }}By: {{ . }}. {{ end -}}` }}
  {{ `{{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}` }}
  {{ `{{ with first . | label "command" }} Command: {{ . }}{{ end }}` }}
  {{ `{{- else }}The finding's page has the fix.{{ end }}` }}
  {{ `{{- else -}}` }}
  {{ `{{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}` }}
  Plumbline's page lists them, each with its fix.{{ `{{ end }}` }}
finding_url: >-
  {{ include "plumbline.alertPageURL" (first .) }}/{{ `{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}` }}
  {{ `{{- if ne $labels.NAMESPACE "(other)" }}&namespace={{ $labels.NAMESPACE }}{{ end }}{{ end }}` }}
{{ include "plumbline.alertLinks" (list (first .) $check.alert $check.dashboard) }}
{{- end }}

{{/* Takes the rules as YAML, and `clusterName`. The alerts get it even from a scrape that does not add it. */}}
{{- define "plumbline.rulesOfCluster" -}}
{{- $name := printf "`%s`" (last .) -}}
{{- $spec := first . | replace "$externalLabels.cluster" $name | replace "$labels.id $labels.cluster | query" (printf "$labels.id %s | query" $name) | fromYaml -}}
{{- range $group := $spec.groups -}}
  {{- range $rule := $group.rules -}}
    {{- if $rule.alert }}{{ $_ := set $rule "labels" (merge (dict "cluster" (last $)) ($rule.labels | default dict)) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $spec -}}
{{- end }}

{{/* Takes the rules as YAML, and `alerts.rules`. */}}
{{- define "plumbline.customizedRules" -}}
{{- $spec := fromYaml (first .) -}}
{{- $alerts := list -}}
{{- $groups := list -}}
{{- range $group := $spec.groups -}}
  {{- $kept := list -}}
  {{- range $rule := $group.rules -}}
    {{- with $rule.alert }}{{ $alerts = append $alerts . }}{{ end -}}
    {{- $own := get (last $) ($rule.alert | default "") | default dict -}}
    {{- with $own.for }}{{ $_ := set $rule "for" . }}{{ end -}}
    {{- range $key, $changes := pick $own "labels" "annotations" -}}
      {{- $_ := set $rule $key (include "plumbline.overridden" (list (get $rule $key | default dict) $changes) | fromYaml) -}}
    {{- end -}}
    {{- if dig "enabled" true $own }}{{ $kept = append $kept $rule }}{{ end -}}
  {{- end -}}
  {{- if $kept }}{{ $groups = append $groups (set $group "rules" $kept) }}{{ end -}}
{{- end -}}
{{- range keys (last .) -}}
  {{- if not (has . $alerts) }}{{ fail (printf "alerts.rules: there is no alert %q; the alerts are %s" . (join ", " $alerts)) }}{{ end -}}
{{- end -}}
{{- dict "groups" $groups | toYaml -}}
{{- end }}
