# Alert rules for Prometheus. docs/reference/admin-api.md says how to load them.
groups:
  - name: resolver
    rules:
      - alert: ResolverDown
        expr: up{job="resolver"} == 0 or absent(up{job="resolver"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus cannot read a resolver's metrics. Check the process, and the token."

      - alert: ResolverFailingQueries
        expr: |
          sum without (outcome) (rate(resolver_queries_total{outcome="failed"}[5m])) > 0.1
          and
          sum without (outcome) (rate(resolver_queries_total{outcome="failed"}[5m]))
            / sum without (outcome) (rate(resolver_queries_total[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} fails over 5% of its queries."

      - alert: ResolverAllUpstreamsDown
        expr: max without (upstream) (resolver_upstream_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} reaches none of its upstreams."

      - alert: ResolverUpstreamDown
        expr: resolver_upstream_up == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.upstream }}."

      - alert: ResolverCertificateExpired
        expr: resolver_certificate_expiry_timestamp_seconds <= time()
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no valid certificate for {{ $labels.listener }}."

      - alert: ResolverCertificateExpiring
        expr: resolver_certificate_expiry_timestamp_seconds - time() > 0 < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.listener }} certificate of {{ $labels.instance }} expires within 14 days."

      - alert: ResolverZoneSignaturesExpiring
        expr: resolver_zone_signature_expiry_timestamp_seconds - time() < 2 * 86400
        labels: { severity: critical }
        annotations:
          summary: "The signatures of {{ $labels.zone }} on {{ $labels.instance }} have under 2 days left."

      - alert: ResolverReloadFailed
        expr: resolver_last_reload_successful == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} failed to reload, and serves by its old files. Its log says why."

      - alert: ResolverListDownloadFailing
        expr: resolver_list_download_failures > 0
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot download the list {{ $labels.list }}."

      - alert: ResolverListStale
        expr: resolver_list_age_seconds{source="url"} > 3 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The list {{ $labels.list }} of {{ $labels.instance }} is over 3 days old."

      - alert: ResolverWorkerRestarted
        expr: increase(resolver_worker_restarts_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} replaced a worker that died or was stuck."

      - alert: ResolverRedisDown
        expr: resolver_redis_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis."

      - alert: ResolverLogLinesDropped
        expr: increase(resolver_log_lines_dropped_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} drops log lines."
