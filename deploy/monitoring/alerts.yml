# Each alert has an entry in docs/runbook.md, and a test in tests/.
groups:
  - name: llmgw-traffic
    rules:
      - alert: LlmgwGatewayDown
        expr: sum(up{job="llmgw-envoy"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'No Envoy answers Prometheus.'
          runbook: docs/runbook.md#llmgwgatewaydown

      - alert: LlmgwNoPicker
        expr: |
          sum by (instance) (envoy_cluster_membership_healthy{envoy_cluster_name="pickers"}) == 0
          or sum by (instance) (rate(envoy_http_rbac_denied{envoy_http_conn_manager_prefix="gateway"}[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: 'Envoy {{ $labels.instance }} gets no answer from the pickers.'
          runbook: docs/runbook.md#llmgwnopicker

      - alert: LlmgwEnvoyNearLimit
        expr: |
          max by (instance) (envoy_overload_envoy_resource_monitors_fixed_heap_pressure) > 85
          or max by (instance) (envoy_overload_envoy_resource_monitors_global_downstream_max_connections_pressure) > 90
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'Envoy {{ $labels.instance }} is near its limit of memory or connections.'
          runbook: docs/runbook.md#llmgwenvoynearlimit

      - alert: LlmgwModelDown
        expr: |
          sum by (model) (llmgw_replicas{state!~"stalled|unreachable"} and on (instance, model) llmgw_coordinator == 1) == 0
          or sum by (model) (rate(llmgw_refusals_total{code="no_endpoint"}[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: 'No replica can serve {{ $labels.model }}.'
          runbook: docs/runbook.md#llmgwmodeldown

      - alert: LlmgwEngineErrors
        expr: |
          sum by (model) (rate(llmgw_request_endings_total{ending=~"engine_.+"}[5m]))
          / sum by (model) (rate(llmgw_request_endings_total{ending!="refused"}[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Engines fail over 5% of {{ $labels.model }}'s requests."
          runbook: docs/runbook.md#llmgwengineerrors

      - alert: LlmgwRequestsShed
        expr: |
          sum by (model) (rate(llmgw_refusals_total{code=~"queue_full|queue_timeout"}[5m]))
          / sum by (model) (rate(llmgw_request_endings_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The queue turns away over 5% of {{ $labels.model }}'s requests."
          runbook: docs/runbook.md#llmgwrequestsshed

      - alert: LlmgwSlowFirstToken
        expr: |
          histogram_quantile(0.99, sum by (model, le) (rate(llmgw_ttft_seconds_bucket[5m])))
          > max by (model) (llmgw_slo_ttft_seconds)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.model }} misses its objective for the first token.'
          runbook: docs/runbook.md#llmgwslowfirsttoken

      - alert: LlmgwReplicaUnhealthy
        expr: |
          sum by (model, replica) (
            llmgw_endpoint_state{state=~"open|stalled|unreachable"} * on (instance, replica) group_left (model) llmgw_endpoint_info
            and on (instance, model) llmgw_coordinator == 1
          ) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Replica {{ $labels.replica }} of {{ $labels.model }} is out of use.'
          runbook: docs/runbook.md#llmgwreplicaunhealthy

      - alert: LlmgwEngineMetricsStale
        expr: |
          min by (replica) (llmgw_endpoint_metrics_stale) == 1
          unless on (replica) llmgw_endpoint_state{state="unreachable"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'No picker can read the metrics of replica {{ $labels.replica }}.'
          runbook: docs/runbook.md#llmgwenginemetricsstale

  - name: llmgw-services
    rules:
      - alert: LlmgwTargetDown
        expr: up{job=~"llmgw-.+"} == 0
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job }} at {{ $labels.instance }} does not answer Prometheus.'
          runbook: docs/runbook.md#llmgwtargetdown

      - alert: LlmgwPickersSplit
        expr: |
          min(llmgw_peers) < sum(up{job="llmgw-picker"})
          or count(sum by (model) (llmgw_coordinator) != 1)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The pickers do not work as one.'
          runbook: docs/runbook.md#llmgwpickerssplit

      - alert: LlmgwPickersDiffer
        expr: max by (setting) (llmgw_differing_peers) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The pickers differ in {{ $labels.setting }}.'
          runbook: docs/runbook.md#llmgwpickersdiffer

      - alert: LlmgwPickerBusy
        expr: sum by (instance) (rate(process_cpu_seconds_total{job="llmgw-picker"}[5m])) > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Picker {{ $labels.instance }} uses most of its one core.'
          runbook: docs/runbook.md#llmgwpickerbusy

      - alert: LlmgwConfigRejected
        expr: max by (instance) (llmgw_config_rejected) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Picker {{ $labels.instance }} runs an earlier config, since its file is invalid.'
          runbook: docs/runbook.md#llmgwconfigrejected

      - alert: LlmgwNoLeader
        expr: sum(llmgw_control_leader) != 1 or sum(up{job="llmgw-control"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'There is not exactly one leader among the controls.'
          runbook: docs/runbook.md#llmgwnoleader

      - alert: LlmgwStandbyCutOff
        expr: count(llmgw_control_leader == 0) > sum(llmgw_control_standbys) and sum(llmgw_control_leader) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A standby control runs, but could not take over.'
          runbook: docs/runbook.md#llmgwstandbycutoff

      - alert: LlmgwControlsDiffer
        expr: max by (setting) (llmgw_control_differing_standbys) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The controls differ in {{ $labels.setting }}.'
          runbook: docs/runbook.md#llmgwcontrolsdiffer

      - alert: LlmgwPickerOutOfStep
        expr: max by (instance) (llmgw_control_connected) == 0 and on () sum(llmgw_control_leader) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Picker {{ $labels.instance }} cannot follow the leader.'
          runbook: docs/runbook.md#llmgwpickeroutofstep

      - alert: LlmgwDatabaseDown
        expr: max(llmgw_control_store_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'Control cannot use its database.'
          runbook: docs/runbook.md#llmgwdatabasedown

      - alert: LlmgwRedisDown
        expr: min by (instance) (llmgw_redis_up) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'Picker {{ $labels.instance }} enforces limits without Redis.'
          runbook: docs/runbook.md#llmgwredisdown

      - alert: LlmgwUsageBacklog
        expr: max by (instance) (llmgw_usage_spool_bytes / llmgw_usage_spool_limit_bytes) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The usage spool of picker {{ $labels.instance }} is over a quarter full.'
          runbook: docs/runbook.md#llmgwusagebacklog

      - alert: LlmgwUsageLost
        expr: |
          sum by (instance) (increase(llmgw_usage_dropped_total[15m])) > 0
          or sum by (instance) (increase(llmgw_control_usage_damaged_total[15m])) > 0
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} has lost usage records.'
          runbook: docs/runbook.md#llmgwusagelost

      - record: llmgw:certificate_days_left
        expr: |
          min by (instance, certificate) (
            (label_replace(llmgw_tls_expiry_timestamp_seconds, "certificate", "$1", "setting", "(.+)") - time()) / 86400
            or (label_replace(llmgw_certificate_expiry_timestamp_seconds{node!=""}, "certificate", "node $1", "node", "(.+)") - time()) / 86400
            or label_replace(envoy_server_days_until_first_cert_expiring, "certificate", "envoy", "instance", ".*")
          )

      # Control renews its own and the nodes' with a third of their time left. Lower this if `fleet.certificate_lifetime` is under 64 days.
      - alert: LlmgwCertificateExpiring
        expr: llmgw:certificate_days_left < 21
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'A certificate at {{ $labels.instance }} ends within three weeks: {{ $labels.certificate }}.'
          runbook: docs/runbook.md#llmgwcertificateexpiring

      - alert: LlmgwCertificateAboutToEnd
        expr: llmgw:certificate_days_left < 3
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'A certificate at {{ $labels.instance }} ends within three days: {{ $labels.certificate }}.'
          runbook: docs/runbook.md#llmgwcertificateabouttoend

  - name: llmgw-fleet
    rules:
      - alert: LlmgwReplicasMissing
        expr: max by (model) (llmgw_replicas_placed{state="ready"}) < max by (model) (llmgw_replicas_wanted)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.model }} has fewer ready replicas than it should.'
          runbook: docs/runbook.md#llmgwreplicasmissing

      - alert: LlmgwNodeSilent
        expr: max by (node) (llmgw_agent_connected) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The agent of node {{ $labels.node }} does not report.'
          runbook: docs/runbook.md#llmgwnodesilent

      # The other reasons pass by themselves, or have alerts of their own.
      - alert: LlmgwFleetFrozen
        expr: max by (reason) (llmgw_fleet_frozen{reason=~"mass_loss|empty_store"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'Control places and stops nothing: {{ $labels.reason }}.'
          runbook: docs/runbook.md#llmgwfleetfrozen

      - alert: LlmgwDeviceQuarantined
        expr: max by (node) (llmgw_quarantined_devices) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Node {{ $labels.node }} has a GPU or a port in quarantine.'
          runbook: docs/runbook.md#llmgwdevicequarantined

      - alert: LlmgwRolloutRolledBack
        expr: max by (model) (llmgw_rollout_rolled_back) == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: 'Control has given up the latest profiles of {{ $labels.model }}.'
          runbook: docs/runbook.md#llmgwrolloutrolledback

      - alert: LlmgwDownloadStuck
        expr: max by (node) (llmgw_weights_pending_bytes > 0 and changes(llmgw_weights_pending_bytes[5m]) == 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'A download of weights to node {{ $labels.node }} makes no progress.'
          runbook: docs/runbook.md#llmgwdownloadstuck

      - alert: LlmgwCapacityProfileStale
        expr: max by (model, profile) (llmgw_capacity_profile_stale) == 1
        for: 1h
        labels: { severity: info }
        annotations:
          summary: 'The measured capacity of {{ $labels.model }} on {{ $labels.profile }} no longer holds.'
          runbook: docs/runbook.md#llmgwcapacityprofilestale
