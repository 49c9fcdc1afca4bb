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

{{- define "plumbline.ruleGroups" -}}
{{- $replicaLabels := concat (splitList " " "container endpoint instance kubernetes_pod_name node pod pod_template_hash prometheus_replica service") .Values.alerts.extraReplicaLabels | join ", " -}}
{{- $alerting := "plumbline:alerting_finding:info" -}}
groups:
  - name: plumbline-findings
    rules:
      # One series for each alert. The rule reads its own last result, so that an alert outlasts a restart.
      - record: {{ $alerting }}
        expr: |
          # Still reported: keep the labels that it fired with.
          ({{ $alerting }}{JOB} and on (cluster, job, alert_id) plumbline_alert_info{JOB})
          # New: take it from one replica.
          or on (cluster, job, alert_id) topk by (cluster, job, alert_id) (
            1, max without ({{ $replicaLabels }}) (plumbline_alert_info{JOB})
          )
          # Still firing, but the cap on series has taken its name.
          or on (cluster, job, alert_id) {{ $alerting }}{JOB} and on (cluster, job, id) (
            plumbline_finding_reporter_start_timestamp_seconds{JOB} unless on (cluster, job, id) plumbline_finding_info{JOB}
          )
          # Restarting: no replica has settled, and one was up within six hours.
          or on (cluster, job, alert_id) {{ $alerting }}{JOB} and on (cluster, job) (
            last_over_time(plumbline_settled{JOB}[6h]) unless on (cluster, job) plumbline_settled{JOB} == 1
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
