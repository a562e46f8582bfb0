# Cases for `promtool test rules`.
rule_files: [../../../../packaging/prometheus-alerts.yml]
evaluation_interval: 30s
tests:
  - interval: 30s
    input_series:
      - series: iocause_finding_time_ratio{instance="a", cause="noisy-neighbour", process="postgres", culprit="restic", device="sda"}
        values: 0.8x20
      # A short burst, and a program that is only a little slower.
      - series: iocause_finding_time_ratio{instance="b", cause="noisy-neighbour"}
        values: _x16 0.9 0.9 stale
      - series: iocause_finding_time_ratio{instance="c", cause="noisy-neighbour"}
        values: 0.15x20
      - series: iocause_stalls_total{instance="a", cgroup="/db", reason="journal"}
        values: 0+1x20
      - series: iocause_stalls_total{instance="a", cgroup="/cron", reason="file-lock"}
        values: 0+1x20
    promql_expr_test:
      - expr: count by (alertname, instance, cgroup) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="IocauseNoisyNeighbour", instance="a"}', value: 1}
          - {labels: '{alertname="IocauseStalls", instance="a", cgroup="/db"}', value: 1}
    alert_rule_test:
      - alertname: IocauseNoisyNeighbour
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cause: noisy-neighbour, process: postgres, culprit: restic, device: sda}
            exp_annotations:
              summary: restic keeps sda busy, and postgres waits
              description: 'For the remedy, run on a: iocause top --store /var/lib/iocause'
