//! What Prometheus scrapes.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use strum::VariantNames;
use tonic::Code;
use warpfleet_results::records::{AGENT_STATES, agent_state};

use crate::coordinator::Core;
use crate::scheduler::{Fate, Recorded};
use crate::store::{StoreError, alerts, outbox, schedules};

type Label = [(&'static str, String); 1];

#[derive(Default)]
pub struct Counters {
    results: Family<Label, Counter>,
    retries: Counter,
    refusals: Family<Label, Counter>,
}

fn label(name: &'static str, value: &str) -> Label {
    [(name, value.into())]
}

impl Counters {
    pub fn count(&self, recorded: &Recorded) {
        let status = match recorded.fate {
            _ if !recorded.has_ended => {
                self.retries.inc();
                return;
            }
            Fate::Ok => "ok",
            Fate::Skipped => "skipped",
            Fate::Failed | Fate::BrokeDown => "failed",
        };
        self.results
            .get_or_create(&[("status", status.into())])
            .inc();
    }

    pub fn count_refusal(&self, code: Code) {
        let reason = match code {
            Code::Unauthenticated => "token",
            Code::PermissionDenied => "role",
            Code::ResourceExhausted => "rate",
            _ => return,
        };
        self.refusals.get_or_create(&label("reason", reason)).inc();
    }
}

struct Sheet(Registry);

impl Sheet {
    fn gauge(&mut self, name: &str, help: &str, value: i64) {
        let gauge: Gauge = Gauge::default();
        gauge.set(value);
        self.0.register(name, help, gauge);
    }

    /// Values under one label add up.
    fn gauges<'a>(
        &mut self,
        name: &str,
        by: &'static str,
        help: &str,
        values: impl IntoIterator<Item = (&'a str, i64)>,
    ) {
        let family = Family::<Label, Gauge>::default();
        values
            .into_iter()
            .for_each(|(key, value)| _ = family.get_or_create(&label(by, key)).inc_by(value));
        self.0.register(name, help, family);
    }

    fn add_fleet(&mut self, core: &Core) {
        let state = core.state();
        let agents = state.registry.agents(&state.scheduler);
        let states = AGENT_STATES
            .map(|name| (name, 0))
            .into_iter()
            .chain(agents.iter().map(|agent| (agent_state(agent), 1)));
        self.gauges("agents", "state", "Agents that have registered", states);
        let aside = agents
            .iter()
            .map(|agent| agent.set_aside.len() as i64)
            .sum();
        self.gauge(
            "targets_set_aside",
            "GPUs and profiles that fail their probe",
            aside,
        );
        self.gauge(
            "runs_open",
            "Runs that have cells left",
            state.open_runs.len() as i64,
        );
        let load = state.scheduler.load();
        self.gauges(
            "cells_waiting",
            "target",
            "Cells in the queue",
            load.iter().map(|(&target, it)| (target, it.0 as i64)),
        );
        self.gauges(
            "cells_leased",
            "target",
            "Cells that agents hold",
            load.iter().map(|(&target, it)| (target, it.1 as i64)),
        );
        let stuck = state
            .open_runs
            .keys()
            .flat_map(|&run| state.scheduler.stuck(run));
        let stuck = stuck.map(|(queue, cells, _)| (queue.place.target.as_str(), cells as i64));
        self.gauges(
            "cells_stuck",
            "target",
            "Waiting cells that no agent can take",
            stuck,
        );

        let Counters {
            results,
            retries,
            refusals,
        } = &core.counters;
        // A counter that is absent until its first event hides that event from a rate.
        ["ok", "skipped", "failed"]
            .iter()
            .for_each(|status| _ = results.get_or_create(&label("status", status)));
        ["token", "role", "rate"]
            .iter()
            .for_each(|reason| _ = refusals.get_or_create(&label("reason", reason)));
        self.0
            .register("results", "Cells that have ended", results.clone());
        self.0.register(
            "retries",
            "Attempts that broke down, and are made again",
            retries.clone(),
        );
        self.0
            .register("refusals", "Calls that were refused", refusals.clone());
    }

    async fn add_database(&mut self, core: &Core) -> Result<(), StoreError> {
        let read = core.store.read(|connection| {
            Ok((
                alerts::open_counts(connection)?,
                schedules::all(connection)?,
            ))
        });
        let (open, schedules) = read.await?;
        let open = alerts::Kind::VARIANTS
            .iter()
            .map(|&kind| (kind, 0))
            .chain(open.iter().map(|(kind, count)| (kind.as_str(), *count)));
        self.gauges(
            "alerts_open",
            "kind",
            "Alerts that nobody has triaged",
            open,
        );
        let due = Family::<[(&'static str, String); 2], Gauge>::default();
        for schedule in schedules
            .into_iter()
            .filter(|schedule| !schedule.paused && schedule.stopped.is_none())
        {
            let due_at = schedule
                .due_at
                .parse::<jiff::Timestamp>()
                .unwrap_or_default();
            due.get_or_create(&[("schedule", schedule.name), ("project", schedule.project)])
                .set(due_at.as_second());
        }
        self.0.register(
            "schedule_due_timestamp_seconds",
            "When a schedule's next run is due",
            due,
        );
        let webhooks = core.store.read(outbox::backlogs).await?;
        let waiting = webhooks
            .iter()
            .map(|webhook| (webhook.host.as_str(), webhook.waiting));
        self.gauges(
            "webhook_events_waiting",
            "host",
            "Events that have not been delivered yet",
            waiting,
        );
        let refused = webhooks
            .iter()
            .map(|webhook| (webhook.host.as_str(), webhook.refused));
        self.gauges(
            "webhook_events_refused",
            "host",
            "Events that the receiver keeps refusing",
            refused,
        );
        let failing = webhooks
            .iter()
            .map(|webhook| (webhook.host.as_str(), webhook.problem.is_some().into()));
        self.gauges(
            "webhooks_failing",
            "host",
            "Webhooks whose last attempt failed",
            failing,
        );
        Ok(())
    }

    fn add_condition(&mut self, core: &Core) {
        self.gauge(
            "database_bytes",
            "The size of the database's file",
            core.store
                .path()
                .metadata()
                .map_or(0, |file| file.len() as i64),
        );
        self.gauge(
            "database_writable",
            "0 while its disk is full or failing",
            core.store.writable().is_ok().into(),
        );
        self.gauge(
            "database_intact",
            "0 once damage has been found in it",
            core.store.intact().is_ok().into(),
        );
    }
}

pub async fn scrape(
    State(core): State<Arc<Core>>,
) -> Result<impl IntoResponse, (StatusCode, String)> {
    let (mut sheet, mut text) = (Sheet(Registry::with_prefix("warpfleet")), String::new());
    let failed = |error: String| (StatusCode::INTERNAL_SERVER_ERROR, error);
    // Another process knows nothing of the queue, and zeros would be wrong.
    if core.is_daemon() {
        sheet.add_fleet(&core);
    }
    match sheet.add_database(&core).await {
        // A failed scrape would hide the metric that tells of the damage.
        Ok(()) | Err(StoreError::Damaged(_)) => sheet.add_condition(&core),
        Err(error) => return Err(failed(error.to_string())),
    }
    prometheus_client::encoding::text::encode(&mut text, &sheet.0)
        .map_err(|error| failed(error.to_string()))?;
    Ok((
        [(
            header::CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    ))
}

pub async fn health(State(core): State<Arc<Core>>) -> Result<&'static str, (StatusCode, String)> {
    core.store
        .health()
        .map(|()| "ok\n")
        .map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")))
}
