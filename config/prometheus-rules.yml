# Alert rules for Prometheus. They assume a scrape job named ingestd.
groups:
  - name: ingestd
    rules:
      - alert: IngestdDown
        expr: up{job="ingestd"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "ingestd on {{ $labels.instance }} does not answer"
      - alert: IngestdDeliveryMissing
        expr: ingestd_missing_deliveries > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job_name }} misses a delivery; `ingestd status` says whose"
      - alert: IngestdJobFailing
        expr: ingestd_job_failing == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job_name }} is failing; `ingestd status` has the cause and remedy"
      # Allow for the longest gap in any job's schedule, such as a weekend. A job that has never succeeded has 0.
      - alert: IngestdJobStale
        expr: time() - (ingestd_last_success_timestamp_seconds > 0) > 4 * 86400
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job_name }} has had no good poll for {{ $value | humanizeDuration }}"
      - alert: IngestdFilesHeld
        expr: ingestd_files{state="held"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job_name }} has held files; `ingestd files` says why"
      - alert: IngestdRowsRejected
        expr: >
          increase(ingestd_rows_total{outcome="rejected"}[1h])
          > ignoring (outcome) 0.01 * increase(ingestd_rows_total{outcome="loaded"}[1h])
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job_name }} rejects more than 1% of its rows"
      - alert: IngestdDrift
        expr: increase(ingestd_drift_total[1h]) > 0
        labels: { severity: info }
        annotations:
          summary: "The columns of {{ $labels.job_name }} have changed"
      - alert: IngestdConfigBroken
        expr: ingestd_config_problems > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "An edit on {{ $labels.instance }} was not taken in; `ingestd check` says why"
      - alert: IngestdWebhookDown
        expr: ingestd_alerts_queued > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "ingestd on {{ $labels.instance }} cannot send its own alerts"
