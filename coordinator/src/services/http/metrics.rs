//! What Prometheus scrapes. Every figure is read anew for each scrape.

use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use strum::VariantArray;
use warpfleet_model::{AgentState, AlertKind, ResultStatus, ScheduleState};
use warpfleet_store::{Store, StoreError, alerts, outbox, schedules};

use crate::access::Access;
use crate::coordinator::Coordinator;
use crate::fleet::Fleet;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The names and values of one sample's labels.
type Labels<const N: usize> = [(&'static str, String); N];

pub async fn scrape(State(coordinator): State<Coordinator>) -> Response {
    match exposition(&coordinator).await {
        Ok(text) => ([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error).into_response(),
    }
}

async fn exposition(coordinator: &Coordinator) -> Result<String, String> {
    let mut metrics = Metrics(Registry::with_prefix("warpfleet"));
    // Only the daemon knows the agents and the queue. Other processes omit these metrics, since zeros would
    // be wrong.
    if coordinator.role.is_daemon() {
        metrics.add_agents(&coordinator.fleet);
        metrics.add_queue(&coordinator.fleet);
        metrics.add_refusals(&coordinator.access);
    }
    match metrics.add_tracking(&coordinator.store).await {
        // A failed scrape would hide the metric that tells of the damage.
        Ok(()) | Err(StoreError::Damaged(_)) => metrics.add_database(&coordinator.store),
        Err(error) => return Err(error.to_string()),
    }

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &metrics.0)
        .map_err(|error| error.to_string())?;
    Ok(text)
}

/// A metric with one label. Values that are added under the same label add up.
struct Labelled<M> {
    label: &'static str,
    family: Family<Labels<1>, M>,
}

impl Labelled<Gauge> {
    fn add(&self, label_value: impl ToString, value: i64) {
        self.family
            .get_or_create(&[(self.label, label_value.to_string())])
            .inc_by(value);
    }
}

impl Labelled<Counter> {
    fn add(&self, label_value: impl ToString, value: u64) {
        self.family
            .get_or_create(&[(self.label, label_value.to_string())])
            .inc_by(value);
    }
}

struct Metrics(Registry);

impl Metrics {
    fn gauge(&mut self, name: &str, help: &str, value: i64) {
        let gauge: Gauge = Gauge::default();
        gauge.set(value);
        self.0.register(name, help, gauge);
    }

    fn gauge_by(&mut self, name: &str, label: &'static str, help: &str) -> Labelled<Gauge> {
        let family = Family::default();
        self.0.register(name, help, family.clone());
        Labelled { label, family }
    }

    fn counter_by(&mut self, name: &str, label: &'static str, help: &str) -> Labelled<Counter> {
        let family = Family::default();
        self.0.register(name, help, family.clone());
        Labelled { label, family }
    }

    fn add_agents(&mut self, fleet: &Fleet) {
        let by_state = self.gauge_by("agents", "state", "Agents that have registered");
        for state in AgentState::VARIANTS {
            by_state.add(state, 0);
        }
        let mut set_aside = 0;
        for agent in fleet.agents() {
            by_state.add(agent.state(), 1);
            set_aside += agent.set_aside.len() as i64;
        }
        self.gauge(
            "targets_set_aside",
            "GPUs and profiles that fail their probe",
            set_aside,
        );
    }

    fn add_queue(&mut self, fleet: &Fleet) {
        let queue = fleet.queue_statistics();
        self.gauge(
            "runs_open",
            "Runs that have cells left",
            queue.open_runs as i64,
        );
        let waiting = self.gauge_by("cells_waiting", "target", "Cells in the queue");
        let leased = self.gauge_by("cells_leased", "target", "Cells that agents hold");
        for (target, load) in &queue.load {
            waiting.add(target, load.waiting as i64);
            leased.add(target, load.leased as i64);
        }
        let stuck = self.gauge_by(
            "cells_stuck",
            "target",
            "Waiting cells that no agent can take",
        );
        for (target, cells) in queue.stuck {
            stuck.add(target, cells as i64);
        }

        // Counters are given even while they are 0, or a rate would miss their first event.
        let results = self.counter_by("results", "status", "Cells that have ended");
        results.add(ResultStatus::Ok, queue.attempts.ok);
        results.add(ResultStatus::Skipped, queue.attempts.skipped);
        results.add(ResultStatus::Failed, queue.attempts.failed);
        let retries: Counter = Counter::default();
        retries.inc_by(queue.attempts.retried);
        self.0.register(
            "retries",
            "Attempts that broke down, and are made again",
            retries,
        );
    }

    fn add_refusals(&mut self, access: &Access) {
        let refusals = self.counter_by("refusals", "reason", "Calls that were refused");
        refusals.add("token", access.refusals.for_token.load(Ordering::Relaxed));
        refusals.add("role", access.refusals.for_role.load(Ordering::Relaxed));
        refusals.add("rate", access.refusals.for_rate.load(Ordering::Relaxed));
    }

    async fn add_tracking(&mut self, store: &Store) -> Result<(), StoreError> {
        let open_counts = store.read(alerts::open_counts).await?;
        let open = self.gauge_by("alerts_open", "kind", "Alerts that nobody has triaged");
        for kind in AlertKind::KNOWN {
            open.add(kind, 0);
        }
        for of_kind in open_counts {
            open.add(of_kind.kind, of_kind.count);
        }

        let due = Family::<Labels<2>, Gauge>::default();
        for schedule in store.read(schedules::all).await? {
            if schedule.state() == ScheduleState::Active {
                let labels = [("schedule", schedule.name), ("project", schedule.project)];
                due.get_or_create(&labels)
                    .set(schedule.due_at.timestamp().as_second());
            }
        }
        self.0.register(
            "schedule_due_timestamp_seconds",
            "When a schedule's next run is due",
            due,
        );

        let backlogs = store.read(outbox::backlogs).await?;
        let waiting = self.gauge_by(
            "webhook_events_waiting",
            "host",
            "Events that have not been delivered yet",
        );
        let refused = self.gauge_by(
            "webhook_events_refused",
            "host",
            "Events that the receiver keeps refusing",
        );
        let failing = self.gauge_by(
            "webhooks_failing",
            "host",
            "Webhooks whose last attempt failed",
        );
        for backlog in backlogs {
            waiting.add(&backlog.host, backlog.waiting);
            refused.add(&backlog.host, backlog.refused);
            failing.add(&backlog.host, backlog.problem.is_some().into());
        }
        Ok(())
    }

    fn add_database(&mut self, store: &Store) {
        let bytes = store.path().metadata().map_or(0, |file| file.len() as i64);
        self.gauge("database_bytes", "The size of the database's file", bytes);
        self.gauge(
            "database_writable",
            "0 while its disk is full or failing",
            store.writable().is_ok().into(),
        );
        self.gauge(
            "database_intact",
            "0 once damage has been found in it",
            store.intact().is_ok().into(),
        );
    }
}
