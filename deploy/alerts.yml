# Prometheus alert rules for one inturn app. See docs/monitoring.md.
# Every process reports the same database's gauges, so those are taken by `max`, never summed.
groups:
  - name: inturn
    rules:
      - alert: InturnStoreDown
        expr: min by (store) (inturn_store_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A process cannot reach {{ $labels.store }}."

      - alert: InturnNoWorker
        expr: absent(inturn_worker_slots)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker is running, or none is scraped.

      - alert: InturnJobsWaiting
        expr: max(inturn_oldest_pending_age_seconds) > 300
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A job has been in line for over five minutes. `inturn status` names its key, and `inturn keys show` says why.

      - alert: InturnKeysPaused
        expr: max(inturn_paused_keys) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A key is paused, and its jobs wait until someone resumes it.

      - alert: InturnSchedulesStuck
        expr: max(inturn_stuck_schedules) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A schedule's tick cannot become a job. `inturn schedules list --status stuck` says why.

      - alert: InturnOldSnapshot
        expr: max(inturn_oldest_snapshot_age_seconds) > 1800
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A snapshot or transaction has kept Postgres from removing dead rows for over half an hour. /admin names its backend.

      - alert: InturnJobsFailing
        expr: sum by (mutation) (increase(inturn_jobs_ended_total{status="failed"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Jobs of {{ $labels.mutation }} have failed. /admin has their stacks."

      - alert: InturnOnEndWaiting
        expr: max(inturn_oldest_on_end_age_seconds) > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A job ended over five minutes ago, and its onEnd has not succeeded. inturn.on_end_calls has the failure.

      - alert: InturnLeasesLost
        expr: sum(increase(inturn_leases_lost_total[10m])) > 5
        labels: { severity: warning }
        annotations:
          summary: Workers keep losing leases. Look for a blocked event loop or an unsteady Redis.

      - alert: InturnRequestsFailing
        expr: sum by (code) (rate(inturn_problems_total{code=~"backlog_full|internal_error|overloaded|unavailable"}[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Clients keep being told {{ $labels.code }}."
