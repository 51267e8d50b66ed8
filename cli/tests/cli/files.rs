//! Files that must not be overwritten, read by others, or opened from two hosts.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::pretend_gpu::home_with_walk;
use crate::*;

#[test]
fn no_output_takes_the_place_of_a_database_credentials_or_an_input() {
    let home = home_with_walk();
    for _ in 0..2 {
        home.json("run walk.toml --target emulated:a100");
    }
    home.run("backup other.db").expect(0, "");
    home.run("token create ci --role admin --output ci.toml")
        .expect(0, "");
    symlink(home.path(DATABASE), home.path("link.html")).unwrap();
    let log = format!("{DATABASE}-wal");
    for precious in [
        DATABASE,
        &log,
        "link.html",
        "other.db",
        "other.db-wal",
        "ci.toml",
        "walk.toml",
        "walk.ptx",
    ] {
        let before = std::fs::read(home.path(precious)).ok();
        for command in [
            "report -o",
            "compare 1 2 --junit",
            "backup",
            "token create new --role admin --output",
        ] {
            let ended = home.run(&format!("{command} {precious}"));
            assert!(
                ended.status != Some(0) && ended.stderr.contains(precious),
                "{command}: {ended:#?}"
            );
            assert!(
                std::fs::read(home.path(precious)).ok() == before,
                "{command} {precious}"
            );
        }
    }
    for _ in 0..2 {
        home.run("report -o report.html").expect(0, "");
        home.run("compare 1 2 --junit junit.xml").expect(0, "");
    }
}

#[test]
fn a_new_database_and_its_backup_are_their_owner_s_alone() {
    let home = Home::new();
    let _coordinator = home.coordinator(ANY_PORT, "");
    home.run("backup copy.db").expect(0, "");
    let beside = home
        .path("warpfleet")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for path in beside.chain([home.path("warpfleet"), home.path("copy.db")]) {
        assert_eq!(
            path.metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{path:?}"
        );
    }
}

#[test]
fn a_database_that_another_host_has_open_is_refused_with_the_cure() {
    let home = home_with_walk();
    home.json("runs");
    home.run("backup copy.db").expect(0, "");
    let claim = format!("{DATABASE}-host");
    home.write(
        &claim,
        r#"{"host": "login-2", "boot_id": "another", "is_local": false}"#,
    );
    for command in [
        "runs",
        "run walk.toml",
        "backup new.db",
        "restore copy.db",
        "coordinator --listen 127.0.0.1:0",
    ] {
        assert_says(
            home.run(command).expect(1, "login-2").stderr,
            "--coordinator",
        );
    }
    std::fs::remove_file(home.path(&claim)).unwrap();
    home.json("runs");
    assert!(!home.path(&claim).exists());
}
