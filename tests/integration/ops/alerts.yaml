rule_files: [../../../deploy/k8s/alerts/rules.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy system raises nothing
    interval: 1m
    input_series:
      - {series: 'superagent_queue_age_seconds{queue="eval"}', values: 3x30}
      - {series: 'superagent_source_age_seconds{place="github:acme/shop"}', values: 40x30}
      - {series: 'superagent_model_calls_total{outcome="ok"}', values: 0+5x30}
      - {series: 'superagent_model_calls_total{outcome="unavailable"}', values: 0+1x30}
      - {series: superagent_spend_share, values: 0.2x30}
      - {series: superagent_parked, values: 0x30}
      - {series: superagent_paused, values: 0x30}
      - {series: 'superagent_service_running{service="watchdog"}', values: 1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 25m, exp_samples: []}
  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'superagent_queue_age_seconds{queue="eval"}', values: 0+60x30}
      - {series: 'superagent_source_age_seconds{place="github:acme/shop"}', values: 0+60x30}
      - {series: 'superagent_model_calls_total{outcome="ok"}', values: 9x30}
      - {series: 'superagent_model_calls_total{outcome="balance"}', values: 0+1x30}
      - {series: superagent_spend_share, values: 0.9x30}
      - {series: superagent_parked, values: 1x30}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 25m
        exp_samples: [{labels: "{}", value: 7}]
  - name: a backup that failed last night or never succeeded raises an alert, in our namespaces only
    interval: 1m
    input_series:
      - {series: 'superagent_service_running{namespace="good"}', values: 1x130}
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="good", cronjob="backup"}', values: 200x130}
      - {series: 'kube_cronjob_status_last_successful_time{namespace="good", cronjob="backup"}', values: 210x130}
      - {series: 'superagent_service_running{namespace="failed"}', values: 1x130}
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="failed", cronjob="backup"}', values: 200x130}
      - {series: 'kube_cronjob_status_last_successful_time{namespace="failed", cronjob="backup"}', values: 110x130}
      - {series: 'superagent_service_running{namespace="never"}', values: 1x130}
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="never", cronjob="backup"}', values: 200x130}
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="other", cronjob="backup"}', values: 200x130}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="SuperagentBackupFailed", alertstate="firing"})
        eval_time: 125m
        exp_samples: [{labels: '{namespace="failed"}', value: 1}, {labels: '{namespace="never"}', value: 1}]
