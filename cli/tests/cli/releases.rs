//! What each release stored opens whole. `releases/make` has a release's binary store the files and say what is in them.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::webhooks::Receiver;
use crate::*;

fn fixtures(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/cli/releases")
        .join(release)
}

fn home_of(release: &str) -> Home {
    let home = Home::new();
    let mut copy = Command::new("cp");
    copy.arg("-r")
        .arg(fixtures(release).join("."))
        .arg(home.0.path());
    Process::start(&mut copy).end().expect(0, "");
    std::fs::create_dir(home.path("warpfleet")).unwrap();
    std::fs::copy(home.path("fleet.sqlite"), home.path(DATABASE)).unwrap();
    home
}

/// Later releases may add fields. An age depends on the day.
#[track_caller]
fn assert_contains(today: &Value, then: &Value, place: &str) {
    match (today, then) {
        (Value::Object(today), Value::Object(then)) => {
            for (name, value) in then.iter().filter(|(name, _)| *name != "age") {
                let place = format!("{place}.{name}");
                assert_contains(today.get(name).expect(&place), value, &place);
            }
        }
        (Value::Array(today), Value::Array(then)) => {
            assert_eq!(today.len(), then.len(), "{place}");
            today
                .iter()
                .zip(then)
                .for_each(|(today, then)| assert_contains(today, then, place));
        }
        _ => assert_eq!(today, then, "{place}"),
    }
}

fn assert_prints_as_then(home: &Home) {
    let printed = Vec::from_iter(
        home.path("printed")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    assert_eq!(printed.len(), 12);
    for path in printed {
        let command = path.file_stem().unwrap().to_str().unwrap();
        let then = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        assert_contains(
            &home.run(&format!("{command} --format json")).json(),
            &then,
            command,
        );
    }
    assert_eq!(
        home.query::<u32>("SELECT count(*) FROM pragma_foreign_key_check"),
        0
    );
    assert_eq!(home.query::<String>("PRAGMA integrity_check"), "ok");
}

#[test]
fn the_first_release_s_database_says_all_that_it_said_then() {
    assert_prints_as_then(&home_of("first"));
}

#[test]
fn the_first_release_s_database_is_backed_up_and_restored() {
    let home = home_of("first");
    home.run("backup copy.db").expect(0, "");
    home.run("restore copy.db")
        .expect(0, "These tokens are valid: admin, agent.");
    assert_prints_as_then(&home);
}

#[test]
fn the_first_release_s_database_is_closed_to_other_users_and_its_revocations_outlast_it() {
    let home = home_of("first");
    std::fs::set_permissions(home.path(DATABASE), Permissions::from_mode(0o644)).unwrap();
    home.json("runs");
    assert_eq!(
        home.path(DATABASE).metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );

    std::fs::remove_file(home.path(DATABASE)).unwrap();
    let earlier = rusqlite::Connection::open(home.path("fleet.sqlite")).unwrap();
    assert_eq!(
        earlier.execute(
            "UPDATE tokens SET revoked_at = NULL WHERE revoked_at NOT NULL",
            []
        ),
        Ok(1)
    );
    drop(earlier);
    home.run("restore fleet.sqlite")
        .expect(0, "These tokens are valid: admin, agent.");
}

#[test]
fn a_backup_of_the_first_release_s_database_skips_its_numbers_when_it_is_put_in_place_by_hand() {
    let home = home_of("first");
    home.run("backup copy.db").expect(0, "");
    let run = home.json(&format!("run {QUICK} --target emulated:a100 --db copy.db"));
    assert!(run["run"].as_i64() > Some(1_000_000));
}

#[test]
fn the_first_release_s_fleet_goes_on_where_it_stopped() {
    let home = home_of("first");
    let admin = "--token-file admin.token";
    home.json("runs");
    // Whatever no run or schedule names would now be deleted.
    home.sql("UPDATE blobs SET used_at = '2026-01-01T00:00:00.000Z'");
    let blobs: u32 = home.query("SELECT count(*) FROM blobs");
    let stored = home.json("status 4")["ok"].as_u64().unwrap();
    let receiver = Receiver::start(200);
    let (_coordinator, url) = home.coordinator(ANY_PORT, &format!("--webhook {}", receiver.url));
    let events = json!([(); 4].map(|()| receiver.next_answered(200)));
    assert_eq!(
        pick(&events, &["event"]),
        json!([["raised"], ["acknowledged"], ["raised"], ["dismissed"]])
    );
    home.run("runs --token-file leaver.token")
        .expect(1, "token");

    // A drained agent measures nothing, so what arrives is from its spool.
    home.json(&format!("drain node {admin}"));
    let _agent = home.agent(
        &url,
        "node",
        "--token-file agent.token --state-dir agent --emulate a100",
    );
    home.until(&format!("status 4 {admin}"), |status| {
        status["ok"].as_u64() > Some(stored)
    });
    home.json(&format!("drain node --resume {admin}"));
    home.until(&format!("status 4 {admin}"), |status| {
        status["ok"] == status["cells"]
    });

    // The agent has no cache yet, so it gets the kernel and its data file from the database.
    let night = home.json(&format!("schedule trigger nightly --wait {admin}"));
    let [now, then] =
        [&night["run"], &json!(2)].map(|run| home.json(&format!("results {run} {admin}")));
    assert_eq!(column(&now, "counters"), column(&then, "counters"));
    assert_eq!(column(&now, "status"), ["ok", "ok"]);
    assert_eq!(home.query::<u32>("SELECT count(*) FROM blobs"), blobs);
}
