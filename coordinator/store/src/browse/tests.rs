//! Reads a small fleet's runs and series as the dashboard does.

use warpfleet_model::{Reason, ReasonCode, ResultStatus, RunId, Tracking, TrackingOutcome};

use super::*;
use crate::fixtures::*;
use crate::{in_memory, results};

#[test]
fn every_view_of_a_run_agrees_on_its_results() {
    let connection = &in_memory();
    let run = crate::runs::insert(connection, &new_run(3)).unwrap();
    let reason = Reason::new(ReasonCode::GridTooLarge, "too large");
    end_cell(connection, run, 0, &measured(100.0));
    end_cell(connection, run, 2, &reason.clone().into());
    end_cell(connection, run, 1, &reason.clone().into());

    let selection = Selection {
        run,
        benchmark: Some(BENCHMARK),
        target: Some(TARGET),
    };
    assert_eq!(selection.count(connection).unwrap(), 3);
    let times = selection.times(connection).unwrap();
    let whole_results = selection.results(connection).unwrap();
    assert_eq!(times.len(), 3);
    for (time, whole) in times.iter().zip(&whole_results) {
        assert_eq!(time.cell, whole.cell);
        assert_eq!(time.axes, whole.axes);
        assert_eq!(time.time_ns(), whole.time_ns());
        assert_eq!(time.sampling(), whole.sampling());
        assert_eq!(time.reason(), whole.reason());
    }

    let loss = &losses(connection, &get_run(connection, run)).unwrap()[0];
    assert_eq!(loss.status, ResultStatus::Skipped);
    assert_eq!(loss.cells, 2);
    assert_eq!(
        selection.briefs(connection, 1..2).unwrap()[0].key,
        loss.first
    );
    let first_lost = result_of(connection, loss.first).unwrap().unwrap();
    assert_eq!(first_lost.result.outcome, Err(reason));
}

#[test]
fn the_last_night_has_the_newest_run_of_a_matrix_and_its_change() {
    let connection = &in_memory();
    let earlier = track(connection, "{}", 100.0);
    let later = track(connection, "{}", 150.0);
    results::set_expected(connection, later.result, 100.0).unwrap();

    let night = last_night(connection).unwrap();
    assert_eq!(night, [get_run(connection, later.run)]);
    assert_eq!(
        run_before(connection, &night[0]).unwrap(),
        Some(earlier.run)
    );
    assert_eq!(runs_with(connection, BENCHMARK, 1).unwrap(), night);
    assert_eq!(benchmark_names(connection).unwrap(), [BENCHMARK]);

    let tally = tallies(connection, later.run).unwrap()[0];
    assert_eq!(tally.worst, 0.5);
    assert!((tally.change().unwrap() - 0.5).abs() < 1e-12);

    let entry = &series::entries(connection, later.series, None, 1).unwrap()[0];
    assert_eq!(entry.result.unwrap().cell.run, later.run);
    assert_eq!(entry.driver.as_deref(), Some("580"));
    assert_eq!(entry.interval_ns, Some(1.0));
}

fn runs_of_last_night(connection: &crate::Connection) -> Vec<RunId> {
    let night = last_night(connection).unwrap();
    night.iter().map(|run| run.id).collect()
}

#[test]
fn a_run_that_was_left_out_of_the_history_is_neither_the_last_night_nor_a_baseline() {
    let connection = &in_memory();
    let counted = track(connection, "{}", 100.0).run;
    for outcome in ["older", "other_branch", "dirty", "unpushed", "removed"] {
        let run = track(connection, "{}", 150.0).run;
        let tracking = Tracking {
            outcome: outcome.parse::<TrackingOutcome>().unwrap(),
            note: String::new(),
        };
        crate::runs::set_tracking(connection, run, &tracking).unwrap();

        assert_eq!(runs_of_last_night(connection), [counted]);
        assert_eq!(
            newest_not_left_out(connection).unwrap().unwrap().id,
            counted
        );
        let baseline = run_before(connection, &get_run(connection, run));
        assert_eq!(baseline.unwrap(), Some(counted));
        assert_eq!(runs_with(connection, BENCHMARK, 1).unwrap()[1].id, counted);
    }
}

#[test]
fn a_run_that_is_dated_a_year_ahead_leaves_the_last_night_with_the_next_run() {
    let connection = &in_memory();
    let [first, ahead, last] = [(); 3].map(|()| track(connection, "{}", 100.0).run);
    let statements = format!(
        "UPDATE runs SET name = id;
         UPDATE runs SET submitted_at = strftime('%Y-%m-%dT%H:%M:%fZ', 'now', '+1 year') WHERE id = {ahead}"
    );
    connection.execute_batch(&statements).unwrap();

    assert_eq!(runs_of_last_night(connection), [first, last]);
}
