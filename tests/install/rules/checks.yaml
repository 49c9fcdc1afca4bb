# Each check's alert is quiet before its finding, fires with the first sample, and ends with the last.
rule_files: [../../../manifests/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: broken-owner-reference
    interval: 1m
    input_series:
      - series: plumbline_finding_info{job="p", instance="a", id="1", check="broken-owner-reference", reason="unresolvable-type", severity="warning", namespace="", kind="ClusterRole", name="reader", cause="v1 has no Widget", team="sales"}
        values: _ 1 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineBrokenOwnerReference}
      - eval_time: 1m
        alertname: PlumblineBrokenOwnerReference
        exp_alerts:
          - exp_labels: {job: p, id: "1", check: broken-owner-reference, reason: unresolvable-type, severity: warning, kind: ClusterRole, name: reader, cause: v1 has no Widget, team: sales}
            exp_annotations:
              summary: "ClusterRole reader has a broken owner reference: v1 has no Widget."
              description: "Cause: v1 has no Widget (unresolvable-type). The garbage collector leaks such a child, or deletes it while its owner lives. For what to do, run: plumbline explain broken-owner-reference"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineBrokenOwnerReference
      - {eval_time: 2m, alertname: PlumblineBrokenOwnerReference}

  - name: orphaned-child
    interval: 1m
    input_series:
      - series: plumbline_finding_info{job="p", instance="a", id="1", check="orphaned-child", reason="owner-gone", severity="warning", namespace="shop", kind="Pod", name="web-1", cause="ReplicaSet web is gone", team="sales"}
        values: _ 1 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineOrphanedChild}
      - eval_time: 1m
        alertname: PlumblineOrphanedChild
        exp_alerts:
          - exp_labels: {job: p, id: "1", check: orphaned-child, reason: owner-gone, severity: warning, namespace: shop, kind: Pod, name: web-1, cause: ReplicaSet web is gone, team: sales}
            exp_annotations:
              summary: "Pod shop/web-1 has lost its owner: ReplicaSet web is gone."
              description: "Cause: ReplicaSet web is gone (owner-gone). Nothing manages it or will clean it up, and an orphaned pod can stop a drain. For what to do, run: plumbline explain orphaned-child"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineOrphanedChild
      - {eval_time: 2m, alertname: PlumblineOrphanedChild}

  - name: stuck-deletion
    interval: 1m
    input_series:
      - series: plumbline_finding_info{job="p", instance="a", id="1", check="stuck-deletion", reason="finalizer", severity="warning", namespace="shop", kind="Database", name="orders", cause="finalizer backup", team="sales"}
        values: _ 1 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineStuckDeletion}
      - eval_time: 1m
        alertname: PlumblineStuckDeletion
        exp_alerts:
          - exp_labels: {job: p, id: "1", check: stuck-deletion, reason: finalizer, severity: warning, namespace: shop, kind: Database, name: orders, cause: finalizer backup, team: sales}
            exp_annotations:
              summary: "The deletion of Database shop/orders is stuck: finalizer backup."
              description: "Cause: finalizer backup (finalizer). Its name stays taken, and whatever waits for it is stuck too. For what to do, run: plumbline explain stuck-deletion"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineStuckDeletion
      - {eval_time: 2m, alertname: PlumblineStuckDeletion}

  - name: stuck-rollout
    interval: 1m
    input_series:
      - series: plumbline_finding_info{job="p", instance="a", id="1", check="stuck-rollout", reason="replica-failure", severity="warning", namespace="shop", kind="Deployment", name="web", cause="quota exceeded", team="sales"}
        values: _ 1 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineStuckRollout}
      - eval_time: 1m
        alertname: PlumblineStuckRollout
        exp_alerts:
          - exp_labels: {job: p, id: "1", check: stuck-rollout, reason: replica-failure, severity: warning, namespace: shop, kind: Deployment, name: web, cause: quota exceeded, team: sales}
            exp_annotations:
              summary: "The rollout of Deployment shop/web is stuck: quota exceeded."
              description: "Cause: quota exceeded (replica-failure). The version that was asked for is not the one that runs. For what to do, run: plumbline explain stuck-rollout"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineStuckRollout
      - {eval_time: 2m, alertname: PlumblineStuckRollout}

  - name: force-delete
    interval: 1m
    input_series:
      - series: plumbline_finding_info{job="p", instance="a", id="1", check="force-delete", reason="grace-zero", severity="critical", namespace="shop", kind="Pod", name="db-0", cause="by the operator", team="sales"}
        values: _ 1 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineForceDelete}
      - eval_time: 1m
        alertname: PlumblineForceDelete
        exp_alerts:
          - exp_labels: {job: p, id: "1", check: force-delete, reason: grace-zero, severity: critical, namespace: shop, kind: Pod, name: db-0, cause: by the operator, team: sales}
            exp_annotations:
              summary: "Pod shop/db-0 was force-deleted: by the operator."
              description: "Cause: by the operator (grace-zero). Its processes may run on beside those of its replacement. For what to do, run: plumbline explain force-delete"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineForceDelete
      - {eval_time: 2m, alertname: PlumblineForceDelete}

  - name: rollout-storm
    interval: 1m
    input_series:
      - series: plumbline_finding_info{job="p", instance="a", id="1", check="rollout-storm", reason="config-churn", severity="warning", namespace="shop", kind="Deployment", name="web", cause="ConfigMap settings", team="sales"}
        values: _ 1 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineRolloutStorm}
      - eval_time: 1m
        alertname: PlumblineRolloutStorm
        exp_alerts:
          - exp_labels: {job: p, id: "1", check: rollout-storm, reason: config-churn, severity: warning, namespace: shop, kind: Deployment, name: web, cause: ConfigMap settings, team: sales}
            exp_annotations:
              summary: "Deployment shop/web is changed over and over: ConfigMap settings."
              description: "Cause: ConfigMap settings (config-churn). Its pods are replaced again and again. For what to do, run: plumbline explain rollout-storm"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineRolloutStorm
      - {eval_time: 2m, alertname: PlumblineRolloutStorm}

  - name: event-storm
    interval: 1m
    input_series:
      - series: plumbline_finding_info{job="p", instance="a", id="1", check="event-storm", reason="repeating", severity="warning", namespace="shop", kind="Pod", name="web-1", cause="FailedMount", team="sales"}
        values: _ 1 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineEventStorm}
      - eval_time: 1m
        alertname: PlumblineEventStorm
        exp_alerts:
          - exp_labels: {job: p, id: "1", check: event-storm, reason: repeating, severity: warning, namespace: shop, kind: Pod, name: web-1, cause: FailedMount, team: sales}
            exp_annotations:
              summary: "Pod shop/web-1 is in an event storm: FailedMount."
              description: "Cause: FailedMount (repeating). The Events load etcd and bury those that matter. For what to do, run: plumbline explain event-storm"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineEventStorm
      - {eval_time: 2m, alertname: PlumblineEventStorm}

  - name: removed-api
    interval: 1m
    input_series:
      - series: plumbline_finding_info{job="p", instance="a", id="1", check="removed-api", reason="next-release", severity="warning", namespace="shop", kind="API", name="cronjobs.v1beta1.batch", cause="called by backup", team="sales"}
        values: _ 1 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineRemovedApi}
      - eval_time: 1m
        alertname: PlumblineRemovedApi
        exp_alerts:
          - exp_labels: {job: p, id: "1", check: removed-api, reason: next-release, severity: warning, namespace: shop, kind: API, name: cronjobs.v1beta1.batch, cause: called by backup, team: sales}
            exp_annotations:
              summary: "A client in shop still calls cronjobs.v1beta1.batch: called by backup."
              description: "Cause: called by backup (next-release). The client breaks on a Kubernetes release that no longer serves this API. For what to do, run: plumbline explain removed-api"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineRemovedApi
      - {eval_time: 2m, alertname: PlumblineRemovedApi}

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
              description: "Plumbline's page lists them. For what to do, run: plumbline explain orphaned-child"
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
                Cause: grace 0 (grace-zero). Latest evidence: by the operator. Its processes may run on
                beside those of its replacement. For what to do, run: plumbline explain force-delete
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineForceDelete
