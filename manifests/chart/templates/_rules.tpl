{{/*
The Prometheus rules: the PrometheusRule's spec, and manifests/alerts.yaml.
JOB in a selector stands for this release's scrape job, or for any job where the chart does not
set up the scrape. Text between backticks is a template for Prometheus, not for Helm.
*/}}
{{- define "plumbline.rules" -}}
{{- $rules := include "plumbline.ruleGroups" . | replace "NAMESPACE" (include "plumbline.namespaceLabel" .) -}}
{{- if include "plumbline.hasServiceMonitor" . -}}
{{- $rules | replace "JOB" (printf "job=%q" (include "plumbline.name" .)) -}}
{{- else -}}
{{- $rules | replace "up{JOB}" `up{job=~".*plumbline.*"}` | replace "{JOB}" "" | replace "JOB, " "" -}}
{{- end -}}
{{- end }}

{{/* Takes the root, the alert's name and its dashboard. */}}
{{- define "plumbline.alertLinks" -}}
{{- $values := (first .).Values -}}
{{- $runbook := $values.alerts.runbookURL | default (print (trimSuffix "/" $values.externalURL) "/runbooks/{alert}") -}}
runbook_url: {{ replace "{alert}" (index . 1) $runbook | quote }}
{{- if $values.alerts.grafanaURL }}
dashboard_url: {{ printf "%s/d/plumbline-%s%s" (trimSuffix "/" $values.alerts.grafanaURL) (last .) `{{ with $labels.cluster }}?var-cluster={{ urlquery . }}{{ end }}` | quote }}
{{- end }}
{{- end }}

{{/* Takes the root and a nature from checks.yaml. Gives a regular expression for its checks. */}}
{{- define "plumbline.checksOfNature" -}}
{{- $names := list -}}
{{- range (first .).Files.Get "checks.yaml" | fromYamlArray -}}
{{- if eq .nature (last $) }}{{ $names = append $names .check }}{{ end -}}
{{- end -}}
{{- join "|" $names -}}
{{- end }}

{{- define "plumbline.ruleGroups" -}}
{{- $replicaLabels := concat (splitList " " "container endpoint instance kubernetes_pod_name node pod pod_template_hash prometheus_replica service") .Values.alerts.extraReplicaLabels | join ", " -}}
{{- $alerting := "plumbline:alerting_finding:info" -}}
{{- $reporter := "plumbline_finding_reporter_start_timestamp_seconds" -}}
{{- $expires := "plumbline_finding_expires_timestamp_seconds" -}}
{{- $reported := printf `max without (%s) (
  plumbline_finding_info{JOB, severity!="info"}
  or plumbline_findings_omitted{JOB, severity!="info"} > 0
)` $replicaLabels -}}
groups:
  - name: plumbline-findings
    rules:
      # One series for each finding that alerts. The rule reads its own last result, so that an
      # alert outlives the process that reported it. It is one expression because a scrape can
      # land between two rules.
      - record: {{ $alerting }}
        expr: |
          # Still reported: keep the labels that it fired with, even if the wording has changed.
          (
            {{ $alerting }}{JOB}
            and ignoring (cause, kind, name, reason)
            {{- $reported | nindent 12 }}
          )
          # New: take it from one replica.
          or on (cluster, job, id) topk by (cluster, job, id) (
            1,
            {{- $reported | nindent 12 }}
          )
          # No longer reported: keep it while no replica can know that it is over.
          or on (cluster, job, id) (
            {{ $alerting }}{JOB}
            and on (cluster, job, id) (
              # No replica has run long enough to have found it again.
              (last_over_time({{ $reporter }}{JOB}[6h]) unless on (cluster, job) plumbline_settled{JOB} == 1)
              # A new process cannot find an incident again.
              or last_over_time({{ $expires }}{JOB}[6h]) > time()
              # It may need 30 minutes to measure a storm again,
              or last_over_time({{ $expires }}{JOB, check=~"{{ include "plumbline.checksOfNature" (list . "storm") }}"}[6h]) > time() - 1800
              # and must wait for a client's next call.
              or last_over_time({{ $reporter }}{JOB, check=~"{{ include "plumbline.checksOfNature" (list . "usage") }}"}[6h])
            )
            # It is over if it has become info, or if a process that reported it still runs.
            unless on (cluster, job, id) (
              plumbline_finding_info{JOB}
              or last_over_time({{ $reporter }}{JOB}[6h])
              == on (cluster, job, instance) group_left ()
              max by (cluster, job, instance) (plumbline_start_timestamp_seconds{JOB})
            )
          )
      {{- $object := `{{ $labels.kind }} {{ with $labels.NAMESPACE }}{{ . }}/{{ end }}{{ $labels.name }}` }}
      {{- $latest := `{{ with printf "plumbline_finding_info{id=%q, cluster=%q, cause!=%q}" $labels.id $labels.cluster $labels.cause | query }} Latest evidence: {{ first . | label "cause" }}.{{ end }}` }}
      {{- $page := trimSuffix "/" .Values.externalURL }}
      {{- range .Files.Get "checks.yaml" | fromYamlArray }}
      {{- $summary := .summary | replace "{object}" $object | replace "{name}" `{{ $labels.name }}` | replace "{ in namespace}" `{{ with $labels.NAMESPACE }} in {{ . }}{{ end }}` }}

      - alert: {{ .alert }}
        expr: {{ $alerting }}{JOB, check="{{ .check }}"}
        {{- with $.Values.alerts.labels }}
        labels:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        annotations:
          summary: >-
            {{ `{{ if $labels.name }}` }}{{ $summary }}{{ `: {{ $labels.cause }}.` }}
            {{ `{{- else }}` }}More {{ .check }} findings{{ `{{ with $labels.NAMESPACE }} in {{ . }}{{ end }} than the metrics can name.{{ end }}` }}
          description: >-
            {{ `{{ if $labels.name }}Cause: {{ $labels.cause }} ({{ $labels.reason }}).` }}
            {{ replace "{{ with" "{{- with" $latest }}
            {{ .impact }}
            {{ `{{- else }}Plumbline's page lists them.{{ end }}` }}
            For what to do, run: plumbline explain {{ .check }}
          finding_url: '{{ $page }}/{{ `{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}&namespace={{ $labels.NAMESPACE }}{{ end }}` }}'
          {{- include "plumbline.alertLinks" (list $ .alert .dashboard) | nindent 10 }}
      {{- end }}

  - name: plumbline-health
    rules:
      {{- include "plumbline.coverageRules" . | nindent 6 }}

      - alert: PlumblineDown
        expr: |
          # No replica answers.
          max by (cluster, job) (up{JOB}) == 0
          # None is left of those that answered within a day.
          or (
            max by (cluster, job) (max_over_time(plumbline_ready{JOB}[1d]))
            unless on (cluster, job) plumbline_ready{JOB}
          )
          # Every replica keeps restarting, and so answers now and then.
          or min by (cluster, job) (
            changes(plumbline_start_timestamp_seconds{JOB}[30m]) and plumbline_ready{JOB}
          ) >= 3
          # None was ever scraped.
          or (absent_over_time(plumbline_ready{JOB}[1d]) unless on () up{JOB})
        for: 10m
        labels:
          {{- merge (deepCopy .Values.alerts.labels) (dict "severity" "warning") | toYaml | nindent 10 }}
        annotations:
          summary: Plumbline is down{{ `{{ with $labels.cluster }} in cluster {{ . }}{{ end }}` }}.
          description: >-
            No replica stays up and answers Prometheus, so no new fault is reported. Check the pods, their
            last exit, and whether the NetworkPolicy admits Prometheus:
            kubectl describe pods,networkpolicies -A -l app.kubernetes.io/name=plumbline
          {{- include "plumbline.alertLinks" (list $ "PlumblineDown" "overview") | nindent 10 }}
{{- end }}
