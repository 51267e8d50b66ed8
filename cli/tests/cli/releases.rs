//! What each release stored still opens whole.
//!
//! `releases/make` has a release's binary store the files, and print what is in them.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rusqlite::Connection;
use serde_json::Value;

use crate::harness::*;

const RELEASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/releases");

/// A home with a release's files, whose database is the home's default one.
fn home_of(release: &str) -> Home {
    let home = Home::new();
    let mut copy = Command::new("cp");
    copy.arg("-r")
        .arg(format!("{RELEASES}/{release}/."))
        .arg(home.folder());
    run_to_end(&mut copy).success();

    std::fs::create_dir(home.path("warpfleet")).unwrap();
    home.copy("fleet.sqlite", DATABASE);
    home
}

/// Asserts that today's JSON has all that a release printed. It may have more fields.
#[track_caller]
fn assert_contains(today: &Value, then: &Value, place: &str) {
    match (today, then) {
        (Value::Object(today), Value::Object(then)) => {
            for (name, value) in then {
                // An age depends on the day.
                if name != "age" {
                    let place = format!("{place}.{name}");
                    assert_contains(today.get(name).expect(&place), value, &place);
                }
            }
        }
        (Value::Array(today), Value::Array(then)) => {
            assert_eq!(today.len(), then.len(), "{place}");
            for (today, then) in today.iter().zip(then) {
                assert_contains(today, then, place);
            }
        }
        _ => assert_eq!(today, then, "{place}"),
    }
}

/// Each file in `printed` is named after the command that printed it.
fn assert_prints_as_then(home: &Home) {
    let files = home.list("printed");
    assert_eq!(files.len(), 12);

    for file in files {
        let command = file.strip_suffix(".json").unwrap();
        let then = serde_json::from_str(&home.read(&format!("printed/{file}"))).unwrap();
        assert_contains(&home.run_as_json(command).json(), &then, command);
    }
    assert_eq!(home.count_rows("pragma_foreign_key_check"), 0);
    assert_eq!(home.query::<String>("PRAGMA integrity_check"), "ok");
}

#[test]
fn the_first_release_s_database_says_all_that_it_said_then() {
    assert_prints_as_then(&home_of("first"));
}

#[test]
fn the_first_release_s_database_is_backed_up_and_restored() {
    let home = home_of("first");

    home.succeed("backup copy.db");
    home.run("restore copy.db")
        .expect(0, "These tokens are valid: admin, agent.");

    assert_prints_as_then(&home);
}

#[test]
fn the_first_release_s_database_is_closed_to_other_users_and_its_revocations_outlast_it() {
    let home = home_of("first");
    std::fs::set_permissions(home.path(DATABASE), Permissions::from_mode(0o644)).unwrap();

    home.json("runs");
    let mode = home.path(DATABASE).metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o640);

    // The database is lost, and its backup is from before a token was revoked.
    home.remove(DATABASE);
    let backup = Connection::open(home.path("fleet.sqlite")).unwrap();
    let undo_revocation = "UPDATE tokens SET revoked_at = NULL WHERE revoked_at NOT NULL";
    assert_eq!(backup.execute(undo_revocation, []), Ok(1));
    drop(backup);

    home.run("restore fleet.sqlite")
        .expect(0, "These tokens are valid: admin, agent.");
}

#[test]
fn a_backup_of_the_first_release_s_database_skips_its_numbers_when_it_is_put_in_place_by_hand() {
    let home = home_of("first");
    home.succeed("backup copy.db");

    let run = home.json(&format!("run {QUICK} --target emulated:a100 --db copy.db"));

    assert!(run["run"].as_i64() > Some(1_000_000));
}

#[test]
fn the_first_release_s_fleet_goes_on_where_it_stopped() {
    let home = home_of("first");
    let admin = "--token-file admin.token";
    home.json("runs");
    // A blob this old is deleted, unless a run or a schedule names it.
    home.sql("UPDATE blobs SET used_at = '2026-01-01T00:00:00.000Z'");
    let blobs_before = home.count_rows("blobs");
    let ok_before = home.json("status 4")["ok"].as_u64().unwrap();

    let receiver = WebhookReceiver::answering(200);
    let coordinator = home.coordinator_with(&receiver.option());
    for event in ["raised", "acknowledged", "raised", "dismissed"] {
        assert_eq!(receiver.next_answered(200)["event"], event);
    }
    home.run("runs --token-file leaver.token")
        .expect(1, "token");

    // A drained agent measures nothing, so whatever arrives is from its spool.
    home.json(&format!("drain node {admin}"));
    let agent_options = "--token-file agent.token --state-dir agent --emulate a100";
    let _agent = home.agent(&coordinator.url, "node", agent_options);
    let open_run = format!("status 4 {admin}");
    home.poll(&open_run, |status| status["ok"].as_u64() > Some(ok_before));

    home.json(&format!("drain node --resume {admin}"));
    home.poll(&open_run, |status| status["ok"] == status["cells"]);

    // The agent has no cache yet, so it gets the kernel and its data file from the database.
    let night = home.json(&format!("schedule trigger nightly --wait {admin}"));
    let now = home.json(&format!("results {} {admin}", night["run"]));
    let then = home.json(&format!("results 2 {admin}"));
    assert_eq!(column(&now, "counters"), column(&then, "counters"));
    assert_eq!(column(&now, "status"), ["ok", "ok"]);
    assert_eq!(home.count_rows("blobs"), blobs_before);
}

#[test]
fn the_first_releases_runs_and_imported_points_can_be_taken_out() {
    let home = home_of("first");
    let report = home.json("runs forget 2");
    assert_eq!(report["points"], 2);
    assert_eq!(report["alerts"][0]["event"], "dismissed");
    assert_eq!(home.count_rows("steps"), 0);

    home.succeed("series delete --project speech --imported --yes");
    assert_eq!(home.count_rows("all_points"), 2);
    assert_eq!(home.count_rows("changes"), 0);
}
