# Run with `promtool test rules`.
rule_files: [prometheus-alerts.yml]
evaluation_interval: 1m
tests:
  - name: an instance is down, and another only restarts
    interval: 1m
    input_series:
      - { series: 'up{job="resolver",instance="a"}', values: 1 0x9 }
      - { series: 'up{job="resolver",instance="b"}', values: 1 1 1 0 1x6 }
    alert_rule_test:
      - { alertname: ResolverDown, eval_time: 2m, exp_alerts: [] }
      - alertname: ResolverDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: resolver, instance: a }
            exp_annotations:
              { summary: "Prometheus cannot read a resolver's metrics. Check the process, and the token." }

  - name: the job has no target
    interval: 1m
    input_series:
      - { series: 'up{job="other",instance="a"}', values: 0x9 }
    alert_rule_test:
      - alertname: ResolverDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: resolver }
            exp_annotations:
              { summary: "Prometheus cannot read a resolver's metrics. Check the process, and the token." }

  - name: failures count by their share, unless there are very few
    interval: 1m
    input_series:
      - { series: 'resolver_queries_total{instance="a",outcome="failed"}', values: 0+60x20 }
      - { series: 'resolver_queries_total{instance="a",outcome="cached"}', values: 0+600x20 }
      - { series: 'resolver_queries_total{instance="busy",outcome="failed"}', values: 0+60x20 }
      - { series: 'resolver_queries_total{instance="busy",outcome="cached"}', values: 0+6000x20 }
      - { series: 'resolver_queries_total{instance="idle",outcome="failed"}', values: 0+1x20 }
      - { series: 'resolver_queries_total{instance="idle",outcome="cached"}', values: 0+1x20 }
    alert_rule_test:
      - { alertname: ResolverFailingQueries, eval_time: 9m, exp_alerts: [] }
      - alertname: ResolverFailingQueries
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "a fails over 5% of its queries." }

  - name: one upstream is down, and for a while both are
    interval: 1m
    input_series:
      - { series: 'resolver_upstream_up{instance="a",upstream="one"}', values: 0x40 }
      - { series: 'resolver_upstream_up{instance="a",upstream="two"}', values: 1x9 0x4 1x25 }
    alert_rule_test:
      - { alertname: ResolverAllUpstreamsDown, eval_time: 9m, exp_alerts: [] }
      - alertname: ResolverAllUpstreamsDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "a reaches none of its upstreams." }
      - { alertname: ResolverUpstreamDown, eval_time: 29m, exp_alerts: [] }
      - alertname: ResolverUpstreamDown
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, upstream: one }
            exp_annotations: { summary: "a cannot reach one." }

  - name: a certificate expires after ten minutes, and another has 15 days
    interval: 1m
    input_series:
      - { series: 'resolver_certificate_expiry_timestamp_seconds{instance="a",listener="local_dot"}', values: 600x20 }
      - {
          series: 'resolver_certificate_expiry_timestamp_seconds{instance="a",listener="local_doh"}',
          values: 1296000x20,
        }
    alert_rule_test:
      - { alertname: ResolverCertificateExpired, eval_time: 5m, exp_alerts: [] }
      - alertname: ResolverCertificateExpiring
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, listener: local_dot }
            exp_annotations: { summary: "The local_dot certificate of a expires within 14 days." }
      - { alertname: ResolverCertificateExpiring, eval_time: 11m, exp_alerts: [] }
      - alertname: ResolverCertificateExpired
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, listener: local_dot }
            exp_annotations: { summary: "a has no valid certificate for local_dot." }

  - name: a zone's signatures have two days and ten minutes left
    interval: 1m
    input_series:
      - { series: 'resolver_zone_signature_expiry_timestamp_seconds{instance="a",zone="z.test"}', values: 173400x20 }
    alert_rule_test:
      - { alertname: ResolverZoneSignaturesExpiring, eval_time: 5m, exp_alerts: [] }
      - alertname: ResolverZoneSignaturesExpiring
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, zone: z.test }
            exp_annotations: { summary: "The signatures of z.test on a have under 2 days left." }

  - name: a failed reload is mended on one instance
    interval: 1m
    input_series:
      - { series: 'resolver_last_reload_successful{instance="a"}', values: 1 0x20 }
      - { series: 'resolver_last_reload_successful{instance="b"}', values: 1 0x4 1x15 }
    alert_rule_test:
      - { alertname: ResolverReloadFailed, eval_time: 5m, exp_alerts: [] }
      - alertname: ResolverReloadFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a failed to reload, and serves by its old files. Its log says why." }

  - name: downloads keep failing
    interval: 1m
    input_series:
      - { series: 'resolver_list_download_failures{instance="a",list="ads"}', values: 1+1x370 }
      - { series: 'resolver_list_download_failures{instance="a",list="malware"}', values: 1x99 0x270 }
    alert_rule_test:
      - { alertname: ResolverListDownloadFailing, eval_time: 5h, exp_alerts: [] }
      - alertname: ResolverListDownloadFailing
        eval_time: 361m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, list: ads }
            exp_annotations: { summary: "a cannot download the list ads." }

  - name: a downloaded list grows old, and a local file may
    interval: 1m
    input_series:
      - { series: 'resolver_list_age_seconds{instance="a",list="ads",source="url"}', values: 259000+60x9 }
      - { series: 'resolver_list_age_seconds{instance="a",list="own",source="files"}', values: 9000000+60x9 }
    alert_rule_test:
      - { alertname: ResolverListStale, eval_time: 1m, exp_alerts: [] }
      - alertname: ResolverListStale
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, list: ads, source: url }
            exp_annotations: { summary: "The list ads of a is over 3 days old." }

  - name: a worker is replaced and lines are dropped, once
    interval: 1m
    input_series:
      - { series: 'resolver_worker_restarts_total{instance="a"}', values: 0x4 1x25 }
      - { series: 'resolver_log_lines_dropped_total{instance="a"}', values: 0x4 7x25 }
    alert_rule_test:
      - alertname: ResolverWorkerRestarted
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a replaced a worker that died or was stuck." }
      - { alertname: ResolverWorkerRestarted, eval_time: 25m, exp_alerts: [] }
      - alertname: ResolverLogLinesDropped
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a drops log lines." }
      - { alertname: ResolverLogLinesDropped, eval_time: 25m, exp_alerts: [] }

  - name: Redis is lost
    interval: 1m
    input_series:
      - { series: 'resolver_redis_up{instance="a"}', values: 1 0x20 }
      - { series: 'resolver_redis_up{instance="b"}', values: 1x20 }
    alert_rule_test:
      - { alertname: ResolverRedisDown, eval_time: 5m, exp_alerts: [] }
      - alertname: ResolverRedisDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a cannot use Redis." }
