//! Stores runs, leases, results and agents, and reads them back.

use rusqlite::Connection;
use uuid::Uuid;
use warpfleet_model::{
    AgentId, AgentStanding, CellResult, LeaseOutcome, ProgramOutput, ProgramRow, Reason,
    ReasonCode, RunId, RunState, SetAside,
};

use super::agents::StoredAgent;
use super::leases::{Claim, FailedAttempts};
use super::results::{ResultsPage, ResultsQuery};
use super::*;
use crate::fixtures::*;
use crate::{StoreError, in_memory, now};

fn page(connection: &Connection, run: RunId, first_cell: u32, budget_bytes: usize) -> ResultsPage {
    let query = ResultsQuery {
        run,
        first_cell,
        with_samples: true,
    };
    results::page(connection, &query, budget_bytes).unwrap()
}

fn all_results(connection: &Connection, run: RunId) -> Vec<CellResult> {
    page(connection, run, 0, usize::MAX).results
}

#[test]
fn a_run_reads_as_it_was_submitted() {
    let connection = &in_memory();
    let new = runs::NewRun {
        key: Some("key".into()),
        ..new_run(2)
    };
    let id = runs::insert(connection, &new).unwrap();

    let run = get_run(connection, id);
    assert!(run.is_running() && run.tracked && run.awaits_review);
    assert_eq!(runs::newest(connection).unwrap(), Some(run));
    assert_eq!(runs::submission(connection, id).unwrap(), new.submission);
    assert_eq!(runs::benchmarks(connection, id).unwrap(), new.benchmarks);
    assert_eq!(runs::targets(connection, id).unwrap()[0].target, target());
    assert_eq!(runs::with_key(connection, "key").unwrap().unwrap().id, id);
    assert_eq!(runs::open_for_daemon(connection).unwrap(), [id]);
}

#[test]
fn a_submission_that_cannot_be_decoded_has_an_error_of_its_own() {
    let connection = &in_memory();
    let run = runs::insert(connection, &new_run(1)).unwrap();
    connection
        .execute("UPDATE submissions SET protobuf = x'ff'", [])
        .unwrap();

    let error = runs::submission(connection, run).unwrap_err();
    assert!(matches!(error.into(), StoreError::UnreadableSubmission(_)));
}

#[test]
fn a_run_ends_with_its_last_cell_and_keeps_each_outcome() {
    let connection = &in_memory();
    let id = runs::insert(connection, &new_run(2)).unwrap();
    let reason = Reason {
        log: "log".into(),
        ..Reason::new(ReasonCode::WrongOutput, "wrong")
    };
    assert!(!end_cell(connection, id, 1, &reason.clone().into()));
    assert_eq!(runs::next_to_review(connection, &[], true).unwrap(), None);
    assert!(end_cell(connection, id, 0, &measured(100.0)));

    let run = get_run(connection, id);
    assert_eq!(run.state, RunState::Done);
    assert_eq!([run.ok, run.skipped, run.failed], [1, 0, 1]);
    assert_eq!(
        runs::next_to_review(connection, &[], true).unwrap(),
        Some(run)
    );

    let results = all_results(connection, id);
    assert_eq!(results[0].outcome, Ok(measurement(100.0)));
    assert_eq!(results[1].outcome, Err(reason));
    assert_eq!(cards::all(connection).unwrap()[0].uuid, CARD);
}

fn count_failure(connection: &Connection, claim: &Claim) -> FailedAttempts {
    let lease = leases::find(connection, claim).unwrap().unwrap();
    leases::count_failure(connection, &lease).unwrap()
}

#[test]
fn the_leases_of_a_cell_stay_until_the_cell_ends() {
    let connection = &in_memory();
    let run = runs::insert(connection, &new_run(2)).unwrap();
    let first = lease(connection, run, 0, "a");
    let second = lease(connection, run, 0, "b");
    let false_claim = Claim {
        launch_hash: vec![8],
        ..first.clone()
    };
    assert!(leases::find(connection, &false_claim).unwrap().is_none());

    assert_eq!(count_failure(connection, &first).count, 1);
    let attempts = count_failure(connection, &second);
    assert_eq!(attempts.count, 2);
    assert_eq!(attempts.agents, "a, b");

    leases::note_starts(connection, &[second.lease]).unwrap();
    let newest = leases::of_run(connection, run).unwrap()[0];
    assert_eq!(newest.id, second.lease);
    assert!(newest.started && newest.failed);

    end_cell(connection, run, 0, &measured(100.0));
    lease(connection, run, 0, "too late");
    assert_eq!(leases::of_run(connection, run).unwrap(), []);
}

fn program_row(name: &str, time_ns: f64) -> ProgramRow {
    ProgramRow {
        name: name.into(),
        axes: axes(r#"{"size": 4}"#),
        method: "nvbench".into(),
        outcome: Ok(measurement(time_ns)),
    }
}

#[test]
fn a_programs_rows_become_results_and_benchmarks_and_share_a_page() {
    let connection = &in_memory();
    let run = runs::insert(connection, &new_run(2)).unwrap();
    let environment = [
        ("compiler".into(), "nvcc".into()),
        ("driver".into(), "590".into()),
    ];
    let output = ProgramOutput {
        rows: vec![program_row("copy/a", 5.0), program_row("copy/b", 9.0)],
        environment: environment.into_iter().collect(),
    };
    end_cell(connection, run, 0, &LeaseOutcome::Rows(output));
    end_cell(connection, run, 1, &measured(7.0));

    let first_page = page(connection, run, 0, 1);
    assert_eq!(first_page.next_cell, Some(1));
    let last_row = &first_page.results[1];
    assert_eq!(last_row.benchmark, "copy/b");
    assert_eq!(last_row.method.name(), "nvbench");
    let facts = &last_row.measurement().unwrap().environment;
    assert_eq!(&*facts["compiler"], "NVRTC");
    assert_eq!(&*facts["driver"], "590");

    let benchmarks = runs::benchmarks(connection, run).unwrap();
    assert_eq!(benchmarks[2].name, "copy/b");
    assert_eq!(benchmarks[2].threshold, benchmarks[0].threshold);

    let mut order = Vec::new();
    results::visit_slowest_first(connection, run, |result| order.push(result.benchmark)).unwrap();
    assert_eq!(order, ["copy/b", "copy", "copy/a"]);
    assert!(results::measured(connection, run).unwrap()[0].is_program_row);
}

#[test]
fn an_agents_standing_has_the_form_that_databases_hold() {
    let connection = &in_memory();
    let mut agent = StoredAgent {
        id: AgentId(Uuid::new_v4()),
        name: "agent".into(),
        host: "host".into(),
        version: "1".into(),
        last_seen_at: now(),
        targets: vec![target()],
        token: None,
        standing: AgentStanding::default(),
    };
    agents::save(connection, &agent).unwrap();
    agent.standing.set_aside.push(SetAside {
        target: target().key(),
        reason: "why".into(),
    });
    agents::save(connection, &agent).unwrap();

    let query = "SELECT standing FROM agents";
    let stored: String = connection.query_row(query, [], |row| row.get(0)).unwrap();
    assert_eq!(
        stored,
        r#"{"is_drained":false,"set_aside":[[{"target":"gpu:a100","uuid":"GPU-1"},"why"]]}"#
    );
    assert_eq!(
        agents::standing(connection, agent.id).unwrap(),
        agent.standing
    );
    assert_eq!(agents::all(connection).unwrap(), [agent]);
}
