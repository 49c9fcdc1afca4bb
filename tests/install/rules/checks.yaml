# What holds for the alerts of all checks. each-check.yaml has the cases for each one.
rule_files: [../../../manifests/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: info findings and zeros do not alert
    interval: 1m
    input_series:
      - {series: 'plumbline_finding_info{id="1", check="force-delete", severity="info", name="web"}', values: 1 1}
      - {series: 'plumbline_findings_omitted{id="more-1", check="force-delete", severity="info"}', values: 5 5}
      - {series: 'plumbline_findings_omitted{namespace=""}', values: 0 0}
    promql_expr_test:
      - {eval_time: 1m, expr: 'ALERTS{alertstate="firing"} or plumbline:alerting_finding:info'}

  - name: what the cap left out alerts its team
    interval: 1m
    input_series:
      - series: plumbline_findings_omitted{id="more-1", check="orphaned-child", severity="warning", namespace="shop", team="sales"}
        values: 40 41
    alert_rule_test:
      - eval_time: 1m
        alertname: PlumblineOrphanedChild
        exp_alerts:
          - exp_labels: {id: more-1, check: orphaned-child, severity: warning, namespace: shop, team: sales}
            exp_annotations:
              summary: More orphaned-child findings in shop than the metrics can name.
              description: >-
                Findings: 41. Nothing manages it or will clean it up, and an orphaned pod can stop a drain.
                Plumbline's page lists them, each with its fix.
              finding_url: http://localhost:9753/?check=orphaned-child&namespace=shop
              runbook_url: http://localhost:9753/runbooks/PlumblineOrphanedChild

  - name: a cause learnt later is added to the alert that already fires
    interval: 1m
    input_series:
      - series: plumbline_finding_info{id="1", check="force-delete", reason="grace-zero", severity="warning", kind="Pod", name="web", cause="grace 0"}
        values: 1 stale
      - series: plumbline_finding_info{id="1", check="force-delete", reason="grace-zero", severity="warning", kind="Pod", name="web", cause="by the operator"}
        values: _ 1
    alert_rule_test:
      - eval_time: 1m
        alertname: PlumblineForceDelete
        exp_alerts:
          - exp_labels: {id: "1", check: force-delete, reason: grace-zero, severity: warning, kind: Pod, name: web, cause: grace 0}
            exp_annotations:
              summary: "Pod web was force-deleted: grace 0."
              description: >-
                Latest evidence: by the operator. Its processes may run on beside those of its replacement.
                The finding's page has the fix.
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineForceDelete

  - name: the text has the external cluster label, names a namespace once, follows the count and outlasts a restart
    interval: 1m
    external_labels: {cluster: east}
    input_series:
      - series: plumbline_finding_info{id="1", check="stuck-deletion", severity="warning", namespace="old", kind="Namespace", name="old", cause="a finalizer"}
        values: 1 1 stale
      - {series: 'plumbline_finding_size{id="1"}', values: 2 1234567 stale}
      - {series: 'plumbline_finding_fix_info{id="1", fix="Read its log."}', values: 1 1 stale}
      - {series: 'plumbline_finding_reporter_start_timestamp_seconds{id="1"}', values: 0 0 stale}
    alert_rule_test:
      - eval_time: 1m
        alertname: PlumblineStuckDeletion
        exp_alerts: &stuck
          - exp_labels: {id: "1", check: stuck-deletion, severity: warning, namespace: old, kind: Namespace, name: old, cause: a finalizer}
            exp_annotations:
              summary: "[east] The deletion of Namespace old is stuck: a finalizer."
              description: "Objects waiting: 1234567. Its name stays taken, and whatever waits for it is stuck too. First step: Read its log."
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineStuckDeletion
      - {eval_time: 20m, alertname: PlumblineStuckDeletion, exp_alerts: *stuck}

  - name: the namespaces beyond the cap share an alert, and a series' cluster label wins
    interval: 1m
    external_labels: {cluster: ruler}
    input_series:
      - series: plumbline_findings_omitted{cluster="west", id="more-1", check="rollout-storm", severity="warning", namespace="(other)"}
        values: 9000
    alert_rule_test:
      - eval_time: 0m
        alertname: PlumblineRolloutStorm
        exp_alerts:
          - exp_labels: {cluster: west, id: more-1, check: rollout-storm, severity: warning, namespace: (other)}
            exp_annotations:
              summary: "[west] More rollout-storm findings in other namespaces than the metrics can name."
              description: "Findings: 9000. Its pods are replaced again and again. Plumbline's page lists them, each with its fix."
              finding_url: http://localhost:9753/?check=rollout-storm
              runbook_url: http://localhost:9753/runbooks/PlumblineRolloutStorm
