rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: LlmgwTargetDown does not fire for a restart
    interval: 1m
    input_series:
      - series: up{job="llmgw-picker", instance="p1"}
        values: 1 0 0 1x6 0x10
      - series: up{job="other", instance="o"}
        values: 0x20
    alert_rule_test:
      - { alertname: LlmgwTargetDown, eval_time: 2m, exp_alerts: [] }
      - alertname: LlmgwTargetDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: warning, job: llmgw-picker, instance: p1 }
            exp_annotations:
              summary: 'llmgw-picker at p1 does not answer Prometheus.'
              runbook: docs/runbook.md#llmgwtargetdown

  - name: LlmgwPickersSplit does not fire for a picker that is down
    interval: 1m
    input_series:
      - series: up{job="llmgw-picker", instance="p1"}
        values: 1x20
      - series: up{job="llmgw-picker", instance="p2"}
        values: 1x20
      - series: up{job="llmgw-picker", instance="p3"}
        values: 0x20
      - series: llmgw_peers{instance="p1"}
        values: 2x9 1x10
      - series: llmgw_peers{instance="p2"}
        values: 2x9 1x10
      - series: llmgw_coordinator{instance="p1", model="m"}
        values: 1x20
      - series: llmgw_coordinator{instance="p2", model="m"}
        values: 0x9 1x10
    alert_rule_test:
      - { alertname: LlmgwPickersSplit, eval_time: 9m, exp_alerts: [] }
      - alertname: LlmgwPickersSplit
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 'The pickers do not work as one.'
              runbook: docs/runbook.md#llmgwpickerssplit

  - name: LlmgwPickersDiffer does not fire while a change is rolled out
    interval: 1m
    input_series:
      - series: llmgw_differing_peers{instance="p1", setting="models"}
        values: 0 1x7 0x20
      - series: llmgw_differing_peers{instance="p1", setting="redis.url"}
        values: 0x4 2x20
    alert_rule_test:
      - { alertname: LlmgwPickersDiffer, eval_time: 8m, exp_alerts: [] }
      - alertname: LlmgwPickersDiffer
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, setting: redis.url }
            exp_annotations:
              summary: 'The pickers differ in redis.url.'
              runbook: docs/runbook.md#llmgwpickersdiffer

  - name: LlmgwPickerBusy fires only for a picker
    interval: 1m
    input_series:
      - series: process_cpu_seconds_total{job="llmgw-picker", instance="p1"}
        values: 0+30x15 505+55x24
      - series: process_cpu_seconds_total{job="llmgw-control", instance="c1"}
        values: 0+60x40
    alert_rule_test:
      - { alertname: LlmgwPickerBusy, eval_time: 15m, exp_alerts: [] }
      - alertname: LlmgwPickerBusy
        eval_time: 32m
        exp_alerts:
          - exp_labels: { severity: warning, instance: p1 }
            exp_annotations:
              summary: 'Picker p1 uses most of its one core.'
              runbook: docs/runbook.md#llmgwpickerbusy

  - name: LlmgwConfigRejected does not fire for a mistake that is soon mended
    interval: 1m
    input_series:
      - series: llmgw_config_rejected{instance="p1"}
        values: 1x2 0x6 1x10
    alert_rule_test:
      - { alertname: LlmgwConfigRejected, eval_time: 8m, exp_alerts: [] }
      - alertname: LlmgwConfigRejected
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, instance: p1 }
            exp_annotations:
              summary: 'Picker p1 runs an earlier config, since its file is invalid.'
              runbook: docs/runbook.md#llmgwconfigrejected

  - name: LlmgwNoLeader does not fire for a standby or a failover, but for a lost lease and with every control down
    interval: 1m
    input_series:
      - series: llmgw_control_leader{instance="c1"}
        values: 1x4 stale
      - series: llmgw_control_leader{instance="c2"}
        values: 0x5 1x3 0x4 stale
      - series: up{job="llmgw-control", instance="c1"}
        values: 1x4 0x15
      - series: up{job="llmgw-control", instance="c2"}
        values: 1x14 0x5
    alert_rule_test:
      - { alertname: LlmgwNoLeader, eval_time: 4m, exp_alerts: [] }
      - { alertname: LlmgwNoLeader, eval_time: 6m, exp_alerts: [] }
      - { alertname: LlmgwNoLeader, eval_time: 9m, exp_alerts: [] }
      - alertname: LlmgwNoLeader
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: 'There is not exactly one leader among the controls.'
              runbook: docs/runbook.md#llmgwnoleader
      - alertname: LlmgwNoLeader
        eval_time: 19m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: 'There is not exactly one leader among the controls.'
              runbook: docs/runbook.md#llmgwnoleader

  - name: LlmgwStandbyCutOff fires for a standby that the leader does not see, but not while none can lead
    interval: 1m
    input_series:
      - series: llmgw_control_leader{instance="c1"}
        values: 1x19 0x10
      - series: llmgw_control_leader{instance="c2"}
        values: 0x30
      - series: llmgw_control_standbys{instance="c1"}
        values: 1x9 0x20
    alert_rule_test:
      - { alertname: LlmgwStandbyCutOff, eval_time: 9m, exp_alerts: [] }
      - alertname: LlmgwStandbyCutOff
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 'A standby control runs, but could not take over.'
              runbook: docs/runbook.md#llmgwstandbycutoff
      - { alertname: LlmgwStandbyCutOff, eval_time: 29m, exp_alerts: [] }

  - name: LlmgwControlsDiffer does not fire while a change is rolled out
    interval: 1m
    input_series:
      - series: llmgw_control_differing_standbys{instance="c1", setting="router"}
        values: 0 1x7 0x20
      - series: llmgw_control_differing_standbys{instance="c1", setting="models"}
        values: 0x4 1x20
    alert_rule_test:
      - { alertname: LlmgwControlsDiffer, eval_time: 8m, exp_alerts: [] }
      - alertname: LlmgwControlsDiffer
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, setting: models }
            exp_annotations:
              summary: 'The controls differ in models.'
              runbook: docs/runbook.md#llmgwcontrolsdiffer

  - name: LlmgwPickerOutOfStep fires only while there is a leader
    interval: 1m
    input_series:
      - series: llmgw_control_connected{instance="p1"}
        values: 0x20
      - series: llmgw_control_connected{instance="p2"}
        values: 0x9 1x10
      - series: llmgw_control_leader{instance="c1"}
        values: 0x9 1x10
      - series: llmgw_control_leader{instance="c2"}
        values: 0x20
    alert_rule_test:
      - { alertname: LlmgwPickerOutOfStep, eval_time: 9m, exp_alerts: [] }
      - alertname: LlmgwPickerOutOfStep
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, instance: p1 }
            exp_annotations:
              summary: 'Picker p1 cannot follow the leader.'
              runbook: docs/runbook.md#llmgwpickeroutofstep

  - name: LlmgwDatabaseDown does not fire for a moment
    interval: 1m
    input_series:
      - series: llmgw_control_store_up{instance="c1"}
        values: 1 0 1x7 0x10
    alert_rule_test:
      - { alertname: LlmgwDatabaseDown, eval_time: 9m, exp_alerts: [] }
      - alertname: LlmgwDatabaseDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: 'Control cannot use its database.'
              runbook: docs/runbook.md#llmgwdatabasedown

  - name: LlmgwRedisDown fires for the picker that is cut off
    interval: 1m
    input_series:
      - series: llmgw_redis_up{instance="p1"}
        values: 1x9 0x10
      - series: llmgw_redis_up{instance="p2"}
        values: 1x20
    alert_rule_test:
      - { alertname: LlmgwRedisDown, eval_time: 9m, exp_alerts: [] }
      - alertname: LlmgwRedisDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: warning, instance: p1 }
            exp_annotations:
              summary: 'Picker p1 enforces limits without Redis.'
              runbook: docs/runbook.md#llmgwredisdown

  - name: LlmgwUsageBacklog fires by the spool's own limit
    interval: 1m
    input_series:
      - series: llmgw_usage_spool_bytes{instance="p1"}
        values: 0+20x30
      - series: llmgw_usage_spool_limit_bytes{instance="p1"}
        values: 1000x30
    alert_rule_test:
      - { alertname: LlmgwUsageBacklog, eval_time: 12m, exp_alerts: [] }
      - alertname: LlmgwUsageBacklog
        eval_time: 19m
        exp_alerts:
          - exp_labels: { severity: warning, instance: p1 }
            exp_annotations:
              summary: 'The usage spool of picker p1 is over a quarter full.'
              runbook: docs/runbook.md#llmgwusagebacklog

  - name: LlmgwUsageLost fires for a while after a loss
    interval: 1m
    input_series:
      - series: llmgw_usage_dropped_total{instance="p1"}
        values: 0x9 3x30
      - series: llmgw_control_usage_damaged_total{instance="c1"}
        values: 0x9 1x30
    alert_rule_test:
      - { alertname: LlmgwUsageLost, eval_time: 9m, exp_alerts: [] }
      - { alertname: LlmgwUsageLost, eval_time: 30m, exp_alerts: [] }
      - alertname: LlmgwUsageLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, instance: p1 }
            exp_annotations:
              summary: 'p1 has lost usage records.'
              runbook: docs/runbook.md#llmgwusagelost
          - exp_labels: { severity: critical, instance: c1 }
            exp_annotations:
              summary: 'c1 has lost usage records.'
              runbook: docs/runbook.md#llmgwusagelost

  - name: LlmgwCertificateExpiring fires for a service, a node and Envoy, and not while a renewal is just due
    interval: 1m
    input_series:
      - series: llmgw_tls_expiry_timestamp_seconds{instance="p1", setting="picker.tls.cert"}
        values: 7776000x9 1728000x20
      - series: llmgw_tls_expiry_timestamp_seconds{instance="p1", setting="picker.tls.ca"}
        values: 7776000x30
      - series: llmgw_certificate_expiry_timestamp_seconds{instance="c1", node="n"}
        values: 2592000x9 1728000x20
      - series: envoy_server_days_until_first_cert_expiring{instance="e1"}
        values: 60x9 20x20
    alert_rule_test:
      - { alertname: LlmgwCertificateExpiring, eval_time: 9m, exp_alerts: [] }
      - alertname: LlmgwCertificateExpiring
        eval_time: 22m
        exp_alerts:
          - exp_labels: { severity: warning, instance: p1, certificate: picker.tls.cert }
            exp_annotations:
              summary: 'A certificate at p1 ends within three weeks: picker.tls.cert.'
              runbook: docs/runbook.md#llmgwcertificateexpiring
          - exp_labels: { severity: warning, instance: c1, certificate: node n }
            exp_annotations:
              summary: 'A certificate at c1 ends within three weeks: node n.'
              runbook: docs/runbook.md#llmgwcertificateexpiring
          - exp_labels: { severity: warning, instance: e1, certificate: envoy }
            exp_annotations:
              summary: 'A certificate at e1 ends within three weeks: envoy.'
              runbook: docs/runbook.md#llmgwcertificateexpiring

  - name: LlmgwCertificateAboutToEnd does not fire with ten days left
    interval: 1m
    input_series:
      - series: llmgw_tls_expiry_timestamp_seconds{instance="p1", setting="picker.tls.cert"}
        values: 7776000x9 172800x20
      - series: llmgw_tls_expiry_timestamp_seconds{instance="p1", setting="picker.tls.ca"}
        values: 7776000x30
      - series: llmgw_certificate_expiry_timestamp_seconds{instance="c1", node="n"}
        values: 2592000x9 172800x20
      - series: envoy_server_days_until_first_cert_expiring{instance="e1"}
        values: 60x9 2x20
      - series: llmgw_tls_expiry_timestamp_seconds{instance="c2", setting="tls.cert"}
        values: 864000x30
    alert_rule_test:
      - { alertname: LlmgwCertificateAboutToEnd, eval_time: 9m, exp_alerts: [] }
      - alertname: LlmgwCertificateAboutToEnd
        eval_time: 22m
        exp_alerts:
          - exp_labels: { severity: critical, instance: p1, certificate: picker.tls.cert }
            exp_annotations:
              summary: 'A certificate at p1 ends within three days: picker.tls.cert.'
              runbook: docs/runbook.md#llmgwcertificateabouttoend
          - exp_labels: { severity: critical, instance: c1, certificate: node n }
            exp_annotations:
              summary: 'A certificate at c1 ends within three days: node n.'
              runbook: docs/runbook.md#llmgwcertificateabouttoend
          - exp_labels: { severity: critical, instance: e1, certificate: envoy }
            exp_annotations:
              summary: 'A certificate at e1 ends within three days: envoy.'
              runbook: docs/runbook.md#llmgwcertificateabouttoend
