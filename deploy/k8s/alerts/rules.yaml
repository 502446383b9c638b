# Prometheus alerting rules, for metrics that are scraped, or that arrive by OTLP under their usual names.
groups:
  - name: superagent
    rules:
      - alert: SuperagentQueueIsOld
        expr: max by (queue) (superagent_queue_age_seconds) > 900 unless on () max(superagent_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Something has waited in the {{ $labels.queue }} queue for over 15 minutes."
          action: "Open the panel, which names the cause. For the ticket queue, add Workers, slots or quota."

      - alert: SuperagentMessageIsParked
        expr: max(superagent_parked) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The Router fails on a message, so its Thread and that Thread's Tickets are on hold."
          action: "The Router's log has the traceback. Mend the team's wording or upgrade; nothing is lost meanwhile."

      - alert: SuperagentSourceIsStale
        expr: min by (place) (superagent_source_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.place }} has not been read for over 15 minutes."
          action: "Run `superagent doctor`: usually a token has expired or lost access. Nothing is lost meanwhile."

      - alert: SuperagentModelIsDown
        expr: >-
          sum(increase(superagent_model_calls_total{outcome!="ok"}[10m])) > 0
          unless sum(increase(superagent_model_calls_total{outcome="ok"}[10m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Every model call of the last 10 minutes has failed."
          action: "Check the key, the balance and the provider's status with `superagent doctor`. Requests wait."

      - alert: SuperagentSpendIsHigh
        expr: max(superagent_spend_share) > 0.8
        labels: {severity: warning}
        annotations:
          summary: "Over 80% of today's spending cap is used."
          action: "Look for a runaway Ticket in the panel and stop it, or raise policy.daily."

      - alert: SuperagentWatchdogIsAbsent
        expr: absent(superagent_service_running{service="watchdog"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No Watchdog is running, so a lost Worker's Ticket is not restarted."
          action: "Look at the watchdog Deployment's events and logs, and at the collector if all metrics are gone."

      - alert: SuperagentRouterIsAbsent
        expr: absent(superagent_paused)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No Router leads, so nothing is decided or delivered."
          action: "Check that the Routers reach Postgres and NATS. Sources catch up once one leads."

      # This needs kube-state-metrics. The last line leaves out other namespaces' jobs of the same name.
      - alert: SuperagentBackupFailed
        expr: >-
          (kube_cronjob_status_last_schedule_time{cronjob="backup"}
          unless kube_cronjob_status_last_successful_time >= kube_cronjob_status_last_schedule_time)
          and on (namespace) superagent_service_running
        for: 2h
        labels: {severity: critical}
        annotations:
          summary: "The last scheduled backup has not succeeded after two hours."
          action: "Read the backup Job's log: usually its volume is full. Then start the CronJob by hand."
