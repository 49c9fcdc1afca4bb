# Made from manifests/chart by scripts/generate. Do not edit.
groups:
  - name: plumbline-findings
    rules:
      # One series for each alert. The rule reads its own last result, so that an alert outlasts a restart.
      - record: plumbline:alerting_finding:info
        expr: |
          # Still reported: keep the labels that it fired with.
          (plumbline:alerting_finding:info and on (cluster, job, alert_id) plumbline_alert_info)
          # New: take it from one replica.
          or on (cluster, job, alert_id) topk by (cluster, job, alert_id) (
            1, max without (container, endpoint, instance, kubernetes_pod_name, node, pod, pod_template_hash, prometheus_replica, service) (plumbline_alert_info)
          )
          # Still firing, but the cap on series has taken its name.
          or on (cluster, job, alert_id) plumbline:alerting_finding:info and on (cluster, job, id) (
            plumbline_finding_reporter_start_timestamp_seconds unless on (cluster, job, id) plumbline_finding_info
          )
          # Restarting: no replica has settled, and one was up within six hours.
          or on (cluster, job, alert_id) plumbline:alerting_finding:info and on (cluster, job) (
            last_over_time(plumbline_settled[6h]) unless on (cluster, job) plumbline_settled == 1
          )
      - alert: PlumblineBrokenOwnerReference
        expr: plumbline:alerting_finding:info{check="broken-owner-reference"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}{{ $labels.full_name }} has a broken owner reference: {{ $labels.cause }}.
            {{- else }}More broken-owner-reference findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineBrokenOwnerReference"
      - alert: PlumblineOrphanedChild
        expr: plumbline:alerting_finding:info{check="orphaned-child"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}{{ $labels.full_name }} has lost its owner: {{ $labels.cause }}.
            {{- else }}More orphaned-child findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineOrphanedChild"
      - alert: PlumblineStuckDeletion
        expr: plumbline:alerting_finding:info{check="stuck-deletion"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}The deletion of {{ $labels.full_name }} is stuck: {{ $labels.cause }}.
            {{- else }}More stuck-deletion findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineStuckDeletion"
      - alert: PlumblineStuckRollout
        expr: plumbline:alerting_finding:info{check="stuck-rollout"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}The rollout of {{ $labels.full_name }} is stuck: {{ $labels.cause }}.
            {{- else }}More stuck-rollout findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineStuckRollout"
      - alert: PlumblineStuckOwner
        expr: plumbline:alerting_finding:info{check="stuck-owner"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}{{ $labels.full_name }} is stuck: {{ $labels.cause }}.
            {{- else }}More stuck-owner findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineStuckOwner"
      - alert: PlumblineBrokenWebhook
        expr: plumbline:alerting_finding:info{check="broken-webhook"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}A webhook of {{ $labels.name }} cannot be called: {{ $labels.cause }}.
            {{- else }}More broken-webhook findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineBrokenWebhook"
      - alert: PlumblineForceDelete
        expr: plumbline:alerting_finding:info{check="force-delete"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}{{ $labels.full_name }} was force-deleted: {{ $labels.cause }}.
            {{- else }}More force-delete findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineForceDelete"
      - alert: PlumblineRolloutStorm
        expr: plumbline:alerting_finding:info{check="rollout-storm"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}{{ $labels.full_name }} is changed over and over: {{ $labels.cause }}.
            {{- else }}More rollout-storm findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineRolloutStorm"
      - alert: PlumblineRunawayGrowth
        expr: plumbline:alerting_finding:info{check="runaway-growth"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}Objects pile up at {{ $labels.full_name }}: {{ $labels.cause }}.
            {{- else }}More runaway-growth findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineRunawayGrowth"
      - alert: PlumblineWriteLoop
        expr: plumbline:alerting_finding:info{check="write-loop"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}{{ $labels.full_name }} never comes to rest: {{ $labels.cause }}.
            {{- else }}More write-loop findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineWriteLoop"
      - alert: PlumblineRequestStorm
        expr: plumbline:alerting_finding:info{check="request-storm"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}{{ $labels.full_name }} floods the API server with requests: {{ $labels.cause }}.
            {{- else }}More request-storm findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineRequestStorm"
      - alert: PlumblineEventStorm
        expr: plumbline:alerting_finding:info{check="event-storm"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}{{ $labels.full_name }} is in an event storm: {{ $labels.cause }}.
            {{- else }}More event-storm findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineEventStorm"
      - alert: PlumblineRemovedApi
        expr: plumbline:alerting_finding:info{check="removed-api"}
        annotations:
          summary: >-
            {{ with (or $labels.cluster $externalLabels.cluster) }}[{{ . }}] {{ end -}}
            {{ if $labels.name }}A client{{ with $labels.namespace }} in {{ . }}{{ end }} still calls {{ $labels.name }}: {{ $labels.cause }}.
            {{- else }}More removed-api findings
            {{- if eq $labels.namespace "(other)" }} in other namespaces{{ else }}{{ with $labels.namespace }} in {{ . }}{{ end }}{{ end }} than the metrics can name.{{ end }}
          description: >-
            {{ $finding := printf "id=%q, cluster=%q" $labels.id $labels.cluster -}}
            {{ if $labels.name -}}
            {{ with printf "plumbline_alert_info{%s, cause!=%q}" $finding $labels.cause | query }}Now: {{ first . | label "cause" }}. {{ end -}}
            {{ with printf "plumbline_finding_fix_info{%s} or on () last_over_time(plumbline_finding_fix_info{%[1]s}[6h])" $finding | query -}}
            {{ with first . | label "evidence" }}{{ reReplaceAll "[.]$" "" . }}. {{ end -}}
            {{ with first . | label "actors" }}By: {{ . }}. {{ end -}}
            {{ with first . | label "fix" }}First step: {{ . }}{{ else }}The finding's page has the fix.{{ end -}}
            {{ with first . | label "command" }} Command: {{ . }}{{ end }}
            {{- else }}The finding's page has the fix.{{ end }}
            {{- else -}}
            {{ with printf "max(last_over_time(plumbline_findings_omitted{%s}[6h]))" $finding | query }}Findings: {{ first . | value | printf "%.0f" }}. {{ end -}}
            Plumbline's page lists them, each with its fix.{{ end }}
          finding_url: >-
            http://localhost:9753/{{ if $labels.name }}findings/{{ $labels.id }}{{ else }}?check={{ $labels.check }}
            {{- if ne $labels.namespace "(other)" }}&namespace={{ $labels.namespace }}{{ end }}{{ end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineRemovedApi"
  - name: plumbline-health
    rules:
      # One alert however much is missing. The five-minute ranges carry it over a restart.
      - alert: PlumblineBlind
        expr: max by (cluster, job) (max_over_time(plumbline_coverage_sufficient[5m])) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Plumbline cannot see all of {{ with or $labels.cluster $externalLabels.cluster }}cluster {{ . }}{{ else }}the cluster{{ end }}.
          description: >-
            Faults in what it cannot read go unreported.
            {{- $own := printf "job=%q, cluster=%q" $labels.job $labels.cluster }}
            {{- range $i, $gap := printf "max by (resource, reason) (plumbline_coverage_gap_info{%[1]s, blinding='true', reason!='forbidden'} or plumbline_coverage_gap_info{%[1]s, resource='discovery'})" $own | query | sortByLabel "resource" }}
            {{- if lt $i 10 }} {{ label "resource" $gap }}: {{ label "reason" $gap }}.{{ else if eq $i 10 }} And more.{{ end }}{{ end }}
            {{- with $grants := printf "max by (resource, needed_by) (plumbline_grant_needed{%s})" $own | query | sortByLabel "resource" }}
            It needs list and watch on
            {{- range $i, $grant := $grants }}{{ if lt $i 20 }}{{ if $i }},{{ end }} {{ label "resource" $grant }}
            {{- if eq (label "needed_by" $grant) "owner-reference" }} (an owner reference names it){{ end }}
            {{- if eq (label "needed_by" $grant) "finding" }} (a finding depends on it){{ end }}
            {{- else if eq $i 20 }} and more{{ end }}{{ end }}.
            Add that to the Helm value rbac.extraResources, or run:
            kubectl create clusterrole plumbline-{{ first $grants | label "resource" }} --verb=list,watch --resource=
            {{- range $i, $grant := $grants }}{{ if lt $i 20 }}{{ if $i }},{{ end }}{{ label "resource" $grant }}{{ end }}{{ end }}
            && kubectl create clusterrolebinding plumbline-{{ first $grants | label "resource" }} --clusterrole=plumbline-{{ first $grants | label "resource" }} --serviceaccount=plumbline:plumbline
            {{- end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineBlind"
      # One alert for each scope, so that a dead aggregated API does not hide the loss of the API server.
      - alert: PlumblineOutage
        expr: min by (cluster, job, scope) (min_over_time(plumbline_outage[3m])) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Plumbline cannot read {{ if eq $labels.scope "api-server" }}the API server{{ else }}some resources{{ end }} of {{ with or $labels.cluster $externalLabels.cluster }}cluster {{ . }}{{ else }}the cluster{{ end }}.
          description: >-
            {{- $own := printf "job=%q, cluster=%q" $labels.job $labels.cluster }}
            {{- if eq $labels.scope "api-server" -}}
            The API server does not answer, or rejects Plumbline's credentials, so no fault is reported. The log says which:
            kubectl -n plumbline logs -l app.kubernetes.io/name=plumbline --tail=20
            {{- else -}}
            Faults in them go unreported, and no permission is missing for them.
            {{- range $i, $gap := printf "max by (resource, reason) (plumbline_coverage_gap_info{%s, reason=~'unavailable|syncing|unreadable'})" $own | query | sortByLabel "resource" }}
            {{- if lt $i 10 }} {{ label "resource" $gap }}: {{ label "reason" $gap }}.{{ else if eq $i 10 }} And more.{{ end }}{{ end }}
            Look for a dead aggregated API first: kubectl get apiservices
            {{- end }}
          runbook_url: "http://localhost:9753/runbooks/PlumblineOutage"
      - alert: PlumblineDown
        expr: |
          # No replica answers.
          max by (cluster, job) (up{job=~".*plumbline.*"}) == 0
          # None is left of those that answered within a day.
          or (
            max by (cluster, job) (max_over_time(plumbline_ready[1d]))
            unless on (cluster, job) plumbline_ready
          )
          # Every replica keeps restarting, and so answers now and then.
          or min by (cluster, job) (
            changes(plumbline_start_timestamp_seconds[30m]) and plumbline_ready
          ) >= 3
          # None was ever scraped.
          or (absent_over_time(plumbline_ready[1d]) unless on () up{job=~".*plumbline.*"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Plumbline is down{{ with (or $labels.cluster $externalLabels.cluster) }} in cluster {{ . }}{{ end }}.
          description: >-
            No replica stays up and answers Prometheus, so no new fault is reported. Check the pods, their
            last exit, and whether the NetworkPolicy admits Prometheus:
            kubectl describe pods,networkpolicies -A -l app.kubernetes.io/name=plumbline
          runbook_url: "http://localhost:9753/runbooks/PlumblineDown"
      - alert: PlumblineConfigInvalid
        expr: min by (cluster, job) (plumbline_config_valid) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Plumbline{{ with (or $labels.cluster $externalLabels.cluster) }} in cluster {{ . }}{{ end }} cannot load its changed config.
          description: >-
            It runs on with the old one, and will not start again after a restart. Correct the line that
            its log names:
            kubectl -n plumbline logs -l app.kubernetes.io/name=plumbline -c plumbline --tail=-1 | grep 'config not reloaded'
          runbook_url: "http://localhost:9753/runbooks/PlumblineConfigInvalid"
      - alert: PlumblineHistoryIncomplete
        expr: min by (cluster, job) (plumbline_history_complete) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Plumbline{{ with (or $labels.cluster $externalLabels.cluster) }} in cluster {{ . }}{{ end }} cannot write all of its history.
          description: >-
            It still watches and alerts, but findings may be missing from the history, and a restart may forget them.
            Check whether its volume is full or slow. The gaps on its page give the error:
            http://localhost:9753/
          runbook_url: "http://localhost:9753/runbooks/PlumblineHistoryIncomplete"
