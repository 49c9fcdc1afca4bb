# Replicas and restarts. Each case lists every alert that ever fired, with the number of minutes that
# it fired for: a second alert or a gap would show.
rule_files: [../../../manifests/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: two replicas give one alert, even where their wording and their labels differ
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="orphaned-child", severity="warning", cause="one", zone="x"}', values: 1+0x9}
      - {series: 'plumbline_alert_info{alert_id="w", instance="b", id="1", check="orphaned-child", severity="warning", cause="other", zone="y"}', values: _ 1+0x8}
    promql_expr_test:
      - eval_time: 9m
        expr: &minutes sum without (alertname, alertstate, alert_id, check, id) (count_over_time(ALERTS{id="1"}[1d]))
        exp_samples:
          - {labels: '{severity="warning", cause="one", zone="x"}', value: 10}

  - name: two replicas that find it at once give one alert
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="orphaned-child", severity="warning", pod="a"}', values: 1+0x9}
      - {series: 'plumbline_alert_info{alert_id="w", instance="b", id="1", check="orphaned-child", severity="warning", pod="b"}', values: 1+0x9}
    promql_expr_test:
      - eval_time: 9m
        expr: *minutes
        exp_samples:
          - {labels: '{severity="warning"}', value: 10}

  - name: the same finding in two clusters gives two alerts, and each cluster settles for itself
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="orphaned-child", severity="warning", cluster="east"}', values: 1+0x2 stale}
      - {series: 'plumbline_alert_info{alert_id="w", instance="b", id="1", check="orphaned-child", severity="warning", cluster="west"}', values: 1+0x2 stale}
      - {series: 'plumbline_settled{cluster="east"}', values: 1+0x9}
      - {series: 'plumbline_settled{cluster="west"}', values: 1+0x2 0+0x6}
    promql_expr_test:
      - eval_time: 9m
        expr: *minutes
        exp_samples:
          - {labels: '{severity="warning", cluster="east"}', value: 3}
          - {labels: '{severity="warning", cluster="west"}', value: 10}

  - name: a condition outlasts a restart and its settle time
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="orphaned-child", severity="warning", name="web-1"}', values: 1+0x2 stale}
      - {series: 'plumbline_settled{instance="a"}', values: 1+0x2 stale}
      - {series: 'plumbline_alert_info{alert_id="w", instance="b", id="1", check="orphaned-child", severity="warning", name="web-2"}', values: _x12 1+0x7}
      - {series: 'plumbline_settled{instance="b"}', values: _x6 0+0x5 1+0x7}
    promql_expr_test:
      - eval_time: 19m
        expr: *minutes
        exp_samples:
          - {labels: '{severity="warning", name="web-1"}', value: 20}

  - name: a condition mended during a restart ends once the new process has settled
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="orphaned-child", severity="warning"}', values: 1+0x2 stale}
      - {series: 'plumbline_settled{instance="a"}', values: 1+0x2 stale}
      - {series: 'plumbline_settled{instance="b"}', values: _x6 0+0x5 1+0x7}
    promql_expr_test:
      - eval_time: 19m
        expr: *minutes
        exp_samples:
          - {labels: '{severity="warning"}', value: 12}

  - name: a mended condition ends at once, although the other replica has just started
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="orphaned-child", severity="warning"}', values: 1+0x2 stale}
      - {series: 'plumbline_settled{instance="a"}', values: 1+0x9}
      - {series: 'plumbline_settled{instance="b"}', values: 0+0x9}
    promql_expr_test:
      - eval_time: 9m
        expr: *minutes
        exp_samples:
          - {labels: '{severity="warning"}', value: 3}

  - name: with Plumbline gone, an alert is held for six hours
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="orphaned-child", severity="warning"}', values: 1 stale}
      - {series: 'plumbline_settled{instance="a"}', values: 1 stale}
    promql_expr_test:
      - eval_time: 7h
        expr: round(sum without (alertname, alertstate, alert_id, check, id) (count_over_time(ALERTS{id="1"}[1d])) / 60)
        exp_samples:
          - {labels: '{severity="warning"}', value: 6}

  - name: a new severity or team replaces the alert
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="orphaned-child", severity="warning"}', values: 1+0x1 stale}
      - {series: 'plumbline_alert_info{alert_id="c", instance="a", id="1", check="orphaned-child", severity="critical"}', values: _x2 1+0x2 stale}
      - {series: 'plumbline_alert_info{alert_id="cs", instance="a", id="1", check="orphaned-child", severity="critical", team="sales"}', values: _x5 1+0x4}
      - {series: 'plumbline_settled{instance="a"}', values: 1+0x9}
    promql_expr_test:
      - eval_time: 9m
        expr: *minutes
        exp_samples:
          - {labels: '{severity="warning"}', value: 2}
          - {labels: '{severity="critical"}', value: 3}
          - {labels: '{severity="critical", team="sales"}', value: 5}

  - name: an incident that a new process has forgotten ends once that has settled
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="force-delete", severity="warning"}', values: 1+0x2 stale}
      - {series: 'plumbline_finding_expires_timestamp_seconds{instance="a", id="1", check="force-delete"}', values: 3660+0x2 stale}
      - {series: 'plumbline_settled{instance="a"}', values: 1+0x2 0+0x1 1+0x94}
    promql_expr_test:
      - eval_time: 99m
        expr: *minutes
        exp_samples:
          - {labels: '{severity="warning"}', value: 5}

  - name: two teams that one finding hits have an alert each, which ends with that team's fault
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="a", id="1", check="stuck-deletion", severity="warning", team="sales"}', values: 1+0x2 stale}
      - {series: 'plumbline_alert_info{alert_id="b", id="1", check="stuck-deletion", severity="warning", team="search"}', values: _ 1+0x8}
      - {series: 'plumbline_finding_info{id="1", check="stuck-deletion", severity="warning"}', values: 1+0x9}
      - {series: 'plumbline_finding_reporter_start_timestamp_seconds{id="1"}', values: 0+0x9}
      - {series: 'plumbline_settled', values: 1+0x9}
    promql_expr_test:
      - eval_time: 9m
        expr: *minutes
        exp_samples:
          - {labels: '{severity="warning", team="sales"}', value: 3}
          - {labels: '{severity="warning", team="search"}', value: 9}
