# The alerts about Plumbline's config and history.
rule_files: [../../../manifests/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a config that one replica cannot load alerts until it is corrected
    interval: 1m
    external_labels: {cluster: east}
    input_series:
      - {series: 'plumbline_config_valid{job="p", instance="a"}', values: 1 0+0x5 1}
      - {series: 'plumbline_config_valid{job="p", instance="b"}', values: 1+0x7}
    alert_rule_test:
      - {eval_time: 5m, alertname: PlumblineConfigInvalid}
      - eval_time: 6m
        alertname: PlumblineConfigInvalid
        exp_alerts:
          - exp_labels: {job: p, severity: warning}
            exp_annotations:
              summary: Plumbline in cluster east cannot load its changed config.
              description: >-
                It runs on with the old one, and will not start again after a restart. Correct the line that its log names:
                kubectl -n plumbline logs -l app.kubernetes.io/name=plumbline -c plumbline --tail=-1 | grep 'config not reloaded'
              runbook_url: http://localhost:9753/runbooks/PlumblineConfigInvalid
      - {eval_time: 7m, alertname: PlumblineConfigInvalid}

  - name: a moment's lag of the history is quiet, and a lasting one alerts
    interval: 1m
    input_series:
      - {series: 'plumbline_history_complete{job="p", instance="a"}', values: 1 0 0 1 0+0x10 1}
    alert_rule_test:
      - {eval_time: 13m, alertname: PlumblineHistoryIncomplete}
      - eval_time: 14m
        alertname: PlumblineHistoryIncomplete
        exp_alerts:
          - exp_labels: {job: p, severity: warning}
            exp_annotations:
              summary: Plumbline cannot write all of its history.
              description: >-
                It still watches and alerts, but findings may be missing from the history, and a restart may forget them.
                Check whether its volume is full or slow. The gaps on its page give the error: http://localhost:9753/
              runbook_url: http://localhost:9753/runbooks/PlumblineHistoryIncomplete
      - {eval_time: 15m, alertname: PlumblineHistoryIncomplete}
