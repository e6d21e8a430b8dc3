# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a held P alerts at once, and an occasional stall does not
    interval: 1m
    input_series:
      - series: gmp_probe_stall_seconds_total{pid="1", kind="p_held_in_cgo"}
        values: 0+2x10
      - series: gmp_probe_stall_seconds_total{pid="2", kind="p_held_in_cgo"}
        values: 0+0.5x10
    promql_expr_test:
      - expr: ALERTS
        eval_time: 4m
        exp_samples:
          - labels: ALERTS{alertname="GoSchedulerStalls", alertstate="firing", severity="warning", pid="1", kind="p_held_in_cgo"}
            value: 1

  - name: saturation alerts only when it is heavy and lasts
    interval: 1m
    input_series:
      - series: gmp_probe_stall_seconds_total{pid="1", kind="cpu_throttled"}
        values: 0+6x20
      - series: gmp_probe_stall_seconds_total{pid="2", kind="p_shortage"}
        values: 0+1x20
      - series: gmp_probe_stall_seconds_total{pid="3", kind="cpu_contention"}
        values: 0 30 60 60+0x17
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5m
      - expr: ALERTS
        eval_time: 18m
        exp_samples:
          - labels: ALERTS{alertname="GoSchedulerSaturated", alertstate="firing", severity="warning", pid="1", kind="cpu_throttled"}
            value: 1

  - name: the collector alerts when it takes much of a busy process's time
    interval: 1m
    input_series:
      - {series: 'gmp_probe_gc_cpu_seconds_total{pid="1"}', values: 0+30x20}
      - {series: 'gmp_probe_cpu_seconds_total{pid="1"}', values: 0+60x20}
      - {series: 'gmp_probe_gc_cpu_seconds_total{pid="2"}', values: 0+1x20}
      - {series: 'gmp_probe_cpu_seconds_total{pid="2"}', values: 0+2x20}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 15m
        exp_samples:
          - labels: ALERTS{alertname="GoCollectorRelentless", alertstate="firing", severity="warning", pid="1"}
            value: 1

  - name: a stall that does not end says where to look
    interval: 1m
    input_series:
      - series: gmp_probe_ongoing_stall_seconds{instance="node:19467", pid="7", process="checkout", kind="slow_stop_the_world"}
        values: 0.02 60
    alert_rule_test:
      - alertname: GoProcessHung
        eval_time: 0m
      - alertname: GoProcessHung
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "node:19467", pid: "7", process: checkout, kind: slow_stop_the_world}
            exp_annotations:
              summary: checkout hangs in slow_stop_the_world
              description: Work has been waiting for 1m 0s. `gmp-probe dump --pid 7` on node:19467 shows what is stuck.

  - name: many threads alert only while they grow
    interval: 1m
    input_series:
      - series: gmp_probe_threads{pid="1"}
        values: 900+50x10
      - series: gmp_probe_threads{pid="2"}
        values: 5000+0x10
    promql_expr_test:
      - expr: ALERTS
        eval_time: 10m
        exp_samples:
          - labels: ALERTS{alertname="GoThreadsGrowing", alertstate="firing", severity="warning", pid="1"}
            value: 1

  - name: a queue alerts when requests are often in it, and a deadlock at once
    interval: 1m
    input_series:
      - series: gmp_probe_stall_seconds_total{pid="1", kind="pool_exhausted"}
        values: 0+12x10
      - series: gmp_probe_stall_seconds_total{pid="2", kind="lock_contention"}
        values: 0+1x10
      - series: gmp_probe_ongoing_stall_seconds{pid="3", kind="deadlock"}
        values: 0+60x10
    promql_expr_test:
      - expr: ALERTS
        eval_time: 10m
        exp_samples:
          - labels: ALERTS{alertname="GoRequestsQueue", alertstate="firing", severity="warning", pid="1", kind="pool_exhausted"}
            value: 1
          - labels: ALERTS{alertname="GoProcessHung", alertstate="firing", severity="critical", pid="3", kind="deadlock"}
            value: 1

  - name: losses alert only while they go on
    interval: 1m
    input_series:
      - series: gmp_probe_lost_events_total{pid="1"}
        values: 0+100x20
      - series: gmp_probe_lost_events_total{pid="2"}
        values: 0 100+0x19
    promql_expr_test:
      - expr: ALERTS
        eval_time: 20m
        exp_samples:
          - labels: ALERTS{alertname="GmpProbeLosesEvents", alertstate="firing", severity="info", pid="1"}
            value: 1
