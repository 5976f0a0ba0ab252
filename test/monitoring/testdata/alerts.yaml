# For `promtool test rules`; TestAlerts puts rules.yaml beside it. A sample is a minute.
# Each case looks at all alerts, so it also shows that no other one fires.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster, with a rollout and a Redis failover
    interval: 1m
    input_series:
      - {series: 'up{namespace="prod", imcluster="chat", pod="g", job="holdfast-gateway"}', values: 0 0 1x28}
      - {series: 'holdfast_gateway_role{namespace="prod", imcluster="chat", pod="g", role="serving"}', values: 1x30}
      - {series: 'holdfast_gateway_role{namespace="prod", imcluster="chat", pod="old", role="draining"}', values: 0x5 1 1 1 stale}
      - {series: 'holdfast_gateway_connections{namespace="prod", imcluster="chat", pod="old"}', values: 800x5 800 300 0 stale}
      - {series: 'holdfast_gateway_connections{namespace="prod", imcluster="chat", pod="g"}', values: 800x30}
      - {series: 'holdfast_gateway_max_connections{namespace="prod", imcluster="chat", pod="g"}', values: 1000x30}
      - {series: 'holdfast_gateway_stateservers{namespace="prod", imcluster="chat", pod="g"}', values: 0 2x29}
      - {series: 'holdfast_gateway_closes_total{namespace="prod", imcluster="chat", pod="g", reason="draining"}', values: 0+100x30}
      - {series: 'holdfast_gateway_link_errors_total{namespace="prod", imcluster="chat", pod="g"}', values: 0x5 2 4x23}
      - {series: 'holdfast_gateway_unavailable_total{namespace="prod", imcluster="chat", pod="g"}', values: 0x10 50x19}
      - {series: 'holdfast_stateserver_redis_errors_total{namespace="prod", imcluster="chat", pod="g", reason="unavailable"}', values: 0x10 500x19}
      - {series: 'holdfast_stateserver_continuity_lost_total{namespace="prod", imcluster="chat", pod="g", reason="trimmed"}', values: 0+50x30}
      - {series: 'holdfast_stateserver_continuity_lost_total{namespace="prod", imcluster="chat", pod="g", reason="new_epoch"}', values: 0+1x30}
      - {series: 'holdfast_stateserver_hook_calls_total{namespace="prod", imcluster="chat", pod="g", hook="offline", outcome="failed"}', values: 0+1x30}
      - {series: 'holdfast_stateserver_hook_calls_total{namespace="prod", imcluster="chat", pod="g", hook="offline", outcome="answered"}', values: 0+99x30}
      - {series: 'holdfast_gateway_command_duration_seconds_bucket{namespace="prod", imcluster="chat", pod="g", le="1"}', values: 0+100x30}
      - {series: 'holdfast_gateway_command_duration_seconds_bucket{namespace="prod", imcluster="chat", pod="g", le="2.5"}', values: 0+100x30}
      - {series: 'holdfast_gateway_command_duration_seconds_bucket{namespace="prod", imcluster="chat", pod="g", le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - {expr: &fired 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m, exp_samples: []}

  - name: every gateway stands by
    interval: 1m
    input_series:
      - {series: 'up{namespace="prod", imcluster="chat", pod="g", job="holdfast-gateway"}', values: 1x30}
      - {series: 'holdfast_gateway_role{namespace="prod", imcluster="chat", pod="g", role="serving"}', values: 0x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 4m, exp_samples: []}
      - {expr: *fired, eval_time: 5m, exp_samples: [{labels: '{alertname="HoldfastNoGatewayServing"}', value: 1}]}

  - name: every send fails, among many heartbeats
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_command_errors_total{namespace="prod", imcluster="chat", pod="s", code="Internal"}', values: 0x10 8+8x19}
      - {series: 'holdfast_stateserver_command_errors_total{namespace="prod", imcluster="chat", pod="s", code="PermissionDenied"}', values: 0+8x30}
      - {series: 'holdfast_stateserver_command_duration_seconds_count{namespace="prod", imcluster="chat", pod="s", type="message"}', values: 0+16x30}
      - {series: 'holdfast_stateserver_command_duration_seconds_count{namespace="prod", imcluster="chat", pod="s", type="heartbeat"}', values: 0+9000x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 13m, exp_samples: []}
      - {expr: *fired, eval_time: 14m, exp_samples: [{labels: '{alertname="HoldfastCommandsFailing"}', value: 1}]}

  - name: a script raises an error
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_redis_errors_total{namespace="prod", imcluster="chat", pod="s", reason="script"}', values: 0x10 1x19}
    promql_expr_test:
      - {expr: *fired, eval_time: 10m, exp_samples: []}
      - {expr: *fired, eval_time: 11m, exp_samples: [{labels: '{alertname="HoldfastScriptsFailing"}', value: 1}]}

  - name: a snapshot is about to leave history
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_snapshot_warnings_total{namespace="prod", imcluster="chat", pod="s", state="expiring"}', values: 0x10 1x19}
    promql_expr_test:
      - {expr: *fired, eval_time: 10m, exp_samples: []}
      - {expr: *fired, eval_time: 11m, exp_samples: [{labels: '{alertname="HoldfastSnapshotExpiring"}', value: 1}]}

  - name: there are StateServers but no gateway pods
    interval: 1m
    input_series:
      - {series: 'up{namespace="prod", imcluster="chat", pod="s", job="holdfast-stateserver"}', values: 1x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 4m, exp_samples: []}
      - {expr: *fired, eval_time: 5m, exp_samples: [{labels: '{alertname="HoldfastNoGatewayServing"}', value: 1}]}

  - name: a gateway is cut off
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_stateservers{namespace="prod", imcluster="chat", pod="g"}', values: 2 0x29}
    promql_expr_test:
      - {expr: *fired, eval_time: 2m, exp_samples: []}
      - {expr: *fired, eval_time: 3m, exp_samples: [{labels: '{alertname="HoldfastNoStateServer"}', value: 1}]}

  - name: Redis stays away
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_redis_errors_total{namespace="prod", imcluster="chat", pod="g", reason="unavailable"}', values: 0+10x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 5m, exp_samples: []}
      - {expr: *fired, eval_time: 6m, exp_samples: [{labels: '{alertname="HoldfastRedisUnavailable"}', value: 1}]}

  - name: Redis is back after two minutes
    interval: 30s
    input_series:
      - {series: 'holdfast_stateserver_redis_errors_total{namespace="prod", imcluster="chat", pod="g", reason="unavailable"}', values: 0+10x4 40x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 4m, exp_samples: []}
      - {expr: *fired, eval_time: 6m, exp_samples: []}

  - name: Redis refuses one message
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_redis_errors_total{namespace="prod", imcluster="chat", pod="g", reason="full"}', values: 0 0 1x28}
    promql_expr_test:
      - {expr: *fired, eval_time: 1m, exp_samples: []}
      - {expr: *fired, eval_time: 2m, exp_samples: [{labels: '{alertname="HoldfastRedisFull"}', value: 1}]}

  - name: a replica stays away
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_redis_errors_total{namespace="prod", imcluster="chat", pod="g", reason="unconfirmed"}', values: 0+10x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 5m, exp_samples: []}
      - {expr: *fired, eval_time: 6m, exp_samples: [{labels: '{alertname="HoldfastWritesUnconfirmed"}', value: 1}]}

  - name: Redis went back in time
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_continuity_lost_total{namespace="prod", imcluster="chat", pod="g", reason="diverged"}', values: 0 0 1x28}
    promql_expr_test:
      - {expr: *fired, eval_time: 1m, exp_samples: []}
      - {expr: *fired, eval_time: 2m, exp_samples: [{labels: '{alertname="HoldfastHistoryLost"}', value: 1}]}

  - name: Redis was emptied
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_continuity_lost_total{namespace="prod", imcluster="chat", pod="g", reason="new_epoch"}', values: 0 0 5000x28}
    promql_expr_test:
      - {expr: *fired, eval_time: 1m, exp_samples: []}
      - {expr: *fired, eval_time: 2m, exp_samples: [{labels: '{alertname="HoldfastHistoryLost"}', value: 1}]}

  - name: commands keep timing out
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_unavailable_total{namespace="prod", imcluster="chat", pod="g"}', values: 0+10x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 5m, exp_samples: []}
      - {expr: *fired, eval_time: 6m, exp_samples: [{labels: '{alertname="HoldfastCommandsUnavailable"}', value: 1}]}

  - name: one command in twenty is slow
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_command_duration_seconds_bucket{namespace="prod", imcluster="chat", pod="g", le="1"}', values: 0+95x30}
      - {series: 'holdfast_gateway_command_duration_seconds_bucket{namespace="prod", imcluster="chat", pod="g", le="2.5"}', values: 0+100x30}
      - {series: 'holdfast_gateway_command_duration_seconds_bucket{namespace="prod", imcluster="chat", pod="g", le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 10m, exp_samples: []}
      - {expr: *fired, eval_time: 11m, exp_samples: [{labels: '{alertname="HoldfastSlowCommands"}', value: 1}]}

  - name: one push in twenty is slow
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_delivery_lag_seconds_bucket{namespace="prod", imcluster="chat", pod="g", le="1"}', values: 0+95x30}
      - {series: 'holdfast_gateway_delivery_lag_seconds_bucket{namespace="prod", imcluster="chat", pod="g", le="2.5"}', values: 0+100x30}
      - {series: 'holdfast_gateway_delivery_lag_seconds_bucket{namespace="prod", imcluster="chat", pod="g", le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 10m, exp_samples: []}
      - {expr: *fired, eval_time: 11m, exp_samples: [{labels: '{alertname="HoldfastSlowDelivery"}', value: 1}]}

  - name: a hook has never answered
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_hook_calls_total{namespace="prod", imcluster="chat", pod="g", hook="offline", outcome="failed"}', values: 0+10x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 5m, exp_samples: []}
      - {expr: *fired, eval_time: 6m, exp_samples: [{labels: '{alertname="HoldfastHookFailing"}', value: 1}]}

  - name: a gateway fills up
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_connections{namespace="prod", imcluster="chat", pod="g"}', values: 950x30}
      - {series: 'holdfast_gateway_max_connections{namespace="prod", imcluster="chat", pod="g"}', values: 1000x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 9m, exp_samples: []}
      - {expr: *fired, eval_time: 10m, exp_samples: [{labels: '{alertname="HoldfastGatewayNearlyFull"}', value: 1}]}

  - name: a cap closes clients
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_closes_total{namespace="prod", imcluster="chat", pod="g", reason="overloaded"}', values: 0+10x30}
      - {series: 'holdfast_gateway_accept_errors_total{namespace="prod", imcluster="chat", pod="g"}', values: 0x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 5m, exp_samples: []}
      - {expr: *fired, eval_time: 6m, exp_samples: [{labels: '{alertname="HoldfastClientsTurnedAway"}', value: 1}]}

  - name: descriptors run out
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_closes_total{namespace="prod", imcluster="chat", pod="g", reason="overloaded"}', values: 0x30}
      - {series: 'holdfast_gateway_accept_errors_total{namespace="prod", imcluster="chat", pod="g"}', values: 0+10x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 5m, exp_samples: []}
      - {expr: *fired, eval_time: 6m, exp_samples: [{labels: '{alertname="HoldfastClientsTurnedAway"}', value: 1}]}

  - name: a link breaks every minute
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_link_errors_total{namespace="prod", imcluster="chat", pod="g"}', values: 0+1x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 15m, exp_samples: []}
      - {expr: *fired, eval_time: 16m, exp_samples: [{labels: '{alertname="HoldfastLinksBreaking"}', value: 1}]}

  - name: one handover fails
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_handover_errors_total{namespace="prod", imcluster="chat", pod="g"}', values: 0 0 1x28}
    promql_expr_test:
      - {expr: *fired, eval_time: 1m, exp_samples: []}
      - {expr: *fired, eval_time: 2m, exp_samples: [{labels: '{alertname="HoldfastHandoverFailed"}', value: 1}]}

  - name: a drain does not end
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_connections{namespace="prod", imcluster="chat", pod="g"}', values: 10x30}
      - {series: 'holdfast_gateway_role{namespace="prod", imcluster="chat", pod="g", role="draining"}', values: 1x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 14m, exp_samples: []}
      - {expr: *fired, eval_time: 15m, exp_samples: [{labels: '{alertname="HoldfastDrainStuck"}', value: 1}]}

  - name: one of two gateways is down
    interval: 1m
    input_series:
      - {series: 'up{namespace="prod", imcluster="chat", pod="g", job="holdfast-gateway"}', values: 1x30}
      - {series: 'holdfast_gateway_role{namespace="prod", imcluster="chat", pod="g", role="serving"}', values: 1x30}
      - {series: 'up{namespace="prod", imcluster="chat", pod="down", job="holdfast-gateway"}', values: 0x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 4m, exp_samples: []}
      - {expr: *fired, eval_time: 5m, exp_samples: [{labels: '{alertname="HoldfastPodDown"}', value: 1}]}

  - name: PostgreSQL fails over, and what Redis lost in its own failover is put back
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_archive_up{namespace="prod", imcluster="chat", pod="s"}', values: 1x4 0 0 1x23}
      - {series: 'holdfast_stateserver_archive_lag_seconds{namespace="prod", imcluster="chat", pod="s"}', values: 0x4 30 90 45 0x22}
      - {series: 'holdfast_stateserver_archive_rewinds_total{namespace="prod", imcluster="chat", pod="s", outcome="put_back"}', values: 0x10 40x19}
    promql_expr_test:
      - {expr: *fired, eval_time: 30m, exp_samples: []}

  - name: one StateServer is cut off from PostgreSQL, which also explains its lag
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_archive_up{namespace="prod", imcluster="chat", pod="other"}', values: 1x30}
      - {series: 'holdfast_stateserver_archive_lag_seconds{namespace="prod", imcluster="chat", pod="other"}', values: 0x30}
      - {series: 'holdfast_stateserver_archive_up{namespace="prod", imcluster="chat", pod="s"}', values: 1 0x29}
      - {series: 'holdfast_stateserver_archive_lag_seconds{namespace="prod", imcluster="chat", pod="s"}', values: 0+60x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 3m, exp_samples: []}
      - {expr: *fired, eval_time: 4m, exp_samples: [{labels: '{alertname="HoldfastArchiveUnavailable"}', value: 1}]}
      - {expr: *fired, eval_time: 30m, exp_samples: [{labels: '{alertname="HoldfastArchiveUnavailable"}', value: 1}]}

  - name: PostgreSQL answers but does not keep up
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_archive_up{namespace="prod", imcluster="chat", pod="s"}', values: 1x30}
      - {series: 'holdfast_stateserver_archive_lag_seconds{namespace="prod", imcluster="chat", pod="s"}', values: 0+20x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 6m, exp_samples: []}
      - {expr: *fired, eval_time: 7m, exp_samples: [{labels: '{alertname="HoldfastArchiveBehind"}', value: 1}]}

  - name: a stream's backlog is full
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_archive_refused_total{namespace="prod", imcluster="chat", pod="s"}', values: 0 0 1x28}
    promql_expr_test:
      - {expr: *fired, eval_time: 1m, exp_samples: []}
      - {expr: *fired, eval_time: 2m, exp_samples: [{labels: '{alertname="HoldfastArchiveBacklogFull"}', value: 1}]}

  - name: entries are trimmed before they are archived
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_archive_missed_entries_total{namespace="prod", imcluster="chat", pod="s"}', values: 0 0 7x28}
    promql_expr_test:
      - {expr: *fired, eval_time: 1m, exp_samples: []}
      - {expr: *fired, eval_time: 2m, exp_samples: [{labels: '{alertname="HoldfastArchiveMissedEntries"}', value: 1}]}

  - name: a rewound Redis reuses archived seqs
    interval: 1m
    input_series:
      - {series: 'holdfast_stateserver_archive_rewinds_total{namespace="prod", imcluster="chat", pod="s", outcome="diverged"}', values: 0 0 1x28}
    promql_expr_test:
      - {expr: *fired, eval_time: 1m, exp_samples: []}
      - {expr: *fired, eval_time: 2m, exp_samples: [{labels: '{alertname="HoldfastArchiveDiverged"}', value: 1}]}

  - name: a certificate enters its last week
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_tls_certificate_expiry_timestamp_seconds{namespace="prod", imcluster="chat", pod="g"}', values: 605370x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 24m, exp_samples: []}
      - {expr: *fired, eval_time: 25m, exp_samples: [{labels: '{alertname="HoldfastCertificateExpiring"}', value: 1}]}

  - name: a certificate is half written for a moment, and later bad
    interval: 1m
    input_series:
      - {series: 'holdfast_gateway_tls_certificate_invalid{namespace="prod", imcluster="chat", pod="g"}', values: 0 1 0x7 1x20}
    promql_expr_test:
      - {expr: *fired, eval_time: 14m, exp_samples: []}
      - {expr: *fired, eval_time: 15m, exp_samples: [{labels: '{alertname="HoldfastCertificateInvalid"}', value: 1}]}
