# What holds for the alerts of all checks. each-check.yaml has the cases for each one.
rule_files: [../../../manifests/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: what the cap left out alerts its team
    interval: 1m
    input_series:
      - series: plumbline_findings_omitted{id="more-1", check="orphaned-child", severity="warning", namespace="shop", team="sales"}
        values: 40 41
      - series: plumbline_alert_info{alert_id="more-1", id="more-1", check="orphaned-child", severity="warning", namespace="shop", team="sales"}
        values: 1 1
    alert_rule_test:
      - eval_time: 1m
        alertname: PlumblineOrphanedChild
        exp_alerts:
          - exp_labels: {alert_id: more-1, id: more-1, check: orphaned-child, severity: warning, namespace: shop, team: sales}
            exp_annotations:
              summary: More orphaned-child findings in shop than the metrics can name.
              description: >-
                Findings: 41.
                Plumbline's page lists them, each with its fix.
              finding_url: http://localhost:9753/?check=orphaned-child&namespace=shop
              runbook_url: http://localhost:9753/runbooks/PlumblineOrphanedChild

  - name: a cause learnt later is added to the alert that already fires
    interval: 1m
    input_series:
      - series: plumbline_alert_info{alert_id="w", id="1", check="force-delete", reason="grace-zero", severity="warning", kind="Pod", name="web", full_name="Pod web", cause="grace 0"}
        values: 1 stale
      - series: plumbline_alert_info{alert_id="w", id="1", check="force-delete", reason="grace-zero", severity="warning", kind="Pod", name="web", full_name="Pod web", cause="by the operator"}
        values: _ 1
    alert_rule_test:
      - eval_time: 1m
        alertname: PlumblineForceDelete
        exp_alerts:
          - exp_labels: {alert_id: w, id: "1", check: force-delete, reason: grace-zero, severity: warning, kind: Pod, name: web, full_name: Pod web, cause: grace 0}
            exp_annotations:
              summary: "Pod web was force-deleted: grace 0."
              description: >-
                Now: by the operator.
                The finding's page has the fix.
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineForceDelete

  - name: the text has the external cluster label, has the controller's words, and outlasts a restart
    interval: 1m
    external_labels: {cluster: east}
    input_series:
      - series: plumbline_alert_info{alert_id="w", id="1", check="stuck-deletion", severity="warning", namespace="old", kind="Namespace", name="old", full_name="Namespace old", cause="a finalizer"}
        values: 1 1 stale
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It is in use.", fix="Read its log."}', values: 1 1 stale}
      - {series: 'plumbline_settled', values: 1 1 stale}
    alert_rule_test:
      - eval_time: 1m
        alertname: PlumblineStuckDeletion
        exp_alerts: &stuck
          - exp_labels: {alert_id: w, id: "1", check: stuck-deletion, severity: warning, namespace: old, kind: Namespace, name: old, full_name: Namespace old, cause: a finalizer}
            exp_annotations:
              summary: "[east] The deletion of Namespace old is stuck: a finalizer."
              description: "It is in use. First step: Read its log."
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineStuckDeletion
      - {eval_time: 20m, alertname: PlumblineStuckDeletion, exp_alerts: *stuck}

  - name: the namespaces beyond the cap share an alert, and a series' cluster label wins
    interval: 1m
    external_labels: {cluster: ruler}
    input_series:
      - series: plumbline_findings_omitted{cluster="west", id="more-1", check="rollout-storm", severity="warning", namespace="(other)"}
        values: 9000
      - series: plumbline_alert_info{alert_id="more-1", cluster="west", id="more-1", check="rollout-storm", severity="warning", namespace="(other)"}
        values: 1 1
    alert_rule_test:
      - eval_time: 0m
        alertname: PlumblineRolloutStorm
        exp_alerts:
          - exp_labels: {cluster: west, alert_id: more-1, id: more-1, check: rollout-storm, severity: warning, namespace: (other)}
            exp_annotations:
              summary: "[west] More rollout-storm findings in other namespaces than the metrics can name."
              description: "Findings: 9000. Plumbline's page lists them, each with its fix."
              finding_url: http://localhost:9753/?check=rollout-storm
              runbook_url: http://localhost:9753/runbooks/PlumblineRolloutStorm
