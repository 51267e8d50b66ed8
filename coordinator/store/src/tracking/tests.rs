//! Takes series, alerts, webhooks and schedules through their lives.

use rusqlite::Connection;
use warpfleet_model::{
    Alert, AlertEventKind, AlertId, AlertKind, AlertState, BeforeAfter, BlobId, Schedule,
    ScheduleKey, Submission,
};

use super::alerts::{NewAlert, NewCell};
use super::outbox::Receiver;
use super::*;
use crate::fixtures::*;
use crate::tokens::{self, Author};
use crate::{in_memory, now, provenance, runs};

const DOUBLED: BeforeAfter<f64> = BeforeAfter {
    before: 100.0,
    after: 200.0,
};

#[test]
fn results_with_equal_axes_share_a_series_and_a_change_gets_its_points_date() {
    let connection = &in_memory();
    let first = track(connection, r#"{"n": 4}"#, 100.0);
    let second = track(connection, r#"{"n": "4"}"#, 200.0);
    assert_eq!(first.series, second.series);
    assert_eq!(
        series::of_run(connection, second.run).unwrap()[0].results,
        [second.result]
    );
    assert_eq!(
        provenance::alternatives(connection, first.result).unwrap()[0].id,
        first.result
    );

    let place = &points::places(connection, first.series, &[1]).unwrap()[0];
    let second_result = provenance::of_result(connection, second.result).unwrap();
    assert_eq!(place.at, second_result.ended_at);
    assert_eq!(place.previous_commit.as_deref(), Some(COMMIT));
}

#[test]
fn a_point_comes_after_one_that_a_wrong_clock_has_dated_in_the_future_and_keeps_its_date() {
    let connection = &in_memory();
    let series = track(connection, "{}", 100.0).series;
    let update = "UPDATE points SET position = '2099-01-01T00:00:00.000Z'";
    connection.execute(update, []).unwrap();
    let second = track(connection, "{}", 200.0);

    let last = points::latest(connection, series, 1).unwrap().remove(0);
    assert_eq!(last.result, Some(second.result));
    assert_eq!(
        last.at,
        provenance::of_result(connection, second.result)
            .unwrap()
            .ended_at
    );
}

#[test]
fn a_series_that_gains_an_axis_is_merged_into_the_one_that_has_it() {
    let connection = &in_memory();
    track(connection, r#"{"n": 4}"#, 100.0);
    let successor = track(connection, r#"{"n": 4, "tile": 16}"#, 100.0).series;

    let mut new = new_run(1);
    new.benchmarks[0].earlier_axes = axes(r#"{"tile": 16}"#);
    let run = runs::insert(connection, &new).unwrap();
    series::adopt_earlier_axes(connection, &get_run(connection, run)).unwrap();

    assert_eq!(
        points::readings(connection, successor)
            .unwrap()
            .points
            .len(),
        2
    );
    assert_eq!(changes::unanalysed(connection, false).unwrap(), [successor]);
}

fn regression(tracked: &TrackedResult, times_ns: BeforeAfter<f64>) -> NewAlert {
    let statement = "The code changed.".into();
    let mut alert = NewAlert::new(PROJECT, AlertKind::Regression, "topic".into(), statement);
    alert.run = Some(tracked.run);
    alert.examined.insert(TARGET.into());
    alert.cells.push(NewCell {
        series: tracked.series,
        source: CARD.into(),
        result: tracked.result,
        earlier_result: None,
        position: now(),
        times_ns: Some(times_ns),
        is_confirmed: true,
        is_of_card: false,
        is_of_launch: true,
        evidence: vec!["More registers.".into()],
    });
    alert
}

fn report(connection: &Connection, id: AlertId) -> Alert {
    alert_reports::get(connection, id, alert_reports::FEW_CELLS)
        .unwrap()
        .unwrap()
}

#[test]
fn an_extended_alert_keeps_its_time_before_and_closes_for_good() {
    let connection = &in_memory();
    let tracked = track(connection, r#"{"n": 4}"#, 200.0);
    let id = alerts::insert(connection, &regression(&tracked, DOUBLED)).unwrap();
    let found = alerts::find_active(connection, PROJECT, &AlertKind::Regression, "topic");
    assert_eq!(found.unwrap(), Some(id));

    let mut worse = regression(
        &tracked,
        BeforeAfter {
            before: 200.0,
            after: 250.0,
        },
    );
    worse.examined.insert("gpu:h100".into());
    alerts::extend(connection, id, &worse, "Worse.").unwrap();
    let nobody = Author::default();
    assert!(alerts::triage(connection, id, AlertState::Acknowledged, "", &nobody).unwrap());

    let alert = report(connection, id);
    assert_eq!(
        alert.summary,
        "copy n=4 is 150% slower on gpu:a100. The code changed."
    );
    assert_eq!(alert.targets_spared, ["gpu:h100"]);
    assert_eq!(alert.evidence, ["More registers."]);
    assert_eq!(
        alert_reports::page(connection, &Default::default()).unwrap(),
        [alert]
    );

    let alerted = alerts::alerted_cells(connection, tracked.series).unwrap()[0].id;
    assert_eq!(
        alerts::recover_cell(connection, alerted, tracked.run).unwrap(),
        id
    );
    alerts::close(connection, id, None, "Better.").unwrap();
    assert!(!alerts::triage(connection, id, AlertState::Open, "", &nobody).unwrap());

    let events = report(connection, id).events;
    let kinds: Vec<String> = events.iter().map(|event| event.kind.to_string()).collect();
    assert_eq!(kinds, ["raised", "extended", "acknowledged", "recovered"]);
}

/// Makes this the only webhook, and returns its hash.
fn subscribe(connection: &Connection, url: &str) -> BlobId {
    let hash = BlobId::of(url.as_bytes());
    let receiver = Receiver {
        hash,
        host: url.into(),
    };
    outbox::subscribe(connection, &[receiver], 7).unwrap();
    hash
}

#[test]
fn a_corrected_webhook_gets_what_the_earlier_one_has_not_received() {
    let connection = &in_memory();
    let mistyped = subscribe(connection, "mistyped");
    let alert = NewAlert::new(
        PROJECT,
        AlertKind::Missing,
        "nightly".into(),
        "No run.".into(),
    );
    let id = alerts::insert(connection, &alert).unwrap();
    alerts::close(connection, id, None, "").unwrap();
    let refused = outbox::next(connection, mistyped).unwrap().unwrap().id;
    outbox::mark_refused(connection, mistyped, refused).unwrap();

    let corrected = subscribe(connection, "corrected");
    assert_eq!(
        outbox::refused_to_retry(connection, corrected, 7).unwrap(),
        [refused]
    );
    let waiting = outbox::next(connection, corrected).unwrap().unwrap();
    assert_eq!(waiting.event.kind, AlertEventKind::Recovered);
    assert_eq!(outbox::backlogs(connection).unwrap().len(), 1);
}

fn stop_reason(connection: &Connection, key: &ScheduleKey) -> Option<String> {
    schedules::get(connection, key)
        .unwrap()
        .unwrap()
        .schedule
        .stopped
}

#[test]
fn a_replaced_schedule_keeps_its_owner_and_stops_with_that_token() {
    let connection = &in_memory();
    let hash = [1; 32];
    tokens::insert(connection, &token("ci"), hash).unwrap();
    let owner = Author {
        name: Some("ci".into()),
        token: tokens::find(connection, hash)
            .unwrap()
            .map(|stored| stored.id),
    };
    let schedule = Schedule {
        name: "nightly".into(),
        project: PROJECT.into(),
        cron: "0 2 * * *".into(),
        time_zone: "UTC".into(),
        timeout_s: 60,
        paused: false,
        revision: None,
        uploaded_at: now(),
        due_at: now(),
        last_run: None,
        author: None,
        stopped: None,
        left_out: None,
    };
    let key = schedule.key();
    schedules::put(connection, &schedule, &Submission::default()).unwrap();
    schedules::set_owner(connection, &key, &owner).unwrap();

    let replacement = new_run(1).submission.unwrap();
    schedules::put(connection, &schedule, &replacement).unwrap();
    assert_eq!(
        schedules::submission(connection, &key).unwrap(),
        Some(replacement)
    );
    assert_eq!(stop_reason(connection, &key), None);

    tokens::revoke(connection, hash, now()).unwrap();
    assert_eq!(
        stop_reason(connection, &key).unwrap(),
        "its token `ci` was revoked"
    );
}
