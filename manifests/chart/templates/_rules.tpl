{{/*
The Prometheus rules: the PrometheusRule's spec, and manifests/alerts.yaml.
JOB in a selector stands for this release's scrape job, or for any job where the chart does not
set up the scrape. Text between backticks is a template for Prometheus, not for Helm.
*/}}
{{- define "plumbline.rules" -}}
{{- $rules := include "plumbline.ruleGroups" . | replace "NAMESPACE" (include "plumbline.namespaceLabel" .) -}}
{{- if include "plumbline.hasServiceMonitor" . -}}
{{- $job := printf "job=%q" (include "plumbline.name" .) -}}
{{- /* Otherwise the series from before the cluster had its name would be a Plumbline that is down. */ -}}
{{- with .Values.clusterName }}{{ $job = printf "%s, cluster=%q" $job . }}{{ end -}}
{{- $rules = $rules | replace "JOB" $job -}}
{{- else -}}
{{- $rules = $rules | replace "up{JOB}" `up{job=~".*plumbline.*"}` | replace "{JOB}" "" | replace "JOB, " "" -}}
{{- end -}}
{{- with .Values.clusterName -}}
{{- $rules = include "plumbline.rulesOfCluster" (list $rules .) -}}
{{- end -}}
{{- with .Values.alerts.rules -}}
{{- $rules = include "plumbline.customizedRules" (list $rules .) -}}
{{- end -}}
{{- $rules -}}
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
{{- $untracked := "plumbline_untracked_findings" -}}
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
          # Still firing, but the cap on series has taken its name.
          or on (cluster, job, id) (
            (
              ({{ $alerting }}{JOB} and on (cluster, job, id) {{ $reporter }}{JOB})
              or ({{ $alerting }}{JOB} and on (cluster, job, check, severity) {{ $untracked }}{JOB, once_named="true"} > 0)
            )
            unless on (cluster, job, id) plumbline_finding_info{JOB}
          )
          # No longer reported: keep it while no replica can know that it is over.
          or on (cluster, job, id) (
            {{ $alerting }}{JOB}
            and on (cluster, job, id) (
              # No replica has run long enough to have found it again.
              (last_over_time({{ $reporter }}{JOB}[6h]) unless on (cluster, job) plumbline_settled{JOB} == 1)
              # It may be among the findings that have no series at all.
              or ({{ $alerting }}{JOB} and on (cluster, job, check, severity) {{ $untracked }}{JOB} > 0)
              # A new process that has no saved state cannot find an incident again.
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
      {{- $page := include "plumbline.pageURL" . }}
      {{- if ne $page (include "plumbline.localURL" .) }}

      # Tells the dashboards where this cluster's page is.
      - record: plumbline:page:info
        expr: |
          label_replace(
            group by (cluster, job) (plumbline_ready{JOB}),
            "page_url", {{ $page | replace "$" "$$" | replace "{cluster}" "${1}" | quote }},
            "cluster", {{ ternary "([a-zA-Z0-9_.-]+)" ".*" (contains "{cluster}" $page) | quote }}
          )
      {{- end }}
      {{- range .Files.Get "checks.yaml" | fromYamlArray }}

      - alert: {{ .alert }}
        expr: {{ $alerting }}{JOB, check="{{ .check }}"}
        {{- with $.Values.alerts.labels }}
        labels:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        annotations:
          {{- include "plumbline.findingAnnotations" (list $ .) | nindent 10 }}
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
          summary: Plumbline is down{{ include "plumbline.inCluster" . }}.
          description: >-
            No replica stays up and answers Prometheus, so no new fault is reported. Check the pods, their
            last exit, and whether the NetworkPolicy admits Prometheus:
            kubectl describe pods,networkpolicies -A -l app.kubernetes.io/name=plumbline
          {{- include "plumbline.alertLinks" (list $ "PlumblineDown" "overview") | nindent 10 }}

      - alert: PlumblineConfigInvalid
        expr: min by (cluster, job) (plumbline_config_valid{JOB}) == 0
        for: 5m
        labels:
          {{- merge (deepCopy .Values.alerts.labels) (dict "severity" "warning") | toYaml | nindent 10 }}
        annotations:
          summary: Plumbline{{ include "plumbline.inCluster" . }} cannot load its changed config.
          description: >-
            It runs on with the old one, and will not start again after a restart. Correct the line that
            its log names:
            kubectl -n {{ .Release.Namespace }} logs -l app.kubernetes.io/name=plumbline -c plumbline --tail=-1 | grep 'config not reloaded'
          {{- include "plumbline.alertLinks" (list $ "PlumblineConfigInvalid" "overview") | nindent 10 }}

      - alert: PlumblineHistoryIncomplete
        expr: min by (cluster, job) (plumbline_history_complete{JOB}) == 0
        for: 10m
        labels:
          {{- merge (deepCopy .Values.alerts.labels) (dict "severity" "warning") | toYaml | nindent 10 }}
        annotations:
          summary: Plumbline{{ include "plumbline.inCluster" . }} cannot write all of its history.
          description: >-
            It still watches and alerts, but findings may be missing from the history, and a restart may forget them.
            Check whether its volume is full or slow. The gaps on its page give the error:
            {{ include "plumbline.alertPageURL" . }}/
          {{- include "plumbline.alertLinks" (list $ "PlumblineHistoryIncomplete" "overview") | nindent 10 }}
{{- end }}
