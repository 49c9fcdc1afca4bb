{{/*
The alerts about what Plumbline cannot read. _rules.tpl includes them, and explains JOB and the
backticks.
*/}}
{{- define "plumbline.coverageRules" -}}
{{- $labels := merge (deepCopy .Values.alerts.labels) (dict "severity" "warning") | toYaml -}}
{{- $cluster := `{{ with or $labels.cluster $externalLabels.cluster }}cluster {{ . }}{{ else }}the cluster{{ end }}` -}}
{{- $own := `{{- $own := printf "job=%q, cluster=%q" $labels.job $labels.cluster }}` -}}
{{- $gaps := `{{- if lt $i 10 }} {{ label "resource" $gap }}: {{ label "reason" $gap }}.{{ else if eq $i 10 }} And more.{{ end }}{{ end }}` -}}
{{- $account := printf "%s:%s" .Release.Namespace (include "plumbline.serviceAccount" .) -}}
{{- $role := print (include "plumbline.name" .) `-{{ first $grants | label "resource" }}` -}}
# One alert however much is missing. The five-minute ranges carry it over a restart.
- alert: PlumblineBlind
  expr: max by (cluster, job) (max_over_time(plumbline_coverage_sufficient{JOB}[5m])) == 0
  for: 10m
  labels:
    {{- $labels | nindent 4 }}
  annotations:
    summary: Plumbline cannot see all of {{ $cluster }}.
    description: >-
      Faults in what it cannot read go unreported.
      {{ $own }}
      {{ `{{- range $i, $gap := printf "max by (resource, reason) (plumbline_coverage_gap_info{%[1]s, blinding='true', reason!='forbidden'} or plumbline_coverage_gap_info{%[1]s, resource='discovery'})" $own | query | sortByLabel "resource" }}` }}
      {{ $gaps }}
      {{ `{{- with $grants := printf "max by (resource, needed_by) (plumbline_grant_needed{%s})" $own | query | sortByLabel "resource" }}` }}
      It needs list and watch on
      {{ `{{- range $i, $grant := $grants }}{{ if lt $i 20 }}{{ if $i }},{{ end }} {{ label "resource" $grant }}` }}
      {{ `{{- if eq (label "needed_by" $grant) "owner-reference" }} (an owner reference names it){{ end }}` }}
      {{ `{{- if eq (label "needed_by" $grant) "finding" }} (a finding depends on it){{ end }}` }}
      {{ `{{- else if eq $i 20 }} and more{{ end }}{{ end }}.` }}
      {{- if .Values.namespaces }}
      Add that to the Helm value rbac.extraResources.
      {{- else }}
      Add that to the Helm value rbac.extraResources, or run:
      kubectl create clusterrole {{ $role }} --verb=list,watch --resource=
      {{ `{{- range $i, $grant := $grants }}{{ if lt $i 20 }}{{ if $i }},{{ end }}{{ label "resource" $grant }}{{ end }}{{ end }}` }}
      && kubectl create clusterrolebinding {{ $role }} --clusterrole={{ $role }} --serviceaccount={{ $account }}
      {{- end }}
      {{ `{{- end }}` }}
    {{- include "plumbline.alertLinks" (list $ "PlumblineBlind" "overview") | nindent 4 }}

# One alert for each scope, so that a dead aggregated API does not hide the loss of the API server.
- alert: PlumblineOutage
  expr: min by (cluster, job, scope) (min_over_time(plumbline_outage{JOB}[3m])) == 1
  for: 5m
  labels:
    {{- $labels | nindent 4 }}
  annotations:
    summary: Plumbline cannot read {{ `{{ if eq $labels.scope "api-server" }}the API server{{ else }}some resources{{ end }}` }} of {{ $cluster }}.
    description: >-
      {{ $own }}
      {{ `{{- if eq $labels.scope "api-server" -}}` }}
      The API server does not answer, or rejects Plumbline's credentials, so no fault is reported. The log says which:
      kubectl -n {{ .Release.Namespace }} logs -l app.kubernetes.io/name=plumbline --tail=20
      {{ `{{- else -}}` }}
      Faults in them go unreported, and no permission is missing for them.
      {{ `{{- range $i, $gap := printf "max by (resource, reason) (plumbline_coverage_gap_info{%s, reason=~'unavailable|syncing|unreadable'})" $own | query | sortByLabel "resource" }}` }}
      {{ $gaps }}
      Look for a dead aggregated API first: kubectl get apiservices
      {{ `{{- end }}` }}
    {{- include "plumbline.alertLinks" (list $ "PlumblineOutage" "overview") | nindent 4 }}
{{- end }}
