//! Files that must not be overwritten, read by others, or opened from two hosts.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::harness::*;

const COMMANDS_THAT_WRITE_A_FILE: [&str; 4] = [
    "report -o",
    "compare 1 2 --junit",
    "backup",
    "token create new --role admin --output",
];

fn assert_no_command_overwrites(home: &Home, file: &str) {
    // A write-ahead log may be absent, and must then stay so.
    let before = std::fs::read(home.path(file)).ok();

    for command in COMMANDS_THAT_WRITE_A_FILE {
        let ended = home.run(&format!("{command} {file}"));
        assert_ne!(ended.status, Some(0), "{command}: {ended:#?}");
        assert!(ended.stderr.contains(file), "{command}: {ended:#?}");

        let after = std::fs::read(home.path(file)).ok();
        assert!(after == before, "{command} {file}");
    }
}

#[test]
fn no_output_takes_the_place_of_a_database_credentials_or_an_input() {
    let home = home_with_walk();
    for _ in 0..2 {
        home.json("run walk.toml --target emulated:a100");
    }
    home.succeed("backup other.db");
    home.succeed("token create ci --role admin --output ci.toml");
    symlink(home.path(DATABASE), home.path("link.html")).unwrap();

    let log = format!("{DATABASE}-wal");
    for file in [
        DATABASE,
        &log,
        "link.html",
        "other.db",
        "other.db-wal",
        "ci.toml",
        "walk.toml",
        "walk.ptx",
    ] {
        assert_no_command_overwrites(&home, file);
    }

    // An earlier output may be replaced.
    for _ in 0..2 {
        home.succeed("report -o report.html");
        home.succeed("compare 1 2 --junit junit.xml");
    }
}

#[test]
fn a_new_database_and_its_backup_are_their_owner_s_alone() {
    let home = Home::new();
    let _coordinator = home.coordinator();
    home.succeed("backup copy.db");

    let mut paths = vec![home.path("warpfleet"), home.path("copy.db")];
    for name in home.list("warpfleet") {
        paths.push(home.path("warpfleet").join(name));
    }
    for path in paths {
        let mode = path.metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_database_that_another_host_has_open_is_refused_with_the_cure() {
    let home = home_with_walk();
    home.json("runs");
    home.succeed("backup copy.db");
    let claim_file = format!("{DATABASE}-host");
    let claim = r#"{"host": "login-2", "boot_id": "another", "is_local": false}"#;
    home.write(&claim_file, claim);

    for command in [
        "runs",
        "run walk.toml",
        "backup new.db",
        "restore copy.db",
        "coordinator --listen 127.0.0.1:0",
    ] {
        let refused = home.run(command).expect(1, "login-2");
        assert_says(refused.stderr, "--coordinator");
    }

    home.remove(&claim_file);
    home.json("runs");
    assert!(!home.path(&claim_file).exists());
}
