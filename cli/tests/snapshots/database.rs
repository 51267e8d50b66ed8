//! The database as other programs see it: its schema, its public views and what it stores.

use rusqlite::types::ValueRef;

use crate::harness::fleet::TroubledFleet;
use crate::harness::session::Session;

#[test]
fn schema() {
    let session = Session::new();
    session.prepare("import history.csv");
    query(&session, "PRAGMA user_version");
    query(&session, "PRAGMA application_id");
    query(
        &session,
        "SELECT sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY tbl_name, name",
    );
    session.check("database_schema");
}

#[test]
fn rows_of_a_fleet() {
    let session = Session::new();
    let _fleet = TroubledFleet::start(&session);
    for statement in [
        "SELECT * FROM all_results WHERE run = 6 ORDER BY benchmark, target, axes",
        "SELECT * FROM all_points WHERE run = 4 OR git_commit = 'c10' ORDER BY benchmark, target, axes",
        "SELECT * FROM runs WHERE id > 3",
        "SELECT * FROM run_targets WHERE run_id = 6",
        "SELECT * FROM run_benchmarks WHERE run_id = 6",
        "SELECT cell, row, program, launch_hash, precision_met, series_id, expected_ns FROM results WHERE run_id = 4 ORDER BY cell, row",
        "SELECT * FROM series",
        "SELECT * FROM changes ORDER BY series_id",
        "SELECT * FROM alerts",
        "SELECT alert_id, series_id, source, before_ns, after_ns, confirmed, of_card, recovered, evidence FROM alert_cells ORDER BY alert_id, series_id",
        "SELECT * FROM alert_events",
        "SELECT * FROM cards ORDER BY uuid",
        "SELECT name, host, targets, standing FROM agents ORDER BY name",
    ] {
        query(&session, statement);
    }
    session.check("database_fleet");
}

/// The key of a series' axes decides whether results of a later release continue that series.
#[test]
fn rows_with_every_kind_of_axis() {
    let session = Session::new();
    session.output("run mixed.toml --target emulated:tesla-c1060,emulated:a100 --track");
    session.prepare("run tuned.toml --target emulated:a100 --track");
    session.prepare("import nvbench.json google-benchmark.json --time 2024-03-02");
    for statement in [
        "SELECT * FROM all_results WHERE run = 1 ORDER BY target, axes",
        "SELECT * FROM all_points ORDER BY benchmark",
        "SELECT * FROM run_benchmarks",
        "SELECT * FROM series",
    ] {
        query(&session, statement);
    }
    session.check("database_axes");
}

/// Records the columns' names and the rows that `statement` gives.
fn query(session: &Session, statement: &str) {
    let database = session.database();
    let mut prepared = database.prepare(statement).unwrap();
    let column_count = prepared.column_count();
    let names: Vec<_> = prepared.column_names().collect();
    let mut text = names.join(" | ") + "\n";

    let mut rows = prepared.query([]).unwrap();
    while let Some(row) = rows.next().unwrap() {
        let mut values = Vec::new();
        for column in 0..column_count {
            values.push(literal(row.get_ref(column).unwrap()));
        }
        text += &values.join(" | ");
        text.push('\n');
    }
    session.record(&format!("sqlite> {statement}"), &text);
}

/// Writes a value so that its type shows. Text is between double quotes, and is not escaped.
fn literal(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(integer) => integer.to_string(),
        ValueRef::Real(real) => format!("{real:?}"),
        ValueRef::Text(text) => format!("\"{}\"", String::from_utf8_lossy(text)),
        ValueRef::Blob(bytes) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
    }
}
