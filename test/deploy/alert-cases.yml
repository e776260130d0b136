# For `promtool test rules`. Each case asserts the whole set of alerts that fire.
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy system, with the blips that are no reason to wake anyone
    interval: 1m
    input_series:
      - { series: 'inturn_worker_slots{instance="w"}', values: 16x4 stale 16x15 }
      - { series: 'inturn_store_up{instance="w",store="redis"}', values: 1x4 0 1x15 }
      - { series: 'inturn_oldest_pending_age_seconds{instance="a"}', values: 200x20 }
      - { series: 'inturn_oldest_pending_age_seconds{instance="w"}', values: 200x20 }
      - { series: inturn_paused_keys, values: 0 1x4 0x15 }
      - { series: inturn_stuck_schedules, values: 0 1x4 0x15 }
      - { series: inturn_oldest_on_end_age_seconds, values: 0+60x4 0x15 }
      - { series: 'inturn_oldest_snapshot_age_seconds{instance="a"}', values: 0+60x20 }
      - { series: 'inturn_oldest_snapshot_age_seconds{instance="w"}', values: 0+60x20 }
      - { series: inturn_delayed_jobs, values: 1000x20 }
      - { series: 'inturn_jobs_ended_total{mutation="pay",status="rejected"}', values: 0+50x20 }
      - { series: 'inturn_jobs_ended_total{mutation="pay",status="failed"}', values: 7x20 }
      - { series: inturn_leases_lost_total, values: 0x3 2x17 }
      - { series: 'inturn_problems_total{code="invalid_input"}', values: 0+50x20 }
      - { series: 'inturn_problems_total{code="unavailable"}', values: 0x3 40x17 }
    promql_expr_test:
      - {
          expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])',
          eval_time: 20m,
          exp_samples: [],
        }

  - name: everything is wrong, as one of two processes sees it
    interval: 1m
    input_series:
      - { series: 'inturn_store_up{instance="a",store="redis"}', values: 0x10 }
      - { series: 'inturn_store_up{instance="b",store="redis"}', values: 1x10 }
      - { series: 'inturn_store_up{instance="a",store="postgres"}', values: 1x10 }
      - { series: inturn_oldest_pending_age_seconds, values: 0+60x10 }
      - { series: inturn_paused_keys, values: 1x10 }
      - { series: inturn_stuck_schedules, values: 1x10 }
      - { series: inturn_oldest_on_end_age_seconds, values: 0+60x10 }
      - { series: 'inturn_oldest_snapshot_age_seconds{instance="a"}', values: 1500+60x10 }
      - { series: 'inturn_oldest_snapshot_age_seconds{instance="b"}', values: 0+60x10 }
      - { series: 'inturn_jobs_ended_total{mutation="pay",status="failed"}', values: 0x8 1 1 }
      - { series: 'inturn_jobs_ended_total{mutation="like",status="failed"}', values: 0x10 }
      - { series: inturn_leases_lost_total, values: 0+1x10 }
      - { series: 'inturn_problems_total{code="backlog_full"}', values: 0+5x10 }
    promql_expr_test:
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="InturnStoreDown",store="redis"}', value: 1 }
          - { labels: '{alertname="InturnNoWorker"}', value: 1 }
          - { labels: '{alertname="InturnJobsWaiting"}', value: 1 }
          - { labels: '{alertname="InturnKeysPaused"}', value: 1 }
          - { labels: '{alertname="InturnSchedulesStuck"}', value: 1 }
          - { labels: '{alertname="InturnOldSnapshot"}', value: 1 }
          - { labels: '{alertname="InturnJobsFailing",mutation="pay"}', value: 1 }
          - { labels: '{alertname="InturnOnEndWaiting"}', value: 1 }
          - { labels: '{alertname="InturnLeasesLost"}', value: 1 }
          - { labels: '{alertname="InturnRequestsFailing",code="backlog_full"}', value: 1 }
