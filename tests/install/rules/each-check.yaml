# Made by scripts/generate. Do not edit.
# Each check's alert is quiet before its finding, fires with the first sample, and ends with the last.
rule_files: [../../../manifests/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: broken-owner-reference, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="broken-owner-reference", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="unresolvable-type", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineBrokenOwnerReference}
      - eval_time: 1m
        alertname: PlumblineBrokenOwnerReference
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"broken-owner-reference","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"unresolvable-type","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "Widget shop/web has a broken owner reference: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineBrokenOwnerReference
      - {eval_time: 2m, alertname: PlumblineBrokenOwnerReference}
  - name: broken-owner-reference, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="broken-owner-reference", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="unresolvable-type", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineBrokenOwnerReference}
      - eval_time: 1m
        alertname: PlumblineBrokenOwnerReference
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"broken-owner-reference","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"unresolvable-type","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "Widget web has a broken owner reference: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineBrokenOwnerReference
      - {eval_time: 2m, alertname: PlumblineBrokenOwnerReference}
  - name: orphaned-child, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="orphaned-child", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="owner-gone", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineOrphanedChild}
      - eval_time: 1m
        alertname: PlumblineOrphanedChild
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"orphaned-child","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"owner-gone","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "Widget shop/web has lost its owner: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineOrphanedChild
      - {eval_time: 2m, alertname: PlumblineOrphanedChild}
  - name: orphaned-child, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="orphaned-child", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="owner-gone", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineOrphanedChild}
      - eval_time: 1m
        alertname: PlumblineOrphanedChild
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"orphaned-child","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"owner-gone","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "Widget web has lost its owner: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineOrphanedChild
      - {eval_time: 2m, alertname: PlumblineOrphanedChild}
  - name: stuck-deletion, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="stuck-deletion", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="finalizer", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineStuckDeletion}
      - eval_time: 1m
        alertname: PlumblineStuckDeletion
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"stuck-deletion","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"finalizer","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "The deletion of Widget shop/web is stuck: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineStuckDeletion
      - {eval_time: 2m, alertname: PlumblineStuckDeletion}
  - name: stuck-deletion, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="stuck-deletion", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="finalizer", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineStuckDeletion}
      - eval_time: 1m
        alertname: PlumblineStuckDeletion
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"stuck-deletion","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"finalizer","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "The deletion of Widget web is stuck: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineStuckDeletion
      - {eval_time: 2m, alertname: PlumblineStuckDeletion}
  - name: stuck-rollout, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="stuck-rollout", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="deadline-exceeded", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineStuckRollout}
      - eval_time: 1m
        alertname: PlumblineStuckRollout
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"stuck-rollout","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"deadline-exceeded","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "The rollout of Widget shop/web is stuck: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineStuckRollout
      - {eval_time: 2m, alertname: PlumblineStuckRollout}
  - name: stuck-rollout, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="stuck-rollout", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="deadline-exceeded", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineStuckRollout}
      - eval_time: 1m
        alertname: PlumblineStuckRollout
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"stuck-rollout","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"deadline-exceeded","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "The rollout of Widget web is stuck: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineStuckRollout
      - {eval_time: 2m, alertname: PlumblineStuckRollout}
  - name: stuck-owner, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="stuck-owner", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="failing", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineStuckOwner}
      - eval_time: 1m
        alertname: PlumblineStuckOwner
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"stuck-owner","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"failing","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "Widget shop/web is stuck: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineStuckOwner
      - {eval_time: 2m, alertname: PlumblineStuckOwner}
  - name: stuck-owner, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="stuck-owner", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="failing", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineStuckOwner}
      - eval_time: 1m
        alertname: PlumblineStuckOwner
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"stuck-owner","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"failing","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "Widget web is stuck: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineStuckOwner
      - {eval_time: 2m, alertname: PlumblineStuckOwner}
  - name: broken-webhook, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="broken-webhook", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="no-service", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineBrokenWebhook}
      - eval_time: 1m
        alertname: PlumblineBrokenWebhook
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"broken-webhook","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"no-service","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "A webhook of web cannot be called: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineBrokenWebhook
      - {eval_time: 2m, alertname: PlumblineBrokenWebhook}
  - name: broken-webhook, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="broken-webhook", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="no-service", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineBrokenWebhook}
      - eval_time: 1m
        alertname: PlumblineBrokenWebhook
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"broken-webhook","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"no-service","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "A webhook of web cannot be called: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineBrokenWebhook
      - {eval_time: 2m, alertname: PlumblineBrokenWebhook}
  - name: force-delete, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="force-delete", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="grace-zero", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineForceDelete}
      - eval_time: 1m
        alertname: PlumblineForceDelete
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"force-delete","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"grace-zero","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "Widget shop/web was force-deleted: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineForceDelete
      - {eval_time: 2m, alertname: PlumblineForceDelete}
  - name: force-delete, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="force-delete", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="grace-zero", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineForceDelete}
      - eval_time: 1m
        alertname: PlumblineForceDelete
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"force-delete","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"grace-zero","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "Widget web was force-deleted: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineForceDelete
      - {eval_time: 2m, alertname: PlumblineForceDelete}
  - name: rollout-storm, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="rollout-storm", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="config-churn", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineRolloutStorm}
      - eval_time: 1m
        alertname: PlumblineRolloutStorm
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"rollout-storm","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"config-churn","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "Widget shop/web is changed over and over: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineRolloutStorm
      - {eval_time: 2m, alertname: PlumblineRolloutStorm}
  - name: rollout-storm, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="rollout-storm", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="config-churn", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineRolloutStorm}
      - eval_time: 1m
        alertname: PlumblineRolloutStorm
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"rollout-storm","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"config-churn","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "Widget web is changed over and over: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineRolloutStorm
      - {eval_time: 2m, alertname: PlumblineRolloutStorm}
  - name: runaway-growth, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="runaway-growth", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="children", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineRunawayGrowth}
      - eval_time: 1m
        alertname: PlumblineRunawayGrowth
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"runaway-growth","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"children","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "Objects pile up at Widget shop/web: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineRunawayGrowth
      - {eval_time: 2m, alertname: PlumblineRunawayGrowth}
  - name: runaway-growth, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="runaway-growth", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="children", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineRunawayGrowth}
      - eval_time: 1m
        alertname: PlumblineRunawayGrowth
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"runaway-growth","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"children","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "Objects pile up at Widget web: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineRunawayGrowth
      - {eval_time: 2m, alertname: PlumblineRunawayGrowth}
  - name: write-loop, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="write-loop", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="hot-loop", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineWriteLoop}
      - eval_time: 1m
        alertname: PlumblineWriteLoop
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"write-loop","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"hot-loop","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "Widget shop/web never comes to rest: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineWriteLoop
      - {eval_time: 2m, alertname: PlumblineWriteLoop}
  - name: write-loop, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="write-loop", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="hot-loop", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineWriteLoop}
      - eval_time: 1m
        alertname: PlumblineWriteLoop
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"write-loop","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"hot-loop","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "Widget web never comes to rest: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineWriteLoop
      - {eval_time: 2m, alertname: PlumblineWriteLoop}
  - name: request-storm, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="request-storm", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="list-loop", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineRequestStorm}
      - eval_time: 1m
        alertname: PlumblineRequestStorm
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"request-storm","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"list-loop","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "Widget shop/web floods the API server with requests: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineRequestStorm
      - {eval_time: 2m, alertname: PlumblineRequestStorm}
  - name: request-storm, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="request-storm", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="list-loop", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineRequestStorm}
      - eval_time: 1m
        alertname: PlumblineRequestStorm
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"request-storm","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"list-loop","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "Widget web floods the API server with requests: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineRequestStorm
      - {eval_time: 2m, alertname: PlumblineRequestStorm}
  - name: event-storm, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="event-storm", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="repeating", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineEventStorm}
      - eval_time: 1m
        alertname: PlumblineEventStorm
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"event-storm","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"repeating","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "Widget shop/web is in an event storm: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineEventStorm
      - {eval_time: 2m, alertname: PlumblineEventStorm}
  - name: event-storm, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="event-storm", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="repeating", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineEventStorm}
      - eval_time: 1m
        alertname: PlumblineEventStorm
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"event-storm","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"repeating","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "Widget web is in an event storm: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineEventStorm
      - {eval_time: 2m, alertname: PlumblineEventStorm}
  - name: removed-api, Widget shop/web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="removed-api", full_name="Widget shop/web", id="1", job="p", kind="Widget", name="web", namespace="shop", reason="next-release", severity="warning", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineRemovedApi}
      - eval_time: 1m
        alertname: PlumblineRemovedApi
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"removed-api","full_name":"Widget shop/web","id":"1","job":"p","kind":"Widget","name":"web","namespace":"shop","reason":"next-release","severity":"warning","team":"sales"}
            exp_annotations:
              summary: "A client in shop still calls web: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineRemovedApi
      - {eval_time: 2m, alertname: PlumblineRemovedApi}
  - name: removed-api, Widget web
    interval: 1m
    input_series:
      - series: plumbline_alert_info{instance="a", alert_id="a", cause="a cause", check="removed-api", full_name="Widget web", id="1", job="p", kind="Widget", name="web", namespace="", reason="next-release", severity="critical", team="sales"}
        values: _ 1 stale
      - {series: 'plumbline_settled{job="p"}', values: 1 1 1}
      - {series: 'plumbline_finding_fix_info{id="1", evidence="It says no", actors="robot", fix="Look.", command="kubectl get pods"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: PlumblineRemovedApi}
      - eval_time: 1m
        alertname: PlumblineRemovedApi
        exp_alerts:
          - exp_labels: {"alert_id":"a","cause":"a cause","check":"removed-api","full_name":"Widget web","id":"1","job":"p","kind":"Widget","name":"web","reason":"next-release","severity":"critical","team":"sales"}
            exp_annotations:
              summary: "A client still calls web: a cause."
              description: "It says no. By: robot. First step: Look. Command: kubectl get pods"
              finding_url: http://localhost:9753/findings/1
              runbook_url: http://localhost:9753/runbooks/PlumblineRemovedApi
      - {eval_time: 2m, alertname: PlumblineRemovedApi}
