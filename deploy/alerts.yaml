# Prometheus alert rules. docs/operations.md says what to do about each.
groups:
  - name: podbell
    rules:
      - alert: PodbellWatchLost
        expr: podbell_watch_healthy == 0
        for: 5m # longer than a restart of the API server
        labels: {severity: warning}
        annotations:
          summary: podbell on {{ or $labels.node $labels.instance }} cannot watch pods, so its listeners hear nothing new.

      - alert: PodbellListenerFailing
        expr: podbell_listener_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The listener {{ $labels.listener }} on {{ or $labels.node $labels.instance }} keeps failing.

      - alert: PodbellResyncCapped
        # The gauge describes the start and never falls, so the alert ends after an hour.
        expr: podbell_resync_capped == 1 unless podbell_resync_capped offset 1h == 1
        labels: {severity: warning}
        annotations:
          summary: podbell on {{ or $labels.node $labels.instance }} gave up waiting for its startup resync.
