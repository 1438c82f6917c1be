# Example alert rules, for a Prometheus job named cruxd that scrapes /metrics.
groups:
  - name: cruxd
    rules:
      - alert: CruxdDown
        expr: up{job="cruxd"} == 0 or cruxd_healthy == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "cruxd is down, stalled or cannot write its database" }
      - alert: CruxdModelDown
        expr: cruxd_model_failing_seconds > 600
        labels: { severity: critical }
        annotations: { summary: "Every call to {{ $labels.model }} has failed for 10 minutes" }
      - alert: CruxdPricesDown
        expr: cruxd_markets_seen < cruxd_markets_followed / 2
        for: 30m
        labels: { severity: critical }
        annotations: { summary: "The price stream sees under half of its markets" }
      - alert: CruxdWindowsAtRisk
        expr: cruxd_windows_at_risk > 0
        for: 1h
        labels: { severity: critical }
        annotations: { summary: "{{ $value }} windows are heading for void ({{ $labels.reason }})" }
      - alert: CruxdNoNews
        expr: cruxd_news_lag_seconds > 6 * 3600
        labels: { severity: critical }
        annotations: { summary: "No new article for 6 hours; a day without any blocks closing runs" }
      - alert: CruxdDiskLow
        expr: cruxd_disk_free_bytes < 2 ^ 30 or predict_linear(cruxd_disk_free_bytes[2d], 7 * 86400) < 0
        for: 30m
        labels: { severity: critical }
        annotations: { summary: "The database's disk is nearly full, or will be within a week" }
      - alert: CruxdFeedDown
        expr: cruxd_feed_failures > 0
        for: 3h
        labels: { severity: warning }
        annotations: { summary: "The feed {{ $labels.feed }} has failed for 3 hours" }
      - alert: CruxdNeedsAttention
        expr: cruxd_alerts_firing{kind=~"budget_spent|gamma_down|not_opening"} > 0
        labels: { severity: warning }
        annotations: { summary: "Fewer windows are opening, or none ({{ $labels.kind }})" }
      - alert: CruxdWalLarge
        expr: cruxd_wal_bytes > 2 ^ 30
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "A long read is holding back checkpoints" }
      - alert: CruxdEventLoopSlow
        expr: histogram_quantile(0.99, rate(cruxd_event_loop_lag_seconds_bucket[15m])) > 0.25
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "cruxd is short of CPU, or its disk is slow" }
