# Every gateway reports the same values for the stores, workers and queues, so the rules aggregate those with max().
groups:
  - name: envhost
    rules:
      - alert: EnvhostGatewayDown
        expr: up{job="envhost"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The gateway {{ $labels.instance }} cannot be scraped.
          remedy: Read the gateway's log. In keys mode, check that the scraper's key has not been revoked.

      - alert: EnvhostStoreDown
        expr: min by (store) (envhost_store_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A gateway gets no answer from the store {{ $labels.store }}.
          remedy: Restart the store. Steps need redis. Without the database or the queues, archiving and jobs wait.

      - alert: EnvhostEnvironmentDown
        expr: min by (env) (envhost_env_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A gateway cannot reach any replica of {{ $labels.env }}.
          remedy: Read the environment's log. Its episodes are kept, and continue when a replica is back.

      - alert: EnvhostNoWorker
        expr: max(envhost_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running.
          remedy: Start a worker. Until then, nothing is archived or graded, and Redis's memory use grows.

      - alert: EnvhostRedisNearlyFull
        expr: max(envhost_redis_memory_bytes / (envhost_redis_memory_limit_bytes > 0)) > 0.8
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis has used {{ $value | humanizePercentage }} of its memory.
          remedy: Close sessions or raise maxmemory. New steps fail when Redis is full.

      - alert: EnvhostReplayMismatch
        expr: max by (env) (envhost_replay_mismatches_last_day) > 0
        labels: {severity: critical}
        annotations:
          summary: Episodes of {{ $labels.env }} had different outcomes when replayed in the last day.
          remedy: One session may have changed another's rewards. The dashboard's overview links to the episodes.

      - alert: EnvhostEpisodesDamaged
        expr: max(envhost_damaged_episodes_last_day) > 0
        labels: {severity: warning}
        annotations:
          summary: Episodes were marked as lost in the last day, because a stored record was damaged.
          remedy: Check the stores' disks and memory, and run envhost doctor. The logs contain the episodes' ids.

      - alert: EnvhostStepsFailing
        expr: |
          sum(rate(envhost_errors_total{code=~"environment_failed|environment_timeout|unavailable"}[5m]))
            > 0.01 * sum(rate(envhost_steps_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 1 in 100 steps fail because of an environment or an outage.
          remedy: Read the gateways' logs, which contain the session and the reason of each failed step.

      - alert: EnvhostStepsSlow
        expr: histogram_quantile(0.99, sum by (env, le) (rate(envhost_step_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The slowest 1 in 100 steps of {{ $labels.env }} take over 2.5 s.
          remedy: Add replicas, or check the speed of Redis's disk.

      - alert: EnvhostArchiveBehind
        expr: max(envhost_archive_backlog_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The archive is {{ $value | humanizeDuration }} behind.
          remedy: Read the workers' logs, or start another worker.

      - alert: EnvhostQueueUnserved
        expr: max by (queue) (envhost_jobs{state="queued"}) > 0 and max by (queue) (envhost_runners) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Jobs wait in the queue {{ $labels.queue }}, and no worker serves it.
          remedy: Start a worker that serves this queue. For training, the worker needs the train extra.

      - alert: EnvhostGradesWaiting
        expr: max(envhost_job_wait_seconds{queue="grades"}) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A grading job has waited for {{ $value | humanizeDuration }}.
          remedy: Raise ENVHOST_GRADE_RUNNERS, or start another worker.

      - alert: EnvhostJobsFailed
        expr: max by (queue) (envhost_jobs_failed_last_hour) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Jobs of the queue {{ $labels.queue }} have failed in the last hour.
          remedy: Open the dashboard's Jobs and Runs pages, where you can read the reasons and retry the jobs.
