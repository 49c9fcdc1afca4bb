# The cap on series. Each case gives the number of minutes that the finding's one alert fired for.
rule_files: [../../../manifests/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a finding that loses its name fires on until it is fixed
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="orphaned-child", severity="warning"}', values: 1+0x2 stale}
      - {series: 'plumbline_finding_reporter_start_timestamp_seconds{instance="a", id="1"}', values: 0+0x19 stale}
      - {series: 'plumbline_settled{instance="a"}', values: 1+0x499}
    promql_expr_test:
      - eval_time: 30m
        expr: &minutes count_values("minutes", count_over_time(ALERTS{id="1"}[1d]))
        exp_samples: [{labels: '{minutes="20"}', value: 1}]

  - name: a fixed finding ends at once, although others have no series
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="orphaned-child", severity="warning"}', values: 1+0x2 stale}
      - {series: 'plumbline_finding_reporter_start_timestamp_seconds{instance="a", id="1"}', values: 0+0x2 stale}
      - {series: 'plumbline_untracked_findings{check="orphaned-child", severity="warning", once_named="false"}', values: 900+0x30}
      - {series: 'plumbline_settled{instance="a"}', values: 1+0x499}
    promql_expr_test:
      - eval_time: 30m
        expr: *minutes
        exp_samples: [{labels: '{minutes="3"}', value: 1}]

  - name: a new process that only tracks it keeps its alert
    interval: 1m
    input_series:
      - {series: 'plumbline_alert_info{alert_id="w", instance="a", id="1", check="orphaned-child", severity="warning"}', values: 1+0x2 stale}
      - {series: 'plumbline_finding_reporter_start_timestamp_seconds{instance="a", id="1"}', values: 0+0x2 stale}
      - {series: 'plumbline_finding_reporter_start_timestamp_seconds{instance="b", id="1"}', values: _x3 170+0x16 stale}
      - {series: 'plumbline_settled{instance="b"}', values: _x3 1+0x496}
    promql_expr_test:
      - eval_time: 30m
        expr: *minutes
        exp_samples: [{labels: '{minutes="20"}', value: 1}]
