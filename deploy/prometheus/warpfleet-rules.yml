# Alert rules for a Warpfleet coordinator. `critical` means that the whole fleet has stopped, or is losing results.
groups:
  - name: warpfleet
    rules:
      - alert: WarpfleetCoordinatorDown
        expr: up{job="warpfleet"} == 0 or absent(up{job="warpfleet"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The coordinator is down, or refuses Prometheus's token.

      - alert: WarpfleetDatabaseUnwritable
        expr: warpfleet_database_writable == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The database's disk is full or failing, so no result can be stored.

      - alert: WarpfleetDatabaseDamaged
        expr: warpfleet_database_intact == 0
        labels: { severity: critical }
        annotations:
          summary: The database is damaged. Go back to the last backup with `warpfleet restore`.

      - alert: WarpfleetWebhookFailing
        expr: warpfleet_webhooks_failing > 0 or warpfleet_webhook_events_refused > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Alerts do not reach the webhook at {{ $labels.host }}. The dashboard says why."

      # Leave this one out if agents come and go, as they do under Slurm.
      - alert: WarpfleetAgentsAway
        expr: warpfleet_agents{state="away"} > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Agents away: {{ $value }}. `warpfleet agents` names them."

      - alert: WarpfleetAgentsStopped
        expr: warpfleet_agents{state="stopped"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Agents that have stopped themselves: {{ $value }}. `warpfleet agents` says why."

      - alert: WarpfleetTargetsSetAside
        expr: warpfleet_targets_set_aside > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "GPUs or profiles that fail their probe: {{ $value }}. `warpfleet agents` says why."

      # Well within the 2h after which such cells fail by default.
      - alert: WarpfleetCellsStuck
        expr: warpfleet_cells_stuck > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "No agent can take the cells for {{ $labels.target }}. `warpfleet status` says why."

      - alert: WarpfleetScheduleOverdue
        expr: time() - warpfleet_schedule_due_timestamp_seconds > 15 * 60
        labels: { severity: warning }
        annotations:
          summary: "The schedule {{ $labels.schedule }} is overdue. The coordinator's log says why."

      # The kind `set_aside` has its own rule above.
      - alert: WarpfleetAlertsOpen
        expr: warpfleet_alerts_open{kind!="set_aside"} > 0
        labels: { severity: info }
        annotations:
          summary: "Open alerts of the kind {{ $labels.kind }}: {{ $value }}. `warpfleet alerts` lists them."

      # A host that dies costs one attempt for each cell that it was running.
      - alert: WarpfleetManyRetries
        expr: increase(warpfleet_retries_total[1h]) > 50
        labels: { severity: warning }
        annotations:
          summary: Over 50 attempts broke down within an hour, so agents or their GPU workers keep dying.

      # The window is shorter than the wait, so that one burst raises nothing.
      - alert: WarpfleetManyRefusals
        expr: rate(warpfleet_refusals_total[5m]) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Calls keep being refused for their {{ $labels.reason }}."
