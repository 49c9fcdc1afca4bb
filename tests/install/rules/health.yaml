rule_files: [../../../manifests/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy replica is quiet through a restart, a relist and the loss of its twin
    interval: 1m
    input_series:
      - {series: 'up{job="plumbline", instance="a"}', values: 1+0x9 0+0x2 1+0x47}
      - {series: 'up{job="plumbline", instance="b"}', values: 1+0x4 0+0x55}
      - {series: 'plumbline_ready{job="plumbline", instance="a"}', values: 1+0x9 stale _x2 0+0x2 1+0x44}
      - {series: 'plumbline_start_timestamp_seconds{job="plumbline", instance="a"}', values: 0+0x9 stale _x2 770+0x47}
      - {series: 'plumbline_coverage_sufficient{job="plumbline", instance="a"}', values: 1+0x9 stale _x2 0+0x2 1+0x9 0+0x2 1+0x31}
      - {series: 'plumbline_resource_covered{job="plumbline", instance="a", resource="pods"}', values: 1+0x9 stale _x2 0+0x2 1+0x9 0+0x2 1+0x31}
    promql_expr_test:
      - {eval_time: 60m, expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])'}

  - name: one replica that sees everything is enough
    interval: 1m
    input_series:
      - {series: 'plumbline_coverage_sufficient{job="p", instance="a"}', values: 1+0x30}
      - {series: 'plumbline_coverage_sufficient{job="p", instance="b"}', values: 0+0x30}
      - {series: 'plumbline_resource_covered{job="p", instance="a", resource="pods"}', values: 1+0x30}
      - {series: 'plumbline_resource_covered{job="p", instance="b", resource="pods"}', values: 0+0x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: PlumblineBlind}

  - name: blindness is one alert that names the gaps, outlasts a restart and ends when mended
    interval: 1m
    input_series:
      - {series: 'plumbline_coverage_sufficient{cluster="east", job="p"}', values: 0+0x14 stale _x2 0+0x2 1}
      - {series: 'plumbline_resource_covered{cluster="east", job="p", resource="pods"}', values: 0+0x14 stale _x2 0+0x2 1}
      - {series: 'plumbline_resource_covered{cluster="east", job="p", resource="nodes"}', values: 0+0x14 stale _x2 0+0x2 1}
      - {series: 'plumbline_coverage_gap_info{cluster="east", job="p", resource="pods", reason="forbidden", blinding="true"}', values: 1+0x14}
      - {series: 'plumbline_coverage_gap_info{cluster="east", job="p", resource="nodes", reason="unavailable", blinding="true"}', values: 1+0x14}
      - {series: 'plumbline_coverage_gap_info{cluster="east", job="p", resource="secrets", reason="excluded", blinding="false"}', values: 1+0x14}
    alert_rule_test:
      - {eval_time: 9m, alertname: PlumblineBlind}
      - eval_time: 10m
        alertname: PlumblineBlind
        exp_alerts:
          - exp_labels: {cluster: east, job: p, severity: warning}
            exp_annotations:
              summary: Plumbline cannot see all of cluster east.
              description: >-
                Faults in what it cannot read go unreported. nodes: unavailable.
              runbook_url: http://localhost:9753/runbooks/PlumblineBlind
    promql_expr_test:
      - eval_time: 21m
        expr: sum(count_over_time(ALERTS{alertname="PlumblineBlind", alertstate="firing"}[1h]))
        exp_samples: [{labels: "{}", value: 11}]

  - name: a replica that never reaches the API server is blind
    interval: 1m
    input_series:
      - {series: 'plumbline_coverage_sufficient{job="p"}', values: 0+0x10}
    promql_expr_test:
      - eval_time: 10m
        expr: count(ALERTS{alertname="PlumblineBlind", alertstate="firing"})
        exp_samples: [{labels: "{}", value: 1}]

  - name: forbidden custom resources that nothing needs are quiet, through a restart too
    interval: 1m
    input_series:
      - {series: 'plumbline_coverage_complete{job="p"}', values: 0+0x19 stale _x2 0+0x20}
      - {series: 'plumbline_coverage_sufficient{job="p"}', values: 0 1+0x18 stale _x2 0 0 1+0x18}
      - {series: 'plumbline_outage{job="p", scope="resources"}', values: 1 0+0x18 stale _x2 1 1 0+0x18}
      - {series: 'plumbline_resource_covered{job="p", resource="widgets.example.com"}', values: 0+0x19 stale _x2 0+0x20}
    alert_rule_test:
      - {eval_time: 40m, alertname: PlumblineOutage}
    promql_expr_test:
      - {eval_time: 40m, expr: 'count_over_time(ALERTS{alertname=~"PlumblineBlind|PlumblineOutage", alertstate="firing"}[2h])'}

  - name: a needed grant is spelt out, and each later outage is an alert of its own
    interval: 1m
    input_series:
      - {series: 'plumbline_coverage_sufficient{cluster="east", job="p"}', values: 0+0x50}
      - {series: 'plumbline_grant_needed{cluster="east", job="p", resource="widgets.example.com", needed_by="owner-reference"}', values: 1+0x50}
      - {series: 'plumbline_grant_needed{cluster="east", job="p", resource="databases.example.com", needed_by="finding"}', values: 1+0x50}
      - {series: 'plumbline_grant_needed{cluster="west", job="p", resource="pods", needed_by="checks"}', values: 1+0x50}
      - {series: 'plumbline_coverage_gap_info{cluster="east", job="p", resource="widgets.example.com", reason="forbidden", blinding="true"}', values: 1+0x50}
      - {series: 'plumbline_coverage_gap_info{cluster="east", job="p", resource="unused.example.com", reason="forbidden", blinding="true"}', values: 1+0x50}
      - {series: 'plumbline_coverage_gap_info{cluster="east", job="p", resource="metrics.k8s.io/v1beta1", reason="unavailable", blinding="true"}', values: _x15 1+0x35}
      - {series: 'plumbline_outage{cluster="east", job="p", scope="resources"}', values: 0+0x14 1+0x14 0+0x20}
      - {series: 'plumbline_outage{cluster="east", job="p", scope="api-server"}', values: 0+0x29 1+0x20}
    alert_rule_test:
      - eval_time: 10m
        alertname: PlumblineBlind
        exp_alerts:
          - exp_labels: {cluster: east, job: p, severity: warning}
            exp_annotations:
              summary: Plumbline cannot see all of cluster east.
              description: >-
                Faults in what it cannot read go unreported. It needs list and watch on
                databases.example.com (a finding depends on it), widgets.example.com (an owner reference names it).
                Add that to the Helm value rbac.extraResources, or run:
                kubectl create clusterrole plumbline-databases.example.com --verb=list,watch
                --resource=databases.example.com,widgets.example.com
                && kubectl create clusterrolebinding plumbline-databases.example.com
                --clusterrole=plumbline-databases.example.com --serviceaccount=plumbline:plumbline
              runbook_url: http://localhost:9753/runbooks/PlumblineBlind
      - {eval_time: 19m, alertname: PlumblineOutage}
      - eval_time: 23m
        alertname: PlumblineOutage
        exp_alerts:
          - exp_labels: {cluster: east, job: p, scope: resources, severity: warning}
            exp_annotations:
              summary: Plumbline cannot read some resources of cluster east.
              description: >-
                Faults in them go unreported, and no permission is missing for them.
                metrics.k8s.io/v1beta1: unavailable. Look for a dead aggregated API first: kubectl get apiservices
              runbook_url: http://localhost:9753/runbooks/PlumblineOutage
      - eval_time: 38m
        alertname: PlumblineOutage
        exp_alerts:
          - exp_labels: {cluster: east, job: p, scope: api-server, severity: warning}
            exp_annotations:
              summary: Plumbline cannot read the API server of cluster east.
              description: >-
                The API server does not answer, or rejects Plumbline's credentials, so no fault is reported.
                The log says which: kubectl -n plumbline logs -l app.kubernetes.io/name=plumbline --tail=20
              runbook_url: http://localhost:9753/runbooks/PlumblineOutage
    promql_expr_test:
      - eval_time: 38m
        expr: count(ALERTS{alertname="PlumblineBlind", alertstate="firing"})
        exp_samples: [{labels: "{}", value: 1}]

  - name: one replica's outage is none while its twin reads
    interval: 1m
    input_series:
      - {series: 'plumbline_outage{job="p", instance="a", scope="api-server"}', values: 1+0x20}
      - {series: 'plumbline_outage{job="p", instance="b", scope="api-server"}', values: 0+0x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: PlumblineOutage}

  - name: down when no replica answers
    interval: 1m
    input_series:
      - {series: 'up{job="plumbline", instance="a"}', values: 0+0x10 1}
      - {series: 'up{job="plumbline", instance="b"}', values: 0+0x11}
    alert_rule_test:
      - {eval_time: 9m, alertname: PlumblineDown}
      - eval_time: 10m
        alertname: PlumblineDown
        exp_alerts:
          - exp_labels: {job: plumbline, severity: warning}
            exp_annotations:
              summary: Plumbline is down.
              description: >-
                No replica stays up and answers Prometheus, so no new fault is reported. Check the pods,
                their last exit, and whether the NetworkPolicy admits Prometheus:
                kubectl describe pods,networkpolicies -A -l app.kubernetes.io/name=plumbline
              runbook_url: http://localhost:9753/runbooks/PlumblineDown
      - {eval_time: 11m, alertname: PlumblineDown}

  - name: down in the one cluster of a fleet whose targets vanished, and in the one that keeps crashing
    interval: 1m
    input_series:
      - {series: 'plumbline_ready{cluster="well", job="pods"}', values: 1+0x30}
      - {series: 'plumbline_ready{cluster="gone", job="pods"}', values: 1 stale}
      - {series: 'plumbline_ready{cluster="crashing", job="pods"}', values: 1 0 0 0 stale _ _ 0 stale _ _ _ _ 0 stale _ _ _ _ 0 stale}
      - {series: 'plumbline_start_timestamp_seconds{cluster="crashing", job="pods"}', values: 0 1 2 3 stale _ _ 7 stale _ _ _ _ 13 stale _ _ _ _ 19 stale}
    promql_expr_test:
      - eval_time: 19m
        expr: count by (cluster) (ALERTS{alertname="PlumblineDown", alertstate="firing"})
        exp_samples:
          - {labels: '{cluster="crashing"}', value: 1}
          - {labels: '{cluster="gone"}', value: 1}

  - name: down when it was never scraped
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1+0x10}
    promql_expr_test:
      - eval_time: 10m
        expr: count(ALERTS{alertname="PlumblineDown", alertstate="firing"})
        exp_samples: [{labels: "{}", value: 1}]
