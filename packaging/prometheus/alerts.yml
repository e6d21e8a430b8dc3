# Alerts on the metrics of `gmp-probe serve`. Add this file to `rule_files` in prometheus.yml.
groups:
  - name: gmp-probe
    rules:
      # The share of the time from which a report speaks of a problem.
      - alert: GoSchedulerStalls
        expr: |
          rate(gmp_probe_stall_seconds_total{kind!~"p_shortage|cpu_throttled|cpu_contention|lock_contention|deadlock|pool_exhausted|channel_backlog|slow_file_io"}[5m]) > 0.02
        labels:
          severity: warning
        annotations:
          summary: "Work in {{ $labels.process }} waits because of {{ $labels.kind }}"
          description: >-
            It waits {{ $value | humanizePercentage }} of the time.
            gmp_probe_culprit_stall_seconds_total names the function;
            `gmp-probe --pid {{ $labels.pid }}` on {{ $labels.instance }} gives the line and what to try.

      # Any busy service has some of these, so they count only when they last.
      - alert: GoSchedulerSaturated
        expr: |
          rate(gmp_probe_stall_seconds_total{kind=~"p_shortage|cpu_throttled|cpu_contention"}[5m]) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.process }} is short of CPU: {{ $labels.kind }}"
          description: >-
            Work waits {{ $value | humanizePercentage }} of the time.
            `gmp-probe --pid {{ $labels.pid }}` on {{ $labels.instance }} says what takes the CPU.

      - alert: GoRequestsQueue
        expr: |
          rate(gmp_probe_stall_seconds_total{kind=~"lock_contention|pool_exhausted|channel_backlog|slow_file_io"}[5m]) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Requests in {{ $labels.process }} are held up: {{ $labels.kind }}"
          description: >-
            They wait {{ $value | humanizePercentage }} of the time.
            `gmp-probe --pid {{ $labels.pid }}` on {{ $labels.instance }} names who holds what they wait for.

      # No single wait need be long.
      - alert: GoCollectorRelentless
        expr: |
          rate(gmp_probe_gc_cpu_seconds_total[5m]) / rate(gmp_probe_cpu_seconds_total[5m]) > 0.4
          and rate(gmp_probe_gc_cpu_seconds_total[5m]) > 0.2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.process }} spends {{ $value | humanizePercentage }} of its CPU time collecting garbage"
          description: >-
            `gmp-probe --pid {{ $labels.pid }}` on {{ $labels.instance }} says which limit sets the pace, and who allocates.

      # A deadlock too.
      - alert: GoProcessHung
        expr: gmp_probe_ongoing_stall_seconds > 5
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.process }} hangs in {{ $labels.kind }}"
          description: >-
            Work has been waiting for {{ $value | humanizeDuration }}.
            `gmp-probe dump --pid {{ $labels.pid }}` on {{ $labels.instance }} shows what is stuck.

      # Go ends a program at 10,000 threads, unless debug.SetMaxThreads says otherwise.
      - alert: GoThreadsGrowing
        expr: gmp_probe_threads > 1000 and delta(gmp_probe_threads[10m]) > 200
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.process }} has {{ $value }} threads, and keeps creating more"
          description: >-
            `gmp-probe --pid {{ $labels.pid }}` on {{ $labels.instance }} names the call that blocks them.

      - alert: GmpProbeLosesEvents
        expr: rate(gmp_probe_lost_events_total[5m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "gmp-probe cannot keep up with {{ $labels.process }}, and may miss stalls"
          description: Raise the CPU limit of gmp-probe on {{ $labels.instance }}.
