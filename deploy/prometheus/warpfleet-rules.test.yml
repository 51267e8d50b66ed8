# Tests of the alert rules, for `promtool test rules`.
rule_files:
  - warpfleet-rules.yml

tests:
  - name: a sound fleet raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="warpfleet"}', values: 1x60 }
      - { series: 'up{job="other"}', values: 0x60 }
      - { series: warpfleet_database_writable, values: 1x60 }
      - { series: warpfleet_database_intact, values: 1x60 }
      - { series: 'warpfleet_webhooks_failing{host="chat"}', values: 0x60 }
      - { series: 'warpfleet_webhook_events_refused{host="chat"}', values: 0x60 }
      - { series: 'warpfleet_agents{state="online"}', values: 3x60 }
      - { series: 'warpfleet_agents{state="drained"}', values: 1x60 }
      - { series: 'warpfleet_agents{state="away"}', values: 0x60 }
      - { series: 'warpfleet_agents{state="stopped"}', values: 0x60 }
      - { series: warpfleet_targets_set_aside, values: 0x60 }
      - { series: 'warpfleet_alerts_open{kind="regression"}', values: 0x60 }
      - { series: 'warpfleet_schedule_due_timestamp_seconds{schedule="nightly"}', values: 86400x60 }
      # A few retries, and a restart.
      - { series: warpfleet_retries_total, values: 100x20 108x20 0x20 }
      - { series: 'warpfleet_refusals_total{reason="token"}', values: 0+1x60 }
    promql_expr_test:
      - { expr: "count_over_time(ALERTS[1h])", eval_time: 1h, exp_samples: [] }

  - name: a receiver that is away for five minutes is noticed, and fires nothing
    interval: 1m
    input_series:
      - { series: 'up{job="warpfleet"}', values: 1x60 }
      - { series: 'warpfleet_webhooks_failing{host="chat"}', values: 0x20 1x5 0x35 }
    promql_expr_test:
      - expr: "sum by (alertname, alertstate) (count_over_time(ALERTS[1h]))"
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="WarpfleetWebhookFailing", alertstate="pending"}', value: 6 }

  - name: a restart is no outage
    interval: 1m
    input_series:
      - { series: 'up{job="warpfleet"}', values: 0 0 1 1 0x10 }
    alert_rule_test:
      - { alertname: WarpfleetCoordinatorDown, eval_time: 8m }
      - alertname: WarpfleetCoordinatorDown
        eval_time: 9m
        exp_alerts: &down
          - exp_labels: { job: warpfleet, severity: critical }
            exp_annotations: { summary: "The coordinator is down, or refuses Prometheus's token." }

  - name: a coordinator that nothing scrapes counts as down
    interval: 1m
    alert_rule_test:
      - { alertname: WarpfleetCoordinatorDown, eval_time: 5m, exp_alerts: *down }

  - name: each fault fires after its wait, and no sooner
    interval: 1m
    input_series:
      - { series: warpfleet_database_writable, values: 0x60 }
      - { series: warpfleet_database_intact, values: 1 0x60 }
      - { series: 'warpfleet_webhooks_failing{host="chat"}', values: 1x60 }
      - { series: 'warpfleet_webhook_events_refused{host="pager"}', values: 2x60 }
      - { series: 'warpfleet_agents{state="away"}', values: 2x60 }
      - { series: 'warpfleet_agents{state="stopped"}', values: 1x60 }
      - { series: warpfleet_targets_set_aside, values: 3x60 }
      - { series: 'warpfleet_cells_stuck{target="gpu:h200"}', values: 40x60 }
      - { series: 'warpfleet_schedule_due_timestamp_seconds{schedule="nightly"}', values: 600x60 }
      - { series: 'warpfleet_alerts_open{kind="regression"}', values: 0 4x60 }
      - { series: 'warpfleet_alerts_open{kind="set_aside"}', values: 3x60 }
      - { series: warpfleet_retries_total, values: 0+2x60 }
      - { series: 'warpfleet_refusals_total{reason="token"}', values: 0+60x60 }
      - { series: 'warpfleet_refusals_total{reason="rate"}', values: 0x15 5000x45 }
    alert_rule_test:
      - { alertname: WarpfleetDatabaseUnwritable, eval_time: 0m }
      - alertname: WarpfleetDatabaseUnwritable
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The database's disk is full or failing, so no result can be stored." }

      - { alertname: WarpfleetDatabaseDamaged, eval_time: 0m }
      - alertname: WarpfleetDatabaseDamaged
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The database is damaged. Go back to the last backup with `warpfleet restore`." }

      - { alertname: WarpfleetWebhookFailing, eval_time: 14m }
      - alertname: WarpfleetWebhookFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { host: chat, severity: warning }
            exp_annotations: { summary: Alerts do not reach the webhook at chat. The dashboard says why. }
          - exp_labels: { host: pager, severity: warning }
            exp_annotations: { summary: Alerts do not reach the webhook at pager. The dashboard says why. }

      - { alertname: WarpfleetAgentsAway, eval_time: 29m }
      - alertname: WarpfleetAgentsAway
        eval_time: 30m
        exp_alerts:
          - exp_labels: { state: away, severity: warning }
            exp_annotations: { summary: "Agents away: 2. `warpfleet agents` names them." }

      - { alertname: WarpfleetAgentsStopped, eval_time: 4m }
      - alertname: WarpfleetAgentsStopped
        eval_time: 5m
        exp_alerts:
          - exp_labels: { state: stopped, severity: warning }
            exp_annotations: { summary: "Agents that have stopped themselves: 1. `warpfleet agents` says why." }

      - { alertname: WarpfleetTargetsSetAside, eval_time: 9m }
      - alertname: WarpfleetTargetsSetAside
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "GPUs or profiles that fail their probe: 3. `warpfleet agents` says why." }

      - { alertname: WarpfleetCellsStuck, eval_time: 29m }
      - alertname: WarpfleetCellsStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: { target: "gpu:h200", severity: warning }
            exp_annotations: { summary: "No agent can take the cells for gpu:h200. `warpfleet status` says why." }

      - { alertname: WarpfleetScheduleOverdue, eval_time: 25m }
      - alertname: WarpfleetScheduleOverdue
        eval_time: 26m
        exp_alerts:
          - exp_labels: { schedule: nightly, severity: warning }
            exp_annotations: { summary: "The schedule nightly is overdue. The coordinator's log says why." }

      - { alertname: WarpfleetAlertsOpen, eval_time: 0m }
      - alertname: WarpfleetAlertsOpen
        eval_time: 1m
        exp_alerts:
          - exp_labels: { kind: regression, severity: info }
            exp_annotations: { summary: "Open alerts of the kind regression: 4. `warpfleet alerts` lists them." }

      - { alertname: WarpfleetManyRetries, eval_time: 25m }
      - alertname: WarpfleetManyRetries
        eval_time: 26m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Over 50 attempts broke down within an hour, so agents or their GPU workers keep dying.

      - { alertname: WarpfleetManyRefusals, eval_time: 15m }
      - alertname: WarpfleetManyRefusals
        eval_time: 31m
        exp_alerts:
          - exp_labels: { reason: token, severity: warning }
            exp_annotations: { summary: Calls keep being refused for their token. }
