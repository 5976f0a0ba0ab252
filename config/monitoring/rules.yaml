# Each alert has a section in docs/operations.md and a case in test/monitoring/testdata/alerts.yaml.
# A rate stays above 0 for its whole window after the last error. So an alert on a rate over 2m with `for: 5m` fires
# once errors have gone on for 3 minutes.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: holdfast
spec:
  groups:
    - name: holdfast
      rules:
        - alert: HoldfastNoGatewayServing
          expr: |-
            count by (namespace, imcluster) (up{job=~"holdfast-(gateway|stateserver)"})
            unless sum by (namespace, imcluster) (holdfast_gateway_role{role="serving"}) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No gateway of {{ $labels.namespace }}/{{ $labels.imcluster }} takes new clients.
            runbook: docs/operations.md#holdfastnogatewayserving

        - alert: HoldfastNoStateServer
          expr: holdfast_gateway_stateservers == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: Gateway {{ $labels.namespace }}/{{ $labels.pod }} reaches no StateServer.
            runbook: docs/operations.md#holdfastnostateserver

        - alert: HoldfastCommandsFailing
          expr: |-
            sum by (namespace, imcluster) (rate(holdfast_stateserver_command_errors_total{code=~"Unknown|Internal|DataLoss"}[2m]))
            / sum by (namespace, imcluster) (rate(holdfast_stateserver_command_duration_seconds_count{type!="heartbeat"}[2m])) > 0.01
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: StateServers of {{ $labels.namespace }}/{{ $labels.imcluster }} fail {{ $value | humanizePercentage }} of the commands.
            runbook: docs/operations.md#holdfastcommandsfailing

        - alert: HoldfastRedisUnavailable
          expr: sum by (namespace, imcluster) (rate(holdfast_stateserver_redis_errors_total{reason="unavailable"}[2m])) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Calls to the Redis of {{ $labels.namespace }}/{{ $labels.imcluster }} are failing.
            runbook: docs/operations.md#holdfastredisunavailable

        - alert: HoldfastRedisFull
          expr: sum by (namespace, imcluster) (increase(holdfast_stateserver_redis_errors_total{reason="full"}[5m])) > 0
          labels: {severity: critical}
          annotations:
            summary: The Redis of {{ $labels.namespace }}/{{ $labels.imcluster }} is full, and refuses messages.
            runbook: docs/operations.md#holdfastredisfull

        - alert: HoldfastWritesUnconfirmed
          expr: sum by (namespace, imcluster) (rate(holdfast_stateserver_redis_errors_total{reason="unconfirmed"}[2m])) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Too few Redis replicas confirm the writes of {{ $labels.namespace }}/{{ $labels.imcluster }}.
            runbook: docs/operations.md#holdfastwritesunconfirmed

        - alert: HoldfastScriptsFailing
          expr: sum by (namespace, imcluster) (increase(holdfast_stateserver_redis_errors_total{reason="script"}[5m])) > 0
          labels: {severity: critical}
          annotations:
            summary: Scripts raise errors in the Redis of {{ $labels.namespace }}/{{ $labels.imcluster }}.
            runbook: docs/operations.md#holdfastscriptsfailing

        - alert: HoldfastArchiveUnavailable
          expr: min by (namespace, imcluster) (holdfast_stateserver_archive_up) == 0
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: StateServers of {{ $labels.namespace }}/{{ $labels.imcluster }} cannot use their PostgreSQL.
            runbook: docs/operations.md#holdfastarchiveunavailable

        - alert: HoldfastArchiveBacklogFull
          expr: sum by (namespace, imcluster) (increase(holdfast_stateserver_archive_refused_total[5m])) > 0
          labels: {severity: critical}
          annotations:
            summary: A stream of {{ $labels.namespace }}/{{ $labels.imcluster }} has too much left to archive, and refuses messages.
            runbook: docs/operations.md#holdfastarchivebacklogfull

        - alert: HoldfastArchiveBehind
          expr: max by (namespace, imcluster) (holdfast_stateserver_archive_lag_seconds > 30 and holdfast_stateserver_archive_up == 1)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The archive of {{ $labels.namespace }}/{{ $labels.imcluster }} is {{ $value | humanizeDuration }} behind.
            runbook: docs/operations.md#holdfastarchivebehind

        - alert: HoldfastArchiveMissedEntries
          expr: sum by (namespace, imcluster) (increase(holdfast_stateserver_archive_missed_entries_total[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Entries of {{ $labels.namespace }}/{{ $labels.imcluster }} left Redis before they were archived.
            runbook: docs/operations.md#holdfastarchivemissedentries

        - alert: HoldfastArchiveDiverged
          expr: sum by (namespace, imcluster) (increase(holdfast_stateserver_archive_rewinds_total{outcome="diverged"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: The Redis of {{ $labels.namespace }}/{{ $labels.imcluster }} went back in time, and archived entries could not be put back.
            runbook: docs/operations.md#holdfastarchivediverged

        - alert: HoldfastSnapshotExpiring
          expr: sum by (namespace, imcluster) (increase(holdfast_stateserver_snapshot_warnings_total[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: A topic of {{ $labels.namespace }}/{{ $labels.imcluster }} needs a new snapshot.
            runbook: docs/operations.md#holdfastsnapshotexpiring

        - alert: HoldfastHistoryLost
          expr: |-
            sum by (namespace, imcluster) (increase(holdfast_stateserver_continuity_lost_total{reason="diverged"}[15m])) > 0
            or sum by (namespace, imcluster) (increase(holdfast_stateserver_continuity_lost_total{reason="new_epoch"}[15m])) > 100
          labels: {severity: warning}
          annotations:
            summary: Clients of {{ $labels.namespace }}/{{ $labels.imcluster }} have seen messages that Redis no longer has.
            runbook: docs/operations.md#holdfasthistorylost

        - alert: HoldfastCommandsUnavailable
          expr: sum by (namespace, imcluster) (rate(holdfast_gateway_unavailable_total[2m])) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Commands to {{ $labels.namespace }}/{{ $labels.imcluster }} go unserved.
            runbook: docs/operations.md#holdfastcommandsunavailable

        - alert: HoldfastSlowCommands
          expr: histogram_quantile(0.99, sum by (namespace, imcluster, le) (rate(holdfast_gateway_command_duration_seconds_bucket[5m]))) > 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: One command in 100 to {{ $labels.namespace }}/{{ $labels.imcluster }} takes over a second.
            runbook: docs/operations.md#holdfastslowcommands

        - alert: HoldfastSlowDelivery
          expr: histogram_quantile(0.99, sum by (namespace, imcluster, le) (rate(holdfast_gateway_delivery_lag_seconds_bucket[5m]))) > 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: One push in 100 in {{ $labels.namespace }}/{{ $labels.imcluster }} takes over a second.
            runbook: docs/operations.md#holdfastslowdelivery

        - alert: HoldfastHookFailing
          expr: |-
            sum by (namespace, imcluster, hook) (rate(holdfast_stateserver_hook_calls_total{outcome="failed"}[2m]))
            / sum by (namespace, imcluster, hook) (rate(holdfast_stateserver_hook_calls_total[2m])) > 0.05
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The {{ $labels.hook }} hook of {{ $labels.namespace }}/{{ $labels.imcluster }} fails {{ $value | humanizePercentage }} of its calls.
            runbook: docs/operations.md#holdfasthookfailing

        - alert: HoldfastGatewayNearlyFull
          expr: holdfast_gateway_connections / holdfast_gateway_max_connections > 0.9
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Gateway {{ $labels.namespace }}/{{ $labels.pod }} holds {{ $value | humanizePercentage }} of the clients that it may.
            runbook: docs/operations.md#holdfastgatewaynearlyfull

        - alert: HoldfastClientsTurnedAway
          expr: |-
            sum by (namespace, imcluster, pod) (rate(holdfast_gateway_closes_total{reason="overloaded"}[2m])) > 0
            or sum by (namespace, imcluster, pod) (rate(holdfast_gateway_accept_errors_total[2m])) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Gateway {{ $labels.namespace }}/{{ $labels.pod }} is turning clients away.
            runbook: docs/operations.md#holdfastclientsturnedaway

        - alert: HoldfastCertificateExpiring
          expr: min by (namespace, imcluster) (holdfast_gateway_tls_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The TLS certificate of {{ $labels.namespace }}/{{ $labels.imcluster }} has {{ $value | humanizeDuration }} left.
            runbook: docs/operations.md#holdfastcertificateexpiring

        - alert: HoldfastCertificateInvalid
          expr: max by (namespace, imcluster) (holdfast_gateway_tls_certificate_invalid) == 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The TLS certificate in the Secret of {{ $labels.namespace }}/{{ $labels.imcluster }} is unusable or out of date.
            runbook: docs/operations.md#holdfastcertificateinvalid

        - alert: HoldfastLinksBreaking
          expr: rate(holdfast_gateway_link_errors_total[5m]) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The links between gateway {{ $labels.namespace }}/{{ $labels.pod }} and StateServers keep breaking.
            runbook: docs/operations.md#holdfastlinksbreaking

        - alert: HoldfastHandoverFailed
          expr: increase(holdfast_gateway_handover_errors_total[15m]) > 0
          labels: {severity: warning}
          annotations:
            summary: A handover to or from gateway {{ $labels.namespace }}/{{ $labels.pod }} failed.
            runbook: docs/operations.md#holdfasthandoverfailed

        - alert: HoldfastDrainStuck
          expr: holdfast_gateway_connections > 0 and ignoring (role) holdfast_gateway_role{role="draining"} == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Gateway {{ $labels.namespace }}/{{ $labels.pod }} has been draining for 15 minutes, and still has clients.
            runbook: docs/operations.md#holdfastdrainstuck

        - alert: HoldfastPodDown
          expr: up{job=~"holdfast-(gateway|stateserver)"} == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Prometheus cannot scrape {{ $labels.namespace }}/{{ $labels.pod }}.
            runbook: docs/operations.md#holdfastpoddown
