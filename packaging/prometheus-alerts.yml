# Alerts on the metrics of `iocause monitor --listen`. The thresholds are a place to start.
groups:
  - name: iocause
    rules:
      - alert: IocauseNoisyNeighbour
        expr: avg_over_time(iocause_finding_time_ratio{cause="noisy-neighbour"}[1m]) > 0.25
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.culprit }} keeps {{ $labels.device }} busy, and {{ $labels.process }} waits'
          description: 'For the remedy, run on {{ $labels.instance }}: iocause top --store /var/lib/iocause'

      - alert: IocauseStorageHoldsProgramBack
        expr: avg_over_time(iocause_finding_time_ratio{cause=~"io-limit|slow-device|cache-thrash|journal-stall"}[1m]) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.cause }} takes {{ $value | humanizePercentage }} of the time of {{ $labels.process }}'
          description: 'For the remedy, run on {{ $labels.instance }}: iocause top --store /var/lib/iocause'

      - alert: IocauseStalls
        expr: sum without (reason) (increase(iocause_stalls_total{reason!="file-lock"}[5m])) >= 5
        labels:
          severity: warning
        annotations:
          summary: 'Processes in {{ $labels.cgroup }} stall on storage for half a second or more'
          description: 'On {{ $labels.instance }}, run iocause top --store /var/lib/iocause and press N for the latest stall.'

      - alert: IocauseSlowRequests
        expr: histogram_quantile(0.99, rate(iocause_device_latency_seconds_bucket[5m])) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'One {{ $labels.operation }} in a hundred takes over half a second on {{ $labels.device }}'

      - alert: IocauseHistoryNotSaved
        expr: iocause_store_queued_bytes > 65536 or increase(iocause_store_failed_writes_total[2m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The disk under the store on {{ $labels.instance }} is full or stalled'

      - alert: IocauseNotCollecting
        expr: rate(iocause_watched_seconds_total[5m]) < 0.5 or iocause_monitor_info{tracer="proc"}
        for: 10m
        labels:
          severity: info
        annotations:
          summary: 'iocause monitor on {{ $labels.instance }} has stopped collecting, or runs without BPF'
